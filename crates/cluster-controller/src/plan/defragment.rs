//! Defragmenting the member that holds the slot. Unlike a roll this can be given up, so it holds nothing else up.

use quorate_core::{Reason, budget};

use super::{Activity, Step, choose, disrupt::Slot, seat::Seat, space, view::View, volume};
use crate::world::{Contact, Job, Outcome, Task};

pub fn carry_on(slot: &Slot, seat: &Seat) -> Activity {
    let view = slot.view;
    let job = seat.id().map(|member| Job { member, task: Task::Defragment });
    let is_running = job.is_some() && view.world.survey.chores.job == job;
    // It answers nothing while it works, perhaps on the word of the controller before this one.
    let is_stalled = !seat.is_serving() && seat.contact() == Contact::Stalled && !seat.is_foreign();
    let cancel = |why: String| {
        let release = slot.release(&format!("defragmentation cancelled: {why}"));
        release.doing(is_running.then_some(Step::Cancel(why)))
    };
    if let Some(other) = slot.stayers().find(|other| !other.is_serving()) {
        return cancel(format!("{} is unhealthy", other.name()));
    }
    if has_other_work(view) && (is_stalled || !space::is_reclaiming(view)) {
        return cancel("the spec has changed".into());
    }
    if is_running {
        return slot.says("defragmenting its database").draining();
    }
    let waited = view.seconds_in(Reason::Defragmenting).unwrap_or(0);
    if !space::is_due(view, seat) || !seat.is_serving() {
        let deadline = budget::job_deadline(view.database_bytes()).as_secs();
        let last = space::attempt(view, seat).filter(|last| view.seconds_since(last.at) <= waited);
        return match last.map(|last| &last.outcome) {
            Some(Outcome::Finished) => slot.release("defragmentation finished"),
            Some(Outcome::Failed(error)) => slot.release(&format!("defragmentation failed: {error}")),
            Some(Outcome::Cancelled(why)) => cancel(why.clone()),
            None if is_stalled && waited.unsigned_abs() <= deadline => {
                slot.says("waiting for it to serve again")
            }
            None if !seat.is_serving() => cancel("it does not serve".into()),
            None if !volume::has_room_to_defragment(seat) => {
                cancel("its volume has no room for a copy".into())
            }
            None => cancel("it is no longer needed".into()),
        };
    }
    if slot.read_gate().is_some() {
        return cancel("the quorum rests on members that Quorate does not know".into());
    }
    let awaits_monitor =
        seat.host.is_none() && seat.volume().is_none() && volume::unmonitored(view, seat).is_none();
    if awaits_monitor && waited < volume::MONITOR_SECONDS {
        return slot.says("measuring its volume");
    }
    let start = seat.via().zip(job).map(|(via, job)| Step::Start { via, job });
    slot.hand_over(seat)
        .or_else(|| slot.drain(seat))
        .unwrap_or_else(|| slot.does("defragmenting its database", start).draining())
}

/// Each of these has priority over a routine defragmentation, which so does not begin again at once.
fn has_other_work(view: &View) -> bool {
    let may_roll = view.world.security.problem.is_none();
    view.voters().count() != usize::from(view.spec.replicas)
        || view.voters().any(|seat| choose::is_marked(view, seat) || (may_roll && view.is_outdated(seat)))
}
