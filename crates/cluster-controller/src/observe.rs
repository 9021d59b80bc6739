//! Reading a cluster's objects: from caches to report on, and from the API server to act on.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod, PodSpec, Secret, Service},
    policy::v1::PodDisruptionBudget,
};
use kube::{
    ResourceExt,
    core::{DeserializeGuard, PartialObjectMeta},
};
use quorate_core::{EtcdMember, names};
use quorate_runtime::{Cache, Failure, Group, Kind, Kube, Waker, Watches};

use crate::world::Objects;

type Member = DeserializeGuard<EtcdMember>;

pub struct Caches {
    members: Cache<Member>,
    pods: Cache<Pod>,
    claims: Cache<PersistentVolumeClaim>,
    services: Cache<Service>,
    budgets: Cache<PodDisruptionBudget>,
    secrets: Cache<PartialObjectMeta<Secret>>,
}

impl Caches {
    pub fn new(watches: &mut Watches) -> Self {
        let (ours, group) = (names::ETCD_SELECTOR, Group::Label(names::CLUSTER_LABEL));
        Self {
            members: watches.watch(ours, group, |_| {}),
            pods: watches.watch(ours, group, |pod: &mut Pod| {
                pod.spec =
                    pod.spec.take().map(|spec| PodSpec { node_name: spec.node_name, ..PodSpec::default() });
            }),
            claims: watches.watch(ours, group, |_| {}),
            services: watches.watch(&format!("{ours},!{}", names::MEMBER_LABEL), group, |_| {}),
            budgets: watches.watch(ours, group, |budget: &mut PodDisruptionBudget| budget.status = None),
            secrets: watches.watch(ours, group, |_| {}),
        }
    }

    pub fn read(&self, namespace: &str, cluster: &str, waker: &Waker) -> Objects {
        Objects {
            pods: self.pods.read(namespace, cluster, waker),
            claims: self.claims.read(namespace, cluster, waker),
            services: self.services.read(namespace, cluster, waker),
            budgets: self.budgets.read(namespace, cluster, waker),
            secrets: self
                .secrets
                .read(namespace, cluster, waker)
                .iter()
                .map(|secret| secret.metadata.clone())
                .collect(),
            ..with_members(&self.members.read(namespace, cluster, waker))
        }
    }
}

pub async fn live(kube: &Kube, namespace: &str, cluster: &str) -> Result<Objects, Failure> {
    async fn list<K: Kind>(kube: &Kube, namespace: &str, selector: &str) -> Result<Vec<Arc<K>>, Failure> {
        Ok(kube.list(namespace, selector).await?.into_iter().map(Arc::new).collect())
    }
    let selector = &names::selector_string(cluster);
    let shared = &format!("{selector},!{}", names::MEMBER_LABEL);
    let (members, pods, claims, services, budgets, secrets) = tokio::try_join!(
        list::<Member>(kube, namespace, selector),
        list(kube, namespace, selector),
        list(kube, namespace, selector),
        list(kube, namespace, shared),
        list(kube, namespace, selector),
        kube.list::<PartialObjectMeta<Secret>>(namespace, selector),
    )?;
    let secrets = secrets.into_iter().map(|secret| secret.metadata).collect();
    Ok(Objects { pods, claims, services, budgets, secrets, ..with_members(&members) })
}

fn with_members(members: &[Arc<Member>]) -> Objects {
    let mut objects = Objects::default();
    for member in members {
        match &member.0 {
            Ok(member) => objects.members.push(Arc::new(member.clone())),
            Err(_) => objects.unreadable.push(member.name_any()),
        }
    }
    objects
}
