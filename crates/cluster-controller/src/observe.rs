//! Reading a cluster's objects: from caches to report on, and from the API server to act on.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{PersistentVolumeClaim, Pod, PodSpec, Secret, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::{ResourceExt, core::DeserializeGuard};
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
    policies: Cache<NetworkPolicy>,
    secrets: Cache<Secret>,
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
            policies: watches.watch(ours, group, |_| {}),
            secrets: watches.watch(ours, group, |_| {}),
        }
    }

    pub fn read(&self, namespace: &str, cluster: &str, waker: &Waker) -> Objects {
        Objects {
            pods: self.pods.read(namespace, cluster, waker),
            claims: self.claims.read(namespace, cluster, waker),
            services: self.services.read(namespace, cluster, waker),
            budgets: self.budgets.read(namespace, cluster, waker),
            policies: self.policies.read(namespace, cluster, waker),
            secrets: self.secrets.read(namespace, cluster, waker),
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
    let (members, pods, claims, services, budgets, policies, secrets) = tokio::try_join!(
        list::<Member>(kube, namespace, selector),
        list(kube, namespace, selector),
        list(kube, namespace, selector),
        list(kube, namespace, shared),
        list(kube, namespace, selector),
        list(kube, namespace, selector),
        list(kube, namespace, selector),
    )?;
    Ok(Objects { pods, claims, services, budgets, policies, secrets, ..with_members(&members) })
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
