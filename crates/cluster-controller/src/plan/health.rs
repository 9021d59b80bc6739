//! `Available` and `Degraded`, from what etcd answered. A Pod's readiness can only ever count against it.

use kube::ResourceExt;
use quorate_core::{
    ConditionType, Intent, Reason, Record, Truth, Verdict, find_condition, metadata::is_terminating, names,
    pods, quorum,
};
use quorate_etcd::Alarm;

use super::{
    Activity, auth,
    evidence::{self, Loss},
    seat::Seat,
    view::View,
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
    if let Some(lost) = doing(Reason::AllMembersLost) {
        return Health::outage(lost.reason, &lost.message);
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
    if view.seats.iter().any(Seat::is_serving) {
        return shut_out(view, is_overdue).unwrap_or_else(|| serving(view, is_overdue));
    }
    if let Some(terminating) = doing(Reason::Terminating) {
        return Health::resting(terminating.reason, &terminating.message);
    }
    if view.spec.replicas == 0
        || (!view.seats.is_empty() && view.seats.iter().all(|seat| seat.intent() == Some(Intent::Sleep)))
    {
        return dormant();
    }
    if is_blind(view) {
        let problem = view.world.security.problem.as_ref();
        let hint =
            problem.map_or("Check that it may connect to them on port 2379", |problem| &problem.message);
        let message = format!("The controller cannot reach members whose Pods are ready. {hint}");
        return Health::new(Truth::Unknown, Truth::Unknown, Reason::Unreachable, message);
    }
    let (needed, troubles) = (quorum(view.electorate()), troubles(view.seats.iter()));
    // A node may yet come back, and word of it expires, which would rewrite status each time.
    let has_data = |seat: &&Seat| evidence::loss(view, seat).is_none_or(|loss| loss == Loss::NodeGone);
    let intact: Vec<_> = view.voters().filter(has_data).map(Seat::name).collect();
    if intact.len() < needed && intact.len() < view.voters().count() {
        return Health::outage(Reason::QuorumLost, format!("{} {troubles}", beyond_repair(view, &intact)));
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
    Health::outage(Reason::QuorumLost, message)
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

fn beyond_repair(view: &View, intact: &[&str]) -> String {
    let survivors = if intact.is_empty() { "no member".into() } else { intact.join(", ") };
    let (namespace, name) = (view.namespace, view.name);
    format!(
        "Too few members have their data for a quorum; it survives on {survivors}. Quorate will change nothing. \
         Restore the lost volumes, or start empty: `kubectl -n {namespace} delete etcdcluster {name}`, \
         `kubectl -n {namespace} annotate pvc -l {} quorate.io/retired=true`, and apply the cluster again.",
        names::selector_string(name),
    )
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

fn serving(view: &View, is_overdue: bool) -> Health {
    if view.has_alarm(Alarm::Corrupt) {
        return Health::outage(
            Reason::Corrupt,
            "etcd has raised a CORRUPT alarm; `etcdctl alarm list` names the member",
        );
    }
    if view.has_alarm(Alarm::NoSpace) {
        let message = "etcd has reached its quota and refuses writes. Delete keys, compact and defragment, or raise \
                       spec.options.quotaBackendBytes; then run `etcdctl alarm disarm`";
        return Health::outage(Reason::NoSpace, message);
    }
    let count = format!(
        "{} of {} voters serve",
        view.voters().filter(|seat| seat.is_serving()).count(),
        view.electorate()
    );
    let troubles = troubles(view.voters().filter(|seat| !seat.is_serving()));
    let strangers: Vec<_> =
        view.strangers().map(|peer| format!("{} ({})", peer.id, peer.urls.join(" "))).collect();
    // Growing is no cause for concern, unless it makes up for a loss or has stalled.
    let awaits_replacement =
        view.world.objects.members.iter().any(|member| member.spec.intent == Intent::AwaitReplacement);
    let (reason, message) = if !troubles.is_empty() {
        (Reason::MembersUnhealthy, format!("{count}. {troubles}"))
    } else if let Some(claims) = claims_being_lost(view) {
        (Reason::ClaimTerminating, claims)
    } else if view.is_locked_out() {
        let message = "Authentication is on and Quorate is not signed in, so it can see neither alarms nor membership, and \
                       changes no member. It needs root's password, in spec.auth.rootCredentialsSecretRef";
        (Reason::AuthRequired, message.into())
    } else if view.voters().count() < usize::from(view.spec.replicas) && (is_overdue || awaits_replacement) {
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
        return Health::new(Truth::True, Truth::False, Reason::QuorumHealthy, count);
    };
    Health {
        available: Verdict::new(Truth::True, Reason::QuorumAvailable, count),
        degraded: Verdict::new(Truth::True, reason, message),
    }
}

/// Enough members for a quorum look alive but cannot be asked, and none that can be asked says otherwise.
fn is_blind(view: &View) -> bool {
    let unseen = view.voters().filter(|seat| seat.contact() == Contact::Unreachable && seat.looks_alive());
    unseen.count() >= quorum(view.electorate()) && view.voters().all(|seat| seat.status().is_none())
}

pub fn troubles<'v, 'a: 'v>(seats: impl Iterator<Item = &'v Seat<'a>>) -> String {
    let sentence = |seat: &Seat| format!("{}: {}.", seat.name(), seat.trouble().trim_end_matches('.'));
    seats.map(sentence).collect::<Vec<_>>().join(" ")
}

pub fn all_members_lost(view: &View) -> String {
    let list = |names: Vec<String>| if names.is_empty() { "none".into() } else { names.join(", ") };
    let objects = view.world.objects;
    let pods: Vec<_> = objects
        .pods
        .iter()
        .filter(|pod| !is_terminating(&pod.metadata) && !pods::has_ended(pod))
        .map(|pod| pod.name_any())
        .collect();
    let has_data = |meta| !is_terminating(meta) && !Record::is_retired(meta);
    let claims: Vec<_> = objects
        .claims
        .iter()
        .filter(|claim| has_data(&claim.metadata))
        .map(|claim| claim.name_any())
        .collect();
    let (name, namespace) = (view.name, view.namespace);
    let ways = if pods.is_empty() && claims.is_empty() {
        format!(
            "To recover, restore the claims from a backup, and then delete and apply the EtcdCluster. Without them, \
             `kubectl -n {namespace} delete etcdcluster {name}` and applying it again gives an empty cluster"
        )
    } else {
        format!(
            "To recover, restore any one EtcdMember from a backup, or run `kubectl -n {namespace} delete etcdcluster \
             {name} --cascade=orphan` and apply the EtcdCluster again: it takes charge of what survived"
        )
    };
    format!(
        "Every EtcdMember is gone, and Quorate will change nothing. Surviving Pods: {}. Surviving claims: {}. {ways}",
        list(pods),
        list(claims)
    )
}
