//! Certificates: a cluster's, and those that a user would make.

use std::{collections::BTreeMap, net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use k8s_openapi::{
    api::core::v1::{Pod, Secret},
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use quorate_core::{PodTls, names};
use quorate_etcd::{Client, Tls};
use quorate_net::Address;
use quorate_tls::{Authority, Bundle, Identity, Issued, Request, Usage, Validity};
use serde_json::json;

use crate::{Cluster, Namespace, cluster::address, etcd_at};

/// What a TLS Secret holds.
#[derive(Clone, PartialEq)]
pub struct Files {
    pub ca: String,
    pub certificate: String,
    pub key: String,
}

impl Files {
    pub fn identity(&self) -> Result<Identity> {
        Ok(Identity::parse(self.certificate.as_bytes(), self.key.as_bytes())?)
    }

    pub fn bundle(&self) -> Result<Bundle> {
        Ok(Bundle::parse(self.ca.as_bytes())?)
    }

    pub fn tls(&self, name: &str) -> Result<Tls> {
        Ok(Tls::new(name, &self.bundle()?, Some(&self.identity()?))?)
    }

    /// A new connection to a member, with this certificate.
    pub fn dial(&self, pod: &Pod) -> Result<Client> {
        let cluster = pod.labels().get(names::CLUSTER_LABEL).context("the Pod is no member")?;
        let name = format!("{}.{cluster}.{}.svc", pod.name_any(), pod.namespace().unwrap_or_default());
        let address = SocketAddr::new(address(pod)?, names::CLIENT_PORT);
        Ok(Client::secure(Address::direct(address), &self.tls(&name)?, Duration::from_secs(5))?)
    }
}

/// A CA of the user's.
pub struct Ca(pub Issued);

impl Ca {
    pub fn new(name: &str) -> Result<Self> {
        Self::within(name, a_day())
    }

    pub fn within(name: &str, validity: Validity) -> Result<Self> {
        Ok(Self(Authority::generate(name, validity)?))
    }

    pub fn own(&self) -> Files {
        let Issued { certificate, key } = self.0.clone();
        Files { ca: certificate.clone(), certificate, key }
    }

    /// A certificate for both usages, which lasts as long as this CA.
    pub fn issue(&self, names: &[String]) -> Result<Files> {
        self.issue_to("test", names, &[Usage::Server, Usage::Client])
    }

    pub fn issue_to(&self, common_name: &str, names: &[String], usages: &[Usage]) -> Result<Files> {
        let request = Request {
            common_name: common_name.into(),
            names: names.into(),
            usages: usages.into(),
            validity: self.own().identity()?.leaf().validity,
        };
        let Issued { certificate, key } = Authority::new(&self.own().identity()?)?.issue(&request)?;
        Ok(Files { certificate, key, ..self.own() })
    }
}

fn a_day() -> Validity {
    Validity::starting(Timestamp::now(), SignedDuration::from_hours(24))
}

impl Namespace {
    pub async fn secret(&self, name: &str) -> Result<BTreeMap<String, String>> {
        let data = self.api::<Secret>().get(name).await?.data.unwrap_or_default();
        data.into_iter().map(|(key, bytes)| Ok((key, String::from_utf8(bytes.0)?))).collect()
    }

    pub async fn files(&self, name: &str) -> Result<Files> {
        let mut data = self.secret(name).await?;
        let mut take = |key: &str| data.remove(key).with_context(|| format!("{name} has no {key}"));
        Ok(Files { ca: take("ca.crt")?, certificate: take("tls.crt")?, key: take("tls.key")? })
    }

    /// Creates a Secret, or changes these keys of it.
    pub fn put_secret(&self, name: &str, data: serde_json::Value) -> Result<()> {
        let secret =
            json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
        self.kubectl_with("apply --server-side --force-conflicts --filename=-", &secret.to_string()).map(drop)
    }

    pub fn put_files(&self, name: &str, files: &Files) -> Result<()> {
        self.put_secret(name, json!({"ca.crt": files.ca, "tls.crt": files.certificate, "tls.key": files.key}))
    }

    /// Creates the Secrets that Cozystack's chart has cert-manager fill, for the cluster `db`. Returns `spec.tls`.
    pub fn put_cozystack_certificates(&self, more_names: &[String]) -> Result<serde_json::Value> {
        let host = format!("db.{}.svc", self.name);
        let names = ["db", &host, &format!("*.{host}"), "localhost", "127.0.0.1"].map(Into::into);
        let names = [&names, more_names].concat();
        let (clients, peers) = (Ca::new("etcd-ca")?, Ca::new("etcd-peer-ca")?);
        self.put_files("db-server-tls", &clients.issue(&names)?)?;
        self.put_files("db-client-tls", &clients.issue_to("root", &[], &[Usage::Client])?)?;
        self.put_files("db-peer-tls", &peers.issue(&names)?)?;
        Ok(json!({
            "client": {"serverSecretRef": {"name": "db-server-tls"}, "operatorClientSecretRef": {"name": "db-client-tls"}},
            "peer": {"secretRef": {"name": "db-peer-tls"}},
        }))
    }
}

impl Cluster {
    /// A new connection to a member, with the managed client certificate if it speaks TLS.
    pub async fn dial(&self, pod: &Pod) -> Result<Client> {
        match PodTls::read(&pod.metadata).server_secret {
            Some(_) => self.ns.files(&names::client_tls_secret(&self.name)).await?.dial(pod),
            None => etcd_at(pod),
        }
    }

    /// Whether every member meets a new connection to `port` with the certificate in a Secret.
    pub async fn all_show(&self, port: u16, files: &Files) -> Result<bool> {
        let (identity, mut is_shown) = (files.identity()?, true);
        let tls = files.tls(&format!("any.{}.{}.svc", self.name, self.ns.name))?;
        for pod in self.pods().await? {
            is_shown &= tls.is_shown(&Address::direct((address(&pod)?, port)), identity.leaf()).await;
        }
        Ok(is_shown)
    }
}
