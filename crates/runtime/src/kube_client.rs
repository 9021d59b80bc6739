//! Requests to the API server. Each has a deadline, and each change is conditional and needs the Lease.

use std::sync::Arc;

use k8s_openapi::ClusterResourceScope;
use k8s_openapi::api::core::v1::{EphemeralContainer, Node, Pod, ResourceRequirements};
use kube::api::{DeleteParams, ListParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions};
use kube::core::object::HasStatus;
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::{Client, ResourceExt};
use quorate_core::{Notice, Reason, Write};
use quorate_net::Network;
use serde::Serialize;
use serde_json::{Value, json};
use tracing::info;

use crate::diff::merge_patch;
use crate::events::Events;
use crate::lease::Fence;
use crate::limiter::Limiter;
use crate::namespaces::Terminating;
use crate::request::{Request, Verb};
use crate::{Api, Cause, Decoded, Failure, Kind, ServedCluster};

/// Each read takes a connection with its own buffers, and an action starts all its reads at once.
const CONCURRENT_READS: usize = 8;

#[derive(Clone)]
pub struct Kube {
    client: Client,
    pub(crate) cluster: Arc<ServedCluster>,
    manager: &'static str,
    pub(crate) fence: Fence,
    events: Arc<Events>,
    pub(crate) reads: Arc<Limiter>,
    pub(crate) terminating: Terminating,
}

impl Kube {
    pub(crate) fn new(
        client: Client,
        cluster: ServedCluster,
        manager: &'static str,
        identity: &str,
        fence: Fence,
    ) -> Self {
        let events = Arc::new(Events::new(client.clone(), manager, identity));
        let reads = Arc::new(Limiter::new(CONCURRENT_READS));
        Self {
            client,
            cluster: cluster.into(),
            manager,
            fence,
            events,
            reads,
            terminating: Terminating::default(),
        }
    }

    /// How to reach the Pods that this client reads.
    pub fn network(&self) -> &Network {
        &self.cluster.network
    }

    /// Call this before changing anything outside Kubernetes.
    pub fn check_leading(&self) -> Result<(), Failure> {
        if self.fence.is_open() { Ok(()) } else { Err(Failure::Outdated) }
    }

    /// Reads an object, bypassing every cache.
    pub async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, Failure> {
        self.reads.acquire().await.run(self.get_now(namespace, name)).await
    }

    /// The same, without queueing behind the reads of actions.
    pub(crate) async fn get_now<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, Failure> {
        Request::new::<K, _>(Verb::Read, name).send(self.api(namespace).get_opt(name)).await
    }

    /// Lists objects by label, bypassing every cache.
    pub async fn list<K: Kind>(&self, namespace: &str, selector: &str) -> Result<Vec<K>, Failure> {
        let (api, params) = (self.api(namespace), ListParams::default().labels(selector));
        let list = Request::new::<K, _>(Verb::List, selector).send(api.list(&params));
        Ok(self.reads.acquire().await.run(list).await?.items)
    }

    /// Carries out a write, unless its object has changed since it was read.
    pub async fn write<K: Kind + Serialize>(&self, write: &Write<K>) -> Result<(), Failure> {
        match write {
            Write::Create(object) => self.create(object.as_ref()).await,
            Write::Update { before, after } => self.update(self.api_of(&**before), before, after).await,
            Write::Delete(object) => self.delete(object.as_ref(), None).await,
        }
    }

    /// Deletes an object, unless it has changed since it was read.
    pub async fn delete<K: Kind>(
        &self,
        object: &K,
        grace_period_seconds: Option<u32>,
    ) -> Result<(), Failure> {
        self.check_leading()?;
        let preconditions =
            Some(Preconditions { uid: object.uid(), resource_version: object.resource_version() });
        let params = DeleteParams { preconditions, grace_period_seconds, ..DeleteParams::default() };
        let name = &object.name_any();
        Request::new::<K, _>(Verb::Delete, name).change(self.api_of(object).delete(name, &params)).await
    }

    /// Changes an object's status from `before` to `after`, unless the object has changed since it was read.
    /// Returns the updated object.
    pub async fn write_status<K: Kind, S: Serialize>(
        &self,
        object: &K,
        before: Option<&S>,
        after: &S,
    ) -> Result<K, Failure> {
        self.check_leading()?;
        self.write_status_unfenced(object, before, after).await
    }

