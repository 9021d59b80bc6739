//! Whether the operator that owns a cluster has stopped.

use k8s_openapi::api::apps::v1::{Deployment, StatefulSet};
use kube::ResourceExt;

use crate::model::{Action, Journal, Ref, Subject};

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Operator {
    /// Nothing owns the source.
    #[default]
    None,
    Stopped,
    Running {
        namespace: String,
        name: String,
    },
    /// It may run under another name, or outside the cluster.
    NotFound {
        owner: Ref,
        why: String,
    },
}

/// `None` if there are no Deployments.
pub fn operator_state(deployments: &[Deployment]) -> Option<Operator> {
    let runs = |deployment: &&Deployment| {
        let status = deployment.status.clone().unwrap_or_default();
        let wanted = deployment.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
        wanted + status.replicas.unwrap_or(0) + status.terminating_replicas.unwrap_or(0) > 0
    };
    match deployments.iter().find(runs) {
        Some(running) => Some(Operator::Running {
            namespace: running.namespace().unwrap_or_default(),
            name: running.name_any(),
        }),
        None => deployments.first().map(|_| Operator::Stopped),
    }
}

/// The old owner, if its operator could still undo the remaining steps of a migration.
pub fn competing_owner(journal: &Journal) -> Option<Ref> {
    let mut left = journal.plan.steps.iter().skip(journal.done.len());
    left.find(|step| matches!(step.action, Action::Orphan { .. } | Action::StaysGone { .. }))?;
    match &journal.subject {
        Subject::EtcdCluster(name) => Some(cozystack_cluster(name)),
        Subject::StatefulSet(_) => {
            journal.plan.saved::<StatefulSet>().first()?.owner_references().first().map(Ref::of_owner)
        }
    }
}

pub const COZYSTACK_API: &str = "etcd-operator.cozystack.io/v1alpha2";

pub fn cozystack_cluster(name: &str) -> Ref {
    Ref::new(COZYSTACK_API, "EtcdCluster", name)
}
