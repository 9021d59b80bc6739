//! Keeping the claim, peer Service and Pod of a member that belongs to its cluster.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod, Service};
use kube::Resource;
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::{Intent, Reason, Truth, Verdict, Write, names, pods};
use quorate_pods::etcd::seed_mark;

use super::claim::{claim_meta, grow_claim, update_claim};
use super::diagnose;
use super::facts::{Facts, Observed, has_id};
use super::pod::{dry_run, new_pod, update_pod};
use super::step::{Plan, Step, stop, waiting};
use crate::objects;

/// An object in the way that is not this member's is never changed, mounted or deleted.
pub fn conflict(facts: &Facts) -> Option<Plan> {
    let Observed { member, pod, claim, service, .. } = facts.seen;
    if !member.spec.layout.belongs_in(&facts.namespace()) {
        let url = &member.spec.layout.peer_url;
        let message = format!("Its peer URL {url} points to another namespace, so it is not started");
        // A Pod that was copied along with it would connect to the original's peers.
        let copy = pod.filter(|pod| facts.is_ours(pod.meta(), facts.on_pod.as_ref()));
        return Some(waiting(Reason::InvalidObject, message, stop(copy)));
    }
    let (kind, meta) = [
        ("Pod", pod.map(Resource::meta), facts.on_pod.as_ref()),
        ("PersistentVolumeClaim", claim.map(Resource::meta), facts.on_claim.as_ref()),
        ("Service", service.map(Resource::meta), None),
    ]
    .into_iter()
    .find_map(|(kind, meta, record)| Some((kind, meta.filter(|meta| !facts.is_ours(meta, record))?)))?;
    let name = meta.name.as_deref().unwrap_or_default();
    let message =
        format!("{kind} {name} already exists and is not this member's; rename or delete one of them");
    Some(waiting(Reason::NameConflict, message, []))
}

pub fn plan(facts: &Facts) -> Plan {
    let Observed { member, pod, claim, service, .. } = *facts.seen;
    let spec = &member.spec;
    let mut steps = Vec::from_iter(service_step(facts));
    if spec.intent == Intent::Reserve {
        return match service.is_some() || spec.layout.peer_service.is_none() {
            true => waiting(Reason::Reserved, "Waiting to be added to etcd", steps),
            false => waiting(Reason::PodPending, "Creating the peer Service", steps),
        };
    }

    let uses_claim = spec.template.memory_volume.is_none();
    let is_restored = spec.seed.as_ref().is_some_and(|seed| seed.snapshot.is_some());
    let needs_old_claim = facts.is_sealed() && !(is_restored && spec.identity.member_id.is_none());
    let claim_step = match claim {
        // Growth may be refused, so it never shares a write with the claim's record or owner.
        Some(claim) => Write::update(claim, |claim| update_claim(facts, claim))
            .or_else(|| Write::update(claim, |claim| grow_claim(facts, claim))),
        // An empty volume is no substitute for a member's data.
        None if needs_old_claim || !uses_claim => None,
        None => Some(Write::create(objects::claim(member, claim_meta(facts)))),
    };
    // The claim learns the member's ID before the Pod is sealed, so a serving member can always be found again.
    let claim_knows_member = !uses_claim || claim.is_none() || has_id(facts.on_claim.as_ref());
    steps.extend(claim_step.map(Step::Claim));

    if spec.intent == Intent::Sleep {
        steps.extend(stop(pod));
        return match pod {
            Some(_) => waiting(Reason::PodTerminating, "The Pod is stopping", steps),
            None => waiting(Reason::Dormant, "The member is stopped, and its volume kept", steps),
        };
    }

    if let Some(waiting) = await_seeding(facts, &mut steps) {
        return Plan { steps, verdict: waiting };
    }

    let Some(pod) = pod else {
        if uses_claim && claim.is_none_or(|claim| is_terminating(claim.meta())) {
            let claim = &spec.layout.claim_name;
            let (reason, message) = match needs_old_claim {
                true => (Reason::ClaimMissing, format!("The claim {claim} with the member's data is gone")),
                false => (Reason::PodPending, format!("Waiting for the claim {claim}")),
            };
            return waiting(reason, message, steps);
        }
        // DNS remembers a name that was asked for too early, so the Service comes first.
        if service.is_some() || spec.layout.peer_service.is_none() {
            match new_pod(facts, member) {
                Ok(pod) => steps.push(Step::Pod(Write::create(pod))),
                Err(why) => return waiting(Reason::PodRefused, why, steps),
            }
        }
        return waiting(Reason::PodPending, "Creating the Pod", steps);
    };

    // The Pod's status is the result, so it stays however it has ended. The cluster controller says when to try again.
    if spec.seed.is_some() {
        return Plan { steps, verdict: diagnose::pod(pod, claim) };
    }

    // A Pod made just as its claim went can never be scheduled, and would hide that the data is gone.
    let is_stranded = uses_claim && claim.is_none() && facts.is_sealed() && !pods::is_running(pod);
    if pods::has_ended(pod) || is_stranded {
        steps.extend(stop(Some(pod)));
    } else if claim_knows_member || spec.identity.member_id.is_none() {
        steps.extend(Write::update(pod, |pod| update_pod(facts, &mut pod.metadata)).map(Step::Pod));
    }
    steps.extend(dry_run(facts, pod));
    Plan { steps, verdict: diagnose::pod(pod, claim) }
}

/// Brings the claim's mark and the kind of Pod in line with `spec.seed`, before any Pod is created.
fn await_seeding(facts: &Facts, steps: &mut Vec<Step>) -> Option<Verdict> {
    let Observed { member, pod, claim, .. } = *facts.seen;
    let says = |reason, message| Some(Verdict::new(Truth::False, reason, message));
    match (&member.spec.seed, claim) {
        (Some(_), Some(_)) if facts.is_from_before_recovery(facts.on_claim.as_ref()) => {
            return says(Reason::Seeding, "Recording the new incarnation on the claim");
        }
        (Some(_), Some(_)) if !facts.is_marked_for_seeding() => return Some(diagnose::seeded()),
        _ => {}
    }
    if let Some(pod) = pod.filter(|pod| annotation(pod.meta(), names::SEED) != seed_mark(member).as_deref()) {
        steps.extend(remove_finished_seed(pod).or_else(|| stop(Some(pod))));
        return says(Reason::PodTerminating, "The Pod is stopping");
    }
    let awaits_unmarking = member.spec.seed.is_none() && facts.is_marked_for_seeding();
    says(Reason::PodPending, "Recording that the volume is prepared").filter(|_| awaits_unmarking)
}

/// A seed's containers are never started again. So once all have exited, the next Pod need not wait the second or two
/// that the kubelet takes to clean up.
fn remove_finished_seed(pod: &Pod) -> Option<Step> {
    let is_seed = annotation(pod.meta(), names::SEED).is_some();
    let has_exited = |it: &ContainerStatus| it.state.as_ref().is_some_and(|it| it.terminated.is_some());
    let is_pending = pod.metadata.deletion_grace_period_seconds != Some(0);
    (is_seed && is_pending && pods::has_finished(pod) && pods::containers(pod).all(has_exited))
        .then(|| Step::RemovePod(Box::new(pod.clone())))
}

fn service_step(facts: &Facts) -> Option<Step> {
    let name = facts.seen.member.spec.layout.peer_service.as_ref()?;
    let shape = |service: &mut Service| {
        facts.stamp.apply(&mut service.metadata);
        objects::shape_peer_service(service, facts.stamp.cluster, &facts.record.member);
    };
    Write::ensure(facts.seen.service, &facts.namespace(), name, shape).map(Step::Service)
}
