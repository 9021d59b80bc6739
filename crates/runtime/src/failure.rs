//! How an action ends.

use std::fmt;

use kube::core::Status;
use quorate_core::Reason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Made,
    /// Uncached reads showed that there was nothing to do.
    None,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Failure {
    /// Something changed after it was read. The controller plans again, and reports nothing.
    Outdated,
    /// A temporary refusal. It is reported, and retried quickly.
    NotYet(String),
    /// It is reported, and retried with backoff.
    Blocked { reason: Reason, message: String },
    /// The API server refused a request, for a cause that the controller may want to act on. It is reported as
    /// `RequestFailed`, and retried with backoff.
    Refused { cause: Cause, message: String },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Cause {
    AlreadyExists,
    NamespaceTerminating,
    QuotaExceeded,
    /// The path of the first invalid field, without list indexes.
    InvalidField(String),
}

impl Cause {
    pub(crate) fn of(status: &Status) -> Option<Self> {
        let mut causes = status.details.iter().flat_map(|details| &details.causes);
        if status.is_already_exists() {
            Some(Self::AlreadyExists)
        } else if causes.clone().any(|cause| cause.reason == "NamespaceTerminating") {
            Some(Self::NamespaceTerminating)
        } else if status.is_forbidden() {
            // Kubernetes gives this cause only as text.
            status.message.contains("exceeded quota").then_some(Self::QuotaExceeded)
        } else {
            let field = &causes.find(|cause| !cause.field.is_empty())?.field;
            Some(Self::InvalidField(field.split(['[', ']']).step_by(2).collect()))
        }
    }
}

impl Failure {
    pub fn failed(message: impl Into<String>) -> Self {
        Self::Blocked { reason: Reason::RequestFailed, message: message.into() }
    }

    /// The reason and message for status.
    pub fn reported(&self) -> Option<(Reason, &str)> {
        match self {
            Self::Outdated => None,
            Self::NotYet(message) | Self::Refused { message, .. } => Some((Reason::RequestFailed, message)),
            Self::Blocked { reason, message } => Some((*reason, message)),
        }
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.reported().map_or("an object changed after it was read", |(_, message)| message))
    }
}

impl Progress {
    /// Sums up independent steps. A failure that can be reported outranks one that cannot.
    pub fn of(results: Vec<Result<(), Failure>>) -> Result<Self, Failure> {
        let progress = if results.is_empty() { Self::None } else { Self::Made };
        let worst =
            results.into_iter().filter_map(Result::err).min_by_key(|failure| *failure == Failure::Outdated);
        worst.map_or(Ok(progress), Err)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_api_servers_refusals_become_typed_causes() {
        let cause = |code, reason, message, causes| {
            let status =
                json!({"code": code, "reason": reason, "message": message, "details": {"causes": causes}});
            Cause::of(&serde_json::from_value(status).unwrap())
        };
        let quota = "pods \"db-0\" is forbidden: exceeded quota: team, requested: pods=1";
        assert_eq!(cause(403, "Forbidden", quota, json!([])), Some(Cause::QuotaExceeded));
        assert_eq!(cause(403, "Forbidden", "cannot create resource", json!([])), None);
        let address = json!([{"reason": "FieldValueInvalid", "field": "spec.clusterIPs[0]"}]);
        assert_eq!(cause(422, "Invalid", "", address), Some(Cause::InvalidField("spec.clusterIPs".into())));
        let terminating = json!([{"reason": "NamespaceTerminating", "field": "metadata.namespace"}]);
        assert_eq!(cause(403, "Forbidden", "", terminating), Some(Cause::NamespaceTerminating));
    }
}
