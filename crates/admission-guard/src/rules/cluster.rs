//! What the rule for Pods needs to know about a cluster of any store.

use k8s_openapi::jiff::Timestamp;
use quorate_core::{ConditionExt, ConditionType, find_condition, metadata::is_terminating};
use quorate_lifecycle::{MemberSummary, QuorumCluster, QuorumMember};

use super::reservation::Reservation;

/// A cluster that is not being deleted.
#[derive(Clone, Debug)]
pub struct Cluster {
    /// How many members the spec asks for.
    pub wanted: usize,
    /// Empty if no controller has measured anything.
    pub reports: Vec<Report>,
    /// The members that are being disrupted.
    pub disrupted: Vec<String>,
    /// The message of a `Degraded` condition that makes it unsafe to stop a member, even if they all serve.
    pub hidden_risk: Option<String>,
    pub reservation: Option<Reservation>,
}

/// What status says about one member.
#[derive(Clone, Debug)]
pub struct Report {
    pub name: String,
    pub voter: bool,
    pub serving: bool,
    /// When it started or stopped serving, if status says.
    pub since: Option<Timestamp>,
}

impl Cluster {
    pub fn of<K: QuorumCluster>(cluster: &K, members: &[&K::Member], now: Timestamp) -> Option<Self> {
        let status = cluster.common_status();
        let degraded = find_condition(status.conditions, ConditionType::Degraded);
        let reports = cluster.members().into_iter();
        let members = members.iter().map(|member| member.summary(now));
        (!is_terminating(cluster.meta())).then(|| Self {
            wanted: cluster.wanted_members().into(),
            reports: reports
                .map(|it| Report {
                    name: it.name.into(),
                    voter: it.voter,
                    serving: it.serving,
                    since: it.since,
                })
                .collect(),
            disrupted: status
                .slot
                .map(|slot| slot.member.into())
                .into_iter()
                .chain(disrupted(members))
                .collect(),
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
            let (name, serving) = (member.name.clone(), member.serving?);
            Some(Report {
                name,
                voter: true,
                serving: serving.is_true(),
                since: Some(serving.last_transition_time.0),
            })
        };
        members.iter().any(|member| !member.is_stopping).then(|| Self {
            wanted: members.len(),
            reports: members.iter().filter_map(report).collect(),
            disrupted: disrupted(members.iter().cloned()).collect(),
            hidden_risk: None,
            reservation,
        })
    }
}

fn disrupted<'a>(members: impl Iterator<Item = MemberSummary<'a>>) -> impl Iterator<Item = String> {
    members.filter(|member| member.is_disrupted).map(|member| member.name)
}
