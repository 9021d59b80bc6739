//! Why a call failed.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Messages end up in conditions and Events.
const MESSAGE_LIMIT: usize = 300;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A change may still take effect.
    #[error("the broker did not answer in time")]
    Timeout,
    #[error("cannot reach the broker: {0}")]
    Unreachable(String),
    #[error("TLS with the broker failed: {0}")]
    Tls(String),
    #[error("the broker refused the credentials, or none were sent")]
    Unauthorized,
    #[error("the broker requires the credentials of a superuser")]
    Forbidden,
    /// Decommissioning twice, recommissioning an active broker, or a maintenance slot that is taken.
    #[error("the broker's state does not allow the change")]
    InvalidTransition,
    #[error("a cluster of one broker has no maintenance mode")]
    SingleNode,
    #[error("the broker is not being decommissioned")]
    NotDecommissioning,
    /// It was removed, or never existed.
    #[error("the cluster has no such broker")]
    NoSuchBroker,
    #[error("this version of Redpanda does not have the call")]
    NoSuchRoute,
    /// What is wrong with each property. Redpanda's text can quote the value.
    #[error("Redpanda refused the configuration: {}", .0.iter().map(|(name, why)| format!("{name}: {why}")).join("; "))]
    InvalidConfig(BTreeMap<String, String>),
    /// Leadership moved during the call. The redirect is not followed, since any broker forwards a retry.
    #[error("the controller leader changed")]
    LeaderMoved,
    /// No controller leader, no health report, or too many requests.
    #[error("the cluster cannot answer now: {0}")]
    Unavailable(String),
    #[error("the broker answered {status}: {message}")]
    Other { status: u16, message: String },
    #[error("the broker's answer cannot be read: {0}")]
    Malformed(String),
}

impl Error {
    /// Whether the certificates or the credentials are at fault.
    pub fn is_about_access(&self) -> bool {
        matches!(self, Self::Tls(_) | Self::Unauthorized | Self::Forbidden)
    }

    /// The same error without Redpanda's own words, which can quote a secret from the request.
    pub fn without_text(self) -> Self {
        let hidden = || "its message is hidden, because it may quote a secret".to_owned();
        match self {
            Self::InvalidConfig(errors) => {
                let why = |text: String| if text == "Unknown property" { text } else { "invalid".into() };
                Self::InvalidConfig(errors.into_iter().map(|(name, text)| (name, why(text))).collect())
            }
            Self::Unavailable(_) => Self::Unavailable(hidden()),
            Self::Other { status, .. } => Self::Other { status, message: hidden() },
            other => other,
        }
    }

    /// Reads an answer that is not a success.
    pub fn from_answer(status: u16, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        let text = String::from_utf8_lossy(body);
        let message = json.get("message").and_then(Value::as_str).unwrap_or(&text);
        let says = |words| message.contains(words);
        match status {
            307 => Self::LeaderMoved,
            400 if says("invalid state transition") => Self::InvalidTransition,
            400 if says("single node cluster") => Self::SingleNode,
            400 if says("is not decommissioning") => Self::NotDecommissioning,
            // The errors come as the whole body, or as JSON inside the usual message.
            400 if let Ok(errors) = serde_json::from_str::<BTreeMap<String, String>>(message) => {
                Self::InvalidConfig(errors.iter().map(|(key, why)| (shorten(key), shorten(why))).collect())
            }
            401 => Self::Unauthorized,
            403 => Self::Forbidden,
            404 if says("broker with id") || says("does not exist") => Self::NoSuchBroker,
            404 if message == "Not found" => Self::NoSuchRoute,
            429 | 503 => Self::Unavailable(shorten(message)),
            504 => Self::Timeout,
            _ => Self::Other { status, message: shorten(message) },
        }
    }
}

pub(crate) fn shorten(text: &str) -> String {
    text.chars().take(MESSAGE_LIMIT).collect()
}
