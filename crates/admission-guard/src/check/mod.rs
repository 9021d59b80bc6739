//! Reads what the rules need, and stores the holds that they ask for.

mod ledger;
mod pods;
mod pools;

use std::time::Duration;

use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, GroupVersionKind, ListParams},
};
use quorate_runtime::{Replica, Watches};

use crate::{
    metrics::Metrics,
    rules::{self, Cause, Refusal, pools::Pool},
};

/// Half of the time that the chart gives a webhook.
pub const DEADLINE: Duration = Duration::from_secs(5);
/// How many of a CRD's objects a refusal names.
const EXAMPLES: u32 = 3;

pub struct Guard {
    replica: Replica,
    pools: Vec<Pool>,
    caches: pods::Caches,
    pub metrics: Metrics,
}

impl From<kube::Error> for Refusal {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => unchecked(&status.message),
            other => unchecked(&other.to_string()),
        }
    }
}

fn unchecked(cause: &str) -> Refusal {
    Cause::Unchecked.refuse(format!("The guard cannot check what would be lost: {}", cause.trim()))
}

/// Whatever a review says goes into a URL or a selector only through this.
fn plain(word: &str) -> Result<&str, Refusal> {
    let is_plain =
        word.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) && !word.starts_with('.');
    if is_plain { Ok(word) } else { Err(unchecked(&format!("{word:?} is not a name"))) }
}

/// A kind whose CRD is not installed has no objects.
fn found<T>(read: kube::Result<T>) -> Result<Option<T>, Refusal> {
    match read {
        Ok(value) => Ok(Some(value)),
        Err(kube::Error::Api(status)) if status.code == 404 => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Whether a conditional write landed. If not, somebody else was first, and the choice is made again.
fn has_landed<T>(write: kube::Result<T>) -> Result<bool, Refusal> {
    match write {
        Ok(_) => Ok(true),
        Err(kube::Error::Api(status)) if status.code == 409 => Ok(false),
        Err(error) => Err(error.into()),
    }
}

impl Guard {
    pub fn new(replica: Replica, pools: Vec<Pool>, watches: &mut Watches, metrics: Metrics) -> Self {
        Self { replica, pools, caches: pods::Caches::new(watches), metrics }
    }

    pub async fn definition(&self, crd: &DynamicObject) -> Result<(), Refusal> {
        if rules::is_released(&crd.metadata) {
            return Ok(());
        }
        let (name, spec) = (crd.name_any(), &crd.data["spec"]);
        let (plural, group) = name.split_once('.').unwrap_or_default();
        let served =
            spec["versions"].as_array().into_iter().flatten().find(|version| version["served"] == true);
        let version = served.and_then(|version| version["name"].as_str());
        let version = version.ok_or_else(|| unchecked("the CRD serves no version"))?;
        let namespaces = &self.replica.namespaces;
        let everywhere = namespaces.is_empty().then_some(None);
        let places = namespaces.iter().map(|namespace| Some(namespace.as_str())).chain(everywhere);
        let apis: Vec<_> =
            places.map(|place| self.api(group, version, plural, place)).collect::<Result<_, _>>()?;
        let params = ListParams::default().limit(EXAMPLES);
        let lists = futures::future::try_join_all(apis.iter().map(|api| api.list_metadata(&params))).await?;

        let is_cut =
            lists.iter().any(|list| list.metadata.continue_.as_ref().is_some_and(|token| !token.is_empty()));
        let mut found: Vec<_> = lists.into_iter().flatten().map(|object| object.metadata).collect();
        let more = is_cut || found.len() > EXAMPLES as usize;
        found.truncate(EXAMPLES as usize);
        rules::definition(&name, &found, more)
    }

    fn api(
        &self,
        group: &str,
        version: &str,
        plural: &str,
        namespace: Option<&str>,
    ) -> Result<Api<DynamicObject>, Refusal> {
        let kind = GroupVersionKind::gvk(plain(group)?, plain(version)?, "");
        let (client, resource) =
            (self.replica.client.clone(), ApiResource::from_gvk_with_plural(&kind, plain(plural)?));
        Ok(match namespace {
            Some(namespace) => Api::namespaced_with(client, plain(namespace)?, &resource),
            None => Api::all_with(client, &resource),
        })
    }
}
