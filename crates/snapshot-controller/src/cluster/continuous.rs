//! The continuous backup's part of status, as a pure function.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::snapshot::{Backup, Continuous, RestorableRange as Range, RestorePoint};
use quorate_core::{EtcdCluster, Reason, Truth, Verdict, metadata::is_terminating, names::VOLUME_PORT};

use super::pods::{destination, folder, wants_follower};
use crate::agent::{backup::layout::falls_short, continuous::BackupReport};
use crate::progress::{self, FailedAttempt, Progress};
use crate::time::{after, until};

/// How much more than `interval` the backup may be behind. An election, or a new agent, takes less.
const GRACE: Duration = Duration::from_secs(30);
/// How often the end of the last range is written while the backup keeps up.
const STATUS_PERIOD: Duration = Duration::from_secs(60);

/// What the controller has learnt from the agent.
#[derive(Clone, Debug, Default)]
pub struct Heard {
    pub answer: Answer,
    /// When the backup last had every change, by the controller's clock. It outlasts an agent.
    pub backed_up_at: Option<Timestamp>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Answer {
    #[default]
    NotAsked,
    None,
    Report(BackupReport),
}

#[derive(Debug)]
pub struct Status {
    pub verdict: Verdict,
    pub ranges: Vec<Range>,
    pub missing_up_to: Option<RestorePoint>,
    pub backed_up_at: Option<Timestamp>,
    pub again_in: Option<Duration>,
}

pub struct Observed<'a> {
    pub cluster: &'a EtcdCluster,
    pub agents: &'a [Arc<Pod>],
    pub heard: &'a Heard,
    /// Why the agent's Pod could not be created or changed.
    pub failure: Option<(Reason, &'a str)>,
    pub now: Timestamp,
}

pub fn status(seen: &Observed, backup: &Backup, continuous: &Continuous) -> Status {
    let (cluster, now, folder) = (seen.cluster, seen.now, folder(seen.cluster, backup));
    let stored = cluster.status.as_ref().and_then(|status| status.backup.as_ref());
    let reached = stored.and_then(|it| it.reached_in(&backup.destination, &cluster.metadata));
    let stored = stored.filter(|it| it.folder.as_ref() == Some(&folder)).map_or(&[][..], |it| &it.ranges);
    let report = if let Answer::Report(report) = &seen.heard.answer { Some(report) } else { None };
    let mut ranges = report.and_then(|report| report.ranges.clone()).unwrap_or_else(|| stored.to_vec());
    // A new agent does not know for how long the cluster had been idle.
    if let Some((last, before)) =
        ranges.last_mut().zip(stored.last()).filter(|(new, old)| new.to.revision == old.to.revision)
    {
        last.to = last.to.max(before.to);
    }

    let (interval, end) = (continuous.interval(), ranges.last().map(|range| range.to));
    // A recovery must not take a shorter history for the whole.
    let missing_up_to = reached.filter(|reached| end.is_none_or(|end| falls_short(end, *reached)));
    // Until the agent has been asked, the end is the one in status, which is written only now and then.
    let unwritten = if is_about_to_hear(seen) { STATUS_PERIOD } else { Duration::ZERO };
    let current_until = seen.heard.backed_up_at.or(end.map(|end| after(end.time, unwritten)));
    let time_left =
        current_until.filter(|_| end.is_some()).and_then(|time| until(after(time, interval + GRACE), now));
    let fault = report.and_then(|report| report.fault.as_ref());
    let is_stuck = fault.is_some_and(|fault| !fault.cause.is_retryable());
    let has = end.map_or("Nothing can be restored from the continuous backup yet".into(), |end| {
        format!("The continuous backup has every change up to {end}")
    });
    let verdict = if cluster.spec.replicas == 0 {
        Verdict::new(Truth::Unknown, Reason::Dormant, format!("{has}. It does not run at zero replicas"))
    } else if let Some(point) = missing_up_to {
        Verdict::new(
            Truth::False,
            Reason::SnapshotInvalid,
            format!("{has}. It had reached {point}, but files are missing"),
        )
    } else if time_left.is_some() && !is_stuck {
        let note = match report.and_then(|report| report.warning.as_ref()) {
            Some(warning) => format!(". Warning: {}", warning.message),
            None if backup.retention.is_none() => ", and with no retention they are kept for ever".into(),
            None => String::new(),
        };
        Verdict::new(
            Truth::True,
            Reason::BackupCurrent,
            format!("Changes are stored every {}s in {folder}{note}", interval.as_secs()),
        )
    } else if end.is_some() && is_about_to_hear(seen) {
        Verdict::new(
            Truth::Unknown,
            Reason::BackupStarting,
            format!("{has}. Waiting for the agent's current report"),
        )
    } else {
        let (reason, why) = obstacle(seen, backup);
        let behind = if end.is_some() { Reason::BackupLagging } else { Reason::BackupStarting };
        Verdict::new(Truth::False, reason.unwrap_or(behind), format!("{has}. {why}"))
    };

    // Only the end moves all the time. It is written at once whenever it may be needed for a recovery.
    let is_healthy = verdict.truth == Truth::True && fault.is_none() && report.is_some();
    if let Some(((last, earlier), (before, stored_earlier))) = ranges.split_last().zip(stored.split_last())
        && is_healthy
        && (last.from, earlier) == (before.from, stored_earlier)
        && (before.to.time..after(before.to.time, STATUS_PERIOD)).contains(&last.to.time)
    {
        ranges = stored.to_vec();
    }
    let backed_up_at = seen.heard.backed_up_at.filter(|_| end.is_some()).or(end.map(|end| end.time));
    Status { verdict, ranges, missing_up_to, backed_up_at, again_in: time_left }
}

/// The controller has just started. The agent may have gone on all the while that it was down.
fn is_about_to_hear(seen: &Observed) -> bool {
    let has_agent = seen.agents.iter().any(|pod| destination(pod).is_some());
    has_agent && seen.heard.answer == Answer::NotAsked && seen.heard.backed_up_at.is_none()
}

/// Why the backup does not advance, with a reason if there is a more exact one than that it is behind.
fn obstacle(seen: &Observed, backup: &Backup) -> (Option<Reason>, String) {
    let Some(pod) = seen.agents.iter().find(|pod| !is_terminating(&pod.metadata)) else {
        return match seen.failure {
            Some((reason, message)) => (Some(reason), format!("Its Pod cannot be created: {message}")),
            None if wants_follower(seen.cluster, backup) => (None, "Its Pod is being created".into()),
            None => (None, "It runs once the cluster has formed, or has been recovered".into()),
        };
    };
    match (&seen.heard.answer, progress::of(pod, seen.now)) {
        (Answer::Report(BackupReport { fault: Some(fault), .. }), _) => {
            let is_exact = fault.cause != crate::agent::Cause::Interrupted;
            (is_exact.then(|| fault.cause.reason()), fault.message.clone())
        }
        (Answer::Report(_), _) => (None, "The agent is taking a snapshot, or catching up".into()),
        (_, Progress::Failed(FailedAttempt { reason, message, .. })) => (Some(reason), message),
        (_, Progress::Starting(message, _)) => (None, message),
        _ => {
            let name = pod.name_any();
            (None, format!("The Pod {name} does not answer the snapshot controller on port {VOLUME_PORT}"))
        }
    }
}
