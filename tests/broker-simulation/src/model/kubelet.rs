//! The scheduler, the volumes and the kubelets. Each volume has a machine to itself.

use std::{
    net::{IpAddr, Ipv4Addr},
    sync::Arc,
};

use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_core::metadata::is_terminating;
use quorate_redpanda::Endpoint;
use quorate_redpanda_stand_in::Version;
use quorate_simulation_kit::{name, uid};
use serde_json::{Value, json};

use super::{
    api,
    redpanda::{Boot, Disk},
};
use crate::{safeguards::Safeguard, schedule::Sim};

/// The image that never starts.
pub const BAD_IMAGE: &str = "redpanda:bad";
/// How long a Pod stays ready on a machine that has stopped responding.
const NODE_GRACE: i64 = 40;

#[derive(Clone, Debug, Default)]
pub struct Machine {
    pub disk: Disk,
    /// Its Node has been deleted.
    pub is_gone: bool,
    pub is_retained: bool,
    /// From when to when it is off. Nothing about its Pod changes meanwhile.
    pub off: (i64, i64),
    /// The controllers alone cannot reach it.
    pub hidden_until: i64,
    pub container: Option<Container>,
}

#[derive(Clone, Debug)]
pub struct Container {
    pub ip: IpAddr,
    pub starts_at: i64,
    pub restarts: i32,
    pub boot: Option<Boot>,
    /// What the Pod's status says: whether it runs, whether it is ready, and its restarts.
    shown: Option<(bool, bool, i32)>,
}

impl Machine {
    pub fn boot(&self) -> Option<&Boot> {
        self.container.as_ref()?.boot.as_ref()
    }

    pub fn boot_mut(&mut self) -> Option<&mut Boot> {
        self.container.as_mut()?.boot.as_mut()
    }

    pub fn kill(&mut self, again_at: i64) {
        if let Some(container) = &mut self.container {
            (container.boot, container.starts_at) = (None, again_at);
            container.restarts += 1;
        }
    }
}

pub fn claim_of(pod: &Pod) -> &str {
    let mut volumes = pod.spec.iter().flat_map(|spec| spec.volumes.iter().flatten());
    volumes.find_map(|volume| Some(&*volume.persistent_volume_claim.as_ref()?.claim_name)).unwrap_or_default()
}

/// A volume is named by the number of its machine.
pub fn machine_of(claim: &PersistentVolumeClaim) -> Option<usize> {
    claim.spec.as_ref()?.volume_name.as_ref()?.parse().ok()
}

/// The release in an image's tag. [`BAD_IMAGE`] has none.
pub fn version_of(image: &str) -> Option<Version> {
    image.split_once(':')?.1.parse().ok()
}

/// Each Pod has an address of its own, from its UID.
fn ip_of(pod: &Pod) -> IpAddr {
    Ipv4Addr::from_bits((10 << 24) + uid(pod).parse().unwrap_or(0)).into()
}

pub fn node_of(pod: &Pod) -> Option<usize> {
    pod.spec.as_ref()?.node_name.as_ref()?.parse().ok()
}

impl Sim {
    pub fn run_kubernetes(&mut self) {
        api::collect_garbage(&mut self.api, self.now);
        for pod in self.api.all::<Pod>().to_vec() {
            match node_of(&pod) {
                None if is_terminating(&pod.metadata) => self.api.remove(&*pod),
                None => self.schedule_pod(&pod),
                Some(node) => self.run_pod(&pod, node),
            }
        }
        for claim in self
            .api
            .all::<PersistentVolumeClaim>()
            .to_vec()
            .iter()
            .filter(|claim| is_terminating(&claim.metadata))
        {
            if !self
                .api
                .all::<Pod>()
                .iter()
                .any(|pod| claim_of(pod) == name(&**claim) && node_of(pod).is_some())
            {
                self.api.remove(&**claim);
                if let Some(node) = machine_of(claim).filter(|node| !self.machines[*node].is_retained) {
                    self.machines[node].disk = Disk::default();
                }
            }
        }
        self.settle();
    }

    fn schedule_pod(&mut self, pod: &Pod) {
        let claim = self
            .api
            .get::<PersistentVolumeClaim>(claim_of(pod))
            .filter(|claim| !is_terminating(&claim.metadata));
        let node = claim.cloned().map(|claim| machine_of(&claim).unwrap_or_else(|| self.provision(&claim)));
        let node = node.filter(|node| !self.machines[*node].is_gone);
        if node.is_some() || pod.status.is_none() {
            let refusal = json!({"type": "PodScheduled", "status": "False", "message": "no node fits"});
            let status = json!({"phase": "Pending", "conditions": node.is_none().then_some([refusal])});
            self.api.edit(pod, |pod| {
                pod.spec.get_or_insert_default().node_name = node.map(|node| node.to_string());
                pod.status = serde_json::from_value(status).ok();
            });
        }
    }

