//! What to tell a person whose cluster is down: what has survived, and the request that fits it.

use kube::ResourceExt;
use quorate_core::{
    Record, external,
    metadata::{is_terminating, label},
    names, pods, quorum,
    snapshot::Artifact,
};
use serde_json::{Value, json};

use super::accept::candidates;
use crate::{plan::view::View, world::named};

/// Leaves room in a condition's message for the request that follows.
const PREAMBLE_LIMIT: usize = 2800;

pub fn all_members_lost(view: &View) -> String {
    let list = |names: &[String]| if names.is_empty() { "none".into() } else { names.join(", ") };
    let objects = view.world.objects;
    let restored = view.seeding().and_then(|recovering| recovering.member.as_deref());
    let survives =
        |meta| !is_terminating(meta) && (restored.is_none() || label(meta, names::MEMBER_LABEL) != restored);
    let pods = objects.pods.iter().filter(|pod| survives(&pod.metadata) && !pods::has_ended(pod));
    let pods: Vec<_> = pods.map(|pod| pod.name_any()).collect();
    let has_data = |meta| survives(meta) && !Record::is_retired(meta);
    let claims = objects.claims.iter().filter(|claim| has_data(&claim.metadata));
    let claims: Vec<_> = claims.map(|claim| claim.name_any()).collect();
    let first =
        if pods.is_empty() { "" } else { " First take an EtcdSnapshot, which works through these Pods." };
    let state = format!(
        "Every EtcdMember is gone, and Quorate will change nothing. Surviving Pods: {}. Surviving claims: {}.{first}",
        list(&pods),
        list(&claims)
    );
    if view.seats.len() >= quorum(view.spec.replicas.into()) {
        with_request(
            view,
            &state,
            "To rebuild the members from what survived, losing nothing",
            json!({"volumes": {}}),
        )
    } else {
        last_resort(view, &state, "Too little survives for a quorum. To go on")
    }
}

/// Adds the recovery for a quorum that will not come back. `when` begins the sentence that offers it.
pub fn last_resort(view: &View, state: &str, when: &str) -> String {
    let (namespace, name) = (view.namespace, view.name);
    if view.spec.is_external() {
        format!(
            "{state} If the hosts are gone for good, an EtcdRecovery is refused with the steps to take by hand."
        )
    } else if view.spec.storage.in_memory() {
        format!(
            "{state} {when} with no data, run `kubectl -n {namespace} delete etcdcluster {name}` and apply it again."
        )
    } else if candidates(view).next().is_some() {
        let how = format!("{when} from the survivor with the most data, losing any write that it lacks");
        with_request(view, state, &how, json!({"survivor": {}}))
    } else if let Some((snapshot, artifact)) = &view.world.objects.last_snapshot {
        let state = &format!("{state} The last snapshot is {snapshot}{}.", doubt(view, artifact));
        let how = format!("{when} from it, losing every later write");
        with_request(view, state, &how, json!({"snapshot": {"name": snapshot}}))
    } else {
        let how = format!(
            "Quorate knows of no snapshot, so put the name or source of one in this request. {when} from it"
        );
        with_request(view, state, &how, json!({"snapshot": {"name": "your-snapshot"}}))
    }
}

/// Why a snapshot may not be what a person takes it for.
pub fn doubt(view: &View, artifact: &Artifact) -> &'static str {
    match artifact.cluster_id.zip(view.stored.cluster_id) {
        Some((taken, ours)) if taken != ours => {
            ", which is of another etcd cluster: this one's keys may all be lost"
        }
        _ if artifact.without_quorum => ", which was taken without a quorum and may lack earlier writes too",
        _ => "",
    }
}

/// The request is the last line, so that `tail -n 1 | kubectl apply -f -` takes it.
fn with_request(view: &View, state: &str, how: &str, from: Value) -> String {
    let state = &state[..state.floor_char_boundary(PREAMBLE_LIMIT)];
    if let Some(recovering) = view.seeding().filter(|it| super::is_restore(it)) {
        return format!("{state} The EtcdRecovery {} is under way.", recovering.name);
    }
    let incarnation = view.stored.incarnation.unwrap_or_default();
    let names = (1..).map(|attempt| format!("{}-recovery-{incarnation}-{attempt}", view.name));
    let name = names.take(1000).find(|name| named(&view.world.objects.requests, name).is_none());
    let request = json!({
        "apiVersion": "quorate.io/v1alpha1",
        "kind": "EtcdRecovery",
        "metadata": {"name": name, "namespace": view.namespace},
        "spec": {
            "clusterRef": {"name": view.name},
            "clusterToken": view.stored.cluster_token,
            "incarnation": incarnation,
            "from": from,
        },
    });
    format!("{state} {how}, apply:\n{request}")
}

pub fn by_hand(view: &View) -> String {
    let (directory, map) = (external::directory(view.namespace, view.name), external::config_map(view.name));
    format!(
        "Quorate cannot stop or start externally managed members, so do this on the hosts. 1. Take every member's \
         manifest away, and see that etcd has stopped. 2. Set replicas to 1 and externallyManagedMemberAddresses to the \
         host to go on from. 3. There, run `kubectl quorate export` without --manifests, and move {directory}/data aside. Run \
         `etcdutl snapshot restore FILE --data-dir={directory}/data --bump-revision=N --mark-compacted` with the --name, \
         --initial-cluster, --initial-cluster-token and --initial-advertise-peer-urls of the etcd-*.yaml that export names. \
         FILE is a snapshot, or to keep that host's data its member/snap/db, with --skip-hash-check. N is what `date +%s%6N` \
         prints, less the revision that `etcdutl snapshot status FILE` gives, so that no revision is used twice. Place the \
         manifest from the ConfigMap {map}; if status then shows ForeignMember, put the cluster ID that it gives in the \
         ConfigMap's annotation quorate.io/cluster-id. 4. Move {directory}/data aside on the other hosts, and add their \
         addresses again"
    )
}
