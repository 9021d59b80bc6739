//! The API server and the Admin API, as a driver's requests reach them.

use std::{any::Any, net::IpAddr, time::Duration};

use k8s_openapi::{api::core::v1::PersistentVolume, jiff::Timestamp};
use quorate_net::Destination;
use quorate_redpanda::{
    Access, AdminApi, Broker, ConfigPatch, ConfigStatus, Decommission, Error, Health, Maintenance,
    NodeConfig, NodeId, Partition, Risks, Settings,
};
use quorate_redpanda_stand_in::Command;
use quorate_runtime::{Clock, Failure};
use quorate_simulation_kit::{Client, Server, World, instant, name, timestamp};
use serde_json::json;
use tokio::time::Instant;

use crate::{
    model::redpanda::Reply,
    safeguards::{Reader, Safeguard, falsified},
    schedule::Sim,
};

const HOSTNAME: &str = "kubernetes.io/hostname";

/// The clock of a pass, during which no time goes by.
pub struct FixedClock(pub i64);

impl Clock for FixedClock {
    fn now(&self) -> Timestamp {
        timestamp(self.0)
    }

    fn instant(&self) -> Instant {
        instant(self.0)
    }
}

pub struct Environment<'a> {
    pub sim: &'a mut Sim,
    reader: Reader,
    last_read: Server,
}

impl<'a> Environment<'a> {
    pub fn new(sim: &'a mut Sim, reader: Reader) -> Self {
        Self { sim, reader, last_read: Server::default() }
    }
}

impl World for Environment<'_> {
    fn now(&self) -> i64 {
        self.sim.now
    }

    fn server(&mut self) -> &mut Server {
        &mut self.sim.api
    }

    fn read(&mut self, kind: &str) -> Result<&Server, Failure> {
        // Both drivers read the cluster after their other objects, which may have changed by then.
        if kind == "BrokerCluster" {
            self.sim.meanwhile();
        }
        self.last_read = falsified(&self.sim.api, self.reader, self.sim.without, self.sim.now);
        Ok(&self.last_read)
    }

    fn get_global(&self, kind: &str, name: &str) -> Option<Box<dyn Any>> {
        let machine =
            self.sim.machines.get(name.parse::<usize>().ok().filter(|_| kind == "PersistentVolume")?)?;
        let term = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [name]}]});
        let volume = json!({"metadata": {"name": name}, "spec": {
            "persistentVolumeReclaimPolicy": if machine.is_retained { "Retain" } else { "Delete" },
            "nodeAffinity": {"required": {"nodeSelectorTerms": [term]}},
        }});
        Some(Box::new(serde_json::from_value::<PersistentVolume>(volume).ok()?))
    }

    fn update_global(&mut self, object: &dyn Any) -> Result<(), Failure> {
        let volume = object.downcast_ref::<PersistentVolume>().ok_or(Failure::Outdated)?;
        let node: usize = name(volume).parse().map_err(|_| Failure::Outdated)?;
        let policy = volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref());
        self.sim.machines[node].is_retained =
            policy == Some("Retain") && self.sim.without != Some(Safeguard::Retain);
        Ok(())
    }

    fn has_node(&self, selector: &str) -> bool {
        let mut machines = self.sim.machines.iter().enumerate();
        machines.any(|(node, machine)| !machine.is_gone && selector == format!("{HOSTNAME}={node}"))
    }
}

pub struct Redpanda<'c, 'w, 's>(pub &'c Client<'w, Environment<'s>>);

impl Redpanda<'_, '_, '_> {
    fn ask<T>(&self, ip: IpAddr, read: impl FnOnce(Reply) -> Result<T, Error>) -> Result<T, Error> {
        read(self.0.world().sim.ask(ip)?)
    }

    fn change(&self, ip: IpAddr, command: Command) -> Result<(), Error> {
        self.0.world().sim.command(ip, command).map(drop)
    }

    fn is_without(&self, safeguard: Safeguard) -> bool {
        self.0.world().sim.without == Some(safeguard)
    }

    fn restart_probe<T>(
        &self,
        ip: IpAddr,
        read: impl FnOnce(Reply) -> Result<T, Error>,
    ) -> Result<Option<T>, Error> {
        let is_hidden = self.is_without(Safeguard::Recovery);
        self.ask(ip, |reply| {
            (reply.report.version.has_restart_probes() && !is_hidden).then(|| read(reply)).transpose()
        })
    }
}

