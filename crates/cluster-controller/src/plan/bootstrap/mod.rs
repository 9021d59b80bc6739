//! A cluster that has no ID yet. It is founded, restored from a snapshot, or resumed from the data of an earlier one.

mod existing_data;
mod founders;

use kube::ResourceExt;
use quorate_core::metadata::{cluster_owner, is_terminating};
use quorate_core::{Reason, Write};

use super::facts::{Facts, defaults, problems};
use super::step::{Activity, Step, refused};
use super::steps::{in_place, members};
use crate::messages::Bootstrap;

/// `resources` is the activity that creates the Services and certificates, while there is one.
pub fn next(facts: &Facts, resources: Option<Activity>) -> Option<Activity> {
    let mut activity = match &facts.stored.cluster_token {
        None => match await_cleanup(facts).or_else(|| choose_data(facts))? {
            waiting if waiting.steps.is_empty() => return Some(waiting),
            activity => activity,
        },
        Some(_) if facts.stored.founders.is_empty() => resume(facts),
        Some(_) if facts.stored.restored_from.is_some() => founders::restore(facts)?,
        Some(_) => founders::next(facts)?,
    };
    let Some(resources) = resources else { return Some(activity) };
    // A Pod that starts before its certificate or Service exists has to wait out a backoff, or a cached DNS error.
    // Pods that already run get their member objects anyway, because hibernating is their way out.
    if !resources.blocked || facts.objects.pods.is_empty() {
        activity.steps.retain(|step| !matches!(step, Step::Member(Write::Create(_))));
    }
    let has_bad_certificates = facts.security.lacks_certificates && facts.security.problem.is_some();
    Some(if has_bad_certificates { resources.doing(activity.steps) } else { activity.doing(resources.steps) })
}

pub fn await_cleanup(facts: &Facts) -> Option<Activity> {
    let uid = facts.cluster.uid();
    let has_other_owner = |meta| cluster_owner(meta).is_some_and(|owner| Some(&owner.uid) != uid.as_ref());
    let name =
        facts.objects.all().find(|meta| !is_terminating(meta) && has_other_owner(meta))?.name.as_ref()?;
    Some(Activity::new(Reason::WaitingForCleanup, Bootstrap::AwaitingCleanup(name)))
}

fn choose_data(facts: &Facts) -> Option<Activity> {
    Some(match (existing_data::find(facts), &facts.target) {
        (Err(unusable), _) => Activity::blocked(Reason::ExistingDataFound, Bootstrap::Unusable(unusable)),
        (Ok(Some(identity)), _) => {
            Activity::new(Reason::Resuming, Bootstrap::FoundData).doing(facts.save(|status| {
                status.cluster_token = Some(identity.cluster_token);
                status.incarnation = Some(identity.incarnation);
                status.defaults = Some(defaults::initial(facts));
            }))
        }
        (Ok(None), _) if facts.replicas() == 0 => return founders::stop(in_place::steps(facts)),
        (Ok(None), Err(refusal)) => refused(refusal),
        (Ok(None), Ok(_)) => {
            Activity::new(Reason::Bootstrapping, Bootstrap::ChoosingFounders).doing(founders::choose(facts))
        }
    })
}

fn resume(facts: &Facts) -> Activity {
    let Some(id) = facts.cluster_id() else {
        let forget = facts.save(|status| (status.cluster_token, status.defaults) = (None, None));
        return Activity::new(Reason::Resuming, Bootstrap::DataGone).doing(forget);
    };
    let claims = facts.members.iter().map(|member| member.record.layout.claim_name.as_str()).collect();
    let resuming = Activity::new(Reason::Resuming, Bootstrap::Resuming { id, claims });
    if facts.members.iter().any(|member| member.object.is_none()) {
        let recreate = |_| resuming.doing(members::recreate_missing(facts));
        return facts.target.as_ref().map_or_else(refused, recreate);
    }
    // The ID is stored after the members exist, or the cluster would pass through `AllMembersLost`.
    if facts.members.iter().all(|member| member.provisioned().is_none()) {
        return resuming.adding(problems(&facts.members));
    }
    resuming.doing(founders::save_id(facts))
}
