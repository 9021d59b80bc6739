//! The spec that a member's Broker should have.

use quorate_core::broker::{BrokerSpec, Release, Revision};
use quorate_pods::{Edition, RenderContext, broker_spec, image_of, is_on};

use super::{cluster::Facts, member::Member};
use crate::messages::SpecError;

pub fn render(facts: &Facts, member: &Member) -> Result<BrokerSpec, SpecError> {
    let render = |edition| {
        let context = RenderContext { edition, external: member.external.as_ref(), ..facts.render_context() };
        broker_spec(&context, member.pool, member.index).map_err(SpecError::Render)
    };
    let current = render(Edition::Current);
    let template = member.broker.map(|broker| &broker.spec.pod_template);
    if current.as_ref().is_ok_and(|spec| Some(&spec.pod_template) == template) && !member.is_outdated() {
        return current.and_then(|spec| check_release(facts, spec));
    }
    // Upgrading Quorate restarts no broker. The new settings come with the next change.
    let in_pod = member.pod.and_then(|pod| Revision::read(&pod.metadata));
    let running = in_pod.or_else(|| Some(member.broker?.spec.revision())).filter(|_| facts.is_formed);
    let first = running.and_then(|running| {
        render(Edition::First).ok().filter(|it| it.revision().template == running.template)
    });
    check_release(facts, first.map_or(current, Ok)?)
}

fn release(spec: &BrokerSpec) -> Option<Release> {
    Release::of_image(&image_of(&spec.pod_template)?)
}

/// Refuses a release that Redpanda would not start on the cluster's data.
fn check_release(facts: &Facts, spec: BrokerSpec) -> Result<BrokerSpec, SpecError> {
    let is_overridden = facts.spec.config.node.0.get("upgrade_override_checks").is_some_and(is_on);
    let lowest = facts.members.iter().filter_map(Member::release).min().filter(|_| !is_overridden);
    let Some((lowest, wanted)) = lowest.and_then(|lowest| Some((lowest, release(&spec)?))) else {
        return Ok(spec);
    };
    // This also allows a fourth release in one year.
    let is_next = wanted.year == lowest.year && wanted.feature == lowest.feature + 1;
    if wanted.feature_release() < lowest.feature_release() {
        Err(SpecError::Downgrades { lowest, wanted })
    } else if ![lowest.feature_release(), lowest.next_feature_release()].contains(&wanted.feature_release())
        && !is_next
    {
        Err(SpecError::SkipsRelease { lowest, wanted })
    } else {
        Ok(spec)
    }
}

/// Whether an upgraded broker keeps its template for now, although the spec has gone back to the older release.
///
/// The last old broker may have finished the upgrade unseen, and then no broker can start on the older release. So
/// one must be seen running it first.
pub fn awaits_rollback(facts: &Facts, member: &Member, wanted: &BrokerSpec) -> bool {
    let Some(own) = member.release().filter(|_| !member.is_broken()) else { return false };
    let is_older =
        |release: Option<Release>| release.is_some_and(|it| it.feature_release() < own.feature_release());
    let runs_older = |other: &Member| {
        other.answer().is_some()
            && !other.is_outdated()
            && is_older(other.broker.and_then(|it| release(&it.spec)))
    };
    let was_older = |other: &Member| is_older(other.release());
    facts.members.iter().any(was_older) && is_older(release(wanted)) && !facts.members.iter().any(runs_older)
}
