//! Reads and edits the brokers that a spec asks for.

use quorate_core::broker::names;
use quorate_core::broker_cluster::{BrokerClusterSpec, Pool};
use serde_json::json;

pub const POOLS: [&str; 2] = ["a", "b"];

#[expect(clippy::expect_used, reason = "a name and a count are all that a pool needs")]
pub fn pool(name: &str, replicas: u8) -> Pool {
    serde_json::from_value(json!({"name": name, "replicas": replicas})).expect("a valid pool")
}

pub fn wanted_pods(spec: &BrokerClusterSpec) -> Vec<String> {
    let pools =
        spec.pools.iter().map(|pool| (Some(&*pool.name), pool.replicas)).chain([(None, spec.replicas)]);
    pools
        .flat_map(|(pool, replicas)| (0..replicas.into()).map(move |index| names::pod("rp", pool, index)))
        .collect()
}

/// The count of a pool, which is added if it is missing, or of the brokers outside any.
pub fn replicas<'a>(spec: &'a mut BrokerClusterSpec, name: Option<&str>) -> &'a mut u8 {
    let Some(name) = name else { return &mut spec.replicas };
    let index = spec.pools.iter().position(|pool| pool.name == name).unwrap_or_else(|| {
        spec.pools.push(pool(name, 0));
        spec.pools.len() - 1
    });
    &mut spec.pools[index].replicas
}

/// Drops empty pools, and adds brokers outside any until there are at least `least` in all.
pub fn ensure_brokers(spec: &mut BrokerClusterSpec, least: u8) {
    spec.pools.retain(|pool| pool.replicas > 0);
    spec.replicas =
        spec.replicas.max(least.saturating_sub(spec.pools.iter().map(|pool| pool.replicas).sum()));
}
