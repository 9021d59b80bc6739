//! Founding a cluster from a snapshot. One member is restored, and the rest join it.

use quorate_core::{Intent, Reason, metadata::annotation, names, recovery::Seed};

use super::founders;
use crate::{
    messages::Bootstrap,
    plan::{
        facts::{Facts, Member},
        step::Activity,
        steps::seed,
    },
};

pub fn next(facts: &Facts) -> Option<Activity> {
    let name = facts.stored.founders.first()?;
    let member = facts.member(name);
    let is_prepared = member.is_some_and(is_prepared);
    let restoring = |uri: &str| Activity::new(Reason::Restoring, Bootstrap::Restoring { member: name, uri });
    let (source, stored) = (facts.spec.restore_source(), facts.stored.restored_from.as_deref()?);
    let has_changed = source.is_none_or(|source| is_prepared && source.uri() != stored)
        || member.is_some_and(|member| founders::cannot_follow_spec(facts, member));
    // No client reaches the member before it has an ID, so until then a corrected spec can start over.
    if has_changed && member.is_none_or(|member| member.record.identity.member_id.is_none()) {
        return Some(restoring(stored).doing(founders::choose(facts)));
    }
    if let Some(source) = source.filter(|_| !is_prepared) {
        let uri = &source.uri();
        if facts.replicas() == 0 {
            let sleep = member?.edit(|spec| spec.intent = Intent::Sleep)?;
            return Some(Activity::new(Reason::Hibernating, Bootstrap::StoppingRestore).doing([sleep]));
        }
        if let Some(step) = facts.save(|status| status.restored_from = Some(uri.clone())) {
            return Some(restoring(uri).doing([step]));
        }
        let mut wanted = Seed::default();
        wanted.snapshot = Some(source.clone());
        let record = member.map_or_else(|| facts.new_record(name), |member| member.record.clone());
        if let Some(waiting) = seed::prepare(facts, &record, &wanted, restoring(uri)) {
            return Some(waiting);
        }
    }
    seed::start(facts, member?, restoring(stored))
        .or_else(|| Some(restoring(stored).doing(founders::save_id(facts))))
}

fn is_prepared(member: &Member) -> bool {
    match member.object {
        Some(object) => object.spec.seed.is_none(),
        None => member.claim.is_some_and(|claim| annotation(&claim.metadata, names::SEED).is_none()),
    }
}
