//! The Secrets and ConfigMaps that a part of a spec names.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::Value;

use crate::Ref;

/// Calls `visit` with each, and with the name that stands for it.
pub fn each(value: &mut Value, visit: &mut dyn FnMut(Ref, &mut String)) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| each(item, visit)),
        Value::Object(fields) => {
            for (key, value) in fields {
                match key.as_str() {
                    "secret" | "secretRef" | "secretKeyRef" | "clientSecretRef" | "imagePullSecrets" => {
                        names(value, Ref::named::<Secret>, visit);
                    }
                    "configMap" | "configMapRef" | "configMapKeyRef" => {
                        names(value, Ref::named::<ConfigMap>, visit)
                    }
                    _ => each(value, visit),
                }
            }
        }
        _ => {}
    }
}

fn names(value: &mut Value, named: fn(&str) -> Ref, visit: &mut dyn FnMut(Ref, &mut String)) {
    if let Value::Array(items) = value {
        return items.iter_mut().for_each(|item| names(item, named, visit));
    }
    for key in ["name", "secretName"] {
        if let Some(Value::String(name)) = value.get_mut(key) {
            visit(named(name), name);
        }
    }
}

pub fn all(mut value: Value) -> Vec<Ref> {
    let mut found = Vec::new();
    each(&mut value, &mut |object, _| {
        if !found.contains(&object) {
            found.push(object);
        }
    });
    found
}
