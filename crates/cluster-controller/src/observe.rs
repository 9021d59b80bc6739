//! Reading a cluster's objects: from caches to report on, and from the API server to act on.

use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{ConfigMap, EphemeralContainer, PersistentVolumeClaim, Pod, PodSpec, Secret, Service},
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use quorate_core::{
    EtcdCluster, EtcdMember, names,
    recovery::EtcdRecovery,
    snapshot::{Artifact, EtcdSnapshot},
};
use quorate_runtime::{Cache, Failure, Group, Kind, Kube, Lenient, Waker, Watches};

use crate::world::{Objects, is_open, last_snapshot};

const HEADLESS: &str = "service.kubernetes.io/headless";

type Member = Lenient<EtcdMember>;

pub struct Caches {
    members: Cache<Member>,
    pods: Cache<Pod>,
    claims: Cache<PersistentVolumeClaim>,
    services: Cache<Service>,
    endpoint_slices: Cache<EndpointSlice>,
    budgets: Cache<PodDisruptionBudget>,
    policies: Cache<NetworkPolicy>,
    secrets: Cache<Secret>,
    config_maps: Cache<ConfigMap>,
    requests: Cache<Lenient<EtcdRecovery>>,
    snapshots: Cache<Lenient<EtcdSnapshot>>,
}

impl Caches {
    pub fn new(watches: &mut Watches) -> Self {
        let (ours, group) = (names::ETCD_SELECTOR, Group::Label(names::CLUSTER_LABEL));
        Self {
            members: watches.watch(ours, group, |_| {}),
            pods: watches.watch(ours, group, trim),
            claims: watches.watch(ours, group, |_| {}),
            services: watches.watch(&format!("{ours},!{}", names::MEMBER_LABEL), group, |_| {}),
            // They have their Service's labels.
            endpoint_slices: watches.watch(
                &format!("{ours},!{},!{HEADLESS}", names::MEMBER_LABEL),
                group,
                |_| {},
            ),
            budgets: watches.watch(ours, group, |budget: &mut PodDisruptionBudget| budget.status = None),
            policies: watches.watch(ours, group, |_| {}),
            secrets: watches.watch(ours, group, |_| {}),
            config_maps: watches.watch(ours, group, |_| {}),
            requests: watches.watch_by(|it: &Lenient<EtcdRecovery>| {
                Some(it.0.as_ref().ok()?.spec.cluster_ref.name.clone())
            }),
            snapshots: watches.watch_by(|it: &Lenient<EtcdSnapshot>| {
                Some(it.0.as_ref().ok()?.spec.cluster_ref.name.clone())
            }),
        }
    }

    pub fn read(&self, object: &EtcdCluster, waker: &Waker) -> Objects {
        let (namespace, cluster) = (&object.namespace().unwrap_or_default(), &object.name_any());
        let requests = readable(self.requests.read(namespace, cluster, waker));
        let snapshots = wanted_snapshots(&requests).filter_map(|name| self.snapshots.find(namespace, name));
        Objects {
            snapshots: readable(snapshots),
            requests,
            last_snapshot: newest(object, &self.snapshots.read(namespace, cluster, waker)),
            config_maps: self.config_maps.read(namespace, cluster, waker),
            pods: self.pods.read(namespace, cluster, waker),
            claims: self.claims.read(namespace, cluster, waker),
            services: self.services.read(namespace, cluster, waker),
            endpoint_slices: self.endpoint_slices.read(namespace, cluster, waker),
            budgets: self.budgets.read(namespace, cluster, waker),
            policies: self.policies.read(namespace, cluster, waker),
            secrets: self.secrets.read(namespace, cluster, waker),
            ..with_members(&self.members.read(namespace, cluster, waker))
        }
    }

    pub async fn live(&self, kube: &Kube, cluster: &EtcdCluster) -> Result<Objects, Failure> {
        let (namespace, name) = (&cluster.namespace().unwrap_or_default(), &cluster.name_any());
        let selector = &names::selector_string(name);
        let shared = &format!("{selector},!{}", names::MEMBER_LABEL);
        // Few clusters have an open request, so the cache says which to read.
        let mut requests = readable(self.requests.peek(namespace, name));
        for open in std::mem::take(&mut requests).iter().filter(|request| is_open(request)) {
            requests.extend(kube.get::<EtcdRecovery>(namespace, &open.name_any()).await?.map(Arc::new));
        }
        let mut snapshots = Vec::new();
        for name in wanted_snapshots(&requests) {
            snapshots.extend(kube.get::<EtcdSnapshot>(namespace, name).await?.map(Arc::new));
        }
        if cluster.spec.is_external() {
            let (secrets, config_maps) =
                tokio::try_join!(list(kube, namespace, selector), list(kube, namespace, selector))?;
            return Ok(Objects { secrets, config_maps, requests, ..Objects::default() });
        }
        let (members, pods, claims, services, budgets, policies, secrets) = tokio::try_join!(
            list::<Member>(kube, namespace, selector),
            list(kube, namespace, selector),
            list(kube, namespace, selector),
            list(kube, namespace, shared),
            list(kube, namespace, selector),
            list(kube, namespace, selector),
            list(kube, namespace, selector),
        )?;
        let last_snapshot = newest(cluster, &self.snapshots.peek(namespace, name));
        Ok(Objects {
            pods,
            claims,
            services,
            // A stale one only makes a draining member wait longer.
            endpoint_slices: self.endpoint_slices.peek(namespace, name),
            budgets,
            policies,
            secrets,
            requests,
            snapshots,
            last_snapshot,
            ..with_members(&members)
        })
    }
}

/// Of a Pod's spec, status needs only its node and the names of its ephemeral containers.
fn trim(pod: &mut Pod) {
    let name_only = |it: EphemeralContainer| EphemeralContainer { name: it.name, ..Default::default() };
    pod.spec = pod.spec.take().map(|spec| PodSpec {
        node_name: spec.node_name,
        ephemeral_containers: spec.ephemeral_containers.map(|all| all.into_iter().map(name_only).collect()),
        ..PodSpec::default()
    });
}

async fn list<K: Kind>(kube: &Kube, namespace: &str, selector: &str) -> Result<Vec<Arc<K>>, Failure> {
    Ok(kube.list(namespace, selector).await?.into_iter().map(Arc::new).collect())
}

fn readable<K: Clone>(objects: impl IntoIterator<Item = Arc<Lenient<K>>>) -> Vec<Arc<K>> {
    objects.into_iter().filter_map(|object| object.0.as_ref().ok().cloned().map(Arc::new)).collect()
}

fn wanted_snapshots(requests: &[Arc<EtcdRecovery>]) -> impl Iterator<Item = &str> {
    let open = requests.iter().filter(|request| is_open(request));
    open.filter_map(|request| request.spec.from.snapshot.as_ref()?.name.as_deref())
}

fn newest(cluster: &EtcdCluster, snapshots: &[Arc<Lenient<EtcdSnapshot>>]) -> Option<(String, Artifact)> {
    last_snapshot(cluster, snapshots.iter().filter_map(|snapshot| snapshot.0.as_ref().ok()))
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
