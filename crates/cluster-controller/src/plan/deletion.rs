//! `deletionPolicy`. Claims and Secrets have no owner, so the garbage collector never takes them. Under `Delete`
//! the cluster has a finalizer, and they are deleted here if its spec still says so when it is deleted.

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Resource, ResourceExt};
use quorate_core::metadata::{cluster_owner, is_terminating, prevent_pruning};
use quorate_core::{DeletionPolicy, Record, Write, named, names::DELETE_DATA};

use super::facts::{Facts, published};
use super::step::Step;

/// What `--cascade=orphan` puts on an object, until its dependents have lost their owner.
const ORPHAN: &str = "orphan";

pub fn steps(facts: &Facts) -> Vec<Step> {
    let cluster = facts.cluster;
    // A deleted namespace deletes its claims anyway. It may delete our Role first, and then the finalizer would stay.
    let deletes = facts.spec.deletion_policy == DeletionPolicy::Delete
        && !facts.is_being_adopted()
        && !facts.is_namespace_terminating;
    let has_finalizer = cluster.finalizers().iter().any(|it| it == DELETE_DATA);
    let set_finalizer = |is_wanted| Write::set_finalizer(cluster, DELETE_DATA, is_wanted).map(Step::Cluster);
    if !is_terminating(&cluster.metadata) {
        let first = marker(facts, deletes).or_else(|| set_finalizer(deletes));
        return protect(facts).chain(first).collect();
    }
    let mut steps = match deletes && has_finalizer && !is_orphaning(facts) {
        true => delete(facts),
        false => protect(facts).collect(),
    };
    if steps.is_empty() {
        steps.extend(set_finalizer(false));
    }
    steps
}

/// The controller may see the deletion only after the garbage collector has done its part.
fn is_orphaning(facts: &Facts) -> bool {
    let objects = facts.objects;
    let marker = named(&objects.config_maps, &marker_name(facts));
    let mut dependents = (objects.members.iter().map(|it| it.meta()))
        .chain(objects.services.iter().map(|it| it.meta()))
        .chain(marker.map(Resource::meta));
    facts.cluster.finalizers().iter().any(|it| it == ORPHAN)
        || dependents.any(|meta| !is_terminating(meta) && cluster_owner(meta).is_none())
}

fn marker_name(facts: &Facts) -> String {
    format!("{}-quorate-owned", facts.name)
}

/// A cluster with externally managed members owns nothing else that would show it to have been orphaned.
fn marker(facts: &Facts, deletes: bool) -> Option<Step> {
    let name = &marker_name(facts);
    let existing = named(&facts.objects.config_maps, name);
    let stamp = |map: &mut ConfigMap| facts.stamp(None).apply(&mut map.metadata);
    let write = match deletes && facts.spec.is_external() {
        true => Write::ensure(existing, facts.namespace, name, stamp),
        false => existing.map(Write::delete),
    };
    write.map(Step::ConfigMap)
}

/// Protects from pruning what no member or certificate step reaches: retired claims, and everything during a pause.
fn protect<'v>(facts: &'v Facts) -> impl Iterator<Item = Step> + 'v {
    fn write<K: Resource + Clone + PartialEq>(facts: &Facts, object: &K) -> Option<Write<K>> {
        let is_ours = |uid: &String| Some(uid) == facts.cluster.metadata.uid.as_ref();
        // One that an earlier cluster of this name owns is about to be deleted.
        let is_going = cluster_owner(object.meta()).is_some_and(|owner| !is_ours(&owner.uid));
        let write = Write::update(object, |object| {
            object.meta_mut().owner_references.iter_mut().for_each(|all| all.retain(|it| !is_ours(&it.uid)));
            prevent_pruning(object.meta_mut());
        });
        write.filter(|_| !is_going && !is_terminating(object.meta()) && !facts.is_being_adopted())
    }
    let objects = facts.objects;
    let claims = objects.claims.iter().filter_map(|it| write(facts, it.as_ref()).map(Step::Claim));
    let secrets =
        objects.secrets.iter().filter_map(|it| write(facts, it.as_ref()).map(quorate_pki::Step::Secret));
    let published = published::config_map(facts);
    claims.chain(secrets.map(Step::Pki)).chain(published.and_then(|it| write(facts, it)).map(Step::ConfigMap))
}

fn delete(facts: &Facts) -> Vec<Step> {
    let objects = facts.objects;
    let claims = || objects.claims.iter().filter(|claim| !is_terminating(&claim.metadata));
    let ours = claims().filter(|claim| is_disposable(facts, &claim.metadata));
    let mut steps: Vec<_> = ours.map(|claim| Step::Claim(Write::delete(claim))).collect();
    // Data that this cluster never managed may need the Secrets.
    if claims().all(|it| is_disposable(facts, &it.metadata) || Record::is_retired(&it.metadata)) {
        let secrets = objects.secrets.iter().filter(|secret| !is_terminating(&secret.metadata));
        steps.extend(secrets.map(|secret| Step::Pki(quorate_pki::Step::Secret(Write::delete(secret)))));
        let published = published::config_map(facts).filter(|it| !is_terminating(&it.metadata));
        steps.extend(published.map(Write::delete).map(Step::ConfigMap));
    }
    steps
}

/// It holds a current member's data, or was created by this object for a member that never joined.
fn is_disposable(facts: &Facts, claim: &ObjectMeta) -> bool {
    Record::read(claim).is_some_and(|Record { identity, retired, .. }| {
        let uid = facts.cluster.metadata.uid.as_deref();
        let is_ours =
            facts.is_current(&identity) || uid.is_some_and(|uid| identity.cluster_token.starts_with(uid));
        is_ours && (identity.member_id.is_none() || (!retired && facts.is_current(&identity)))
    })
}
