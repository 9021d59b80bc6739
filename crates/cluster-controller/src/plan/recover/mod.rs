//! Carrying out an `EtcdRecovery`, from the stage that is stored in the cluster's status.
//!
//! Old members are retired only once the new cluster's volume is ready, and that starts only once they have stopped.

mod accept;
pub mod advice;
mod answer;
mod fence;

pub use accept::{Judged, first as first_request};
pub use answer::steps as answers;
use fence::First;
use quorate_core::{
    Identity, Intent, Reason, Record, Write,
    recovery::{Recovering, RecoveryStage, Seed},
};

use super::{Activity, Step, infrastructure, membership, seat::provisioned, seed, upkeep, view::View};
use crate::world::{is_open, named};

/// What the scheduler says of a Pod that other Pods are in the way of.
const CROWDED: [&str; 4] = ["anti-affinity", "topology spread", "Insufficient", "Too many pods"];
/// Room may come by itself, as when a node is added.
const ROOM_SECONDS: i64 = 10;

/// What a recovery has the cluster do, in place of everything else.
pub fn next(view: &View, first: Option<&Judged>) -> Option<Activity> {
    if let Some((request, Ok(Some(accepted)))) = first {
        let activity = Activity::new(Reason::Recovering, format!("Taking up the EtcdRecovery {request}"));
        return Some(activity.once_confirmed(view, accept::store(view, accepted.clone())));
    }
    let run = Run { view, recovering: view.stored.recovery.as_ref()? };
    match run.recovering.stage {
        RecoveryStage::Rebuilding => Some(run.rebuild()),
        RecoveryStage::Stopping => run.call_off().or_else(|| Some(run.stop())),
        RecoveryStage::Seeding => run.call_off().or_else(|| run.seed()),
        RecoveryStage::Starting => run.start(),
        _ => answer::open(view, run.recovering).is_none().then(|| run.says("it has ended").doing(run.end())),
    }
}

/// A request waits a while for members to answer, and a recovery tries a failed fetch again.
pub fn is_timed(view: &View) -> bool {
    view.stored.recovery.is_some() || view.world.objects.requests.iter().any(|request| is_open(request))
}

/// The old members have been stopped, and the new cluster does not serve yet.
pub fn is_outage(view: &View) -> bool {
    view.stored.recovery.as_ref().is_some_and(|recovering| match recovering.stage {
        RecoveryStage::Stopping | RecoveryStage::Starting => true,
        RecoveryStage::Seeding => {
            !is_restore(recovering)
                || recovering.displaced.is_some()
                || view.seats.iter().any(|seat| seat.intent() == Some(Intent::Sleep))
        }
        _ => false,
    })
}

pub fn is_restore(recovering: &Recovering) -> bool {
    recovering.seed.as_ref().is_some_and(|seed| seed.snapshot.is_some())
}

/// Until a survivor is forced or the old members are retired, a request that ends leaves things as they were.
fn can_be_undone(recovering: &Recovering) -> bool {
    recovering.stage == RecoveryStage::Stopping
        || (recovering.stage == RecoveryStage::Seeding && is_restore(recovering))
}

struct Run<'v, 'a> {
    view: &'v View<'a>,
    recovering: &'v Recovering,
}

impl Run<'_, '_> {
    fn says(&self, what: impl AsRef<str>) -> Activity {
        Activity::new(Reason::Recovering, format!("EtcdRecovery {}: {}", self.recovering.name, what.as_ref()))
    }

    fn first(&self) -> &str {
        self.recovering.member.as_deref().unwrap_or_default()
    }

    fn enter(&self, stage: RecoveryStage) -> Option<Step> {
        self.view.record(|status| status.recovery.iter_mut().for_each(|it| it.stage = stage))
    }

    fn end(&self) -> Option<Step> {
        self.view.record(|status| status.recovery = None)
    }

    fn rebuild(&self) -> Activity {
        let view = self.view;
        let missing: Vec<_> = view.seats.iter().filter(|seat| seat.member.is_none()).collect();
        match &view.target {
            _ if missing.is_empty() => {
                self.says("the members are back").doing(self.enter(RecoveryStage::Growing))
            }
            Ok(_) => self
                .says("making the member objects again")
                .doing(missing.into_iter().filter_map(|seat| membership::recreate(view, seat))),
            Err(refusal) => Activity::refused(refusal),
        }
    }

