//! An `EtcdRecovery`.

use derive_more::Display;
use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::RestorePoint;
use quorate_core::{EtcdVersion, names::PAUSED};

/// Follows "EtcdRecovery NAME".
#[derive(Display)]
pub enum Recovery<'a> {
    #[display("is starting")]
    Starting,
    #[display("is recreating the member objects")]
    RecreatingMembers,
    #[display("has recreated the member objects")]
    Recreated,
    #[display("is stopping the old members")]
    Stopping,
    #[display("is stopping the old members, to make room")]
    MakingRoom,
    #[display("has stopped the old members")]
    Stopped,
    #[display("is restoring {member} from {uri}")]
    Restoring { member: &'a str, uri: String },
    #[display("is making a new cluster of {_0}")]
    Forcing(&'a str),
    #[display("is starting {_0}")]
    StartingMember(&'a str),
    #[display(
        "cannot continue: nothing is left of {_0}. Delete this EtcdRecovery, and recover from another source"
    )]
    NothingLeft(&'a str),
    #[display("was cancelled")]
    Cancelled,
    #[display("has ended")]
    Ended,
}

/// Why the old members do not count as stopped yet.
#[derive(Display)]
pub enum Fencing<'a> {
    #[display(
        "The Pod {pod} has not stopped, and the kubelet of {node} does not stop it. Fix that node or power it off"
    )]
    NotStopped { pod: &'a str, node: &'a str },
    #[display(
        "The Pod {pod} still answers, and the kubelet of {node} does not stop it. Fix that node or power it off"
    )]
    StillAnswers { pod: &'a str, node: &'a str },
    #[display(
        "The Pod {pod} may still run: the kubelet of {node} does not answer, so no port-forward can check it. Fix that \
         node, or power it off and run `kubectl -n {namespace} delete pod {pod} --force`"
    )]
    CannotCheck { namespace: &'a str, pod: &'a str, node: &'a str },
    #[display("Waiting for the member controller to stop {_0}")]
    MemberController(&'a str),
}

/// Why a request is refused.
#[derive(Display)]
pub enum Rejection {
    #[display(
        "Quorate cannot stop or start externally managed members, so do this on the hosts. \
         1. Remove every member's manifest, and check that etcd has stopped. \
         2. Set replicas to 1, and externallyManagedMemberAddresses to the host to recover on. \
         3. On that host, run `kubectl quorate export` without --manifests, and move {directory}/data aside. Run \
         `etcdutl snapshot restore FILE --data-dir={directory}/data --bump-revision=N --mark-compacted` with the --name, \
         --initial-cluster, --initial-cluster-token and --initial-advertise-peer-urls of the etcd-*.yaml that export names. \
         FILE is a snapshot. To keep that host's data, use its member/snap/db and add --skip-hash-check. N is what \
         `date +%s%6N` prints, minus the revision that `etcdutl snapshot status FILE` gives, so that no revision is used \
         twice. Install the manifest from the ConfigMap {config_map}. If status then shows ForeignMember, put the cluster \
         ID that it gives in the ConfigMap's annotation quorate.io/cluster-id. \
         4. Move {directory}/data aside on the other hosts, and add their addresses again"
    )]
    External { directory: String, config_map: String },
    #[display("It is for incarnation {} of {}, and the cluster is in incarnation {} of {}. A recovery runs once, so \
               this one has run already or was meant for another cluster", asked.0, asked.1, current.0, current.1)]
    OtherIncarnation { asked: (u32, String), current: (u32, String) },
    #[display("The cluster has not formed yet")]
    NotFormed,
    #[display("The EtcdRecovery {_0} is under way. Delete it before you start another")]
    AnotherRuns(String),
    #[display("The cluster has no replicas; raise them first")]
    NoReplicas,
    #[display("The cluster is paused; remove {PAUSED} first")]
    Paused,
    #[display("With storage.medium Memory there is no volume to start a new cluster on")]
    InMemory,
    #[display("{_0}. This recovery can lose acknowledged writes; set spec.force to run it anyway")]
    NeedsForce(Objection),
    #[display("The cluster has its member objects, so there is nothing to rebuild")]
    NothingToRebuild,
    #[display("No Pod or claim of this incarnation has survived; recover from a snapshot")]
    NoVolumes,
    #[display("The cluster has no spec.backup, so name the backup's folder in spec.from.backup.source")]
    NoBackup,
    #[display("spec.from.snapshot names no snapshot")]
    NoSnapshot,
    #[display("The EtcdSnapshot {_0} does not exist")]
    SnapshotMissing(String),
    #[display("The EtcdSnapshot {_0} is not complete")]
    SnapshotIncomplete(String),
    #[display(
        "The EtcdSnapshot {name} is from etcd {taken}, which {wanted} cannot open. Raise spec.version first"
    )]
    SnapshotTooNew { name: String, taken: EtcdVersion, wanted: EtcdVersion },
    #[display(
        "The EtcdSnapshot {name} takes {size_mib} MiB, and the cluster's quota is {quota_mib} MiB. Raise \
               spec.options.quotaBackendBytes and spec.storage.size first"
    )]
    SnapshotTooLarge { name: String, size_mib: i64, quota_mib: i64 },
    #[display("No voter's data has survived; recover from a snapshot")]
    NoSurvivor,
    #[display("{name} is not a voter with its data. These are: {}", survivors.join(", "))]
    NotSurvivor { name: String, survivors: Vec<String> },
    #[display("No member says how much data it has. Name one in spec.from.survivor.member: {}", _0.join(", "))]
    NoRevisions(Vec<String>),
}

