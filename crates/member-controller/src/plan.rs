//! What to do for one member, as a pure function of what was observed.

mod claim;
mod seeding;

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod, Service},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::Timestamp,
};
use kube::{Resource, ResourceExt};
use quorate_core::{
    ConditionType, EtcdMember, EtcdMemberStatus, Intent, Reason, Record, Truth, Verdict, Write,
    metadata::{Stamp, annotation, cluster_owner, is_paused, is_terminating},
    names, pods,
};

use crate::{diagnose, objects, pod, seed};

#[derive(Clone, Copy)]
pub struct Observed<'a> {
    pub member: &'a EtcdMember,
    pub cluster: Option<&'a ObjectMeta>,
    pub pod: Option<&'a Pod>,
    pub claim: Option<&'a PersistentVolumeClaim>,
    pub service: Option<&'a Service>,
    pub agent_image: &'a str,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Pod(Write<Pod>),
    Claim(Write<PersistentVolumeClaim>),
    Service(Write<Service>),
}

pub struct Plan {
    /// Independent of one another: any of them may land without the rest.
    pub steps: Vec<Step>,
    pub verdict: Verdict,
}

pub fn plan(observed: &Observed) -> Plan {
    let name = observed.member.name_any();
    let planner = Planner::new(observed, &name);
    let mut plan = planner.conflict().unwrap_or_else(|| match observed.member.spec.intent {
        intent if intent.has_left() => planner.retire(),
        _ => planner.keep(),
    });
    if let Some(wanted) = observed.member.spec.seed.as_ref().filter(|_| planner.is_marked())
        && observed.member.spec.intent == Intent::Run
    {
        let is_its =
            |pod: &&Pod| annotation(pod.meta(), names::SEED) == seed::mark(observed.member).as_deref();
        plan.verdict = seed::verdict(observed.member, wanted, observed.pod.filter(is_its), plan.verdict);
    }
    if !planner.may_act() {
        plan.steps.clear();
    }
    plan
}

pub fn status(member: &EtcdMember, verdict: Verdict, now: Timestamp) -> EtcdMemberStatus {
    let mut status = member.status.clone().unwrap_or_default();
    let generation = member.metadata.generation;
    status.conditions = vec![verdict.stamp(ConditionType::Provisioned, &status.conditions, generation, now)];
    status.observed_generation = generation;
    status
}

struct Planner<'a> {
    seen: &'a Observed<'a>,
    stamp: Stamp<'a>,
    record: Record,
    /// What the claim and the Pod have recorded so far.
    on_claim: Option<Record>,
    on_pod: Option<Record>,
}

fn waiting(reason: Reason, message: impl Into<String>, steps: impl IntoIterator<Item = Step>) -> Plan {
    Plan { steps: steps.into_iter().collect(), verdict: Verdict::new(Truth::False, reason, message) }
}

impl<'a> Planner<'a> {
    fn new(seen: &'a Observed<'a>, name: &'a str) -> Self {
        let spec = &seen.member.spec;
        let stamp = Stamp {
            cluster: &spec.cluster_ref.name,
            member: Some(name),
            owner: cluster_owner(&seen.member.metadata),
            additional: &spec.additional_metadata,
        };
        let record = Record::of(seen.member);
        let on_claim = seen.claim.and_then(|claim| Record::read(claim.meta()));
        let on_pod = seen.pod.and_then(|pod| Record::read(pod.meta()));
        Self { seen, stamp, record, on_claim, on_pod }
    }

    /// While a cluster is being deleted, the garbage collector removes owners in no fixed order. Putting
    /// one back could get a Pod deleted that was meant to be orphaned.
    fn may_act(&self) -> bool {
        let Observed { member, cluster, .. } = self.seen;
        let owner_is_live =
            self.stamp.owner.is_none_or(|owner| cluster.and_then(|c| c.uid.as_ref()) == Some(&owner.uid));
        owner_is_live
            && !is_terminating(&member.metadata)
            && !cluster.is_some_and(|c| is_paused(c) || is_terminating(c))
    }

