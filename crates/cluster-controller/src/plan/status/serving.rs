//! `Available` and `Degraded`, while at least one member serves reads.

use quorate_core::{Reason, Truth};
use quorate_etcd::Alarm;
use quorate_lifecycle::Health;

use super::{memory, space};
use crate::plan::facts::{Facts, Member, auth, corruption, needs, problems};

pub fn health(facts: &Facts, is_overdue: bool) -> Health {
    if let Some(health) = refuses_connections(facts, is_overdue).or_else(|| refuses_writes(facts)) {
        return health;
    }
    let serving = facts.voters().filter(|member| member.is_serving()).count();
    let count = format!("{serving} of {} voters serve", facts.total_voters());
    if let Some((reason, message)) = degradation(facts, &count) {
        return Health::degraded(count, reason, message);
    }
    let adopted: Vec<_> =
        facts.members.iter().filter(|member| member.is_adopted()).map(Member::name).collect();
    Health::healthy(match adopted.join(", ") {
        pods if pods.is_empty() => count,
        pods => {
            format!("{count}. These adopted Pods will be restarted before any change of membership: {pods}")
        }
    })
}

fn refuses_connections(facts: &Facts, is_overdue: bool) -> Option<Health> {
    let problem = facts.security.problem.as_ref();
    if facts.security.has_expired_server {
        let cause = problem.map_or("It is being renewed", |problem| &problem.message);
        let message = format!("The members' certificate has expired, so no client can connect. {cause}");
        return Some(Health::outage(Reason::CertificateExpired, message));
    }
    auth::is_service_closed(facts).filter(|is_closed| *is_closed)?;
    let message = "The client Service stays closed until authentication is on";
    Some(match problem.filter(|problem| problem.truth == Truth::False) {
        Some(problem) => Health::outage(problem.reason, format!("{message}. {}", problem.message)),
        None if is_overdue => Health::outage(Reason::EnablingAuth, message),
        None => Health::not_running(Reason::EnablingAuth, message),
    })
}

fn refuses_writes(facts: &Facts) -> Option<Health> {
    if facts.has_alarm(Alarm::Corrupt) {
        return Some(Health::outage(Reason::Corrupt, corruption::describe(facts)?));
    }
    facts.has_alarm(Alarm::NoSpace).then(|| Health::outage(Reason::NoSpace, space::no_space(facts)))
}

/// The most serious thing that is wrong. `count` says how many voters serve.
fn degradation(facts: &Facts, count: &str) -> Option<(Reason, String)> {
    let unhealthy = problems(facts.voters());
    let foreign =
        problems(facts.members.iter().filter(|member| member.host.is_some() && member.is_foreign()));
    let unknown: Vec<_> =
        facts.unknown_members().map(|peer| format!("{} ({})", peer.id, peer.urls.join(" "))).collect();
    Some(if let Some(mismatch) = corruption::describe(facts) {
        (Reason::Corrupt, format!("{count}. {mismatch}"))
    } else if let Some(full) = space::full_volumes(facts.voters().filter(|member| !member.is_serving())) {
        (Reason::DiskFull, format!("{count}. {full}. {unhealthy}"))
    } else if let Some(shortage) = memory::shortage(facts) {
        (Reason::OutOfMemory, format!("{count}. {shortage}. {unhealthy}"))
    } else if !foreign.is_empty() {
        (Reason::ForeignMember, format!("{count}. {foreign}"))
    } else if !unhealthy.is_empty() {
        (Reason::MembersUnhealthy, format!("{count}. {unhealthy}"))
    } else if let Some(claims) = needs::deleted_claims(facts) {
        (Reason::ClaimTerminating, claims.to_string())
    } else if facts.is_locked_out() {
        let message = "Authentication is on, and Quorate is not signed in. It can see neither alarms nor membership, and \
                       changes no member. Put root's password in spec.auth.rootCredentialsSecretRef";
        (Reason::AuthRequired, message.into())
    } else if facts.voters().count() < facts.replicas() {
        (Reason::MembersUnhealthy, format!("{count}, but {} are wanted", facts.replicas()))
    } else if !unknown.is_empty() {
        let unknown = unknown.join(", ");
        (
            Reason::UnknownMember,
            format!("{count}. etcd lists members that Quorate does not know and leaves alone: {unknown}"),
        )
    } else {
        return None;
    })
}
