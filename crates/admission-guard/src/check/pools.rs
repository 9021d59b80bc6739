//! Deletions of machines. They are rare, so nothing is cached.

use futures::future::try_join_all;
use k8s_openapi::{api::core::v1::Namespace, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use kube::{
    Api,
    api::ListParams,
    core::{Expression, GroupVersionResource},
};
use quorate_core::metadata::is_terminating;

use super::{Guard, found, plain};
use crate::rules::{
    Refusal,
    pools::{Group, Pool, judge},
};

impl Guard {
    pub async fn machine(
        &self,
        resource: &GroupVersionResource,
        target: &ObjectMeta,
        reserves: bool,
    ) -> Result<(), Refusal> {
        let guarding: Vec<_> = (self.pools.iter())
            .filter(|pool| pool.api_group == resource.group && pool.resource == resource.resource)
            .filter_map(|pool| Some((pool, pool.group_of(target)?)))
            .collect();
        if guarding.is_empty() {
            return Ok(());
        }
        let namespace = target.namespace.as_deref();
        loop {
            // In this order, the machines show the outcome of every hold that has ended.
            let (ledger, now) = (self.ledger().await?, Timestamp::now());
            let groups =
                guarding.iter().map(|(pool, group)| self.group(pool, &resource.version, namespace, group));
            let groups = try_join_all(groups.collect::<Vec<_>>()).await?;
            let taken = judge(target, &groups, &ledger.holds, now)?;
            if taken.is_empty() || !reserves || self.record(ledger, taken, now).await? {
                return Ok(());
            }
        }
    }

    async fn group<'a>(
        &self,
        pool: &'a Pool,
        version: &str,
        namespace: Option<&str>,
        name: &'a str,
    ) -> Result<Group<'a>, Refusal> {
        let mut group = Group { pool: &pool.name, name, machines: Vec::new(), is_going: true };
        if self.is_namespace_going(namespace).await?
            || self.is_owner_going(pool, version, namespace, name).await?
        {
            return Ok(group);
        }
        let mut selector = pool.selector.clone();
        selector.extend([Expression::Equal(pool.group_label.clone(), plain(name)?.into())]);
        let api = self.api(&pool.api_group, version, &pool.resource, namespace)?;
        let machines = api.list_metadata(&ListParams::default().labels_from(&selector)).await?;
        (group.machines, group.is_going) =
            (machines.into_iter().map(|machine| machine.metadata).collect(), false);
        Ok(group)
    }

    async fn is_namespace_going(&self, namespace: Option<&str>) -> Result<bool, Refusal> {
        let Some(namespace) = namespace else { return Ok(false) };
        let namespace = Api::<Namespace>::all(self.replica.client.clone()).get_opt(plain(namespace)?).await?;
        Ok(namespace.is_none_or(|namespace| is_terminating(&namespace.metadata)))
    }

    async fn is_owner_going(
        &self,
        pool: &Pool,
        version: &str,
        namespace: Option<&str>,
        name: &str,
    ) -> Result<bool, Refusal> {
        let Some(owner) = &pool.owner else { return Ok(false) };
        let api = self.api(
            &owner.api_group,
            owner.version.as_deref().unwrap_or(version),
            &owner.resource,
            namespace,
        )?;
        // A list tells an owner that is gone from a resource that is misnamed, which must not release anything.
        let params = ListParams::default().fields(&format!("metadata.name={}", plain(name)?));
        let owners = found(api.list_metadata(&params).await)?;
        Ok(owners.is_some_and(|owners| owners.iter().all(|owner| is_terminating(&owner.metadata))))
    }
}
