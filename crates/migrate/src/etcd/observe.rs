//! Reading everything that a plan rests on.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::join_all;
use k8s_openapi::{
    api::{
        core::v1::{PersistentVolumeClaim, Pod, Secret, Service},
        networking::v1::NetworkPolicy,
        policy::v1::PodDisruptionBudget,
    },
    jiff::Timestamp,
};
use kube::{ResourceExt, core::PartialObjectMeta};
use quorate_core::{EtcdCluster, EtcdMember, metadata::annotation, names};
use quorate_runtime::Kind;
use serde_json::Value;

use super::{
    ask::{Answer, Silence},
    cozystack::Cozystack,
    credentials,
    files::{self, Inside, Place, Vault},
    flags::Flags,
};
use crate::{
    Options, Ref, Site, Subject,
    statefulset::{Objects, Workload},
};

pub(crate) const OPERATOR: &str = "etcd-operator";

#[derive(Clone)]
pub enum Form {
    Set(Box<Workload>),
    Bare(Box<Cozystack>),
}

#[derive(Clone)]
pub struct Observed {
    pub name: String,
    pub namespace: String,
    pub form: Form,
    /// The old operator's resource.
    pub resource: Option<Value>,
    pub vault: Vault,
    /// cert-manager's, for the Secrets in the vault.
    pub certificates: Vec<Value>,
    pub policies: Vec<NetworkPolicy>,
    /// The namespace's other Pods.
    pub strangers: Vec<Pod>,
    /// The namespace's objects of the kinds that Quorate makes. `None` if its CRDs are missing.
    pub neighbours: Option<Vec<Ref>>,
    /// By Pod.
    pub answers: BTreeMap<String, Result<Answer, Silence>>,
    pub now: Timestamp,
}

impl Observed {
    pub fn objects(&self) -> &Objects {
        match &self.form {
            Form::Set(workload) => &workload.objects,
            Form::Bare(cozystack) => &cozystack.objects,
        }
    }

    pub fn answer(&self, pod: &Pod) -> Option<&Answer> {
        self.answers.get(&pod.name_any())?.as_ref().ok()
    }

    pub fn inside<'a>(&'a self, pod: &'a Pod) -> Option<(Inside<'a>, Flags)> {
        let inside = Inside::new(pod, &self.vault)?;
        let flags = Flags::read(&inside, self.answer(pod).and_then(|answer| answer.command_line.as_deref()));
        Some((inside, flags))
    }

    /// A Secret that the old operator's resource names at a JSON pointer.
    pub fn named_secret(&self, pointer: &str) -> Option<&str> {
        self.resource.as_ref()?.pointer(pointer)?.as_str()
    }
}

pub async fn observe(site: &Site, subject: &Subject, options: &Options) -> Result<Observed> {
    let (form, resource) = match subject {
        Subject::StatefulSet(name) => {
            let workload = Workload::observe(site, name, OPERATOR, options).await?;
            let owner = workload.set.owner_references().iter().find(|owner| owner.kind == "EtcdCluster");
            let resource = match owner {
                Some(owner) => site.find(&Ref::of_owner(owner)).await?,
                None => None,
            };
            (Form::Set(Box::new(workload)), resource)
        }
        Subject::EtcdCluster(name) => {
            let cozystack = Cozystack::observe(site, name, options).await?;
            let resource = cozystack.cluster.clone();
            (Form::Bare(Box::new(cozystack)), Some(resource))
        }
    };
    let (policies, strangers, neighbours) = tokio::try_join!(site.list(""), site.list(""), neighbours(site))?;
    let mut seen = Observed {
        name: subject.name().into(),
        namespace: site.namespace.clone(),
        form,
        resource,
        vault: Vault::default(),
        certificates: Vec::new(),
        policies,
        strangers,
        neighbours,
        answers: BTreeMap::new(),
        now: Timestamp::now(),
    };
    let pods = seen.objects().pods.clone();
    seen.strangers.retain(|other| pods.iter().all(|pod| pod.name_any() != other.name_any()));
    let named = credentials::named_secrets(&seen, options);
    let places: Vec<_> =
        pods.iter().flat_map(files::references).chain(named.iter().map(|it| Place::secret(it, ""))).collect();
    seen.vault.pods = pods.iter().map(|pod| (pod.name_any(), pod.clone())).collect();
    seen.vault.fetch(site, &places).await?;
    for name in [&options.client_secret, &options.credentials_secret].into_iter().flatten() {
        seen.vault.secrets.get(name).with_context(|| format!("there is no Secret {name}"))?;
    }
    for secret in seen.vault.secrets.values() {
        if let Some(name) = annotation(&secret.metadata, "cert-manager.io/certificate-name") {
            seen.certificates.extend(site.find(&Ref::new("cert-manager.io/v1", "Certificate", name)).await?);
        }
    }
    // Without it there is nobody to ask, and the plan says why.
    if let Some(access) = credentials::access(&seen, options) {
        let keys = access.open(&seen.vault)?;
        let answers = join_all(pods.iter().map(|pod| keys.ask(site, pod, None))).await;
        seen.answers = pods.iter().map(ResourceExt::name_any).zip(answers).collect();
    }
    Ok(seen)
}

async fn neighbours(site: &Site) -> Result<Option<Vec<Ref>>> {
    async fn all<K: Kind>(site: &Site, selector: &str) -> Result<Vec<Ref>> {
        let found = site.list::<PartialObjectMeta<K>>(selector).await?;
        Ok(found.iter().map(|object| Ref::named::<K>(&object.name_any())).collect())
    }
    if !site.serves::<EtcdCluster>().await? {
        return Ok(None);
    }
    let (clusters, members, services, budgets, claims, secrets) = tokio::try_join!(
        all::<EtcdCluster>(site, ""),
        all::<EtcdMember>(site, names::ETCD_SELECTOR),
        all::<Service>(site, ""),
        all::<PodDisruptionBudget>(site, ""),
        all::<PersistentVolumeClaim>(site, ""),
        all::<Secret>(site, ""),
    )?;
    Ok(Some([clusters, members, services, budgets, claims, secrets].concat()))
}
