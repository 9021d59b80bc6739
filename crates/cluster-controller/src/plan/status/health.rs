//! `Available` and `Degraded`, from what etcd answered. A Pod's readiness never makes a cluster look healthy.

use quorate_core::{
    DisruptionKind, Intent, Reason, Truth, Verdict, pods, quorum, recovery::SuggestedRecovery,
};
use quorate_etcd::Alarm;
use quorate_lifecycle::Health;

use super::advice::{self, Advice};
use super::space;
use crate::observations::Contact;
use crate::plan::facts::{Facts, Member, auth, corruption, evidence, needs, problems, recovery, stability};
use crate::plan::step::Activity;

pub fn assess(
    facts: &Facts,
    activity: Option<&Activity>,
    progressing: &Verdict,
    is_overdue: bool,
) -> (Health, Option<SuggestedRecovery>) {
    let outage = |reason, Advice { message, suggestion }| (Health::outage(reason, message), suggestion);
    let is_terminating = activity.is_some_and(|it| it.reason == Reason::Terminating);
    if recovery::is_outage(facts) && !is_terminating {
        let message = activity.map(|it| it.message().to_string()).unwrap_or_default();
        return (Health::outage(Reason::Recovering, message), None);
    }
    if facts.has_lost_all_members() {
        return outage(Reason::AllMembersLost, advice::all_members_lost(facts));
    }
    let explained = not_in_service(facts, activity, progressing, is_overdue)
        .or_else(|| facts.members.iter().any(Member::is_serving).then(|| while_serving(facts, is_overdue)))
        .or_else(|| explain_silence(facts, activity, is_overdue));
    if let Some(health) = explained {
        return (health, None);
    }
    let with_data: Vec<_> =
        facts.voters().filter(|it| evidence::may_have_data(facts, it)).map(Member::name).collect();
    if with_data.len() < quorum(facts.total_voters()) && with_data.len() < facts.voters().count() {
        return outage(Reason::QuorumLost, advice::data_lost(facts, &with_data));
    }
    match (starting(facts), activity.filter(|activity| !activity.blocked && !is_overdue)) {
        (Some(reason), Some(activity)) => (Health::not_running(reason, activity.message()), None),
        (None, Some(activity)) if is_restarting_only_voter(facts) => {
            let message = format!("The cluster's only member is restarting. {}", activity.message());
            (Health::outage(Reason::QuorumLost, message), None)
        }
        _ => outage(Reason::QuorumLost, advice::members_down(facts)),
    }
}

/// That is an outage, but nothing to recover from.
fn is_restarting_only_voter(facts: &Facts) -> bool {
    facts.total_voters() == 1
        && facts.stored.disruption.as_ref().is_some_and(|slot| slot.kind == DisruptionKind::Restart)
        && !facts.voters().any(Member::keeps_failing)
}

/// The cluster is being adopted, founded or deleted.
fn not_in_service(
    facts: &Facts,
    activity: Option<&Activity>,
    progressing: &Verdict,
    is_overdue: bool,
) -> Option<Health> {
    let doing = |reason| activity.filter(|activity| activity.reason == reason);
    if let Some(adopting) = doing(Reason::Adopting) {
        return Some(Health::unknown(adopting.reason, adopting.message()));
    }
    if facts.stored.cluster_id.is_none() {
        return Some(match activity {
            None => dormant(facts),
            Some(activity) if progressing.reason == Reason::Paused => {
                Health::not_running(activity.reason, activity.message())
            }
            Some(_) if is_overdue || progressing.truth == Truth::False => {
                Health::outage(progressing.reason, &progressing.message)
            }
            Some(_) => Health::not_running(progressing.reason, &progressing.message),
        });
    }
    let terminating = doing(Reason::Terminating)?;
    (facts.members.is_empty() || !facts.members.iter().all(Member::is_serving))
        .then(|| Health::not_running(terminating.reason, terminating.message()))
}

