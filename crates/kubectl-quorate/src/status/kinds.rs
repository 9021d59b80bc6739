//! Decodes a cluster of any store.

use std::{net::Ipv4Addr, sync::LazyLock};

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Condition};
use kube::api::ApiResource;
use quorate_core::{ClusterId, ConditionType, EtcdCluster, broker_cluster::BrokerCluster};
use quorate_core::{metadata::is_paused, names::CLUSTER_LABEL};
use quorate_lifecycle::{MemberStatus, QuorumCluster};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::report::{Cluster, ContinuousBackup, Member, Step};
use crate::conditions::{condition, message};

/// To show another store, add it here.
pub static KINDS: LazyLock<[ClusterKind; 2]> = LazyLock::new(|| {
    let etcd = ClusterKind { decode: decode_etcd, ..ClusterKind::of::<EtcdCluster>() };
    [etcd, ClusterKind::of::<BrokerCluster>()]
});

/// A [`QuorumCluster`] type as a value, so that all stores fit in one list.
pub struct ClusterKind {
    pub resource: ApiResource,
    pub member_in: fn(&Pod) -> Option<&str>,
    pub decode: fn(&Value) -> serde_json::Result<(Cluster, Facts)>,
    app: &'static str,
}

/// What the assessment and the advice need, beyond the fields that are shown.
#[derive(Default)]
pub struct Facts {
    pub generation: Option<i64>,
    pub observed_generation: Option<i64>,
    pub conditions: Vec<Condition>,
    /// The first writes the cluster's status.
    pub controllers: Vec<&'static str>,

    // The rest is for etcd. Other stores have the defaults.
    pub cluster_id: Option<ClusterId>,
    /// The addresses of externally managed members, from the spec.
    pub hosts: Vec<Ipv4Addr>,
    pub allows_plaintext: bool,
    pub suggests_recovery: bool,
}

impl ClusterKind {
    fn of<K: QuorumCluster + DeserializeOwned>() -> Self {
        let decode = |object: &Value| K::deserialize(object).map(|cluster| summarize(&cluster));
        Self { resource: ApiResource::erase::<K>(&()), member_in: K::member_in, decode, app: K::APP }
    }

    /// As kubectl takes it.
    pub fn singular(&self) -> String {
        self.resource.kind.to_lowercase()
    }

    /// Selects a cluster's Pods and claims.
    pub fn selector(&self, cluster: &str) -> String {
        format!("app.kubernetes.io/name={},{CLUSTER_LABEL}={cluster}", self.app)
    }
}

fn summarize<K: QuorumCluster>(object: &K) -> (Cluster, Facts) {
    let status = object.common_status();
    let member = |it: MemberStatus| Member {
        name: it.name.into(),
        id: it.id,
        role: match (status.leader == Some(it.name), it.voter) {
            (true, _) => "leader",
            (false, true) => K::FOLLOWER,
            (false, false) => "learner",
        },
        serving: it.serving,
        version: it.version,
        message: it.message.map(String::from),
    };
    let cluster = Cluster {
        paused: is_paused(object.meta()),
        serving: status.ready_members,
        wanted: object.wanted_members(),
        version: object.running_version(),
        members: object.members().into_iter().map(member).collect(),
        step: status.step.map(|step| Step {
            reason: step.reason.clone(),
            member: step.member.clone(),
            since: step.since.0,
            message: condition(object, ConditionType::Progressing).map(message).unwrap_or_default().into(),
        }),
        ..Cluster::default()
    };
    let facts = Facts {
        generation: object.meta().generation,
        observed_generation: status.observed_generation,
        conditions: status.conditions.to_vec(),
        controllers: object.controllers(),
        ..Facts::default()
    };
    (cluster, facts)
}

/// Adds what only etcd has.
fn decode_etcd(object: &Value) -> serde_json::Result<(Cluster, Facts)> {
    let object = EtcdCluster::deserialize(object)?;
    let ((mut cluster, mut facts), status) = (summarize(&object), object.status.clone().unwrap_or_default());
    (cluster.is_etcd, cluster.externally_managed) = (true, object.spec.is_external());
    (cluster.database, cluster.volume) = (status.database, status.volume);
    for (member, _) in cluster.members.iter_mut().zip(&status.members).filter(|(_, report)| report.behind) {
        member.message.get_or_insert_with(|| "It runs an older configuration than is published".into());
    }
    cluster.continuous_backup =
        status.backup.and_then(|it| Some(ContinuousBackup { folder: it.folder?, ranges: it.ranges }));
    facts.cluster_id = status.cluster_id;
    facts.hosts = object.spec.externally_managed_member_addresses.iter().flatten().copied().collect();
    facts.allows_plaintext = object.client_tls().is_some_and(|tls| tls.allow_plaintext);
    facts.suggests_recovery = status.suggested_recovery.is_some();
    Ok((cluster, facts))
}
