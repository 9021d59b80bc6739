//! Deletions of machines. They are rare, so nothing is cached.

use futures::future::try_join_all;
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use kube::{
    Api,
    api::ListParams,
    core::{Expression, GroupVersionResource},
};
use quorate_core::metadata::is_terminating;

use super::{
    client::{Client, found, valid_name},
    lease::ReservationLease,
};
use crate::rules::{
    pools::{Group, Pool, decide},
    refusal::Refusal,
};

pub async fn deletion(
    client: &Client,
    pools: &[Pool],
    resource: &GroupVersionResource,
    target: &ObjectMeta,
    reserves: bool,
) -> Result<(), Refusal> {
    let guarding: Vec<_> = pools
        .iter()
        .filter(|pool| pool.api_group == resource.group && pool.resource == resource.resource)
        .filter_map(|pool| Some((pool, pool.group_of(target)?)))
        .collect();
    if guarding.is_empty() {
        return Ok(());
    }
    let namespace = target.namespace.as_deref();
    loop {
        // Machines are read last, so that they show the outcome of every reservation that has ended.
        let (lease, now) = (ReservationLease::read(client).await?, Timestamp::now());
        let groups = guarding
            .iter()
            .map(|(pool, group)| read_group(client, pool, &resource.version, namespace, group));
        let groups = try_join_all(groups.collect::<Vec<_>>()).await?;
        let taken = decide(target, &groups, &lease.reservations, now)?;
        if taken.is_empty() || !reserves || lease.add(client, taken, now).await? {
            return Ok(());
        }
    }
}

async fn read_group<'a>(
    client: &Client,
    pool: &'a Pool,
    version: &str,
    namespace: Option<&str>,
    name: &'a str,
) -> Result<Group<'a>, Refusal> {
    let mut group = Group { pool: &pool.name, name, machines: Vec::new(), is_deleted: true };
    if is_namespace_deleted(client, namespace).await?
        || is_owner_deleted(client, pool, version, namespace, name).await?
    {
        return Ok(group);
    }
    let mut selector = pool.selector.clone();
    selector.extend([Expression::Equal(pool.group_label.clone(), valid_name(name)?.into())]);
    let api = client.dynamic(&pool.api_group, version, &pool.resource, namespace)?;
    let machines = api.list_metadata(&ListParams::default().labels_from(&selector)).await?;
    (group.machines, group.is_deleted) =
        (machines.into_iter().map(|machine| machine.metadata).collect(), false);
    Ok(group)
}

async fn is_namespace_deleted(client: &Client, namespace: Option<&str>) -> Result<bool, Refusal> {
    let Some(namespace) = namespace else { return Ok(false) };
    let namespace =
        Api::<Namespace>::all(client.replica.client.clone()).get_opt(valid_name(namespace)?).await?;
    Ok(namespace.is_none_or(|namespace| is_terminating(&namespace.metadata)))
}

async fn is_owner_deleted(
    client: &Client,
    pool: &Pool,
    version: &str,
    namespace: Option<&str>,
    name: &str,
) -> Result<bool, Refusal> {
    let Some(owner) = &pool.owner else { return Ok(false) };
    let api = client.dynamic(
        &owner.api_group,
        owner.version.as_deref().unwrap_or(version),
        &owner.resource,
        namespace,
    )?;
    // A get would return 404 for a misspelt resource too, and that must not allow any deletion.
    let params = ListParams::default().fields(&format!("metadata.name={}", valid_name(name)?));
    let owners = found(api.list_metadata(&params).await)?;
    Ok(owners.is_some_and(|owners| owners.iter().all(|owner| is_terminating(&owner.metadata))))
}
