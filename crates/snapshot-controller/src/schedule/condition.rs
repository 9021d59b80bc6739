//! The schedule's part of `BackedUp`. It gives times rather than ages, so that it is written only when something happens.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::snapshot::{EtcdSnapshot, SnapshotPhase as Phase};
use quorate_core::{ConditionType, Reason, Truth, Verdict, find_condition};
use quorate_lifecycle::Schedule;

use super::history::{History, found_no_room, is_for, is_recovering, is_under_way, phase};
use crate::time::{after, until};

/// A snapshot is late once the next one is due, but the grace period stays within these bounds.
const MIN_GRACE: Duration = Duration::from_secs(60);
const MAX_GRACE: Duration = Duration::from_secs(15 * 60);

/// Also returns when the condition will change if nothing else happens.
pub fn backed_up(
    history: &History,
    schedule: &Result<Schedule, String>,
    failure: Option<(Reason, &str)>,
    now: Timestamp,
) -> (Verdict, Option<Timestamp>) {
    let good = history.last_good();
    let last = match good {
        Some((snapshot, time)) => format!("The last good snapshot, {}, is from {time}", snapshot.name_any()),
        None => "There is no good snapshot of this cluster".into(),
    };
    let no = |reason, what: String| (Verdict::new(Truth::False, reason, format!("{last}. {what}")), None);
    let schedule = match schedule {
        Ok(schedule) => schedule,
        Err(why) => {
            return no(Reason::ScheduleInvalid, format!("spec.backup.schedule cannot be used: {why}"));
        }
    };
    if history.is_dormant() {
        let message = format!("{last}. None is taken at zero replicas");
        return (Verdict::new(Truth::Unknown, Reason::Dormant, message), None);
    }

    let ended = |it: &&EtcdSnapshot| matches!(phase(it), Phase::Complete | Phase::Failed);
    let is_later = |it: &&EtcdSnapshot| {
        let finished = it.status.as_ref().and_then(|status| status.finished_at.as_ref());
        good.is_none_or(|(_, time)| finished.is_some_and(|finished| finished.0 > time))
    };
    if let Some(snapshot) = history.series().find(ended).filter(is_later) {
        let without_quorum = snapshot.status.iter().flat_map(|it| &it.artifact).any(|it| it.without_quorum);
        if phase(snapshot) == Phase::Failed {
            let failed = quote(snapshot, "failed");
            let advice = if found_no_room(snapshot) {
                "Add space or keep fewer, because it needs room for one more than it keeps. Then delete it"
            } else {
                "Delete it"
            };
            return no(Reason::SnapshotFailed, format!("{failed}. {advice} to try again now"));
        } else if without_quorum {
            return no(Reason::TakenWithoutQuorum, quote(snapshot, "may be stale"));
        }
    }

    let obstacle = match (history.series().find(|it| is_under_way(it)), failure) {
        (Some(snapshot), _) => quote(snapshot, "is under way"),
        (None, Some((_, message))) => format!("The schedule is blocked: {message}"),
        _ if history.id.is_none() => "The first is taken once the cluster has formed".into(),
        _ if is_recovering(history.cluster) => "None is taken during a recovery".into(),
        _ => format!("The next is due at {}", schedule.next),
    };
    let Some((snapshot, time)) = good else { return no(Reason::NoSnapshotYet, obstacle) };
    // The API server's clock may be behind ours.
    let due = if is_for(snapshot, schedule.last) { schedule.next } else { schedule.after(time) };
    let late = after(due, until(schedule.after(due), due).unwrap_or_default().clamp(MIN_GRACE, MAX_GRACE));
    if now >= late {
        return no(Reason::SnapshotOverdue, format!("Another was due at {due}. {obstacle}"));
    }
    let blocked =
        failure.map(|(_, message)| format!(". The schedule is blocked: {message}")).unwrap_or_default();
    let message = format!("{last}. The next is due at {due}{blocked}");
    (Verdict::new(Truth::True, Reason::SnapshotTaken, message), Some(late))
}

fn quote(snapshot: &EtcdSnapshot, what: &str) -> String {
    let ready =
        snapshot.status.as_ref().and_then(|status| find_condition(&status.conditions, ConditionType::Ready));
    let why = ready.map(|ready| format!(": {}", ready.message)).unwrap_or_default();
    format!("The EtcdSnapshot {} {what}{why}", snapshot.name_any())
}
