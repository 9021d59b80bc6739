//! Proof that a member's data is lost. A member is replaced only on this, never because of what it logs.

use quorate_core::volumes::{self, DataState};
use quorate_core::{Intent, Reason, pods};

use super::{cluster::Facts, member::Member, placement};
use crate::messages::Loss;

/// Gives a node that is only registering again time to come back.
const UNSCHEDULED_GRACE_SECONDS: i64 = 15;

/// Go's exit code after a panic.
const PANIC: i32 = 2;
const PANIC_RESTARTS: i32 = 3;
const PANIC_SECONDS: i64 = 60;

/// What becomes of the old claim. Data that may be worth examining is kept for good.
pub fn claim_disposition(loss: Loss) -> Intent {
    match loss {
        Loss::ClaimGone | Loss::Empty | Loss::NodeGone => Intent::AwaitReplacement,
        Loss::Corrupt | Loss::Panics | Loss::Foreign | Loss::NodeDown => Intent::Retire,
    }
}

/// A node that is gone may come back. The lookup also expires, which would make status flap.
pub fn may_have_data(facts: &Facts, member: &Member) -> bool {
    loss(facts, member).is_none_or(|loss| matches!(loss, Loss::NodeGone | Loss::NodeDown))
}

pub fn loss(facts: &Facts, member: &Member) -> Option<Loss> {
    if member.is_foreign() {
        return answers_for_itself(facts, member).then_some(Loss::Foreign);
    }
    // The Pod's status can be seconds old, so an answer from the member outranks it.
    if member.status().is_some() || !member.is_broken() {
        return None;
    }
    // The member controller reports from a cache, which may not have seen the claim yet.
    if !member.has_live_claim() && member.is_reported(Reason::ClaimMissing) && member.live_pod().is_none() {
        return Some(Loss::ClaimGone);
    }
    if is_node_overdue(facts, member) == Some(true) {
        return Some(Loss::NodeDown);
    }
    if is_stuck_unscheduled(facts, member)
        && facts.placement?.stranded.contains(&member.record.layout.claim_name)
    {
        return Some(Loss::NodeGone);
    }
    match member.volume().filter(|_| member.keeps_failing())?.data.as_ref()? {
        // A member that is still joining has no data either.
        DataState::Empty => member.is_sealed().then_some(Loss::Empty),
        DataState::Damaged(_) | DataState::Intact if member.is_disk_full() => None,
        DataState::Damaged(_) => Some(Loss::Corrupt),
        DataState::Intact => panics_alone(facts, member).then_some(Loss::Panics),
    }
}

/// Whether its node has been down for `spec.replaceAfter`. A Pod that cannot be scheduled counts as being where it was.
fn is_node_overdue(facts: &Facts, member: &Member) -> Option<bool> {
    let limit = facts.spec.replace_after.as_ref().filter(|_| member.is_down())?.value();
    let (node, _) = placement::node_and_zone(facts, member)?;
    Some(facts.seconds_since(*facts.placement?.down_since.get(&node)?) >= limit.as_secs())
}

/// With `spec.replaceAfter`, the node of a member that is down is looked up again and again.
pub fn is_watching_nodes(facts: &Facts) -> bool {
    facts.spec.replace_after.is_some()
        && facts.member_list.is_some()
        && facts.members.iter().any(Member::is_down)
}

/// Files can be well formed and still unusable, as when the log lacks entries that the member has acknowledged.
/// The template is not to blame, since every other voter serves on it.
fn panics_alone(facts: &Facts, member: &Member) -> bool {
    let Some(pod) = member.live_pod().filter(|_| member.is_voter() && !facts.is_outdated(member)) else {
        return false;
    };
    let mut others = facts.other_voters(member.name());
    pods::last_exit(pod).is_some_and(|exit| exit.exit_code == PANIC)
        && pods::container(pod).is_some_and(|container| container.restart_count >= PANIC_RESTARTS)
        && pods::readiness_changed_at(pod).is_some_and(|since| facts.seconds_since(since) >= PANIC_SECONDS)
        && facts.voters().count() > 2
        && others.all(|other| other.is_serving() && other.pod_revision() == member.pod_revision())
}

/// After a reboot, a Pod's status can still show an address that another Pod now has. So an unexpected ID
/// counts only if that etcd advertises this member's name, or the kubelet finds this container unready.
fn answers_for_itself(facts: &Facts, member: &Member) -> bool {
    let is_unready = |pod| pods::is_running(pod) && pods::container(pod).is_some_and(|status| !status.ready);
    let layout = &member.record.layout;
    let hosts = [Some(layout.client_host(facts.namespace)), layout.service_host(facts.namespace)];
    let is_its_url = |url: &String| hosts.iter().flatten().any(|host| url.contains(&format!("//{host}:")));
    let advertises_it = || {
        let probe = member.probe?;
        let id = probe.status.as_ref()?.member;
        let peer = probe.member_list.as_ref()?.iter().find(|peer| peer.id == id)?;
        Some(peer.client_urls.iter().any(is_its_url))
    };
    advertises_it().unwrap_or_else(|| member.live_pod().is_some_and(is_unready))
}

/// No template will bring this member back. One that etcd has removed exits with 0, and leaves no message.
pub fn cannot_return(facts: &Facts, member: &Member) -> bool {
    loss(facts, member).is_some()
        || member.live_pod().and_then(pods::last_exit).is_some_and(|exit| exit.exit_code == 0)
}

pub fn needs_placement(facts: &Facts) -> bool {
    facts.placement.is_none()
        && (facts.member_list.is_some() || facts.stored.disruption.is_some())
        && facts.members.iter().any(|member| is_stuck_unscheduled(facts, member))
}

fn is_stuck_unscheduled(facts: &Facts, member: &Member) -> bool {
    let created = member.live_pod().and_then(|pod| pod.metadata.creation_timestamp.as_ref());
    member.claim.is_some_and(volumes::has_volume)
        && member.is_unscheduled()
        && facts.is_seconds_ago(created, UNSCHEDULED_GRACE_SECONDS)
}
