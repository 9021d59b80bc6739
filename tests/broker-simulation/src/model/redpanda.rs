//! The stand-in's model of Redpanda, run on the machines. Every member knows the cluster's state at once.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::IpAddr,
};

use quorate_redpanda::{Endpoint, Error, NodeId, Properties};
use quorate_redpanda_stand_in::{Cluster, Command, HealthCache, Process, Refusal, Report, Version, View};
use quorate_simulation_kit::note;

use super::kubelet::Machine;
use crate::schedule::Sim;

/// A node of one of the clusters that have formed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    pub group: usize,
    pub id: NodeId,
}

#[derive(Clone, Debug, Default)]
pub struct Disk {
    pub identity: Option<Identity>,
    config_version: i64,
}

/// A container that runs.
#[derive(Clone, Debug)]
pub struct Boot {
    pub rpc: Endpoint,
    pub seeds: Vec<String>,
    pub bootstrap: Properties,
    pub version: Version,
    /// Its Admin API is closed until it has joined.
    pub member: Option<Running>,
}

#[derive(Clone, Debug)]
pub struct Running {
    pub identity: Identity,
    pub since: i64,
    pub report: Report,
    process: Process,
    health: HealthCache,
}

#[derive(Clone)]
pub struct Group {
    pub cluster: Cluster,
    pub leader: Option<NodeId>,
    heard: BTreeMap<NodeId, (i64, Report)>,
}

/// What a broker answers from.
pub struct Reply<'a> {
    pub identity: Identity,
    pub report: Report,
    pub cluster: &'a Cluster,
    pub present: View,
    pub cached: Option<View>,
}

impl Machine {
    pub fn running(&self) -> Option<&Running> {
        self.boot()?.member.as_ref()
    }
}

impl Sim {
    pub fn was_removed(&self, disk: &Disk) -> bool {
        disk.identity.is_some_and(|Identity { group, id }| self.groups[group].cluster.was_removed(id))
    }

    pub fn running(&self, identity: Identity) -> Option<&Running> {
        self.machines.iter().filter_map(Machine::running).find(|running| running.identity == identity)
    }

    /// Lets Redpanda react to whatever just happened. An election waits for [`elect`](Self::elect).
    pub fn settle(&mut self) {
        (0..self.machines.len()).for_each(|node| self.join(node));
        let now = self.now * 1000;
        for (index, group) in self.groups.iter_mut().enumerate() {
            let up = up(&self.machines, index);
            group.leader.take_if(|leader| !up.contains(leader) || group.cluster.elect(None, &up).is_none());
            for Machine { disk, container, .. } in &mut self.machines {
                let running =
                    container.as_mut().and_then(|container| container.boot.as_mut()?.member.as_mut());
                let Some(running) = running.filter(|running| running.identity.group == index) else {
                    continue;
                };
                let id = running.identity.id;
                running.report = running.process.report(id, &group.cluster, group.leader.is_some(), now);
                group.heard.insert(id, (now, running.report.clone()));
                disk.config_version = group.cluster.config_version;
            }
            if group.leader.is_some() {
                let view = View::new(&group.cluster, group.leader, now, |id| group.heard.get(&id).cloned());
                group.cluster.advance(&view, now);
            }
        }
        self.observe_truth();
    }

    pub fn elect(&mut self) {
        for (index, group) in self.groups.iter_mut().enumerate() {
            group.leader = group.cluster.elect(group.leader, &up(&self.machines, index));
        }
    }

    fn join(&mut self, node: usize) {
        let Some(boot) = self.machines[node].boot().filter(|boot| boot.member.is_none()).cloned() else {
            return;
        };
        if self.machines[node].disk.identity.is_none() {
            // A seed is a Pod's name, or the Service's.
            let is_seed = |other: &&Boot| boot.seeds.iter().any(|seed| other.rpc.address.ends_with(seed));
            let seeds = self.machines.iter().filter_map(Machine::boot).filter(is_seed);
            let mut members = seeds.filter_map(|seed| Some(seed.member.as_ref()?.identity));
            match members.find(|seed| self.leader_for(*seed).is_some()) {
                Some(Identity { group, .. }) => self.admit(node, group, boot.rpc),
                None => self.form_cluster(&boot),
            }
        }
        let (Disk { identity: Some(identity), config_version }, since) =
            (self.machines[node].disk.clone(), self.now)
        else {
            return;
        };
        note!(
            self,
            "redpanda: {} runs node {} of cluster {}",
            self.pod_on(node),
            identity.id,
            identity.group
        );
        let process = Process::start(&Cluster { config_version, ..Cluster::default() }, boot.version);
        let running =
            Running { identity, since, process, report: Report::default(), health: HealthCache::default() };
        self.machines[node].boot_mut().into_iter().for_each(|boot| boot.member = Some(running.clone()));
    }

