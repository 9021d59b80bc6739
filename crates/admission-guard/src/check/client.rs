//! The guard's requests to the API server. An error becomes a refusal.

use std::time::Duration;

use k8s_openapi::ClusterResourceScope;
use kube::api::{Api, ApiResource, DynamicObject, GroupVersionKind};
use quorate_runtime::{Kind, Replica};

use crate::metrics::Metrics;
use crate::rules::refusal::{Cause, Refusal, Result};

/// Half of the time that the chart gives a webhook.
pub const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Client {
    pub replica: Replica,
    pub metrics: Metrics,
}

impl Client {
    pub fn namespaced<K: Kind>(&self, namespace: &str) -> Api<K> {
        Api::namespaced(self.replica.client.clone(), namespace)
    }

    pub fn all<K: Kind<ClusterResourceScope>>(&self) -> Api<K> {
        Api::all(self.replica.client.clone())
    }

    pub fn dynamic(
        &self,
        group: &str,
        version: &str,
        plural: &str,
        namespace: Option<&str>,
    ) -> Result<Api<DynamicObject>> {
        let kind = GroupVersionKind::gvk(valid_name(group)?, valid_name(version)?, "");
        let resource = ApiResource::from_gvk_with_plural(&kind, valid_name(plural)?);
        let client = self.replica.client.clone();
        Ok(match namespace {
            Some(namespace) => Api::namespaced_with(client, valid_name(namespace)?, &resource),
            None => Api::all_with(client, &resource),
        })
    }
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => unchecked(&status.message),
            other => unchecked(&other.to_string()),
        }
    }
}

pub fn unchecked(cause: &str) -> Refusal {
    Cause::Unchecked.refuse(format!("The guard cannot check what would be lost: {}", cause.trim()))
}

/// Call this on every name from a review before it goes into a URL or a selector.
pub fn valid_name(word: &str) -> Result<&str> {
    let is_allowed = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
    let is_valid = word.chars().all(is_allowed) && !word.starts_with('.');
    if is_valid { Ok(word) } else { Err(unchecked(&format!("{word:?} is not a name"))) }
}

/// A kind whose CRD is not installed has no objects.
pub fn found<T>(read: kube::Result<T>) -> Result<Option<T>> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Whether a conditional write succeeded. After a conflict, the caller decides again.
pub fn was_stored<T>(write: kube::Result<T>) -> Result<bool> {
    match write {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
        Err(error) => Err(error.into()),
    }
}
