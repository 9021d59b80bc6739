//! The current state of a migrated etcd cluster, which a rollback is planned from.

use std::collections::BTreeSet;

use k8s_openapi::{
    api::apps::v1::StatefulSet,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::ResourceExt;
use quorate_core::{EtcdCluster, MemberId};
use serde_json::Value;

use super::observed::Probe;
use crate::model::{Ref, etcd::Baseline};

#[derive(Clone, Default)]
pub struct Current {
    pub cluster: Option<EtcdCluster>,
    /// The live objects with the names of the saved objects and of their owners.
    pub objects: Vec<Value>,
    /// The members, budgets, Services and Secrets with the cluster's labels.
    pub labelled: Vec<Ref>,
    pub membership: Membership,
}

/// How the member list compares with the baseline.
#[derive(Clone, Default)]
pub enum Membership {
    #[default]
    Unchanged,
    Changed(String),
    /// No member could be probed, for this reason.
    Unknown(String),
}

impl Current {
    pub fn live(&self, object: &Ref) -> Option<&Value> {
        self.objects.iter().find(|live| Ref::of(live).by_name() == object.clone().by_name())
    }
}

/// Describes how a member's cluster ID or member list differs from the baseline, if it does.
pub fn membership_change(baseline: &Baseline, probe: &Probe) -> Option<String> {
    let was: BTreeSet<_> = baseline.members.values().copied().collect();
    let is: BTreeSet<_> = probe.members.iter().map(|peer| peer.id).collect();
    let list = |ids: &BTreeSet<MemberId>| ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
    if probe.status.cluster != baseline.cluster {
        return Some(format!(
            "The cluster's ID was {}, and is now {}",
            baseline.cluster, probe.status.cluster
        ));
    }
    (was != is).then(|| {
        format!("Membership has changed: the members were {}, and are now {}", list(&was), list(&is))
    })
}

/// The owners that belong to the old installation: another operator's kinds, and the StatefulSet's own owner.
pub fn old_owners(meta: &ObjectMeta, sets: &[StatefulSet]) -> Vec<Ref> {
    let is_old = |owner: &&OwnerReference| {
        ["EtcdCluster", "EtcdMember"].contains(&owner.kind.as_str())
            || sets.iter().flat_map(ResourceExt::owner_references).any(|it| it.uid == owner.uid)
    };
    meta.owner_references.iter().flatten().filter(is_old).map(Ref::of_owner).collect()
}
