//! Removes a broker from its cluster. Only `spec.decommission` starts this.

use itertools::Itertools;
use kube::Resource;
use quorate_core::broker::{Need, NodeId, Phase, names};
use quorate_core::{Reason, volumes::is_bound};
use quorate_redpanda::{Broker as Member, Decommission, Membership, Partition};

use super::facts::{Facts, Identity, Liveness, creation_order, liveness, registration};
use super::step::{Call, Step, Work, remove};

/// The controller's own partition has a replica on every broker, and shrinks with the cluster.
const CONTROLLER_NAMESPACE: &str = "redpanda";

/// What other policies would do now. Some of it goes on during a decommission.
pub struct OtherWork {
    pub ensure_pod: Option<Work>,
    pub restart: Option<Work>,
    pub accept_loss: Option<Work>,
    pub remove_replaced: Option<Work>,
}

pub fn next(facts: &Facts, other: OtherWork) -> Work {
    let OtherWork { ensure_pod, restart, accept_loss, remove_replaced } = other;
    let work = match facts.stored.node_id {
        Some(node) if facts.broker.spec.decommission => {
            leave(facts, node, accept_loss, remove_replaced).beside(ensure_pod)
        }
        Some(node) => {
            // Recommissioning needs a controller leader, and electing one may need this broker to be fixed
            // first.
            let may_restart = facts.desired.is_ok()
                && !facts.has_lost_a_claim()
                && ensure_pod.is_none()
                && !has_left(facts, node);
            match restart.filter(|work| may_restart && work.need == Some(Need::Broken)) {
                Some(restart) => restart.beside(Some(recommission(facts, node))),
                None => recommission(facts, node).beside(ensure_pod),
            }
        }
        None => leave_unregistered(facts, ensure_pod),
    };
    Work { phase: work.phase.or(Some(Phase::Decommissioning)), ..work }
}

fn in_progress(message: impl Into<String>) -> Work {
    Work::new(Reason::Decommissioning, message)
}

fn blocked(message: impl Into<String>) -> Work {
    Work::new(Reason::DecommissionBlocked, message)
}

fn progress<'a>(facts: &Facts<'a>, node: NodeId) -> Option<&'a Decommission> {
    facts.cluster()?.decommission.as_ref().filter(|(of, _)| *of == node).map(|(_, progress)| progress)
}

/// Only a finished decommission counts. A member list that lacks the node may be stale.
fn has_left(facts: &Facts, node: NodeId) -> bool {
    progress(facts, node).is_some_and(|progress| progress.finished) && facts.successor(node).is_none()
}

fn finish(facts: &Facts, message: &str) -> Work {
    in_progress(message).chain([facts.save_status(|status| status.phase = Phase::Decommissioned)])
}

fn leave(facts: &Facts, node: NodeId, accept_loss: Option<Work>, remove_replaced: Option<Work>) -> Work {
    // The claims hold another node's data, which removing this one would not move.
    if matches!(facts.identity, Identity::Changed { .. }) {
        let verdict = registration(facts);
        return Work::stuck(verdict.reason, verdict.message).beside(accept_loss);
    }
    if let Err(error) = facts.checked_cluster() {
        // The others may need this broker for a leader, and nothing restarts it while it is leaving.
        let is_down = matches!(liveness(facts), Liveness::Down);
        let advice =
            if is_down { ". To have its broken Pod replaced first, unset spec.decommission" } else { "" };
        return Work::new(
            error.reason,
            format!("Cannot decommission node {node}: {}{advice}", error.message),
        );
    }
    if let Some(removal) = remove_replaced.filter(|_| matches!(facts.identity, Identity::Member(_))) {
        return removal;
    }
    if has_left(facts, node) {
        return finish(facts, "The node has left the cluster");
    }
    let Some(member) = facts.member(node) else {
        return blocked(format!(
            "Redpanda does not list node {node} for this Pod, and has not reported that it left"
        ));
    };
    let has_started = facts.stored.decommission_started;
    let start = (!has_started).then(|| facts.save_status(|status| status.decommission_started = true));
    let others = || facts.members().iter().filter(|other| other.node_id != node && other.is_live());
    let last = (!others().any(|other| other.membership_status == Membership::Active)).then(|| {
        blocked(format!(
            "Node {node} is the last live broker that is not leaving; add another, or unset spec.decommission"
        ))
    });
    if member.membership_status == Membership::Draining {
        return last.unwrap_or_else(|| draining(facts, node)).chain(start);
    }

    // `decommissionStarted` is a lock. A Broker calls Redpanda only if it has set the field, and no other
    // Broker has.
    let after = |other: NodeId| in_progress(format!("Waiting for node {other} to leave first"));
    let draining = others().find(|other| other.membership_status == Membership::Draining);

    let started = facts.objects.decommissioning.iter().filter_map(|other| {
        let status = other.status.as_ref().filter(|status| status.pod_name.is_some())?;
        let node = status.node_id.filter(|node| others().any(|other| other.node_id == *node))?;
        Some((creation_order(other), node))
    });
    let oldest = started.min();
    let older =
        oldest.as_ref().filter(|(rank, _)| *rank < creation_order(facts.broker)).map(|(_, node)| *node);
    if let Some(wait) =
        last.or(draining.map(|other| other.node_id).or(older).map(after)).or_else(|| lacks_room(facts, node))
    {
        // It may have called Redpanda already, and the member list may not show that yet.
        let unlock = facts.save_status(|status| status.decommission_started = false);
        let undo = [Step::Admin(Call::Recommission, node), unlock];
        return wait.chain(undo.into_iter().filter(|_| has_started));
    }
    match oldest {
        Some((_, newer)) => after(newer),
        None if facts.cluster().is_none_or(|cluster| cluster.partitions.is_none()) => {
            in_progress(format!("Checking that the replicas of node {node} fit on the other brokers"))
        }
        None => in_progress(format!("Asking Redpanda to decommission node {node}"))
            .chain([start.unwrap_or(Step::Admin(Call::Decommission, node))]),
    }
}

