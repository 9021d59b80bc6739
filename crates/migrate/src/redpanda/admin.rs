//! Getting in to the Admin API, and what each broker is asked.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use quorate_redpanda::{
    ADMIN_PORT, Access, Broker, Client, ConfigStatus, Health, NodeId, Properties, secret_value,
};
use serde::{Deserialize, Serialize};

use crate::Site;

const DEADLINE: Duration = Duration::from_secs(10);

/// Where the means to get in are kept. It holds none of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Login {
    /// The Secret with the `ca.crt`, if the Admin API has TLS.
    pub ca: Option<String>,
    pub client: Option<String>,
    pub user: Option<User>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: Text,
    pub password: Key,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Text {
    Plain(String),
    Kept(Key),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Key {
    pub secret: String,
    pub key: String,
}

pub type Secrets = BTreeMap<String, Secret>;

impl Key {
    pub fn new(secret: &str, key: &str) -> Self {
        Self { secret: secret.into(), key: key.into() }
    }

    pub fn read<'a>(&self, secrets: &'a Secrets) -> Result<&'a [u8]> {
        secret_value(&self.secret, secrets.get(&self.secret), &self.key).map_err(|(_, why)| anyhow!(why))
    }
}

impl User {
    /// The one in a Secret of the shape that `spec.auth` names.
    pub fn in_secret(name: &str) -> Self {
        Self { name: Text::Kept(Key::new(name, "username")), password: Key::new(name, "password") }
    }

    pub fn read<'a>(&'a self, secrets: &'a Secrets) -> Result<[&'a [u8]; 2]> {
        let name = match &self.name {
            Text::Plain(name) => name.as_bytes(),
            Text::Kept(key) => key.read(secrets)?,
        };
        Ok([name, self.password.read(secrets)?])
    }
}

impl Login {
    pub async fn secrets(&self, site: &Site) -> Result<Secrets> {
        let mut names: Vec<_> = self.ca.iter().chain(&self.client).collect();
        if let Some(User { name, password }) = &self.user {
            names.push(&password.secret);
            if let Text::Kept(name) = name {
                names.push(&name.secret);
            }
        }
        let mut secrets = Secrets::new();
        for name in names {
            secrets.extend(site.get(name).await?.map(|secret| (name.clone(), secret)));
        }
        Ok(secrets)
    }

    pub fn access(&self, secrets: &Secrets) -> Result<Access> {
        let mut access = Access::default();
        if let Some(ca) = &self.ca {
            let read = |secret, key| Key::new(secret, key).read(secrets);
            let client =
                self.client.as_ref().map(|name| anyhow::Ok((read(name, "tls.crt")?, read(name, "tls.key")?)));
            access = access.with_tls(read(ca, "ca.crt")?, client.transpose()?)?;
        }
        if let Some(user) = &self.user {
            let [name, password] = user.read(secrets)?;
            access = access.with_user(name, password)?;
        }
        Ok(access)
    }

    pub async fn fetch(&self, site: &Site) -> Result<Access> {
        self.access(&self.secrets(site).await?)
    }
}

/// One broker's view.
#[derive(Clone, Debug, Default)]
pub struct Answer {
    /// Its broker properties.
    pub node: Properties,
    pub cluster_uuid: String,
    pub members: Vec<Broker>,
    pub health: Health,
    /// The cluster properties.
    pub properties: Properties,
    pub config: Vec<ConfigStatus>,
}

impl Answer {
    pub fn id(&self) -> Option<NodeId> {
        NodeId::deserialize(self.node.get("node_id")?).ok()
    }

    /// Its own entry among the members.
    pub fn member(&self) -> Option<&Broker> {
        self.members.iter().find(|member| Some(member.node_id) == self.id())
    }
}

/// The certificate must have the name that the controllers will expect.
pub async fn ask(site: &Site, pod: &Pod, access: &Access) -> Result<Answer> {
    let subdomain = pod.spec.as_ref().and_then(|spec| spec.subdomain.as_deref()).unwrap_or_default();
    let name = format!("{}.{subdomain}.{}.svc", pod.name_any(), site.namespace);
    let client = Client::new(site.dial(pod, ADMIN_PORT).await?, &name, access, DEADLINE)?;
    Ok(Answer {
        node: client.node_properties().await?,
        cluster_uuid: client.cluster_uuid().await?,
        members: client.brokers().await?,
        health: client.health().await?,
        properties: client.cluster_config().await?,
        config: client.config_status().await?,
    })
}
