//! `spec.backup.verify`: `BackupVerified` and the next step, as a pure function.

use std::{sync::Arc, time::Duration};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::metadata::is_terminating;
use quorate_core::{
    ConditionType::BackupVerified, EtcdCluster, Reason, Truth, Verdict, find_condition, truth_of,
};
use quorate_lifecycle::Schedule;

use crate::progress::{self, FailedAttempt, Progress};
use crate::schedule::is_recovering;
use crate::time::{after, until};

/// A failure is tried again after this long, or once the spec changes. Each try downloads the whole backup.
const RETRY: Duration = Duration::from_secs(3600);
const QUEUE_CHECK: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Step {
    Start,
    DeletePod(Arc<Pod>),
}

#[derive(Debug, Default)]
pub struct Plan {
    pub condition: Option<Condition>,
    pub verified_at: Option<Time>,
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
    let Some(verify) = cluster.spec.backup.as_ref().and_then(|backup| backup.verify.as_ref()) else {
        return Plan { step: seen.pods.iter().find_map(delete), ..Plan::default() };
    };
    let (conditions, generation) =
        (cluster.status.as_ref().map_or(&[][..], |it| &it.conditions), cluster.metadata.generation);
    let says = |truth, reason, message: String| {
        Some(Verdict::new(truth, reason, message).stamp(BackupVerified, conditions, generation, now))
    };
    let verified_at = cluster.status.as_ref().and_then(|status| status.backup.as_ref()?.verified_at.clone());
    let (truth, last) =
        (truth_of(conditions, BackupVerified), find_condition(conditions, BackupVerified).cloned());
    // A failure keeps the generation that it was for, which shows whether the spec has changed since.
    let is_outdated =
        truth == Truth::False && last.as_ref().is_some_and(|it| it.observed_generation != generation);
    let or_pending = |why: &str| match last.clone() {
        Some(last) if truth == Truth::False => Some(last),
        Some(last) if truth == Truth::True => Some(Condition { observed_generation: generation, ..last }),
        _ => says(Truth::Unknown, Reason::NotVerifiedYet, why.into()),
    };
    let mut plan = Plan { verified_at: verified_at.clone(), ..Plan::default() };

    if let Some(pod) = seen.pods.first() {
        let (started, running) =
            (pod.creation_timestamp(), format!("The Pod {} is restoring the backup", pod.name_any()));
        if is_terminating(&pod.metadata) || verified_at >= started {
            return Plan { condition: or_pending(&running), step: delete(pod), ..plan };
        }
        let result = match progress::of(pod, now) {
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
        return Plan { condition: result, verified_at: started, ..plan };
    }

    let schedule = match Schedule::parse(verify.schedule.as_deref().unwrap_or("@daily"), None, now) {
        Ok(schedule) => schedule,
        Err(why) => {
            let message = format!("spec.backup.verify.schedule cannot be used: {why}");
            return Plan { condition: says(Truth::False, Reason::ScheduleInvalid, message), ..plan };
        }
    };
    let due = verified_at.filter(|_| !is_outdated).map_or(now, |Time(last)| {
        schedule.after(last).min(if truth == Truth::True { Timestamp::MAX } else { after(last, RETRY) })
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
            // It has not run for this generation, so it stays due.
            let refused = says(Truth::False, reason, format!("Its Pod cannot be created: {message}"));
            plan.condition = refused.map(|it| Condition { observed_generation: None, ..it });
        }
    }
    plan
}
