use serde_json::Value;
use sha2::{Digest, Sha256};

/// A short hash that does not depend on the order of keys.
pub fn hash(mut value: Value) -> String {
    value.sort_all_objects();
    Sha256::digest(value.to_string()).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}
