//! Applies the deletion policy.
//!
//! Claims have no owner. The broker controller deletes one only if it reads `cascade` from the cluster that
//! is being deleted. So under that policy, a finalizer keeps the cluster object until its Brokers are gone.

use quorate_core::broker::{Broker, DeletionPolicy, names};
use quorate_core::{Write, metadata::is_terminating};

use super::{facts::Facts, step::Step};

pub fn steps(facts: &Facts) -> Vec<Step> {
    let cluster = facts.observed.cluster;
    let set_finalizer =
        |is_wanted| Write::set_finalizer(cluster, names::CASCADE_FINALIZER, is_wanted).map(Step::Cluster);
    if facts.observed.is_namespace_terminating {
        // The claims go with the namespace. Our Role may go first, and then the finalizer could never be removed. The
        // Brokers' finalizers go too, in case the broker controller is down.
        let brokers = facts.observed.objects.brokers.iter();
        let released = brokers.filter_map(|broker| Write::set_finalizer(&**broker, names::FINALIZER, false));
        return released.map(Step::Broker).chain(set_finalizer(false)).collect();
    }
    let cascades = DeletionPolicy::read(&cluster.metadata) == Ok(Some(DeletionPolicy::Cascade));
    let brokers =
        || facts.observed.objects.brokers.iter().filter(|it| facts.owns(&it.metadata)).map(AsRef::as_ref);

    if cascades && is_terminating(&cluster.metadata) {
        if brokers().next().is_none() {
            let secrets = delete_secrets(facts);
            return if secrets.is_empty() { Vec::from_iter(set_finalizer(false)) } else { secrets };
        }
        // The garbage collector would wait for the cluster to go first.
        let left = brokers().filter(|broker: &&Broker| !is_terminating(&broker.metadata));
        return left.map(|broker| Step::Broker(Write::delete(broker))).collect();
    }
    let copies = brokers().filter_map(|broker| Write::update(broker, |it| facts.copy_deletion_policy(it)));
    let mut steps: Vec<_> = copies.map(Step::Broker).collect();
    // Once the cluster is gone, only the Brokers' copies of the policy say what to do with the Pods.
    if cascades || steps.is_empty() {
        steps.extend(set_finalizer(cascades));
    }
    steps
}

/// The Secrets go with the claims, because the data is of no use without the superuser's password.
fn delete_secrets(facts: &Facts) -> Vec<Step> {
    let has_claims = facts.observed.objects.claims.iter().any(|claim| !is_terminating(&claim.metadata));
    let secrets =
        facts.managed_secrets().into_iter().filter(|secret| !has_claims && !is_terminating(&secret.metadata));
    secrets.map(|secret| Step::Secret(Write::delete(&secret))).collect()
}
