//! The progress of an agent's Pod.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::{
    Reason, metadata::is_terminating, pods, snapshot::EtcdSnapshotStatus, snapshot::RestorePoint,
};

use crate::agent::{Report, Saved};
use crate::agent_pod::CONTAINER;
use crate::time::{after, until};

/// How long a snapshot waits for its cluster, and a Pod for its image, claim and Secret.
pub const START_DEADLINE: Duration = Duration::from_secs(600);

pub enum Progress {
    /// A message, and the time left until it counts as failed.
    Starting(String, Duration),
    Running,
    Saved(Saved),
    Verified(RestorePoint),
    Removed,
    Failed(FailedAttempt),
}

pub struct FailedAttempt {
    pub reason: Reason,
    pub message: String,
    /// Another attempt could succeed.
    pub is_retryable: bool,
}

impl FailedAttempt {
    pub fn of_pod(message: String) -> Self {
        Self { reason: Reason::PodFailing, message, is_retryable: true }
    }
}

/// Reads the container's state, because an injected sidecar can keep the Pod running for ever.
pub fn of(pod: &Pod, now: Timestamp) -> Progress {
    let (name, status) = (pod.name_any(), pod.status.as_ref());
    let failed = |what: String| Progress::Failed(FailedAttempt::of_pod(format!("The Pod {name} {what}")));
    let container =
        status.and_then(|it| it.container_statuses.as_ref()?.iter().find(|it| it.name == CONTAINER));
    let state = container.and_then(|container| container.state.clone()).unwrap_or_default();
    // One that is restarted spends most of its time waiting for that.
    let last_exit =
        container.filter(|_| state.waiting.is_some()).and_then(|it| it.last_state.clone()?.terminated);
    if let Some(exit) = state.terminated.or(last_exit) {
        let why = exit.reason.as_deref().unwrap_or("Error");
        return match serde_json::from_str(&exit.message.unwrap_or_default()) {
            Ok(Report::Saved(saved)) => Progress::Saved(saved),
            Ok(Report::Verified(point)) => Progress::Verified(point),
            Ok(Report::Done) => Progress::Removed,
            Ok(Report::Failed(fault)) => Progress::Failed(FailedAttempt {
                reason: fault.cause.reason(),
                message: fault.message,
                is_retryable: fault.cause.is_retryable(),
            }),
            Err(_) => failed(format!("exited with code {} ({why}) and no report", exit.exit_code)),
        };
    }
    if pods::has_ended(pod) {
        let why = status.and_then(|it| it.message.as_deref()).unwrap_or("no cause is given");
        return failed(format!("ended: {why}"));
    }
    // On a node that is gone, it would never report.
    if is_terminating(&pod.metadata) {
        return failed("was deleted".into());
    }
    if state.running.is_some() {
        return Progress::Running;
    }
    let installers = status.into_iter().flat_map(|it| it.init_container_statuses.iter().flatten());
    let unpulled = installers.chain(container).find(|container| pods::cannot_pull(container));
    let why = match (unpulled, state.waiting.and_then(|waiting| waiting.message), pods::unscheduled(pod)) {
        (Some(container), ..) => format!("cannot pull the image {}", container.image),
        (_, Some(message), _) => format!("cannot start: {message}"),
        (_, _, Some(condition)) => {
            format!("is unschedulable: {}", condition.message.as_deref().unwrap_or_default())
        }
        _ => "is starting".into(),
    };
    let message = format!("The Pod {name} {why}");
    match until(after(pod.creation_timestamp().map_or(now, |time| time.0), START_DEADLINE), now) {
        Some(left) => Progress::Starting(message, left),
        None => Progress::Failed(FailedAttempt { reason: Reason::PodPending, message, is_retryable: false }),
    }
}

/// The attempt that is under way, or comes next.
pub fn attempt(status: &EtcdSnapshotStatus) -> u32 {
    status.attempt.map_or(1, |last| last.saturating_add(status.retry_at.is_some().into()))
}
