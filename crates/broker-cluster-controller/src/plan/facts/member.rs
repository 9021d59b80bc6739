//! Finds the members, and everything that is known about each.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::{ContainerStatus, PersistentVolumeClaim, Pod};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Condition, jiff::Timestamp};
use quorate_core::broker::{Broker, BrokerStatus, Need, Phase, Release, Revision, names};
use quorate_core::broker_cluster::{BrokerClusterStatus, BrokerReport};
use quorate_core::metadata::{annotation, is_terminating, label};
use quorate_core::{ConditionExt, ConditionType, DisruptionKind, Reason, Write, find_condition, named, pods};
use quorate_pods::{Advertised, CONTAINER, DATA_VOLUME};
use quorate_redpanda::{self as redpanda, Error, HEALTH_LAG, NodeId, Risks};

use crate::messages::{BrokerMessage, Problem, Problems};
use crate::observations::{Answer, Observations, RestartProbes, has_data};
use crate::plan::step::Step;

/// Once a broker has served for this long, no health data can be older than its start. The extra second is
/// because stored times are rounded down.
pub const STEADY_SECONDS: i64 = HEALTH_LAG.as_secs().cast_signed() + 1;

pub struct Member<'a> {
    /// The Pod's name.
    pub name: String,
    pub pool: Option<&'a str>,
    pub index: u32,
    /// The spec asks for it.
    pub is_wanted: bool,
    /// It is wanted only to hold the replicas of a broker that is being replaced.
    pub is_spare: bool,
    pub broker: Option<&'a Broker>,
    pub pod: Option<&'a Pod>,
    pub claims: Vec<&'a PersistentVolumeClaim>,
    pub lacks_claim: bool,
    pub probe: Option<&'a Result<Answer, Error>>,
    /// Its entry in the stored status.
    pub last: Option<&'a BrokerReport>,
    /// Its entry in Redpanda's member list.
    pub listed: Option<&'a redpanda::Broker>,
    /// Why it does not take part in the cluster.
    pub problem: Option<Problem<'a>>,
    /// What it is to advertise outside Kubernetes.
    pub external: Option<Advertised>,
    /// Some broker's release has no restart probes. Until it is upgraded, the others' probes fail or are wrong.
    pub lacks_restart_probes: bool,
    /// Its kubelet last reported it as ready, and no port-forward shows whether there is a quorum. It may be serving.
    pub is_cut_off: bool,
    pub now: Timestamp,
}

