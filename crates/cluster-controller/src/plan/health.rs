//! `Available` and `Degraded`, from what etcd answered. A Pod's readiness can only ever count against it.

use quorate_core::{ConditionType, Intent, Reason, Truth, Verdict, find_condition, quorum};
use quorate_etcd::Alarm;

use super::{
    Activity,
    activity::with_full_stop,
    adopted, auth, corrupt,
    evidence::{self, Loss},
    memory,
    recover::{self, advice},
    seat::Seat,
    space,
    view::View,
    volume,
};
use crate::world::Contact;

pub struct Health {
    pub available: Verdict,
    pub degraded: Verdict,
}

impl Health {
    fn new(available: Truth, degraded: Truth, reason: Reason, message: impl Into<String>) -> Self {
        let verdict = Verdict::new(available, reason, message);
        Self { degraded: Verdict { truth: degraded, ..verdict.clone() }, available: verdict }
    }

    fn outage(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Truth::False, Truth::True, reason, message)
    }

    /// Not available, and not meant to be just now.
    fn resting(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Truth::False, Truth::False, reason, message)
    }
}

pub fn assess(view: &View, activity: Option<&Activity>, progressing: &Verdict, is_overdue: bool) -> Health {
    let doing = |reason| activity.filter(|activity| activity.reason == reason);
    let claims = view.seats.iter().filter(|seat| seat.claim.is_some()).count();
    let dormant = || {
        Health::resting(Reason::Dormant, format!("The cluster has no replicas, and keeps {claims} claims"))
    };
    if recover::is_outage(view) && doing(Reason::Terminating).is_none() {
        return Health::outage(Reason::Recovering, activity.map_or("", |activity| &activity.message));
    }
    if view.has_lost_all_members() {
        let said = doing(Reason::AllMembersLost).map(|activity| activity.message.clone());
        return Health::outage(
            Reason::AllMembersLost,
            said.unwrap_or_else(|| advice::all_members_lost(view)),
        );
    }
    if let Some(adopting) = doing(Reason::Adopting) {
        return Health::new(Truth::Unknown, Truth::Unknown, adopting.reason, &adopting.message);
    }
    if view.stored.cluster_id.is_none() {
        return match activity {
            None => dormant(),
            Some(_) if is_overdue => Health::outage(progressing.reason, &progressing.message),
            Some(activity) if progressing.reason == Reason::Paused => {
                Health::resting(activity.reason, &activity.message)
            }
            Some(_) if progressing.truth == Truth::False => {
                Health::outage(progressing.reason, &progressing.message)
            }
            Some(_) => Health::resting(progressing.reason, &progressing.message),
        };
    }
    if let Some(terminating) = doing(Reason::Terminating)
        && (view.seats.is_empty() || !view.seats.iter().all(Seat::is_serving))
    {
        return Health::resting(terminating.reason, &terminating.message);
    }
    if view.seats.iter().any(Seat::is_serving) {
        return shut_out(view, is_overdue).unwrap_or_else(|| serving(view));
    }
    if view.spec.replicas == 0
        || (!view.seats.is_empty() && view.seats.iter().all(|seat| seat.intent() == Some(Intent::Sleep)))
    {
        return dormant();
    }
    if view.seats.iter().any(Seat::reads) {
        return unoffered(view, is_overdue);
    }
    let is_stalled = |seat: &Seat| seat.contact() == Contact::Stalled;
    if let Some(activity) =
        doing(Reason::Defragmenting).filter(|_| view.electorate() == 1 && view.voters().all(is_stalled))
    {
        return Health::outage(activity.reason, &activity.message);
    }
    if is_blind(view) {
        let problem = view.world.security.problem.as_ref();
        let hint =
            problem.map_or("Check that it may connect to them on port 2379", |problem| &problem.message);
        let whom =
            if view.spec.is_external() { "the members' hosts" } else { "members whose Pods are ready" };
        let message = format!("The controller cannot reach {whom}. {hint}");
        return Health::new(Truth::Unknown, Truth::Unknown, Reason::Unreachable, message);
    }
    let (needed, troubles) = (quorum(view.electorate()), troubles(view.seats.iter()));
    if let Some(full) = volume::full(view.voters().filter(|seat| seat.status().is_none())) {
        return Health::outage(Reason::DiskFull, format!("No member can serve a read. {full}. {troubles}"));
    }
    if let Some(shortage) = memory::shortage(view) {
        let message = format!("No member can serve a read. {shortage}. {troubles}");
        return Health::outage(Reason::OutOfMemory, message);
    }
    // A node may yet come back, and word of it expires, which would rewrite status each time.
    let has_data = |seat: &&Seat| evidence::loss(view, seat).is_none_or(|loss| loss == Loss::NodeGone);
    let intact: Vec<_> = view.voters().filter(has_data).map(Seat::name).collect();
    if intact.len() < needed && intact.len() < view.voters().count() {
        let survivors = if intact.is_empty() { "no member".into() } else { intact.join(", ") };
        let state = format!(
            "Too few members have their data for a quorum; it survives on {survivors}. Quorate will change nothing. {troubles}"
        );
        let message = advice::last_resort(view, &state, "Unless the lost volumes can be restored, to go on");
        return Health::outage(Reason::QuorumLost, message);
    }
    if let Some((reason, activity)) =
        starting(view).zip(activity.filter(|activity| !activity.blocked && !is_overdue))
    {
        return Health::resting(reason, &activity.message);
    }
    let message = format!(
        "No member can serve a read; {needed} of {} voters are needed. Quorate changes no membership and \
         deletes no data in this state: bring members back. {troubles}",
        view.electorate(),
    );
    Health::outage(
        Reason::QuorumLost,
        advice::last_resort(view, &message, "If they are gone for good, to go on"),
    )
}

