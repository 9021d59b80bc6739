//! What the brokers agree on, and how it changes.

use std::collections::{BTreeMap, BTreeSet};

use quorate_redpanda::{BrokerUuid, ConfigPatch, Endpoint, NodeId, Properties, REDACTED};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{
    Refusal, Version,
    properties::{Kind::*, LIVE, NEED_RESTART, check, kind},
};

/// The state that the controller log holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cluster {
    pub uuid: String,
    pub members: BTreeMap<NodeId, Member>,
    /// Outlives membership.
    pub disks: Vec<BrokerUuid>,
    pub partitions: Vec<Partition>,
    /// Passwords by name.
    pub users: BTreeMap<String, String>,
    /// The properties that have been set.
    pub config: Properties,
    pub config_version: i64,
    /// The last version that changed a property which needs a restart.
    pub restart_version: i64,
    /// The release whose features are on. It rises once every member runs a newer one, and never falls.
    pub active_version: Option<Version>,
    pub license: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub rpc: Endpoint,
    pub decommissioned_at: Option<i64>,
    pub maintenance: bool,
    /// As the broker last reported them.
    pub config_version: i64,
    pub needs_restart: bool,
    pub rack: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Partition {
    /// Such as `kafka/orders/3`.
    pub name: String,
    pub replicas: Vec<NodeId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Command {
    /// `id` is set only if the node's configuration has one.
    Join {
        disk: String,
        rpc: Endpoint,
        id: Option<NodeId>,
    },
    Decommission(NodeId),
    Recommission(NodeId),
    Maintenance(NodeId, bool),
    Configure(ConfigPatch),
    CreateTopic {
        name: String,
        partitions: usize,
        replicas: Option<usize>,
    },
    DeleteTopic(String),
    LoadLicense(String),
}

impl Cluster {
    /// Founders take their place among the seeds as their ID. Unknown and invalid properties are ignored.
    pub fn found(uuid: String, founders: Vec<(String, Endpoint)>, mut config: Properties) -> Self {
        config.retain(|name, value| check(name, Some(value)).is_ok());
        let mut cluster = Self { uuid, config, config_version: 1, ..Self::default() };
        for ((disk, rpc), id) in founders.into_iter().zip(0..) {
            cluster.admit(NodeId(id), disk, rpc);
        }
        cluster
    }

    /// The ID that a disk was given, even if it has since been removed.
    pub fn id_of(&self, disk: &str) -> Option<NodeId> {
        self.disks.iter().find(|known| known.uuid == disk).map(|known| known.node_id)
    }

    pub fn was_removed(&self, id: NodeId) -> bool {
        !self.members.contains_key(&id) && self.disks.iter().any(|known| known.node_id == id)
    }

    /// Who should lead among the brokers that are `up`. Ghosts count towards the size of the quorum.
    pub fn elect(&self, current: Option<NodeId>, up: &BTreeSet<NodeId>) -> Option<NodeId> {
        let voters = self.members.iter().filter(|(id, _)| up.contains(id));
        if voters.clone().count() * 2 <= self.members.len() {
            return None;
        }
        let priority = |(id, member): &(&NodeId, &Member)| {
            (member.maintenance || member.decommissioned_at.is_some(), Some(**id) != current)
        };
        voters.min_by_key(priority).map(|(id, _)| *id)
    }

    /// What the leader does with a command.
    pub fn apply(&mut self, command: Command, now: i64) -> Result<(), Refusal> {
        let bad = |id| {
            Refusal::new(400, format!("can not update broker {id} state, invalid state transition requested"))
        };
        let gone = |id| Refusal::new(404, format!("broker with id {id} not found"));
        match command {
            Command::Join { disk, rpc, id } => return self.join(disk, rpc, id),
            Command::Decommission(id) => {
                let member = self.members.get_mut(&id).ok_or_else(|| gone(id))?;
                if member.decommissioned_at.is_some() {
                    return Err(bad(id));
                }
                member.decommissioned_at = Some(now);
            }
            Command::Recommission(id) => {
                let member = self.members.get_mut(&id);
                member.and_then(|member| member.decommissioned_at.take()).ok_or_else(|| bad(id))?;
            }
            Command::Maintenance(_, true) if self.members.len() < 2 => {
                return Err(Refusal::new(400, "Maintenance mode may not be used on a single node cluster"));
            }
            Command::Maintenance(id, on) => {
                let is_taken = self.members.iter().any(|(other, member)| *other != id && member.maintenance);
                let member = self.members.get_mut(&id).ok_or_else(|| gone(id))?;
                if on && is_taken {
                    return Err(bad(id));
                }
                member.maintenance = on;
            }
            Command::Configure(patch) => return self.configure(patch),
            Command::CreateTopic { name, partitions, replicas } => {
                return self.create_topic(&name, partitions, replicas);
            }
            Command::DeleteTopic(name) => {
                let prefix = format!("kafka/{name}/");
                self.partitions.retain(|partition| !partition.name.starts_with(&prefix));
            }
            // A real one is data and its signature, with a dot between them.
            Command::LoadLicense(text) if text.contains('.') => self.license = Some(text.trim().into()),
            Command::LoadLicense(text) => {
                return Err(Refusal::new(400, format!("License is malformed: {text}")));
            }
        }
        Ok(())
    }

    pub fn has_topic(&self, name: &str) -> bool {
        self.partitions.iter().any(|partition| partition.name == format!("kafka/{name}/0"))
    }

    pub fn held_by(&self, id: NodeId) -> impl Iterator<Item = &Partition> {
        self.partitions.iter().filter(move |partition| partition.replicas.contains(&id))
    }

    /// The brokers that could take another replica of a partition.
    pub(crate) fn targets(&self, partition: &Partition) -> impl Iterator<Item = NodeId> {
        self.active().filter(|id| !partition.replicas.contains(id))
    }

    pub(crate) fn active(&self) -> impl Iterator<Item = NodeId> {
        self.members.iter().filter(|(_, member)| member.decommissioned_at.is_none()).map(|(id, _)| *id)
    }

    fn join(&mut self, disk: String, rpc: Endpoint, configured: Option<NodeId>) -> Result<(), Refusal> {
        let next = self.disks.iter().map(|known| known.node_id.0 + 1).max().unwrap_or_default();
        let id = self.id_of(&disk).or(configured).unwrap_or(NodeId(next));
        if self.was_removed(id) {
            return Err(Refusal::new(400, "bad_rejoin"));
        }
        self.admit(id, disk, rpc);
        Ok(())
    }

    fn admit(&mut self, id: NodeId, disk: String, rpc: Endpoint) {
        if self.id_of(&disk).is_none() {
            self.disks.push(BrokerUuid { node_id: id, uuid: disk });
        }
        let config_version = self.config_version;
        self.members.entry(id).or_insert(Member { config_version, ..Member::default() }).rpc = rpc;
    }

    fn create_topic(
        &mut self,
        name: &str,
        partitions: usize,
        replicas: Option<usize>,
    ) -> Result<(), Refusal> {
        let replicas = replicas.unwrap_or(self.number("default_topic_replications") as usize);
        let active: Vec<_> = self.active().collect();
        if replicas.is_multiple_of(2) || replicas > active.len() {
            return Err(Refusal::new(400, "INVALID_REPLICATION_FACTOR"));
        }
        if self.has_topic(name) {
            return Err(Refusal::new(400, "TOPIC_ALREADY_EXISTS"));
        }
        self.partitions.extend((0..partitions).map(|index| Partition {
            name: format!("kafka/{name}/{index}"),
            replicas: active.iter().cycle().skip(index).take(replicas).copied().collect(),
        }));
        Ok(())
    }
}

/// Cluster properties.
impl Cluster {
    pub fn property(&self, name: &str) -> Value {
        self.config.get(name).cloned().unwrap_or_else(|| match kind(name) {
            Some(Flag(default)) => default.into(),
            Some(Number(default)) => default.into(),
            Some(Text(default)) => default.into(),
            Some(List) => json!([]),
            Some(Secret | OptionalFlag) | None => Value::Null,
        })
    }

    pub fn number(&self, name: &str) -> i64 {
        self.property(name).as_i64().unwrap_or_default()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.property(name) == true
    }

    pub fn is_superuser(&self, name: &str) -> bool {
        self.property("superusers").as_array().is_some_and(|all| all.contains(&name.into()))
    }

    /// What `GET /v1/cluster_config` shows.
    pub fn properties(&self, include_defaults: bool) -> Properties {
        let shown = LIVE.iter().chain(&NEED_RESTART);
        let shown = shown.filter(|(name, _)| include_defaults || self.config.contains_key(*name));
        let value = |name, kind| match (kind, self.property(name)) {
            (Secret, Value::String(_)) => REDACTED.into(),
            (_, value) => value,
        };
        shown.map(|&(name, kind)| (name.to_owned(), value(name, kind))).collect()
    }

    pub(crate) fn configure(&mut self, mut patch: ConfigPatch) -> Result<(), Refusal> {
        let upserts = patch.upsert.iter_mut().map(|(name, value)| (name, check(name, Some(value))));
        let removals = patch.remove.iter().map(|name| (name, check(name, None)));
        let faults: BTreeMap<_, _> =
            upserts.chain(removals).filter_map(|(name, checked)| Some((name, checked.err()?))).collect();
        if !faults.is_empty() {
            return Err(Refusal { status: 400, body: json!(faults).to_string() });
        }
        if patch.remove.is_empty() && patch.upsert.iter().all(|(name, value)| self.property(name) == *value) {
            return Ok(());
        }
        let before = NEED_RESTART.map(|(name, _)| self.property(name));
        self.config.append(&mut patch.upsert);
        self.config.retain(|name, _| !patch.remove.contains(name));
        self.config_version += 1;
        if NEED_RESTART.map(|(name, _)| self.property(name)) != before {
            self.restart_version = self.config_version;
        }
        Ok(())
    }
}