    /// An object in the way that is not this member's is never changed, mounted or deleted.
    fn conflict(&self) -> Option<Plan> {
        let Observed { member, pod, claim, service, .. } = self.seen;
        if member.spec.intent.has_left() {
            return None;
        }
        if !member.spec.layout.belongs_in(&self.namespace()) {
            let message = format!(
                "Its peer URL {} is of another namespace, so it is not started",
                member.spec.layout.peer_url
            );
            // A Pod that was copied along with it would connect to the original's peers.
            let copy = pod.filter(|pod| self.is_ours(pod.meta(), self.on_pod.as_ref()));
            return Some(waiting(Reason::InvalidObject, message, stop(copy)));
        }
        let (kind, meta) = [
            ("Pod", pod.map(Resource::meta), self.on_pod.as_ref()),
            ("PersistentVolumeClaim", claim.map(Resource::meta), self.on_claim.as_ref()),
            ("Service", service.map(Resource::meta), None),
        ]
        .into_iter()
        .find_map(|(kind, meta, record)| Some((kind, meta.filter(|meta| !self.is_ours(meta, record))?)))?;
        let name = meta.name.as_deref().unwrap_or_default();
        let message =
            format!("{kind} {name} already exists and is not this member's; rename or delete one of them");
        Some(waiting(Reason::NameConflict, message, []))
    }

    fn is_ours(&self, meta: &ObjectMeta, record: Option<&Record>) -> bool {
        let same_token =
            |record: &Record| record.identity.cluster_token == self.record.identity.cluster_token;
        self.stamp.marks(meta) && (record.is_none_or(same_token) || self.is_carried_over(record))
    }

    /// A member whose claim or Pod has once been given an ID stays sealed, whatever its object says.
    fn is_sealed(&self) -> bool {
        self.seen.member.spec.join.is_none() || has_id(self.on_claim.as_ref()) || has_id(self.on_pod.as_ref())
    }

    fn keep(&self) -> Plan {
        let Observed { member, pod, claim, service, .. } = *self.seen;
        let spec = &member.spec;
        let mut steps = Vec::from_iter(self.service_step());
        if spec.intent == Intent::Reserve {
            return match service.is_some() || spec.layout.peer_service.is_none() {
                true => waiting(Reason::Reserved, "Waiting to be added to etcd", steps),
                false => waiting(Reason::PodPending, "Creating the peer Service", steps),
            };
        }

        let uses_claim = spec.template.memory_volume.is_none();
        let is_restored = spec.seed.as_ref().is_some_and(|seed| seed.snapshot.is_some());
        let needs_old_claim = self.is_sealed() && !(is_restored && spec.identity.member_id.is_none());
        let claim_step = match claim {
            // Growth may be refused, so it never shares a write with the claim's record or owner.
            Some(claim) => Write::update(claim, |claim| self.update_claim(claim))
                .or_else(|| Write::update(claim, |claim| self.grow_claim(claim))),
            // An empty volume is no substitute for a member's data.
            None if needs_old_claim || !uses_claim => None,
            None => Some(Write::create(objects::claim(member, self.claim_meta()))),
        };
        // The claim learns the member's ID before the Pod is sealed, so a serving member can always be found again.
        let claim_knows_member = !uses_claim || claim.is_none() || has_id(self.on_claim.as_ref());
        steps.extend(claim_step.map(Step::Claim));

        if spec.intent == Intent::Sleep {
            steps.extend(stop(pod));
            return match pod {
                Some(_) => waiting(Reason::PodTerminating, "The Pod is stopping", steps),
                None => waiting(Reason::Dormant, "The member is stopped, and its volume kept", steps),
            };
        }

        if let Some(waiting) = self.settle_seed(&mut steps) {
            return Plan { steps, verdict: waiting };
        }

        let Some(pod) = pod else {
            if uses_claim && claim.is_none_or(|claim| is_terminating(claim.meta())) {
                let claim = &spec.layout.claim_name;
                return if needs_old_claim {
                    waiting(
                        Reason::ClaimMissing,
                        format!("The claim {claim} with the member's data is gone"),
                        steps,
                    )
                } else {
                    waiting(Reason::PodPending, format!("Waiting for the claim {claim}"), steps)
                };
            }
            // DNS remembers a name that was asked for too early, so the Service comes first.
            if service.is_some() || spec.layout.peer_service.is_none() {
                let mut meta = self.stamp.on_new(&self.namespace(), &spec.layout.pod_name);
                self.update_pod(&mut meta);
                let pod = seed::adapt(pod::render(member, meta), member, self.seen.agent_image);
                steps.push(Step::Pod(Write::create(pod)));
            }
            return waiting(Reason::PodPending, "Creating the Pod", steps);
        };

        // The Pod is the evidence, so it stays however it has ended. The cluster controller says when to try again.
        if spec.seed.is_some() {
            return Plan { steps, verdict: diagnose::pod(pod, claim) };
        }

        // A Pod made just as its claim went can never be scheduled, and would hide that the data is gone.
        let is_stranded = uses_claim && claim.is_none() && self.is_sealed() && !pods::is_running(pod);
        if pods::has_ended(pod) || is_stranded {
            steps.extend(stop(Some(pod)));
        } else if claim_knows_member || spec.identity.member_id.is_none() {
            steps.extend(Write::update(pod, |pod| self.update_pod(&mut pod.metadata)).map(Step::Pod));
        }
        Plan { steps, verdict: diagnose::pod(pod, claim) }
    }

