//! What brokers report of themselves, and how late the others see it.

use std::collections::{BTreeMap, BTreeSet};

use quorate_redpanda::{DiskSpace, NodeId};
use serde::{Deserialize, Serialize};

use crate::{Cluster, Partition, Version};

/// One run of a broker.
#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    /// The version of the configuration that was on its disk when it started.
    booted_with: i64,
    /// When it first saw a leader.
    connected_at: Option<i64>,
    draining_since: Option<i64>,
    version: Version,
    pub rack: Option<String>,
    pub disk: Option<DiskSpace>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    pub config_version: i64,
    pub needs_restart: bool,
    /// In maintenance, whether its leaderships are gone.
    pub drained: Option<bool>,
    /// The percentage of its replicas that are in sync.
    pub recovered: u8,
    pub version: Version,
    pub rack: Option<String>,
    pub disk: Option<DiskSpace>,
}

impl Process {
    pub fn start(on_disk: &Cluster, version: Version) -> Self {
        Self {
            booted_with: on_disk.config_version,
            connected_at: None,
            draining_since: None,
            version,
            rack: None,
            disk: None,
        }
    }

    pub fn has_connected(&self) -> bool {
        self.connected_at.is_some()
    }

    /// Advances to `now`, and returns the broker's state.
    pub fn report(&mut self, id: NodeId, cluster: &Cluster, has_leader: bool, now: i64) -> Report {
        self.connected_at = self.connected_at.or(has_leader.then_some(now));
        let in_maintenance = cluster.members.get(&id).is_some_and(|member| member.maintenance);
        self.draining_since = self.draining_since.or(Some(now)).filter(|_| in_maintenance);
        let share = |since: i64| ((now - since) * 100).checked_div(cluster.number("stand_in_recovery_ms"));
        Report {
            config_version: cluster.config_version,
            needs_restart: cluster.restart_version > self.booted_with,
            drained: self.draining_since.map(|since| now - since >= cluster.number("stand_in_drain_ms")),
            recovered: self.connected_at.map_or(0, |since| share(since).unwrap_or(100).clamp(0, 100) as u8),
            version: self.version,
            rack: self.rack.clone(),
            disk: self.disk,
        }
    }
}

/// The cluster as one broker sees it at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    pub leader: Option<NodeId>,
    /// From each member whose last heartbeat is recent enough.
    pub reports: BTreeMap<NodeId, Report>,
    /// The other members.
    pub down: BTreeSet<NodeId>,
}

impl View {
    /// `heard` gives the time and the content of a member's last heartbeat.
    pub fn new(
        cluster: &Cluster,
        leader: Option<NodeId>,
        now: i64,
        heard: impl Fn(NodeId) -> Option<(i64, Report)>,
    ) -> Self {
        let (mut view, timeout) = (Self { leader, ..Self::default() }, cluster.number("alive_timeout_ms"));
        for &id in cluster.members.keys() {
            match heard(id).filter(|(at, _)| now - at <= timeout) {
                Some((_, report)) => _ = view.reports.insert(id, report),
                None => _ = view.down.insert(id),
            }
        }
        view
    }

    pub fn has_quorum(&self, partition: &Partition) -> bool {
        partition.replicas.iter().filter(|id| !self.down.contains(id)).count() * 2 > partition.replicas.len()
    }

    /// While this holds, no broker takes a write.
    pub fn is_out_of_space(&self, cluster: &Cluster) -> bool {
        let mut disks = self.reports.values().filter_map(|report| report.disk);
        disks.any(|disk| disk.free <= cluster.number("storage_min_free_bytes"))
    }

    pub fn is_in_sync(&self, id: NodeId) -> bool {
        !self.down.contains(&id) && self.reports.get(&id).is_none_or(|report| report.recovered == 100)
    }
}

/// A broker's health data, which it fetches from the leader only when a read finds it too old.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct HealthCache(Option<(i64, View)>);

impl HealthCache {
    pub fn is_stale(&self, cluster: &Cluster, now: i64) -> bool {
        self.0.as_ref().is_none_or(|(at, _)| now - at >= cluster.number("health_monitor_max_metadata_age"))
    }

    /// `None` if the data is too old and there is no leader to ask.
    pub fn read(&mut self, cluster: &Cluster, present: &View, now: i64) -> Option<&View> {
        if self.is_stale(cluster, now) {
            self.0 = present.leader.map(|_| (now, present.clone()));
        }
        self.0.as_ref().map(|(_, view)| view)
    }
}

impl Cluster {
    /// What the leader does in the background: it records reports, moves replicas and removes brokers that hold none.
    pub fn advance(&mut self, view: &View, now: i64) {
        for (id, member) in &mut self.members {
            if let Some(report) = view.reports.get(id) {
                (member.config_version, member.needs_restart) = (report.config_version, report.needs_restart);
                member.rack.clone_from(&report.rack);
            }
        }
        if view.down.is_empty() {
            self.active_version =
                self.active_version.max(view.reports.values().map(|report| report.version).min());
        }
        let due = now - self.number("stand_in_move_ms");
        let leavers = self.members.iter().filter(|(_, m)| m.decommissioned_at.is_some_and(|at| at <= due));
        for leaver in leavers.map(|(id, _)| *id).collect::<Vec<_>>() {
            let is_throttled = self.number("raft_learner_recovery_rate") <= 1;
            let step = |partition: &Partition| {
                let target = self.targets(partition).find(|id| view.reports.contains_key(id));
                let target = target.filter(|_| !is_throttled && view.has_quorum(partition));
                let replicas = partition.replicas.iter();
                let replicas = replicas.map(|id| target.filter(|_| *id == leaver).unwrap_or(*id)).collect();
                Partition { name: partition.name.clone(), replicas }
            };
            self.partitions = self.partitions.iter().map(step).collect();
            if self.held_by(leaver).next().is_none() && self.active().next().is_some() {
                self.members.remove(&leaver);
            }
        }
    }
}
