//! Decides which conditions are problems, and suggests what to run next.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use quorate_core::ConditionType::{self, BackupVerified, Secured, SpaceAvailable};
use quorate_core::ConditionType::{Available, BackedUp, Degraded, FaultTolerant, Progressing, Ready};
use quorate_core::snapshot::BACKUP_LABEL;
use quorate_core::{ConditionExt, Reason, Truth, external, find_condition, names, pods, reason_of, truth_of};

use super::kinds::{ClusterKind, Facts};
use super::report::{Cluster, Next, Problem};
use crate::conditions::{is_disk_full, message};
use crate::text::Shell;

/// The cluster lacks voters only because it is starting.
pub fn is_starting(conditions: &[Condition]) -> bool {
    let is_start = |type_| {
        let reason = reason_of(conditions, type_);
        matches!(reason, Some(Reason::Bootstrapping | Reason::Restoring | Reason::Waking))
    };
    truth_of(conditions, Progressing) == Truth::True && is_start(Available) && is_start(Degraded)
}

pub struct Adviser<'a> {
    pub kind: &'a ClusterKind,
    pub cluster: &'a Cluster,
    pub facts: &'a Facts,
    /// `None` if they were not listed.
    pub pods: Option<&'a [Pod]>,
    pub shell: &'a Shell,
    /// Its controllers run in a management cluster.
    pub is_remote: bool,
}

