//! The `BackedUp` condition. It gives times rather than ages, so that it is written only when something happens.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::{
    ConditionType, Reason, Truth, Verdict, find_condition,
    snapshot::{EtcdSnapshot, SnapshotPhase as Phase},
};

use super::{
    cron::Schedule,
    plan::{View, is_under_way, phase},
};
use crate::{after, until};

/// A snapshot has until the one after it is due, within these bounds, before it is late.
const LEAST_GRACE: Duration = Duration::from_secs(60);
const MOST_GRACE: Duration = Duration::from_secs(15 * 60);

/// Also returns when time alone will change it.
pub fn backed_up(
    view: &View,
    schedule: &Result<Schedule, String>,
    failure: Option<(Reason, &str)>,
    now: Timestamp,
) -> (Verdict, Option<Timestamp>) {
    let good = view.last_good();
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
    if view.is_dormant() {
        return (
            Verdict::new(Truth::Unknown, Reason::Dormant, format!("{last}. None is taken at zero replicas")),
            None,
        );
    }

    let ended = |it: &&EtcdSnapshot| matches!(phase(it), Phase::Complete | Phase::Failed);
    let is_later = |it: &&EtcdSnapshot| {
        let finished = it.status.as_ref().and_then(|status| status.finished_at.as_ref());
        good.is_none_or(|(_, time)| finished.is_some_and(|finished| finished.0 > time))
    };
    if let Some(snapshot) = view.series().find(ended).filter(is_later) {
        let without_quorum = snapshot.status.iter().flat_map(|it| &it.artifact).any(|it| it.without_quorum);
        if phase(snapshot) == Phase::Failed {
            return no(
                Reason::SnapshotFailed,
                format!("{}. Delete it to try again now", quote(snapshot, "failed")),
            );
        } else if without_quorum {
            return no(Reason::TakenWithoutQuorum, quote(snapshot, "may be stale"));
        }
    }

    let obstacle = match (view.series().find(|it| is_under_way(it)), failure) {
        (Some(snapshot), _) => quote(snapshot, "is under way"),
        (None, Some((_, message))) => format!("The schedule is held up: {message}"),
        _ if view.id.is_none() => "The first is taken once the cluster has formed".into(),
        _ if super::plan::is_recovering(view.cluster) => "None is taken during a recovery".into(),
        _ => format!("The next is due at {}", schedule.next),
    };
    let Some((snapshot, time)) = good else { return no(Reason::NoSnapshotYet, obstacle) };
    // The API server's clock may be behind ours.
    let due =
        if snapshot.name_any() == view.name(schedule.last) { schedule.next } else { schedule.after(time) };
    let late = after(due, until(schedule.after(due), due).unwrap_or_default().clamp(LEAST_GRACE, MOST_GRACE));
    if now >= late {
        return no(Reason::SnapshotOverdue, format!("Another was due at {due}. {obstacle}"));
    }
    let held_up =
        failure.map(|(_, message)| format!(". The schedule is held up: {message}")).unwrap_or_default();
    let message = format!("{last}. The next is due at {due}{held_up}");
    (Verdict::new(Truth::True, Reason::SnapshotTaken, message), Some(late))
}

pub fn is_alarming(verdict: &Verdict) -> bool {
    verdict.truth == Truth::False && verdict.reason != Reason::NoSnapshotYet
}

fn quote(snapshot: &EtcdSnapshot, what: &str) -> String {
    let ready =
        snapshot.status.as_ref().and_then(|status| find_condition(&status.conditions, ConditionType::Ready));
    let why = ready.map(|ready| format!(": {}", ready.message)).unwrap_or_default();
    format!("The EtcdSnapshot {} {what}{why}", snapshot.name_any())
}
