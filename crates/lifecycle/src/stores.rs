//! [`QuorumCluster`] and [`QuorumMember`] for each store.

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use quorate_core::broker::names::BROKER_LABEL;
use quorate_core::broker::{Broker, Grant, Phase};
use quorate_core::broker_cluster::BrokerCluster;
use quorate_core::metadata::{cluster_owner, is_terminating, label};
use quorate_core::{
    ConditionExt, ConditionType, EtcdCluster, EtcdMember, Reason, find_condition, names, pods,
};

use crate::{CommonStatus, MemberStatus, MemberSummary, QuorumCluster, QuorumMember, Slot};

impl QuorumCluster for EtcdCluster {
    const PRODUCT: &'static str = "etcd";
    const APP: &'static str = "etcd";

    type Member = EtcdMember;

    /// An adopted member's Pod is not named after the member.
    fn member_in(pod: &Pod) -> Option<&str> {
        label(&pod.metadata, names::MEMBER_LABEL)
    }

    fn is_voter(pod: &Pod) -> bool {
        pods::is_voter(pod)
    }

    fn controllers(&self) -> Vec<&'static str> {
        let mut controllers = vec!["cluster-controller"];
        controllers.extend((!self.spec.is_external()).then_some("member-controller"));
        controllers.extend(self.spec.backup.is_some().then_some("snapshot-controller"));
        controllers
    }

    fn running_version(&self) -> Option<String> {
        self.status.as_ref()?.version.map(String::from)
    }

    fn wanted_members(&self) -> u16 {
        self.spec.replicas.into()
    }

    fn common_status(&self) -> CommonStatus<'_> {
        let Some(status) = &self.status else { return CommonStatus::default() };
        CommonStatus {
            observed_generation: status.observed_generation,
            conditions: &status.conditions,
            is_formed: status.cluster_id.is_some(),
            ready_members: status.ready_members.into(),
            leader: status.leader.as_deref(),
            step: status.step.as_ref(),
            slot: status.disruption.as_ref().map(|slot| Slot { member: &slot.member, kind: slot.kind }),
            reservation: status.reservation.as_ref(),
        }
    }

    fn members(&self) -> Vec<MemberStatus<'_>> {
        let members = self.status.iter().flat_map(|status| &status.members);
        members
            .map(|member| MemberStatus {
                name: &member.name,
                id: member.id.map(String::from),
                voter: member.voter,
                serving: member.serving,
                since: None,
                version: member.version.map(String::from),
                message: member.message.as_deref(),
            })
            .collect()
    }

    /// Unknown members count towards the quorum, and nobody probes them.
    fn hides_risk(degraded: &Condition) -> bool {
        degraded.has_reason(Reason::UnknownMember)
    }
}

impl QuorumMember for EtcdMember {
    fn cluster_name(&self) -> &str {
        &self.spec.cluster_ref.name
    }

    fn summary(&self, _: Timestamp) -> MemberSummary<'_> {
        let is_standalone =
            self.spec.voter && !self.spec.intent.has_left() && cluster_owner(&self.metadata).is_none();
        MemberSummary { name: self.name_any(), is_standalone, ..MemberSummary::default() }
    }
}

impl QuorumCluster for BrokerCluster {
    const PRODUCT: &'static str = "Redpanda";
    const APP: &'static str = "redpanda";
    const FOLLOWER: &'static str = "broker";
    const IS_PARTITIONED: bool = true;
    /// Redpanda's health data is up to 10 s old, and status is a few seconds older.
    const HEALTH_DELAY: Option<SignedDuration> = Some(SignedDuration::from_secs(15));

    type Member = Broker;

    fn member_in(pod: &Pod) -> Option<&str> {
        pod.metadata.name.as_deref()
    }

    fn controllers(&self) -> Vec<&'static str> {
        vec!["broker-cluster-controller", "broker-controller"]
    }

    fn running_version(&self) -> Option<String> {
        self.status.as_ref()?.version.clone()
    }

    fn wanted_members(&self) -> u16 {
        self.spec
            .pools
            .iter()
            .map(|pool| pool.replicas)
            .chain([self.spec.replicas])
            .map(u16::from)
            .fold(0, u16::saturating_add)
    }

    fn common_status(&self) -> CommonStatus<'_> {
        let Some(status) = &self.status else { return CommonStatus::default() };
        CommonStatus {
            observed_generation: status.observed_generation,
            conditions: &status.conditions,
            is_formed: status.cluster_uuid.is_some(),
            ready_members: status.ready_brokers,
            leader: status.leader.as_deref(),
            step: status.step.as_ref(),
            slot: status.disruption.as_ref().map(|slot| Slot { member: &slot.broker, kind: slot.kind }),
            reservation: status.reservation.as_ref(),
        }
    }

    fn members(&self) -> Vec<MemberStatus<'_>> {
        let brokers = self.status.iter().flat_map(|status| &status.brokers);
        brokers
            .map(|broker| MemberStatus {
                name: &broker.name,
                id: broker.node_id.map(|id| id.to_string()),
                voter: true,
                serving: broker.serving,
                since: broker.since.as_ref().map(|since| since.0),
                version: broker.version.clone(),
                message: broker.message.as_deref(),
            })
            .collect()
    }

    /// Every broker may serve while some partitions are still catching up.
    fn hides_risk(degraded: &Condition) -> bool {
        !degraded.is_false()
    }
}

impl QuorumMember for Broker {
    /// A person can grant a roll, or ask for a decommission.
    const DISRUPTION_LABEL: Option<&'static str> = Some(BROKER_LABEL);

    fn cluster_name(&self) -> &str {
        &self.spec.cluster_ref.name
    }

    fn summary(&self, now: Timestamp) -> MemberSummary<'_> {
        let status = self.status.as_ref();
        let is_in = |phase| status.is_some_and(|status| status.phase == phase);
        let is_owned = self.owner_references().iter().any(|owner| owner.kind == "BrokerCluster");
        let grant = Grant::read(&self.metadata).and_then(Result::ok);
        MemberSummary {
            name: self.spec.pod_name(),
            is_standalone: !is_owned && !is_in(Phase::Decommissioned),
            is_stopping: is_terminating(&self.metadata),
            is_disrupted: grant.is_some_and(|grant| grant.permits(&self.spec.checksum(), now))
                || status.is_some_and(|status| status.maintenance_node_id.is_some())
                || is_in(Phase::Decommissioning),
            serving: status.and_then(|status| find_condition(&status.conditions, ConditionType::Ready)),
        }
    }
}
