//! Shows what is left of a cluster, and what a recovery would lose.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{ResourceExt, api::ObjectMeta};
use quorate_core::metadata::{is_terminating, label};
use quorate_core::recovery::{RecoverySource, SuggestedRecovery};
use quorate_core::{ClusterId, EtcdCluster, Record, names, pods};

use crate::text::{table, time};
use crate::{client::Client, conditions::availability, snapshots::Snapshot};

const REVISION: &str = "The revision is raised above every one that was served. A client that resumes a watch gets \
                        etcd's compaction error, and must read its keys again.";

pub struct Inventory {
    pub cluster: EtcdCluster,
    pub pods: Vec<Pod>,
    pub claims: Vec<PersistentVolumeClaim>,
    pub snapshots: Vec<Snapshot>,
}

/// A retired member cannot be used for a recovery.
fn member(meta: &ObjectMeta) -> Option<&str> {
    label(meta, names::MEMBER_LABEL).filter(|_| !Record::is_retired(meta))
}

impl Inventory {
    pub async fn read(client: &Client, cluster: EtcdCluster) -> Result<Self> {
        let name = cluster.name_any();
        let snapshots = client.list(Some(&client.namespace), "").await?;
        let (pods, claims) = (client.list_of_cluster(&name).await?, client.list_of_cluster(&name).await?);
        Ok(Self { cluster, pods, claims, snapshots: snapshots.iter().filter_map(Snapshot::of).collect() })
    }

    pub fn suggested_recovery(&self) -> Option<&SuggestedRecovery> {
        self.cluster.status.as_ref()?.suggested_recovery.as_ref()
    }

    pub fn last_snapshot(&self) -> Option<&Snapshot> {
        Snapshot::last(self.snapshots.iter(), &self.cluster.name_any(), self.cluster_id())
    }

    fn cluster_id(&self) -> Option<ClusterId> {
        self.cluster.status.as_ref()?.cluster_id
    }

    pub fn survivors(&self) -> String {
        let mut rows = BTreeMap::<&str, [String; 3]>::new();
        let unknown = || ["none", "none", "not measured"].map(String::from);
        let mut put =
            |name, column: usize, text: String| rows.entry(name).or_insert_with(unknown)[column] = text;
        for (name, pod) in self.pods.iter().filter_map(|it| Some((member(&it.metadata)?, it))) {
            let state = match () {
                () if is_terminating(&pod.metadata) => "being deleted",
                () if pods::is_ready(pod) => "ready",
                () if pods::is_running(pod) => "not ready",
                () => "not running",
            };
            put(name, 0, state.into());
        }
        for (name, claim) in self.claims.iter().filter_map(|it| Some((member(&it.metadata)?, it))) {
            let phase = claim.status.as_ref().and_then(|status| status.phase.as_deref()).unwrap_or("Pending");
            let state = if is_terminating(&claim.metadata) { "being deleted" } else { phase };
            put(name, 1, format!("{} ({state})", claim.name_any()));
        }
        for report in self.cluster.status.iter().flat_map(|status| &status.members) {
            let state =
                if report.serving { "serves" } else { report.message.as_deref().unwrap_or("does not serve") };
            put(&report.name, 2, state.into());
        }
        let rows = rows.into_iter().map(|(name, [pod, claim, etcd])| [name.into(), pod, claim, etcd]);
        let members = match rows.len() {
            0 => "No Pod or claim has survived.".into(),
            _ => table(["MEMBER", "POD", "CLAIM", "ETCD"], rows),
        };
        let snapshot =
            self.last_snapshot().map_or("none".into(), |it| format!("{}, from {}", it.name, time(it.time)));
        let state = availability(&self.cluster);
        let (namespace, name) = (self.cluster.namespace().unwrap_or_default(), self.cluster.name_any());
        format!("{namespace}/{name} is {state}\n\nWhat survives:\n{members}\nLast snapshot: {snapshot}")
    }

    /// Fails if the source does not exist.
    pub fn consequences(&self, from: &RecoverySource) -> Result<String> {
        // A claim that was deleted lasts only while its Pod does, and a recovery stops every Pod.
        let (terminating, intact): (Vec<_>, Vec<_>) =
            self.claims.iter().partition(|it| is_terminating(&it.metadata));
        let kept = match terminating.as_slice() {
            [] => "The old claims are kept.".into(),
            _ => format!(
                "The old claims are kept, except {}: already deleted, and DESTROYED once the members stop.",
                terminating.iter().map(|it| it.name_any()).join(", ")
            ),
        };
        if let Some(survivor) = &from.survivor {
            let whom = survivor.member.as_deref().unwrap_or("the reachable voter with the highest revision");
            let has_claim = |name| intact.iter().any(|it| member(&it.metadata) == Some(name));
            ensure!(
                survivor.member.as_deref().is_none_or(has_claim),
                "no claim of this cluster holds a member {whom}, or its claim is being deleted"
            );
            return Ok(format!(
                "Plan: stop every member, and start a new cluster on the data of {whom}. {kept}\n\
                 May be lost: every acknowledged write that this member lacks.\n{REVISION}"
            ));
        }
        let Some(snapshot) = &from.snapshot else {
            return Ok("Plan: recreate the EtcdMembers for these Pods and claims. No running Pod restarts.\nMay be lost: nothing.".into());
        };
        let (uri, since) = match (&snapshot.name, &snapshot.source) {
            (Some(name), _) => {
                let taken = self.snapshots.iter().find(|it| it.name == *name);
                let snapshot = taken
                    .with_context(|| format!("there is no complete EtcdSnapshot {name} in this namespace"))?;
                let caveat = match () {
                    () if snapshot.cluster_id != self.cluster_id() => {
                        " It is from another etcd cluster, so all of this one's keys may be lost."
                    }
                    () if snapshot.without_quorum => {
                        " It was taken without a quorum, so it may lack earlier writes too."
                    }
                    () => "",
                };
                let since = format!("{}, at revision {}.{caveat}", time(snapshot.time), snapshot.revision);
                (snapshot.uri.clone(), since)
            }
            (None, source) => {
                let since = "that file was written. Its origin is unknown, so all of this cluster's keys may be lost.";
                (source.as_ref().map(|it| it.uri()).unwrap_or_default(), since.into())
            }
        };
        Ok(format!(
            "Plan: restore {uri} into a new volume, stop every member, and start a new cluster on it. {kept}\n\
             May be lost: every write since {since}\n{REVISION}"
        ))
    }
}
