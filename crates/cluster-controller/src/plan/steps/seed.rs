//! Preparing and starting the first member of a restore or a recovery.

use k8s_openapi::api::core::v1::Pod;
use quorate_core::metadata::is_terminating;
use quorate_core::recovery::Seed;
use quorate_core::{ConditionExt, EtcdMember, Intent, Reason, Record, Write, named, pods};
use quorate_pki::Login;

use super::{in_place, members};
use crate::messages::{Auth, FirstMember};
use crate::plan::facts::{Facts, Member, provisioned};
use crate::plan::step::{Activity, Step, refused};

const RETRY_SECONDS: i64 = 10;
/// Somebody may still replace a bad file, but each attempt downloads all of it.
const RETRY_INVALID_SECONDS: i64 = 120;
/// More writes than a member that does not answer can be ahead by.
const CLOCK_BEHIND_MARGIN: i64 = 1_000_000_000;

/// Has the member controller prepare the volume. `None` once it is prepared.
pub fn prepare(facts: &Facts, record: &Record, seed: &Seed, activity: Activity) -> Option<Activity> {
    let template = match &facts.target {
        Ok(template) => template,
        Err(refusal) => return Some(refused(refusal)),
    };
    let object = named(&facts.objects.members, &record.member);
    let mut seed = seed.clone();
    seed.agent_pod_template = facts.spec.agent_pod_template.to_text();
    if seed.snapshot.is_some() {
        let chosen = object.and_then(|object| object.spec.seed.as_ref()?.revision);
        seed.revision = Some(chosen.unwrap_or_else(|| first_revision(facts)));
        seed.root_secret = facts.spec.wants_auth().then(|| facts.spec.root_secret(facts.name));
    }
    let configure = |object: &mut EtcdMember| {
        let spec = &mut object.spec;
        (spec.seed, spec.intent) = (Some(seed), Intent::Run);
        spec.identity.clone_from(&record.identity);
        spec.template.clone_from(template);
        // The volume may be too small for the snapshot, or too full for the survivor.
        spec.storage.size = facts.storage.size.clone();
    };
    let Some(object) = object else {
        let mut object = facts.new_member(record, template);
        configure(&mut object);
        return Some(activity.doing([Step::create(object)]));
    };
    if let Some(write) = Write::update(object, configure) {
        return Some(activity.doing([Step::Member(write)]));
    }
    let Some(condition) = provisioned(object) else {
        return Some(activity.adding(FirstMember::MemberController));
    };
    if condition.has_reason(Reason::Seeded) {
        return None;
    }
    let failure =
        condition.reason().filter(|it| matches!(it, Reason::SnapshotInvalid | Reason::RestoreFailed));
    let pause = if failure == Some(Reason::SnapshotInvalid) { RETRY_INVALID_SECONDS } else { RETRY_SECONDS };
    let pod = named(&facts.objects.pods, &record.layout.pod_name);
    let ended = pod.filter(|pod| pods::has_finished(pod) && !is_terminating(&pod.metadata));
    let retry = ended.filter(|pod| seconds_since_end(facts, pod) >= pause);
    let activity = activity.adding(&condition.message).doing(retry.map(Step::stop));
    Some(match failure {
        Some(reason) => activity.blocked_by(reason),
        None => activity,
    })
}

/// A revision above any that this cluster or an earlier one has served: the time in microseconds. No etcd takes a
/// million writes a second, so this needs no record that a disaster could destroy.
pub fn first_revision(facts: &Facts) -> i64 {
    let (now, seen) = (facts.now.as_microsecond(), facts.members.iter().filter_map(Member::revision).max());
    seen.filter(|seen| *seen >= now).map_or(now, |seen| seen.saturating_add(CLOCK_BEHIND_MARGIN))
}

fn seconds_since_end(facts: &Facts, pod: &Pod) -> i64 {
    let ends =
        pods::containers(pod).filter_map(|it| it.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref());
    ends.chain(&pod.metadata.creation_timestamp).map(|time| facts.seconds_since(time.0)).min().unwrap_or(0)
}

/// Starts the member on its prepared volume. `None` once it serves.
pub fn start(facts: &Facts, member: &Member, activity: Activity) -> Option<Activity> {
    if member.object.is_none() {
        return Some(activity.doing(members::recreate(facts, member)));
    }
    // These remove the member's seed, and record its ID once it has one.
    let steps = in_place::steps(facts);
    if !steps.is_empty() {
        return Some(activity.doing(steps));
    }
    if member.is_serving() && facts.cluster_id().is_some() {
        return None;
    }
    let may_sign_in =
        !facts.security.passwords.is_empty() && !matches!(facts.results.login, Login::Rejected { .. });
    // It has no clients yet, and the new template may be what lets Quorate in.
    Some(if facts.is_outdated(member) && !facts.security.lacks_certificates {
        activity.when_fresh(facts.freshness, members::apply_template(facts, member))
    } else if !facts.is_locked_out() {
        activity.adding(member.problem())
    } else if may_sign_in {
        activity.adding(Auth::SigningIn)
    } else {
        Activity::blocked(Reason::AuthRequired, FirstMember::NeedsPassword)
    })
}
