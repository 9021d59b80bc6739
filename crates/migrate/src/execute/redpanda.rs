//! The Redpanda tasks: copying Secrets and ConfigMaps, and waiting for shadow mode.

use anyhow::{Context, Result, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::Condition};
use quorate_core::broker_cluster::BrokerCluster;
use quorate_core::{ConditionExt, ConditionType, Reason, broker::Broker, find_condition};
use serde_json::{Value, json};

use super::{backoff::Backoff, objects};
use crate::model::redpanda::{Login, Task, copy_of, user_secret};
use crate::model::{Journal, Options, Ref, new_metadata};
use crate::{client::NamespaceClient, facts::redpanda::read_user, observe::redpanda::fetch_secrets};

pub async fn perform(task: Task, ns: &NamespaceClient, journal: &Journal, options: &Options) -> Result<()> {
    match &task {
        Task::Copy(original) => {
            let content = ns.find(original).await?.with_context(|| format!("{original} is gone"))?;
            create(ns, &copy_of(original), content).await
        }
        Task::SaveUser(user) => {
            let secrets = fetch_secrets(&Login { user: Some(user.clone()), ..Login::default() }, ns).await?;
            let [name, password] = read_user(user, &secrets)?.map(|value| ByteString(value.into()));
            let target = Ref::named::<Secret>(&user_secret(journal.subject.name()));
            create(ns, &target, json!({"data": {"username": name, "password": password}})).await
        }
        Task::AwaitShadows => {
            let mut backoff = Backoff::new(options.timeout);
            while let Err(error) = check_shadow_mode(ns, journal).await {
                backoff.wait(error).await?;
            }
            Ok(())
        }
    }
}

/// The object gets no owner, because retained claims still need it after the cluster is deleted.
async fn create(ns: &NamespaceClient, object: &Ref, mut content: Value) -> Result<()> {
    (content["apiVersion"], content["kind"]) = (json!(object.api_version), json!(object.kind));
    content["metadata"] = json!(new_metadata(&object.name));
    objects::create(ns, &content).await
}

/// Checks that both controllers reach every broker and have nothing to change. Only then is the StatefulSet
/// deleted.
async fn check_shadow_mode(ns: &NamespaceClient, journal: &Journal) -> Result<()> {
    let expect = |object: &Ref, conditions: &[Condition], type_, reason: Reason| {
        let found = find_condition(conditions, type_).with_context(|| {
            format!("{object} has no status; is its controller running, and watching this namespace?")
        })?;
        ensure!(found.has_reason(reason), "{object} reports {}: {}", found.reason, found.message);
        Ok(())
    };
    for pod in &journal.plan.pods {
        let status = ns.get::<Broker>(&pod.name).await?.and_then(|broker| broker.status).unwrap_or_default();
        let object = Ref::named::<Broker>(&pod.name);
        expect(&object, &status.conditions, ConditionType::Ready, Reason::Running)?;
        expect(&object, &status.conditions, ConditionType::Quiesced, Reason::ShadowMode)?;
    }
    let name = journal.subject.name();
    let status = ns.get::<BrokerCluster>(name).await?.and_then(|cluster| cluster.status).unwrap_or_default();
    let object = Ref::named::<BrokerCluster>(name);
    expect(&object, &status.conditions, ConditionType::Available, Reason::QuorumHealthy)?;
    expect(&object, &status.conditions, ConditionType::Progressing, Reason::Reconciled)
}
