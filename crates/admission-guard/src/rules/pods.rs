//! Whether a member's or a broker's Pod may go.
//!
//! There are two witnesses, and either may be out of date: status, whose controller may be down, and the
//! kubelet, whose node may be. A member counts as up, or as down already, only if they agree.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::core::v1::Pod,
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use quorate_core::{metadata::is_terminating, pods, quorum};

use super::{
    Cause, Refusal,
    cluster::{Cluster, Place, Report, Store},
    is_released,
    slot::{self, Hold},
};

/// Redpanda's health data is up to 10 s old, and status is a few seconds older.
const BROKER_SETTLING: SignedDuration = SignedDuration::from_secs(15);
/// A Pod younger than this that is not up is taken to be starting, rather than to have failed.
const STARTING: SignedDuration = SignedDuration::from_secs(60);

/// Where a Pod belongs, unless the Pod itself shows that nothing is lost with it.
pub fn at_stake(pod: &Pod) -> Option<Place<'_>> {
    let containers = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let runs =
        containers.filter_map(|container| container.state.as_ref()).any(|state| state.running.is_some());
    let is_stopped = pods::has_ended(pod) || !(runs || pods::is_ready(pod));
    Place::of(pod).filter(|_| !is_stopped && !is_released(&pod.metadata))
}

/// The hold to store before `target` may go, if it needs one. `now` is from before `pods` were read.
pub fn judge<'a>(
    target: &'a Pod,
    cluster: &'a Cluster,
    pods: impl IntoIterator<Item = &'a Pod>,
    now: Timestamp,
) -> Result<Option<Hold>, Refusal> {
    let Some(place) = at_stake(target) else { return Ok(None) };
    let mut seats = seats(place, cluster, pods.into_iter().chain([target]));
    let own = seats.remove(place.member).unwrap_or_default();
    let is_serving = own.report.is_some_and(|report| report.serving);
    if !own.votes(place.store) || !(is_serving || pods::is_ready(target)) {
        return Ok(None);
    }
    seats.retain(|_, seat| seat.votes(place.store));

    let state = |seat: &Seat| seat.state(place.store, !cluster.reports.is_empty(), now);
    let mut absent: Vec<_> = (seats.iter())
        .filter_map(|(name, seat)| {
            state(seat).err().map(|absence| (absence, format!("{name} {}", absence.text())))
        })
        .collect();
    let (up, mut voters) = (seats.len() - absent.len(), seats.len() + 1);
    // With no status, only the spec shows that a Pod is missing.
    if cluster.reports.is_empty() && voters < cluster.wanted {
        absent.push((Absence::Gone, format!("only {voters} of its {} Pods exist", cluster.wanted)));
        voters = cluster.wanted;
    }

    let (name, whole) = (target.name_any(), format!("{} {}", place.store.noun(), place.cluster));
    let reasons = absent.iter().map(|(_, text)| text.as_str()).collect::<Vec<_>>().join(", ");
    if up < quorum(voters) {
        let why = if voters < 3 { "fewer than three can spare none, so scale it up first" } else { &reasons };
        return Err(Cause::Quorum.refuse(format!(
            "Without {name}, {whole} would lose its quorum, with {up} of {voters} up and {} needed: {why}",
            quorum(voters)
        )));
    }
    let overlap = |what: &str| {
        Cause::Overlap.refuse(format!("Losing {name} now could cost {whole} a quorum, because {what}"))
    };
    // Each partition has a quorum of its own, usually of three, so brokers can never spare a second.
    if absent.iter().any(|(absence, _)| absence.is_under_way() || place.store == Store::Redpanda) {
        return Err(overlap(&reasons));
    }
    if let Some(other) = cluster.disrupted.iter().find(|other| *other != place.member) {
        return Err(overlap(&format!("a disruption of {other} is under way")));
    }
    // One that does not serve may be the trouble, and a restart its cure.
    if let Some(trouble) = cluster.trouble.as_ref().filter(|_| is_serving) {
        return Err(overlap(&format!("it is degraded: {}", trouble.trim_end_matches('.'))));
    }
    let is_back = |held: &Hold| {
        let is_successor = |pod: &Pod| pod.name_any() == held.name && pod.uid().as_ref() != Some(&held.uid);
        is_successor(target)
            || seats.values().any(|seat| seat.pod.is_some_and(is_successor) && state(seat).is_ok())
    };
    slot::take(cluster.hold.as_ref(), is_back, &target.metadata, now)
}

/// Everyone whom either witness knows. Of two Pods for one member, the later counts.
fn seats<'a>(
    place: Place,
    cluster: &'a Cluster,
    pods: impl Iterator<Item = &'a Pod>,
) -> BTreeMap<&'a str, Seat<'a>> {
    let mut seats = BTreeMap::<_, Seat>::new();
    for report in &cluster.reports {
        seats.entry(report.name.as_str()).or_default().report = Some(report);
    }
    for (its, pod) in pods.filter_map(|pod| Some((Place::of(pod)?, pod))) {
        // The Pod of a member that has left may linger for ever on a dead node.
        let has_left =
            is_terminating(&pod.metadata) && !cluster.reports.is_empty() && !seats.contains_key(its.member);
        if (its.store, its.cluster) == (place.store, place.cluster) && !has_left {
            seats.entry(its.member).or_default().pod = Some(pod);
        }
    }
    seats
}

#[derive(Default)]
struct Seat<'a> {
    report: Option<&'a Report>,
    pod: Option<&'a Pod>,
}

impl Seat<'_> {
    fn votes(&self, store: Store) -> bool {
        store == Store::Redpanda
            || self.report.is_some_and(|report| report.voter)
            || self.pod.is_some_and(pods::is_voter)
    }

    fn state(&self, store: Store, is_measured: bool, now: Timestamp) -> Result<(), Absence> {
        let pod = self.pod.ok_or(Absence::Gone)?;
        if is_terminating(&pod.metadata) {
            return Err(Absence::Terminating);
        }
        let is_ready = pods::is_ready(pod) && !pods::has_ended(pod);
        if is_ready && self.report.map_or(!is_measured, |report| report.serving) {
            let ready = pods::condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
            let since = ready.map(|ready| ready.0).max(self.report.and_then(|report| report.since));
            let is_fresh = since.is_some_and(|since| now.duration_since(since) < BROKER_SETTLING);
            return if store == Store::Redpanda && is_fresh { Err(Absence::Settling) } else { Ok(()) };
        }
        let is_young = pod.creation_timestamp().is_some_and(|made| now.duration_since(made.0) < STARTING);
        let is_pending = pod.status.as_ref().is_some_and(|status| status.phase.as_deref() == Some("Pending"));
        Err(match (is_young || is_pending, is_ready) {
            (true, _) => Absence::Starting,
            (false, true) => Absence::NotServing,
            (false, false) => Absence::NotReady,
        })
    }
}

#[derive(Clone, Copy)]
enum Absence {
    Gone,
    Terminating,
    Starting,
    Settling,
    NotReady,
    NotServing,
}

impl Absence {
    fn is_under_way(self) -> bool {
        !matches!(self, Self::NotReady | Self::NotServing)
    }

    fn text(self) -> &'static str {
        match self {
            Self::Gone => "has no Pod",
            Self::Terminating => "is terminating",
            Self::Starting => "is not up yet",
            Self::Settling => "has only just come back",
            Self::NotReady => "is not ready",
            Self::NotServing => "is not serving, by its status",
        }
    }
}
