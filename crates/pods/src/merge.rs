//! Merges user-provided fields over generated ones.

use serde_json::{Map, Value};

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
