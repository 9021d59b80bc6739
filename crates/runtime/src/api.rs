//! Requests to the API server. Each has a deadline, and each change is conditional and needs the Lease.

use std::{fmt::Debug, sync::Arc};

use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{EphemeralContainer, Pod},
};
use kube::{
    Client, Resource, ResourceExt,
    api::{DeleteParams, ObjectList, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
};
use quorate_core::{Reason, Write};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};
use tracing::info;

use crate::{
    Failure, Notice,
    diff::merge_patch,
    events::Events,
    lease::Fence,
    namespaces::Terminating,
    pace::Turns,
    request::{Address, Answer, has_cause},
};

/// Each takes a connection with buffers of its own, and an action's reads come all at once.
const READS_AT_ONCE: usize = 8;

/// A namespaced kind that can be read.
pub trait Kind:
    Resource<DynamicType = (), Scope = NamespaceResourceScope>
    + Clone
    + Debug
    + DeserializeOwned
    + Send
    + Sync
    + 'static
{
}

impl<K> Kind for K where
    K: Resource<DynamicType = (), Scope = NamespaceResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + Sync
        + 'static
{
}

#[derive(Clone)]
pub struct Kube {
    client: Client,
    manager: &'static str,
    fence: Fence,
    events: Arc<Events>,
    pub(crate) reads: Arc<Turns>,
    pub(crate) terminating: Terminating,
}

impl Kube {
    pub(crate) fn new(client: Client, manager: &'static str, identity: &str, fence: Fence) -> Self {
        let events = Arc::new(Events::new(client.clone(), manager, identity));
        Self {
            client,
            manager,
            fence,
            events,
            reads: Arc::new(Turns::new(READS_AT_ONCE)),
            terminating: Terminating::default(),
        }
    }

    /// Call this before changing anything outside Kubernetes.
    pub fn check_leading(&self) -> Result<(), Failure> {
        if self.fence.is_open() { Ok(()) } else { Err(Failure::Outdated) }
    }

    /// What [`Pass::is_namespace_terminating`](crate::Pass::is_namespace_terminating) says, for an action.
    pub fn is_namespace_terminating(&self, namespace: &str) -> bool {
        self.terminating.contains(namespace)
    }

    /// Reads an object, bypassing every cache.
    pub async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, Failure> {
        self.reads.wait().await.spend(self.get_now(namespace, name)).await
    }

    /// The same, ahead of every action's reads.
    pub(crate) async fn get_now<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, Failure> {
        let at = Address::new::<K>(&self.client, Some(namespace), name);
        at.get().await?.map(|json| at.decode(&json)).transpose()
    }

