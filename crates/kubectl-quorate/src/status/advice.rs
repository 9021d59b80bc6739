//! Which conditions are a problem, and what to run next.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use quorate_core::{ConditionType, external, find_condition, names, recovery::RecoverySource};
use serde::Deserialize;
use serde_json::Value;

use super::{
    pods,
    report::{Cluster, Next, Problem},
};
use crate::text::Shell;

/// The recovery that the controller offers, on the last line of a message.
pub fn offer(message: &str) -> Option<RecoverySource> {
    let request: Value = serde_json::from_str(message.rsplit_once('\n')?.1).ok()?;
    RecoverySource::deserialize(request.pointer("/spec/from")?).ok()
}

/// A message without that request, which `recover` makes itself.
pub fn prose(message: &str) -> String {
    match message.rsplit_once('\n').filter(|_| offer(message).is_some()) {
        Some((said, _)) => format!("{}, recover it.", said.trim_end_matches(", apply:")),
        None => message.into(),
    }
}

/// Its data is intact, and a larger volume brings it back. A recovery or a replacement could only lose some.
pub fn is_disk_full(conditions: &[Condition]) -> bool {
    conditions.iter().any(|it| it.reason == "DiskFull")
}

/// It is short of voters only because it is being started.
pub fn is_starting(conditions: &[Condition]) -> bool {
    let reason = |type_| find_condition(conditions, type_).map(|it| it.reason.as_str());
    let step = find_condition(conditions, ConditionType::Progressing).filter(|it| it.status == "True");
    let is_start = |reason| matches!(reason, Some("Bootstrapping" | "Restoring" | "Waking"));
    step.is_some() && is_start(reason(ConditionType::Available)) && is_start(reason(ConditionType::Degraded))
}

pub struct Adviser<'a> {
    pub cluster: &'a Cluster,
    pub shell: &'a Shell,
}