    /// The same, for a caller that has checked its [`Role`](crate::lease::Role).
    pub(crate) async fn write_status_unfenced<K: Kind, S: Serialize>(
        &self,
        object: &K,
        before: Option<&S>,
        after: &S,
    ) -> Result<K, Failure> {
        let Some(patch) = merge_patch(&json!(before), &json!(after)) else { return Ok(object.clone()) };
        let (name, patch) = (&object.name_any(), conditional(object.meta(), json!({"status": patch})));
        let request = Request::new::<K, _>(Verb::UpdateStatus, name);
        request.send(self.api_of(object).patch_status(name, &self.patch_params(), &patch)).await
    }

    /// Logs a notice and records it as an Event in the background, so that no pass waits for it or fails with it.
    /// In a namespace that is being deleted it does neither.
    pub fn announce<K: Kind>(&self, object: &K, notice: Notice) {
        if !self.terminating.contains(object.meta().namespace.as_deref().unwrap_or_default()) {
            self.events.announce(object.object_ref(&()), notice);
        }
    }

    async fn create<K: Kind + Serialize>(&self, object: &K) -> Result<(), Failure> {
        self.check_leading()?;
        let (kind, name) = (K::kind(&()), &object.name_any());
        match self.post(object, false).await {
            Err(Failure::Refused { cause: Cause::AlreadyExists, .. }) => {}
            outcome => return outcome.inspect(|()| info!("created {kind} {name}")),
        }
        let existing =
            self.get_now::<PartialObjectMeta<K>>(&object.namespace().unwrap_or_default(), name).await?;
        // An object with our labels is one that we created a moment ago.
        if existing
            .is_none_or(|it| object.labels().iter().all(|(key, value)| it.labels().get(key) == Some(value)))
        {
            return Err(Failure::Outdated);
        }
        let message =
            format!("{kind} {name} already exists and is not this cluster's; rename or delete one of them");
        Err(Failure::Blocked { reason: Reason::NameConflict, message })
    }

    /// A namespace that is being deleted refuses new objects, which is not a failure to report.
    async fn post<K: Kind + Serialize>(&self, object: &K, dry_run: bool) -> Result<(), Failure> {
        let (namespace, name) = (&object.namespace().unwrap_or_default(), &object.name_any());
        if self.terminating.contains(namespace) {
            return Err(Failure::Outdated);
        }
        let params = PostParams { dry_run, field_manager: Some(self.manager.into()) };
        match Request::new::<K, _>(Verb::Create, name).send(self.api(namespace).create(&params, object)).await
        {
            Err(Failure::Refused { cause: Cause::NamespaceTerminating, .. }) => {
                self.terminating.infer(namespace);
                Err(Failure::Outdated)
            }
            outcome => outcome.map(drop),
        }
    }

    async fn update<K: Kind<S> + Serialize, S>(
        &self,
        api: kube::Api<K>,
        before: &K,
        after: &K,
    ) -> Result<(), Failure> {
        self.check_leading()?;
        let Some(patch) = merge_patch(&json!(before), &json!(after)) else { return Ok(()) };
        let (name, patch) = (&before.name_any(), conditional(before.meta(), patch));
        Request::new::<K, _>(Verb::Update, name).change(api.patch(name, &self.patch_params(), &patch)).await
    }

    fn api<K: Kind>(&self, namespace: &str) -> kube::Api<K> {
        kube::Api::namespaced(self.client.clone(), namespace)
    }

    fn api_of<K: Kind>(&self, object: &K) -> kube::Api<K> {
        self.api(object.meta().namespace.as_deref().unwrap_or_default())
    }

    fn patch_params(&self) -> PatchParams {
        PatchParams { field_manager: Some(self.manager.into()), ..PatchParams::default() }
    }
}

impl Api for Kube {
    fn check_leading(&self) -> Result<(), Failure> {
        self.check_leading()
    }

    fn is_namespace_terminating(&self, namespace: &str) -> bool {
        self.terminating.contains(namespace)
    }

    fn announce<K: Kind>(&self, object: &K, notice: Notice) {
        self.announce(object, notice);
    }

    async fn get<K: Kind>(&self, namespace: &str, name: &str) -> Result<Option<K>, Failure> {
        self.get(namespace, name).await
    }

