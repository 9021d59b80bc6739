//! Cluster properties: those that are kept set, and those that a new cluster starts with.

use std::collections::BTreeMap;

use quorate_core::broker_cluster::{BrokerClusterSpec, ENABLE_SASL, REQUIRE_AUTH};
use serde_json::{Value, json};

type Properties = BTreeMap<String, Value>;

pub const MIN_FREE: &str = "storage_min_free_bytes";
pub const SUPERUSERS: &str = "superusers";

/// The spec's properties, with Quorate's user added to any list of superusers.
pub fn properties(spec: &BrokerClusterSpec, superuser: Option<&str>) -> Result<Properties, String> {
    let mut properties: Properties = spec.config.cluster.0.clone().into_iter().collect();
    let is_off = |value: &Value| *value == json!(false) || *value == json!("false");
    if superuser.is_none() && properties.get(REQUIRE_AUTH).is_some_and(|value| !is_off(value)) {
        return Err(format!("The cluster property {REQUIRE_AUTH} would lock Quorate out; set spec.auth too"));
    }
    for name in spec.config.cluster_secrets.keys() {
        if properties.contains_key(name)
            || [SUPERUSERS, REQUIRE_AUTH, ENABLE_SASL, MIN_FREE].contains(&name.as_str())
        {
            return Err(format!(
                "The cluster property {name} is set elsewhere; remove it from config.clusterSecrets"
            ));
        }
    }
    if let Some((users, own)) = properties.get_mut(SUPERUSERS).zip(superuser) {
        let users =
            users.as_array_mut().ok_or(format!("The cluster property {SUPERUSERS} must be a list"))?;
        if !users.contains(&json!(own)) {
            users.push(json!(own));
        }
    }
    Ok(properties)
}

/// Redpanda takes no write once a disk has this little left. Its default, 5 GiB, would waste a small volume, so this
/// follows the rule of Redpanda's Helm chart. The least that Redpanda accepts is 10 MiB.
pub fn min_free_bytes(spec: &BrokerClusterSpec) -> i64 {
    let pools = spec.pools.iter().map(|pool| (pool.replicas, pool.storage.as_ref().unwrap_or(&spec.storage)));
    let used = pools.chain([(spec.replicas, &spec.storage)]).filter(|(replicas, _)| *replicas > 0);
    let smallest = used.map(|(_, storage)| storage.size.bytes()).min().unwrap_or_default();
    (smallest / 20).clamp(10 << 20, 5 << 30)
}

/// `.bootstrap.yaml`. It is stored in a ConfigMap, so secrets are left out, and set later through the Admin API.
///
/// A broker that joins reads the file too, and exits if it has a property that the broker does not know. So once the
/// cluster has formed, the file keeps only what a cluster must never start without.
pub fn bootstrap(
    spec: &BrokerClusterSpec,
    properties: &Properties,
    superuser: Option<&str>,
    founders: usize,
    is_formed: bool,
) -> String {
    let mut initial = Properties::from([(MIN_FREE.into(), json!(min_free_bytes(spec)))]);
    if founders >= 3 {
        initial.insert("default_topic_replications".into(), json!(3));
    }
    if let Some(superuser) = superuser {
        initial.extend([(REQUIRE_AUTH.into(), json!(true)), (SUPERUSERS.into(), json!([superuser]))]);
    }
    // Redpanda may refuse to start with tiered storage on and its keys missing.
    let is_tiered = |name: &str| name.starts_with("cloud_storage_");
    let mut secrets =
        properties.keys().filter(|name| is_secret(name)).chain(spec.config.cluster_secrets.keys());
    let lacks_keys = secrets.any(|name| is_tiered(name));
    let is_initial = |name: &str, value: &Value| match is_formed {
        true => name == ENABLE_SASL && is_on(value),
        false => !(is_secret(name) || (lacks_keys && is_tiered(name))),
    };
    initial.extend(properties.clone().into_iter().filter(|(name, value)| is_initial(name, value)));
    format!("{:#}\n", json!(initial))
}

pub fn is_secret(property: &str) -> bool {
    ["_secret", "_password", "_key", "_token"].iter().any(|ending| property.ends_with(ending))
}

/// Redpanda reads values as YAML, which does not tell `"true"` from `true`.
pub fn is_on(value: &Value) -> bool {
    *value == true || *value == "true"
}
