//! Observes a Redpanda cluster, before a migration and before a rollback, and probes its brokers' Admin API.

use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::join_all;
use itertools::{Itertools, chain};
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use quorate_core::broker::{Broker, names};
use quorate_core::broker_cluster::BrokerCluster;
use quorate_redpanda::{ADMIN_PORT, Access, Client};
use serde_json::json;

use super::source;
use crate::client::NamespaceClient;
use crate::facts::redpanda::{Chart, Current, Observed, Probe, Secrets, admin_access};
use crate::facts::{Workload, pod_spec, redpanda, saved_owners};
use crate::model::redpanda::{Baseline, Login, StringSource, User, copy_of, user_secret};
use crate::model::{Journal, Options, Ref, Store, Subject};

pub async fn cluster(ns: &NamespaceClient, subject: &Subject, options: &Options) -> Result<Observed> {
    let name = subject.name();
    let workload = source::workload(ns, name, Store::Redpanda, options).await?;
    let has_definitions = ns.has_kind::<BrokerCluster>().await? && ns.has_kind::<Broker>().await?;
    let mut observed = Observed { workload, has_definitions, ..Observed::default() };
    let Workload { set, objects, .. } = &observed.workload;
    let spec = pod_spec(set);

    let mut inputs = redpanda::all_references(json!(spec));
    let given = options.client_secret.iter().chain(&options.credentials_secret);
    inputs.extend(given.map(|it| Ref::named::<Secret>(it)));
    for Ref { kind, name, .. } in &inputs {
        match kind.as_str() {
            "Secret" => observed.secrets.extend(ns.get(name).await?.map(|found| (name.clone(), found))),
            _ => observed.config_maps.extend(ns.get(name).await?.map(|found| (name.clone(), found))),
        }
    }
    if let Some(account) = spec.and_then(|spec| spec.service_account_name.as_ref()) {
        observed.account = ns.get(account).await?;
    }

    let ours = [Ref::named::<BrokerCluster>(name), Ref::named::<Secret>(&user_secret(name))];
    let brokers = objects.pods.iter().map(|pod| Ref::named::<Broker>(&pod.name_any()));
    for object in chain!(ours, brokers, redpanda::shared_objects(name), inputs.iter().map(copy_of)) {
        if ns.find(&object).await?.is_some() {
            observed.existing.push(object);
        }
    }

    // Without usable credentials, the brokers are not probed. The planner reports why.
    let login = Chart::read(set, &observed.config_maps).and_then(|chart| chart.login(options));
    if let Some(access) = login.ok().and_then(|login| admin_access(&login, &observed.secrets).ok()) {
        let probes = join_all(objects.pods.iter().map(|pod| probe_broker(ns, pod, &access))).await;
        let probes = probes.into_iter().map(|probe| probe.map_err(|error| format!("{error:#}")));
        observed.probes = objects.pods.iter().map(ResourceExt::name_any).zip(probes).collect();
    }
    Ok(observed)
}

/// Observes a migrated cluster before it is rolled back.
pub async fn current(ns: &NamespaceClient, journal: &Journal) -> Result<Current> {
    let (plan, name) = (&journal.plan, journal.subject.name());
    let (mut pods, mut missing) = (Vec::new(), Vec::new());
    for pod in &plan.pods {
        pods.extend(ns.get::<Pod>(&pod.name).await?);
    }
    let inputs = plan.originals.iter().map(Ref::of).filter(redpanda::is_input);
    let owners = plan.originals.iter().flat_map(saved_owners).map(|owner| Ref::of_owner(&owner));
    for input in inputs.chain(owners).unique() {
        if ns.find(&input).await?.is_none() {
            missing.push(input);
        }
    }
    let members = async {
        let access = fetch_access(&plan.baseline::<Baseline>()?.old_login, ns).await?;
        let probe = probe_broker(ns, pods.first().context("there is no Pod")?, &access).await?;
        anyhow::Ok(probe.members.iter().map(|member| member.node_id).collect())
    };
    Ok(Current {
        members: members.await.map_err(|error| format!("{error:#}")),
        has_statefulset: ns.get::<StatefulSet>(name).await?.is_some(),
        cluster: ns.get(name).await?,
        brokers: ns.list(&names::selector_string(name)).await?,
        pods,
        missing,
    })
}

const DEADLINE: Duration = Duration::from_secs(10);

pub async fn fetch_secrets(login: &Login, ns: &NamespaceClient) -> Result<Secrets> {
    let mut names: Vec<_> = login.ca.iter().chain(&login.client).collect();
    if let Some(User { name, password }) = &login.user {
        names.push(&password.secret);
        if let StringSource::Secret(name) = name {
            names.push(&name.secret);
        }
    }
    let mut secrets = Secrets::new();
    for name in names {
        secrets.extend(ns.get(name).await?.map(|secret| (name.clone(), secret)));
    }
    Ok(secrets)
}

pub async fn fetch_access(login: &Login, ns: &NamespaceClient) -> Result<Access> {
    admin_access(login, &fetch_secrets(login, ns).await?)
}

/// Verifies the certificate against the name that the controllers will use.
pub async fn probe_broker(ns: &NamespaceClient, pod: &Pod, access: &Access) -> Result<Probe> {
    let subdomain = pod.spec.as_ref().and_then(|spec| spec.subdomain.as_deref()).unwrap_or_default();
    let name = format!("{}.{subdomain}.{}.svc", pod.name_any(), ns.name);
    let client = Client::new(ns.address_of(pod, ADMIN_PORT).await?, &name, access, DEADLINE)?;
    Ok(Probe {
        node: client.node_properties().await?,
        cluster_uuid: client.cluster_uuid().await?,
        members: client.brokers().await?,
        health: client.health().await?,
        properties: client.cluster_config().await?,
        config: client.config_status().await?,
    })
}
