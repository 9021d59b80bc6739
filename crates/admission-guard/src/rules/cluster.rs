//! What the rule for Pods needs to know about a cluster of any store.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use quorate_core::{ConditionExt, ConditionType, find_condition, metadata::is_terminating};
use quorate_lifecycle::{MemberStatus, MemberSummary, QuorumCluster, QuorumMember};

use super::reservation::Reservation;

/// A cluster that is not being deleted.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// How many members the spec asks for.
    pub wanted: usize,
    /// By member. Empty if no controller has measured anything.
    pub reports: BTreeMap<String, Report>,
    /// The members that are being disrupted.
    pub disrupted: Vec<String>,
    /// The message of a `Degraded` condition that makes it unsafe to stop a member, even if they all serve.
    pub hidden_risk: Option<String>,
    pub reservation: Option<Reservation>,
}

/// What status says about one member.
#[derive(Clone, Debug)]
pub struct Report {
    pub voter: bool,
    pub serving: bool,
    /// When it started or stopped serving, if status says.
    pub since: Option<Timestamp>,
}

impl Cluster {
    pub fn of<K: QuorumCluster>(cluster: &K, members: &[&K::Member], now: Timestamp) -> Option<Self> {
        let status = cluster.common_status();
        let degraded = find_condition(status.conditions, ConditionType::Degraded);
        let report = |MemberStatus { name, voter, serving, since, .. }| {
            (name.into(), Report { voter, serving, since })
        };
        let in_slot = status.slot.map(|slot| slot.member.into());
        let disrupted = members.iter().map(|it| it.summary(now)).filter(|it| it.is_disrupted);
        (!is_terminating(cluster.meta())).then(|| Self {
            wanted: cluster.wanted_members().into(),
            reports: cluster.members().into_iter().map(report).collect(),
            disrupted: in_slot.into_iter().chain(disrupted.map(|it| it.name)).collect(),
            hidden_risk: degraded.filter(|it| K::hides_risk(it)).map(|it| it.message.clone()),
            reservation: status.reservation.map(|it| Reservation {
                name: it.pod.clone(),
                uid: it.pod_uid.clone(),
                expires: it.expires.0,
            }),
        })
    }

    /// Members that run with no cluster object, for example after `--cascade=orphan`. Members that still name an
    /// owner are being garbage collected, and do not count.
    pub fn standalone<M: QuorumMember>(
        members: &[&M],
        reservation: Option<Reservation>,
        now: Timestamp,
    ) -> Option<Self> {
        let members: Vec<_> =
            members.iter().map(|it| it.summary(now)).filter(|it| it.is_standalone).collect();
        let report = |member: &MemberSummary| {
            let (serving, since) = (member.serving?.is_true(), Some(member.serving?.last_transition_time.0));
            Some((member.name.clone(), Report { voter: true, serving, since }))
        };
        members.iter().any(|member| !member.is_stopping).then(|| Self {
            wanted: members.len(),
            reports: members.iter().filter_map(report).collect(),
            disrupted: members.iter().filter(|it| it.is_disrupted).map(|it| it.name.clone()).collect(),
            hidden_risk: None,
            reservation,
        })
    }
}
