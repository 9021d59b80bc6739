//! Shows what is left of a cluster, and what a recovery would lose.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::ObjectMeta};
use quorate_core::metadata::{is_terminating, label};
use quorate_core::recovery::{FromBackup, RecoverySource, SuggestedRecovery};
use quorate_core::snapshot::{BackupStatus, Location};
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
    pub now: Timestamp,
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
        Ok(Self {
            cluster,
            pods,
            claims,
            snapshots: snapshots.iter().filter_map(Snapshot::of).collect(),
            now: client.now(),
        })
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

    fn backup(&self) -> Option<&BackupStatus> {
        self.cluster.status.as_ref()?.backup.as_ref()
    }

    fn destination(&self) -> Option<&Location> {
        self.cluster.spec.backup.as_ref().map(|backup| &backup.destination)
    }

    /// As far as can be told without reading the store.
    pub fn is_encrypted(&self, from: &RecoverySource) -> bool {
        let is_own_backup = from.backup.as_ref().is_some_and(|it| it.source.is_none());
        let file = from.snapshot.as_ref().and_then(|from| {
            let named = self.snapshots.iter().find(|it| Some(&it.name) == from.name.as_ref());
            named.map(|it| it.uri.clone()).or(from.source.as_ref().map(Location::uri))
        });
        file.is_some_and(|uri| uri.ends_with(".age"))
            || is_own_backup && self.destination().is_some_and(|it| it.encryption.is_some())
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
        let backup = self.backup().filter(|it| !it.ranges.is_empty()).map(|backup| {
            let ranges = backup.ranges.iter().map(|it| format!("\n  from {} to {}", it.from, it.to)).join("");
            format!("\nContinuous backup in {}:{ranges}", backup.folder.as_deref().unwrap_or_default())
        });
        let backup = backup.unwrap_or_default();
        format!(
            "{namespace}/{name} is {state}\n\nWhat survives:\n{members}\nLast snapshot: {snapshot}{backup}"
        )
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
        let restore = |(what, lost): (String, String)| {
            format!(
                "Plan: restore {what} into a new volume, stop every member, and start a new cluster on it. {kept}\n\
                 May be lost: {lost}\n{REVISION}"
            )
        };
        if let Some(backup) = &from.backup {
            return self.restoring_backup(backup).map(restore);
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
        Ok(restore((uri, format!("every write since {since}"))))
    }

    /// What is restored, and what may be lost.
    fn restoring_backup(&self, from: &FromBackup) -> Result<(String, String)> {
        let (name, target) = (self.cluster.name_any(), &from.target);
        let location = from.source.as_ref().or(self.destination());
        let location =
            location.with_context(|| format!("{name} has no spec.backup; say where with --backup"))?;
        let is_own = from.source.is_none() && target.cluster.is_none();
        let reached =
            self.backup().filter(|_| is_own).and_then(|it| it.reached_in(location, &self.cluster.metadata));
        let mut lost = match (target.time, target.revision, reached) {
            (Some(time), ..) => format!("every write after {time}."),
            (_, Some(revision), _) => format!("every write after revision {revision}."),
            (.., Some(point)) => {
                format!("the writes that the backup lacks. It has at least every write up to {point}.")
            }
            (.., None) => "every write that the backup lacks.".into(),
        };
        if !is_own {
            lost += " If the backup is another cluster's, all of this one's keys may be lost.";
        }
        let whose = target.cluster.as_ref().map(|cluster| format!(" of {cluster}")).unwrap_or_default();
        Ok((format!("the backup{whose} in {}, {},", location.uri(), target.describe()), lost))
    }
}
