//! What a driver's reads see.

use std::any::Any;

use k8s_openapi::api::core::v1::{Node, PersistentVolume};
use quorate_runtime::Failure;
use quorate_simulation_kit::{Server, World};
use serde_json::{from_value, json};

use crate::{model::etcd::Disk, schedule::Sim};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// One pass or action of a controller.
pub struct Turn<'s> {
    pub sim: &'s mut Sim,
    /// The UID of the member that it is for, in the member controller.
    pub member: Option<String>,
    /// A pass takes no time, but the world moves on during an action.
    pub is_action: bool,
    forged: Option<Server>,
}

impl<'s> Turn<'s> {
    pub fn new(sim: &'s mut Sim, member: Option<String>, is_action: bool) -> Self {
        Self { sim, member, is_action, forged: None }
    }

    /// Lets the world move on, and fails if the controller crashed meanwhile.
    pub fn pause(&mut self) -> Result<(), Failure> {
        if self.is_action {
            self.sim.meanwhile();
        }
        if self.is_alive() { Ok(()) } else { Err(Failure::Outdated) }
    }

    pub fn is_alive(&mut self) -> bool {
        let is_acting = match &self.member {
            Some(uid) => self.sim.members.worker(uid).is_some_and(|worker| worker.is_acting()),
            None => self.sim.cluster.worker.is_acting(),
        };
        is_acting || !self.is_action
    }
}

impl World for Turn<'_> {
    fn now(&self) -> i64 {
        self.sim.now
    }

    fn server(&mut self) -> &mut Server {
        &mut self.sim.api
    }

    fn read(&mut self, kind: &str) -> Result<&Server, Failure> {
        // Each driver reads its own object last.
        if kind == if self.member.is_some() { "EtcdMember" } else { "EtcdCluster" } {
            self.pause()?;
        }
        self.forged = self.sim.forge_objects(self.member.is_some());
        Ok(self.forged.as_ref().unwrap_or(&self.sim.api))
    }

    /// There are four nodes in three zones. Each volume is pinned to a hostname of its own name.
    fn get_global(&self, kind: &str, name: &str) -> Option<Box<dyn Any>> {
        if kind == "Node" {
            let zone = format!("zone{}", name.strip_prefix("node")?.parse::<u32>().ok()? % 3);
            return Some(Box::new(
                from_value::<Node>(json!({"metadata": {"labels": {"topology.kubernetes.io/zone": zone}}}))
                    .ok()?,
            ));
        }
        let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]});
        let volume = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
        Some(Box::new(from_value::<PersistentVolume>(volume).ok()?))
    }

    fn has_node(&self, selector: &str) -> bool {
        selector.split_once('=').and_then(|(_, volume)| self.sim.etcd.disks.get(volume))
            != Some(&Disk::Stranded)
    }
}
