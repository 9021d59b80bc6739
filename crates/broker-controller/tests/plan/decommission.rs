use quorate_redpanda::Decommission;

use super::*;

fn asked() -> Case {
    let mut case = Case::stable();
    case.spec(json!({"decommission": true}));
    case
}

fn draining() -> Case {
    let mut case = asked();
    assert_eq!(case.settle(), ["save status", "Decommission 1"]);
    case.node(1).membership_status = Membership::Draining;
    case
}

fn finish(case: &mut Case) -> &mut Case {
    case.cluster().decommission = Some((NodeId(1), Decommission { finished: true, ..Default::default() }));
    case.forget(1)
}

#[test]
fn the_claims_are_deleted_only_once_redpanda_reports_that_the_node_has_left() {
    let mut case = draining();
    assert_eq!(case.forget(1).settle(), NOTHING);
    assert_eq!(finish(&mut case).settle(), ["save status", "delete pod", "delete claim"]);
    assert_eq!(case.says("Quiesced=False", "").pod_name.as_deref(), Some("rp-1"));

    (case.objects.pod, case.objects.claims) = (None, Vec::new());
    assert_eq!(case.spec(json!({"decommission": false})).settle(), ["save status"]);
    assert_eq!(case.says("Quiesced=True/Decommissioned", "").phase, Phase::Decommissioned);
    case.objects = Case::stable().objects;
    assert_eq!(case.settle(), NOTHING);
}

#[test]
fn the_last_live_broker_stays_and_two_do_not_leave_at_once() {
    let mut case = asked();
    case.node(0).membership_status = Membership::Draining;
    assert_eq!(case.settle(), NOTHING);
    case.says("Quiesced=False/Decommissioning", "Waiting for node 0");
    case.node(2).is_alive = Some(false);
    assert_eq!(case.settle(), NOTHING);
    case.says("Quiesced=False/DecommissionBlocked", "last live broker");
}

#[test]
fn a_withdrawn_intent_recommissions_unless_it_is_too_late() {
    let mut case = draining();
    case.spec(json!({"decommission": false}));
    assert_eq!(finish(&mut case.clone()).settle(), ["save status", "delete pod", "delete claim"]);
    assert_eq!(case.settle(), ["Recommission 1"]);
    case.node(1).membership_status = Membership::Active;
    assert_eq!(case.settle(), ["Recommission 1", "save status"]);
    case.says("Stable=True", "");

    case.node(1).membership_status = Membership::Draining;
    assert_eq!(case.settle(), NOTHING, "a person's decommission was undone");
}

#[test]
fn nothing_is_restarted_or_adopted_meanwhile_but_a_missing_pod_comes_back() {
    let mut case = draining();
    case.spec(json!({"configChecksum": "two"})).grant().crash();
    assert_eq!(case.pod(json!({"metadata": {"ownerReferences": null}})).settle(), NOTHING);
    assert_eq!(case.status().needs_grant, None);
    case.objects.pod = None;
    assert_eq!(case.settle(), ["create pod"]);
}

#[test]
fn once_the_intent_is_withdrawn_a_broken_pod_can_be_fixed_without_a_leader() {
    let mut case = draining();
    case.probes.cluster = Err(ProbeError::unreachable("no leader"));
    case.spec(json!({"decommission": false, "configChecksum": "two"})).crash();
    assert_eq!(case.status().needs_grant, Some(Need::Broken));
    assert_eq!(case.settle(), NOTHING);
    assert_eq!(case.grant().clone().claim(terminating()).settle(), NOTHING);
    assert_eq!(case.settle(), ["dry run", "delete pod"]);
}

#[test]
fn an_unknown_id_is_resolved_live() {
    let mut case = Case::new();
    case.settle();
    case.start(5).spec(json!({"decommission": true}));
    assert_eq!(case.clone().settle(), ["save status", "Decommission 5"]);

    case.node(5).is_alive = Some(false);
    assert_eq!(case.crash().settle(), NOTHING);
    case.says("Quiesced=False/DecommissionBlocked", "It may be 5");
    assert_eq!(
        case.clone().annotate(names::NODE_ID, "5").settle(),
        ["save status", "save status", "Decommission 5"]
    );
    case.node(5).internal_rpc_address = "10.0.0.99".into();
    assert_eq!(case.settle(), NOTHING);

    assert_eq!(case.forget(5).settle(), ["delete pod"]);
    case.objects.pod = None;
    assert_eq!(case.settle(), ["save status", "delete claim"]);
}

