//! The steps that cannot be written down as data, because they carry secrets or judge several objects.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Condition};
use kube::api::PostParams;
use quorate_core::{ConditionType, Reason, broker::Broker, broker_cluster::BrokerCluster, find_condition};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::admin::{Login, User};
use crate::{Action, Journal, Options, Ref, Site, Step, site::request};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    /// Copies a Secret or ConfigMap to [`copy_of`].
    Copy(Ref),
    /// Writes a user to [`user_secret`].
    SaveUser(User),
    AwaitShadows,
}

pub fn copy_of(original: &Ref) -> Ref {
    Ref::new(&original.api_version, &original.kind, &format!("{}-quorate", original.name))
}

pub fn user_secret(cluster: &str) -> String {
    format!("{cluster}-quorate-superuser")
}

impl Task {
    pub fn step(&self, title: impl Into<String>) -> Step {
        Step::new(title, Action::Task { task: json!(self) })
    }

    pub async fn perform(&self, site: &Site, journal: &Journal, options: &Options) -> Result<()> {
        match self {
            Self::Copy(original) => {
                let content = site.find(original).await?.with_context(|| format!("{original} is gone"))?;
                create(site, &copy_of(original), content).await
            }
            Self::SaveUser(user) => {
                let secrets = Login { user: Some(user.clone()), ..Login::default() }.secrets(site).await?;
                let [name, password] = user.read(&secrets)?.map(|value| ByteString(value.into()));
                let target = Ref::named::<Secret>(&user_secret(journal.subject.name()));
                create(site, &target, json!({"data": {"username": name, "password": password}})).await
            }
            Self::AwaitShadows => {
                let deadline = Instant::now() + options.timeout;
                loop {
                    match shadows(site, journal).await {
                        Err(_) if Instant::now() < deadline => sleep(Duration::from_millis(250)).await,
                        outcome => return outcome.context("gave up waiting"),
                    }
                }
            }
        }
    }
}

/// It has no owner, because retained claims need it after the cluster has gone.
async fn create(site: &Site, object: &Ref, mut content: Value) -> Result<()> {
    if site.find(object).await?.is_none() {
        (content["apiVersion"], content["kind"]) = (json!(object.api_version), json!(object.kind));
        content["metadata"] = json!(crate::pruning::on_new(&object.name));
        request(
            site.dynamic(object).await?.create(&PostParams::default(), &serde_json::from_value(content)?),
        )
        .await?;
    }
    Ok(())
}

/// Both controllers reach every broker, and have nothing to change. The StatefulSet is not deleted before that.
async fn shadows(site: &Site, journal: &Journal) -> Result<()> {
    let says = |who: &Ref, conditions: &[Condition], type_, reason: Reason| {
        let found = find_condition(conditions, type_).with_context(|| {
            format!("{who} has no status; is its controller running, and watching this namespace?")
        })?;
        ensure!(found.reason == reason.to_string(), "{who} says {}: {}", found.reason, found.message);
        Ok(())
    };
    for pod in &journal.plan.pods {
        let status =
            site.get::<Broker>(&pod.name).await?.and_then(|broker| broker.status).unwrap_or_default();
        let who = Ref::named::<Broker>(&pod.name);
        says(&who, &status.conditions, ConditionType::Ready, Reason::Running)?;
        says(&who, &status.conditions, ConditionType::Quiesced, Reason::ShadowMode)?;
    }
    let name = journal.subject.name();
    let status =
        site.get::<BrokerCluster>(name).await?.and_then(|cluster| cluster.status).unwrap_or_default();
    let who = Ref::named::<BrokerCluster>(name);
    says(&who, &status.conditions, ConditionType::Available, Reason::QuorumHealthy)?;
    says(&who, &status.conditions, ConditionType::Progressing, Reason::Reconciled)
}
