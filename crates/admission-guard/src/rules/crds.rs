//! Deleting a CRD deletes all its objects, so it may be deleted only when it has none.

use itertools::Itertools;
use kube::api::ObjectMeta;

use super::refusal::{Cause, Result};

/// `found` is the first few of its objects, and `more` says that there are others.
pub fn decide(name: &str, found: &[ObjectMeta], more: bool) -> Result {
    if found.is_empty() {
        return Ok(());
    }
    let path = |meta: &ObjectMeta| meta.namespace.iter().chain(&meta.name).join("/");
    Err(Cause::ObjectsExist.refuse(format!(
        "Deleting the CRD {name} would delete every object of it, with whatever they own: {}{}",
        found.iter().map(path).join(", "),
        if more { " and more" } else { "" },
    )))
}
