//! Guarded writes to Kubernetes objects, including the journal.

use anyhow::{Context, Result, anyhow, bail, ensure};
use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::ResourceExt;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde::Deserialize;
use serde_json::{Value, json};

use super::backoff::Backoff;
use crate::client::{NamespaceClient, has_code, request};
use crate::model::{Journal, Ref, is_deleted};

/// Fails if another run has written the journal since this one read it.
pub async fn save(ns: &NamespaceClient, journal: &mut Journal) -> Result<()> {
    let (api, params, secret) = (ns.api::<Secret>(), PostParams::default(), journal.encode()?);
    let stored = match journal.resource_version {
        Some(_) => request(api.replace(&secret.name_any(), &params, &secret)).await,
        None => request(api.create(&params, &secret)).await,
    };
    if stored.as_ref().is_err_and(|error| has_code(error, 409)) {
        bail!("another run of quorate-migrate is working on {}", journal.subject);
    }
    journal.resource_version = stored.context("cannot write the journal")?.resource_version();
    Ok(())
}

const MANAGER: &str = "quorate-migrate";

/// The live object, unless it is missing or has a different UID.
pub async fn find_same(ns: &NamespaceClient, object: &Ref) -> Result<Option<Value>> {
    let is_same = |live: &Value| object.uid.as_ref().is_none_or(|uid| live["metadata"]["uid"] == **uid);
    Ok(ns.find(object).await?.filter(is_same))
}

pub async fn require(ns: &NamespaceClient, object: &Ref, optional: bool) -> Result<Option<Value>> {
    let live = find_same(ns, object).await?;
    ensure!(
        optional || live.is_some(),
        "{object} has been deleted or replaced since the migration began; roll back, and start again"
    );
    Ok(live)
}

pub async fn create(ns: &NamespaceClient, manifest: &Value) -> Result<()> {
    let object = Ref::of(manifest);
    // Check first, because admission may reject a duplicate before the API server reports that it exists.
    if let Some(live) = ns.find(&object).await? {
        ensure!(!is_deleted(&live), "{object} is being deleted");
        return Ok(());
    }
    let mut manifest = manifest.clone();
    complete_owners(ns, &mut manifest).await?;
    let params = PostParams { field_manager: Some(MANAGER.into()), dry_run: false };
    request(ns.dynamic(&object).await?.create(&params, &serde_json::from_value(manifest)?)).await.map(drop)
}

pub async fn merge(ns: &NamespaceClient, object: &Ref, mut patch: Value) -> Result<()> {
    complete_owners(ns, &mut patch).await?;
    if let (Some(uid), Some(fields)) = (&object.uid, patch.as_object_mut())
        && let Some(meta) = fields.entry("metadata").or_insert(json!({})).as_object_mut()
    {
        meta.insert("uid".into(), json!(uid));
    }
    let api = ns.dynamic(object).await?;
    request(api.patch(&object.name, &patch_params(), &Patch::Merge(patch))).await.map(drop)
}

pub fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

pub fn owners_patch(live: &Value, remove: &[Ref], add: &[OwnerReference]) -> Value {
    let meta = &live["metadata"];
    let mut owners = Vec::<OwnerReference>::deserialize(&meta["ownerReferences"]).unwrap_or_default();
    let added: Vec<_> = add.iter().map(Ref::of_owner).collect();
    owners.retain(|owner| !remove.iter().chain(&added).any(|gone| gone.is(owner)));
    owners.extend_from_slice(add);
    json!({"metadata": {"resourceVersion": meta["resourceVersion"], "ownerReferences": owners}})
}

/// A run may be resumed days later. This fails if the StatefulSet was changed or a Pod was replaced since the plan.
pub async fn check_unchanged(ns: &NamespaceClient, journal: &Journal, object: &Ref) -> Result<()> {
    let original = journal.plan.originals_of("StatefulSet").find(|it| Ref::of(it) == *object);
    let Some(original) = original else { return Ok(()) };
    let Some(live) = find_same(ns, object).await? else { return Ok(()) };
    if !is_deleted(&live) {
        ensure!(
            live["spec"] == original["spec"],
            "{object} has been changed since the migration began; roll back, and start again"
        );
        for pod in &journal.plan.pods {
            require(ns, pod, false).await?;
        }
    }
    Ok(())
}

pub async fn orphan(ns: &NamespaceClient, object: &Ref, mut backoff: Backoff) -> Result<()> {
    while let Some(live) = find_same(ns, object).await? {
        let meta = &live["metadata"];
        if !is_deleted(&live) {
            let preconditions =
                Preconditions { uid: meta["uid"].as_str().map(Into::into), resource_version: None };
            let params = DeleteParams::orphan().preconditions(preconditions);
            match request(ns.dynamic(object).await?.delete(&object.name, &params)).await {
                Err(error) if !has_code(&error, 404) => return Err(error),
                _ => {}
            }
        }
        let finalizers = &meta["finalizers"];
        backoff.wait(anyhow!("{object} still exists, with the finalizers {finalizers}")).await?;
    }
    Ok(())
}

/// Fills in empty owner UIDs. A reference to an owner that is gone would make the garbage collector delete the object.
async fn complete_owners(ns: &NamespaceClient, object: &mut Value) -> Result<()> {
    let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
    for owner in owners.into_iter().flatten().filter(|owner| owner["uid"] == "") {
        let named = Ref::of_owner(&OwnerReference::deserialize(&*owner)?);
        let live = ns.find(&named).await?.filter(|live| !is_deleted(live));
        owner["uid"] =
            live.with_context(|| format!("its owner, {named}, is gone"))?["metadata"]["uid"].clone();
    }
    Ok(())
}
