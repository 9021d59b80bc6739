//! Deleting a CRD deletes all its objects, so it may be deleted only when it has none.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::refusal::{Cause, Refusal};

/// `found` is the first few of its objects, and `more` says that there are others.
pub fn decide(name: &str, found: &[ObjectMeta], more: bool) -> Result<(), Refusal> {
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