/// Why no member serves, if the cause is one that no recovery would help with.
fn explain_silence(facts: &Facts, activity: Option<&Activity>, is_overdue: bool) -> Option<Health> {
    let members = &facts.members;
    let is_asleep = !members.is_empty() && members.iter().all(|it| it.intent() == Some(Intent::Sleep));
    if facts.replicas() == 0 || is_asleep {
        return Some(dormant(facts));
    }
    if members.iter().any(Member::reads) {
        return Some(no_endpoints(facts, is_overdue));
    }
    let is_only_voter_stalled =
        facts.total_voters() == 1 && facts.voters().all(|it| it.contact() == Contact::Stalled);
    if let Some(activity) = activity.filter(|it| it.reason == Reason::Defragmenting && is_only_voter_stalled)
    {
        return Some(Health::outage(activity.reason, activity.message()));
    }
    if is_unreachable(facts) {
        let problem = facts.security.problem.as_ref();
        let (whom, hint) = match (facts.spec.is_external(), facts.environment.is_forwarded) {
            (true, false) => ("the members' hosts", "Check that it may connect to them on port 2379"),
            (false, false) => {
                ("members whose Pods are ready", "Check that it may connect to them on port 2379")
            }
            (true, true) => ("the members' hosts", "That needs podNetwork: routed in this cluster's Secret"),
            (false, true) => (
                "the members from its management cluster",
                "Check their nodes, and look for port-forward errors in the controller's log",
            ),
        };
        let hint = problem.map_or(hint, |problem| &problem.message);
        let message = format!("The controller cannot reach {whom}. {hint}");
        return Some(Health::unknown(Reason::Unreachable, message));
    }
    let full = space::full_volumes(facts.voters().filter(|member| member.status().is_none()));
    let (reason, cause) = full
        .map(|it| (Reason::DiskFull, it))
        .or_else(|| Some((Reason::OutOfMemory, memory_shortage(facts)?)))?;
    Some(Health::outage(reason, format!("No member can serve a read. {cause}. {}", problems(members))))
}

fn dormant(facts: &Facts) -> Health {
    let claims = facts.members.iter().filter(|member| member.claim.is_some()).count();
    Health::not_running(Reason::Dormant, format!("The cluster has no replicas, and keeps {claims} claims"))
}

/// If the stored status says that the cluster was still starting, its silence is not an outage.
fn starting(facts: &Facts) -> Option<Reason> {
    match facts.last_availability() {
        Some(Reason::Resuming) => Some(Reason::Resuming),
        Some(Reason::Dormant | Reason::Waking) => Some(Reason::Waking),
        _ => None,
    }
}

/// A read proves a quorum, but no Pod is in the client Service yet.
fn no_endpoints(facts: &Facts, is_overdue: bool) -> Health {
    let message =
        format!("There is a quorum, but no member is in the client Service. {}", problems(&facts.members));
    let founding =
        facts.last_availability().filter(|it| matches!(it, Reason::Bootstrapping | Reason::Restoring));
    match founding.or_else(|| starting(facts)).filter(|_| !is_overdue) {
        Some(reason) => Health::not_running(reason, message),
        None => Health::outage(Reason::PodPending, message),
    }
}

/// Enough members for a quorum seem to run but cannot be reached, and no member that answers says otherwise.
fn is_unreachable(facts: &Facts) -> bool {
    let may_run = |member: &Member| match member.host {
        Some(_) => !member.is_port_closed(),
        None => member.is_pod_ready() || member.is_cut_off,
    };
    let unreachable =
        facts.voters().filter(|member| member.contact() == Contact::Unreachable && may_run(member));
    unreachable.count() >= quorum(facts.total_voters())
        && facts.voters().all(|member| member.status().is_none())
}

