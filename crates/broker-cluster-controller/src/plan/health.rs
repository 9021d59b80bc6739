//! `Available` and `Degraded`, from what Redpanda answered. A Pod's readiness can only ever count against it.

use std::collections::BTreeSet;

use quorate_core::{Reason, Truth, Verdict, quorum};
use quorate_redpanda::Error;

use super::{Activity, claims, seat::Seat, view::View};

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

    fn unknown(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(Truth::Unknown, Truth::Unknown, reason, message)
    }
}

/// `work` is what `Progressing` would be, were the cluster not paused.
pub fn assess(view: &View, activity: Option<&Activity>, work: &Verdict) -> Health {
    if view.witness.is_some() {
        let mut health = serving(view);
        if !view.seats.iter().any(Seat::looks_alive) && health.available.truth != Truth::False {
            let message = "No broker's Pod is ready, so the client Service leads nowhere";
            health.available = Verdict::new(Truth::False, Reason::PodPending, message);
        }
        return health;
    }
    if let Some(message) = uuid_changed(view) {
        return Health::outage(Reason::ClusterUUIDChanged, message);
    }
    if let Some(blind) = blindness(view) {
        return blind;
    }
    if view.world.is_being_deleted() {
        return Health::new(Truth::False, Truth::False, work.reason, &work.message);
    }
    if view.stored.cluster_uuid.is_none() && activity.is_some() {
        let degraded = if work.truth == Truth::True { Truth::False } else { Truth::True };
        return Health::new(Truth::False, degraded, work.reason, &work.message);
    }
    if let Some(message) = claims::beyond_repair(view) {
        return Health::outage(Reason::QuorumLost, message);
    }
    let message = format!(
        "There is no controller leader. Quorate restarts only brokers that are down, and decommissions none: \
         bring brokers back. {}",
        troubles(view.seats.iter())
    );
    Health::outage(Reason::QuorumLost, message)
}

/// The brokers look alive but cannot be asked, which is no evidence that they are not.
fn blindness(view: &View) -> Option<Health> {
    let unseen: Vec<_> =
        view.seats.iter().filter(|seat| seat.looks_alive() && seat.answer().is_none()).collect();
    if unseen.len() < quorum(view.seats.len()) || view.seats.iter().any(|seat| seat.answer().is_some()) {
        return None;
    }
    if let Some((reason, message)) = &view.world.survey.fault {
        return Some(Health::unknown(*reason, message));
    }
    let is_refused = |seat: &&Seat| matches!(seat.contact, Some(Err(Error::Unauthorized | Error::Forbidden)));
    let (reason, advice) = match unseen.iter().any(is_refused) {
        true => (Reason::CredentialsRejected, "Check that spec.auth names a superuser"),
        false => (Reason::Unreachable, "Check spec.tls.admin, and that it may connect to them on port 9644"),
    };
    let troubles = troubles(unseen.into_iter());
    Some(Health::unknown(
        reason,
        format!("The controller cannot ask brokers whose Pods are ready. {advice}. {troubles}"),
    ))
}

fn serving(view: &View) -> Health {
    // One that has yet to join, or has left, is no loss.
    let counted = || {
        view.seats.iter().filter(|seat| seat.member.is_some() || (seat.id().is_some() && !seat.is_leaving()))
    };
    let count = format!(
        "{} of {} brokers serve",
        counted().filter(|seat| lasting_complaint(seat).is_none()).count(),
        counted().count()
    );
    let troubles = troubles(counted());
    let available = Verdict::new(Truth::True, Reason::QuorumAvailable, &count);
    let Some(health) = view.health() else {
        let message = format!("{count}, but the cluster's health cannot be read");
        return Health::unknown(Reason::Unreachable, message);
    };
    if health.leaderless() > 0 {
        let example =
            health.leaderless_partitions.first().map(|name| format!(", such as {name}")).unwrap_or_default();
        let message =
            format!("{} partitions have no leader{example}. {count}. {troubles}", health.leaderless());
        return Health::outage(Reason::PartitionsUnavailable, message.trim_end());
    }
    let strangers: Vec<_> = (view.strangers())
        .map(|member| {
            format!("node {} ({})", member.node_id, if member.is_live() { "alive" } else { "down" })
        })
        .collect();
    let (reason, message) = if let Some(message) = uuid_changed(view) {
        (Reason::ClusterUUIDChanged, message)
    } else if !troubles.is_empty() {
        (Reason::MembersUnhealthy, format!("{count}. {troubles}"))
    } else if let Some(message) = claims::doomed(view) {
        (Reason::ClaimTerminating, message)
    } else if !strangers.is_empty() {
        let strangers = strangers.join(", ");
        let advice = "`rpk redpanda admin brokers decommission ID` removes one that is gone for good";
        (Reason::UnknownMember, format!("{count}. Redpanda also lists {strangers}; {advice}"))
    } else if health.under_replicated() > 0 {
        let message = format!("{count}, but {} partitions are under-replicated", health.under_replicated());
        (Reason::PartitionsUnderReplicated, message)
    } else if !health.is_healthy {
        (
            Reason::MembersUnhealthy,
            format!("{count}, but Redpanda reports {}", health.unhealthy_reasons.join(", ")),
        )
    } else {
        return Health::new(Truth::True, Truth::False, Reason::QuorumHealthy, count);
    };
    Health { available, degraded: Verdict::new(Truth::True, reason, message) }
}

/// A broker that has just begun to serve is given time to pass its readiness probe.
fn lasting_complaint<'s>(seat: &'s Seat) -> Option<&'s str> {
    seat.complaint().filter(|_| !seat.is_serving() || seat.is_steady())
}

/// A sentence on each that is not serving.
pub fn troubles<'v, 'a: 'v>(seats: impl Iterator<Item = &'v Seat<'a>>) -> String {
    let sentence = |seat: &Seat| Some(format!("{}: {}.", seat.name, lasting_complaint(seat)?));
    seats.filter_map(sentence).collect::<Vec<_>>().join(" ")
}

/// What to say if a broker belongs to another Redpanda cluster than this one.
pub fn uuid_changed(view: &View) -> Option<String> {
    let others = view.seats.iter().filter_map(|seat| {
        let uuid = seat.answer()?.cluster_uuid.as_deref().filter(|uuid| Some(*uuid) != view.uuid)?;
        Some(format!("{} reports {uuid}", seat.name))
    });
    let others = others.collect::<BTreeSet<_>>().into_iter().collect::<Vec<_>>().join(", ");
    let (namespace, name) = (view.namespace, view.name);
    Some(match view.uuid {
        _ if others.is_empty() => return None,
        None => format!("The brokers belong to different clusters: {others}. Restore the right volumes"),
        Some(uuid) => format!(
            "The cluster's UUID is {uuid}, but {others}: its data is not there. Quorate changes no broker. \
             Restore the volumes, or accept the new cluster with `kubectl -n {namespace} patch brokercluster {name} \
             --subresource=status --type=merge --patch='{{\"status\":{{\"clusterUUID\":null,\"appliedConfig\":null}}}}'`"
        ),
    })
}
