//! One broker's place in the cluster, and everything known about whoever is in it.

use k8s_openapi::{
    api::core::v1::{ContainerStatus, Pod},
    apimachinery::pkg::apis::meta::v1::Condition,
    jiff::Timestamp,
};
use quorate_core::{
    ConditionType, Write,
    broker::{Broker, BrokerStatus, Need, Phase, Revision, names},
    broker_cluster::BrokerReport,
    find_condition,
    metadata::{annotation, is_terminating},
    pods,
};
use quorate_redpanda::{Broker as Member, Error, HEALTH_LAG, NodeId};

use super::Step;
use crate::{render::CONTAINER, world::Answer};

/// After this many seconds of serving, no health data can be from before. Stored times drop their fraction.
pub const SETTLE: i64 = HEALTH_LAG.as_secs().cast_signed() + 1;
const UNREADY: &str = "its Pod is not ready; check the Kafka listener and the readiness probe";

pub struct Seat<'a> {
    /// The Pod's name.
    pub name: String,
    pub pool: Option<&'a str>,
    pub index: u32,
    /// The spec asks for it.
    pub is_wanted: bool,
    pub broker: Option<&'a Broker>,
    pub pod: Option<&'a Pod>,
    pub contact: Option<&'a Result<Answer, Error>>,
    /// The last report on it.
    pub last: Option<&'a BrokerReport>,
    /// Its entry in Redpanda's list.
    pub member: Option<&'a Member>,
    /// Why it is not serving.
    pub trouble: Option<String>,
    pub now: Timestamp,
}

