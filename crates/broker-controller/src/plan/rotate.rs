//! Replacing an outdated Pod, with a grant: drain, delete, and leave maintenance once it is back.

use std::time::Duration;

use kube::Resource;
use quorate_core::{
    ConditionType, Reason,
    broker::{Grant, Need, Revision, names},
    find_condition,
    metadata::is_terminating,
};
use quorate_redpanda::Membership;

use super::{Call, Planner, Service, Step, Work, identity::id, remove};
use crate::world::Own;

/// Far longer than an election.
const LEADERLESS: Duration = Duration::from_secs(30);

impl Planner<'_> {
    /// In what the Pod is outdated.
    pub(super) fn outdated(&self) -> Option<&'static str> {
        let difference = Revision::read(self.pod?.meta())?.difference(&self.broker.spec.revision());
        difference.or_else(|| self.has_lost_its_inputs().then_some("ConfigMap or Secret of the adopted Pod"))
    }

    /// The error says what is wrong with the grant, and how to give one.
    pub(super) fn grant(&self) -> Result<(), String> {
        let fault = match Grant::read(&self.broker.metadata) {
            Some(Ok(grant)) if grant.permits(&self.checksum, self.world.now) => return Ok(()),
            Some(Ok(grant)) if grant.checksum == self.checksum => "The roll grant has expired",
            Some(Ok(_)) => "The roll grant is for another checksum",
            Some(Err(_)) => "The roll grant is malformed",
            None => "There is no roll grant",
        };
        Err(format!(
            "{fault}; it takes the annotation {}={}/<unix-deadline>",
            names::ROLL_GRANT,
            self.checksum
        ))
    }

    pub(super) fn rotate(&self) -> Option<Work> {
        let (pod, what) = (self.pod?, self.outdated()?);
        let service = match self.service() {
            Service::Up(own) if !own.knows_leader && self.has_long_been_unready() => Service::Down,
            other => other,
        };
        let need = if matches!(service, Service::Down) { Need::Broken } else { Need::Outdated };
        if let Err(why) = self.grant() {
            return Some(
                Work::new(Reason::WaitingForGrant, format!("The {what} has changed. {why}")).need(need),
            );
        }
        let wait = match service {
            Service::Down => None,
            Service::Up(own) => self.drain(own),
            Service::Unknown(silence) => {
                Some(Work::new(silence.reason, format!("Cannot drain the broker: {}", silence.message)))
            }
        };
        let delete = || {
            let message = format!("Deleting the Pod, because the {what} has changed");
            Work::new(Reason::Rolling, message).chain(remove(pod).map(Step::Pod))
        };
        let mut work = wait.unwrap_or_else(delete).need(need);
        // A Pod that the API server would refuse must not cost the one that is there.
        for chain in &mut work.chains {
            chain.insert(0, Step::Rehearse(Box::new(self.new_pod()?)));
        }
        Some(work)
    }

    /// Without a controller leader no drain can start, and the new template may be the cure.
    fn has_long_been_unready(&self) -> bool {
        find_condition(&self.stored.conditions, ConditionType::Ready).is_some_and(|ready| {
            ready.status != "True" && self.has_passed(&ready.last_transition_time, LEADERLESS)
        })
    }

    /// Returns nothing once the Pod may go.
    fn drain(&self, own: &Own) -> Option<Work> {
        let (node, members) = (own.id, self.members());
        let wait = |message: String| Some(Work::new(Reason::Draining, message));
        if let Err(silence) = self.believed() {
            return wait(format!("Cannot drain node {node}: {}", silence.message));
        }
        let Some(member) = self.member(node) else {
            // A node that has just joined may not be listed yet. One that was removed leads nothing.
            return self
                .expected_id()
                .is_none()
                .then(|| Work::new(Reason::Draining, "Waiting for the broker to register"));
        };
        if members.len() == 1 {
            return None;
        }
        if member.in_maintenance() {
            return if own.is_drained {
                None
            } else {
                wait(format!("Node {node} is handing over its leaderships"))
            };
        }
        if let Some(other) = members.iter().find(|member| member.in_maintenance()) {
            return wait(format!("Waiting for node {} to leave maintenance mode", id(other)));
        }
        let record = match self.stored.maintenance_node_id {
            None => Some(self.record(|status| status.maintenance_node_id = Some(node))),
            Some(recorded) if recorded == node => None,
            Some(other) => return wait(format!("Taking node {other} out of maintenance mode")),
        };
        let steps = record.into_iter().chain([Step::Admin(Call::EnterMaintenance, node)]);
        Some(Work::new(Reason::Draining, format!("Putting node {node} in maintenance mode")).chain(steps))
    }

    /// The cluster has one maintenance slot, so it is kept only while a granted rotation needs it. The
    /// record goes after the call, not on the word of a view that may be old.
    pub(super) fn leave_maintenance(&self) -> Vec<Step> {
        let Some(node) = self.stored.maintenance_node_id.filter(|_| self.cluster().is_some()) else {
            return Vec::new();
        };
        let is_over = match self.service() {
            Service::Up(own) => own.id != node || self.outdated().is_none(),
            _ => false,
        };
        let is_needed = !is_over
            && self.grant().is_ok()
            && self.desired.is_ok()
            && self.obstacle.is_none()
            && self.expected_id().is_some()
            && !self.is_leaving()
            && !self.has_lost_a_claim()
            && !is_terminating(&self.broker.metadata);
        if is_needed {
            return Vec::new();
        }
        vec![
            Step::Admin(Call::LeaveMaintenance, node),
            self.record(|status| status.maintenance_node_id = None),
        ]
    }

    /// The end of a rotation, or what somebody else has started.
    pub(super) fn maintenance(&self) -> Option<Work> {
        if let Some(node) = self.stored.maintenance_node_id {
            let message = format!("Node {node} leaves maintenance mode once it is back, or the grant ends");
            return Some(Work::new(Reason::Rolling, message));
        }
        let member = self.member(self.stored.node_id?)?;
        let (reason, what) = match member.membership_status {
            Membership::Draining => (Reason::Decommissioning, "is being decommissioned"),
            _ if member.in_maintenance() => (Reason::InMaintenance, "was put in maintenance mode"),
            _ => return None,
        };
        Some(Work::new(reason, format!("Node {} {what} by somebody else, and is left so", id(member))))
    }
}
