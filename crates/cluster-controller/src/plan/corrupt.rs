//! Members whose data differs, as the routine comparison or a CORRUPT alarm shows. etcd blames whoever differs
//! from the leader, even when it is the leader that is wrong, so the majority of hashes decides who goes.

use quorate_core::{DisruptionKind, Intent, Reason, quorum};
use quorate_etcd::{Alarm, Digest};

use super::{Activity, Call, Step, choose, disrupt, seat::Seat, view::View};
use crate::world::{Job, Task};

enum Finding<'v, 'a> {
    /// Not every voter has given its hash.
    Pending,
    Culprit(&'v Seat<'a>),
    /// The voters that are left agree.
    Sound,
    /// There is no majority to tell right from wrong.
    Undecided,
}

fn digest(view: &View, seat: &Seat) -> Option<Digest> {
    let digest = *view.world.survey.chores.digests.get(&seat.id()?)?;
    (digest.revision == seat.status()?.store.revision).then_some(digest)
}

fn is_accused(view: &View, seat: &Seat) -> bool {
    view.seats.iter().filter_map(Seat::status).any(|it| seat.id().is_some_and(|id| it.accused.contains(&id)))
}

fn examine<'v, 'a>(view: &'v View<'a>) -> Finding<'v, 'a> {
    let Some(digests) = view.voters().map(|seat| digest(view, seat)).collect::<Option<Vec<_>>>() else {
        return Finding::Pending;
    };
    let voters = digests.len();
    let sharers = |seat: &Seat| digests.iter().filter(|other| Some(**other) == digest(view, seat)).count();
    if !view.voters().any(|seat| sharers(seat) >= quorum(voters)) {
        return Finding::Undecided;
    }
    // One that is blamed although it agrees goes too, unless the real culprit has gone already.
    let is_whole = voters >= usize::from(view.spec.replicas).max(3);
    let odd = view.voters().find(|seat| sharers(seat) < quorum(voters));
    match (odd, view.voters().find(|seat| is_accused(view, seat))) {
        (Some(seat), _) => Finding::Culprit(seat),
        (None, Some(seat)) if is_whole => Finding::Culprit(seat),
        (None, Some(_)) if voters == 1 => Finding::Undecided,
        (None, _) => Finding::Sound,
    }
}

/// What the routine comparison has found among today's voters, if they differ.
fn compare<'v, 'a>(view: &'v View<'a>) -> Option<Finding<'v, 'a>> {
    let hash = |seat: &Seat| view.world.survey.chores.mismatch.get(&seat.id()?);
    let compared = || view.voters().filter(|seat| hash(seat).is_some());
    let sharers = |seat: &Seat| compared().filter(|other| hash(other) == hash(seat)).count();
    let rarest =
        compared().min_by_key(|seat| sharers(seat)).filter(|seat| sharers(seat) < compared().count())?;
    let has_majority = compared().any(|seat| sharers(seat) >= quorum(view.voters().count()));
    Some(if has_majority { Finding::Culprit(rarest) } else { Finding::Undecided })
}

/// Its data differs from that of a majority.
pub fn differs(view: &View, seat: &Seat) -> bool {
    matches!(compare(view), Some(Finding::Culprit(culprit)) if culprit.name() == seat.name())
}

/// Says how the members differ, if the routine comparison has found that they do.
pub fn mismatch(view: &View) -> Option<String> {
    Some(match compare(view)? {
        Finding::Culprit(seat) => format!("The data of {} differs from the others'. {}", seat.name(), remedy(seat)),
        _ => "The members' data differs, and no majority agrees, so clients may get wrong answers. Decommission the \
              member that is wrong, or recover from a snapshot or a survivor with force"
            .into(),
    })
}

fn remedy(seat: &Seat) -> String {
    match seat.host {
        Some(_) => format!("Drop the address of {}, move its data aside, and add it again", seat.name()),
        None => format!("{} is replaced, and its claim kept", seat.name()),
    }
}

pub fn next(view: &View) -> Option<Activity> {
    view.roster?;
    let finding = if view.has_alarm(Alarm::Corrupt) { examine(view) } else { compare(view)? };
    let replacing = |message| Activity::new(Reason::Replacing, message);
    match finding {
        Finding::Pending => {
            let seat = view.voters().find(|seat| seat.reads() && digest(view, seat).is_none())?;
            let start = Step::Start { via: seat.via()?, job: Job { member: seat.id()?, task: Task::Hash } };
            let start = view.world.survey.chores.job.is_none().then_some(start);
            Some(replacing("Comparing the members' data").doing(start))
        }
        Finding::Culprit(seat) if seat.host.is_none() && !choose::is_behind_a_fix(view, seat) => Some(
            disrupt::begin(view, seat, DisruptionKind::Replace, Some(Intent::Retire), "its data is corrupt"),
        ),
        Finding::Sound => Some(
            replacing("The members agree; disarming the CORRUPT alarm")
                .once_confirmed(view, view.ask_leader(Call::Disarm(Alarm::Corrupt))),
        ),
        Finding::Culprit(_) | Finding::Undecided => None,
    }
}

/// Nobody may join while this holds, because a new member copies the leader's data.
pub fn hold(view: &View) -> Option<Activity> {
    let message = view.has_alarm(Alarm::Corrupt).then(|| describe(view)).or_else(|| mismatch(view))?;
    Some(Activity::blocked(Reason::Corrupt, message))
}

/// Some member's data is wrong, by an alarm or by the routine comparison.
pub fn is_suspected(view: &View) -> bool {
    view.has_alarm(Alarm::Corrupt) || compare(view).is_some()
}

pub fn describe(view: &View) -> String {
    let accused: Vec<_> = view.seats.iter().filter(|seat| is_accused(view, seat)).map(Seat::name).collect();
    let whom = if accused.is_empty() { String::new() } else { format!(" for {}", accused.join(", ")) };
    let next = match examine(view) {
        Finding::Pending => "Quorate compares the voters' data, which takes all of them".into(),
        Finding::Culprit(seat) => remedy(seat),
        Finding::Sound => "The voters' data agrees".into(),
        Finding::Undecided => {
            "No majority can vouch for the data. Recover from a snapshot or a survivor, or run `etcdctl alarm disarm` if you trust it"
                .to_owned()
        }
    };
    format!("etcd has raised a CORRUPT alarm{whom}, and refuses writes. {next}")
}