impl<'a> Member<'a> {
    pub fn answer(&self) -> Option<&'a Answer> {
        self.probe?.as_ref().ok().filter(|answer| answer.is_ready)
    }

    pub fn restart_probes(&self) -> Option<&'a RestartProbes> {
        let answer = self.answer()?;
        if self.lacks_restart_probes {
            Some(&RestartProbes { risks: None, percent_in_sync: None })
        } else {
            answer.restart.as_ref()
        }
    }

    /// The release that it last reported, as text.
    pub fn version(&self) -> Option<&'a str> {
        let reported = self.listed.and_then(|node| node.version.as_ref()?.split(' ').next());
        let last = || self.last.filter(|last| last.node_id == self.id().map(|id| id.0))?.version.as_deref();
        reported.map(|version| version.trim_start_matches('v')).or_else(last)
    }

    pub fn release(&self) -> Option<Release> {
        Release::parse(self.version()?)
    }

    pub fn restart_risks(&self) -> Option<&'a Risks> {
        self.restart_probes()?.risks.as_ref()
    }

    /// The node ID in its Broker's status.
    pub fn recorded_id(&self) -> Option<NodeId> {
        self.broker?.status.as_ref()?.node_id
    }

    pub fn id(&self) -> Option<NodeId> {
        let remembered = || self.last.filter(|_| self.broker.is_none())?.node_id.map(NodeId);
        self.recorded_id().or_else(|| self.answer()?.node_id).or_else(remembered)
    }

    pub fn is_serving(&self) -> bool {
        self.problem.is_none()
    }

    /// It takes part in the cluster, but its Pod is not ready, so the client Service skips it.
    pub fn is_unready(&self) -> bool {
        self.is_serving() && !self.has_ready_pod()
    }

    /// Why clients cannot use it.
    pub fn client_problem(&self) -> Option<Problem<'a>> {
        self.problem.or(self.is_unready().then_some(Problem::PodNotReady))
    }

    /// The same, except that a broker which has just started gets time to pass its readiness probe.
    pub fn lasting_problem(&self) -> Option<Problem<'a>> {
        self.client_problem().filter(|_| !self.is_serving() || self.is_steady())
    }

    /// Neither the kubelet nor the controller finds it running, so stopping it does no harm.
    pub fn is_down(&self) -> bool {
        self.answer().is_none() && !self.has_ready_pod() && !self.is_cut_off
    }

    pub fn has_ready_pod(&self) -> bool {
        self.pod.is_some_and(|pod| pods::is_ready(pod) && !is_terminating(&pod.metadata))
    }

    pub fn runs_without_restarts(&self) -> bool {
        self.container()
            .is_some_and(|it| it.restart_count == 0 && it.state.iter().any(|state| state.running.is_some()))
    }

    fn container(&self) -> Option<&'a ContainerStatus> {
        let statuses = self.pod?.status.as_ref()?.container_statuses.as_ref()?;
        statuses.iter().find(|status| status.name == CONTAINER)
    }

    /// Identifies the process that serves.
    pub fn process(&self) -> Option<String> {
        let uid = self.pod.filter(|_| self.is_serving())?.metadata.uid.as_ref()?;
        Some(format!("{uid}/{}", self.container().map_or(0, |status| status.restart_count)))
    }

    /// When it started or stopped serving.
    pub fn since(&self) -> Timestamp {
        let same =
            self.last.filter(|last| last.serving == self.is_serving() && last.process == self.process());
        same.and_then(|last| last.since.as_ref()).map_or(self.now, |since| since.0)
    }

    pub fn seconds_in_state(&self) -> i64 {
        self.now.duration_since(self.since()).as_secs()
    }

    /// It has served for so long that the health data describes this process, and not an earlier one.
    pub fn is_steady(&self) -> bool {
        self.is_serving() && self.seconds_in_state() >= STEADY_SECONDS
    }

    /// The percentage of its replicas that are in sync, if Redpanda reports less than all.
    pub fn lag(&self) -> Option<u8> {
        self.restart_probes()?.percent_in_sync.filter(|percent| *percent < 100)
    }

    pub fn is_broken(&self) -> bool {
        self.client_problem().is_some() || self.lag().is_some()
    }

    /// Its Broker's status, if that is for the current spec.
    pub fn status(&self) -> Option<&'a BrokerStatus> {
        let broker = self.broker?;
        broker.status.as_ref().filter(|status| status.observed_generation == broker.metadata.generation)
    }

    pub fn condition(&self, type_: ConditionType) -> Option<&'a Condition> {
        find_condition(&self.status()?.conditions, type_)
    }

    pub fn is(&self, type_: ConditionType) -> bool {
        self.condition(type_).is_some_and(Condition::is_true)
    }

    pub fn message(&self, type_: ConditionType) -> BrokerMessage<'a> {
        match (self.broker, self.condition(type_)) {
            (None, _) => BrokerMessage::NoBroker,
            (_, None) => BrokerMessage::NotReported,
            (_, Some(condition)) => BrokerMessage::Text(&condition.message),
        }
    }

    /// Why its Broker asks for a roll grant.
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
        revision.and_then(|has| has.difference(&self.broker?.spec.revision())).is_some()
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

    /// Why it does not take part in the cluster with this UUID.
    pub(super) fn diagnose(&self, uuid: Option<&str>, has_leader: bool) -> Option<Problem<'a>> {
        let Some(answer) = self.answer() else {
            return Some(match (self.pod, self.probe) {
                (Some(pod), _) if is_terminating(&pod.metadata) => Problem::Terminating,
                (_, Some(Ok(_))) => Problem::Starting,
                (_, Some(Err(error))) if self.has_ready_pod() || error.is_about_access() => {
                    Problem::ProbeFailed(error)
                }
                _ if self.is(ConditionType::Ready) => Problem::NoAnswer,
                (Some(_), _) => Problem::Reported(self.message(ConditionType::Ready)),
                (None, _) => Problem::Reported(self.message(ConditionType::Stable)),
            });
        };
        if uuid.is_none() || answer.cluster_uuid.as_deref() != uuid {
            Some(Problem::WrongUuid)
        } else if self.id() != answer.node_id {
            Some(Problem::WrongNodeId(self.message(ConditionType::BrokerRegistered)))
        } else if answer.leader.is_none() || !has_leader {
            Some(Problem::NoLeader)
        } else {
            self.listed
                .map_or(Some(Problem::NotListed), |it| (!it.is_live()).then_some(Problem::ReportedDown))
        }
    }
}

