//! Finds the members, and each one's objects.

use std::{collections::BTreeMap, sync::Arc};

use quorate_core::{
    broker::{Broker, names},
    broker_cluster::BrokerClusterStatus,
    metadata::{is_terminating, label},
    named,
};
use quorate_pods::DATA_VOLUME;

use super::member::Member;
use crate::observations::Observations;

/// The members that the spec asks for, and those that the cluster still has. A Broker that somebody else
/// created with any other pool and index is ignored.
pub fn members<'a>(observed: &'a Observations<'a>, stored: &'a BrokerClusterStatus) -> Vec<Member<'a>> {
    let Observations { cluster, objects, .. } = observed;
    let position = |broker: &'a Broker| (broker.spec.pool.as_deref(), broker.spec.network_index);
    let is_owned = |broker: &Broker| broker.metadata.owner_references.iter().flatten().any(names::is_cluster);
    let last = |name: &str| stored.brokers.iter().find(|report| report.name == name);
    let brokers = || objects.brokers.iter().map(Arc::as_ref);

    let owned = brokers().filter(|broker| is_owned(broker)).map(position);
    let released = objects.pods.iter().filter_map(|pod| {
        let index = last(pod.metadata.name.as_deref()?)?.name.rsplit('-').next()?.parse().ok()?;
        Some((label(&pod.metadata, names::POOL_LABEL), index))
    });
    let mut wanted: BTreeMap<_, _> = owned.chain(released).map(|position| (position, false)).collect();
    let pools = cluster.spec.pools.iter().map(|pool| (Some(&*pool.name), pool.replicas));
    for (pool, replicas) in pools.chain([(None, cluster.spec.replicas)]) {
        wanted.extend((0..replicas.into()).map(|index| ((pool, index), true)));
    }

    let member = |((pool, index), is_wanted)| {
        let name = names::pod(cluster.metadata.name.as_deref().unwrap_or_default(), pool, index);
        let broker = brokers().filter(|it| position(it) == (pool, index)).min_by_key(|it| !is_owned(it));
        let pod = named(&objects.pods, &name);
        let probed =
            pod.filter(|pod| !is_terminating(&pod.metadata)).and_then(|pod| pod.metadata.uid.as_ref());
        let claim_names =
            broker.map_or_else(|| vec![names::claim(DATA_VOLUME, &name)], |it| it.spec.claim_names());
        let claims: Vec<_> = claim_names.iter().filter_map(|name| named(&objects.claims, name)).collect();
        Member {
            probe: probed.and_then(|uid| observed.probes.answers.get(uid)),
            last: last(&name),
            lacks_claim: claims.len() < claim_names.len(),
            listed: None,
            problem: None,
            now: observed.now,
            name,
            pool,
            index,
            is_wanted,
            broker,
            pod,
            claims,
        }
    };
    wanted.into_iter().map(member).collect()
}
