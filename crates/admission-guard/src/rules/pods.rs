//! Whether a member's Pod may be deleted.
//!
//! Status is out of date if its controller is down, and a Pod's readiness if its node is. So a member counts as
//! up, or as already down, only if both agree.

use std::collections::BTreeMap;

use derive_more::Display;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::ResourceExt;
use quorate_core::metadata::{is_terminating, label};
use quorate_core::{names, pods, quorum};
use quorate_lifecycle::QuorumCluster;

use super::cluster::{Cluster, Report};
use super::refusal::{Cause, Result, is_released};
use super::reservation::{self, Reservation};

pub const APP_LABEL: &str = "app.kubernetes.io/name";
/// A Pod younger than this that is not up counts as starting, not as failed.
const STARTING: SignedDuration = SignedDuration::from_secs(60);

/// The cluster and the member that a Pod belongs to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Membership<'a> {
    pub cluster: &'a str,
    pub member: &'a str,
}

fn membership<K: QuorumCluster>(pod: &Pod) -> Option<Membership<'_>> {
    label(&pod.metadata, APP_LABEL).filter(|app| *app == K::APP)?;
    Some(Membership { cluster: label(&pod.metadata, names::CLUSTER_LABEL)?, member: K::member_in(pod)? })
}

/// `None` if the Pod is not of this store, or if the Pod itself shows that deleting it loses nothing.
pub fn guarded<K: QuorumCluster>(pod: &Pod) -> Option<Membership<'_>> {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let runs = containers.flat_map(|container| &container.state).any(|state| state.running.is_some());
    let is_stopped = pods::has_ended(pod) || !(runs || pods::is_ready(pod));
    membership::<K>(pod).filter(|_| !is_stopped && !is_released(&pod.metadata))
}

/// The reservation to store before `target` may be deleted, if it needs one. `now` is from before `pods` were read.
pub fn decide<'a, K: QuorumCluster>(
    target: &'a Pod,
    cluster: &'a Cluster,
    pods: impl IntoIterator<Item = &'a Pod>,
    now: Timestamp,
) -> Result<Option<Reservation>> {
    let Some(this) = guarded::<K>(target) else { return Ok(None) };
    let mut members = members::<K>(this.cluster, cluster, pods.into_iter().chain([target]));
    let own = members.remove(this.member).unwrap_or_default();
    let is_serving = own.report.is_some_and(|report| report.serving);
    if !own.votes::<K>() || !(is_serving || pods::is_ready(target)) {
        return Ok(None);
    }
    members.retain(|_, member| member.votes::<K>());

    let state = |member: &Member| member.state::<K>(!cluster.reports.is_empty(), now);
    let mut absent: Vec<_> = (members.iter())
        .filter_map(|(name, member)| state(member).err().map(|why| (why, format!("{name} {why}"))))
        .collect();
    let (up, mut voters) = (members.len() - absent.len(), members.len() + 1);
    // With no status, only the spec shows that a Pod is missing.
    if cluster.reports.is_empty() && voters < cluster.wanted {
        absent.push((Absence::Gone, format!("only {voters} of its {} Pods exist", cluster.wanted)));
        voters = cluster.wanted;
    }

    let (name, subject) = (target.name_any(), format!("the {} cluster {}", K::PRODUCT, this.cluster));
    let reasons = absent.iter().map(|(_, text)| text).join(", ");
    if up < quorum(voters) {
        let too_small = "with fewer than three members none can be spared, so scale it up first";
        let why = if voters < 3 { too_small } else { &reasons };
        return Err(Cause::Quorum.refuse(format!(
            "Without {name}, {subject} would lose its quorum, with {up} of {voters} up and {} needed: {why}",
            quorum(voters)
        )));
    }
    let overlap = |what: &str| {
        Cause::Overlap.refuse(format!("Losing {name} now could cost {subject} a quorum, because {what}"))
    };
    if absent.iter().any(|(absence, _)| absence.is_under_way() || K::IS_PARTITIONED) {
        return Err(overlap(&reasons));
    }
    if let Some(other) = cluster.disrupted.iter().find(|other| *other != this.member) {
        return Err(overlap(&format!("a disruption of {other} is under way")));
    }
    // A member that does not serve may be the cause, and a restart may fix it.
    if let Some(risk) = cluster.hidden_risk.as_ref().filter(|_| is_serving) {
        return Err(overlap(&format!("it is degraded: {}", risk.trim_end_matches('.'))));
    }
    let is_back = |held: &Reservation| {
        let is_successor = |pod: &Pod| pod.name_any() == held.name && pod.uid().as_ref() != Some(&held.uid);
        is_successor(target)
            || members.values().any(|member| member.pod.is_some_and(is_successor) && state(member).is_ok())
    };
    reservation::take(cluster.reservation.as_ref(), is_back, &target.metadata, now)
}

