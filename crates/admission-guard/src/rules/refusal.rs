//! Why a deletion is refused, and how a person overrides that.

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::names;

/// `Ok` admits the deletion.
pub type Result<T = ()> = std::result::Result<T, Refusal>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub cause: Cause,
    /// What would have been lost, with no full stop.
    pub loss: String,
}

/// Displayed as the value of the metrics' `cause` label.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[display(rename_all = "snake_case")]
pub enum Cause {
    Quorum,
    Overlap,
    Reserved,
    LastMachine,
    ObjectsExist,
    /// The guard could not read what it needed. When in doubt, data is kept.
    Unchecked,
}

impl Cause {
    pub fn refuse(self, loss: impl Into<String>) -> Refusal {
        Refusal { cause: self, loss: loss.into() }
    }
}

impl Refusal {
    /// Says what would be lost, and how to override. It advises deleting, because a PodDisruptionBudget would
    /// still refuse an eviction.
    pub fn message(&self, resource: &str, namespace: Option<&str>, name: &str) -> String {
        let flag = namespace.map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
        format!(
            "{}. To proceed on purpose, run `kubectl{flag} annotate --overwrite {resource} {name} {}=true` and \
             then delete it",
            self.loss,
            names::ALLOW_DELETION
        )
    }
}

/// It is already being deleted, or somebody has allowed its deletion.
pub fn is_released(meta: &ObjectMeta) -> bool {
    is_terminating(meta)
        || annotation(meta, names::ALLOW_DELETION).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}
