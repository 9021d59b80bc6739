//! Whether the controller that serves a namespace is running. If it is not, status is out of date.
//!
//! This reads the controllers' Deployments or ConfigMap, and their Leases, as far as the user's rights allow.

mod liveness;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, anyhow};
use futures::{StreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use kube::ResourceExt;

pub use self::liveness::*;
use crate::client::{Client, code};

/// Selects the ConfigMap that lists the controllers which a management cluster runs for this one.
pub const REMOTE_SELECTOR: &str = "app.kubernetes.io/name=quorate,app.kubernetes.io/component=remote";

/// For more controllers than this, one list of all Leases is cheaper than a request for each.
const MAX_LEASE_READS: usize = 16;

/// Reads those of `components` that serve any of `namespaces`. An error becomes part of the answer.
pub async fn read(client: &Client, components: &BTreeSet<&str>, namespaces: &BTreeSet<&str>) -> Controllers {
    let mut all = find(client).await;
    all.found.retain(|it| components.contains(&*it.component) && namespaces.iter().any(|ns| it.serves(ns)));
    if all.found.len() > MAX_LEASE_READS
        && let Ok(leases) = client.list::<Lease>(None, "").await
    {
        let key = |lease: &Lease| (lease.namespace().unwrap_or_default(), lease.name_any());
        let leases: BTreeMap<_, _> = leases.into_iter().map(|lease| (key(&lease), lease)).collect();
        for controller in &mut all.found {
            controller.lease_state = lease_state(leases.get(&controller.lease), client.server_time());
        }
    } else {
        stream::iter(&mut all.found).for_each_concurrent(MAX_LEASE_READS, |it| read_lease(client, it)).await;
    }
    all
}

/// The agent gets the store's credentials and the decryption key. So this does not search every namespace, where any
/// tenant could label a Deployment as Quorate's.
pub async fn agent_settings(client: &Client) -> Result<AgentSettings> {
    let mut failure = None;
    for namespace in [&client.controller_namespace, &client.namespace] {
        match installed(client, Some(namespace)).await.map(|found| choose_agent(found, &client.namespace)) {
            Ok(Some(settings)) => return Ok(settings),
            Ok(None) => {}
            Err(error) => _ = failure.get_or_insert(error),
        }
    }
    let missing = || anyhow!("no controller in {} serves {}", client.controller_namespace, client.namespace);
    Err(failure.unwrap_or_else(missing))
        .context("cannot find the snapshot controller's image; give --controller-namespace or --agent-image")
}

async fn find(client: &Client) -> Controllers {
    let error = match installed(client, None).await {
        Ok(found) => return Controllers { found, list_error: None },
        Err(error) => error,
    };
    if code(&error) != Some(403) {
        return Controllers { found: Vec::new(), list_error: Some(format!("{error:#}")) };
    }
    let mut found = Vec::new();
    for namespace in BTreeSet::from([&client.namespace, &client.controller_namespace]) {
        found.extend(installed(client, Some(namespace)).await.unwrap_or_default());
    }
    let why = "you may not list Deployments and ConfigMaps in all namespaces, and it was not found in --controller-namespace";
    Controllers { found, list_error: Some(format!("{why}={}", client.controller_namespace)) }
}

async fn installed(client: &Client, namespace: Option<&str>) -> Result<Vec<Controller>> {
    let (deployments, maps) = futures::join!(
        client.list(namespace, "app.kubernetes.io/name=quorate"),
        client.list(namespace, REMOTE_SELECTOR)
    );
    let mut found: Vec<_> = deployments?.iter().filter_map(Controller::of).collect();
    // A user of a local install needs no right to list ConfigMaps.
    let is_local = found.iter().any(|it| it.component.ends_with("-controller"));
    let maps = if is_local { maps.unwrap_or_default() } else { maps? };
    found.extend(maps.iter().flat_map(Controller::of_management_cluster));
    Ok(found)
}

async fn read_lease(client: &Client, controller: &mut Controller) {
    controller.lease_state = match client.get_in::<Lease>(&controller.lease.0, &controller.lease.1).await {
        Ok(lease) => lease_state(lease.as_ref(), client.server_time()),
        Err(error) if code(&error) == Some(403) => LeaseState::Unknown("you may not read its Lease".into()),
        Err(error) => LeaseState::Unknown(format!("{error:#}")),
    };
}