    fn provision(&mut self, claim: &PersistentVolumeClaim) -> usize {
        let node = self.machines.len();
        self.machines.push(Machine::default());
        self.api.edit(claim, |claim| {
            claim.spec.get_or_insert_default().volume_name = Some(node.to_string());
            claim.status.get_or_insert_default().phase = Some("Bound".into());
        });
        node
    }

    fn run_pod(&mut self, pod: &Arc<Pod>, node: usize) {
        let (now, (off_since, off_until)) = (self.now, self.machines[node].off);
        let is_off = now < off_until;
        if is_off && now < off_since + NODE_GRACE {
            return;
        }
        if let Some(since) = pod.metadata.deletion_timestamp.as_ref().filter(|_| !is_off) {
            // Its `preStop` hook keeps it running for a while.
            if now < since.0.as_second() - api::GRACE_SECONDS + self.pre_stop_seconds {
                return;
            }
            self.machines[node].container = None;
            if since.0.as_second() - api::GRACE_SECONDS + self.pre_stop_seconds < now {
                self.api.remove(&**pod);
            }
            return;
        }
        let new = || Container { ip: ip_of(pod), starts_at: now + 1, restarts: 0, boot: None, shown: None };
        let container = self.machines[node].container.get_or_insert_with(new);
        if !is_off && container.boot.is_none() && container.starts_at <= now {
            let version = pod.spec.as_ref().and_then(|spec| version_of(spec.containers[0].image.as_ref()?));
            // A broker with an empty disk is checked by the cluster that it joins.
            let group =
                self.machines[node].disk.identity.map(|it| &self.groups[it.group]).or(self.groups.last());
            let version =
                version.filter(|own| group.is_none_or(|group| group.cluster.check_start(*own).is_ok()));
            let version = version.filter(|_| !self.was_removed(&self.machines[node].disk));
            let (has_failed, boot) =
                (version.is_none(), version.and_then(|it| self.read_configuration(pod, it)));
            if let Some(container) = &mut self.machines[node].container {
                container.boot = boot;
                container.restarts = container.restarts.max(has_failed.into());
            }
            self.settle();
        }
        let is_ready = self.machines[node].boot().is_some_and(|boot| boot.member.is_some());
        let Some(container) = &mut self.machines[node].container else { return };
        let (runs, restarts) = (container.boot.is_some(), container.restarts);
        if container.shown.replace((runs, is_ready, restarts)) != container.shown {
            let state = match (runs, restarts) {
                (true, _) => json!({"running": {}}),
                (false, 0) => json!({"waiting": {"reason": "ContainerCreating"}}),
                (false, _) => json!({"terminated": {"exitCode": 1}}),
            };
            let status = json!({
                "phase": "Running",
                "podIP": container.ip,
                "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
                "containerStatuses": [{"name": "redpanda", "restartCount": restarts, "state": state}],
            });
            self.api.edit(&**pod, |pod| pod.status = serde_json::from_value(status).ok());
        }
    }

    /// What the container finds in `redpanda.yaml` and its environment. It cannot start without a key it names.
    fn read_configuration(&self, pod: &Pod, version: Version) -> Option<Boot> {
        let file: Value = serde_json::from_str(pod.annotations().get("quorate.io/node-config")?).ok()?;
        let host = |endpoint: &Value| endpoint["address"].as_str().unwrap_or_default().to_owned();
        let seeds = file["redpanda"]["seed_servers"].as_array()?.iter().map(|seed| host(&seed["host"]));
        let rpc: Endpoint = serde_json::from_value(file["redpanda"]["advertised_rpc_api"].clone()).ok()?;

        let mut variables = pod.spec.as_ref()?.containers[0].env.iter().flatten();
        let source = variables.find(|variable| variable.name == "REDPANDA_SEEDS")?.value_from.as_ref()?;
        let source = source.config_map_key_ref.as_ref()?;
        let data = self.api.get::<ConfigMap>(&source.name)?.data.as_ref()?;
        let seeds = match data.get(&source.key)? {
            listed if listed.is_empty() || self.without == Some(Safeguard::Seeds) => seeds.collect(),
            listed => listed.split(',').filter_map(|seed| Some(seed.split_once(':')?.0.into())).collect(),
        };
        let bootstrap = serde_json::from_str(data.get("bootstrap.yaml")?).ok()?;
        Some(Boot { rpc, seeds, bootstrap, version, member: None })
    }
}
