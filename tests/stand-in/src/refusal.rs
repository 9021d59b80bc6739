//! The Admin API's error responses.

use serde::{Deserialize, Serialize};

/// An answer other than 200.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Refusal {
    pub status: u16,
    pub body: String,
}

impl Refusal {
    pub fn new(status: u16, message: impl AsRef<str>) -> Self {
        Self { status, body: serde_json::json!({"message": message.as_ref(), "code": status}).to_string() }
    }

    pub fn no_leader() -> Self {
        Self::new(503, "Service unavailable (Currently there is no leader controller elected in the cluster)")
    }

    pub fn no_health() -> Self {
        Self::new(503, "Unable to get cluster health: Currently there is no leader controller elected")
    }

    pub fn no_route() -> Self {
        Self::new(404, "Not found")
    }
}

impl From<Refusal> for quorate_redpanda::Error {
    fn from(refusal: Refusal) -> Self {
        Self::from_answer(refusal.status, refusal.body.as_bytes())
    }
}
