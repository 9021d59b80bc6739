//! The user's settings for one broker: the cluster's, then its pool's, then its own. They are merged over
//! the generated ones.

use quorate_core::Fields;
use quorate_core::broker_cluster::{BrokerClusterSpec, PerBroker, Pool};
use serde_json::{Map, Value, json};

use super::names::{CONTAINER, POD};
use crate::overlay::merge;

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

    /// What the user sets in Redpanda's container.
    pub fn container(&self) -> Value {
        let mut template = json!({"spec": {"containers": [{"name": CONTAINER}]}});
        self.pod_template.iter().for_each(|overlay| merge(&mut template, overlay));
        template.pointer_mut("/spec/containers/0").map(Value::take).unwrap_or_default()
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
