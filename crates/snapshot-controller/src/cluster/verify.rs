//! `spec.backup.verify`: `BackupVerified` and the next step, as a pure function.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::{ConditionExt, EtcdCluster, Reason, Truth, Verdict, find_condition};
use quorate_core::{ConditionType::BackupVerified, snapshot::Verification};
use quorate_lifecycle::Schedule;

use super::pods::{HASH, verified_hash};
use crate::progress::{self, FailedAttempt, Progress};
use crate::schedule::is_recovering;
use crate::time::{after, until};

/// A failure is tried again after this long. Each try downloads the whole backup.
const RETRY: Duration = Duration::from_secs(900);
const QUEUE_CHECK: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Step {
    Start,
    DeletePod(Arc<Pod>),
}

#[derive(Debug, Default)]
pub struct Plan {
    pub condition: Option<Condition>,
    pub verification: Option<Verification>,
    pub step: Option<Step>,
    pub again_in: Option<Duration>,
}

pub struct Observed<'a> {
    pub cluster: &'a EtcdCluster,
    pub pods: &'a [Arc<Pod>],
    /// The destination has something to restore.
    pub has_backup: bool,
    /// As many verifications are running, in all clusters, as may.
    pub is_at_limit: &'a dyn Fn() -> bool,
    /// Why its Pod could not be created.
    pub failure: Option<(Reason, &'a str)>,
    pub now: Timestamp,
}

/// A Pod is deleted only once its result is stored.
pub fn plan(seen: &Observed) -> Plan {
    let (cluster, now) = (seen.cluster, seen.now);
    let delete = |pod: &Arc<Pod>| (!is_terminating(&pod.metadata)).then(|| Step::DeletePod(pod.clone()));
    let spec = cluster.spec.backup.as_ref().and_then(|backup| Some((backup, backup.verify.as_ref()?)));
    let Some((backup, verify)) = spec else {
        return Plan { step: seen.pods.iter().find_map(delete), ..Plan::default() };
    };
    let (hash, status) = (verified_hash(backup, verify), cluster.status.as_ref());
    let (conditions, generation) = (status.map_or(&[][..], |it| &it.conditions), cluster.metadata.generation);
    let says = |truth, reason, message: String| {
        Some(Verdict::new(truth, reason, message).stamp(BackupVerified, conditions, generation, now))
    };
    let last = status.and_then(|it| it.backup.as_ref()?.verification.clone()).filter(|it| it.hash == hash);
    // The last result stands until there is another.
    let is_result = |it: &&Condition| {
        last.is_some() && !it.has_reason(Reason::ScheduleInvalid) && !it.has_reason(Reason::NotVerifiedYet)
    };
    let result = find_condition(conditions, BackupVerified).filter(is_result);
    let or_pending = |why: &str| match result {
        Some(result) => Some(Condition { observed_generation: generation, ..result.clone() }),
        None => says(Truth::Unknown, Reason::NotVerifiedYet, why.into()),
    };
    let mut plan = Plan { verification: last.clone(), ..Plan::default() };

    if let Some(pod) = seen.pods.first() {
        let started_at = pod.creation_timestamp().unwrap_or(Time(now));
        let running = format!("The Pod {} is restoring the backup", pod.name_any());
        let is_done = last.as_ref().is_some_and(|last| last.started_at >= started_at);
        if is_done || is_terminating(&pod.metadata) || annotation(&pod.metadata, HASH) != Some(&hash) {
            return Plan { condition: or_pending(&running), step: delete(pod), ..plan };
        }
        let condition = match progress::of(pod, now) {
            Progress::Verified(point) => says(
                Truth::True,
                Reason::Verified,
                format!("The backup was restored to {point}, and etcd served it"),
            ),
            Progress::Failed(FailedAttempt { reason, message, .. }) => says(Truth::False, reason, message),
            Progress::Starting(message, left) => {
                return Plan { condition: or_pending(&message), again_in: Some(left), ..plan };
            }
            Progress::Running => return Plan { condition: or_pending(&running), ..plan },
            Progress::Saved(_) | Progress::Removed => {
                says(Truth::False, Reason::PodFailing, "The agent verified nothing".into())
            }
        };
        return Plan { condition, verification: Some(Verification { started_at, hash }), ..plan };
    }

    let schedule = match Schedule::parse(verify.schedule.as_deref().unwrap_or("@daily"), None, now) {
        Ok(schedule) => schedule,
        Err(why) => {
            let message = format!("spec.backup.verify.schedule cannot be used: {why}");
            return Plan { condition: says(Truth::False, Reason::ScheduleInvalid, message), ..plan };
        }
    };
    let due = last.as_ref().zip(result).map_or(now, |(last, result)| {
        let (started, has_passed) = (last.started_at.0, result.has_reason(Reason::Verified));
        schedule.after(started).min(if has_passed { Timestamp::MAX } else { after(started, RETRY) })
    });
    (plan.condition, plan.again_in) = (or_pending("Its Pod is being created"), until(due, now));
    if !seen.has_backup || is_recovering(cluster) || is_terminating(&cluster.metadata) {
        plan.condition = or_pending("It is verified once there is a backup, and no recovery is under way");
    } else if due <= now && (seen.is_at_limit)() {
        (plan.condition, plan.again_in) =
            (or_pending("Waiting for other clusters' verifications"), Some(QUEUE_CHECK));
    } else if due <= now {
        plan.step = Some(Step::Start);
        if let Some((reason, message)) = seen.failure {
            plan.condition = says(Truth::False, reason, format!("Its Pod cannot be created: {message}"));
            plan.verification = None;
        }
    }
    plan
}
