//! The user's settings for one broker: the cluster's, then its pool's, then its own. They are merged over
//! the generated ones.

use quorate_core::broker_cluster::{BrokerClusterSpec, Fields, PerBroker, Pool};
use serde_json::{Map, Value};

const POD: &str = "{pod}";

/// Each list is in the order of merging.
pub struct Overlays {
    pub node: Vec<Map<String, Value>>,
    pub sections: Vec<Map<String, Value>>,
    pub pod_template: Vec<Map<String, Value>>,
}

impl Overlays {
    pub fn of(spec: &BrokerClusterSpec, pool: Option<&Pool>, pod: &str) -> Self {
        let layers = |cluster: &Fields, pool: Option<&Fields>, part: fn(&PerBroker) -> &Fields| {
            let own = spec.per_broker.iter().filter(|own| own.name.as_ref().is_none_or(|name| name == pod));
            let own = own.map(|own| {
                let mut fields = part(own).0.clone();
                fields.values_mut().for_each(|value| substitute_pod(value, pod));
                fields
            });
            [cluster].into_iter().chain(pool).map(|fields| fields.0.clone()).chain(own).collect()
        };
        Self {
            node: layers(&spec.config.node, pool.map(|pool| &pool.node_config), |own| &own.node_config),
            sections: layers(&spec.config.sections, None, |own| &own.sections),
            pod_template: layers(&spec.pod_template, pool.map(|pool| &pool.pod_template), |own| {
                &own.pod_template
            }),
        }
    }
}

fn substitute_pod(value: &mut Value, pod: &str) {
    match value {
        Value::String(text) => *text = text.replace(POD, pod),
        Value::Array(items) => items.iter_mut().for_each(|item| substitute_pod(item, pod)),
        Value::Object(fields) => fields.values_mut().for_each(|value| substitute_pod(value, pod)),
        _ => {}
    }
}

/// Objects merge, and `null` removes. Lists of named items merge by name, and other lists are replaced.
pub fn merge(base: &mut Value, overlay: &Map<String, Value>) {
    let Some(fields) = base.as_object_mut() else { return };
    for (key, value) in overlay {
        // One volume may be mounted twice.
        let name = if key == "volumeMounts" { "mountPath" } else { "name" };
        match (fields.get_mut(key), value) {
            (_, Value::Null) => drop(fields.remove(key)),
            (Some(inner @ Value::Object(_)), Value::Object(value)) => merge(inner, value),
            (Some(Value::Array(items)), Value::Array(more))
                if are_named(items, name) && are_named(more, name) =>
            {
                for item in more {
                    match (items.iter_mut().find(|known| known[name] == item[name]), item.as_object()) {
                        (Some(known), Some(item)) => merge(known, item),
                        _ => items.push(item.clone()),
                    }
                }
            }
            _ => drop(fields.insert(key.clone(), value.clone())),
        }
    }
}

fn are_named(items: &[Value], name: &str) -> bool {
    items.iter().all(|item| item[name].is_string())
}
