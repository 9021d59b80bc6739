//! The background job. There is at most one for each cluster.

use quorate_core::Reason;
use quorate_etcd::Alarm;

use crate::messages::Cancellation;
use crate::observations::{Job, Task};
use crate::plan::facts::{Facts, Member};
use crate::plan::step::{Activity, Step};

pub fn start(member: &Member, task: Task) -> Option<Step> {
    Some(Step::StartJob { via: member.via()?, job: Job { member: member.id()?, task } })
}

/// Stops waiting for a job that nothing needs any more, so that another can start.
pub fn cancel_unneeded_job(facts: &Facts, activity: Option<&Activity>) -> Option<Step> {
    let job = facts.maintenance.job?;
    let member = facts.members.iter().find(|member| member.id() == Some(job.member));
    let is_needed = member.is_some_and(|member| match job.task {
        Task::Defragment => activity.is_some_and(|it| it.reason == Reason::Defragmenting),
        Task::Compact(_) => !member.is_broken() && facts.has_alarm(Alarm::NoSpace),
        Task::Hash => !member.is_broken() && facts.has_alarm(Alarm::Corrupt),
    });
    (!is_needed).then_some(Step::CancelJob(Cancellation::OtherWork))
}