    /// Reads an object that has no namespace, bypassing every cache.
    pub async fn get_global<K>(&self, name: &str) -> Result<Option<K>, Failure>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let at = Address::new::<K>(&self.client, None, name);
        at.get().await?.map(|json| at.decode(&json)).transpose()
    }

    /// Lists objects that have no namespace by label, bypassing every cache.
    pub async fn list_global<K>(&self, selector: &str) -> Result<Vec<K>, Failure>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned,
    {
        let at = Address::new::<K>(&self.client, None, selector);
        Ok(at.decode::<ObjectList<K>>(&at.list().await?)?.items)
    }

    /// Lists objects by label, bypassing every cache.
    pub async fn list<K: Kind>(&self, namespace: &str, selector: &str) -> Result<Vec<K>, Failure> {
        let at = Address::new::<K>(&self.client, Some(namespace), selector);
        Ok(at.decode::<ObjectList<K>>(&self.reads.wait().await.spend(at.list()).await?)?.items)
    }

    /// Carries out a write, unless its object has changed since it was read.
    pub async fn write<K: Kind + Serialize>(&self, write: &Write<K>) -> Result<(), Failure> {
        match write {
            Write::Create(object) => {
                self.create(Address::of(&self.client, object.as_ref()), object.meta(), json!(object)).await
            }
            Write::Update { before, after } => {
                let patch = merge_patch(&json!(before), &json!(after));
                self.update(Address::of(&self.client, before.as_ref()), before.meta(), patch).await
            }
            Write::Delete(object) => self.delete(object.as_ref(), None).await,
        }
    }

    /// Asks whether an object could take the place of the one that has its name. Nothing is stored.
    pub async fn rehearse<K: Kind + Serialize>(&self, object: &K) -> Result<(), Failure> {
        let at = Address::of(&self.client, object);
        let params = PostParams { dry_run: true, ..self.post_params() };
        match self.post(&at, object.meta(), &params, &json!(object)).await? {
            // Both are checked last, and the old object still has the name and its share of the quota.
            Err(status) if status.is_already_exists() || status.message.contains("exceeded quota") => Ok(()),
            answer => at.accept("create", answer).map(drop),
        }
    }

    /// Applies the difference to an object that has no namespace, unless it has changed since it was read.
    pub async fn update_global<K>(&self, before: &K, after: &K) -> Result<(), Failure>
    where
        K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Serialize,
    {
        let patch = merge_patch(&json!(before), &json!(after));
        self.update(Address::of(&self.client, before), before.meta(), patch).await
    }

    /// Deletes an object, unless it has changed since it was read.
    pub async fn delete<K: Kind>(
        &self,
        object: &K,
        grace_period_seconds: Option<u32>,
    ) -> Result<(), Failure> {
        self.check_leading()?;
        let at = Address::of(&self.client, object);
        let preconditions =
            Some(Preconditions { uid: object.uid(), resource_version: object.resource_version() });
        at.delete(&DeleteParams { preconditions, grace_period_seconds, ..DeleteParams::default() }).await?;
        info!("deleted {at}");
        Ok(())
    }

    /// Moves an object's status from `before` to `after`, unless the object has changed since it was read.
    /// Returns the object as it now is.
    pub async fn write_status<K: Kind, S: Serialize>(
        &self,
        object: &K,
        before: Option<&S>,
        after: &S,
    ) -> Result<K, Failure> {
        let Some(patch) = merge_patch(&json!(before), &json!(after)) else { return Ok(object.clone()) };
        self.check_leading()?;
        let (at, patch) =
            (Address::of(&self.client, object), guarded(object.meta(), json!({"status": patch})));
        at.decode(&at.patch_status(&self.patch_params(), &patch).await?)
    }

    /// Adds an ephemeral container to a Pod, unless another Pod has taken its name. Other changes to the Pod do
    /// not matter: the status of one that is crashing changes all the time.
    pub async fn add_ephemeral_container(
        &self,
        pod: &Pod,
        container: &EphemeralContainer,
    ) -> Result<(), Failure> {
        self.check_leading()?;
        let (at, uid) = (Address::of(&self.client, pod), pod.uid().ok_or(Failure::Outdated)?);
        let patch = json!({"metadata": {"uid": uid}, "spec": {"ephemeralContainers": [container]}});
        at.patch_ephemeral_containers(&self.patch_params(), &Patch::Strategic(patch)).await?;
        info!("added the ephemeral container {} to {at}", container.name);
        Ok(())
    }

    /// Logs a notice and records it as an Event, in the background: no pass waits for one or fails with it.
    /// In a namespace that is being deleted it does neither.
    pub fn announce<K: Kind>(&self, object: &K, notice: Notice) {
        if !self.terminating.contains(object.meta().namespace.as_deref().unwrap_or_default()) {
            self.events.announce(object.object_ref(&()), notice);
        }
    }

    async fn create(&self, mut at: Address, meta: &ObjectMeta, object: Value) -> Result<(), Failure> {
        self.check_leading()?;
        let answer = self.post(&at, meta, &self.post_params(), &object).await?;
        if !answer.as_ref().is_err_and(|status| status.is_already_exists()) {
            at.accept("create", answer)?;
            info!("created {at}");
            return Ok(());
        }
        at.is_partial = true;
        let existing: Value = at.decode(&at.get().await?.ok_or(Failure::Outdated)?)?;
        // An object with our labels is one that we made a moment ago.
        if meta.labels.iter().flatten().all(|(key, value)| existing["metadata"]["labels"][key] == *value) {
            return Err(Failure::Outdated);
        }
        let message = format!("{at} already exists and is not this cluster's; rename or delete one of them");
        Err(Failure::Blocked { reason: Reason::NameConflict, message })
    }

    /// Sends a create request, unless the namespace is being deleted. That is no failure to report.
    async fn post(
        &self,
        at: &Address,
        meta: &ObjectMeta,
        params: &PostParams,
        object: &Value,
    ) -> Result<Answer, Failure> {
        let namespace = meta.namespace.as_deref().unwrap_or_default();
        if self.terminating.contains(namespace) {
            return Err(Failure::Outdated);
        }
        match at.create(params, object).await? {
            Err(status) if has_cause(&status, |cause| cause.reason == "NamespaceTerminating") => {
                self.terminating.infer(namespace);
                Err(Failure::Outdated)
            }
            answer => Ok(answer),
        }
    }

    async fn update(&self, at: Address, meta: &ObjectMeta, patch: Option<Value>) -> Result<(), Failure> {
        self.check_leading()?;
        let Some(patch) = patch else { return Ok(()) };
        at.patch(&self.patch_params(), &guarded(meta, patch)).await?;
        info!("updated {at}");
        Ok(())
    }

    fn post_params(&self) -> PostParams {
        PostParams { field_manager: Some(self.manager.into()), ..PostParams::default() }
    }

    fn patch_params(&self) -> PatchParams {
        PatchParams { field_manager: Some(self.manager.into()), ..PatchParams::default() }
    }
}

/// Makes a patch apply only to the very version of the object that was read.
fn guarded(meta: &ObjectMeta, mut patch: Value) -> Patch<Value> {
    patch["metadata"]["resourceVersion"] = json!(meta.resource_version);
    Patch::Merge(patch)
}
