//! A CORRUPT alarm. etcd blames whoever differs from the leader, even when it is the leader that is wrong, so
//! the members' hashes decide who goes.

use quorate_core::{DisruptionKind, Intent, Reason, quorum};
use quorate_etcd::{Alarm, Digest};

use super::{Activity, Call, Step, choose, disrupt, seat::Seat, view::View};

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

pub fn next(view: &View) -> Option<Activity> {
    view.roster.filter(|_| view.has_alarm(Alarm::Corrupt))?;
    let replacing = |message| Activity::new(Reason::Replacing, message);
    match examine(view) {
        Finding::Pending => {
            let unasked = view.voters().filter(|seat| seat.reads() && digest(view, seat).is_none());
            let ask = |seat: &Seat| Some(Step::Etcd { via: seat.via()?, call: Call::Digest(seat.id()?) });
            let steps: Vec<_> = unasked.filter_map(ask).collect();
            (!steps.is_empty()).then(|| replacing("Comparing the members' data").doing(steps))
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
    view.has_alarm(Alarm::Corrupt).then(|| Activity::blocked(Reason::Corrupt, describe(view)))
}

pub fn describe(view: &View) -> String {
    let accused: Vec<_> = view.seats.iter().filter(|seat| is_accused(view, seat)).map(Seat::name).collect();
    let whom = if accused.is_empty() { String::new() } else { format!(" for {}", accused.join(", ")) };
    let next = match examine(view) {
        Finding::Pending => "Quorate compares the voters' data, which takes all of them".into(),
        Finding::Culprit(seat) if seat.host.is_some() => {
            format!("Drop the address of {}, move its data aside, and add it again", seat.name())
        }
        Finding::Culprit(seat) => format!("{} is replaced, and its claim kept", seat.name()),
        Finding::Sound => "The voters' data agrees".into(),
        Finding::Undecided => {
            "No majority can vouch for the data. Recover from a snapshot or a survivor, or run `etcdctl alarm disarm` if you trust it"
                .to_owned()
        }
    };
    format!("etcd has raised a CORRUPT alarm{whom}, and refuses writes. {next}")
}
