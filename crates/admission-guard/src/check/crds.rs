//! Deletions of CRDs.

use itertools::Itertools;
use kube::api::{DynamicObject, ListParams, ResourceExt};

use super::client::{Client, unchecked};
use crate::rules::crds::decide;
use crate::rules::refusal::{Result, is_released};

/// How many of a CRD's objects a refusal names.
const EXAMPLES: u32 = 3;

pub async fn deletion(client: &Client, crd: &DynamicObject) -> Result {
    if is_released(&crd.metadata) {
        return Ok(());
    }
    let (name, spec) = (crd.name_any(), &crd.data["spec"]);
    let (plural, group) = name.split_once('.').unwrap_or_default();
    let served = spec["versions"].as_array().into_iter().flatten().find(|version| version["served"] == true);
    let version = served.and_then(|version| version["name"].as_str());
    let version = version.ok_or_else(|| unchecked("the CRD serves no version"))?;
    let namespaces = &client.replica.namespaces;
    let everywhere = namespaces.is_empty().then_some(None);
    let scopes = namespaces.iter().map(|namespace| Some(namespace.as_str())).chain(everywhere);
    let apis: Vec<_> = scopes.map(|scope| client.dynamic(group, version, plural, scope)).try_collect()?;
    let params = ListParams::default().limit(EXAMPLES);
    let lists = futures::future::try_join_all(apis.iter().map(|api| api.list_metadata(&params))).await?;

    let is_cut = lists.iter().flat_map(|list| &list.metadata.continue_).any(|token| !token.is_empty());
    let mut found: Vec<_> = lists.into_iter().flatten().map(|object| object.metadata).collect();
    let more = is_cut || found.len() > EXAMPLES as usize;
    found.truncate(EXAMPLES as usize);
    decide(&name, &found, more)
}
