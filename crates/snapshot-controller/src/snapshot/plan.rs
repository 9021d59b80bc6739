//! A snapshot's status and next step, as a pure function.
//!
//! Steps follow from the status that is stored, never from the one being computed. So a Pod is deleted only
//! once its outcome is stored, and a crash at any point loses nothing.

use std::{sync::Arc, time::Duration};

use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::snapshot::{Artifact, EtcdSnapshot, EtcdSnapshotStatus};
use quorate_core::snapshot::{Location, PRUNE, SnapshotPhase as Phase};
use quorate_core::{ConditionType, Notice, Reason, Truth, Verdict, Write, reason_of};

use super::{names, queue::Permit, record};
use crate::agent::Saved;
use crate::progress::{self, FailedAttempt, Progress, START_DEADLINE, attempt};
use crate::time::{after, until};

/// The delay after each failed attempt. There are four attempts in all.
const RETRY_DELAYS: [Duration; 3] =
    [Duration::from_secs(2), Duration::from_secs(10), Duration::from_secs(30)];
const REMOVAL_RETRY_DELAY: Duration = Duration::from_secs(120);

#[derive(Debug, PartialEq)]
pub enum Step {
    /// Start this attempt.
    Save(u32),
    /// Store its record, and the annotations that stop GitOps tools from pruning it.
    Annotate(Write<EtcdSnapshot>),
    Remove(Box<Location>),
    DeletePod(Arc<Pod>),
    DeleteSnapshot,
}

#[derive(Debug)]
pub struct Plan {
    pub status: EtcdSnapshotStatus,
    pub step: Option<Step>,
    pub notice: Option<Notice>,
    pub again_in: Option<Duration>,
}

pub fn is_marked(snapshot: &EtcdSnapshot) -> bool {
    annotation(&snapshot.metadata, PRUNE) == Some("true")
}

/// `failure` is why the last step could not be taken.
pub fn plan(
    snapshot: &EtcdSnapshot,
    agents: &[Arc<Pod>],
    permit: Permit,
    failure: Option<(Reason, &str)>,
    now: Timestamp,
) -> Plan {
    let status = snapshot.status.clone().unwrap_or_default();
    let (phase, attempt) = (status.phase, attempt(&status));
    let is_restored = record::is_restored(snapshot);
    let wanted = match phase {
        Phase::Pending | Phase::Started if is_restored => None,
        Phase::Pending | Phase::Started => Some(names::save_pod(snapshot, attempt)),
        Phase::Pruning => Some(names::prune_pod(snapshot)),
        Phase::Complete | Phase::Failed => None,
    };
    let (current, finished): (Vec<_>, Vec<_>) = agents.iter().partition(|pod| pod.metadata.name == wanted);
    let plan = Plan { status, step: None, notice: None, again_in: None };
    let mut planner = Planner { snapshot, permit, failure, now, plan };
    match phase {
        Phase::Pending | Phase::Started if is_restored => planner.restore_status(),
        Phase::Pending | Phase::Started => planner.save(attempt, current.first().copied()),
        Phase::Pruning => planner.prune(current.first().copied()),
        Phase::Complete | Phase::Failed if is_marked(snapshot) => planner.begin_pruning(),
        Phase::Complete | Phase::Failed => {}
    }
    // The record comes before the first Pod, so that no backup has a snapshot under way without one.
    if let Some(write) = Write::update(snapshot, record::update).filter(|_| phase != Phase::Pruning) {
        planner.plan.step = Some(Step::Annotate(write));
    }
    if let Some(pod) = finished.into_iter().find(|pod| !is_terminating(&pod.metadata)) {
        planner.plan.step = Some(Step::DeletePod(pod.clone()));
    }
    planner.plan.step.take_if(|_| is_terminating(&snapshot.metadata));
    planner.plan
}

struct Planner<'a> {
    snapshot: &'a EtcdSnapshot,
    permit: Permit,
    failure: Option<(Reason, &'a str)>,
    now: Timestamp,
    plan: Plan,
}