impl<'a> Seat<'a> {
    pub fn answer(&self) -> Option<&'a Answer> {
        self.contact?.as_ref().ok().filter(|answer| answer.is_ready)
    }

    /// The ID that its Broker vouches for.
    pub fn recorded_id(&self) -> Option<NodeId> {
        self.broker?.status.as_ref()?.node_id.map(|id| NodeId(id.0))
    }

    pub fn id(&self) -> Option<NodeId> {
        let remembered = || self.last.filter(|_| self.broker.is_none())?.node_id.map(NodeId);
        self.recorded_id().or_else(|| self.answer()?.node_id).or_else(remembered)
    }

    pub fn is_serving(&self) -> bool {
        self.trouble.is_none()
    }

    /// It does its part in the cluster, but its Pod is not ready, so clients are not sent to it.
    pub fn is_unready(&self) -> bool {
        self.is_serving() && !self.looks_alive()
    }

    /// Why it is of no use to clients.
    pub fn complaint(&self) -> Option<&str> {
        self.trouble.as_deref().or(self.is_unready().then_some(UNREADY))
    }

    /// Neither the kubelet nor the controller finds it running, so stopping it takes nothing away.
    pub fn is_down(&self) -> bool {
        self.answer().is_none() && !self.looks_alive()
    }

    pub fn looks_alive(&self) -> bool {
        self.pod.is_some_and(|pod| pods::is_ready(pod) && !is_terminating(&pod.metadata))
    }

    /// Its container runs, and has never failed.
    pub fn has_started_well(&self) -> bool {
        let runs =
            |status: &ContainerStatus| status.state.as_ref().is_some_and(|state| state.running.is_some());
        self.container().is_some_and(|status| runs(status) && status.restart_count == 0)
    }

    fn container(&self) -> Option<&'a ContainerStatus> {
        let statuses = self.pod?.status.as_ref()?.container_statuses.as_ref()?;
        statuses.iter().find(|status| status.name == CONTAINER)
    }

    pub fn process(&self) -> Option<String> {
        let uid = self.pod.filter(|_| self.is_serving())?.metadata.uid.as_ref()?;
        Some(format!("{uid}/{}", self.container().map_or(0, |status| status.restart_count)))
    }

    /// When it began to serve, or stopped.
    pub fn since(&self) -> Timestamp {
        let same =
            self.last.filter(|last| last.serving == self.is_serving() && last.process == self.process());
        same.and_then(|last| last.since.as_ref()).map_or(self.now, |since| since.0)
    }

    pub fn seconds_so(&self) -> i64 {
        self.now.duration_since(self.since()).as_secs()
    }

    /// It has served for long enough that health data speaks of this very process.
    pub fn is_steady(&self) -> bool {
        self.is_serving() && self.seconds_so() >= SETTLE
    }

    /// The share of its replicas that are in sync, where Redpanda can say.
    pub fn percent_in_sync(&self) -> Option<u8> {
        self.answer()?.restart.as_ref()?.percent_in_sync
    }

    pub fn is_lagging(&self) -> bool {
        self.percent_in_sync().is_some_and(|percent| percent < 100)
    }

    pub fn is_broken(&self) -> bool {
        self.complaint().is_some() || self.is_lagging()
    }

    /// Its Broker's status, if that is of the current spec.
    pub fn status(&self) -> Option<&'a BrokerStatus> {
        let broker = self.broker?;
        broker.status.as_ref().filter(|status| status.observed_generation == broker.metadata.generation)
    }

    pub fn condition(&self, type_: ConditionType) -> Option<&'a Condition> {
        find_condition(&self.status()?.conditions, type_)
    }

    pub fn holds(&self, type_: ConditionType) -> bool {
        self.condition(type_).is_some_and(|condition| condition.status == "True")
    }

    /// What its Broker has to say.
    pub fn word(&self, type_: ConditionType) -> &'a str {
        match (self.broker, self.condition(type_)) {
            (None, _) => "its Broker does not exist",
            (_, None) => "the broker controller has not reported on it",
            (_, Some(condition)) => condition.message.trim_end_matches('.'),
        }
    }

    pub fn need(&self) -> Option<Need> {
        self.status().filter(|_| !self.is_marked_to_leave())?.needs_grant
    }

    pub fn phase(&self) -> Option<Phase> {
        Some(self.broker?.status.as_ref()?.phase)
    }

    pub fn is_marked_to_leave(&self) -> bool {
        self.broker.is_some_and(|broker| broker.spec.decommission)
    }

    pub fn is_leaving(&self) -> bool {
        self.is_marked_to_leave()
            || matches!(self.phase(), Some(Phase::Decommissioning | Phase::Decommissioned))
    }

    pub fn is_adopted(&self) -> bool {
        self.pod.is_some_and(|pod| Revision::read(&pod.metadata).is_some())
    }

    pub fn is_outdated(&self) -> bool {
        let revision = self.pod.and_then(|pod| Revision::read(&pod.metadata));
        revision
            .zip(self.broker)
            .is_some_and(|(has, broker)| has.difference(&broker.spec.revision()).is_some())
    }

    pub fn grant(&self) -> Option<&'a str> {
        annotation(&self.broker?.metadata, names::ROLL_GRANT)
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Broker)) -> Option<Step> {
        Write::update(self.broker?, edit).map(Step::Broker)
    }

    pub fn set_grant(&self, grant: Option<&str>) -> Option<Step> {
        self.edit(|broker| set_grant(broker, grant))
    }

    /// Why it does not serve the cluster with this UUID, if it does not.
    pub fn diagnose(&self, uuid: Option<&str>, has_leader: bool) -> Option<String> {
        let Some(answer) = self.answer() else {
            return Some(match (self.pod, self.contact) {
                (Some(pod), _) if is_terminating(&pod.metadata) => "its Pod is stopping".into(),
                (_, Some(Ok(_))) => "it is starting".into(),
                (_, Some(Err(error))) if self.looks_alive() || error.is_about_access() => error.to_string(),
                _ if self.holds(ConditionType::Ready) => "it has not answered".into(),
                (Some(_), _) => self.word(ConditionType::Ready).into(),
                (None, _) => self.word(ConditionType::Stable).into(),
            });
        };
        let trouble = if uuid.is_none() || answer.cluster_uuid.as_deref() != uuid {
            "it does not report this cluster's UUID"
        } else if self.id() != answer.node_id {
            return Some(format!("it has another node ID: {}", self.word(ConditionType::BrokerRegistered)));
        } else if answer.leader.is_none() || !has_leader {
            "it has no controller leader"
        } else {
            match self.member {
                None => "the cluster does not list it",
                Some(member) if !member.is_live() => "the cluster does not hear from it",
                Some(_) => return None,
            }
        };
        Some(trouble.into())
    }
}

pub fn set_grant(broker: &mut Broker, grant: Option<&str>) {
    let annotations = &mut broker.metadata.annotations;
    match grant {
        Some(grant) => annotations.get_or_insert_default().insert(names::ROLL_GRANT.into(), grant.into()),
        None => annotations.as_mut().and_then(|annotations| annotations.remove(names::ROLL_GRANT)),
    };
}
