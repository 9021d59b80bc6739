//! How the preparation of a member's volume is going.

use k8s_openapi::api::core::v1::{ContainerStatus, Pod};
use quorate_core::{
    ConditionExt, ConditionType, EtcdMember, Reason, Truth, Verdict, find_condition, pods, recovery::Seed,
    snapshot::Location,
};

use super::diagnose;

pub fn done() -> Verdict {
    Verdict::new(Truth::False, Reason::Seeded, "The volume is prepared")
}

/// `usual` is the condition that any other Pod would get.
pub fn verdict(member: &EtcdMember, seed: &Seed, pod: Option<&Pod>, usual: Verdict) -> Verdict {
    let no = |reason, message: String| Verdict::new(Truth::False, reason, message);
    let has_succeeded =
        |pod: &Pod| pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Succeeded"));
    let runs_once = seed.snapshot.is_some() || seed.revision.is_some();
    if pod.is_some_and(|pod| if runs_once { has_succeeded(pod) } else { pods::is_ready(pod) }) {
        return done();
    }
    if let Some((reason, message)) = pod.and_then(|pod| pods::containers(pod).find_map(failure)) {
        return no(reason, message);
    }
    // A failure stays in status during a retry, or it would show only between attempts.
    let status = member.status.as_ref().filter(|it| it.observed_generation == member.metadata.generation);
    let last = status.and_then(|status| find_condition(&status.conditions, ConditionType::Provisioned));
    for reason in [Reason::SnapshotInvalid, Reason::RestoreFailed] {
        if let Some(last) = last.filter(|last| last.has_reason(reason)) {
            return no(reason, last.message.clone());
        }
    }
    // A restore's container has ended a moment before its Pod says so.
    let has_restored = runs_once && pod.and_then(pods::last_exit).is_some();
    if usual.truth == Truth::True || has_restored {
        return no(Reason::Seeding, "Preparing the volume".into());
    }
    usual
}

fn failure(container: &ContainerStatus) -> Option<(Reason, String)> {
    if pods::cannot_pull(container) {
        return Some((Reason::RestoreFailed, format!("Cannot pull the image {}", container.image)));
    }
    let state = container.state.as_ref()?;
    if let Some(waiting) = state.waiting.as_ref().filter(|waiting| waiting.reason.is_some()) {
        return Some((Reason::RestoreFailed, waiting.message.clone()?));
    }
    let exit = state.terminated.as_ref().filter(|exit| exit.exit_code != 0)?;
    let log = exit.message.as_deref().unwrap_or_default();
    let last_line = || log.lines().rev().find(|line| !line.trim().is_empty()).map(Into::into);
    let words = diagnose::exit_cause(log).or_else(last_line).or(exit.reason.clone());
    let is_invalid = container.name == "fetch" && exit.exit_code == Location::EXIT_INVALID;
    Some((
        if is_invalid { Reason::SnapshotInvalid } else { Reason::RestoreFailed },
        words.unwrap_or_default(),
    ))
}
