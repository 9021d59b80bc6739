//! Access to the API server and to Pods: a client for one namespace's objects and its Pods' ports.

mod request;
mod route;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::{Api, Client, core::PartialObjectMeta};
use quorate_net::Address;
use quorate_runtime::Kind;
use serde_json::{Value, json};

use crate::model::Ref;

pub use request::*;
pub use route::Route;

pub struct NamespaceClient {
    pub client: Client,
    pub name: String,
    route: Route,
}

impl NamespaceClient {
    pub fn new(client: Client, namespace: &str, route: Route) -> Self {
        Self { client, name: namespace.into(), route }
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    pub async fn get<K: Kind>(&self, name: &str) -> Result<Option<K>> {
        let read = request(self.api::<K>().get_opt(name)).await;
        read.with_context(|| format!("cannot read {} {name}", K::kind(&())))
    }

    pub async fn pod(&self, name: &str) -> Result<Pod> {
        self.get(name).await?.with_context(|| format!("Pod {name} is gone"))
    }

    /// Lists by label. An empty selector matches everything.
    pub async fn list<K: Kind>(&self, selector: &str) -> Result<Vec<K>> {
        let list = request(self.api::<K>().list(&ListParams::default().labels(selector))).await;
        Ok(list.with_context(|| format!("cannot list {}", K::plural(&())))?.items)
    }

    /// Like [`list`](Self::list), but returns only references.
    pub async fn list_refs<K: Kind>(&self, selector: &str) -> Result<Vec<Ref>> {
        Ok(self.list::<PartialObjectMeta<K>>(selector).await?.iter().map(Ref::to).collect())
    }

    /// Gets the object with this name, ignoring the UID.
    pub async fn find(&self, object: &Ref) -> Result<Option<Value>> {
        let found = async { request(self.dynamic(object).await?.get(&object.name)).await }.await;
        match found {
            Err(error) if has_code(&error, 404) => Ok(None),
            found => Ok(Some(json!(found.with_context(|| format!("cannot read {object}"))?))),
        }
    }

    /// Whether the API server knows a kind.
    pub async fn has_kind<K: Kind>(&self) -> Result<bool> {
        match request(self.api::<K>().list_metadata(&ListParams::default().limit(1))).await {
            Err(error) if has_code(&error, 404) => Ok(false),
            listed => listed.map(|_| true).with_context(|| format!("cannot list {}", K::plural(&()))),
        }
    }

    pub async fn address_of(&self, pod: &Pod, port: u16) -> Result<Address> {
        let address = self.route.address(&self.client, pod, port)?;
        // A client of the data store would not report the API server's error.
        if address.is_forwarded() {
            in_time(address.connect()).await??;
        }
        Ok(address)
    }

    pub async fn dynamic(&self, object: &Ref) -> Result<Api<DynamicObject>> {
        let message = format!("{} has no kind {}", object.api_version, object.kind);
        let resource = resource(&self.client, object).await?.ok_or(ApiError { code: 404, message })?;
        Ok(Api::namespaced_with(self.client.clone(), &self.name, &resource))
    }
}

/// `None` if the API server does not know the kind. Only third-party kinds need a discovery request.
pub async fn resource(client: &Client, object: &Ref) -> Result<Option<ApiResource>> {
    let (group, version) = object.api_version.split_once('/').unwrap_or(("", &object.api_version));
    let kind = GroupVersionKind::gvk(group, version, &object.kind);
    if !group.contains('.') || group == "quorate.io" {
        return Ok(Some(ApiResource::from_gvk(&kind)));
    }
    let known = match request(client.list_api_group_resources(&object.api_version)).await {
        Err(error) if has_code(&error, 404) => return Ok(None),
        listed => listed.with_context(|| format!("cannot look up {}", object.api_version))?.resources,
    };
    let found = known.iter().find(|resource| resource.kind == object.kind && !resource.name.contains('/'));
    Ok(found.map(|resource| ApiResource::from_gvk_with_plural(&kind, &resource.name)))
}

/// An `Api` for one namespace, or for all of them.
pub fn scoped_api<K: Kind>(client: &Client, namespace: Option<&String>) -> Api<K> {
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}
