//! Carrying out the deletion policy.
//!
//! Claims have no owner, and the broker controller deletes one only if it reads `cascade` from the very cluster
//! that is being deleted. Under that policy, a finalizer keeps the cluster there until its Brokers have gone.

use kube::ResourceExt;
use quorate_core::{
    Write,
    broker::{Broker, DeletionPolicy, names},
    metadata::{annotation, is_terminating},
};

use super::{
    Step,
    view::{View, cluster_owner},
};

pub fn steps(view: &View) -> Vec<Step> {
    let cluster = view.world.cluster;
    if view.world.is_namespace_terminating {
        // It takes the claims along, and may take our Role first, after which the finalizer would stay for ever.
        return Vec::from_iter(set_finalizer(view, false));
    }
    let cascades = DeletionPolicy::read(&cluster.metadata) == Ok(Some(DeletionPolicy::Cascade));
    let is_ours = |broker: &&Broker| {
        cluster_owner(&broker.metadata).is_some_and(|owner| Some(&owner.uid) == cluster.metadata.uid.as_ref())
    };
    let brokers = || view.world.objects.brokers.iter().map(AsRef::as_ref).filter(is_ours);

    if cascades && is_terminating(&cluster.metadata) {
        if brokers().next().is_none() {
            return Vec::from_iter(set_finalizer(view, false));
        }
        // The garbage collector would wait for the cluster to go first.
        let left = brokers().filter(|broker| !is_terminating(&broker.metadata));
        return left.map(|broker| Step::Broker(Write::delete(broker))).collect();
    }
    let copies = brokers().filter_map(|broker| Write::update(broker, |broker| copy_policy(view, broker)));
    let mut steps: Vec<_> = copies.map(Step::Broker).collect();
    // Once the cluster has gone, the copies are all that says what to do with the Pods.
    if cascades || steps.is_empty() {
        steps.extend(set_finalizer(view, cascades));
    }
    steps
}

pub fn copy_policy(view: &View, broker: &mut Broker) {
    let policy = annotation(&view.world.cluster.metadata, names::DELETION_POLICY).unwrap_or("retain");
    broker.annotations_mut().insert(names::DELETION_POLICY.into(), policy.into());
}

fn set_finalizer(view: &View, is_wanted: bool) -> Option<Step> {
    let cluster = view.world.cluster;
    if cluster.finalizers().iter().any(|it| it == names::CASCADE_FINALIZER) == is_wanted {
        return None;
    }
    let write = Write::update(cluster, |cluster| {
        cluster.finalizers_mut().retain(|it| it != names::CASCADE_FINALIZER);
        cluster.finalizers_mut().extend(is_wanted.then(|| names::CASCADE_FINALIZER.into()));
    });
    write.map(Step::Cluster)
}
