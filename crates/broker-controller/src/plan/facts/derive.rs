//! Builds the [`Facts`] from the observations.

use itertools::Itertools;
use kube::ResourceExt;
use quorate_core::pods;
use quorate_redpanda::{Broker as Member, Membership};

use super::broker::{Facts, Identity};
use super::ownership::{self, Obstacle};
use super::pod::{has_pre_stop_hook, statefulset_pod};
use crate::observations::{Observations, recorded_uuid};
use crate::{address::Address, render};

pub fn derive<'a>(observed: &'a Observations<'a>) -> Facts<'a> {
    let (broker, desired) = (observed.broker, render::desired(observed.broker));
    let obstacle = ownership::obstacle(broker, observed.objects);
    let pod = observed.objects.pod.as_deref().filter(|_| !matches!(obstacle, Some(Obstacle::Conflict(_))));
    let pod_name = broker.spec.pod_name();
    let address = pod.or(desired.as_ref().ok().map(|desired| &desired.pod)).map_or_else(
        || Address::new(&pod_name, &broker.spec.cluster_ref.name, &broker.namespace().unwrap_or_default()),
        Address::of,
    );
    let mut facts = Facts {
        observed,
        objects: observed.objects,
        broker,
        stored: broker.status.clone().unwrap_or_default(),
        name: broker.name_any(),
        pod_name,
        checksum: broker.spec.checksum(),
        desired,
        obstacle,
        pod,
        address,
        identity: Identity::Absent(String::new()),
    };
    if facts.stored.pod_name.is_some() {
        facts.stored.cluster_uuid = uuid_to_record(&facts);
    }
    facts.identity = identify(&facts);
    // An ID on a claim takes priority, so that a changed identity is noticed.
    if let Identity::Member(id) = facts.identity
        && facts.stored.pod_name.is_some()
        && facts.inherited_id().is_none()
    {
        facts.stored.node_id = Some(id);
    }
    track_pre_stop_hook(&mut facts);
    facts
}

/// The first UUID comes from the Pod. It changes only if all the brokers have formed a new cluster, and not
/// if this broker has formed one alone.
fn uuid_to_record(facts: &Facts) -> Option<String> {
    let recorded = recorded_uuid(facts.broker, facts.objects);
    let cluster = facts.observed.probes.cluster.as_ref().ok();
    let shared = cluster.filter(|cluster| cluster.members.len() > 1 || facts.objects.peers.is_empty());
    let is_shared = |uuid: &str| shared.is_some_and(|cluster| cluster.uuid.as_deref() == Some(uuid));
    let expected = facts.expected_id().or(facts.inherited_id());
    let own = facts.own().ok().filter(|own| expected.is_none_or(|id| id == own.id));
    let own = own.and_then(|own| own.cluster_uuid.as_deref());
    own.filter(|uuid| recorded.is_none() || is_shared(uuid)).or(recorded).map(Into::into)
}

fn identify(facts: &Facts) -> Identity {
    if matches!(facts.obstacle, Some(Obstacle::Conflict(_))) {
        return Identity::Absent("The Pod's name belongs to somebody else".into());
    }
    let (live, expected) = (facts.own().ok().map(|own| own.id), facts.expected_id());
    if let Some(old) = expected
        && let Some(new) = live.or_else(|| facts.successor(old)).filter(|new| *new != old)
    {
        return Identity::Changed { old, new };
    }
    if let Err(error) = facts.checked_cluster() {
        return match expected.is_some() || facts.pod.is_some_and(pods::is_ready) {
            true => Identity::Unknown(error),
            false => Identity::Absent(format!("No broker can list the members yet: {}", error.message)),
        };
    }
    if let Some(expected) = expected {
        return facts.member(expected).map_or(Identity::Removed(expected), |_| Identity::Member(expected));
    }
    let is_live = |member: &&Member| member.membership_status == Membership::Active && member.is_live();
    let candidates = facts.members_at_address().filter(is_live).map(|member| member.node_id).collect_vec();
    Identity::Absent(match candidates[..] {
        // A node that has just died still looks alive, so the Pod must say the same.
        [only] if live == Some(only) => return Identity::Member(only),
        [only] => format!("Node {only} has the Pod's address, but the Pod has not confirmed it"),
        [] => format!("No active, live node advertises {} or the Pod's IP", facts.address.host),
        _ => return Identity::Ambiguous(candidates),
    })
}

/// The Helm chart's `preStop` hook turns on maintenance mode, and leaves it to the next Pod's `postStart`
/// to turn it off. The next Pod has no such hook, so the controller turns it off instead.
fn track_pre_stop_hook(facts: &mut Facts) {
    if let Some(pod) = statefulset_pod(facts).filter(|pod| has_pre_stop_hook(pod)) {
        facts.stored.hooked_pod_uid = pod.uid();
    } else if facts.own().is_ok() && facts.stored.hooked_pod_uid.take().is_some() {
        facts.stored.maintenance_node_id = facts.stored.maintenance_node_id.or(facts.stored.node_id);
    }
}
