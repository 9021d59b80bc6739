//! `Available` and `Degraded`, from Redpanda's answers. A ready Pod is never taken as a sign of health.

use kube::ResourceExt;
use quorate_core::{Reason, Truth, Verdict, metadata::is_terminating, pods, quorum};
use quorate_lifecycle::Health;
use quorate_redpanda::Error;

use crate::messages::Blocker;
use crate::plan::facts::{Facts, Member, problems};

/// `work` is what `Progressing` would be without a pause.
pub fn assess(facts: &Facts, has_activity: bool, work: &Verdict) -> Health {
    if facts.source.is_some() {
        let mut health = with_leader(facts);
        if !facts.members.iter().any(Member::has_ready_pod) && health.available.truth != Truth::False {
            let message = "No broker's Pod is ready, so the client Service has no endpoints";
            health.available = Verdict::new(Truth::False, Reason::PodPending, message);
        }
        return health;
    }
    let is_bootstrapping = facts.stored.cluster_uuid.is_none() && has_activity;
    if let Some(mismatch) = facts.uuid_mismatch() {
        Health::outage(Reason::ClusterUUIDChanged, mismatch)
    } else if let Some(unknown) = unreachable(facts) {
        unknown
    } else if facts.observed.is_being_deleted() || (is_bootstrapping && work.truth == Truth::True) {
        Health::not_running(work.reason, &work.message)
    } else if is_bootstrapping {
        Health::outage(work.reason, &work.message)
    } else if let Some(lost) = facts.lost_claims() {
        Health::outage(Reason::QuorumLost, lost)
    } else {
        let message = "There is no controller leader. Until there is one, Quorate restarts only brokers that are down, \
                       and decommissions none. Bring the brokers back.";
        Health::outage(Reason::QuorumLost, format!("{message} {}", problems(&facts.members)))
    }
}

/// The Pods are ready but no broker can be probed, so the cluster may well be healthy.
fn unreachable(facts: &Facts) -> Option<Health> {
    // A new cluster's Pods may become ready between two rounds of probes.
    let is_new = |member: &Member| {
        let since = member.pod.and_then(|pod| pods::condition(pod, "Ready")?.last_transition_time.as_ref());
        facts.stored.cluster_uuid.is_none()
            && since.is_some_and(|it| member.now.duration_since(it.0).as_secs() < 5)
    };
    let may_run = |member: &&Member| (member.has_ready_pod() || member.is_cut_off) && !is_new(member);
    let ready: Vec<_> = facts.members.iter().filter(may_run).collect();
    let has_answer = facts.members.iter().any(|it| it.answer().is_some());
    if ready.len() < quorum(facts.members.len()) || (has_answer && !ready.iter().any(|it| it.is_cut_off)) {
        return None;
    }
    if let Some((reason, cause)) = &facts.observed.probes.secret_error {
        return Some(Health::unknown(*reason, Blocker::Secret(cause)));
    }
    let is_refused =
        |member: &&Member| matches!(member.probe, Some(Err(Error::Unauthorized | Error::Forbidden)));
    let (reason, advice) = match ready.iter().any(is_refused) {
        true => (Reason::CredentialsRejected, "Check that spec.auth names a superuser"),
        false if facts.observed.is_forwarded => (
            Reason::Unreachable,
            "Check their nodes, spec.tls.admin, and that the API server can port-forward to their Pods",
        ),
        false => {
            (Reason::Unreachable, "Check spec.tls.admin, and that the controller may connect to port 9644")
        }
    };
    let message = "The brokers were reported as ready, but the controller cannot probe them";
    Some(Health::unknown(reason, format!("{message}. {advice}. {}", problems(ready))))
}

fn with_leader(facts: &Facts) -> Health {
    // A broker that has not joined yet, or has left, is not counted.
    let counted =
        || facts.members.iter().filter(|it| it.listed.is_some() || (it.id().is_some() && !it.is_leaving()));
    let (problems, all) = (problems(counted()), counted().count());
    let summary = format!("{} of {all} brokers serve", all - problems.0.len());
    let Some(health) = facts.health() else {
        let message = format!("{summary}, but the cluster's health cannot be read");
        return Health::unknown(Reason::Unreachable, message);
    };
    if health.leaderless() > 0 {
        let example =
            health.leaderless_partitions.first().map(|name| format!(", such as {name}")).unwrap_or_default();
        let message =
            format!("{} partitions have no leader{example}. {summary}. {problems}", health.leaderless());
        return Health::outage(Reason::PartitionsUnavailable, message.trim_end());
    }
    if let Some(full) =
        facts.members.iter().find(|it| it.listed.and_then(|node| facts.disk_used(node)) == Some(100))
    {
        let message = format!(
            "The volume of {} has no more than storage_min_free_bytes left, so Redpanda refuses every write. Raise \
             storage.size, or delete data",
            full.name
        );
        return Health::outage(Reason::NoSpace, message);
    }
    let unknown: Vec<_> = (facts.unknown_nodes())
        .map(|node| format!("node {} ({})", node.node_id, if node.is_live() { "alive" } else { "down" }))
        .collect();
    let (reason, message) = if let Some(mismatch) = facts.uuid_mismatch() {
        (Reason::ClusterUUIDChanged, mismatch.to_string())
    } else if !problems.0.is_empty() {
        (Reason::MembersUnhealthy, format!("{summary}. {problems}"))
    } else if let Some(message) = facts.members.iter().find_map(deleted_claim) {
        (Reason::ClaimTerminating, message)
    } else if !unknown.is_empty() {
        let advice =
            "If a node is gone for good, remove it with `rpk redpanda admin brokers decommission ID`";
        (Reason::UnknownMember, format!("{summary}. Redpanda also lists {}. {advice}", unknown.join(", ")))
    } else if let count @ 1.. = health.under_replicated() {
        (Reason::PartitionsUnderReplicated, format!("{summary}, but {count} partitions are under-replicated"))
    } else if !health.is_healthy {
        let reasons = health.unhealthy_reasons.join(", ");
        (Reason::MembersUnhealthy, format!("{summary}, but Redpanda reports {reasons}"))
    } else {
        return Health::healthy(summary);
    };
    Health::degraded(summary, reason, message)
}

fn deleted_claim(member: &Member) -> Option<String> {
    let claim = member.claims.iter().find(|claim| is_terminating(&claim.metadata))?.name_any();
    let message =
        format!("The claim {claim} is being deleted. {} loses its data when its Pod stops", member.name);
    (member.is_serving() && !member.is_leaving()).then_some(message)
}