impl Adviser<'_> {
    /// The worst first, and each reason once.
    pub fn problems(&self) -> Vec<Problem> {
        let conditions = &self.facts.conditions;
        let is_progressing = truth_of(conditions, Progressing) == Truth::True;
        let mut problems: Vec<Problem> = Vec::new();
        for type_ in
            [Degraded, Available, Progressing, Secured, SpaceAvailable, BackedUp, BackupVerified, Ready]
        {
            let Some(condition) = find_condition(conditions, type_) else { continue };
            let is_wrong = match (type_, condition.reason()) {
                (_, Some(Reason::Dormant | Reason::WaitingForWindow | Reason::RollQueued))
                | (Secured, Some(Reason::Plaintext))
                | (BackupVerified, Some(Reason::NotVerifiedYet))
                | (Ready, Some(Reason::PodPending))
                | (Progressing, Some(Reason::Reconciled)) => false,
                (Secured, Some(Reason::CertificateExpiring | Reason::SecretMissing)) => true,
                (Degraded, _) => !condition.is_false() && !is_starting(conditions),
                (Available | Ready, _) => !condition.is_true() && !is_progressing,
                _ => condition.is_false(),
            };
            // A backup's Pod can fail for the same reason as a member's, and is still another problem.
            let is_of_backup = matches!(type_, BackedUp | BackupVerified);
            let repeats = |it: &Problem| {
                it.reason == condition.reason && (!is_of_backup || it.message == message(condition))
            };
            if is_wrong && !problems.iter().any(repeats) {
                let next = self.next(type_, condition.reason(), problems.is_empty());
                problems.push(Problem::new(&condition.reason, message(condition), next));
            }
        }
        problems
    }

    /// The conditions that are `False` though nothing is wrong.
    pub fn notes(&self) -> Vec<Problem> {
        let note = |type_| {
            let condition = find_condition(&self.facts.conditions, type_).filter(|it| it.is_false())?;
            let next = match (type_, condition.reason()) {
                (_, Some(Reason::Dormant)) => return None,
                (Secured, Some(Reason::Plaintext)) if !self.cluster.is_etcd => {
                    self.on_cluster("To close it, set spec.auth, spec.tls.kafka and the cluster property enable_sasl", "edit")
                }
                (Secured, Some(Reason::Plaintext)) if self.facts.allows_plaintext => {
                    self.on_cluster("Once every client uses TLS, remove spec.tls.client.allowPlaintext", "edit")
                }
                (Secured, Some(Reason::Plaintext)) => self.on_cluster(
                    "To move to TLS with no outage, set spec.tls.client.allowPlaintext: true, and remove any plaintext: {}",
                    "edit",
                ),
                (Progressing, Some(Reason::WaitingForWindow)) => {
                    let kind = if self.cluster.is_etcd { "" } else { "brokercluster/" };
                    self.run("Start it now", format!("quorate maintain {kind}{}", self.cluster.name))
                }
                (Progressing, Some(Reason::RollQueued)) => self.run("See the other clusters", "quorate status --all-namespaces"),
                (FaultTolerant, _) if self.cluster.externally_managed => {
                    self.on_cluster("See its members' addresses", "describe")
                }
                (FaultTolerant, _) => self.run("See where its Pods run", format!("get pods -o wide -l {}", self.selector())),
                _ => return None,
            };
            Some(Problem::new(&condition.reason, message(condition), [next]))
        };
        [Progressing, Secured, FaultTolerant].into_iter().filter_map(note).collect()
    }

    /// A suggested recovery goes with the worst problem.
    fn next(&self, type_: ConditionType, reason: Option<Reason>, is_worst: bool) -> Vec<Next> {
        let remedies = |reason| self.backup_remedies(type_, reason).unwrap_or_else(|| self.remedies(reason));
        let mut next = reason.map(remedies).unwrap_or_default();
        if is_worst && self.facts.suggests_recovery && !is_disk_full(&self.facts.conditions) {
            let recover = format!("quorate recover {}", self.cluster.name);
            next.push(self.run("See what survived and what may be lost, and then decide", recover));
        }
        if next.is_empty() {
            next.push(self.on_cluster("See its conditions and Events", "describe"));
        }
        next
    }

    /// `None` if the reason is not about a backup, or means the same as in other conditions.
    fn backup_remedies(&self, type_: ConditionType, reason: Reason) -> Option<Vec<Next>> {
        let name = &self.cluster.name;
        let pod = self.run("See the backup's Pod", format!("describe pods -l {BACKUP_LABEL}={name}"));
        let log = self.run("Read its log", format!("logs -l {BACKUP_LABEL}={name} --tail=50"));
        let list = self.run("See what can be restored", format!("quorate backups {name}"));
        let edit = |purpose| self.on_cluster(purpose, "edit");
        Some(match (type_, reason) {
            (_, Reason::ScheduleInvalid) => return None,
            (BackedUp, Reason::BackupStarting | Reason::BackupLagging | Reason::PodFailing) => vec![pod, log],
            (BackedUp, Reason::PodPending | Reason::PodTerminating) => vec![pod],
            (BackedUp, Reason::DestinationFull) => {
                vec![list, edit("Make room in the destination, or keep less with spec.backup.retention")]
            }
            (
                BackedUp,
                Reason::DestinationUnavailable | Reason::DestinationRefused | Reason::ClaimMissing,
            ) => {
                vec![edit("Check spec.backup.destination, and its credentials or claim"), log]
            }
            (BackedUp | BackupVerified, Reason::PodRefused) => {
                vec![edit("Make spec.agentPodTemplate meet the rule that the message names")]
            }
            (BackupVerified, _) => {
                vec![
                    list,
                    self.run(
                        "Take a snapshot, in case the backup is damaged",
                        format!("quorate snapshot {name}"),
                    ),
                ]
            }
            _ => return None,
        })
    }

    fn remedies(&self, reason: Reason) -> Vec<Next> {
        let name = &self.cluster.name;
        let etcdctl = |purpose, args: &str| {
            let next = self.run(purpose, format!("quorate etcdctl {name}"));
            Next { command: format!("{} -- {args}", next.command), ..next }
        };
        let edit = |purpose| self.on_cluster(purpose, "edit");
        match reason {
            Reason::QuorumLost
            | Reason::MembersUnhealthy
            | Reason::PartitionsUnavailable
            | Reason::DeadlineExceeded
            | Reason::BootstrapFailed
            | Reason::AwaitingHosts => {
                self.members(reason == Reason::MembersUnhealthy && !is_disk_full(&self.facts.conditions))
            }
            Reason::DiskFull if self.cluster.externally_managed => {
                vec![self.on_cluster("See which host needs more disk space", "describe")]
            }
            Reason::DiskFull => vec![edit("Raise spec.storage.size")],
            Reason::OutOfMemory => vec![edit("Give the members more memory in spec.resources")],
            Reason::Paused => {
                let resume = format!("annotate {} {name} {}-", self.kind.singular(), names::PAUSED);
                vec![self.run("Resume it", resume)]
            }
            Reason::NoSpace if !self.cluster.is_etcd => vec![edit("Raise spec.storage.size")],
            Reason::NoSpace | Reason::QuotaNearlyFull => vec![
                etcdctl("See each member's size", "endpoint status -w table"),
                edit("Raise spec.options.quotaBackendBytes, and spec.storage.size with it"),
            ],
            Reason::Corrupt => vec![etcdctl("Compare the members' data", "endpoint hashkv -w table")],
            Reason::UnknownMember if self.cluster.is_etcd => {
                vec![etcdctl("See the members that etcd lists", "member list -w table")]
            }
            Reason::Unreachable if self.is_remote => {
                vec![self.run("See whether its nodes are ready", "get nodes")]
            }
            Reason::Unreachable => {
                vec![self.run("See what may block the controller", "get networkpolicies")]
            }
            Reason::NoSnapshotYet
            | Reason::SnapshotFailed
            | Reason::SnapshotOverdue
            | Reason::TakenWithoutQuorum => vec![
                self.run("See how the snapshots ended", "get etcdsnapshots -o wide"),
                self.run("Take one now", format!("quorate snapshot {name}")),
            ],
            Reason::SecretMissing
            | Reason::CertificateInvalid
            | Reason::CertificateExpired
            | Reason::CertificateExpiring
            | Reason::CredentialsInvalid
            | Reason::CredentialsRejected
            | Reason::PeerCertificateLost => {
                vec![self.run("Find the Secret to correct", "get secrets")]
            }
            Reason::ExistingDataFound | Reason::ClaimTerminating => {
                vec![self.run("See its claims", format!("get pvc -l {}={name}", names::CLUSTER_LABEL))]
            }
            Reason::Recovering => vec![self.run("Follow the recovery", "get etcdrecoveries")],
            Reason::VersionRefused
            | Reason::VersionMismatch
            | Reason::ScheduleInvalid
            | Reason::ConfigRejected
            | Reason::AuthRequired
            | Reason::InvalidObject
            | Reason::DecommissionBlocked
            | Reason::SnapshotInvalid
            | Reason::RestoreFailed
            | Reason::CertManagerMissing
            | Reason::ForeignMember => vec![edit("Correct what the message names")],
            _ => Vec::new(),
        }
    }

    /// Commands to inspect a member that does not serve, or else the one that a step waits for.
    fn members(&self, may_replace: bool) -> Vec<Next> {
        let Cluster { name, members, step, .. } = self.cluster;
        // Without a quorum no member serves, and one whose etcd is running is not the cause.
        let is_running = |member: &str| {
            let mut all = self.pods.into_iter().flatten();
            all.any(|pod| (self.kind.member_in)(pod) == Some(member) && quorate_core::pods::is_running(pod))
        };
        let broken =
            members.iter().filter(|it| !it.serving).map(|it| &it.name).min_by_key(|it| is_running(it));
        let Some(member) = broken.or(step.as_ref().and_then(|step| step.member.as_ref())) else {
            return Vec::new();
        };
        if self.cluster.externally_managed {
            let host = external::address(name, member).filter(|it| self.facts.hosts.contains(it));
            let export = host.map(|address| format!("quorate export {name} --member {address} --root /"));
            let purpose = "On its host, write its files, and see that etcd runs";
            return Vec::from_iter(export.map(|it| self.run(purpose, it)));
        }
        let parts = |purpose| self.run(purpose, format!("get pods,pvc -l {}", self.selector()));
        let is_its_pod = |pod: &&Pod| (self.kind.member_in)(pod) == Some(member);
        let mut next = match self.pods.map(|all| all.iter().find(is_its_pod)) {
            None => vec![parts("See the Pods and claims")],
            Some(None) => vec![
                parts("The member has no Pod. See the other Pods, and the claims"),
                self.on_cluster("See the conditions and Events", "describe"),
            ],
            Some(Some(pod)) => {
                let log =
                    container_with_log(pod).map(|it| format!("logs {} -c {it} --tail=50", pod.name_any()));
                let describe = self.run("See its Pod", format!("describe pod {}", pod.name_any()));
                [describe].into_iter().chain(log.map(|log| self.run("Read its log", log))).collect()
            }
        };
        // During a step, the member may be down on purpose.
        if may_replace && self.cluster.is_etcd && broken.is_some() && step.is_none() {
            let replace = format!("quorate replace {name} {member}");
            next.push(self.run("If it will not come back, replace it", replace));
        }
        next
    }

    fn selector(&self) -> String {
        self.kind.selector(&self.cluster.name)
    }

    pub fn on_cluster(&self, purpose: &'static str, verb: &str) -> Next {
        self.run(purpose, format!("{verb} {} {}", self.kind.singular(), self.cluster.name))
    }

    fn run(&self, purpose: &'static str, args: impl AsRef<str>) -> Next {
        Next { purpose, command: self.shell.kubectl(&self.cluster.namespace, args.as_ref()) }
    }
}

/// The container with the most useful log: etcd's, or else one that is not ready. One that never ran has no log.
fn container_with_log(pod: &Pod) -> Option<&str> {
    let has_run = |container: &&ContainerStatus| {
        let mut states = [&container.state, &container.last_state].into_iter().flatten();
        states.any(|state| state.running.is_some() || state.terminated.is_some())
    };
    let others = || pods::containers(pod).filter(has_run);
    let container = pods::container(pod).filter(has_run).or_else(|| others().find(|it| !it.ready));
    container.or_else(|| others().last()).map(|container| container.name.as_str())
}
