//! Requests as one identity or another.

use std::fmt::Debug;

use kube::{
    Api, Client, Config, Resource,
    api::{ApiResource, DeleteParams, DynamicObject, ListParams, PostParams},
};

use crate::prelude::*;

pub const GARBAGE_COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";
pub const NAMESPACE_CONTROLLER: &str = "system:serviceaccount:kube-system:namespace-controller";
pub const CONTROLLER_MANAGER: &str = "system:kube-controller-manager";

/// Those whom both the static rules and the rule for Pods let through.
pub const EXEMPT: [&str; 8] = [
    "system:serviceaccount:quorate-system:quorate-cluster-controller",
    "system:serviceaccount:quorate-system:quorate-member-controller",
    "system:serviceaccount:quorate-system:quorate-broker-controller",
    "system:serviceaccount:quorate-system:quorate-broker-cluster-controller",
    GARBAGE_COLLECTOR,
    NAMESPACE_CONTROLLER,
    CONTROLLER_MANAGER,
    "lab:admin",
];

pub const LOOKALIKES: [&str; 2] = [
    "system:serviceaccount:default:quorate-member-controller",
    "system:serviceaccount:default:generic-garbage-collector",
];

#[derive(Clone)]
pub struct User {
    client: Client,
    namespace: String,
    dry_run: bool,
}

impl User {
    /// RBAC allows it everything, so whatever refuses it is admission.
    pub async fn named(ns: &Namespace, name: &str) -> Result<Self> {
        let mut config = Config::infer().await?;
        config.auth_info.impersonate = Some(name.into());
        config.auth_info.impersonate_groups = Some(vec!["system:masters".into()]);
        config.default_retry = false;
        Ok(Self { client: config.try_into()?, namespace: ns.name.clone(), dry_run: false })
    }

    pub async fn alice(ns: &Namespace) -> Result<Self> {
        Self::named(ns, "alice").await
    }

    pub fn dry(&self) -> Self {
        Self { dry_run: true, ..self.clone() }
    }

    pub async fn delete<K: Resource<DynamicType = ()>>(&self, name: &str) -> Result<()> {
        self.delete_of(&ApiResource::erase::<K>(&()), name).await
    }

    pub async fn delete_of(&self, resource: &ApiResource, name: &str) -> Result<()> {
        Ok(self.api(resource).delete(name, &self.params()).await.map(drop)?)
    }

    pub async fn delete_all<K: Resource<DynamicType = ()>>(&self) -> Result<()> {
        let api = self.api(&ApiResource::erase::<K>(&()));
        Ok(api.delete_collection(&self.params(), &ListParams::default()).await.map(drop)?)
    }

    pub async fn evict(&self, pod: &str) -> Result<()> {
        self.evict_with(pod, json!({})).await
    }

    pub async fn evict_with(&self, pod: &str, options: Value) -> Result<()> {
        let eviction = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}, "deleteOptions": options});
        let params = PostParams { dry_run: self.dry_run, ..PostParams::default() };
        let pods = Api::<Pod>::namespaced(self.client.clone(), &self.namespace);
        Ok(pods.create_subresource::<_, Value>("eviction", pod, &params, &eviction).await.map(drop)?)
    }

    fn api(&self, resource: &ApiResource) -> Api<DynamicObject> {
        Api::namespaced_with(self.client.clone(), &self.namespace, resource)
    }

    fn params(&self) -> DeleteParams {
        DeleteParams { dry_run: self.dry_run, ..DeleteParams::default() }
    }
}

/// Checks that the guard refused with this code, said these words, and said how to proceed.
pub fn refused(outcome: Result<impl Debug>, code: u16, words: &str) -> Result<()> {
    let error = outcome.err().context("it was allowed")?;
    let Some(kube::Error::Api(status)) = error.downcast_ref() else { return Err(error) };
    let is_right =
        status.message.contains(words) && status.message.contains("quorate.io/allow-deletion=true");
    ensure!(status.code == code && is_right, "expected {code} and {words:?}, but got {status:?}");
    Ok(())
}

/// Runs the first command that a refusal suggests.
pub fn follow_advice(ns: &Namespace, outcome: Result<impl Debug>) -> Result<()> {
    let message = outcome.err().context("it was allowed")?.to_string();
    let command = message.split("run `kubectl ").nth(1).and_then(|rest| rest.split('`').next());
    ns.kubectl(command.with_context(|| format!("no advice in: {message}"))?).map(drop)
}