/// Redpanda would start the decommission, move what it can, and never finish.
fn lacks_room(facts: &Facts, node: NodeId) -> Option<Work> {
    let targets = || facts.members().iter().filter(|it| it.membership_status == Membership::Active);
    let is_stuck = |partition: &&Partition| {
        partition.ns != CONTROLLER_NAMESPACE
            && partition.is_on(node)
            && targets().all(|it| partition.is_on(it.node_id))
    };
    let stuck = facts.cluster()?.partitions.iter().flatten().filter(is_stuck);
    let names = stuck.map(|it| format!("{}/{}/{}", it.ns, it.topic, it.partition_id)).take(4).collect_vec();
    (!names.is_empty()).then(|| no_room(&names))
}

fn draining(facts: &Facts, node: NodeId) -> Work {
    let Some(Decommission { allocation_failures, replicas_left, .. }) = progress(facts, node) else {
        return in_progress(format!("Node {node} is moving its replicas"));
    };
    if allocation_failures.is_empty() {
        return in_progress(format!("Node {node} has {replicas_left} replicas left to move"));
    }
    no_room(allocation_failures)
}

fn no_room(names: &[String]) -> Work {
    let partitions = names.iter().take(3).join(", ");
    let more = if names.len() > 3 { " and more" } else { "" };
    let advice = "add one, lower the replication factor, or unset spec.decommission";
    blocked(format!("The replicas of {partitions}{more} fit on no other broker; {advice}"))
}

fn recommission(facts: &Facts, node: NodeId) -> Work {
    if has_left(facts, node) {
        return finish(facts, "The node left the cluster before spec.decommission was unset");
    }
    let message = format!("Recommissioning node {node}: spec.decommission was unset");
    let work = Work::new(Reason::Recommissioning, message);
    let cancel = || facts.save_status(|status| status.decommission_started = false);
    // There is no node to recommission. Cancel, so that status shows the problem with the identity.
    let Some(member) = facts.member(node) else { return work.chain(facts.cluster().map(|_| cancel())) };
    // Call even if the node is listed as active, because the list may be stale.
    let is_back = member.membership_status == Membership::Active;
    let save = is_back.then(cancel);
    work.chain([Step::Admin(Call::Recommission, node)].into_iter().chain(save))
}

/// No ID is known. The claims may be deleted only if the broker cannot be a member.
fn leave_unregistered(facts: &Facts, ensure_pod: Option<Work>) -> Work {
    let unknown = |why: String| {
        let hint = format!("{} {}=<ID>", facts.kubectl("annotate"), names::NODE_ID);
        blocked(format!("The node ID is not known. {why}. To set it: {hint}")).beside(ensure_pod)
    };
    if facts.claims().any(is_bound) {
        // A dead member under an address that is no Pod's name could be this one.
        let prefix = format!("{}-", facts.broker.spec.cluster_ref.name);
        let is_unmatched =
            |member: &&Member| !member.is_live() && !member.internal_rpc_address.starts_with(&prefix);
        let candidates = facts.members_at_address().chain(facts.members().iter().filter(is_unmatched));
        let candidates = candidates.map(|member| member.node_id).join(", ");
        if !candidates.is_empty() {
            return unknown(format!("It may be {candidates}"));
        }
        if facts.cluster().is_none() || !matches!(liveness(facts), Liveness::Down) {
            return unknown(registration(facts).message);
        }
    }
    // It could join at any moment, so the last check comes after its Pod is gone.
    match facts.held_pod() {
        Some(pod) => in_progress("Stopping a broker that never joined").chain(remove(pod).map(Step::Pod)),
        None => finish(facts, "The broker never joined the cluster"),
    }
}

/// The name is released last, so that a Broker that reuses the index finds none of this one's objects.
pub fn clean_up(facts: &Facts) -> Work {
    if facts.stored.pod_name.is_none() {
        return Work::done(Reason::Decommissioned, "The broker has left, and its Pod and claims are gone");
    }
    // Objects that were never adopted are deleted only if the node is known to have left.
    let has_left = facts.stored.node_id.is_some() && facts.obstacle.is_none();
    let pod = facts.objects.pod.as_deref().filter(|pod| has_left || facts.holds(pod.meta()));
    let claims: Vec<_> = facts.claims().filter(|claim| has_left || facts.holds(claim.meta())).collect();
    let work = in_progress("The broker has left; deleting its Pod and claims");
    if pod.is_none() && claims.is_empty() {
        return work.chain([facts.save_status(|status| status.pod_name = None)]);
    }
    let claims = claims.into_iter().filter_map(remove).map(Step::Claim);
    work.chain(pod.and_then(remove).map(Step::Pod).into_iter().chain(claims))
}
