//! `deletionPolicy`. Claims and Secrets have no owner, so the garbage collector never takes them. Under `Delete`
//! the cluster has a finalizer, and they are deleted here if its spec still says so when it is deleted.

use k8s_openapi::{api::core::v1::ConfigMap, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Resource, ResourceExt};
use quorate_core::{
    DeletionPolicy, Record, Write, external,
    metadata::{cluster_owner, is_terminating, prevent_pruning},
    names::DELETE_DATA,
};

use super::{Step, view::View};
use crate::{secure, world::named};

/// What `--cascade=orphan` puts on an object, until its dependents have lost their owner.
const ORPHAN: &str = "orphan";

pub fn steps(view: &View) -> Vec<Step> {
    let cluster = view.world.cluster;
    // A namespace takes its claims along, and may take our Role first, after which the finalizer would stay for ever.
    let deletes = view.spec.deletion_policy == DeletionPolicy::Delete
        && !view.is_being_adopted()
        && !view.world.is_namespace_terminating;
    let has_finalizer = cluster.finalizers().iter().any(|it| it == DELETE_DATA);
    let set_finalizer = |is_wanted: bool| {
        let edit = |finalizers: &mut Vec<String>| {
            finalizers.retain(|it| it != DELETE_DATA);
            finalizers.extend(is_wanted.then(|| DELETE_DATA.into()));
        };
        let write = || Write::update(cluster, |cluster| edit(cluster.finalizers_mut()));
        (is_wanted != has_finalizer).then(write).flatten().map(Step::Cluster)
    };
    if !is_terminating(&cluster.metadata) {
        let first = marker(view, deletes).or_else(|| set_finalizer(deletes));
        return protect(view).chain(first).collect();
    }
    let mut steps = match deletes && has_finalizer && !is_orphaning(view) {
        true => delete(view),
        false => protect(view).collect(),
    };
    if steps.is_empty() {
        steps.extend(set_finalizer(false));
    }
    steps
}

/// The controller may see the deletion only after the garbage collector has done its part.
fn is_orphaning(view: &View) -> bool {
    let objects = view.world.objects;
    let marker = named(&objects.config_maps, &marker_name(view));
    let mut dependents = (objects.members.iter().map(|it| it.meta()))
        .chain(objects.services.iter().map(|it| it.meta()))
        .chain(marker.map(Resource::meta));
    view.world.cluster.finalizers().iter().any(|it| it == ORPHAN)
        || dependents.any(|meta| !is_terminating(meta) && cluster_owner(meta).is_none())
}

fn marker_name(view: &View) -> String {
    format!("{}-quorate-owned", view.name)
}

/// A cluster with externally managed members owns nothing else that would show it to have been orphaned.
fn marker(view: &View, deletes: bool) -> Option<Step> {
    let name = &marker_name(view);
    let existing = named(&view.world.objects.config_maps, name);
    let stamp = |map: &mut ConfigMap| view.stamp(None).apply(&mut map.metadata);
    let write = match deletes && view.spec.is_external() {
        true => Write::ensure(existing, view.namespace, name, stamp),
        false => existing.map(Write::delete),
    };
    write.map(Step::ConfigMap)
}

/// Covers what no member or certificate step would reach: retired claims, and everything during a pause.
fn protect<'v>(view: &'v View) -> impl Iterator<Item = Step> + 'v {
    fn write<K: Resource + Clone + PartialEq>(view: &View, object: &K) -> Option<Write<K>> {
        let is_ours = |uid: &String| Some(uid) == view.world.cluster.metadata.uid.as_ref();
        // One that an earlier cluster of this name owns is on its way out.
        let is_going = cluster_owner(object.meta()).is_some_and(|owner| !is_ours(&owner.uid));
        let write = Write::update(object, |object| {
            object.meta_mut().owner_references.iter_mut().for_each(|all| all.retain(|it| !is_ours(&it.uid)));
            prevent_pruning(object.meta_mut());
        });
        write.filter(|_| !is_going && !is_terminating(object.meta()) && !view.is_being_adopted())
    }
    let objects = view.world.objects;
    let claims = objects.claims.iter().filter_map(|it| write(view, it.as_ref()).map(Step::Claim));
    let secrets = objects.secrets.iter().filter_map(|it| write(view, it.as_ref()).map(secure::Step::Secret));
    let published = named(&objects.config_maps, &external::config_map(view.name));
    claims
        .chain(secrets.map(Step::Secure))
        .chain(published.and_then(|it| write(view, it)).map(Step::ConfigMap))
}

fn delete(view: &View) -> Vec<Step> {
    let objects = view.world.objects;
    let claims = || objects.claims.iter().filter(|claim| !is_terminating(&claim.metadata));
    let ours = claims().filter(|claim| is_disposable(view, &claim.metadata));
    let mut steps: Vec<_> = ours.map(|claim| Step::Claim(Write::delete(claim))).collect();
    // Data that this cluster never took charge of may need them.
    if claims().all(|it| is_disposable(view, &it.metadata) || Record::is_retired(&it.metadata)) {
        let secrets = objects.secrets.iter().filter(|secret| !is_terminating(&secret.metadata));
        steps.extend(secrets.map(|secret| Step::Secure(secure::Step::Secret(Write::delete(secret)))));
        let published = named(&objects.config_maps, &external::config_map(view.name));
        steps.extend(
            published.filter(|it| !is_terminating(&it.metadata)).map(Write::delete).map(Step::ConfigMap),
        );
    }
    steps
}

/// It holds a current member's data, or was made by this object for a member that never joined.
fn is_disposable(view: &View, claim: &ObjectMeta) -> bool {
    Record::read(claim).is_some_and(|Record { identity, retired, .. }| {
        let uid = view.world.cluster.metadata.uid.as_deref();
        let is_ours =
            view.is_current(&identity) || uid.is_some_and(|uid| identity.cluster_token.starts_with(uid));
        is_ours && (identity.member_id.is_none() || (!retired && view.is_current(&identity)))
    })
}
