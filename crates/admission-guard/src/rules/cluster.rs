//! What the rule for Pods needs of a cluster, whichever kind it is.

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use quorate_core::{
    ConditionType, EtcdCluster, EtcdMember, Reason, Reservation,
    broker::{Broker, Grant, Phase},
    broker_cluster::BrokerCluster,
    find_condition,
    metadata::{cluster_owner, is_terminating, label},
    names,
};

use super::slot::Hold;

pub const STORE_LABEL: &str = "app.kubernetes.io/name";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Etcd,
    Redpanda,
}

impl Store {
    /// The value of [`STORE_LABEL`].
    pub fn label(self) -> &'static str {
        match self {
            Self::Etcd => "etcd",
            Self::Redpanda => "redpanda",
        }
    }

    pub fn noun(self) -> &'static str {
        match self {
            Self::Etcd => "the etcd cluster",
            Self::Redpanda => "the Redpanda cluster",
        }
    }
}

/// Where a Pod of ours belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place<'a> {
    pub store: Store,
    pub cluster: &'a str,
    /// Its name in the cluster's status.
    pub member: &'a str,
}

impl<'a> Place<'a> {
    pub fn of(pod: &'a Pod) -> Option<Self> {
        let meta = &pod.metadata;
        let store = [Store::Etcd, Store::Redpanda]
            .into_iter()
            .find(|store| label(meta, STORE_LABEL) == Some(store.label()))?;
        let member = match store {
            Store::Etcd => label(meta, names::MEMBER_LABEL),
            Store::Redpanda => meta.name.as_deref(),
        };
        Some(Self { store, cluster: label(meta, names::CLUSTER_LABEL)?, member: member? })
    }
}

/// One that is not being deleted.
#[derive(Clone, Debug, Default)]
pub struct Cluster {
    /// How many members the spec asks for.
    pub wanted: usize,
    /// Empty if no controller has measured anything.
    pub reports: Vec<Report>,
    /// The members that a controller is disrupting.
    pub disrupted: Vec<String>,
    /// Trouble that no member's report shows, and that leaves the margin unknown.
    pub trouble: Option<String>,
    pub hold: Option<Hold>,
}

#[derive(Clone, Debug)]
pub struct Report {
    pub name: String,
    pub voter: bool,
    pub serving: bool,
    /// When it began to, if status says.
    pub since: Option<Timestamp>,
}

fn hold(reservation: &Reservation) -> Hold {
    Hold { name: reservation.pod.clone(), uid: reservation.pod_uid.clone(), expires: reservation.expires.0 }
}

impl Cluster {
    pub fn etcd(cluster: &EtcdCluster) -> Option<Self> {
        let status = cluster.status.clone().unwrap_or_default();
        // Members that are not ours count towards the quorum, and nobody measures them.
        let strangers = find_condition(&status.conditions, ConditionType::Degraded)
            .filter(|degraded| degraded.reason == Reason::UnknownMember.to_string());
        (!is_terminating(&cluster.metadata)).then(|| Self {
            wanted: cluster.spec.replicas.into(),
            reports: (status.members.into_iter())
                .map(|member| Report {
                    name: member.name,
                    voter: member.voter,
                    serving: member.serving,
                    since: None,
                })
                .collect(),
            disrupted: status.disruption.into_iter().map(|disruption| disruption.member).collect(),
            trouble: strangers.map(|degraded| degraded.message.clone()),
            hold: status.reservation.as_ref().map(hold),
        })
    }

    /// Members whose `EtcdCluster` was deleted with `--cascade=orphan`, and which go on serving. Any that it still
    /// owns are being torn down.
    pub fn of_members(members: &[&EtcdMember], hold: Option<Hold>) -> Option<Self> {
        let stays = |member: &&&EtcdMember| {
            member.spec.voter && !member.spec.intent.has_left() && cluster_owner(&member.metadata).is_none()
        };
        let wanted = members.iter().filter(stays).count();
        (wanted > 0).then(|| Self { wanted, hold, ..Self::default() })
    }

    pub fn redpanda(cluster: &BrokerCluster, brokers: &[&Broker], now: Timestamp) -> Option<Self> {
        let (spec, status) = (&cluster.spec, cluster.status.clone().unwrap_or_default());
        // Every broker may serve while some partitions have yet to catch up.
        let degraded = find_condition(&status.conditions, ConditionType::Degraded)
            .filter(|degraded| degraded.status != "False");
        let stored = status.disruption.map(|disruption| disruption.broker);
        (!is_terminating(&cluster.metadata)).then(|| Self {
            wanted: spec.pools.iter().map(|pool| pool.replicas).chain([spec.replicas]).map(usize::from).sum(),
            reports: (status.brokers.into_iter())
                .map(|broker| Report {
                    name: broker.name,
                    voter: true,
                    serving: broker.serving,
                    since: broker.since.map(|since| since.0),
                })
                .collect(),
            disrupted: stored.into_iter().chain(disrupted(brokers, now)).collect(),
            trouble: degraded.map(|degraded| degraded.message.clone()),
            hold: status.reservation.as_ref().map(hold),
        })
    }

    /// Brokers that share a `clusterRef` and have no `BrokerCluster`. One that had is being torn down.
    pub fn of_brokers(brokers: &[&Broker], hold: Option<Hold>, now: Timestamp) -> Option<Self> {
        let stays = |broker: &&&Broker| {
            !broker.metadata.owner_references.iter().flatten().any(|owner| owner.kind == "BrokerCluster")
                && broker.status.as_ref().is_none_or(|status| status.phase != Phase::Decommissioned)
        };
        let brokers: Vec<_> = brokers.iter().filter(stays).copied().collect();
        let report = |broker: &&Broker| {
            let ready = find_condition(&broker.status.as_ref()?.conditions, ConditionType::Ready)?;
            let (serving, since) = (ready.status == "True", Some(ready.last_transition_time.0));
            Some(Report { name: broker.spec.pod_name(), voter: true, serving, since })
        };
        brokers.iter().any(|broker| !is_terminating(&broker.metadata)).then(|| Self {
            wanted: brokers.len(),
            reports: brokers.iter().filter_map(report).collect(),
            disrupted: disrupted(&brokers, now).collect(),
            trouble: None,
            hold,
        })
    }
}

/// A person may grant a roll or ask for a decommission too, and takes no slot for it.
fn disrupted(brokers: &[&Broker], now: Timestamp) -> impl Iterator<Item = String> {
    let is_disrupted = move |broker: &&&Broker| {
        let grant = Grant::read(&broker.metadata).and_then(Result::ok);
        grant.is_some_and(|grant| grant.permits(&broker.spec.checksum(), now))
            || (broker.status.as_ref()).is_some_and(|status| {
                status.maintenance_node_id.is_some() || status.phase == Phase::Decommissioning
            })
    };
    brokers.iter().filter(is_disrupted).map(|broker| broker.spec.pod_name())
}
