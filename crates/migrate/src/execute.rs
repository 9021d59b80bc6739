//! Takes one step. It makes no choices.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::{
    Action, Journal, Options, Phase, Ref, Site, Source,
    site::{has_code, is_conflict, request},
};

const MANAGER: &str = "quorate-migrate";
const CONTROLLERS: &str = ". Are Quorate's controllers of this release running, and serving this namespace? \
                           To go on without them, pass --no-wait";
pub const SEND_AWAY: &str = "Stop whatever made it, such as an operator or a GitOps tool; delete it with \
                             `kubectl delete --cascade=orphan`; then run this again";
/// An operator that is still running puts an object back as soon as it hears of the deletion.
const WATCH_FOR_RETURN: Duration = Duration::from_secs(1);

pub async fn execute<S: Source>(
    site: &Site,
    journal: &Journal,
    action: &Action,
    options: &Options,
) -> Result<Option<String>> {
    let mut patience = Patience::new(options.timeout);
    match action {
        Action::AwaitCondition { object, .. } | Action::AwaitField { object, .. }
            if options.no_wait && object.api_version.starts_with("quorate.io/") =>
        {
            return Ok(Some("not waited for".into()));
        }
        Action::Create { manifest } => create(site, manifest).await?,
        Action::Patch { object, patch, optional } => {
            if present(site, object, *optional).await?.is_some() {
                merge(site, object, patch.clone()).await?;
            }
        }
        Action::PatchStatus { object, patch } => {
            let (api, patch) = (site.dynamic(object).await?, Patch::Merge(json!({"status": patch})));
            request(api.patch_status(&object.name, &patch_params(), &patch)).await?;
        }
        Action::Own { object, remove, add, optional } => loop {
            let Some(live) = present(site, object, *optional).await? else { break };
            match merge(site, object, owners_patch(&live, remove, add)).await {
                Err(error) if is_conflict(&error) => patience.wait(error).await?,
                merged => break merged?,
            }
        },
        Action::Orphan { object } => {
            check_unchanged(site, journal, object).await?;
            orphan(site, object, patience).await?;
        }
        Action::StaysGone { object } => {
            for pause in [Duration::ZERO, WATCH_FOR_RETURN] {
                sleep(pause).await;
                ensure!(site.find(object).await?.is_none(), "{object} has come back. {SEND_AWAY}");
            }
        }
        Action::AwaitCondition { object, condition } => {
            if journal.plan.restarts_pods {
                let restarts = journal.plan.pods.len().try_into().unwrap_or(1);
                patience = Patience::new(options.timeout.saturating_mul(restarts));
            }
            while let Err(error) = holds(site.find(object).await?, object, condition) {
                patience.wait(error).await?;
            }
        }
        Action::AwaitField { object, pointer, value } => loop {
            let live = site.find(object).await?.unwrap_or_default();
            let found = live.pointer(pointer).unwrap_or(&Value::Null);
            if found == value {
                break;
            }
            let hint = if object.api_version.starts_with("quorate.io/") { CONTROLLERS } else { "" };
            patience.wait(anyhow::anyhow!("{pointer} of {object} is {found}, not {value}{hint}")).await?;
        },
        Action::Verify => {
            while let Err(error) = S::verify(site, journal).await {
                patience.wait(error).await?;
            }
            if !journal.plan.restarts_pods || journal.phase != Phase::Applying {
                return same_pods(site, journal).await;
            }
        }
        Action::Task { task } => return S::perform(site, journal, task, options).await,
    }
    Ok(None)
}

struct Patience {
    until: Instant,
    pause: Duration,
}

impl Patience {
    fn new(limit: Duration) -> Self {
        Self { until: Instant::now() + limit, pause: Duration::from_millis(50) }
    }

    async fn wait(&mut self, cause: anyhow::Error) -> Result<()> {
        if Instant::now() >= self.until {
            return Err(cause.context("gave up waiting"));
        }
        sleep(self.pause).await;
        self.pause = self.pause.mul_f32(1.2).min(Duration::from_secs(1));
        Ok(())
    }
}

fn is_same(object: &Ref, live: &Value) -> bool {
    object.uid.as_ref().is_none_or(|uid| live["metadata"]["uid"] == **uid)
}

async fn present(site: &Site, object: &Ref, optional: bool) -> Result<Option<Value>> {
    let live = site.find(object).await?.filter(|live| is_same(object, live));
    ensure!(
        optional || live.is_some(),
        "{object} has been deleted or replaced since the migration began; roll back, and start again"
    );
    Ok(live)
}

pub async fn create(site: &Site, manifest: &Value) -> Result<()> {
    let object = Ref::of(manifest);
    // Asked first, because admission may refuse a second copy before the API server sees that it is one.
    if let Some(live) = site.find(&object).await? {
        ensure!(live["metadata"]["deletionTimestamp"].is_null(), "{object} is being deleted");
        return Ok(());
    }
    let mut manifest = manifest.clone();
    complete_owners(site, &mut manifest).await?;
    let params = PostParams { field_manager: Some(MANAGER.into()), dry_run: false };
    request(site.dynamic(&object).await?.create(&params, &serde_json::from_value(manifest)?)).await.map(drop)
}

