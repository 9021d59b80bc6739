//! One `EtcdCluster` and its objects, on the model API server.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod, Service},
    policy::v1::PodDisruptionBudget,
};
use quorate_core::{
    ConditionType, EtcdCluster, EtcdClusterStatus, EtcdMember, Reason, Truth,
    metadata::{cluster_owner, is_terminating},
    reason_of,
    recovery::{EtcdRecovery, RecoveryStage},
    truth_of,
};
use quorate_runtime::Kind;
use quorate_simulation_kit::{Rules, Server, uid};

pub const NAMESPACE: &str = "ns";
pub const CLUSTER: &str = "db";

pub fn server(cluster: EtcdCluster) -> Server {
    let mut server = Server::default();
    server.register(Rules::<EtcdCluster> { has_same_spec: |a, b| a.spec == b.spec, ..Rules::default() });
    server.register(Rules::<EtcdMember> { has_same_spec: |a, b| a.spec == b.spec, ..Rules::default() });
    server.register(Rules::<Pod> { grace_seconds: Some(2), ..Rules::default() });
    // The kubelet's model removes a claim once no Pod has it mounted.
    server.register(Rules::<PersistentVolumeClaim> { grace_seconds: Some(0), ..Rules::default() });
    server.register(Rules::<Service>::default());
    server.register(Rules::<PodDisruptionBudget>::default());
    server.register(Rules::<EtcdRecovery>::default());
    server.create(cluster, 0);
    server
}

pub trait Objects {
    fn cluster(&self) -> &Arc<EtcdCluster>;
    fn members(&self) -> &[Arc<EtcdMember>];
    fn pods(&self) -> &[Arc<Pod>];
    fn claims(&self) -> &[Arc<PersistentVolumeClaim>];
    fn edit_cluster(&mut self, edit: impl FnOnce(&mut EtcdCluster));
    /// The garbage collector deletes, or orphans, one dependent of an earlier cluster. Returns whether it did.
    fn collect_garbage(&mut self, now: i64, orphan: bool) -> bool;
}

impl Objects for Server {
    fn cluster(&self) -> &Arc<EtcdCluster> {
        &self.all()[0]
    }

    fn members(&self) -> &[Arc<EtcdMember>] {
        self.all()
    }

    fn pods(&self) -> &[Arc<Pod>] {
        self.all()
    }

    fn claims(&self) -> &[Arc<PersistentVolumeClaim>] {
        self.all()
    }

    fn edit_cluster(&mut self, edit: impl FnOnce(&mut EtcdCluster)) {
        self.edit(&*self.cluster().clone(), edit);
    }

    fn collect_garbage(&mut self, now: i64, orphan: bool) -> bool {
        fn first<K: Kind>(server: &mut Server, now: i64, orphan: bool) -> bool {
            let is_garbage = |object: &&Arc<K>| {
                !is_terminating(object.meta())
                    && cluster_owner(object.meta()).is_some_and(|owner| owner.uid != uid(&**server.cluster()))
            };
            let Some(object) = server.all::<K>().iter().find(is_garbage).cloned() else { return false };
            match orphan {
                true => server.edit(&*object, |object| object.meta_mut().owner_references = None),
                false => server.delete(&*object, now),
            }
            true
        }
        let kinds = [
            first::<EtcdMember>,
            first::<Pod>,
            first::<PersistentVolumeClaim>,
            first::<Service>,
            first::<PodDisruptionBudget>,
        ];
        kinds.iter().any(|collect| collect(self, now, orphan))
    }
}

/// Reads a cluster's status.
pub trait Stored {
    fn stored(&self) -> &EtcdClusterStatus;

    fn is_formed(&self) -> bool {
        self.stored().cluster_id.is_some()
    }

    fn is(&self, type_: ConditionType) -> bool {
        truth_of(&self.stored().conditions, type_) == Truth::True
    }

    fn reason(&self, type_: ConditionType) -> Option<Reason> {
        reason_of(&self.stored().conditions, type_)
    }

    /// A recovery is under way, and its new cluster has not started yet.
    fn is_recovering(&self) -> bool {
        self.stored().recovery.as_ref().is_some_and(|recovery| recovery.stage != RecoveryStage::Growing)
    }
}

impl Stored for EtcdCluster {
    fn stored(&self) -> &EtcdClusterStatus {
        static NONE: std::sync::LazyLock<EtcdClusterStatus> = std::sync::LazyLock::new(Default::default);
        self.status.as_ref().unwrap_or(&NONE)
    }
}
