//! Every choice, as pure functions of what was observed.

pub mod cluster;
pub mod pods;
pub mod pools;
pub mod slot;
pub mod trust;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quorate_core::{
    metadata::{annotation, is_terminating},
    names,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub cause: Cause,
    /// What would have been lost, with no full stop.
    pub loss: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub fn label(self) -> &'static str {
        match self {
            Self::Quorum => "quorum",
            Self::Overlap => "overlap",
            Self::Reserved => "reserved",
            Self::LastMachine => "last_machine",
            Self::ObjectsExist => "objects_exist",
            Self::Unchecked => "unchecked",
        }
    }

    pub fn refuse(self, loss: impl Into<String>) -> Refusal {
        Refusal { cause: self, loss: loss.into() }
    }
}

impl Refusal {
    /// The loss, and the way past. It ends in a deletion, because a budget would still refuse an eviction.
    pub fn message(&self, resource: &str, namespace: Option<&str>, name: &str) -> String {
        let place = namespace.map(|namespace| format!(" -n {namespace}")).unwrap_or_default();
        format!(
            "{}. To proceed on purpose, run `kubectl{place} annotate --overwrite {resource} {name} {}=true` and \
             then delete it",
            self.loss,
            names::ALLOW_DELETION
        )
    }
}

/// It is going already, or somebody has said that it may.
pub fn is_released(meta: &ObjectMeta) -> bool {
    is_terminating(meta)
        || annotation(meta, names::ALLOW_DELETION).is_some_and(|value| value.eq_ignore_ascii_case("true"))
}

/// Deleting a CRD deletes its objects. `found` is the first few of them, and `more` says that it is not all.
pub fn definition(name: &str, found: &[ObjectMeta], more: bool) -> Result<(), Refusal> {
    if found.is_empty() {
        return Ok(());
    }
    let path = |meta: &ObjectMeta| {
        [&meta.namespace, &meta.name].into_iter().flatten().cloned().collect::<Vec<_>>().join("/")
    };
    Err(Cause::ObjectsExist.refuse(format!(
        "Deleting the CRD {name} would delete every object of it, with whatever they own: {}{}",
        found.iter().map(path).collect::<Vec<_>>().join(", "),
        if more { " and more" } else { "" },
    )))
}
