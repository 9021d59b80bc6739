use serde_json::{Map, Value};

/// The JSON merge patch from `before` to `after`, or `None` if they are equal.
///
/// Sending only this leaves alone the fields that a newer server or another writer knows and we do not.
pub fn merge_patch(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(before), Value::Object(after)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let removed = before.keys().filter(|key| !after.contains_key(*key)).map(|key| (key.clone(), Value::Null));
    let changed = after.iter().filter_map(|(key, value)| {
        Some((key.clone(), merge_patch(before.get(key).unwrap_or(&Value::Null), value)?))
    });
    let patch: Map<_, _> = removed.chain(changed).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_differences_are_sent() {
        let before = json!({"same": 1, "gone": 2, "nested": {"a": 1, "b": 2}, "list": [1, 2]});
        let after = json!({"same": 1, "new": {}, "nested": {"a": 1, "b": 3}, "list": [1]});
        let patch = json!({"gone": null, "new": {}, "nested": {"b": 3}, "list": [1]});
        assert_eq!(merge_patch(&before, &after), Some(patch));
        assert_eq!(merge_patch(&before, &before), None);
    }
}