/// Every member that is in status or has a Pod. If a member has two Pods, the later in `pods` counts.
fn members<'a, K: QuorumCluster>(
    name: &str,
    cluster: &'a Cluster,
    pods: impl Iterator<Item = &'a Pod>,
) -> BTreeMap<&'a str, Member<'a>> {
    let mut members = BTreeMap::<_, Member>::new();
    for (name, report) in &cluster.reports {
        members.entry(name.as_str()).or_default().report = Some(report);
    }
    for (other, pod) in pods.filter_map(|pod| Some((membership::<K>(pod)?, pod))) {
        // The Pod of a member that has left may linger for ever on a dead node.
        let has_left = is_terminating(&pod.metadata)
            && !cluster.reports.is_empty()
            && !members.contains_key(other.member);
        if other.cluster == name && !has_left {
            members.entry(other.member).or_default().pod = Some(pod);
        }
    }
    members
}

#[derive(Default)]
struct Member<'a> {
    report: Option<&'a Report>,
    pod: Option<&'a Pod>,
}

impl Member<'_> {
    fn votes<K: QuorumCluster>(&self) -> bool {
        self.report.is_some_and(|report| report.voter) || self.pod.is_some_and(K::is_voter)
    }

    fn state<K: QuorumCluster>(&self, is_measured: bool, now: Timestamp) -> std::result::Result<(), Absence> {
        let pod = self.pod.ok_or(Absence::Gone)?;
        if is_terminating(&pod.metadata) {
            return Err(Absence::Terminating);
        }
        let is_ready = pods::is_ready(pod) && !pods::has_ended(pod);
        if is_ready && self.report.map_or(!is_measured, |report| report.serving) {
            let since = pods::readiness_changed_at(pod).max(self.report.and_then(|report| report.since));
            let is_fresh =
                since.zip(K::HEALTH_DELAY).is_some_and(|(since, delay)| now.duration_since(since) < delay);
            return if is_fresh { Err(Absence::JustRestarted) } else { Ok(()) };
        }
        let is_young =
            pod.creation_timestamp().is_some_and(|created| now.duration_since(created.0) < STARTING);
        let is_pending = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Pending"));
        Err(match (is_young || is_pending, is_ready) {
            (true, _) => Absence::Starting,
            (false, true) => Absence::NotServing,
            (false, false) => Absence::NotReady,
        })
    }
}

#[derive(Clone, Copy, Display)]
enum Absence {
    #[display("has no Pod")]
    Gone,
    #[display("is terminating")]
    Terminating,
    #[display("is not up yet")]
    Starting,
    #[display("has only just come back")]
    JustRestarted,
    #[display("is not ready")]
    NotReady,
    #[display("is not serving, according to status")]
    NotServing,
}

impl Absence {
    fn is_under_way(self) -> bool {
        match self {
            Self::Gone | Self::Terminating | Self::Starting | Self::JustRestarted => true,
            Self::NotReady | Self::NotServing => false,
        }
    }
}
