//! One member, pieced together from whatever is left of it: its object, Pod, claim and entry in etcd.

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod},
    apimachinery::pkg::apis::meta::v1::Condition,
    jiff::Timestamp,
};
use quorate_core::{
    ConditionType, EtcdMember, EtcdMemberSpec, Intent, MemberId, Reason, Record, Write,
    budget::WAL_FILE,
    find_condition,
    metadata::{annotation, is_terminating},
    names, pods,
    volumes::{DataState, VolumeReport},
};
use quorate_etcd::{Peer, Read, Status};

use super::{Step, external::seats::Host};
use crate::world::{Contact, Probe};

const MOUNT_SECONDS: i64 = 60;

pub struct Seat<'a> {
    pub record: Record,
    pub member: Option<&'a EtcdMember>,
    pub pod: Option<&'a Pod>,
    pub claim: Option<&'a PersistentVolumeClaim>,
    pub probe: Option<&'a Probe>,
    pub peer: Option<&'a Peer>,
    /// Set for an externally managed member, which has no objects.
    pub host: Option<Host>,
}

impl<'a> Seat<'a> {
    pub fn name(&self) -> &str {
        &self.record.member
    }

    pub fn id(&self) -> Option<MemberId> {
        self.record.identity.member_id.or(self.peer.map(|peer| peer.id))
    }

    /// What a call to it is addressed by.
    pub fn via(&self) -> Option<String> {
        self.host.map(|host| host.address.to_string()).or_else(|| self.pod?.metadata.uid.clone())
    }

    /// How far it has got, which it says even without a quorum.
    pub fn revision(&self) -> Option<i64> {
        let from_metrics = self.probe.filter(|_| !self.is_foreign()).and_then(|probe| probe.metrics_revision);
        self.status().map(|status| status.store.revision).or(from_metrics)
    }

    pub fn intent(&self) -> Option<Intent> {
        self.member.map(|member| member.spec.intent)
    }

    pub fn is_voter(&self) -> bool {
        // Promotion is one-way, so a member list that still shows a learner is the older news.
        self.member.is_some_and(|member| member.spec.voter)
            || self.has_voter_label()
            || self.host.is_some_and(|host| host.was_voter)
            || self.peer.is_some_and(|peer| !peer.learner)
            // There may be no list to be had, but a learner would not get as far as asking for credentials.
            || (self.contact() == Contact::Reads(Read::Denied) && self.record.identity.member_id.is_some())
    }

    /// Whatever runs at the Pod's address has another member's data, or another cluster's.
    pub fn is_foreign(&self) -> bool {
        let Some(probe) = self.probe else { return false };
        let differs = |found: Option<u64>, known: Option<u64>| found.zip(known).is_some_and(|(a, b)| a != b);
        let member = probe.status.as_ref().map(|status| status.member).or(probe.metrics_id);
        let cluster = probe.status.as_ref().map(|status| status.cluster.0);
        self.host.is_some_and(|host| host.has_stranger)
            || differs(member.map(|id| id.0), self.id().map(|id| id.0))
            || differs(cluster, self.record.identity.cluster_id.map(|id| id.0))
    }

    /// What the member says of itself. It says nothing before it has joined.
    pub fn status(&self) -> Option<&'a Status> {
        self.probe?.status.as_ref().filter(|_| !self.is_foreign())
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

    /// It reads, and is sealed and offered to clients.
    pub fn is_serving(&self) -> bool {
        self.reads() && (self.has_voter_label() || (self.host.is_some() && self.is_voter()))
    }

    /// One slow answer is not enough to count as broken.
    pub fn is_broken(&self) -> bool {
        self.is_foreign() || !(self.reads() || self.probe.is_some_and(|probe| probe.served_lately))
    }

    /// The kubelet agrees that it is broken, so stopping it takes nothing away even if we are blind.
    pub fn is_down(&self) -> bool {
        self.is_broken() && !self.looks_alive()
    }

    pub fn looks_alive(&self) -> bool {
        self.live_pod().is_some_and(pods::is_ready)
    }