#[test]
fn another_nodes_id_or_data_is_never_taken_for_this_ones() {
    assert_eq!(asked().start(5).settle(), NOTHING);
    assert_eq!(finish(asked().start(5).crash()).settle(), NOTHING);

    let mut refounded = asked();
    refounded.crash().node(1).internal_rpc_address = host(2);
    assert_eq!(refounded.settle(), NOTHING);
}

#[test]
fn a_deleted_broker_with_the_intent_leaves_first() {
    let mut case = draining();
    assert_eq!(case.edit(terminating()).settle(), NOTHING);
    assert_eq!(finish(&mut case).settle(), ["save status", "delete pod", "delete claim"]);
    (case.objects.pod, case.objects.claims) = (None, Vec::new());
    assert_eq!(case.settle(), ["save status", "remove finalizer"]);
}

#[test]
fn a_recommission_with_no_node_to_keep_gives_way_to_the_changed_identity() {
    let mut case = draining();
    assert_eq!(finish(case.start(5)).spec(json!({"decommission": false})).settle(), ["save status"]);
    case.says("Stable=False/IdentityChanged", "replace-node-id=1");
}

/// The Broker of this node has stored its start. Node 0's is senior to `rp-1`, and node 2's junior.
fn beside(mut case: Case, node: i32) -> Case {
    let name = format!("rp-{node}");
    let status = json!({"podName": name, "nodeID": node, "decommissionStarted": true});
    case.objects.decommissioning =
        vec![Arc::new(patched(&case.broker, json!({"metadata": {"name": name}, "status": status})))];
    case
}

#[test]
fn of_two_that_are_asked_at_once_only_one_calls() {
    let mut started = asked();
    let steps: Vec<_> = started.plan().chains.concat().into_iter().map(|step| started.apply(step)).collect();
    assert_eq!(steps, ["save status"], "the others must be read between the start and the call");

    for node in [0, 2] {
        assert_eq!(beside(asked(), node).settle(), NOTHING);
    }
    assert_eq!(beside(started.clone(), 0).settle(), ["Recommission 1", "save status"]);
    // The junior may have called before this one started.
    let mut senior = beside(started, 2);
    assert_eq!(senior.settle(), NOTHING);
    senior.says("Quiesced=False/Decommissioning", "Waiting for node 2");
    assert_eq!(senior.forget(2).settle(), ["Decommission 1"]);
}

#[test]
fn a_decommission_with_nobody_left_to_take_over_says_that_it_is_blocked() {
    let mut case = draining();
    case.forget(2).node(0).membership_status = Membership::Draining;
    case.says("Quiesced=False/DecommissionBlocked", "last live broker");
}

#[test]
fn another_clusters_finished_decommission_deletes_nothing() {
    let mut case = asked();
    finish(&mut case).cluster().uuid = Some("theirs".into());
    assert_eq!(case.settle(), NOTHING);
    assert_eq!(case.crash().settle(), NOTHING);
    case.broker.status = None;
    assert_eq!(case.settle(), ["save status"]);
    assert_eq!(case.says("Quiesced=False/ClusterUUIDChanged", "theirs").cluster_uuid.unwrap(), "ours");
}

#[test]
fn no_decommission_starts_unless_every_replica_fits_elsewhere() {
    let partition = |ns, ids: &[i32]| {
        let replicas: Vec<_> = ids.iter().map(|id| json!({"node_id": id})).collect();
        from_value(json!({"ns": ns, "topic": "orders", "partition_id": 0, "replicas": replicas})).unwrap()
    };
    let mut case = Case::stable();
    case.spec(json!({"decommission": true})).cluster().partitions = None;
    assert_eq!(case.settle(), NOTHING);
    case.cluster().partitions = Some(vec![partition("kafka", &[0, 1, 2])]);
    assert_eq!(case.settle(), NOTHING);
    case.says("Quiesced=False/DecommissionBlocked", "kafka/orders/0 fit on no other broker");
    case.cluster().partitions = Some(vec![partition("redpanda", &[0, 1, 2]), partition("kafka", &[1])]);
    assert_eq!(case.settle(), ["save status", "Decommission 1"]);
}
