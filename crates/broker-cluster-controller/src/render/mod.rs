//! What a spec amounts to: each broker's configuration, Pod template and claim.

mod merge;
mod node;
mod overlay;
mod pod;
mod properties;

use k8s_openapi::api::core::v1::{PersistentVolumeClaimSpec, VolumeResourceRequirements};
pub use node::kafka_port;
pub use pod::founders;
pub use properties::{bootstrap, is_secret, properties};
use quorate_core::{
    Resources,
    broker::{Admin, AdminTls, BrokerSpec, BrokerStorage, ClaimTemplate, NameRef, names},
    broker_cluster::{BrokerClusterSpec, Pool},
};
use quorate_redpanda::{ADMIN_PORT, RPC_PORT};

pub const KAFKA: (&str, u16) = ("kafka", 9093);
pub const ADMIN: (&str, u16) = ("admin", ADMIN_PORT);
pub const RPC: (&str, u16) = ("rpc", RPC_PORT);

pub const CONTAINER: &str = "redpanda";
pub const BOOTSTRAP_KEY: &str = "bootstrap.yaml";
/// The Redpanda Helm chart's name, so that its claims are found.
pub const DATA_VOLUME: &str = "datadir";
pub const DATA_PATH: &str = "/var/lib/redpanda/data";
/// The Kafka and Admin API listeners that Quorate sets up.
pub const LISTENER: &str = "internal";
/// More seeds would only be more brokers that all have to start before any can.
pub const FOUNDERS: usize = 3;

/// What all of a cluster's brokers are made from. The number of brokers is not part of it.
pub struct Site<'a> {
    pub name: &'a str,
    pub namespace: &'a str,
    pub spec: &'a BrokerClusterSpec,
    pub domain: &'a str,
    pub is_ipv6: bool,
    pub founders: &'a [String],
}

impl Site<'_> {
    /// The headless Service's full name.
    pub fn service(&self) -> String {
        format!("{}.{}.svc.{}.", self.name, self.namespace, self.domain.trim_end_matches('.'))
    }

    pub fn host(&self, pod: &str) -> String {
        format!("{pod}.{}", self.service())
    }

    pub fn config_map(&self) -> String {
        format!("{}-bootstrap", self.name)
    }

    /// The spec of a new Broker, or what is wrong with the cluster's.
    pub fn broker(&self, pool_name: Option<&str>, index: u32) -> Result<BrokerSpec, String> {
        let pool = self.spec.pools.iter().find(|pool| Some(&*pool.name) == pool_name);
        let template = pod::template(self, pool, &names::pod(self.name, pool_name, index))?;

        let storage = pool.and_then(|pool| pool.storage.as_ref()).unwrap_or(&self.spec.storage);
        let requests = Some([("storage".into(), storage.size.0.clone())].into());
        let claim = PersistentVolumeClaimSpec {
            access_modes: Some(vec!["ReadWriteOnce".into()]),
            resources: Some(VolumeResourceRequirements { requests, limits: None }),
            storage_class_name: storage.storage_class_name.clone(),
            ..PersistentVolumeClaimSpec::default()
        };
        let storage = BrokerStorage::new(vec![ClaimTemplate::new(DATA_VOLUME, &claim)], Vec::new());

        let mut spec = BrokerSpec::new(self.name, index, template.into(), storage);
        (spec.pool, spec.admin) = (pool_name.map(Into::into), admin(self.spec));
        Ok(spec)
    }

    fn resources<'p>(&'p self, pool: Option<&'p Pool>) -> &'p Resources {
        pool.and_then(|pool| pool.resources.as_ref()).unwrap_or(&self.spec.resources)
    }

    /// The Secret of each listener that has TLS, and whether it asks for client certificates.
    fn secured_listeners(&self) -> Vec<(&'static str, &str, bool)> {
        let Some(tls) = &self.spec.tls else { return Vec::new() };
        let admin =
            tls.admin.as_ref().map(|tls| (ADMIN.0, &*tls.secret_ref.name, tls.client_secret_ref.is_some()));
        let others = [(KAFKA.0, &tls.kafka), (RPC.0, &tls.rpc)].into_iter().filter_map(|(listener, tls)| {
            tls.as_ref().map(|tls| (listener, &*tls.secret_ref.name, tls.require_client_auth))
        });
        admin.into_iter().chain(others).collect()
    }
}

/// The key of a broker's seeds in the ConfigMap.
pub fn seeds_key(pod: &str) -> String {
    format!("{pod}.seeds")
}

fn tls_path(listener: &str) -> String {
    format!("/etc/tls/{listener}")
}

/// How both controllers call the Admin API.
pub fn admin(spec: &BrokerClusterSpec) -> Admin {
    let mut admin = Admin::default();
    admin.tls = spec.tls.as_ref().and_then(|tls| tls.admin.as_ref()).map(|given| {
        let mut tls = AdminTls::new(&given.secret_ref.name);
        tls.client_secret_ref = given.client_secret_ref.as_ref().map(|secret| NameRef::new(&secret.name));
        tls
    });
    admin.credentials_secret_ref = spec.auth.as_ref().map(|auth| NameRef::new(&auth.secret_ref.name));
    admin
}
