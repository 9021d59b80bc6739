//! Has the new image check `extraArgs` before a member that serves is stopped for them.
//!
//! Flags come and go even between patch releases, so only that very etcd can tell.

use quorate_core::{Reason, pods};

use super::{Activity, Step, seat::Seat, view::View};
use crate::ephemeral;

/// etcd's exit codes for a bad command line, and the runtime's for a program that it cannot start.
const REFUSALS: [i32; 3] = [1, 2, 128];

/// `None` once the flags have passed, or if they cannot be checked.
pub fn check(view: &View, seat: &Seat) -> Option<Activity> {
    let wanted = view.final_target.as_ref().or(view.target.as_ref().ok())?;
    let pod = seat.live_pod().filter(|_| !view.spec.options.extra_args.is_empty())?;
    let (name, revision) = (ephemeral::flag_check_name(wanted), wanted.revision());
    if view.voters().any(|other| other.is_serving() && other.pod_revision() == Some(&revision)) {
        return None;
    }
    let checking = format!("Checking spec.options.extraArgs against etcd {}", wanted.version);
    let checking = Activity::new(Reason::Rolling, checking);
    let mut all =
        view.voters().filter(|it| it.is_serving()).filter_map(|it| Some((it.member?, it.live_pod()?)));
    let Some((member, pod)) = all.find(|(_, pod)| ephemeral::has(pod, &name)) else {
        // Where a policy forbids the check, a bad flag still stops the roll at one member.
        if view.world.survey.chores.refused.contains_key(pod.metadata.uid.as_ref()?) {
            return None;
        }
        let container = Box::new(ephemeral::flag_check(wanted, &seat.record.layout));
        return Some(checking.doing([Step::Attach { pod: Box::new(pod.clone()), container }]));
    };
    let status = ephemeral::status(pod, &name);
    if status.is_some_and(pods::cannot_pull) {
        // The check has only the old Pod's credentials, where a new Pod may have better ones.
        let is_fair = member.spec.template.image_pull_secrets == wanted.image_pull_secrets;
        return is_fair.then(|| checking.adding(&format!("Cannot pull the image {}", wanted.image)));
    }
    let Some(exit) = status.and_then(|it| it.state.as_ref()?.terminated.as_ref()) else {
        return Some(checking);
    };
    let output = exit.message.as_deref().and_then(|log| log.lines().next()).unwrap_or_default();
    let message = format!(
        "etcd {} refuses spec.options.extraArgs, so no member is restarted: {output}",
        wanted.version
    );
    REFUSALS.contains(&exit.exit_code).then(|| Activity::blocked(Reason::FlagsRefused, message))
}
