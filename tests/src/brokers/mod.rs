//! Redpanda for tests: the stand-in, or whichever image `QUORATE_REDPANDA_IMAGE` names.

mod files;
mod producer;

use std::{
    env, fs,
    net::IpAddr,
    process,
    sync::atomic::{AtomicU32, Ordering},
    time::Duration,
};

use anyhow::{Context, Result};
pub use files::{DATA_VOLUME, Handwritten};
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Secret};
pub use producer::Producer;
use quorate_core::broker::names;
use quorate_net::Address;
use quorate_redpanda::{ADMIN_PORT, Access, Client, ConfigPatch};
use serde_json::{Value, json};
use xtask::{images, lab::UNCACHED_PREFIX};

use crate::{Namespace, eventually};

const IMAGE: &str = "QUORATE_REDPANDA_IMAGE";
const DATA: &str = "/var/lib/redpanda/data";
const DEADLINE: Duration = Duration::from_secs(10);
/// For a `stand_in_…_ms` property: longer than any test.
pub const FOREVER: i64 = 3_600_000;

pub fn image() -> String {
    env::var(IMAGE).unwrap_or_else(|_| images::tag(images::STAND_IN))
}

/// Checks that need a `stand_in_…` property must be left out otherwise.
pub fn is_stand_in() -> bool {
    image() == images::tag(images::STAND_IN)
}

/// A namespace in which a new Pod's name resolves at once.
pub async fn namespace() -> Result<Namespace> {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
    Namespace::named(&format!("{UNCACHED_PREFIX}{}-{serial}", process::id())).await
}

/// Redpanda's own cluster properties that bring its health data up to date sooner.
pub fn fast_health_properties() -> Value {
    json!({"health_monitor_max_metadata_age": 1000, "alive_timeout_ms": 3000})
}

/// The start of a BrokerCluster's spec for the lab. It requests little, so that many tests fit on the nodes, and its
/// Pods stop at once.
pub fn spec(replicas: u8) -> Value {
    let container = json!({"name": "redpanda", "lifecycle": {"preStop": {"sleep": {"seconds": 0}}}});
    json!({
        "image": image(),
        "replicas": replicas,
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}},
        "config": {"cluster": fast_health_properties(), "sections": {"rpk": {"additional_start_flags": ["--memory=1G"]}}},
        "podTemplate": {"spec": {"containers": [container]}},
    })
}

impl Namespace {
    /// What the Secret that Quorate publishes for a cluster's clients gives. Without one, no TLS and no credentials.
    pub async fn client_access(&self, cluster: &str) -> Result<Access> {
        let (name, mut access) = (names::client_secret(cluster), Access::default());
        if self.api::<Secret>().get_opt(&name).await?.is_none() {
            return Ok(access);
        }
        let secret = self.secret(&name).await?;
        if let Some(ca) = secret.get("ca.crt") {
            access = access.with_tls(ca.as_bytes(), None)?;
        }
        if let Some((user, password)) = secret.get("username").zip(secret.get("password")) {
            access = access.with_user(user.as_bytes(), password.as_bytes())?;
        }
        Ok(access)
    }

    /// A client for the Pod's present address, with its cluster's [`client_access`](Self::client_access).
    pub async fn admin(&self, pod: &str) -> Result<Client> {
        self.admin_with(pod, &self.client_access(pod.split('-').next().unwrap_or_default()).await?).await
    }

    pub async fn admin_with(&self, pod: &str, access: &Access) -> Result<Client> {
        let found = self.api::<Pod>().get(pod).await?;
        let ip = found.status.and_then(|status| status.pod_ip).context("the Pod has no address")?;
        let subdomain = found.spec.and_then(|spec| spec.subdomain).unwrap_or_default();
        let name = format!("{pod}.{subdomain}.{}.svc", self.name);
        Ok(Client::new(Address::direct((ip.parse::<IpAddr>()?, ADMIN_PORT)), &name, access, DEADLINE)?)
    }

    /// Sets cluster properties through a Pod, as a person would.
    pub async fn set_properties(&self, pod: &str, properties: Value) -> Result<()> {
        let patch = ConfigPatch { upsert: serde_json::from_value(properties)?, remove: Vec::new() };
        let set = async || Ok(self.admin(pod).await?.patch_cluster_config(&patch).await?);
        eventually("the properties to be set", set).await.map(drop)
    }

    /// Stops replicas from moving, which holds up a decommission, or lets them go on.
    pub async fn hold_moves(&self, pod: &str, hold: bool) -> Result<()> {
        self.set_properties(pod, json!({"raft_learner_recovery_rate": if hold { 0 } else { 100 << 20 }}))
            .await
    }

    /// Makes a topic of three partitions. A cluster without topics has no replica to move or to lose.
    pub async fn create_topic(&self, pod: &str, name: &str, replicas: u8) -> Result<()> {
        let command = format!("exec {pod} -- rpk topic create {name} --partitions 3 --replicas {replicas}");
        let create = async || match self.kubectl(&command) {
            Err(error) if !format!("{error:#}").contains("TOPIC_ALREADY_EXISTS") => Err(error),
            _ => Ok(()),
        };
        eventually("the topic to be made", create).await
    }

    /// Writes one record with the `rpk` in a Pod. It has been acknowledged if this succeeds.
    pub fn produce(&self, pod: &str, topic: &str, record: &str) -> Result<()> {
        self.kubectl_with(&format!("exec --stdin {pod} -- rpk topic produce {topic}"), &format!("{record}\n"))
            .map(drop)
    }

    /// Every record of a topic.
    pub async fn consume(&self, pod: &str, topic: &str) -> Result<Vec<String>> {
        let command = format!(r"exec {pod} -- rpk topic consume {topic} --offset :end --format %v\n");
        Ok(eventually("the records", async || self.kubectl(&command))
            .await?
            .lines()
            .map(Into::into)
            .collect())
    }

    pub fn delete_topic(&self, pod: &str, name: &str) -> Result<()> {
        self.kubectl(&format!("exec {pod} -- rpk topic delete {name}")).map(drop)
    }

    /// Empties the claims of running brokers, all at one moment, and has their containers start again.
    pub async fn wipe_brokers(&self, pods: &[&str]) -> Result<()> {
        let mut frozen = Vec::new();
        for name in pods {
            let pod = self.api::<Pod>().get(name).await?;
            let fault = self.lab.freeze(&pod)?;
            let volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
            for source in volumes.filter_map(|volume| volume.persistent_volume_claim.as_ref()) {
                let claim = self.api::<PersistentVolumeClaim>().get(&source.claim_name).await?;
                let volume =
                    claim.spec.and_then(|spec| spec.volume_name).context("the claim has no volume")?;
                for entry in fs::read_dir(self.lab.volume_path(&volume))? {
                    let path = entry?.path();
                    if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
                }
            }
            frozen.push((fault, pod));
        }
        frozen.iter().try_for_each(|(_, pod)| self.lab.kill(pod))
    }
}