    pub fn live_pod(&self) -> Option<&'a Pod> {
        self.pod.filter(|pod| !is_terminating(&pod.metadata))
    }

    /// Its claim has been deleted, and only its Pod still keeps the data.
    pub fn is_losing_claim(&self) -> bool {
        self.live_pod().is_some_and(pods::is_running)
            && self.claim.is_some_and(|claim| is_terminating(&claim.metadata))
    }

    /// It runs in a Pod that somebody else made.
    pub fn is_adopted(&self) -> bool {
        self.live_pod().is_some_and(pods::is_adopted)
    }

    /// Its Pod may lack a Secret that went with the old release. One of ours needs none, and says why it fails.
    pub fn cannot_start_as_adopted(&self, now: Timestamp) -> bool {
        let Some(pod) = self.live_pod().filter(|pod| pods::is_adopted(pod) && !pods::is_running(pod)) else {
            return false;
        };
        let waiting =
            pods::container(pod).and_then(|it| it.state.as_ref()?.waiting.as_ref()?.reason.as_deref());
        // A volume that cannot be mounted shows in no status.
        let since = pods::condition(pod, "Ready").filter(|ready| ready.status != "True");
        let since = since.and_then(|ready| ready.last_transition_time.as_ref());
        waiting.is_some_and(|reason| !["ContainerCreating", "PodInitializing"].contains(&reason))
            || since.is_some_and(|since| now.duration_since(since.0).as_secs() >= MOUNT_SECONDS)
    }

    /// Its etcd has ended, and not for the first time.
    pub fn keeps_failing(&self) -> bool {
        let pod = self.live_pod().filter(|pod| pods::last_exit(pod).is_some());
        pod.and_then(pods::container).is_some_and(|container| container.restart_count > 0)
    }

    pub fn volume(&self) -> Option<&'a VolumeReport> {
        self.probe?.volume.as_ref()
    }

    /// etcd stops when it cannot allocate the log's next file. It holds that file while it runs, and frees it
    /// when it starts again, so less than one is too little either way.
    pub fn is_disk_full(&self) -> bool {
        self.volume().is_some_and(|volume| volume.available_bytes < WAL_FILE)
    }

    pub fn is_unscheduled(&self) -> bool {
        self.live_pod().and_then(pods::unscheduled).is_some()
    }

    /// Its Pod is given some time to be scheduled or, if adopted, to mount its volumes.
    pub fn is_timed(&self) -> bool {
        self.is_unscheduled() || (self.is_adopted() && !self.looks_alive())
    }

    fn has_voter_label(&self) -> bool {
        self.pod.is_some_and(pods::is_voter)
    }

    /// The seal has reached the Pod, which is where the kubelet reads it.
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
        provisioned(self.member?)
    }

    pub fn is_reported(&self, reason: Reason) -> bool {
        self.provisioned().is_some_and(|condition| condition.reason == reason.to_string())
    }

    pub fn edit(&self, edit: impl FnOnce(&mut EtcdMemberSpec)) -> Option<Step> {
        Write::update(self.member?, |member| edit(&mut member.spec)).map(Step::Member)
    }

    /// Why the member is not serving, for people.
    pub fn trouble(&self) -> String {
        if self.is_foreign() {
            return "What answers at its address is another member, or of another cluster".into();
        }
        if self.reads() && self.host.is_none() {
            return "Waiting for the member controller to add it to the client Service".into();
        }
        match (self.member, self.provisioned()) {
            _ if self.host.is_some() && self.probe.is_some_and(|probe| probe.is_closed) => {
                return "etcd is not running on its host".into();
            }
            _ if self.host.is_some() => {}
            (Some(_), None) => return "Waiting for the member controller to act on it".into(),
            (_, Some(condition)) if condition.status != "True" => {
                return match self.volume().and_then(|volume| volume.data.as_ref()) {
                    _ if self.is_disk_full() => format!("Its volume is full. {}", condition.message),
                    Some(DataState::Damaged(fault)) => {
                        format!("Its data is damaged: {fault}. {}", condition.message)
                    }
                    _ => condition.message.clone(),
                };
            }
            _ if self.pod.is_none() => return "Waiting for the member controller to make its Pod".into(),
            _ if self.live_pod().is_none() => return "The Pod is terminating".into(),
            _ => {}
        }
        match (self.contact(), self.status()) {
            (_, Some(status)) if status.learner => "It is a learner, and catching up",
            (Contact::Reads(_), _) => "It is not a voter yet",
            (Contact::Unreachable, _) => "The controller cannot reach it",
            (_, Some(_)) => "It answers, but cannot reach a quorum",
            (_, None) => "Its port is open, but it does not answer",
        }
        .into()
    }
}

/// The member controller's word on a member, once it has seen the member's current spec.
pub fn provisioned(member: &EtcdMember) -> Option<&Condition> {
    let status =
        member.status.as_ref().filter(|status| status.observed_generation == member.metadata.generation)?;
    find_condition(&status.conditions, ConditionType::Provisioned)
}
