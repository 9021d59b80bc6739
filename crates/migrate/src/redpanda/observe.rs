//! Reading the StatefulSet's surroundings, and asking its brokers.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;
use k8s_openapi::api::{
    core::v1::{ConfigMap, Secret, Service, ServiceAccount},
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use quorate_core::{broker::Broker, broker_cluster::BrokerCluster, names::client_service};
use serde_json::json;

use super::{
    admin::{self, Answer, Secrets},
    chart::Chart,
    references, tasks,
};
use crate::{Options, Ref, Site, statefulset::Workload};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    pub workload: Workload,
    /// Whether the API server knows `BrokerCluster` and `Broker`.
    pub has_definitions: bool,
    /// Those that the Pod template or the command line names.
    pub secrets: Secrets,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub account: Option<ServiceAccount>,
    /// What exists under a name that the new cluster would use.
    pub namesakes: Vec<Ref>,
    /// By the Pod's name.
    pub answers: BTreeMap<String, Result<Answer, String>>,
}

/// What the controller makes for any cluster, beside the headless Service.
pub fn shared_objects(name: &str) -> [Ref; 3] {
    [
        Ref::named::<Service>(&client_service(name)),
        Ref::named::<PodDisruptionBudget>(name),
        Ref::named::<ConfigMap>(&format!("{name}-bootstrap")),
    ]
}

pub async fn observe(site: &Site, name: &str, options: &Options) -> Result<Observed> {
    let workload = Workload::observe(site, name, super::OPERATOR, options).await?;
    let has_definitions = site.serves::<BrokerCluster>().await? && site.serves::<Broker>().await?;
    let mut observed = Observed { workload, has_definitions, ..Observed::default() };
    let Workload { set, objects, .. } = &observed.workload;
    let spec = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());

    let mut inputs = references::all(json!(spec));
    inputs.extend(
        options.client_secret.iter().chain(&options.credentials_secret).map(|it| Ref::named::<Secret>(it)),
    );
    for Ref { kind, name, .. } in &inputs {
        match kind.as_str() {
            "Secret" => observed.secrets.extend(site.get(name).await?.map(|found| (name.clone(), found))),
            _ => observed.config_maps.extend(site.get(name).await?.map(|found| (name.clone(), found))),
        }
    }
    if let Some(account) = spec.and_then(|spec| spec.service_account_name.as_ref()) {
        observed.account = site.get(account).await?;
    }

    let ours = [Ref::named::<BrokerCluster>(name), Ref::named::<Secret>(&tasks::user_secret(name))];
    let brokers = objects.pods.iter().map(|pod| Ref::named::<Broker>(&pod.name_any()));
    for object in
        ours.into_iter().chain(brokers).chain(shared_objects(name)).chain(inputs.iter().map(tasks::copy_of))
    {
        if site.find(&object).await?.is_some() {
            observed.namesakes.push(object);
        }
    }

    // The planner says why there is no way in.
    let login = Chart::read(set, &observed.config_maps).and_then(|chart| chart.login(options));
    if let Some(access) = login.ok().and_then(|login| login.access(&observed.secrets).ok()) {
        let answers = join_all(objects.pods.iter().map(|pod| admin::ask(site, pod, &access))).await;
        let answers = answers.into_iter().map(|answer| answer.map_err(|error| format!("{error:#}")));
        observed.answers = objects.pods.iter().map(ResourceExt::name_any).zip(answers).collect();
    }
    Ok(observed)
}
