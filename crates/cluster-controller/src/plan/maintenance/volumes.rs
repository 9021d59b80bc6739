//! Measuring and expanding the members' volumes.

use kube::ResourceExt;
use quorate_core::{
    ConditionExt, DisruptionKind, Reason, metadata::annotation, names, pods, volumes::capacity,
};

use crate::ephemeral;
use crate::messages::Maintenance;
use crate::plan::facts::{Facts, Member, storage, volumes};
use crate::plan::step::{Activity, Step};

const RETRY_SECONDS: i64 = 300;

/// A Pod gets a volume monitor once its database has data, its etcd has exited, or it is to be defragmented.
pub fn add_volume_monitors(facts: &Facts) -> impl Iterator<Item = Step> {
    let defragmenting =
        facts.stored.disruption.as_ref().filter(|slot| slot.kind == DisruptionKind::Defragment);
    let needs_one = move |member: &&Member| {
        member.live_pod().and_then(pods::last_exit).is_some()
            || member.store().is_some_and(|store| store.size >= volumes::MONITORED_FROM)
            || defragmenting.is_some_and(|slot| slot.member == member.name())
    };
    facts.members.iter().filter(needs_one).filter_map(|member| {
        let may_try =
            volumes::monitor_refusal(facts, member).is_none_or(|(seconds, _)| seconds >= RETRY_SECONDS);
        let pod =
            member.live_pod().filter(|pod| may_try && annotation(&pod.metadata, names::SEED).is_none())?;
        let monitor = ephemeral::volume_monitor(pod, &member.record.layout, &facts.environment.agent_image)?;
        Some(Step::add_container(pod, monitor))
    })
}

/// The member controller resizes the claims. This makes the wait a step, with a deadline.
pub fn await_expansion(facts: &Facts) -> Option<Activity> {
    let size = &facts.storage.size;
    facts.members.iter().filter(|member| !storage::is_outdated(facts, member)).find_map(|member| {
        let claim =
            member.claim.filter(|claim| capacity(claim).is_some_and(|it| it.value() < size.value()))?;
        let message = Maintenance::Expanding { claim: &claim.name_any(), size: &size.0.0 };
        let activity = Activity::new(Reason::Updating, message).on(member.name());
        Some(match member.provisioned().filter(|condition| !condition.is_true()) {
            Some(refusal) => activity.adding(&refusal.message),
            None => activity,
        })
    })
}
