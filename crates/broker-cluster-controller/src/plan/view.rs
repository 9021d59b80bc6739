//! A [`World`], sorted out by broker.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, LazyLock},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::Resource;
use quorate_core::{
    broker::{Broker, names},
    broker_cluster::{BrokerClusterSpec, BrokerClusterStatus, Disruption},
    metadata::{is_terminating, label},
    quorum,
};
use quorate_redpanda::{Broker as Member, Health, Location};

use super::{Step, claims, seat::Seat};
use crate::{
    render::{self, FOUNDERS, Site},
    world::{Answer, World},
};

static NO_STATUS: LazyLock<BrokerClusterStatus> = LazyLock::new(BrokerClusterStatus::default);

pub struct View<'a> {
    pub world: &'a World<'a>,
    pub name: &'a str,
    pub namespace: &'a str,
    pub spec: &'a BrokerClusterSpec,
    pub stored: &'a BrokerClusterStatus,
    /// By pool and index.
    pub seats: Vec<Seat<'a>>,
    /// A Broker of an earlier cluster of this name.
    pub leftover: Option<&'a str>,
    /// The stored UUID, or else the one that every answering broker gives.
    pub uuid: Option<&'a str>,
    pub is_formed: bool,
    pub founders: Vec<String>,
    /// The UID of the Pod whose view of the cluster counts, and that view. `None` without a working leader.
    pub witness: Option<(&'a str, &'a Answer)>,
}

impl<'a> View<'a> {
    pub fn new(world: &'a World<'a>) -> Self {
        let (meta, stored) = (&world.cluster.metadata, world.cluster.status.as_ref().unwrap_or(&NO_STATUS));
        let is_leftover = |broker: &&Arc<Broker>| {
            cluster_owner(&broker.metadata).is_some_and(|owner| Some(&owner.uid) != meta.uid.as_ref())
        };
        let leftover =
            world.objects.brokers.iter().find(is_leftover).and_then(|it| it.metadata.name.as_deref());
        let mut seats = if leftover.is_some() { Vec::new() } else { seats(world, stored) };

        let heard: BTreeSet<_> =
            seats.iter().filter_map(|seat| seat.answer()?.cluster_uuid.as_deref()).collect();
        let uuid = stored.cluster_uuid.as_deref().or(heard.first().copied().filter(|_| heard.len() == 1));
        let witness = witness(&seats, uuid);
        let members = witness.and_then(|(_, answer)| answer.members.as_deref()).unwrap_or_default();
        for seat in &mut seats {
            seat.member = members.iter().find(|member| Some(member.node_id) == seat.id());
            seat.trouble = seat.diagnose(uuid, witness.is_some());
        }
        // One that is not wanted and has no Broker matters only while Redpanda may still count it.
        seats.retain(|seat| {
            seat.is_wanted
                || seat.broker.is_some()
                || seat.member.is_some()
                || (witness.is_none() && seat.pod.is_some())
        });

        let has_run = |seat: &Seat| seat.recorded_id().is_some() || claims::hold_data(world.objects, seat);
        let is_formed = uuid.is_some() || !heard.is_empty() || seats.iter().any(has_run);
        let founders = is_formed.then(|| past_founders(stored, &seats)).flatten().unwrap_or_else(|| {
            seats.iter().filter(|seat| seat.is_wanted).take(FOUNDERS).map(|seat| seat.name.clone()).collect()
        });
        Self {
            world,
            name: meta.name.as_deref().unwrap_or_default(),
            namespace: meta.namespace.as_deref().unwrap_or_default(),
            spec: &world.cluster.spec,
            stored,
            seats,
            leftover,
            uuid,
            is_formed,
            founders,
            witness,
        }
    }

    pub fn found_domain(&self) -> &'a str {
        self.stored.cluster_domain.as_deref().unwrap_or(self.world.domain)
    }

    pub fn site(&self) -> Site<'_> {
        let service = named(&self.world.objects.services, self.name);
        let family = service.and_then(|service| service.spec.as_ref()?.ip_families.as_ref()?.first());
        Site {
            name: self.name,
            namespace: self.namespace,
            spec: self.spec,
            domain: self.spec.cluster_domain.as_deref().unwrap_or(self.found_domain()),
            is_ipv6: family.is_some_and(|family| family == "IPv6"),
            founders: &self.founders,
        }
    }

    pub fn seat(&self, name: &str) -> Option<&Seat<'a>> {
        self.seats.iter().find(|seat| seat.name == name)
    }

    pub fn others(&self, seat: &Seat) -> impl Iterator<Item = &Seat<'a>> {
        self.seats.iter().filter(|other| other.name != seat.name)
    }

    pub fn members(&self) -> &'a [Member] {
        self.witness.and_then(|(_, answer)| answer.members.as_deref()).unwrap_or_default()
    }

    /// Whether a broker follows the spec. One that is not wanted still does while it is down and there is no
    /// leader: it cannot be decommissioned without one, and there may be none without it.
    pub fn keeps(&self, seat: &Seat) -> bool {
        let has_pool = seat.pool.is_none_or(|name| self.spec.pools.iter().any(|pool| pool.name == name));
        let is_missed = self.is_formed && self.witness.is_none() && seat.is_down();
        seat.is_wanted || (is_missed && has_pool)
    }

    /// The members that are in no seat. One at the address of a broker whose ID is not known yet may be that one.
    pub fn strangers(&self) -> impl Iterator<Item = &'a Member> {
        let site = self.site();
        let is_in = move |member: &Member, seat: &Seat| match seat.id() {
            Some(id) => id == member.node_id,
            None => Location { host: &site.host(&seat.name), ips: &[] }.has(&member.internal_rpc_address),
        };
        self.members().iter().filter(move |member| !self.seats.iter().any(|seat| is_in(member, seat)))
    }

    pub fn health(&self) -> Option<&'a Health> {
        self.witness?.1.health.as_ref()
    }

    pub fn is_leader(&self, seat: &Seat) -> bool {
        self.witness.is_some_and(|(_, answer)| answer.leader == seat.id())
    }

    pub fn holds_slot(&self, seat: &Seat) -> bool {
        self.stored.disruption.as_ref().is_some_and(|slot| slot.broker == seat.name)
    }

    /// The step that stores this in the slot.
    pub fn record(&self, slot: Option<Disruption>) -> Step {
        let mut status = self.stored.clone();
        status.disruption = slot;
        Step::Record(status.into())
    }

    /// Sets the cluster's labels and owner on an object, and leaves everyone else's.
    pub fn stamp(&self, meta: &mut ObjectMeta) {
        let labels = meta.labels.get_or_insert_default();
        labels.extend(names::selector(self.name));
        // On an adopted Service it names the Helm release, and monitors select by it.
        labels.entry("app.kubernetes.io/instance".into()).or_insert_with(|| self.name.into());
        labels.insert("app.kubernetes.io/managed-by".into(), "quorate".into());
        if cluster_owner(meta).map(|owner| &owner.uid) != self.world.cluster.metadata.uid.as_ref() {
            let owners = meta.owner_references.get_or_insert_default();
            owners.retain(|owner| !is_cluster(owner));
            owners.extend(self.world.cluster.controller_owner_ref(&()));
        }
    }
}

