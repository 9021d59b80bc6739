//! Cleaning up after a member that has left etcd.

use kube::Resource;
use quorate_core::{Intent, Reason, Write, metadata::is_terminating};

use super::facts::{Facts, Observed};
use super::step::{Plan, Step, stop, waiting};

pub fn plan(facts: &Facts) -> Plan {
    let Observed { member, pod, claim, service, .. } = *facts.seen;
    let pod = pod.filter(|pod| facts.is_ours(pod.meta(), facts.on_pod.as_ref()));
    let is_left = |meta, record| facts.is_ours(meta, record) && !is_terminating(meta);
    let service = service.filter(|service| is_left(&service.metadata, None));
    let claim = claim.filter(|claim| is_left(&claim.metadata, facts.on_claim.as_ref()));

    let claim_step = claim.and_then(|claim| {
        let never_bound = claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none());
        if member.spec.intent == Intent::Discard || never_bound {
            return Some(Write::delete(claim));
        }
        Write::update(claim, |claim| {
            facts.stamp.apply_retained(&mut claim.metadata);
            let mut record = facts.record.clone();
            record.retired = true;
            record.write(&mut claim.metadata);
        })
    });
    let steps = [stop(pod), service.map(Write::delete).map(Step::Service), claim_step.map(Step::Claim)];
    let steps: Vec<_> = steps.into_iter().flatten().collect();
    // A Pod that is stuck terminating, as on a dead node, blocks nothing: it is no longer a member.
    if steps.is_empty() {
        waiting(Reason::Retired, "The member has left the cluster", steps)
    } else {
        waiting(Reason::PodTerminating, "The member is leaving the cluster", steps)
    }
}