impl AdminApi for Redpanda<'_, '_, '_> {
    type Connection = IpAddr;

    fn connect(&self, broker: Destination, _: &str, _: &Access, _: Duration) -> Result<IpAddr, Error> {
        Ok(broker.socket().ip())
    }

    fn is_forwarded(&self) -> bool {
        false
    }

    async fn within<T>(&self, _: Duration, calls: impl Future<Output = T>) -> Option<T> {
        Some(calls.await)
    }

    async fn is_ready(&self, ip: &IpAddr) -> Result<bool, Error> {
        self.0.world().sim.reach(*ip).map(|_| true)
    }

    async fn node_config(&self, ip: &IpAddr) -> Result<NodeConfig, Error> {
        let sim = &self.0.world().sim;
        let (node, identity) = sim.reach(*ip)?;
        let advertised_rpc_api = sim.machines[node].boot().map(|boot| boot.rpc.clone());
        Ok(NodeConfig { node_id: Some(identity.id), advertised_rpc_api })
    }

    async fn cluster_uuid(&self, ip: &IpAddr) -> Result<String, Error> {
        let sim = &self.0.world().sim;
        Ok(sim.groups[sim.reach(*ip)?.1.group].cluster.uuid.clone())
    }

    async fn leader(&self, ip: &IpAddr) -> Result<Option<NodeId>, Error> {
        let sim = &self.0.world().sim;
        Ok(sim.leader_for(sim.reach(*ip)?.1))
    }

    async fn brokers(&self, ip: &IpAddr) -> Result<Vec<Broker>, Error> {
        let mut all =
            self.ask(*ip, |reply| Ok(reply.cluster.brokers(&reply.present, reply.cached.as_ref())?))?;
        if self.is_without(Safeguard::Versions) {
            all.iter_mut().for_each(|broker| broker.version = Some("unknown".into()));
        }
        Ok(all)
    }

    async fn health(&self, ip: &IpAddr) -> Result<Health, Error> {
        let mut health =
            self.ask(*ip, |reply| Ok(reply.cluster.health(&reply.present, reply.cached.as_ref())))?;
        if self.is_without(Safeguard::Recovery) {
            (health.under_replicated_count, health.under_replicated_partitions) = (0, Vec::new());
        }
        Ok(health)
    }

    async fn config_status(&self, ip: &IpAddr) -> Result<Vec<ConfigStatus>, Error> {
        self.ask(*ip, |reply| Ok(reply.cluster.config_status()))
    }

    async fn settings(&self, ip: &IpAddr) -> Result<Settings, Error> {
        let storage_min_free_bytes =
            self.ask(*ip, |reply| Ok(reply.cluster.number("storage_min_free_bytes")))?;
        Ok(Settings { storage_min_free_bytes, ..Settings::default() })
    }

    async fn partitions(&self, ip: &IpAddr) -> Result<Vec<Partition>, Error> {
        self.ask(*ip, |reply| Ok(reply.cluster.partition_list()))
    }

    async fn load_license(&self, ip: &IpAddr, license: &str) -> Result<(), Error> {
        self.change(*ip, Command::LoadLicense(license.into()))
    }

    async fn pre_restart_probe(&self, ip: &IpAddr) -> Result<Option<Risks>, Error> {
        self.restart_probe(*ip, |reply| Ok(reply.cluster.risks(reply.identity.id, reply.cached.as_ref())?))
    }

    async fn post_restart_probe(&self, ip: &IpAddr) -> Result<Option<u8>, Error> {
        self.restart_probe(*ip, |reply| Ok(reply.cluster.recovered(&reply.report, reply.cached.as_ref())?))
    }

    async fn own_maintenance(&self, ip: &IpAddr) -> Result<Maintenance, Error> {
        let finished = self.ask(*ip, |reply| Ok(reply.report.drained))?;
        let finished = if self.is_without(Safeguard::Drain) { Some(true) } else { finished };
        Ok(Maintenance { draining: finished.is_some(), finished, ..Maintenance::default() })
    }

    async fn decommission_status(&self, ip: &IpAddr, id: NodeId) -> Result<Decommission, Error> {
        self.ask(*ip, |reply| Ok(reply.cluster.decommission_status(id)?))
    }

    async fn decommission(&self, ip: &IpAddr, id: NodeId) -> Result<(), Error> {
        self.change(*ip, Command::Decommission(id))
    }

    async fn recommission(&self, ip: &IpAddr, id: NodeId) -> Result<(), Error> {
        self.change(*ip, Command::Recommission(id))
    }

    async fn enable_maintenance(&self, ip: &IpAddr, id: NodeId) -> Result<(), Error> {
        self.change(*ip, Command::Maintenance(id, true))
    }

    async fn disable_maintenance(&self, ip: &IpAddr, id: NodeId) -> Result<(), Error> {
        self.change(*ip, Command::Maintenance(id, false))
    }

    async fn patch_cluster_config(&self, ip: &IpAddr, patch: &ConfigPatch) -> Result<i64, Error> {
        let sim = &mut self.0.world().sim;
        let version = sim.command(*ip, Command::Configure(patch.clone()))?;
        // The same step goes on to write status.
        sim.meanwhile();
        Ok(version)
    }
}