/// The members that the spec asks for, and those that the cluster still has. A Broker that somebody else
/// created with any other pool and index is ignored.
pub fn members<'a>(observed: &'a Observations<'a>, stored: &'a BrokerClusterStatus) -> Vec<Member<'a>> {
    let Observations { cluster, objects, .. } = observed;
    let position = |broker: &'a Broker| (broker.spec.pool.as_deref(), broker.spec.network_index);
    let is_owned = |broker: &Broker| broker.metadata.owner_references.iter().flatten().any(names::is_cluster);
    let last = |name: &str| stored.brokers.iter().find(|report| report.name == name);
    let brokers = || objects.brokers.iter().map(Arc::as_ref);

    let owned = brokers().filter(|broker| is_owned(broker)).map(position);
    // A Broker that was deleted leaves its claim, and perhaps its Pod.
    let pods = objects.pods.iter().filter_map(|pod| Some((&pod.metadata, pod.metadata.name.as_deref()?)));
    let claims = objects.claims.iter().filter(|claim| has_data(claim)).filter_map(|claim| {
        Some((&claim.metadata, claim.metadata.name.as_deref()?.strip_prefix(DATA_VOLUME)?.strip_prefix('-')?))
    });
    let released = pods.chain(claims).filter_map(|(meta, pod)| {
        Some((label(meta, names::POOL_LABEL), last(pod)?.name.rsplit('-').next()?.parse().ok()?))
    });
    let mut wanted: BTreeMap<_, _> = owned.chain(released).map(|position| (position, false)).collect();
    let pools = cluster.spec.pools.iter().map(|pool| (Some(&*pool.name), pool.replicas));
    for (pool, replicas) in pools.chain([(None, cluster.spec.replicas)]) {
        wanted.extend((0..replicas.into()).map(|index| ((pool, index), true)));
    }
    let spare = spare(observed, stored);
    wanted.extend(spare.map(|position| (position, true)));

    let member = |((pool, index), is_wanted)| {
        let name = names::pod(cluster.metadata.name.as_deref().unwrap_or_default(), pool, index);
        let broker = brokers().filter(|it| position(it) == (pool, index)).min_by_key(|it| !is_owned(it));
        let pod = named(&objects.pods, &name);
        let probed =
            pod.filter(|pod| !is_terminating(&pod.metadata)).and_then(|pod| pod.metadata.uid.as_ref());
        let claim_names =
            broker.map_or_else(|| vec![names::claim(DATA_VOLUME, &name)], |it| it.spec.claim_names());
        let claims: Vec<_> = claim_names.iter().filter_map(|name| named(&objects.claims, name)).collect();
        Member {
            probe: probed.and_then(|uid| observed.probes.answers.get(uid)),
            last: last(&name),
            lacks_claim: claims.len() < claim_names.len(),
            listed: None,
            problem: None,
            external: None,
            lacks_restart_probes: false,
            is_cut_off: false,
            is_spare: spare == Some((pool, index)),
            now: observed.now,
            name,
            pool,
            index,
            is_wanted,
            broker,
            pod,
            claims,
        }
    };
    wanted.into_iter().map(member).collect()
}

/// The pool and index of one more broker, if the one that is being replaced has replicas that fit nowhere else.
fn spare<'a>(observed: &'a Observations<'a>, stored: &BrokerClusterStatus) -> Option<(Option<&'a str>, u32)> {
    let Observations { cluster, objects, .. } = observed;
    let slot = stored.disruption.as_ref().filter(|slot| slot.kind != DisruptionKind::ScaleDown)?;
    let leaver =
        objects.brokers.iter().find(|it| it.spec.decommission && it.spec.pod_name() == slot.broker)?;
    let pool = leaver.spec.pool.as_deref();
    let index = u32::from(match pool {
        Some(name) => cluster.spec.pools.iter().find(|pool| pool.name == name)?.replicas,
        None => cluster.spec.replicas,
    });
    let quiesced =
        leaver.status.as_ref().and_then(|status| find_condition(&status.conditions, ConditionType::Quiesced));
    let is_blocked = quiesced.is_some_and(|it| it.has_reason(Reason::DecommissionBlocked));
    let exists =
        objects.brokers.iter().any(|it| (it.spec.pool.as_deref(), it.spec.network_index) == (pool, index));
    (leaver.spec.network_index < index && (is_blocked || exists)).then_some((pool, index))
}

pub fn problems<'a>(members: impl IntoIterator<Item = &'a Member<'a>>) -> Problems<'a> {
    Problems(members.into_iter().filter_map(|it| Some((&*it.name, it.lasting_problem()?))).collect())
}

pub fn set_grant(broker: &mut Broker, grant: Option<&str>) {
    let annotations = &mut broker.metadata.annotations;
    match grant {
        Some(grant) => annotations.get_or_insert_default().insert(names::ROLL_GRANT.into(), grant.into()),
        None => annotations.as_mut().and_then(|annotations| annotations.remove(names::ROLL_GRANT)),
    };
}
