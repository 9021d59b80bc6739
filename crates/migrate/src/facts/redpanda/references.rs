//! Finds the Secrets and ConfigMaps that a spec refers to.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

use crate::model::Ref;

/// Calls `visit` with each referenced object, and with its name in the spec, which `visit` may change.
pub fn visit_references(value: &mut Value, visit: &mut dyn FnMut(Ref, &mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| visit_references(item, visit)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "secret" | "secretRef" | "secretKeyRef" | "clientSecretRef" | "imagePullSecrets" => {
                        visit_names(value, Ref::named::<Secret>, visit);
                    }
                    "configMap" | "configMapRef" | "configMapKeyRef" => {
                        visit_names(value, Ref::named::<ConfigMap>, visit)
                    }
                    _ => visit_references(value, visit),
                }
            }
        }
        _ => {}
    }
}

fn visit_names(value: &mut Value, named: fn(&str) -> Ref, visit: &mut dyn FnMut(Ref, &mut String)) {
    if let Value::Array(items) = value {
        return items.iter_mut().for_each(|item| visit_names(item, named, visit));
    }
    for key in ["name", "secretName"] {
        if let Some(Value::String(name)) = value.get_mut(key) {
            visit(named(name), name);
        }
    }
}

pub fn all_references(mut value: Value) -> Vec<Ref> {
    let mut found = Vec::new();
    visit_references(&mut value, &mut |object, _| {
        if !found.contains(&object) {
            found.push(object);
        }
    });
    found
}
