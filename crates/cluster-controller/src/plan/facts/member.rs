//! One member, put together from whatever is left of it: its object, Pod, claim and entry in etcd.

use std::net::Ipv4Addr;

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use quorate_core::budget::WAL_FILE;
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::volumes::{DataState, VolumeReport};
use quorate_core::{
    ConditionExt, ConditionType, DryRun, EtcdMember, EtcdMemberSpec, EtcdVersion, Intent, MemberId,
    PodTemplate, Reason, Record, find_condition, names, pods,
};
use quorate_etcd::{Peer, Read, Status, Store};

use crate::messages::{Problem, Problems};
use crate::observations::{Contact, Probe};
use crate::plan::step::Step;

const MOUNT_SECONDS: i64 = 60;

#[derive(Default)]
pub struct Member<'a> {
    pub record: Record,
    pub object: Option<&'a EtcdMember>,
    pub pod: Option<&'a Pod>,
    pub claim: Option<&'a PersistentVolumeClaim>,
    pub probe: Option<&'a Probe>,
    /// Its entry in etcd's member list.
    pub peer: Option<&'a Peer>,
    /// Set for an externally managed member, which has no objects.
    pub host: Option<Host>,
    /// No port-forward reaches any member, and its kubelet last reported it as ready. It may well be serving.
    pub is_cut_off: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Host {
    pub address: Ipv4Addr,
    /// The spec has this address.
    pub is_listed: bool,
    /// Whether it counts as a voter while there is no member list.
    pub was_voter: bool,
    /// An etcd answers there, though the cluster has no member at this address.
    pub has_other_etcd: bool,
}

impl<'a> Member<'a> {
    pub fn name(&self) -> &str {
        &self.record.member
    }

    pub fn id(&self) -> Option<MemberId> {
        self.record.identity.member_id.or(self.peer.map(|peer| peer.id))
    }

    /// Its objects have its ID, so it has joined before.
    pub fn has_recorded_id(&self) -> bool {
        self.record.identity.member_id.is_some()
    }

    /// How a step addresses it.
    pub fn via(&self) -> Option<String> {
        self.host.map(|host| host.address.to_string()).or_else(|| self.pod?.metadata.uid.clone())
    }

    pub fn intent(&self) -> Option<Intent> {
        self.object.map(|object| object.spec.intent)
    }

