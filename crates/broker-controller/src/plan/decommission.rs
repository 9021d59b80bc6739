//! Taking a broker out of its cluster, on `spec.decommission` alone.

use kube::{Resource, ResourceExt};
use quorate_core::{
    Reason,
    broker::{Broker, Need, NodeId, Phase, names},
};
use quorate_redpanda::{Broker as Member, Decommission, Membership};

use super::{
    Call, Identity, Planner, Service, Step, Work,
    identity::{id, list},
    provision::is_bound,
    remove,
};

fn under_way(message: impl Into<String>) -> Work {
    Work::new(Reason::Decommissioning, message)
}

fn blocked(message: impl Into<String>) -> Work {
    Work::new(Reason::DecommissionBlocked, message)
}

impl Planner<'_> {
    pub(super) fn decommission(&self) -> Work {
        let work = match self.stored.node_id {
            Some(node) if self.broker.spec.decommission => self.leave(node).beside(self.keep_pod()),
            Some(node) => match self.mend().filter(|_| !self.has_left(node)) {
                Some(mend) => mend.beside(Some(self.recommission(node))),
                None => self.recommission(node).beside(self.keep_pod()),
            },
            None => self.leave_unregistered(),
        };
        Work { phase: work.phase.or(Some(Phase::Decommissioning)), ..work }
    }

    /// A recommission needs a controller leader, and the leader may need this broker.
    fn mend(&self) -> Option<Work> {
        let may_rotate = self.desired.is_ok() && !self.has_lost_a_claim() && self.keep_pod().is_none();
        self.rotate().filter(|work| may_rotate && work.need == Some(Need::Broken))
    }

    fn progress(&self, node: NodeId) -> Option<&Decommission> {
        self.cluster()?.decommission.as_ref().filter(|(of, _)| *of == node).map(|(_, progress)| progress)
    }

    /// Only Redpanda's word that the node was removed counts. A list that lacks it may be behind.
    fn has_left(&self, node: NodeId) -> bool {
        self.progress(node).is_some_and(|progress| progress.finished) && self.successor(node).is_none()
    }

    fn finish(&self, message: &str) -> Work {
        under_way(message).chain([self.record(|status| status.phase = Phase::Decommissioned)])
    }

    fn leave(&self, node: NodeId) -> Work {
        // The claims hold another node's data, which removing this one would not move.
        if matches!(self.identity, Identity::Changed { .. }) {
            let verdict = self.registered();
            return Work::stuck(verdict.reason, verdict.message).beside(self.accept_loss());
        }
        if let Err(silence) = self.believed() {
            return Work::new(
                silence.reason,
                format!("Cannot decommission node {node}: {}", silence.message),
            );
        }
        if let Some(ghosts) = self.remove_ghosts().filter(|_| matches!(self.identity, Identity::Member(_))) {
            return ghosts;
        }
        if self.has_left(node) {
            return self.finish("The node has left the cluster");
        }
        let Some(member) = self.member(node) else {
            return blocked(format!(
                "The cluster neither lists node {node} as this Pod's nor says that it has left"
            ));
        };
        let has_started = self.stored.decommission_started;
        let start = (!has_started).then(|| self.record(|status| status.decommission_started = true));
        let others = || self.members().iter().filter(|other| id(other) != node && other.is_live());
        let last = (!others().any(|other| other.membership_status == Membership::Active)).then(|| {
            blocked(format!(
                "Node {node} is the last live broker that is not leaving; add another, or unset spec.decommission"
            ))
        });
        if member.membership_status == Membership::Draining {
            return last.unwrap_or_else(|| self.watch(node)).chain(start);
        }

        // The stored start is a lock: Redpanda is asked only by a Broker that has it and sees no other with it.
        let after = |other: NodeId| under_way(format!("Waiting for node {other} to leave first"));
        let draining = others().find(|other| other.membership_status == Membership::Draining).map(id);
        let seniority = |broker: &Broker| (broker.creation_timestamp(), broker.name_any());
        let rivals = self.world.objects.leavers.iter().filter_map(|rival| {
            let status = rival.status.as_ref().filter(|status| status.pod_name.is_some())?;
            let node = status.node_id.filter(|node| others().any(|other| id(other) == *node))?;
            Some((seniority(rival), node))
        });
        let rival = rivals.min();
        let senior = rival.as_ref().filter(|(rank, _)| *rank < seniority(self.broker)).map(|(_, node)| *node);
        if let Some(wait) = last.or(draining.or(senior).map(after)) {
            // It may have asked already, with a view that does not show it yet.
            let give_way = [
                Step::Admin(Call::Recommission, node),
                self.record(|status| status.decommission_started = false),
            ];
            return wait.chain(give_way.into_iter().filter(|_| has_started));
        }
        match rival {
            Some((_, junior)) => after(junior),
            None => under_way(format!("Asking Redpanda to decommission node {node}"))
                .chain([start.unwrap_or(Step::Admin(Call::Decommission, node))]),
        }
    }

    fn watch(&self, node: NodeId) -> Work {
        match self.progress(node) {
            Some(Decommission { allocation_failures: unfit, .. }) if !unfit.is_empty() => blocked(format!(
                "The replicas of {} fit on no other broker; add one, lower the replication factor, or unset \
                 spec.decommission",
                unfit.iter().take(3).cloned().collect::<Vec<_>>().join(", ")
                    + if unfit.len() > 3 { " and more" } else { "" },
            )),
            Some(progress) => {
                under_way(format!("Node {node} has {} replicas left to move", progress.replicas_left))
            }
            None => under_way(format!("Node {node} is moving its replicas")),
        }
    }

    fn recommission(&self, node: NodeId) -> Work {
        if self.has_left(node) {
            return self.finish("The node left the cluster before the intent was withdrawn");
        }
        let work =
            Work::new(Reason::Recommissioning, format!("Keeping node {node} in the cluster after all"));
        let call_off = || self.record(|status| status.decommission_started = false);
        // With no node to keep, what is wrong with the identity must come to light.
        let Some(member) = self.member(node) else { return work.chain(self.cluster().map(|_| call_off())) };
        // The call is made even so, because a view that shows the node as active may be behind.
        let is_back = member.membership_status == Membership::Active;
        let record = is_back.then(call_off);
        work.chain([Step::Admin(Call::Recommission, node)].into_iter().chain(record))
    }

    /// No ID is known. The claims may go only if the broker cannot be a member.
    fn leave_unregistered(&self) -> Work {
        let unknown = |why: String| {
            let hint = format!("{} {}=<ID>", self.kubectl("annotate"), names::NODE_ID);
            blocked(format!("The node ID is not known. {why}. To name it: {hint}")).beside(self.keep_pod())
        };
        if self.claims().any(is_bound) {
            // A dead member under an address that is no Pod's name could be this one.
            let prefix = format!("{}-", self.broker.spec.cluster_ref.name);
            let is_stray =
                |member: &&Member| !member.is_live() && !member.internal_rpc_address.starts_with(&prefix);
            let suspects: Vec<_> =
                self.entries().chain(self.members().iter().filter(is_stray)).map(id).collect();
            if !suspects.is_empty() {
                return unknown(format!("It may be {}", list(&suspects)));
            }
            if self.cluster().is_none() || !matches!(self.service(), Service::Down) {
                return unknown(self.registered().message);
            }
        }
        // It could join at any moment, so the last look is taken after its Pod has gone.
        match self.pod.filter(|pod| self.holds(pod.meta())) {
            Some(pod) => under_way("Stopping a broker that never joined").chain(remove(pod).map(Step::Pod)),
            None => self.finish("The broker never joined the cluster"),
        }
    }

    /// The name is given up last, so that a Broker that reuses the index finds nothing of this one's.
    pub(super) fn clean_up(&self) -> Work {
        if self.stored.pod_name.is_none() {
            return Work::done(
                Reason::Decommissioned,
                "The broker has left, and its Pod and claims are gone",
            );
        }
        // What was never adopted goes only with a node that is known to have left.
        let has_left = self.stored.node_id.is_some() && self.obstacle.is_none();
        let pod = self.world.objects.pod.as_deref().filter(|pod| has_left || self.holds(pod.meta()));
        let claims: Vec<_> = self.claims().filter(|claim| has_left || self.holds(claim.meta())).collect();
        let work = under_way("The broker has left; deleting its Pod and claims");
        if pod.is_none() && claims.is_empty() {
            return work.chain([self.record(|status| status.pod_name = None)]);
        }
        let claims = claims.into_iter().filter_map(remove).map(Step::Claim);
        work.chain(pod.and_then(remove).map(Step::Pod).into_iter().chain(claims))
    }
}
