use std::sync::Arc;

use k8s_openapi::api::{
    core::v1::{ConfigMap, EphemeralContainer, PersistentVolumeClaim, Pod, PodSpec, Secret, Service},
    discovery::v1::EndpointSlice,
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use kube::ResourceExt;
use quorate_core::{EtcdCluster, EtcdMember, names, recovery::EtcdRecovery, snapshot::EtcdSnapshot};
use quorate_runtime::{Cache, Decoded, DeserializeGuard, Group, Waker, Watches};

use crate::observations::{Objects, best_snapshot};

const HEADLESS: &str = "service.kubernetes.io/headless";

pub struct Caches {
    members: Cache<DeserializeGuard<EtcdMember>>,
    pods: Cache<Pod>,
    claims: Cache<PersistentVolumeClaim>,
    services: Cache<Service>,
    endpoint_slices: Cache<EndpointSlice>,
    budgets: Cache<PodDisruptionBudget>,
    policies: Cache<NetworkPolicy>,
    secrets: Cache<Secret>,
    config_maps: Cache<ConfigMap>,
    requests: Cache<DeserializeGuard<EtcdRecovery>>,
    snapshots: Cache<DeserializeGuard<EtcdSnapshot>>,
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
            requests: watches.watch_by(|it: &DeserializeGuard<EtcdRecovery>| {
                Some(it.0.as_ref().ok()?.spec.cluster_ref.name.clone())
            }),
            snapshots: watches.watch_by(|it: &DeserializeGuard<EtcdSnapshot>| {
                Some(it.0.as_ref().ok()?.spec.cluster_ref.name.clone())
            }),
        }
    }

    pub fn read(&self, cluster: &EtcdCluster, waker: &Waker) -> Objects {
        let (namespace, name) = (&cluster.namespace().unwrap_or_default(), &cluster.name_any());
        let members = Decoded::of(self.members.read(namespace, name, waker));
        let mut objects = Objects {
            members: members.objects,
            unreadable: members.unreadable,
            config_maps: self.config_maps.read(namespace, name, waker),
            pods: self.pods.read(namespace, name, waker),
            claims: self.claims.read(namespace, name, waker),
            services: self.services.read(namespace, name, waker),
            budgets: self.budgets.read(namespace, name, waker),
            policies: self.policies.read(namespace, name, waker),
            secrets: self.secrets.read(namespace, name, waker),
            ..self.read_unlisted(cluster, waker)
        };
        let snapshots = objects.requested_snapshots().filter_map(|name| self.snapshots.find(namespace, name));
        objects.snapshots = Decoded::of(snapshots).objects;
        objects
    }

    /// The kinds that an action does not list.
    pub fn read_unlisted(&self, cluster: &EtcdCluster, waker: &Waker) -> Objects {
        let (namespace, name) = (&cluster.namespace().unwrap_or_default(), &cluster.name_any());
        let snapshots = self.snapshots.read(namespace, name, waker);
        Objects {
            requests: Decoded::of(self.requests.read(namespace, name, waker)).objects,
            last_snapshot: best_snapshot(
                cluster,
                snapshots.iter().map(Arc::as_ref).filter_map(|it| it.0.as_ref().ok()),
            ),
            endpoint_slices: self.endpoint_slices.read(namespace, name, waker),
            ..Objects::default()
        }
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