    fn admit(&mut self, node: usize, group: usize, rpc: Endpoint) {
        let cluster = &mut self.groups[group].cluster;
        let disk = format!("disk {}", cluster.disks.len());
        if cluster.apply(Command::Join { disk: disk.clone(), rpc, id: None }, 0).is_ok() {
            let identity = cluster.id_of(&disk).map(|id| Identity { group, id });
            self.machines[node].disk = Disk { identity, config_version: cluster.config_version };
        }
    }

    /// Forms a cluster, if every seed runs on an empty disk with the same seeds.
    fn form_cluster(&mut self, boot: &Boot) {
        let founder = |seed: &String| {
            self.machines.iter().enumerate().find_map(|(node, machine)| {
                let other =
                    machine.boot().filter(|other| other.rpc.address == *seed && other.seeds == boot.seeds)?;
                machine.disk.identity.is_none().then(|| (node, other.rpc.clone()))
            })
        };
        let Some(founders) = boot.seeds.iter().map(founder).collect::<Option<Vec<_>>>() else { return };
        let group = self.groups.len();
        let mut cluster = Cluster::found(format!("uuid-{group}"), Vec::new(), boot.bootstrap.clone());
        cluster.config.extend(self.timing.clone());
        self.groups.push(Group { cluster, leader: None, heard: BTreeMap::new() });
        founders.into_iter().for_each(|(node, rpc)| self.admit(node, group, rpc));
        if boot.seeds.len() >= 3 {
            let topic = Command::CreateTopic { name: "orders".into(), partitions: 3, replicas: Some(3) };
            _ = self.groups[group].cluster.apply(topic, 0);
        }
        self.check_new_cluster();
    }

    pub fn leader_for(&self, Identity { group, id }: Identity) -> Option<NodeId> {
        self.groups[group].leader.filter(|_| !self.groups[group].cluster.was_removed(id))
    }

    pub fn pod_on(&self, node: usize) -> &str {
        let address = self.machines[node].boot().map_or("", |boot| &boot.rpc.address);
        address.split('.').next().unwrap_or_default()
    }

    /// Connects to a Pod's Admin API. Returns its machine, and the node that answers.
    pub fn reach(&self, ip: IpAddr) -> Result<(usize, Identity), Error> {
        let runs_pod = |machine: &Machine| machine.container.as_ref().is_some_and(|it| it.ip == ip);
        let node = self.machines.iter().position(runs_pod).ok_or(Error::Timeout)?;
        if self.now < self.machines[node].hidden_until.max(self.machines[node].off.1) {
            return Err(Error::Timeout);
        }
        Ok((node, self.machines[node].running().ok_or_else(closed)?.identity))
    }

    pub fn ask(&mut self, ip: IpAddr) -> Result<Reply<'_>, Error> {
        let (node, identity) = self.reach(ip)?;
        let (leader, now) = (self.leader_for(identity), self.now * 1000);
        let Group { cluster, heard, .. } = &self.groups[identity.group];
        let present = View::new(cluster, leader, now, |id| heard.get(&id).cloned());
        let running =
            self.machines[node].boot_mut().and_then(|boot| boot.member.as_mut()).ok_or_else(closed)?;
        let cached = running.health.read(cluster, &present, now).cloned();
        Ok(Reply { identity, report: running.report.clone(), cluster, present, cached })
    }

    /// Sends a change to a Pod, and returns the version of the configuration after it.
    pub fn command(&mut self, ip: IpAddr, command: Command) -> Result<i64, Error> {
        let reply = self.ask(ip)?;
        let group = reply.identity.group;
        reply.present.leader.ok_or_else(Refusal::no_leader)?;
        self.groups[group].cluster.apply(command, self.now * 1000)?;
        self.settle();
        Ok(self.groups[group].cluster.config_version)
    }
}

fn up(machines: &[Machine], group: usize) -> BTreeSet<NodeId> {
    let identities = machines.iter().filter_map(Machine::running).map(|running| running.identity);
    identities.filter(|identity| identity.group == group).map(|identity| identity.id).collect()
}

fn closed() -> Error {
    Error::Unreachable("connection refused".into())
}
