//! Replacing the member whose data is wrong, and clearing a CORRUPT alarm.

use quorate_core::Reason;
use quorate_etcd::Alarm;

use super::jobs;
use crate::messages::{Loss, Maintenance};
use crate::observations::Task;
use crate::plan::facts::corruption::{self, Finding};
use crate::plan::facts::{Facts, safety};
use crate::plan::slot;
use crate::plan::step::{Activity, Call};

pub fn repair_corruption(facts: &Facts) -> Option<Activity> {
    facts.member_list?;
    match corruption::finding(facts)? {
        Finding::Pending => {
            let member =
                facts.voters().find(|member| member.reads() && corruption::hash(facts, member).is_none())?;
            let start = Some(jobs::start(member, Task::Hash)?).filter(|_| facts.maintenance.job.is_none());
            Some(Activity::new(Reason::Replacing, Maintenance::Comparing).doing(start))
        }
        Finding::Corrupt(member) if member.host.is_none() && !safety::would_block_a_fix(facts, member) => {
            Some(slot::replace_lost(facts, member, Loss::Corrupt))
        }
        Finding::Consistent => {
            let disarm = facts.ask_leader(Call::Disarm(Alarm::Corrupt));
            let activity = Activity::new(Reason::Replacing, Maintenance::DisarmingCorrupt);
            Some(activity.when_fresh(facts.freshness, disarm))
        }
        Finding::Corrupt(_) | Finding::Undecided => None,
    }
}

/// Nobody may join while data is corrupt, because a new member copies the leader's.
pub fn block_on_corruption(facts: &Facts) -> Option<Activity> {
    Some(Activity::blocked(Reason::Corrupt, corruption::describe(facts)?))
}