    /// Carries out the explicit intent for a member that has left etcd.
    fn retire(&self) -> Plan {
        let Observed { member, pod, claim, service, .. } = *self.seen;
        let pod = pod.filter(|pod| self.is_ours(pod.meta(), self.on_pod.as_ref()));
        let service =
            service.filter(|service| self.is_ours(service.meta(), None) && !is_terminating(service.meta()));
        let claim = claim.filter(|claim| {
            self.is_ours(claim.meta(), self.on_claim.as_ref()) && !is_terminating(claim.meta())
        });

        let claim_step = claim.and_then(|claim| {
            let never_bound = claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none());
            if member.spec.intent == Intent::Discard || never_bound {
                return Some(Write::delete(claim));
            }
            Write::update(claim, |claim| {
                self.stamp.apply_retained(&mut claim.metadata);
                let mut record = self.record.clone();
                record.retired = true;
                record.write(&mut claim.metadata);
            })
        });
        let steps = [stop(pod), service.map(Write::delete).map(Step::Service), claim_step.map(Step::Claim)];
        let steps: Vec<_> = steps.into_iter().flatten().collect();
        // A Pod that lingers, say on a dead node, holds nothing up: it is no longer a member.
        if steps.is_empty() {
            waiting(Reason::Retired, "The member has left the cluster", steps)
        } else {
            waiting(Reason::PodTerminating, "The member is leaving the cluster", steps)
        }
    }

    fn service_step(&self) -> Option<Step> {
        let name = self.seen.member.spec.layout.peer_service.as_ref()?;
        let shape = |service: &mut Service| {
            self.stamp.apply(&mut service.metadata);
            objects::shape_peer_service(service, self.stamp.cluster, &self.record.member);
        };
        Write::ensure(self.seen.service, &self.namespace(), name, shape).map(Step::Service)
    }

    fn update_pod(&self, meta: &mut ObjectMeta) {
        let spec = &self.seen.member.spec;
        self.stamp.apply(meta);
        self.record.write(meta);
        let join = spec.join.as_ref().filter(|_| !self.is_sealed());
        // Alone and `existing`: with its data a member ignores both, and without it refuses to start.
        let alone = || format!("{}={}", self.record.member, spec.layout.peer_url);
        let state = if join.is_some_and(|join| join.founding) { "new" } else { "existing" };
        meta.annotations.get_or_insert_default().extend([
            (names::INITIAL_CLUSTER.into(), join.map_or_else(alone, |join| join.initial_cluster.clone())),
            (names::INITIAL_CLUSTER_STATE.into(), state.into()),
        ]);
        // Never taken off: no voter becomes a learner again, and a rebuilt member object may not know yet.
        // Once it is there, the cluster controller changes its value to drain the member.
        if spec.voter && join.is_none() && spec.seed.is_none() {
            let label = meta.labels.get_or_insert_default().entry(names::VOTER_LABEL.into()).or_default();
            if label != names::DRAINING {
                *label = "true".into();
            }
        }
    }

    fn namespace(&self) -> String {
        self.seen.member.namespace().unwrap_or_default()
    }
}

fn has_id(record: Option<&Record>) -> bool {
    record.is_some_and(|record| record.identity.member_id.is_some())
}

fn stop(pod: Option<&Pod>) -> Option<Step> {
    pod.filter(|pod| !is_terminating(pod.meta())).map(Write::delete).map(Step::Pod)
}

#[cfg(test)]
mod tests;
