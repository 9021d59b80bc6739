//! `Available` and `Degraded`, from what etcd answered. A Pod's readiness never makes a cluster look healthy.

use quorate_core::{Intent, Reason, Truth, Verdict, quorum, recovery::SuggestedRecovery};
use quorate_lifecycle::Health;

use super::{
    advice::{self, Advice},
    memory, serving, space,
};
use crate::{
    observations::Contact,
    plan::{
        facts::{Facts, Member, evidence, problems, recovery},
        step::Activity,
    },
};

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
        .or_else(|| facts.members.iter().any(Member::is_serving).then(|| serving::health(facts, is_overdue)))
        .or_else(|| explain_silence(facts, activity, is_overdue));
    if let Some(health) = explained {
        return (health, None);
    }
    let with_data: Vec<_> =
        facts.voters().filter(|it| evidence::may_have_data(facts, it)).map(Member::name).collect();
    if with_data.len() < quorum(facts.total_voters()) && with_data.len() < facts.voters().count() {
        return outage(Reason::QuorumLost, advice::data_lost(facts, &with_data));
    }
    match starting(facts).zip(activity.filter(|activity| !activity.blocked && !is_overdue)) {
        Some((reason, activity)) => (Health::not_running(reason, activity.message()), None),
        None => outage(Reason::QuorumLost, advice::members_down(facts)),
    }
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
    if facts.replicas() == 0
        || (!members.is_empty() && members.iter().all(|it| it.intent() == Some(Intent::Sleep)))
    {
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
        let hint =
            problem.map_or("Check that it may connect to them on port 2379", |problem| &problem.message);
        let whom =
            if facts.spec.is_external() { "the members' hosts" } else { "members whose Pods are ready" };
        return Some(Health::unknown(
            Reason::Unreachable,
            format!("The controller cannot reach {whom}. {hint}"),
        ));
    }
    let full = space::full_volumes(facts.voters().filter(|member| member.status().is_none()));
    let (reason, cause) = full
        .map(|it| (Reason::DiskFull, it))
        .or_else(|| Some((Reason::OutOfMemory, memory::shortage(facts)?)))?;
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
        Some(_) => !member.probe.is_some_and(|probe| probe.is_closed),
        None => member.is_pod_ready(),
    };
    let unreachable =
        facts.voters().filter(|member| member.contact() == Contact::Unreachable && may_run(member));
    unreachable.count() >= quorum(facts.total_voters())
        && facts.voters().all(|member| member.status().is_none())
}