    async fn get_metadata<K: Kind>(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<Option<ObjectMeta>, Failure> {
        Ok(self.get::<PartialObjectMeta<K>>(namespace, name).await?.map(|object| object.metadata))
    }

    async fn list<K: Kind>(&self, namespace: &str, selector: &str) -> Result<Vec<Arc<K>>, Failure> {
        Ok(self.list(namespace, selector).await?.into_iter().map(Arc::new).collect())
    }

    async fn list_decoded<K: Kind>(&self, namespace: &str, selector: &str) -> Result<Decoded<K>, Failure> {
        Ok(Decoded::of(self.list::<DeserializeGuard<K>>(namespace, selector).await?))
    }

    async fn get_global<K: Kind<ClusterResourceScope>>(&self, name: &str) -> Result<Option<K>, Failure> {
        Request::new::<K, _>(Verb::Read, name).send(kube::Api::all(self.client.clone()).get_opt(name)).await
    }

    async fn get_node(&self, name: &str) -> Result<Option<ObjectMeta>, Failure> {
        Ok(self.get_global::<PartialObjectMeta<Node>>(name).await?.map(|node| node.metadata))
    }

    async fn has_node(&self, selector: &str) -> Result<bool, Failure> {
        let (api, params) =
            (kube::Api::<Node>::all(self.client.clone()), ListParams::default().labels(selector));
        let nodes = Request::new::<Node, _>(Verb::List, selector).send(api.list_metadata(&params)).await?;
        Ok(!nodes.items.is_empty())
    }

    async fn write<K: Kind + Serialize>(&self, write: &Write<K>) -> Result<(), Failure> {
        self.write(write).await
    }

    async fn dry_run_create<K: Kind + Serialize>(&self, object: &K) -> Result<(), Failure> {
        match self.post(object, true).await {
            // Both are checked last, and the old object still has the name and its share of the quota.
            Err(Failure::Refused { cause: Cause::AlreadyExists | Cause::QuotaExceeded, .. }) => Ok(()),
            outcome => outcome,
        }
    }

    async fn update_global<K>(&self, before: &K, after: &K) -> Result<(), Failure>
    where
        K: Kind<ClusterResourceScope> + Serialize,
    {
        self.update(kube::Api::all(self.client.clone()), before, after).await
    }

    async fn set_status<K>(&self, object: &K, status: &K::Status) -> Result<(), Failure>
    where
        K: Kind + HasStatus<Status: Clone + Serialize>,
    {
        self.write_status(object, object.status(), status).await.map(drop)
    }

    async fn delete<K: Kind>(&self, object: &K, grace_period_seconds: Option<u32>) -> Result<(), Failure> {
        self.delete(object, grace_period_seconds).await
    }

    /// This depends on the Pod's UID alone, because the status of a crashing Pod changes all the time.
    async fn add_ephemeral_container(
        &self,
        pod: &Pod,
        container: &EphemeralContainer,
    ) -> Result<(), Failure> {
        self.check_leading()?;
        let (name, uid) = (&pod.name_any(), pod.uid().ok_or(Failure::Outdated)?);
        let patch =
            Patch::Strategic(json!({"metadata": {"uid": uid}, "spec": {"ephemeralContainers": [container]}}));
        let request = Request::new::<Pod, _>(Verb::AddContainer, name);
        match request
            .change(self.api_of(pod).patch_ephemeral_containers(name, &self.patch_params(), &patch))
            .await
        {
            Err(Failure::Refused { cause: Cause::InvalidField(field), .. }) if field == "metadata.uid" => {
                Err(Failure::Outdated)
            }
            outcome => outcome,
        }
    }

    async fn resize(&self, pod: &Pod, container: &str, to: &ResourceRequirements) -> Result<(), Failure> {
        self.check_leading()?;
        let patch = Patch::Strategic(json!({
            "metadata": {"resourceVersion": pod.resource_version()},
            "spec": {"containers": [{"name": container, "resources": to}]},
        }));
        let (api, name) = (self.api_of(pod), &pod.name_any());
        let request = Request::new::<Pod, _>(Verb::Resize, name);
        request.change(api.patch_subresource("resize", name, &self.patch_params(), &patch)).await
    }
}

/// Makes a patch apply only to the version of the object that was read.
fn conditional(meta: &ObjectMeta, mut patch: Value) -> Patch<Value> {
    patch["metadata"]["resourceVersion"] = json!(meta.resource_version);
    Patch::Merge(patch)
}
