//! Observes an etcd cluster before it is migrated.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::join_all;
use k8s_openapi::{
    api::{
        core::v1::{PersistentVolumeClaim, Secret, Service},
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use kube::ResourceExt;
use quorate_core::{EtcdCluster, EtcdMember, metadata::annotation, names};

use super::{probe::Credentials, values};
use crate::{
    client::NamespaceClient,
    facts::etcd::{Observed, Owner, ValueSources, find_access, named_secrets, referenced_objects},
    model::{Options, Ref, Store, Subject, etcd::Location},
    observe::{cozystack, workload},
};

pub async fn observe(ns: &NamespaceClient, subject: &Subject, options: &Options) -> Result<Observed> {
    let (owner, resource) = match subject {
        Subject::StatefulSet(name) => {
            let workload = workload::observe(ns, name, Store::Etcd, options).await?;
            let owner = workload.set.owner_references().iter().find(|owner| owner.kind == "EtcdCluster");
            let resource = match owner {
                Some(owner) => ns.find(&Ref::of_owner(owner)).await?,
                None => None,
            };
            (Owner::StatefulSet(Box::new(workload)), resource)
        }
        Subject::EtcdCluster(name) => {
            let cozystack = cozystack::observe(ns, name, options).await?;
            let resource = cozystack.cluster.clone();
            (Owner::Cozystack(Box::new(cozystack)), Some(resource))
        }
    };
    let (policies, other_pods, existing) = tokio::try_join!(ns.list(""), ns.list(""), existing_objects(ns))?;
    let mut observed = Observed {
        name: subject.name().into(),
        namespace: ns.name.clone(),
        owner,
        resource,
        sources: ValueSources::default(),
        certificates: Vec::new(),
        policies,
        other_pods,
        existing,
        probes: BTreeMap::new(),
        now: Timestamp::now(),
    };
    let pods = observed.objects().pods.clone();
    observed.other_pods.retain(|other| pods.iter().all(|pod| pod.name_any() != other.name_any()));
    let named = named_secrets(&observed, options);
    let mut locations: Vec<_> = pods.iter().flat_map(referenced_objects).collect();
    locations.extend(named.iter().map(|it| Location::secret(it, "")));
    observed.sources.pods = pods.iter().map(|pod| (pod.name_any(), pod.clone())).collect();
    values::fetch(&mut observed.sources, ns, &locations).await?;
    for name in [&options.client_secret, &options.credentials_secret].into_iter().flatten() {
        observed.sources.secrets.get(name).with_context(|| format!("there is no Secret {name}"))?;
    }
    for secret in observed.sources.secrets.values() {
        if let Some(name) = annotation(&secret.metadata, "cert-manager.io/certificate-name") {
            observed
                .certificates
                .extend(ns.find(&Ref::new("cert-manager.io/v1", "Certificate", name)).await?);
        }
    }
    // Without usable certificates, the members are not probed. The planner reports why.
    if let Some(access) = find_access(&observed, options) {
        let credentials = Credentials::read(&access, &observed.sources)?;
        let probes = join_all(pods.iter().map(|pod| credentials.probe(ns, pod, None))).await;
        observed.probes = pods.iter().map(ResourceExt::name_any).zip(probes).collect();
    }
    Ok(observed)
}

async fn existing_objects(ns: &NamespaceClient) -> Result<Option<Vec<Ref>>> {
    if !ns.has_kind::<EtcdCluster>().await? {
        return Ok(None);
    }
    let (clusters, members, services, budgets, claims, secrets) = tokio::try_join!(
        ns.list_refs::<EtcdCluster>(""),
        ns.list_refs::<EtcdMember>(names::ETCD_SELECTOR),
        ns.list_refs::<Service>(""),
        ns.list_refs::<PodDisruptionBudget>(""),
        ns.list_refs::<PersistentVolumeClaim>(""),
        ns.list_refs::<Secret>(""),
    )?;
    let all = [clusters, members, services, budgets, claims, secrets].concat();
    Ok(Some(all.into_iter().map(Ref::by_name).collect()))
}