impl Planner<'_> {
    /// A restored object takes no new snapshot. That would put different data under a name that people recover from.
    fn restore_status(&mut self) {
        match record::result(self.snapshot) {
            Ok(status) => self.plan.status = status,
            Err(why) => {
                let note =
                    format!("This object was restored from a backup, so it takes no new snapshot, and {why}");
                self.end(Phase::Failed, Reason::ResultMissing, note);
            }
        }
    }

    fn save(&mut self, attempt: u32, pod: Option<&Arc<Pod>>) {
        let status = &mut self.plan.status;
        let Some(pod) = pod else {
            if status.attempt != Some(attempt) {
                return self.start(attempt);
            }
            let name = names::save_pod(self.snapshot, attempt);
            return self.fail(attempt, FailedAttempt::of_pod(format!("The Pod {name} was deleted")));
        };
        (status.phase, status.attempt, status.retry_at) = (Phase::Started, Some(attempt), None);
        status.started_at = pod.creation_timestamp();
        match progress::of(pod, self.now) {
            Progress::Starting(message, left) => {
                self.plan.again_in = Some(left);
                self.set_ready(Reason::PodPending, message);
            }
            Progress::Running => {
                self.set_ready(Reason::Saving, format!("The Pod {} is saving it", pod.name_any()));
            }
            Progress::Saved(saved) => self.complete(attempt, saved),
            Progress::Removed | Progress::Verified(_) => {
                self.fail(attempt, FailedAttempt::of_pod("The agent saved nothing".into()))
            }
            Progress::Failed(failed) => self.fail(attempt, failed),
        }
    }

    fn start(&mut self, attempt: u32) {
        let retry_at = self.plan.status.retry_at.clone();
        if let Some(left) = retry_at.as_ref().and_then(|time| until(time.0, self.now)) {
            self.plan.again_in = Some(left);
            return;
        }
        if let Some(why) = self.permit.wait_message(self.snapshot) {
            return self.set_ready(Reason::Queued, why);
        }
        if let Some((Reason::Queued, why)) = self.failure {
            self.plan.step = Some(Step::Save(attempt));
            return self.set_ready(Reason::Queued, why);
        }
        let status = &mut self.plan.status;
        let was_queued = reason_of(&status.conditions, ConditionType::Ready) == Some(Reason::Queued);
        if was_queued {
            // Time in the queue does not count against it.
            status.retry_at = Some(Time(self.now));
        }
        let since = status.retry_at.clone().or(self.snapshot.creation_timestamp());
        let since = since.map_or(self.now, |time| time.0);
        match (self.failure, until(after(since, START_DEADLINE), self.now)) {
            (Some((reason, message)), None) => return self.end(Phase::Failed, reason, message.into()),
            (Some((reason, message)), Some(_)) => self.set_ready(reason, message),
            (None, _) if retry_at.is_none() || was_queued => {
                self.set_ready(Reason::PodPending, "Its Pod is being created")
            }
            (None, _) => {}
        }
        self.plan.step = Some(Step::Save(attempt));
    }

    fn fail(&mut self, attempt: u32, FailedAttempt { reason, message, is_retryable }: FailedAttempt) {
        let pause = RETRY_DELAYS.get((attempt as usize).wrapping_sub(1)).filter(|_| is_retryable);
        let Some(&pause) = pause else { return self.end(Phase::Failed, reason, message) };
        (self.plan.status.retry_at, self.plan.again_in) = (Some(Time(after(self.now, pause))), Some(pause));
        let note = format!("{message}. That was attempt {attempt} of {}", RETRY_DELAYS.len() + 1);
        self.set_ready(reason, &note);
        self.plan.notice = Some(Notice { warning: true, reason, note });
    }

    fn complete(&mut self, attempt: u32, saved: Saved) {
        let Saved { size, checksum, member, has_quorum, revision, cluster, version } = saved;
        let mut artifact = Artifact::default();
        artifact.location = self.snapshot.spec.destination.join(&names::file(self.snapshot, attempt));
        artifact.uri = artifact.location.uri();
        let mut message = format!("Revision {revision}, from {member}, is in {}", artifact.uri);
        (artifact.size_bytes, artifact.checksum) = (size.try_into().unwrap_or(i64::MAX), checksum);
        (artifact.revision, artifact.cluster_id, artifact.etcd_version) = (revision, Some(cluster), version);
        (artifact.member, artifact.without_quorum) = (Some(member), !has_quorum);
        self.plan.status.artifact = Some(artifact);
        if has_quorum {
            return self.end(Phase::Complete, Reason::SnapshotTaken, message);
        }
        message += ". No member had a quorum, so it may lack writes that the cluster acknowledged";
        self.end(Phase::Complete, Reason::TakenWithoutQuorum, message);
    }

    fn end(&mut self, phase: Phase, reason: Reason, note: String) {
        let status = &mut self.plan.status;
        (status.phase, status.retry_at, status.finished_at) = (phase, None, Some(Time(self.now)));
        self.set_ready(reason, &note);
        self.plan.notice = Some(Notice { warning: reason != Reason::SnapshotTaken, reason, note });
    }

    fn begin_pruning(&mut self) {
        self.plan.status.phase = Phase::Pruning;
        let file = self.plan.status.artifact.as_ref().filter(|_| !record::may_remove_file(self.snapshot));
        let Some(file) = file else {
            return self.set_ready(Reason::Pruning, "The file is being removed");
        };
        let note = format!(
            "Only the object is removed. It was restored from a backup, and the original may still need {}",
            file.uri
        );
        self.set_ready(Reason::Pruning, &note);
        self.plan.notice = Some(Notice { warning: false, reason: Reason::Pruning, note });
    }

    /// The object outlives its file, so that no file is orphaned.
    fn prune(&mut self, pod: Option<&Arc<Pod>>) {
        let artifact = self.plan.status.artifact.as_ref().filter(|_| record::may_remove_file(self.snapshot));
        let Some(file) = artifact.map(|artifact| artifact.location.clone()) else {
            self.plan.step = Some(Step::DeleteSnapshot);
            return;
        };
        match pod.map(|pod| (pod, progress::of(pod, self.now))) {
            None => self.plan.step = Some(Step::Remove(Box::new(file))),
            Some((_, Progress::Removed)) => self.plan.step = Some(Step::DeleteSnapshot),
            Some((_, Progress::Starting(message, _))) => self.set_ready(Reason::Pruning, message),
            Some((_, Progress::Running | Progress::Saved(_) | Progress::Verified(_))) => {}
            Some((pod, Progress::Failed(FailedAttempt { reason, message, .. }))) => {
                let advice = "Delete this object to give up and keep the file";
                self.set_ready(reason, format!("{message}. {advice}"));
                let since = pod.creation_timestamp().map_or(self.now, |time| time.0);
                self.plan.again_in = until(after(since, REMOVAL_RETRY_DELAY), self.now);
                let is_due = self.plan.again_in.is_none() && !is_terminating(&pod.metadata);
                self.plan.step = is_due.then(|| Step::DeletePod(pod.clone()));
            }
        }
        if let Some((reason, message)) = self.failure {
            self.set_ready(reason, message);
        }
    }

    /// `Ready` is true only in the `Complete` phase, so set the phase first.
    fn set_ready(&mut self, reason: Reason, message: impl Into<String>) {
        let truth = if self.plan.status.phase == Phase::Complete { Truth::True } else { Truth::False };
        let (conditions, generation) = (&mut self.plan.status.conditions, self.snapshot.metadata.generation);
        let verdict = Verdict::new(truth, reason, message);
        let ready = verdict.stamp(ConditionType::Ready, conditions, generation, self.now);
        conditions.retain(|condition| condition.type_ != ready.type_);
        conditions.insert(0, ready);
    }
}