/// By the last report the cluster had yet to come up, so its silence is no outage.
fn starting(view: &View) -> Option<Reason> {
    let last = &find_condition(&view.stored.conditions, ConditionType::Available)?.reason;
    let was = |reason: Reason| *last == reason.to_string();
    if was(Reason::Resuming) {
        Some(Reason::Resuming)
    } else {
        (was(Reason::Dormant) || was(Reason::Waking)).then_some(Reason::Waking)
    }
}

/// A read proves a quorum, though no Pod is yet seen to be in the client Service.
fn unoffered(view: &View, is_overdue: bool) -> Health {
    let message =
        format!("There is a quorum, but no member is offered to clients. {}", troubles(view.seats.iter()));
    let last = find_condition(&view.stored.conditions, ConditionType::Available);
    let founding = [Reason::Bootstrapping, Reason::Restoring]
        .into_iter()
        .find(|reason| last.is_some_and(|last| last.reason == reason.to_string()));
    match founding.or_else(|| starting(view)).filter(|_| !is_overdue) {
        Some(reason) => Health::resting(reason, message),
        None => Health::outage(Reason::PodPending, message),
    }
}

pub fn claims_being_lost(view: &View) -> Option<String> {
    let losing = view.seats.iter().filter(|seat| seat.is_losing_claim());
    let claims: Vec<_> = losing.map(|seat| seat.record.layout.claim_name.as_str()).collect();
    (!claims.is_empty())
        .then(|| format!("These claims were deleted, and go when their Pods do: {}", claims.join(", ")))
}

/// Members serve, but no client can get to them.
fn shut_out(view: &View, is_overdue: bool) -> Option<Health> {
    let security = view.world.security;
    if security.has_expired_server {
        let cause = security.problem.as_ref().map_or("It is being renewed", |problem| &problem.message);
        let message = format!("The members' certificate has expired, so no client can connect. {cause}");
        return Some(Health::outage(Reason::CertificateExpired, message));
    }
    auth::is_closed(view).filter(|is_closed| *is_closed)?;
    let message = "The client Service stays closed until authentication is on";
    Some(match security.problem.as_ref().filter(|problem| problem.truth == Truth::False) {
        Some(problem) => Health::outage(problem.reason, format!("{message}. {}", problem.message)),
        None if is_overdue => Health::outage(Reason::EnablingAuth, message),
        None => Health::resting(Reason::EnablingAuth, message),
    })
}