impl Adviser<'_> {
    /// The worst first, and each reason once.
    pub fn problems(&self, conditions: &[Condition]) -> Vec<Problem> {
        use ConditionType::{Available, BackedUp, Degraded, Progressing, Ready, Secured, SpaceAvailable};
        let step = find_condition(conditions, Progressing).filter(|it| it.status == "True");
        let mut problems: Vec<Problem> = Vec::new();
        for type_ in [Degraded, Available, Progressing, Secured, SpaceAvailable, BackedUp, Ready] {
            let Some(condition) = find_condition(conditions, type_) else { continue };
            let (status, reason) = (condition.status.as_str(), condition.reason.as_str());
            let is_wrong = match type_ {
                _ if reason == "Dormant" => false,
                Secured if reason == "Plaintext" => false,
                Degraded => status != "False" && !is_starting(conditions),
                Ready if reason == "PodPending" => false,
                Available | Ready => status != "True" && step.is_none(),
                Progressing => status == "False" && reason != "Reconciled",
                Secured => status == "False" || matches!(reason, "CertificateExpiring" | "SecretMissing"),
                _ => status == "False",
            };
            if is_wrong && problems.iter().all(|it| it.reason != reason) {
                let next = self.next(condition, is_disk_full(conditions));
                problems.push(Problem::new(reason, prose(&condition.message), next));
            }
        }
        problems
    }

    /// The conditions that have no effect on `Ready`, nor on the health that is shown.
    pub fn notes(&self, conditions: &[Condition]) -> Vec<Problem> {
        let note = |condition: &Condition| {
            let next = match (condition.type_.as_str(), condition.reason.as_str()) {
                ("Secured", "Plaintext") if self.cluster.allows_plaintext => {
                    self.on_cluster("Once every client uses TLS, remove spec.tls.client.allowPlaintext", "edit")
                }
                ("Secured", "Plaintext") => self.on_cluster(
                    "To move to TLS with no outage, set spec.tls.client.allowPlaintext: true, and remove any plaintext: {}",
                    "edit",
                ),
                ("FaultTolerant", _) if self.cluster.externally_managed => {
                    self.on_cluster("See its members' addresses", "describe")
                }
                ("FaultTolerant", _) => {
                    self.run("See where its Pods run", format!("get pods -o wide -l {}", self.selector()))
                }
                _ => return None,
            };
            Some(Problem::new(&condition.reason, &condition.message, [next]))
        };
        conditions
            .iter()
            .filter(|it| it.status == "False" && it.reason != "Dormant")
            .filter_map(note)
            .collect()
    }

    fn next(&self, condition: &Condition, is_disk_full: bool) -> Vec<Next> {
        let name = &self.cluster.name;
        let is_etcd = self.cluster.kind == "EtcdCluster";
        let etcdctl = |purpose, args: &str| {
            let next = self.run(purpose, format!("quorate etcdctl {name}"));
            Next { command: format!("{} -- {args}", next.command), ..next }
        };
        let edit = |purpose| self.on_cluster(purpose, "edit");
        let recover = offer(&condition.message).filter(|_| !is_disk_full).map(|_| {
            self.run(
                "See what survived and what may be lost, and then decide",
                format!("quorate recover {name}"),
            )
        });
        let mut next = match condition.reason.as_str() {
            "AllMembersLost" if is_etcd => Vec::new(),
            "QuorumLost"
            | "MembersUnhealthy"
            | "PartitionsUnavailable"
            | "DeadlineExceeded"
            | "BootstrapFailed"
            | "AwaitingHosts" => self.members(condition.reason == "MembersUnhealthy" && !is_disk_full),
            "DiskFull" if self.cluster.externally_managed => {
                vec![self.on_cluster("See whose disk to make room on", "describe")]
            }
            "DiskFull" => vec![edit("Raise spec.storage.size")],
            "OutOfMemory" => vec![edit("Give the members more memory in spec.resources")],
            "Paused" => {
                let resume =
                    format!("annotate {} {name} {}-", self.cluster.kind.to_lowercase(), names::PAUSED);
                vec![self.run("Resume it", resume)]
            }
            "NoSpace" | "QuotaNearlyFull" => vec![
                etcdctl("See each member's size", "endpoint status -w table"),
                edit("Raise spec.options.quotaBackendBytes, and spec.storage.size with it"),
            ],
            "Corrupt" => vec![etcdctl("Compare the members' data", "endpoint hashkv -w table")],
            "UnknownMember" if is_etcd => vec![etcdctl("See whom etcd lists", "member list -w table")],
            "Unreachable" => {
                vec![self.run("See what may keep the controller out", "get networkpolicies".into())]
            }
            "NoSnapshotYet" | "SnapshotFailed" | "SnapshotOverdue" | "TakenWithoutQuorum" => vec![
                self.run("See how the snapshots ended", "get etcdsnapshots -o wide".into()),
                self.run("Take one now", format!("quorate snapshot {name}")),
            ],
            "SecretMissing"
            | "CertificateInvalid"
            | "CertificateExpired"
            | "CertificateExpiring"
            | "CredentialsInvalid"
            | "CredentialsRejected"
            | "PeerCertificateLost" => vec![self.run("Find the Secret to correct", "get secrets".into())],
            "ExistingDataFound" | "ClaimTerminating" => {
                vec![self.run("See its claims", format!("get pvc -l {}={name}", names::CLUSTER_LABEL))]
            }
            "Recovering" => vec![self.run("Follow the recovery", "get etcdrecoveries".into())],
            "VersionRefused"
            | "VersionMismatch"
            | "ScheduleInvalid"
            | "ConfigRejected"
            | "AuthRequired"
            | "InvalidObject"
            | "DecommissionBlocked"
            | "SnapshotInvalid"
            | "RestoreFailed"
            | "CertManagerMissing"
            | "ForeignMember" => {
                vec![edit("Correct what the message names")]
            }
            _ => Vec::new(),
        };
        next.extend(recover);
        if next.is_empty() {
            next.push(self.on_cluster("See its conditions and Events", "describe"));
        }
        next
    }

    /// About the first member that does not serve, or else the one that a step waits for.
    fn members(&self, may_replace: bool) -> Vec<Next> {
        let Cluster { name, members, step, .. } = self.cluster;
        let broken = members.iter().find(|it| !it.serving).map(|it| &it.name);
        let Some(member) = broken.or(step.as_ref().and_then(|step| step.member.as_ref())) else {
            return Vec::new();
        };
        if self.cluster.externally_managed {
            let export = |address| format!("quorate export {name} --member {address} --root /");
            let next =
                external::address(name, member).filter(|it| self.cluster.hosts.contains(it)).map(export);
            return Vec::from_iter(
                next.map(|it| self.run("On its host, write its files, and see that etcd runs", it)),
            );
        }
        let is_etcd = self.cluster.kind == "EtcdCluster";
        let parts = |purpose| self.run(purpose, format!("get pods,pvc -l {}", self.selector()));
        let mut next = match self.cluster.pods.as_ref().map(|all| pods::of_member(all, member, is_etcd)) {
            None => vec![parts("See the Pods and claims")],
            Some(None) => vec![
                parts("The member has no Pod. See the other Pods, and the claims"),
                self.on_cluster("See the conditions and Events", "describe"),
            ],
            Some(Some(pod)) => {
                let log = pods::container_with_log(pod).map(|container| {
                    self.run("Read its log", format!("logs {} -c {container} --tail=50", pod.name_any()))
                });
                [self.run("See its Pod", format!("describe pod {}", pod.name_any()))]
                    .into_iter()
                    .chain(log)
                    .collect()
            }
        };
        // One whose turn has come is down on purpose.
        if may_replace && is_etcd && broken.is_some() && step.is_none() {
            next.push(
                self.run("If it will not come back, replace it", format!("quorate replace {name} {member}")),
            );
        }
        next
    }

    fn selector(&self) -> String {
        pods::selector(&self.cluster.name, self.cluster.kind == "EtcdCluster")
    }

    pub fn on_cluster(&self, purpose: &'static str, verb: &str) -> Next {
        self.run(purpose, format!("{verb} {} {}", self.cluster.kind.to_lowercase(), self.cluster.name))
    }

    fn run(&self, purpose: &'static str, args: String) -> Next {
        Next { purpose, command: self.shell.kubectl(&self.cluster.namespace, &args) }
    }
}
