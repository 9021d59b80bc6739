//! Takes one snapshot of what survives whenever an `EtcdCluster` that has `spec.backup` goes down.

use std::process::ExitCode;

use kube::ResourceExt;
use quorate_core::{
    ConditionType, EtcdCluster, EtcdClusterStatus, Reason, Write, find_condition,
    snapshot::{EtcdSnapshot, EtcdSnapshotSpec},
};
use quorate_runtime::{Assessment, Cache, Failure, Group, Kube, Pass, Progress, Reconciler, Waker};

/// On the snapshots that this controller makes: their cluster's name.
const LABEL: &str = "example.com/rescue";

/// The decision, as a pure function: the snapshot that there should be, if any.
fn wanted(cluster: &EtcdCluster) -> Option<EtcdSnapshot> {
    let destination = cluster.spec.backup.as_ref()?.destination.clone();
    let available = find_condition(&cluster.status.as_ref()?.conditions, ConditionType::Available)?;
    let is_down =
        quorate_core::says_no_quorum(available) || available.reason == Reason::AllMembersLost.to_string();
    if !is_down || quorate_core::metadata::is_paused(&cluster.metadata) {
        return None;
    }
    // The name comes from the outage, so no restart or stale cache can make a second snapshot of it.
    let (name, since) = (cluster.name_any(), available.last_transition_time.0.strftime("%Y%m%d-%H%M%S"));
    let spec = EtcdSnapshotSpec::new(&name, destination);
    let mut snapshot = EtcdSnapshot::new(&format!("{name}-rescue-{since}"), spec);
    snapshot.metadata.namespace = cluster.namespace();
    snapshot.labels_mut().insert(LABEL.into(), name);
    Some(snapshot)
}

struct Rescue {
    snapshots: Cache<EtcdSnapshot>,
}

impl Reconciler for Rescue {
    type Object = EtcdCluster;
    type Status = EtcdClusterStatus;
    type Memory = ();

    fn memory(&self, _: &EtcdCluster, _: &Waker) {}

    /// Runs whenever the cluster changes, or anything that it last read from a cache.
    fn assess(&self, pass: Pass<'_, EtcdCluster, ()>) -> Assessment<EtcdClusterStatus> {
        let (namespace, name) = (pass.object.namespace().unwrap_or_default(), pass.object.name_any());
        let taken = self.snapshots.read(&namespace, &name, pass.waker);
        let is_missing = |wanted: EtcdSnapshot| taken.iter().all(|it| it.name_any() != wanted.name_any());
        Assessment::without_status(wanted(pass.object).is_some_and(is_missing))
    }

    /// Runs when `assess` has asked for it. Caches can be behind, so it reads again and decides again.
    async fn act(&self, kube: &Kube, cluster: &EtcdCluster, _: &()) -> Result<Progress, Failure> {
        let cluster = kube.get(&cluster.namespace().unwrap_or_default(), &cluster.name_any()).await?;
        match cluster.as_ref().and_then(wanted) {
            Some(snapshot) => kube.write(&Write::create(snapshot)).await.map(|()| Progress::Made),
            None => Ok(Progress::None),
        }
    }
}

fn main() -> ExitCode {
    quorate_runtime::main("quorate-rescue", |watches| Rescue {
        snapshots: watches.watch(LABEL, Group::Label(LABEL), |_| {}),
    })
}