fn serving(view: &View) -> Health {
    if view.has_alarm(Alarm::Corrupt) {
        return Health::outage(Reason::Corrupt, corrupt::describe(view));
    }
    if view.has_alarm(Alarm::NoSpace) {
        return Health::outage(Reason::NoSpace, space::no_space(view));
    }
    let count = format!(
        "{} of {} voters serve",
        view.voters().filter(|seat| seat.is_serving()).count(),
        view.electorate()
    );
    let troubles = troubles(view.voters().filter(|seat| !seat.is_serving()));
    let strangers: Vec<_> =
        view.strangers().map(|peer| format!("{} ({})", peer.id, peer.urls.join(" "))).collect();
    let foreign = self::troubles(view.seats.iter().filter(|seat| seat.host.is_some() && seat.is_foreign()));
    let (reason, message) = if let Some(mismatch) = corrupt::mismatch(view) {
        (Reason::Corrupt, format!("{count}. {mismatch}"))
    } else if let Some(full) = volume::full(view.voters().filter(|seat| !seat.is_serving())) {
        (Reason::DiskFull, format!("{count}. {full}. {troubles}"))
    } else if let Some(shortage) = memory::shortage(view) {
        (Reason::OutOfMemory, format!("{count}. {shortage}. {troubles}"))
    } else if !foreign.is_empty() {
        (Reason::ForeignMember, format!("{count}. {foreign}"))
    } else if !troubles.is_empty() {
        (Reason::MembersUnhealthy, format!("{count}. {troubles}"))
    } else if let Some(claims) = claims_being_lost(view) {
        (Reason::ClaimTerminating, claims)
    } else if view.is_locked_out() {
        let message = "Authentication is on and Quorate is not signed in, so it can see neither alarms nor membership, and \
                       changes no member. It needs root's password, in spec.auth.rootCredentialsSecretRef";
        (Reason::AuthRequired, message.into())
    } else if view.voters().count() < usize::from(view.spec.replicas) {
        (Reason::MembersUnhealthy, format!("{count}, but {} are wanted", view.spec.replicas))
    } else if !strangers.is_empty() {
        (
            Reason::UnknownMember,
            format!(
                "{count}. etcd lists members that Quorate does not know and leaves alone: {}",
                strangers.join(", ")
            ),
        )
    } else {
        let note = adopted::note(view).map(|note| format!(". {note}")).unwrap_or_default();
        return Health::new(Truth::True, Truth::False, Reason::QuorumHealthy, count + &note);
    };
    Health {
        available: Verdict::new(Truth::True, Reason::QuorumAvailable, count),
        degraded: Verdict::new(Truth::True, reason, message),
    }
}

/// Enough members for a quorum look alive but cannot be asked, and none that can be asked says otherwise.
fn is_blind(view: &View) -> bool {
    let may_run = |seat: &Seat| match seat.host {
        Some(_) => !seat.probe.is_some_and(|probe| probe.is_closed),
        None => seat.looks_alive(),
    };
    let unseen = view.voters().filter(|seat| seat.contact() == Contact::Unreachable && may_run(seat));
    unseen.count() >= quorum(view.electorate()) && view.voters().all(|seat| seat.status().is_none())
}

pub fn troubles<'v, 'a: 'v>(seats: impl Iterator<Item = &'v Seat<'a>>) -> String {
    let sentence = |seat: &Seat| format!("{}: {}", seat.name(), with_full_stop(seat.trouble()));
    seats.map(sentence).collect::<Vec<_>>().join(" ")
}