    fn call_off(&self) -> Option<Activity> {
        let (view, is_restore) = (self.view, is_restore(self.recovering));
        if answer::open(view, self.recovering).is_some() || !can_be_undone(self.recovering) {
            return None;
        }
        let go_back =
            view.record(|status| status.recovery = self.recovering.displaced.clone().map(Into::into));
        let step = match named(&view.world.objects.members, self.first()).filter(|_| is_restore) {
            Some(member) if member.spec.intent == Intent::Discard => upkeep::clear_away(view, member),
            Some(member) => Write::update(member, |member| member.spec.intent = Intent::Discard),
            None => return Some(self.says("it has been called off").doing(go_back)),
        };
        Some(self.says("it has been called off").doing(step.map(Step::Member)))
    }

    fn stop(&self) -> Activity {
        fence::stop(
            self.view,
            Intent::Sleep,
            First::Survivor(self.first()),
            self.says("stopping the old members"),
        )
        .unwrap_or_else(|| {
            self.says("the old members have stopped").doing(self.enter(RecoveryStage::Seeding))
        })
    }

    fn seed(&self) -> Option<Activity> {
        let (view, first, next) = (self.view, self.first(), self.view.next_identity());
        let seed: &Seed = self.recovering.seed.as_ref()?;
        let (record, what) = match &seed.snapshot {
            Some(source) => {
                let layout = view.new_record(first).layout;
                (Record::new(first, &next, &layout), format!("restoring {first} from {}", source.uri()))
            }
            None => {
                let Some(mut record) = view.records().find(|record| record.member == first) else {
                    let message =
                        format!("Nothing is left of the survivor {first}; recover from something else");
                    return Some(Activity::blocked(Reason::RestoreFailed, message));
                };
                let member_id = view.seat_named(first).and_then(|seat| seat.id());
                record.identity = Identity { cluster_id: view.cluster_id(), member_id, ..next.clone() };
                (record, format!("making a new cluster of {first}"))
            }
        };
        if seed.snapshot.is_some()
            && self.lacks_room()
            && let Some(stopping) = fence::stop(
                view,
                Intent::Sleep,
                First::Spared(first),
                self.says("stopping the old members, to make room"),
            )
        {
            return Some(stopping);
        }
        let commit = view.record(|status| {
            (status.cluster_token, status.incarnation) = (Some(next.cluster_token), Some(next.incarnation));
            status.disruption = None;
            status.recovery.iter_mut().for_each(|it| it.stage = RecoveryStage::Starting);
            if seed.snapshot.is_some() {
                (status.cluster_id, status.auth_enabled, status.founders) = (None, None, vec![first.into()]);
            }
        });
        let activity = seed::prepare(view, &record, seed, self.says(&what)).unwrap_or_else(|| {
            // Only now has the survivor applied all of its log, which must keep the revisions that it had.
            if seed.snapshot.is_none() && seed.revision.is_none() {
                let revision = Some(seed::first_revision(view));
                let raise = view.record(|status| {
                    status
                        .recovery
                        .iter_mut()
                        .flat_map(|it| &mut it.seed)
                        .for_each(|seed| seed.revision = revision);
                });
                return self.says(what).doing(raise);
            }
            // Old members ran on while the snapshot was fetched, and may have come back.
            let may_go_on = answer::open(view, self.recovering)
                .is_none_or(|request| seed.snapshot.is_none() || accept::objection(view, request).is_none());
            self.says(what).once_confirmed(view, commit.filter(|_| may_go_on))
        });
        Some(activity)
    }

    /// The old members' Pods may be what keeps the new one from running. They wake again if the snapshot is bad.
    fn lacks_room(&self) -> bool {
        let said = named(&self.view.world.objects.members, self.first()).and_then(provisioned);
        let says = |words: &str| said.is_some_and(|said| said.message.contains(words));
        let is_crowded = CROWDED.into_iter().any(says) || (says("create Pod") && says("exceeded quota"));
        is_crowded && self.view.seconds_in(Reason::Recovering).is_some_and(|waited| waited >= ROOM_SECONDS)
    }

    fn start(&self) -> Option<Activity> {
        let (view, first) = (self.view, self.first());
        if let Some(waiting) =
            fence::stop(view, Intent::Retire, First::Spared(first), self.says("stopping the old members"))
        {
            return Some(waiting);
        }
        // Among other things, this closes the client Service until authentication is on.
        if let Some(shared) = infrastructure::next(view) {
            return Some(shared);
        }
        let Some(seat) = view.seat_named(first) else {
            let message = format!("Nothing is left of {first}; delete this EtcdRecovery and make another");
            return Some(Activity::blocked(Reason::RestoreFailed, message));
        };
        let formed = view.record(|status| {
            (status.cluster_id, status.version, status.founders) =
                (view.cluster_id(), view.version(), Vec::new());
            status.recovery.iter_mut().for_each(|it| it.stage = RecoveryStage::Growing);
        });
        let starting = || self.says(format!("starting {first}"));
        Some(seed::start(view, seat, starting()).unwrap_or_else(|| starting().doing(formed)))
    }
}
