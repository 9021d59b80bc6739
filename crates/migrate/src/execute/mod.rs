//! Runs the steps of a plan. All choices were made by the planner.

mod backoff;
mod etcd;
mod objects;
mod redpanda;
mod verify;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::api::Patch;
use quorate_core::ConditionExt;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::sleep;

use self::backoff::Backoff;
use crate::client::{NamespaceClient, has_code, request};
use crate::model::{Action, Journal, Options, Phase, Ref, Store, decode};
use crate::plan::command::REMOVE_RECREATED;

pub use objects::save;
pub use verify::PodsReplaced;

const CONTROLLERS_HINT: &str = ". Are this version's Quorate controllers running, and watching this namespace? To continue without \
    them, pass --no-wait";
/// A running operator recreates an object as soon as it sees the deletion, so a short wait is enough.
const RECREATE_DELAY: Duration = Duration::from_secs(1);

/// Returns a note for the journal, if the step has one.
pub async fn execute(
    ns: &NamespaceClient,
    journal: &Journal,
    action: &Action,
    options: &Options,
) -> Result<Option<String>> {
    let mut backoff = Backoff::new(options.timeout);
    match action {
        Action::AwaitCondition { object, .. } | Action::AwaitField { object, .. }
            if options.no_wait && object.is_quorate_kind() =>
        {
            return Ok(Some("not waited for".into()));
        }
        Action::Create { manifest } => objects::create(ns, manifest).await?,
        Action::Patch { object, patch, optional } => {
            if objects::require(ns, object, *optional).await?.is_some() {
                objects::merge(ns, object, patch.clone()).await?;
            }
        }
        Action::PatchStatus { object, patch } => {
            let (api, patch) = (ns.dynamic(object).await?, Patch::Merge(json!({"status": patch})));
            request(api.patch_status(&object.name, &objects::patch_params(), &patch)).await?;
        }
        Action::Own { object, remove, add, optional } => loop {
            let Some(live) = objects::require(ns, object, *optional).await? else { break };
            match objects::merge(ns, object, objects::owners_patch(&live, remove, add)).await {
                Err(error) if has_code(&error, 409) => backoff.wait(error).await?,
                merged => break merged?,
            }
        },
        Action::Orphan { object } => {
            objects::check_unchanged(ns, journal, object).await?;
            objects::orphan(ns, object, backoff).await?;
        }
        Action::StaysGone { object } => {
            for pause in [Duration::ZERO, RECREATE_DELAY] {
                sleep(pause).await;
                ensure!(ns.find(object).await?.is_none(), "{object} has come back. {REMOVE_RECREATED}");
            }
        }
        Action::AwaitCondition { object, condition } => {
            if journal.plan.restarts_pods {
                let restarts = journal.plan.pods.len().try_into().unwrap_or(1);
                backoff = Backoff::new(options.timeout.saturating_mul(restarts));
            }
            while let Err(error) = check_condition(ns.find(object).await?, object, condition) {
                backoff.wait(error).await?;
            }
        }
        Action::AwaitField { object, pointer, value } => loop {
            let live = ns.find(object).await?.unwrap_or_default();
            let found = live.pointer(pointer).unwrap_or(&Value::Null);
            if found == value {
                break;
            }
            let hint = if object.is_quorate_kind() { CONTROLLERS_HINT } else { "" };
            backoff.wait(anyhow!("{pointer} of {object} is {found}, not {value}{hint}")).await?;
        },
        Action::Verify => {
            while let Err(error) = verify::cluster(ns, journal).await {
                backoff.wait(error).await?;
            }
            if !journal.plan.restarts_pods || journal.phase != Phase::Applying {
                return verify::pods(ns, journal).await.map(Some);
            }
        }
        Action::Task { task } => {
            return match journal.store {
                Store::Etcd => etcd::perform(decode(task)?, ns, journal, options).await,
                Store::Redpanda => {
                    redpanda::perform(decode(task)?, ns, journal, options).await.map(|()| None)
                }
            };
        }
    }
    Ok(None)
}

fn check_condition(live: Option<Value>, object: &Ref, condition: &str) -> Result<()> {
    let live = live.with_context(|| format!("{object} is gone"))?;
    let conditions = Vec::<Condition>::deserialize(&live["status"]["conditions"]).unwrap_or_default();
    let is_current =
        |found: &&Condition| found.observed_generation == live["metadata"]["generation"].as_i64();
    let found = conditions.iter().find(|found| found.type_ == condition).filter(is_current);
    let found = found.with_context(|| format!("{object} does not report {condition}{CONTROLLERS_HINT}"))?;
    ensure!(found.is_true(), "{object} is not {condition}: {}: {}", found.reason, found.message);
    Ok(())
}
