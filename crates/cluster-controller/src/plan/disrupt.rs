//! The disruption slot: one member at a time, stored before anything happens to it.

use quorate_core::{Disruption, DisruptionKind, Intent, Reason, pods, quorum};
use quorate_etcd::Alarm;

use super::{
    Activity, Call, Step, adopted, choose, corrupt, defragment, drain, evidence, flags, grow, health,
    membership, seat::Seat, stability, view::View,
};
use crate::world::named;

/// How long a Pod may outstay its grace before its node is taken to be dead.
const OVERDUE_SECONDS: i64 = 15;
/// How long a member that has no quorum to join must run to show that its new template works.
const PROOF_SECONDS: i64 = 10;

fn reason(kind: DisruptionKind) -> Reason {
    match kind {
        DisruptionKind::ScaleDown => Reason::ScalingDown,
        DisruptionKind::Replace => Reason::Replacing,
        DisruptionKind::Defragment => Reason::Defragmenting,
        _ => Reason::Rolling,
    }
}

/// Takes the slot for a member.
pub fn begin(view: &View, seat: &Seat, kind: DisruptionKind, then: Option<Intent>, why: &str) -> Activity {
    let verb = match kind {
        DisruptionKind::ScaleDown => "Removing",
        DisruptionKind::Replace => "Replacing",
        DisruptionKind::Defragment => "Defragmenting",
        _ => "Restarting",
    };
    let activity =
        |why: &str| Activity::new(reason(kind), format!("{verb} {}: {why}", seat.name())).on(seat.name());
    if let Some(reservation) = view.stored.reservation.as_ref().filter(|held| held.lasts(view.world.now)) {
        return activity(&format!(
            "waiting, because somebody is deleting or evicting the Pod {}",
            reservation.pod
        ));
    }
    if let Some(waiting) = before_rolling(view, seat, kind) {
        return waiting;
    }
    // While some member is corrupt, every leaver's data is worth keeping.
    let then = then.map(|fate| if corrupt::is_suspected(view) { Intent::Retire } else { fate });
    let take = view.record(|status| status.disruption = Some(Disruption::new(seat.name(), kind, then)));
    activity(why).once_confirmed(view, take)
}

/// What must come before a member that serves is stopped for a new template. The slot stays free meanwhile.
fn before_rolling(view: &View, seat: &Seat, kind: DisruptionKind) -> Option<Activity> {
    let is_rolled =
        kind == DisruptionKind::Restart || (choose::must_be_replaced(view, seat) && view.is_outdated(seat));
    if !is_rolled || !seat.is_serving() {
        return None;
    }
    // A member that is itself crashing takes the change at once, since that may be its fix.
    let hold = stability::hold(view, seat).filter(|_| !stability::is_unstable(view, seat));
    // The wait names no member in `status.step`, so the restart after it gets its own Event and deadline.
    let hold = hold.map(|why| Activity::new(reason(kind), format!("{}: {why}", seat.name())));
    flags::check(view, seat).filter(|_| kind == DisruptionKind::Restart).or(hold)
}

/// Sees the stored disruption through. While there is one, no other is chosen.
pub fn carry_on(view: &View) -> Option<Activity> {
    let disruption = view.stored.disruption.as_ref()?;
    let slot = Slot { view, disruption };
    Some(match (view.seat_named(&disruption.member), disruption.kind) {
        (None, _) => slot.see_off(),
        (Some(seat), DisruptionKind::Restart) => slot.restart(seat),
        (Some(seat), DisruptionKind::Defragment) => defragment::carry_on(&slot, seat),
        (Some(seat), _) => slot.remove(seat),
    })
}

pub struct Slot<'v, 'a> {
    pub view: &'v View<'a>,
    disruption: &'v Disruption,
}

impl Slot<'_, '_> {
    pub fn says(&self, message: impl AsRef<str>) -> Activity {
        let Disruption { member, kind, .. } = self.disruption;
        Activity::new(reason(*kind), format!("{member}: {}", message.as_ref())).on(member)
    }

    pub fn does(&self, message: &str, step: Option<Step>) -> Activity {
        self.says(message).once_confirmed(self.view, step)
    }