/// Why the old members may not be stopped without `force`.
#[derive(Display)]
pub enum Objection {
    #[display("The cluster has a quorum")]
    HasQuorum,
    #[display("The surviving Pods are ready, so they may have a quorum; from.volumes would lose nothing")]
    PodsReady,
    #[display("The members' volumes are full, and raising spec.storage.size would lose nothing")]
    DiskFull,
    #[display("The members ran out of memory, and giving them more in spec.resources would lose nothing")]
    OutOfMemory,
    /// With the reason of `Available`.
    #[display("The cluster is {_0}, so it may have a quorum")]
    NotKnownLost(String),
}

/// The sentences of `status.mayLose`.
#[derive(Display)]
pub enum MayLose<'a> {
    #[display("Nothing: every member keeps its own data")]
    Nothing,
    #[display("Every write since {_0} was taken")]
    SinceFile(String),
    #[display("Every write since {uri} was taken, at revision {revision}{caveat}")]
    SinceSnapshot { uri: String, revision: i64, caveat: SnapshotCaveat },
    #[display(
        "Every write after {_0}. A write is dated when the backup receives it, which may be up to 5 s late."
    )]
    AfterTime(Timestamp),
    #[display("Every write after revision {_0}.")]
    AfterRevision(i64),
    #[display("Every write that the backup does not have{}.",
        _0.map(|point| format!(". It has at least every write up to {point}")).unwrap_or_default())]
    NotInBackup(Option<RestorePoint>),
    #[display("Every write that had not been applied on {_0}{}.",
        _1.map(|revision| format!(", which is at revision {revision}")).unwrap_or_default())]
    NotOnSurvivor(&'a str, Option<i64>),
    #[display("{_0} is at revision {_1}.")]
    Revision(&'a str, i64),
    #[display("The revision of {_0} is unknown.")]
    UnknownRevision(&'a str),
    #[display("The claim {_0} was deleted, and goes with its Pod.")]
    DeletedClaim(String),
}

/// Follows a snapshot's name.
#[derive(Display)]
pub enum SnapshotCaveat {
    #[display("")]
    None,
    #[display(", which is from another etcd cluster: all of this cluster's keys may be lost")]
    OtherCluster,
    #[display(", which was taken without a quorum and may lack earlier writes too")]
    WithoutQuorum,
}

/// How a request that has started ends.
#[derive(Display)]
pub enum RecoveryEnd<'a> {
    #[display("{ready} of {wanted} members serve")]
    Complete { ready: u8, wanted: u8 },
    #[display("{}. The cluster is left as it was", _0.trim_end_matches('.'))]
    Failed(&'a str),
    #[display(
        "Another recovery took over, or the cluster's status was lost. What this one had done is not undone"
    )]
    Interrupted,
}