/// At least one member serves reads.
fn while_serving(facts: &Facts, is_overdue: bool) -> Health {
    if let Some(health) = refuses_connections(facts, is_overdue).or_else(|| refuses_writes(facts)) {
        return health;
    }
    let serving = facts.serving_voters().count();
    let count = format!("{serving} of {} voters serve", facts.total_voters());
    if let Some((reason, message)) = degradation(facts, &count) {
        return Health::degraded(count, reason, message);
    }
    let adopted: Vec<_> =
        facts.members.iter().filter(|member| member.is_adopted()).map(Member::name).collect();
    if adopted.is_empty() {
        return Health::healthy(count);
    }
    let note = "These adopted Pods will be restarted before any change of membership";
    Health::healthy(format!("{count}. {note}: {}", adopted.join(", ")))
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
    } else if let Some(shortage) = memory_shortage(facts) {
        (Reason::OutOfMemory, format!("{count}. {shortage}. {unhealthy}"))
    } else if !foreign.is_empty() {
        (Reason::ForeignMember, format!("{count}. {foreign}"))
    } else if !unhealthy.is_empty() {
        let cannot_replace = " spec.replaceAfter has no effect, because the controller cannot read Nodes; set \
                              clusterController.readNodes";
        let note =
            if facts.spec.replace_after.is_some() && facts.refusals.nodes { cannot_replace } else { "" };
        (Reason::MembersUnhealthy, format!("{count}. {unhealthy}{note}"))
    } else if let Some(claims) = needs::deleted_claims(facts) {
        (Reason::ClaimTerminating, claims.to_string())
    } else if facts.is_locked_out() {
        let message = "Authentication is on, and Quorate is not signed in. It can see neither alarms nor membership, and \
                       changes no member. Put root's password in the Secret that spec.auth.rootCredentialsSecretRef names";
        (Reason::AuthRequired, message.into())
    } else if facts.voters().count() < facts.replicas() {
        (Reason::MembersUnhealthy, format!("{count}, but {} are wanted", facts.replicas()))
    } else if !unknown.is_empty() {
        let note = "etcd lists members that Quorate does not know and leaves alone";
        (Reason::UnknownMember, format!("{count}. {note}: {}", unknown.join(", ")))
    } else {
        return None;
    })
}

/// Names the voters that ran out of memory, if more memory would give the cluster a quorum.
/// More memory brings them back with all their data.
fn memory_shortage(facts: &Facts) -> Option<String> {
    let killed: Vec<_> = facts.voters().filter(|member| is_out_of_memory(facts, member)).collect();
    // A volume in memory goes with its Pod, so only a replacement brings more memory, and that needs a quorum.
    let can_change = !facts.spec.storage.in_memory() || facts.voters().any(Member::reads);
    let would_serve = || facts.voters().filter(|member| would_serve(facts, member)).count();
    if killed.is_empty() || !can_change || would_serve() < quorum(facts.total_voters()) {
        return None;
    }
    let mut templates = killed.iter().filter_map(|member| member.template());
    let remedy = match templates.any(|template| template.resources.limits.contains_key("memory")) {
        true => "Raise spec.resources.limits.memory",
        false => {
            "Raise spec.resources.requests.memory and, if the namespace has a LimitRange, spec.resources.limits.memory"
        }
    };
    let names: Vec<_> = killed.into_iter().map(Member::name).collect();
    Some(format!("These members ran out of memory: {}. {remedy}; no data is lost", names.join(", ")))
}

/// Also true while its container runs for a moment between two kills.
fn is_out_of_memory(facts: &Facts, member: &Member) -> bool {
    !member.is_serving()
        && member.live_pod().is_some_and(pods::was_oom_killed)
        && stability::is_unstable(facts, member)
}

/// A member that has just started answers nothing until there is a quorum, but its port is open.
fn would_serve(facts: &Facts, member: &Member) -> bool {
    let is_restarting = facts.stored.disruption.as_ref().is_some_and(|slot| slot.member == member.name());
    (member.contact() != Contact::Unreachable || is_out_of_memory(facts, member) || is_restarting)
        && !member.is_foreign()
        && evidence::loss(facts, member).is_none()
}