pub fn named<'a, K: Resource>(objects: &'a [Arc<K>], name: &str) -> Option<&'a K> {
    objects.iter().map(Arc::as_ref).find(|object| object.meta().name.as_deref() == Some(name))
}

fn is_cluster(owner: &OwnerReference) -> bool {
    owner.kind == "BrokerCluster" && owner.api_version.starts_with("quorate.io/")
}

pub fn cluster_owner(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| is_cluster(owner))
}

/// The seats that the spec wants, and those that the cluster still has. A Broker that somebody else made for
/// any other seat is left alone.
fn seats<'a>(world: &'a World<'a>, stored: &'a BrokerClusterStatus) -> Vec<Seat<'a>> {
    let (cluster, objects, spec) =
        (world.cluster.metadata.name.as_deref(), world.objects, &world.cluster.spec);
    let place = |broker: &'a Broker| (broker.spec.pool.as_deref(), broker.spec.network_index);
    let last = |name: &str| stored.brokers.iter().find(|report| report.name == name);

    let owned = objects.brokers.iter().filter(|broker| cluster_owner(&broker.metadata).is_some());
    let released = objects.pods.iter().filter_map(|pod| {
        let index = last(pod.metadata.name.as_deref()?)?.name.rsplit('-').next()?.parse().ok()?;
        Some((label(&pod.metadata, names::POOL_LABEL), index))
    });
    let mut places: BTreeMap<_, _> =
        owned.map(|broker| place(broker)).chain(released).map(|place| (place, false)).collect();
    let pools = spec.pools.iter().map(|pool| (Some(&*pool.name), pool.replicas));
    for (pool, replicas) in pools.chain([(None, spec.replicas)]) {
        places.extend((0..replicas.into()).map(|index| ((pool, index), true)));
    }

    let seat = |((pool, index), is_wanted)| {
        let name = names::pod(cluster.unwrap_or_default(), pool, index);
        let claimants =
            objects.brokers.iter().map(Arc::as_ref).filter(|broker| place(broker) == (pool, index));
        let pod = named(&objects.pods, &name);
        let asked =
            pod.filter(|pod| !is_terminating(&pod.metadata)).and_then(|pod| pod.metadata.uid.as_ref());
        Seat {
            broker: claimants.min_by_key(|broker| cluster_owner(&broker.metadata).is_none()),
            contact: asked.and_then(|uid| world.survey.answers.get(uid)),
            last: last(&name),
            member: None,
            trouble: None,
            now: world.now,
            name,
            pool,
            index,
            is_wanted,
            pod,
        }
    };
    places.into_iter().map(seat).collect()
}

/// They are part of every Pod template, so a cluster that has lost its status must find the same ones again.
fn past_founders(stored: &BrokerClusterStatus, seats: &[Seat]) -> Option<Vec<String>> {
    if !stored.founders.is_empty() {
        return Some(stored.founders.clone());
    }
    let templates =
        seats.iter().filter_map(|seat| Some(&seat.broker?.spec.pod_template.metadata.annotations));
    let pods = seats.iter().filter_map(|seat| seat.pod?.metadata.annotations.as_ref());
    templates.chain(pods).find_map(render::founders)
}

/// The leader's own view if there is one. A broker can name a leader for a while after the quorum has gone.
fn witness<'a>(seats: &[Seat<'a>], uuid: Option<&str>) -> Option<(&'a str, &'a Answer)> {
    let is_up = |member: &&Member| {
        member.is_live() && !seats.iter().any(|seat| seat.id() == Some(member.node_id) && seat.is_down())
    };
    let views = seats.iter().filter_map(|seat| Some((seat.pod?.metadata.uid.as_deref()?, seat.answer()?)));
    let credible = views.filter(|(_, answer)| {
        let members = answer.members.as_deref().unwrap_or_default();
        uuid.is_some()
            && answer.cluster_uuid.as_deref() == uuid
            && answer.leader.is_some()
            && members.iter().filter(is_up).count() >= quorum(members.len())
    });
    credible.min_by_key(|(_, answer)| answer.leader != answer.node_id)
}
