//! Typed reasons for what the controller does or waits for, and the text that status shows for each.
//!
//! Policies choose a variant, and no decision reads the text. The text of the health conditions is in
//! `plan/status`.

use derive_more::Display;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use quorate_core::Reason;
use quorate_core::broker::{Release, names::CLUSTER_LABEL};
use quorate_redpanda::{Error, NodeId};

/// Why a broker is not serving clients.
#[derive(Clone, Copy, Display)]
pub enum Problem<'a> {
    #[display("its Pod is stopping")]
    Terminating,
    #[display("it is starting")]
    Starting,
    ProbeFailed(&'a Error),
    #[display("it has not answered")]
    NoAnswer,
    Reported(BrokerMessage<'a>),
    #[display("it does not report this cluster's UUID")]
    WrongUuid,
    #[display("it has another node ID: {_0}")]
    WrongNodeId(BrokerMessage<'a>),
    #[display("it has no controller leader")]
    NoLeader,
    #[display("it is not in Redpanda's member list")]
    NotListed,
    #[display("Redpanda reports it as down")]
    ReportedDown,
    #[display("its Pod is not ready; check the Kafka listener and the readiness probe")]
    PodNotReady,
}

/// What a condition of a `Broker` says.
#[derive(Clone, Copy, Display)]
pub enum BrokerMessage<'a> {
    #[display("its Broker does not exist")]
    NoBroker,
    #[display("the broker controller has not reported on it")]
    NotReported,
    #[display("{}", _0.trim_end_matches('.'))]
    Text(&'a str),
}

/// Several brokers' problems, by name.
#[derive(Display)]
#[display("{}", _0.iter().map(|(name, problem)| format!("{name}: {problem}.")).join(" "))]
pub struct Problems<'a>(pub Vec<(&'a str, Problem<'a>)>);

/// Why a broker may not be disrupted yet, or has not recovered yet.
#[derive(Clone, Copy, Display)]
pub enum Obstacle<'a> {
    #[display("it is no longer in the spec")]
    NotInSpec,
    #[display("there is no controller leader")]
    NoLeader,
    #[display("the cluster's health cannot be read")]
    NoHealth,
    #[display("a broker has sent no health report")]
    IncompleteHealth,
    #[display("the broker controller has not reported on {_0}")]
    NotReported(&'a str),
    #[display("{_0} is not serving: {_1}")]
    NotServing(&'a str, Problem<'a>),
    #[display("the Pod {_0} is not ready")]
    PodNotReady(&'a str),
    #[display("{_0} is being decommissioned")]
    Leaving(&'a str),
    #[display("{_0} has only just started serving, and the health data may be older than that")]
    JustStarted(&'a str),
    #[display("{_0} has not yet served for spec.minReadySeconds")]
    MinReady(&'a str),
    #[display("the restart probe of {_0} has not answered")]
    NoRestartProbe(&'a str),
    #[display("only {_1}% of the replicas on {_0} are in sync")]
    Lagging(&'a str, u8),
    #[display("node {_0} is down")]
    NodeDown(NodeId),
    #[display("node {_0} is in maintenance mode")]
    NodeInMaintenance(NodeId),
    #[display("node {_0} is being decommissioned")]
    NodeLeaving(NodeId),
    #[display("{_0} partitions are under-replicated")]
    UnderReplicated(u64),
    #[display("{_0} partitions have no leader")]
    Leaderless(u64),
    #[display("{_0} partitions have no leader, and its volume may hold their only copy")]
    MayHoldOnlyCopy(u64),
    #[display("its restart would put {_0} at risk")]
    PartitionAtRisk(&'a str),
    #[display(
        "its restart would put {partition} at risk. If that partition has two replicas, waiting will not help. \
               Give its topic three replicas, or accept the outage and delete the Pod {pod}"
    )]
    PartitionUnavailable { partition: &'a str, pod: &'a str },
    /// A problem of the broker itself.
    Own(Problem<'a>),
}

/// The broker in the disruption slot. Each message follows words such as "Restart of rp-1:".
#[derive(Display)]
pub enum Progress<'a> {
    #[display("starting")]
    Starting,
    #[display("waiting, because {_0}")]
    Waiting(Obstacle<'a>),
    #[display("waiting for its Broker to ask for a roll grant: {_0}")]
    GrantNotRequested(BrokerMessage<'a>),
    #[display("waiting for its Broker to be recreated")]
    NoBroker,
    #[display("it has the roll grant. {_0}")]
    Granted(BrokerMessage<'a>),
    #[display("waiting for it to recover: {_0}")]
    Recovering(Obstacle<'a>),
    #[display("decommissioning it. {_0}")]
    Decommissioning(BrokerMessage<'a>),
    #[display("its replicas fit on no other broker, so {_0} is being added to hold them for now: {_1}")]
    AddingSpare(&'a str, BrokerMessage<'a>),
    #[display(
        "its replicas cannot move to the extra broker {_0}, which is itself waiting to be restarted or replaced. Unset \
               spec.decommission, wait until {_0} has been removed, and set it again"
    )]
    SpareNeedsGrant(&'a str),
    #[display("it has left the cluster; deleting its objects")]
    CleaningUp,
}

/// Why the slot is freed.
#[derive(Display)]
pub enum Outcome {
    #[display("finished")]
    Finished,
    #[display("cancelled: it is in the spec again, and is being recommissioned")]
    WantedAgain,
}

/// Work that disrupts no broker.
#[derive(Display)]
pub enum Work<'a> {
    #[display("Waiting for {} to start. {_1}", _0.join(", "))]
    Bootstrapping(&'a [String], Problems<'a>),
    #[display("Recreating Broker {_0}")]
    Recreating(&'a str),
    #[display("Recreating a deleted Broker")]
    RecreatingAny,
    #[display("Waiting for {_0} to join: {_1}")]
    Joining(&'a str, Problem<'a>),
    #[display("Updating the cluster's objects in place")]
    Updating,
    #[display("Applying the deletion policy")]
    DeletionPolicy,
    #[display("Waiting for Broker {_0} to be deleted. It belongs to an earlier cluster with this name")]
    Leftover(&'a str),
    #[display("Waiting for Redpanda to report the status of its cluster properties")]
    NoConfigStatus,
    #[display("Setting the cluster properties")]
    Configuring,
    #[display("Waiting for {_0} to apply config version {_1}")]
    ConfigPending(&'a str, i64),
    #[display("{_0} needs a restart to apply its cluster properties")]
    ConfigNeedsRestart(&'a str),
    #[display("Loading the licence")]
    LoadingLicense,
    #[display("Reading the Secret {_0}")]
    ReadingSecret(&'a str),
    #[display("Creating the cluster's certificates and credentials")]
    CreatingSecrets,
    #[display("Updating the cluster's Secrets")]
    UpdatingSecrets,
    #[display("Waiting for the Service {_0} to get an address. That needs a load balancer controller")]
    AwaitingAddress(&'a str),
}

/// What the controller cannot get past on its own.
#[derive(Display)]
pub enum Blocker<'a> {
    #[display("The cluster is being deleted")]
    Deleting,
    #[display("The cluster is being deleted. Waiting for the broker controller to release {}", _0.join(", "))]
    ReleasingBrokers(Vec<&'a str>),
    #[display("Broker {_0} cannot be read. Correct it, or delete it so that it is recreated")]
    UnreadableBroker(&'a str),
    #[display("Cannot call the Admin API: {_0}")]
    Secret(&'a str),
    #[display(
        "The password in the Secret of spec.auth contains a colon. Redpanda cannot create its first user with \
               that. Change the password"
    )]
    ColonInPassword,
    #[display("The claims {} hold the data of an earlier cluster, and no broker of this spec would use them. To start \
               from that data, set replicas and pools as they were. To start empty, delete every claim of that \
               cluster, or remove the label {CLUSTER_LABEL} from the unused claims", _0.join(", "))]
    UnusedClaims(Vec<&'a str>),
    #[display("The claims of {} are gone. Too few brokers are left to elect a controller leader. Restore the volumes. \
               Or, to start empty, delete the cluster and its remaining claims, and apply it again", _0.join(", "))]
    ClaimsLost(Vec<&'a str>),
    #[display("The brokers belong to different clusters: {_0}. Restore the right volumes")]
    MixedUuids(Uuids<'a>),
    #[display(
        "The cluster's UUID is {uuid}, but {others}. The cluster's data is not there, so Quorate changes no \
               broker. Restore the volumes, or accept the new cluster with `kubectl -n {namespace} patch brokercluster \
               {name} --subresource=status --type=merge \
               --patch='{{\"status\":{{\"clusterUUID\":null,\"appliedConfig\":null}}}}'`"
    )]
    UuidChanged { uuid: &'a str, others: Uuids<'a>, namespace: &'a str, name: &'a str },
    #[display("{_0} does not accept the cluster property {_1}")]
    PropertyRejected(&'a str, &'a str),
    #[display(
        "Turning on admin_api_require_auth would lock Quorate out, because {_0} is not a superuser. Create that \
               user with rpk, and then list superusers in config.cluster"
    )]
    NotSuperuser(&'a str),
    #[display("Cannot set {_0}: {_1}")]
    SecretValue(&'a str, &'a str),
    #[display(
        "{_0} has no rack. Give its node the label {_1}, and restart the broker. If the chart has a \
               namespaces list, also set brokerController.readNodes=true"
    )]
    NoRack(&'a str, &'a str),
    #[display("The restart of {} waits for the maintenance window at {_1:.0}", _0.join(", "))]
    Window(Vec<&'a str>, Timestamp),
}

/// Brokers' names, and the cluster UUID that each reports.
#[derive(Display)]
#[display("{}", _0.iter().map(|(name, uuid)| format!("{name} reports {uuid}")).join(", "))]
pub struct Uuids<'a>(pub Vec<(&'a str, &'a str)>);

#[derive(Display)]
pub enum SpecError {
    /// From `quorate_pods`.
    Render(String),
    #[display("The spec of {name} in keptServices is not a valid Service spec: {cause}")]
    KeptService { name: String, cause: String },
    #[display(
        "storage.size is {wanted}, but the claim {claim} cannot shrink. Set it back to {before}, or move to a \
               new pool"
    )]
    Shrinks { claim: String, wanted: String, before: String },
    #[display(
        "The duration of a managed certificate must be at least 15m, because it takes minutes to reach a Pod"
    )]
    ShortCertificate,
    #[display(
        "spec.expose would admit anonymous clients. Set auth and the cluster property enable_sasl, or require \
               client certificates for Kafka"
    )]
    ExposesAnonymous,
    #[display("spec.expose needs the Service {_0}, which keptServices also lists")]
    ExposedNameTaken(String),
    #[display(
        "spec.expose needs the Service {_0}, whose name has over 63 characters. Shorten the pool's name"
    )]
    ExposedNameTooLong(String),
    #[display("Redpanda cannot skip a feature release, and a broker runs {lowest}. Upgrade every broker to {}.{} \
               before {wanted}", lowest.next_feature_release().0, lowest.next_feature_release().1)]
    SkipsRelease { lowest: Release, wanted: Release },
    #[display(
        "Redpanda cannot go back to {wanted}, because every broker has been upgraded to {lowest} or later"
    )]
    Downgrades { lowest: Release, wanted: Release },
}

impl SpecError {
    pub fn reason(&self) -> Reason {
        match self {
            Self::Render(_) | Self::KeptService { .. } | Self::Shrinks { .. } | Self::ShortCertificate => {
                Reason::ConfigRejected
            }
            Self::ExposesAnonymous | Self::ExposedNameTaken(_) | Self::ExposedNameTooLong(_) => {
                Reason::ExposeRefused
            }
            Self::SkipsRelease { .. } | Self::Downgrades { .. } => Reason::VersionRefused,
        }
    }
}
