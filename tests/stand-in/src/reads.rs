//! The Admin API's reads. `present` is what the answering broker sees now, and `cached` its health data.

use quorate_redpanda::{
    Broker, ConfigStatus, Decommission, Health, Maintenance, Membership, NodeId, Replica, Risks,
};

use crate::{Cluster, Member, Partition, Refusal, Report, Version, View};

const LISTED_PARTITIONS: usize = 128;

impl Cluster {
    pub fn brokers(&self, present: &View, cached: Option<&View>) -> Result<Vec<Broker>, Refusal> {
        let cached = cached.ok_or_else(Refusal::no_health)?;
        let entry = |(&id, member)| Broker {
            is_alive: Some(present.reports.contains_key(&id)),
            version: cached.reports.get(&id).map(|report| format!("{} - stand-in", report.version)),
            disk_space: cached.reports.get(&id).and_then(|report| report.disk).into_iter().collect(),
            ..entry(id, member, Some(cached))
        };
        Ok(self.members.iter().map(entry).collect())
    }

    /// As version 24.3 answers, without `is_alive` and `version`.
    pub fn broker(&self, id: NodeId, cached: Option<&View>) -> Result<Broker, Refusal> {
        let unknown = || Refusal::new(404, format!("broker with id: {id} not found"));
        Ok(entry(id, self.members.get(&id).ok_or_else(unknown)?, cached))
    }

    pub fn health(&self, present: &View, cached: Option<&View>) -> Health {
        let view = cached.unwrap_or(present);
        let partitions = |is_listed: &dyn Fn(&Partition) -> bool| {
            let all = self.partitions.iter().filter(|partition| cached.is_some() && is_listed(partition));
            (all.clone().count() as u64, all.take(LISTED_PARTITIONS).map(|p| p.name.clone()).collect())
        };
        let (leaderless_count, leaderless_partitions) = partitions(&|p| !view.has_quorum(p));
        let (under_replicated_count, under_replicated_partitions) =
            partitions(&|p| view.has_quorum(p) && !p.replicas.iter().all(|id| view.is_in_sync(*id)));
        let nodes_down: Vec<_> = self.members.keys().copied().filter(|id| view.down.contains(id)).collect();
        let reasons = [
            ("nodes_down", !nodes_down.is_empty()),
            ("leaderless_partitions", leaderless_count > 0),
            ("under_replicated_partitions", under_replicated_count > 0),
            ("no_elected_controller", view.leader.is_none()),
            ("no_health_report", cached.is_none()),
        ];
        Health {
            is_healthy: reasons.iter().all(|(_, holds)| !holds),
            unhealthy_reasons: reasons.iter().filter(|(_, holds)| *holds).map(|r| r.0.into()).collect(),
            controller_id: view.leader,
            all_nodes: self.members.keys().copied().collect(),
            nodes_down,
            leaderless_partitions,
            leaderless_count,
            under_replicated_partitions,
            under_replicated_count,
        }
    }

    /// The percentage of a broker's replicas that are in sync. One whose leader is too old to say counts as behind.
    pub fn recovered(&self, own: &Report, cached: Option<&View>) -> Result<u8, Refusal> {
        let mut reports = cached.ok_or_else(Refusal::no_health)?.reports.values();
        let has_old_leader =
            !self.partitions.is_empty() && reports.any(|it| !it.version.has_restart_probes());
        Ok(if has_old_leader { own.recovered.min(50) } else { own.recovered })
    }

    /// What `GET /v1/cluster/partitions` shows.
    pub fn partition_list(&self) -> Vec<quorate_redpanda::Partition> {
        let controller = Partition {
            name: "redpanda/controller/0".into(),
            replicas: self.members.keys().copied().collect(),
        };
        let entry = |Partition { name, replicas }: &Partition| {
            let (ns, (topic, index)) =
                name.split_once('/').and_then(|(ns, rest)| Some((ns, rest.split_once('/')?)))?;
            let replicas = replicas.iter().map(|&node_id| Replica { node_id }).collect();
            Some(quorate_redpanda::Partition {
                ns: ns.into(),
                topic: topic.into(),
                partition_id: index.parse().ok()?,
                replicas,
            })
        };
        self.partitions.iter().chain([&controller]).filter_map(entry).collect()
    }

    /// What restarting `id` would harm.
    pub fn risks(&self, id: NodeId, cached: Option<&View>) -> Result<Risks, Refusal> {
        if !self.active_version.is_some_and(Version::has_restart_probes) {
            return Err(Refusal::new(500, "Requested feature is disabled"));
        }
        let view = cached.ok_or_else(Refusal::no_health)?;
        let mut risks = Risks::default();
        for Partition { name, replicas } in self.held_by(id) {
            let others = replicas.iter().filter(|other| **other != id);
            let up = others.clone().filter(|other| !view.down.contains(other)).count();
            let in_sync = others.filter(|other| view.is_in_sync(**other)).count();
            let list = match replicas.len() {
                1 => &mut risks.rf1_offline,
                all if up * 2 <= all => &mut risks.unavailable,
                _ if in_sync == 0 => &mut risks.acks1_data_loss,
                all if in_sync * 2 <= all => &mut risks.full_acks_produce_unavailable,
                _ => continue,
            };
            if list.len() < LISTED_PARTITIONS {
                list.push(name.clone());
            }
        }
        Ok(risks)
    }

    pub fn decommission_status(&self, id: NodeId) -> Result<Decommission, Refusal> {
        match self.members.get(&id) {
            None if self.was_removed(id) => Ok(Decommission { finished: true, ..Decommission::default() }),
            None => Err(Refusal::new(404, format!("Node {id} does not exists"))),
            Some(Member { decommissioned_at: None, .. }) => {
                Err(Refusal::new(400, format!("Node {id} is not decommissioning")))
            }
            Some(_) => {
                let stuck = self.held_by(id).filter(|partition| self.targets(partition).next().is_none());
                Ok(Decommission {
                    finished: false,
                    replicas_left: self.held_by(id).count() as i64,
                    allocation_failures: stuck.map(|partition| partition.name.clone()).collect(),
                })
            }
        }
    }

    /// A broker that is down keeps the status that it last reported.
    pub fn config_status(&self) -> Vec<ConfigStatus> {
        let status = |(&node_id, member): (_, &Member)| ConfigStatus {
            node_id,
            restart: member.needs_restart,
            config_version: member.config_version,
            ..ConfigStatus::default()
        };
        self.members.iter().map(status).collect()
    }
}

fn entry(node_id: NodeId, member: &Member, cached: Option<&View>) -> Broker {
    let report = cached.and_then(|view| view.reports.get(&node_id));
    let finished = report.and_then(|report| report.drained).filter(|_| member.maintenance);
    Broker {
        node_id,
        membership_status: member.decommissioned_at.map_or(Membership::Active, |_| Membership::Draining),
        internal_rpc_address: member.rpc.address.clone(),
        internal_rpc_port: member.rpc.port,
        rack: member.rack.clone(),
        maintenance_status: Maintenance {
            draining: member.maintenance,
            finished,
            errors: finished.map(|_| false),
            transferring: finished.map(|finished| i64::from(!finished)),
            failed: finished.map(|_| 0),
        },
        ..Broker::default()
    }
}