    pub fn release(&self, message: &str) -> Activity {
        self.does(message, self.view.record(|status| status.disruption = None))
    }

    pub fn stayers(&self) -> impl Iterator<Item = &Seat<'_>> + Clone {
        self.view.voters().filter(|seat| seat.name() != self.disruption.member)
    }

    pub fn drain(&self, seat: &Seat) -> Option<Activity> {
        drain::next(self.view, seat, |message| self.says(message))
    }

    /// A broken member is chosen even while a voter is missing. If it recovers untouched, it cannot be spared.
    fn give_way_to_growth(&self) -> Option<Activity> {
        let view = self.view;
        (grow::is_short(view) && !corrupt::is_suspected(view)).then(|| match view.roster {
            Some(_) => self.release("a missing voter is added first"),
            // Nobody can join yet, and without the slot it would not be chosen again if replicas were lowered.
            None => {
                let (needs, is_lone) = (view.roster_takes(), self.stayers().next().is_none());
                let or = if is_lone { "; or set replicas to 1" } else { "" };
                self.says(format!("a missing voter is added first, which takes {needs}{or}"))
            }
        })
    }

    /// The member has not been stopped yet, and another needs the slot for the gate ever to open.
    fn give_way_to_repair(&self, seat: &Seat, is_due: impl Fn(&Seat) -> bool) -> Option<Activity> {
        let is_in_the_way = |other: &Seat| evidence::loss(self.view, other).is_some() || is_due(other);
        (seat.is_serving() && self.stayers().any(is_in_the_way))
            .then(|| self.release("a broken member goes first"))
    }

    /// One that may still vote can be removed, because removal has a gate of its own.
    fn awaits_repair(&self, seat: &Seat) -> bool {
        (seat.is_down() && choose::is_marked(self.view, seat)) || choose::awaits_fix(self.view, seat)
    }

    fn restart(&self, seat: &Seat) -> Activity {
        let view = self.view;
        let has_quorum = view.roster.is_some();
        let is_surplus = view.voters().count() > usize::from(view.spec.replicas);
        if has_quorum && seat.peer.is_none() {
            return self.release("it is no longer a member of etcd");
        }
        // It was taken for a voter while there was no member list. A learner never serves, and needs no slot.
        if !seat.is_voter() && seat.peer.is_some_and(|peer| peer.learner) {
            return self.release("it is a learner");
        }
        // A member that will not come back keeps the slot, for its removal.
        if has_quorum && seat.is_broken() {
            if let Some(loss) = evidence::loss(view, seat) {
                return begin(view, seat, DisruptionKind::Replace, Some(loss.fate()), loss.describe());
            }
            if choose::is_marked(view, seat) {
                return begin(
                    view,
                    seat,
                    DisruptionKind::Replace,
                    Some(Intent::AwaitReplacement),
                    "it was decommissioned",
                );
            }
        }

        if !view.is_outdated(seat) || choose::must_be_replaced(view, seat) {
            return self.await_return(seat, is_surplus);
        }
        if choose::is_out(view, seat) {
            return self.does("giving it the new template", membership::correct(view, seat));
        }
        if !has_quorum && choose::is_spared_for_now(view, seat) {
            return match self.stayers().any(|other| choose::awaits_fix(view, other)) {
                true => self.release("a broken member goes first"),
                false => self.says(format!("waiting for {}", view.roster_takes())),
            };
        }
        let waiting = self
            .give_way_to_repair(seat, |other| (is_surplus && other.is_down()) || self.awaits_repair(other))
            .or_else(|| self.give_way_to_growth().filter(|_| !adopted::goes_first(view, seat)))
            .or_else(|| {
                before_rolling(view, seat, DisruptionKind::Restart)
                    .map(|_| self.release("its restart has to wait"))
            })
            .or_else(|| self.hand_over(seat))
            .or_else(|| self.read_gate())
            .or_else(|| self.drain(seat));
        if let Some(waiting) = waiting {
            return waiting;
        }
        match membership::correct(view, seat) {
            None if seat.provisioned().is_none() => self.says("waiting for the member controller"),
            step => self.does("restarting it with the new template", step),
        }
        .draining()
    }

    fn await_return(&self, seat: &Seat, is_surplus: bool) -> Activity {
        let view = self.view;
        let wanted = seat.member.map(|member| member.spec.template.version);
        if let Some((running, wanted)) =
            seat.status().and_then(|status| status.version).zip(wanted).filter(|(a, b)| a != b)
            && view.target.is_ok()
        {
            return self.says(format!("its image runs etcd {running}, but spec.version is {wanted}"));
        }
        // Under CORRUPT every member fails its readiness probe.
        if seat.is_serving() && (seat.looks_alive() || view.has_alarm(Alarm::Corrupt)) {
            return self.release("it serves again");
        }
        if view.roster.is_some() && is_surplus && seat.is_down() {
            return begin(
                view,
                seat,
                DisruptionKind::ScaleDown,
                Some(Intent::Discard),
                "there are more voters than replicas",
            );
        }
        // Without a quorum it cannot serve until others are fixed too, and they must not wait for that.
        if view.voters().all(Seat::is_down)
            && (self.has_stayed_up(seat) || self.is_overdue() || evidence::cannot_return(view, seat))
        {
            return self.release("it waits for a quorum");
        }
        match &view.target {
            Err(refusal) => Activity::refused(refusal),
            Ok(_) if seat.is_serving() => self.says("waiting for its Pod to be ready"),
            Ok(_) => self.says(format!("waiting for it to serve. {}", seat.trouble())),
        }
    }

    fn has_stayed_up(&self, seat: &Seat) -> bool {
        let started = seat
            .live_pod()
            .and_then(pods::container)
            .and_then(|c| c.state.as_ref()?.running.as_ref()?.started_at.as_ref());
        started.is_some_and(|time| self.view.seconds_since(time.0) >= PROOF_SECONDS)
    }

    fn is_overdue(&self) -> bool {
        let pod = named(&self.view.world.objects.pods, &self.disruption.member);
        let due = pod.and_then(|pod| pod.metadata.deletion_timestamp.as_ref());
        due.is_some_and(|time| self.view.seconds_since(time.0) >= OVERDUE_SECONDS)
    }

    fn remove(&self, seat: &Seat) -> Activity {
        let view = self.view;
        if view.roster.is_none() {
            // Nothing can be removed without a quorum, and getting one back may take the slot.
            let needs_fix =
                view.voters().all(Seat::is_down) && view.voters().any(|seat| choose::awaits_fix(view, seat));
            return if needs_fix {
                self.release("the members need the new template first")
            } else {
                let troubles = health::troubles(view.voters().filter(|seat| !seat.is_serving()));
                self.says(format!("waiting for a quorum. {troubles}"))
            };
        }
        if seat.host.is_some_and(|host| host.is_listed) {
            return self.release("its address is listed again");
        }
        let Some(peer) = seat.peer else {
            let fate = self.disruption.then.filter(|intent| intent.has_left()).unwrap_or(Intent::Retire);
            return self.does("it has left etcd; stopping its Pod", seat.edit(|spec| spec.intent = fate));
        };
        let is_scaling = self.disruption.kind == DisruptionKind::ScaleDown;
        let is_surplus = view.voters().count() > usize::from(view.spec.replicas);
        let is_sound = seat.is_serving() && !view.has_alarm(Alarm::Corrupt) && !corrupt::differs(view, seat);
        // Its answers are wrong, so it leaves the Service whatever its removal has to wait for.
        if let Some(draining) = self.drain(seat).filter(|_| corrupt::differs(view, seat)) {
            return draining;
        }
        let keep_drained = |activity| Activity { drains: corrupt::differs(view, seat), ..activity };
        let instead = match (seat.host, is_scaling) {
            (Some(_), _) if is_sound && !is_surplus => Some(self.release("its successor is added first")),
            (None, true) if !is_surplus => Some(self.release("removal cancelled: replicas was raised again")),
            (None, false) if is_sound && !choose::is_marked(view, seat) => {
                Some(self.release("replacement cancelled: it serves, and is not decommissioned"))
            }
            (None, false) if is_sound => self.give_way_to_growth(),
            _ => None,
        };
        if let Some(instead) = instead.or_else(|| self.hand_over(seat)) {
            return keep_drained(instead);
        }
        let (serving, needed) = (
            self.stayers().filter(|seat| seat.is_serving()).count(),
            quorum(view.electorate().saturating_sub(1)),
        );
        if serving < needed {
            // A scale-down keeps its victim, or it would go on to discard a member that may yet come back.
            // The slot is therefore not released, and a member that is down gets its new template here.
            let needs_fix =
                |other: &&Seat| choose::awaits_fix(view, other) && !choose::must_be_replaced(view, other);
            if let Some(other) = self.stayers().find(needs_fix).filter(|_| is_scaling) {
                let message = format!("first giving {} the new template. {}", other.name(), other.trouble());
                return keep_drained(self.does(&message, membership::correct(view, other)));
            }
            let repair = self.give_way_to_repair(seat, |other| !is_scaling && self.awaits_repair(other));
            let troubles = health::troubles(self.stayers().filter(|seat| !seat.is_serving()));
            return keep_drained(repair.unwrap_or_else(|| {
                self.says(format!(
                    "removing it would leave {serving} serving voters of the {needed} needed. {troubles}"
                ))
            }));
        }
        if let Some(draining) = self.drain(seat) {
            return draining;
        }
        // Bitnami's script, on finding its member removed, wipes the data and adds it back as a voter.
        if let Some(pod) = seat.live_pod().filter(|_| seat.is_adopted()) {
            let stop =
                || self.does("stopping its adopted Pod first", Some(Step::Restart(Box::new(pod.clone()))));
            return self.read_gate().filter(|_| seat.is_serving()).unwrap_or_else(stop).draining();
        }
        let step = reason(self.disruption.kind);
        self.does(
            "removing it from etcd",
            grow::ask_in_turn(view, step, Call::Remove(peer.id), Some(seat.name())),
        )
        .draining()
    }

    /// The member has left etcd. Unless a replacement is next, its Pod is waited for, so that only one is ever going.
    fn see_off(&self) -> Activity {
        let lingers = named(&self.view.world.objects.pods, &self.disruption.member).is_some();
        let is_replaced = self.disruption.kind != DisruptionKind::ScaleDown && grow::is_short(self.view);
        if lingers && !is_replaced && !self.is_overdue() {
            return self.says("waiting for its Pod to stop");
        }
        self.says("it has left").doing(self.view.record(|status| status.disruption = None))
    }

    /// Comes before any gate: a cut between two followers shows only once one of them leads.
    pub fn hand_over(&self, seat: &Seat) -> Option<Activity> {
        let view = self.view;
        self.stayers().next()?;
        if view.leader().is_none() {
            let waiting = self.says("waiting for etcd to have a leader that the controller can reach");
            return Some(match choose::is_leader_of_others(view, seat) {
                true => waiting.adding("This member is the leader. If it stays out of reach, delete its Pod"),
                false => waiting,
            });
        }
        if !choose::is_leader(view, seat) {
            return None;
        }
        let heir = self
            .stayers()
            .filter(|seat| seat.is_serving())
            .min_by_key(|seat| (view.is_outdated(seat), seat.host.is_some_and(|host| !host.is_listed)))?;
        Some(self.does(
            &format!("moving leadership to {}", heir.name()),
            view.ask_leader(Call::MoveLeader(heir.id()?)),
        ))
    }

    /// Every voter that stays must serve a linearizable read, and together they must make a quorum.
    pub fn read_gate(&self) -> Option<Activity> {
        let troubles = health::troubles(self.stayers().filter(|seat| !seat.is_serving()));
        if !troubles.is_empty() {
            return Some(self.says(format!("waiting for every other voter to serve. {troubles}")));
        }
        // One or two voters cannot spare any, and are restarted all the same.
        let electorate = self.view.electorate();
        let needs_strangers =
            electorate > self.view.voters().count() && self.stayers().count() < quorum(electorate);
        needs_strangers
            .then(|| self.says("restarting it would leave the quorum to members that Quorate does not know"))
    }
}
