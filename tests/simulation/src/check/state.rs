//! What must hold at every moment.

use k8s_openapi::api::core::v1::Pod;
use quorate_core::{
    ConditionType, EtcdCluster,
    metadata::{annotation, is_terminating, label},
    names,
};

use quorate_simulation_kit::{name, uid};

use super::{Promise, WINDOW};
use crate::{
    describe,
    model::{
        api::{Objects, Stored},
        etcd::{Disk, Process},
        kubelet::Program,
    },
    schedule::Sim,
};

/// On an empty volume, this Pod would refuse to start.
pub(super) fn is_sealed(pod: &Pod) -> bool {
    annotation(&pod.metadata, names::INITIAL_CLUSTER_STATE) == Some("existing")
        && annotation(&pod.metadata, names::INITIAL_CLUSTER).is_some_and(|list| !list.contains(','))
}

impl Sim {
    pub fn check_etcd(&mut self) {
        if [self.group(), self.next_group()].iter().flatten().any(|group| group.leader.is_some()) {
            self.checker.last_quorum = self.now;
        }
        self.check_fence();
        let Some(group) = self.group() else { return };
        let acknowledged = group.acknowledged;
        let is_back = |id| self.etcd.reads(id) || !group.is_voter(id);
        let restarted = self.checker.restarted.filter(|id| !is_back(*id));
        if let Some(leader) = group.leader.and_then(|id| self.etcd.data(id))
            && leader.index < acknowledged
        {
            let (name, held) = (describe::member(&self.etcd, leader.id), leader.index);
            let detail = format!("{name} leads with {held} of {acknowledged} acknowledged writes");
            self.violate(Promise::KeepsWrites, detail);
        }
        self.checker.restarted = restarted;
    }

    fn check_fence(&mut self) {
        let serves_clients = |process: &&Process| {
            self.kubelet
                .containers
                .iter()
                .any(|it| it.launch.pod == process.launch.pod && it.program == Program::Etcd)
        };
        let running = || self.etcd.processes.iter().filter(serves_clients);
        let is_recovered =
            |process: &&Process| self.checker.recovered.contains(&self.etcd.groups[process.data.group].token);
        let pair = running()
            .filter(is_recovered)
            .find_map(|new| Some((new, running().find(|old| old.data.group < new.data.group)?)));
        if let Some((new, old)) = pair {
            self.violate(
                Promise::OneCluster,
                format!("{} runs beside {}, of the old cluster", new.launch.name, old.launch.name),
            );
        }
    }

    pub fn check_objects(&mut self) {
        if std::mem::replace(&mut self.checker.checked, self.api.version) == self.api.version {
            return;
        }
        let is_exposed = |pod: &Pod| label(&pod.metadata, names::VOTER_LABEL).is_some() && !is_sealed(pod);
        if let Some(pod) = self.api.pods().iter().find(|pod| is_exposed(pod)) {
            let detail = format!("{} is in the client Service unsealed", name(&**pod));
            self.violate(Promise::SealsFirst, detail);
        }
        // A recovery retires the old voters once it has given the cluster a new token.
        let is_replaced = |old: &String| self.checker.recovered.last().is_some_and(|new| new != old);
        let Some(group) = self.group().filter(|group| !is_replaced(&group.token)) else { return };
        let mut leavers = self.api.members().iter().filter(|member| member.spec.intent.has_left());
        let votes = |url: &String| group.voters().any(|peer| peer.urls.contains(url));
        if let Some(member) = leavers.find(|member| votes(&member.spec.layout.peer_url)) {
            let detail = format!("{} is a voter, and was told to {:?}", name(&**member), member.spec.intent);
            self.violate(Promise::KeepsData, detail);
        }
    }

    /// After a pass has written status over that of `before`.
    pub fn check_report(&mut self, before: &EtcdCluster) {
        let decisions = |cluster: &EtcdCluster| {
            let status = cluster.status.as_ref();
            status.map_or_else(Default::default, |s| {
                (s.cluster_id, s.cluster_token.clone(), s.disruption.clone())
            })
        };
        let (was, is) = (decisions(before), decisions(self.api.cluster()));
        if was != is {
            self.violate(Promise::KeepsDecisions, format!("a report changed {was:?} to {is:?}"));
        }
        if !self.api.cluster().is(ConditionType::Available) {
            return;
        }
        let group = self
            .etcd
            .groups
            .iter()
            .rposition(|group| (Some(group.id), Some(&group.token)) == (is.0, is.1.as_ref()));
        match (self.checker.group, group) {
            (_, None) => self.violate(Promise::TellsTheTruth, "Available, with no such cluster".into()),
            (Some(old), Some(new))
                if old != new && self.checker.recovered.contains(&self.etcd.groups[new].token) =>
            {
                self.checker.former_groups.push(old);
                (self.checker.group, self.checker.restarted) = (group, None);
            }
            (Some(old), Some(new)) if old != new => {
                // Nothing can tell a new object of a cluster whose every volume is gone, or was deleted and is going.
                let mut kept = self.api.claims().iter().filter(|claim| !is_terminating(&claim.metadata));
                let is_old =
                    |disk: &Disk| matches!(disk, Disk::Data(data) if self.etcd.groups[old].is_voter(data.id));
                if kept.any(|claim| self.etcd.disks.get(uid(&**claim)).is_some_and(is_old)) {
                    self.violate(
                        Promise::KeepsWrites,
                        "a new cluster took the place of one with data".into(),
                    );
                }
                self.checker.group = group;
            }
            _ => self.checker.group = group,
        }
    }

    /// Once the controller has had its pass for this second.
    pub fn check_available(&mut self) {
        let has_quorum = self.group().is_some_and(|group| group.leader.is_some());
        // A controller that is down cannot report, and a new one first listens for a whole window.
        let silence = self.now - self.checker.last_quorum.max(self.cluster.starts_at);
        if !has_quorum && silence > WINDOW && self.api.cluster().is(ConditionType::Available) {
            self.violate(Promise::TellsTheTruth, format!("Available after {silence} s without a quorum"));
        }
    }
}
