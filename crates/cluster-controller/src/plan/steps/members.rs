//! Recreating a member's object, and giving a member the new template.

use quorate_core::{Intent, Write};

use crate::plan::{
    facts::{Facts, Member},
    step::Step,
};

/// A sealed member object for each Pod and claim that have lost theirs. Empty if there is no template to use.
pub fn recreate_missing(facts: &Facts) -> Vec<Step> {
    facts
        .members
        .iter()
        .filter(|member| member.object.is_none())
        .filter_map(|member| recreate(facts, member))
        .collect()
}

pub fn recreate(facts: &Facts, member: &Member) -> Option<Step> {
    // During a roll, a member keeps its template until its turn comes.
    let same = facts.templates().find(|template| member.pod_revision() == Some(&template.revision()));
    let proven = facts.voters().filter(|other| other.is_serving()).filter_map(Member::template);
    let template = same.or(proven.min_by_key(|template| template.version)).or(facts.template())?;
    let mut object = facts.new_member(&member.record, template);
    object.spec.identity.incarnation = member.record.identity.incarnation.max(facts.identity().incarnation);
    object.spec.voter = member.is_voter();
    object.spec.intent = if facts.spec.replicas == 0 { Intent::Sleep } else { Intent::Run };
    Some(Step::Member(Write::create(object)))
}

/// The next step towards the target template: first the member object gets it, then the Pod is stopped.
pub fn apply_template(facts: &Facts, member: &Member) -> Option<Step> {
    let target = facts.target.as_ref().ok()?;
    member.edit(|spec| spec.template = target.clone()).or_else(|| {
        // Only once the member controller has shown that it is there to recreate the Pod.
        member
            .live_pod()
            .filter(|_| member.provisioned().is_some() && facts.is_outdated(member))
            .map(Step::stop)
    })
}