async fn merge(site: &Site, object: &Ref, mut patch: Value) -> Result<()> {
    complete_owners(site, &mut patch).await?;
    if let (Some(uid), Some(fields)) = (&object.uid, patch.as_object_mut())
        && let Some(meta) = fields.entry("metadata").or_insert(json!({})).as_object_mut()
    {
        meta.insert("uid".into(), json!(uid));
    }
    request(site.dynamic(object).await?.patch(&object.name, &patch_params(), &Patch::Merge(patch)))
        .await
        .map(drop)
}

fn patch_params() -> PatchParams {
    PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() }
}

fn owners_patch(live: &Value, remove: &[Ref], add: &[OwnerReference]) -> Value {
    let meta = &live["metadata"];
    let mut owners = Vec::<OwnerReference>::deserialize(&meta["ownerReferences"]).unwrap_or_default();
    let added: Vec<_> = add.iter().map(Ref::of_owner).collect();
    owners.retain(|owner| !remove.iter().chain(&added).any(|gone| gone.is(owner)));
    owners.extend_from_slice(add);
    json!({"metadata": {"resourceVersion": meta["resourceVersion"], "ownerReferences": owners}})
}

/// A reference to an owner that is gone would have the garbage collector delete the object.
async fn complete_owners(site: &Site, object: &mut Value) -> Result<()> {
    let owners = object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
    for owner in owners.into_iter().flatten().filter(|owner| owner["uid"] == "") {
        let named = Ref::of_owner(&OwnerReference::deserialize(&*owner)?);
        let live = site.find(&named).await?.filter(|live| live["metadata"]["deletionTimestamp"].is_null());
        owner["uid"] =
            live.with_context(|| format!("its owner, {named}, is gone"))?["metadata"]["uid"].clone();
    }
    Ok(())
}

/// A run may be resumed days later. A StatefulSet that has been scaled or has made a Pod anew since is left alone.
async fn check_unchanged(site: &Site, journal: &Journal, object: &Ref) -> Result<()> {
    let original =
        journal.plan.originals.iter().find(|it| object.kind == "StatefulSet" && Ref::of(it) == *object);
    let Some(original) = original else { return Ok(()) };
    let Some(live) = site.find(object).await?.filter(|live| is_same(object, live)) else { return Ok(()) };
    if live["metadata"]["deletionTimestamp"].is_null() {
        ensure!(
            live["spec"] == original["spec"],
            "{object} has been changed since the migration began; roll back, and start again"
        );
        for pod in &journal.plan.pods {
            present(site, pod, false).await?;
        }
    }
    Ok(())
}

async fn orphan(site: &Site, object: &Ref, mut patience: Patience) -> Result<()> {
    while let Some(live) = site.find(object).await?.filter(|live| is_same(object, live)) {
        let meta = &live["metadata"];
        if meta["deletionTimestamp"].is_null() {
            let preconditions =
                Preconditions { uid: meta["uid"].as_str().map(Into::into), resource_version: None };
            let params = DeleteParams::orphan().preconditions(preconditions);
            match request(site.dynamic(object).await?.delete(&object.name, &params)).await {
                Err(error) if !has_code(&error, 404) => return Err(error),
                _ => {}
            }
        }
        patience
            .wait(anyhow::anyhow!("{object} is still there, with the finalizers {}", meta["finalizers"]))
            .await?;
    }
    Ok(())
}

fn holds(live: Option<Value>, object: &Ref, condition: &str) -> Result<()> {
    let live = live.with_context(|| format!("{object} is gone"))?;
    let mut conditions = live["status"]["conditions"].as_array().into_iter().flatten();
    let current = |found: &&Value| found["observedGeneration"] == live["metadata"]["generation"];
    let Some(found) = conditions.find(|found| found["type"] == condition).filter(current) else {
        bail!("{object} does not report {condition}{CONTROLLERS}");
    };
    let text = |field: &str| found[field].as_str().unwrap_or_default();
    ensure!(text("status") == "True", "{object} is not {condition}: {}: {}", text("reason"), text("message"));
    Ok(())
}

/// A Pod that was replaced meanwhile cannot be brought back, so this is said once, and the run can be finished.
async fn same_pods(site: &Site, journal: &Journal) -> Result<Option<String>> {
    let mut replaced = Vec::new();
    for pod in &journal.plan.pods {
        if !site.find(pod).await?.is_some_and(|live| is_same(pod, &live)) {
            replaced.push(pod.name.as_str());
        }
    }
    if replaced.is_empty() {
        return Ok(Some(format!("{} Pods have the UIDs that they had", journal.plan.pods.len())));
    }
    let finding = format!("these Pods were replaced meanwhile: {}", replaced.join(", "));
    ensure!(
        journal.error.as_ref().is_some_and(|error| error.contains(&finding)),
        "{finding}. The cluster is healthy and has its IDs; run this again to accept that"
    );
    Ok(Some(finding))
}
