//! Observes a Redpanda cluster before it is migrated.

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use quorate_core::{broker::Broker, broker_cluster::BrokerCluster};
use serde_json::json;

use super::probe::probe_broker;
use crate::{
    client::NamespaceClient,
    facts::{
        Workload,
        redpanda::{Chart, Observed, admin_access, all_references, shared_objects},
    },
    model::{
        Options, Ref, Store,
        redpanda::{copy_of, user_secret},
    },
    observe::workload,
};

pub async fn observe(ns: &NamespaceClient, name: &str, options: &Options) -> Result<Observed> {
    let workload = workload::observe(ns, name, Store::Redpanda, options).await?;
    let has_definitions = ns.has_kind::<BrokerCluster>().await? && ns.has_kind::<Broker>().await?;
    let mut observed = Observed { workload, has_definitions, ..Observed::default() };
    let Workload { set, objects, .. } = &observed.workload;
    let spec = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());

    let mut inputs = all_references(json!(spec));
    inputs.extend(
        options.client_secret.iter().chain(&options.credentials_secret).map(|it| Ref::named::<Secret>(it)),
    );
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
    for object in
        ours.into_iter().chain(brokers).chain(shared_objects(name)).chain(inputs.iter().map(copy_of))
    {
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