    pub fn template(&self) -> Option<&'a PodTemplate> {
        Some(&self.object?.spec.template)
    }

    pub fn is_voter(&self) -> bool {
        // Promotion is one-way, so a member list that still shows a learner is out of date.
        self.object.is_some_and(|object| object.spec.voter)
            || self.has_voter_label()
            || self.host.is_some_and(|host| host.was_voter)
            || self.peer.is_some_and(|peer| !peer.learner)
            // A learner refuses a read before it would ask for credentials.
            || (self.demands_credentials() && self.has_recorded_id())
    }

    pub fn is_decommissioned(&self) -> bool {
        self.object.is_some_and(|object| object.spec.decommission)
    }

    /// It is still a member, but the spec no longer has its address.
    pub fn is_dropped(&self) -> bool {
        self.host.is_some_and(|host| !host.is_listed)
    }

    /// The etcd at its address has another member's data, or another cluster's.
    pub fn is_foreign(&self) -> bool {
        fn differ<T: PartialEq>(found: Option<T>, known: Option<T>) -> bool {
            found.zip(known).is_some_and(|(found, known)| found != known)
        }
        let Some(Probe { status, metrics_id, .. }) = self.probe else { return false };
        self.host.is_some_and(|host| host.has_other_etcd)
            || differ(status.as_ref().map(|status| status.member).or(*metrics_id), self.id())
            || differ(status.as_ref().map(|status| status.cluster), self.record.identity.cluster_id)
    }

    /// etcd gives no status before the member has joined.
    pub fn status(&self) -> Option<&'a Status> {
        self.probe?.status.as_ref().filter(|_| !self.is_foreign())
    }

    pub fn version(&self) -> Option<EtcdVersion> {
        self.status()?.version
    }

    pub fn is_learner(&self) -> bool {
        self.status().is_some_and(|status| status.learner)
    }

    pub fn store(&self) -> Option<Store> {
        Some(self.status()?.store)
    }

    /// Its latest revision, which it gives even without a quorum.
    pub fn revision(&self) -> Option<i64> {
        let from_metrics = || self.probe.filter(|_| !self.is_foreign())?.metrics_revision;
        self.store().map(|store| store.revision).or_else(from_metrics)
    }

    pub fn contact(&self) -> Contact {
        match self.probe {
            Some(_) if self.is_foreign() => Contact::Stalled,
            Some(probe) => probe.contact,
            None => Contact::Unreachable,
        }
    }

    pub fn reads(&self) -> bool {
        matches!(self.contact(), Contact::Reads(_))
    }

    pub fn demands_credentials(&self) -> bool {
        self.contact() == Contact::Reads(Read::Denied)
    }

    pub fn is_port_closed(&self) -> bool {
        self.probe.is_some_and(|probe| probe.is_closed)
    }

    /// It serves reads, and is a sealed voter that clients are sent to.
    pub fn is_serving(&self) -> bool {
        self.reads() && (self.has_voter_label() || (self.host.is_some() && self.is_voter()))
    }

    /// One slow answer is not enough to count as broken.
    pub fn is_broken(&self) -> bool {
        self.is_foreign() || !(self.reads() || self.probe.is_some_and(|probe| probe.served_lately))
    }

    /// The kubelet agrees that it is broken, so the fault is not just the controller's connection.
    pub fn is_down(&self) -> bool {
        self.is_broken() && !self.is_pod_ready() && !self.is_cut_off
    }

    pub fn is_pod_ready(&self) -> bool {
        self.live_pod().is_some_and(pods::is_ready)
    }

    /// Its Pod, unless that is terminating.
    pub fn live_pod(&self) -> Option<&'a Pod> {
        self.pod.filter(|pod| !is_terminating(&pod.metadata))
    }

    pub fn has_live_claim(&self) -> bool {
        self.claim.is_some_and(|claim| !is_terminating(&claim.metadata))
    }

    pub fn node(&self) -> Option<&'a String> {
        self.pod?.spec.as_ref()?.node_name.as_ref()
    }

    /// Its claim has been deleted, and only its Pod still keeps the data.
    pub fn is_losing_claim(&self) -> bool {
        self.live_pod().is_some_and(pods::is_running) && self.claim.is_some() && !self.has_live_claim()
    }

    /// It runs in a Pod that Quorate did not create.
    pub fn is_adopted(&self) -> bool {
        self.live_pod().is_some_and(pods::is_adopted)
    }

    /// An adopted Pod may need a Secret that was deleted with the old release. Quorate's Pod does not.
    pub fn cannot_start_as_adopted(&self, now: Timestamp) -> bool {
        let Some(pod) = self.live_pod().filter(|pod| pods::is_adopted(pod) && !pods::is_running(pod)) else {
            return false;
        };
        let waiting = pods::container(pod).and_then(|it| it.state.as_ref()?.waiting.as_ref());
        // A volume that cannot be mounted does not show in the Pod's status.
        let unready_since = pods::readiness_changed_at(pod).filter(|_| !pods::is_ready(pod));
        waiting.is_some_and(|waiting| waiting.reason.is_some() && !pods::is_being_set_up(waiting))
            || unready_since.is_some_and(|since| now.duration_since(since).as_secs() >= MOUNT_SECONDS)
    }

    /// Its etcd has exited, and not for the first time.
    pub fn keeps_failing(&self) -> bool {
        let pod = self.live_pod().filter(|pod| pods::last_exit(pod).is_some());
        pod.and_then(pods::container).is_some_and(|container| container.restart_count > 0)
    }

    pub fn volume(&self) -> Option<&'a VolumeReport> {
        self.probe?.volume.as_ref()
    }

    /// etcd exits when it cannot allocate the next log file, so less free space than that counts as full.
    pub fn is_disk_full(&self) -> bool {
        self.volume().is_some_and(|volume| volume.available_bytes < WAL_FILE)
    }

    pub fn is_unscheduled(&self) -> bool {
        self.live_pod().and_then(pods::unscheduled).is_some()
    }

    fn has_voter_label(&self) -> bool {
        self.pod.is_some_and(pods::is_voter)
    }

    /// Its Pod would refuse to start on an empty volume.
    pub fn is_sealed(&self) -> bool {
        let alone = format!("{}={}", self.name(), self.record.layout.peer_url);
        self.pod.is_some_and(|pod| {
            annotation(&pod.metadata, names::INITIAL_CLUSTER) == Some(&alone)
                && annotation(&pod.metadata, names::INITIAL_CLUSTER_STATE) == Some("existing")
        })
    }

    pub fn pod_revision(&self) -> Option<&'a str> {
        annotation(&self.live_pod()?.metadata, names::REVISION)
    }

    pub fn provisioned(&self) -> Option<&'a Condition> {
        provisioned(self.object?)
    }

    /// The result of the member controller's dry run of this template, once there is one.
    pub fn dry_run(&self, template: &PodTemplate) -> Option<&'a DryRun> {
        let object = self.object.filter(|object| object.spec.next_template.as_ref() == Some(template))?;
        object.status.as_ref()?.dry_run.as_ref().filter(|result| result.revision == template.revision())
    }

    /// Whether `Provisioned` has this reason.
    pub fn is_reported(&self, reason: Reason) -> bool {
        self.provisioned().is_some_and(|condition| condition.has_reason(reason))
    }

    pub fn edit(&self, edit: impl FnOnce(&mut EtcdMemberSpec)) -> Option<Step> {
        Step::edit(self.object?, edit)
    }

    /// Why it is not serving.
    pub fn problem(&self) -> Problem<'a> {
        let before_etcd = match self.host {
            _ if self.is_foreign() => Some(Problem::Foreign),
            Some(_) => self.is_port_closed().then_some(Problem::NotRunningOnHost),
            None => self.pod_problem(),
        };
        before_etcd.unwrap_or_else(|| match (self.contact(), self.status()) {
            (_, Some(status)) if status.learner => Problem::CatchingUp,
            (Contact::Reads(_), _) => Problem::NotVoter,
            (Contact::Unreachable, _) => Problem::Unreachable,
            (Contact::Stalled, Some(_)) => Problem::NoQuorum,
            (Contact::Stalled, None) => Problem::Silent,
        })
    }

    fn pod_problem(&self) -> Option<Problem<'a>> {
        let data = self.volume().and_then(|volume| volume.data.as_ref());
        Some(match self.provisioned() {
            _ if self.reads() => Problem::NotInService,
            None if self.object.is_some() => Problem::NotReconciled,
            Some(condition @ Condition { message, .. }) if !condition.is_true() => match data {
                _ if self.is_disk_full() => Problem::DiskFull(message),
                Some(DataState::Damaged(fault)) => Problem::Damaged { fault, provisioned: message },
                Some(DataState::Intact | DataState::Empty) | None => Problem::NotProvisioned(message),
            },
            _ if self.pod.is_none() => Problem::NoPod,
            _ if self.live_pod().is_none() => Problem::Terminating,
            _ => return None,
        })
    }
}

/// The problems of those members that are not serving.
pub fn problems<'f, 'a: 'f>(members: impl IntoIterator<Item = &'f Member<'a>>) -> Problems<'f> {
    Problems(members.into_iter().filter(|it| !it.is_serving()).map(|it| (it.name(), it.problem())).collect())
}

/// The member controller's condition, once it has seen the member's current spec.
pub fn provisioned(member: &EtcdMember) -> Option<&Condition> {
    let status =
        member.status.as_ref().filter(|status| status.observed_generation == member.metadata.generation)?;
    find_condition(&status.conditions, ConditionType::Provisioned)
}
