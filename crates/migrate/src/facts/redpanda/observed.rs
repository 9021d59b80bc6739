//! Everything that is observed about a Redpanda cluster, before a migration and before a rollback.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::{ConfigMap, Pod, Secret, Service, ServiceAccount};
use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use quorate_core::{broker::Broker, broker_cluster::BrokerCluster, names::client_service};
use quorate_redpanda::{Access, ConfigStatus, Health, NodeId, Properties, secret_value};
use serde::Deserialize;

use crate::model::redpanda::{Login, SecretKey, StringSource, User};
use crate::{facts::workload::Workload, model::Ref};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub workload: Workload,
    /// Whether the API server knows `BrokerCluster` and `Broker`.
    pub has_definitions: bool,
    /// The Secrets that the Pod template or the options name.
    pub secrets: Secrets,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub account: Option<ServiceAccount>,
    /// Existing objects with names that the new cluster would use.
    pub existing: Vec<Ref>,
    /// By the Pod's name.
    pub probes: BTreeMap<String, Result<Probe, String>>,
}

/// By the Pod's name.
pub type Probes = BTreeMap<String, Probe>;

/// What one broker reported.
#[derive(Clone, Debug, Default)]
pub struct Probe {
    /// Its broker properties.
    pub node: Properties,
    pub cluster_uuid: String,
    pub members: Vec<quorate_redpanda::Broker>,
    pub health: Health,
    /// The cluster properties.
    pub properties: Properties,
    pub config: Vec<ConfigStatus>,
}

impl Probe {
    pub fn id(&self) -> Option<NodeId> {
        NodeId::deserialize(self.node.get("node_id")?).ok()
    }

    /// Its own entry among the members.
    pub fn member(&self) -> Option<&quorate_redpanda::Broker> {
        self.members.iter().find(|member| Some(member.node_id) == self.id())
    }
}

/// The current state of a migrated cluster, which a rollback is planned from.
#[derive(Clone, Debug)]
pub struct Current {
    pub has_statefulset: bool,
    pub cluster: Option<BrokerCluster>,
    pub brokers: Vec<Broker>,
    /// The live Pods with the names of the original Pods.
    pub pods: Vec<Pod>,
    /// The members that Redpanda lists, or why it could not be reached.
    pub members: Result<Vec<NodeId>, String>,
    /// Deleted objects that the StatefulSet needs, including its owner.
    pub missing: Vec<Ref>,
}

/// The objects that the controller creates for every cluster, other than the headless Service.
pub fn shared_objects(name: &str) -> [Ref; 3] {
    [
        Ref::named::<Service>(&client_service(name)),
        Ref::named::<PodDisruptionBudget>(name),
        Ref::named::<ConfigMap>(&format!("{name}-bootstrap")),
    ]
}

/// Whether Pods of the StatefulSet need this kind of object in order to start.
pub fn is_input(object: &Ref) -> bool {
    ["Secret", "ConfigMap", "ServiceAccount"].contains(&object.kind.as_str())
}

pub type Secrets = BTreeMap<String, Secret>;

pub fn read_key<'a>(key: &SecretKey, secrets: &'a Secrets) -> Result<&'a [u8]> {
    secret_value(&key.secret, secrets.get(&key.secret), &key.key).map_err(|(_, why)| anyhow!(why))
}

/// The user's name and password.
pub fn read_user<'a>(user: &'a User, secrets: &'a Secrets) -> Result<[&'a [u8]; 2]> {
    let name = match &user.name {
        StringSource::Plain(name) => name.as_bytes(),
        StringSource::Secret(key) => read_key(key, secrets)?,
    };
    Ok([name, read_key(&user.password, secrets)?])
}

pub fn admin_access(login: &Login, secrets: &Secrets) -> Result<Access> {
    let mut access = Access::default();
    if let Some(ca) = &login.ca {
        let read = |secret, key| read_key(&SecretKey::new(secret, key), secrets);
        let client =
            login.client.as_ref().map(|name| anyhow::Ok((read(name, "tls.crt")?, read(name, "tls.key")?)));
        access = access.with_tls(read(ca, "ca.crt")?, client.transpose()?)?;
    }
    if let Some(user) = &login.user {
        let [name, password] = read_user(user, secrets)?;
        access = access.with_user(name, password)?;
    }
    Ok(access)
}
