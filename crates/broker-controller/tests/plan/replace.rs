use quorate_core::volumes::pin;

use super::*;

/// The Pod has been recreated, and cannot be scheduled.
fn stranded() -> Case {
    let mut case = Case::stable();
    case.objects.pod = None;
    case.settle();
    case.node(1).is_alive = Some(false);
    case.objects.stranded = vec![from_value(json!({"metadata": {"name": "volume-1"}})).unwrap()];
    case
}

fn due() -> Case {
    stranded().wait(300).grant().clone()
}

#[test]
fn a_dead_nodes_broker_is_replaced_in_order() {
    let mut case = due();
    assert_eq!(case.settle(), ["save status", "retain", "delete claim", "delete pod"]);
    assert_eq!(case.status().replaced_node_ids, [NodeId(1)]);
    case.objects.pod = None;
    assert_eq!(case.annotate(names::ROLL_GRANT, ()).settle(), NOTHING, "the old claim is still there");
    case.objects.claims.clear();
    assert_eq!(case.settle(), ["save status", "create claim", "create pod"]);

    assert_eq!(case.start(5).settle(), ["Decommission 1", "update claim"]);
    case.node(1).membership_status = Membership::Draining;
    assert_eq!(case.settle(), NOTHING);
    assert_eq!(case.forget(1).settle(), ["save status"]);
    assert_eq!(case.says("Stable=True", "").node_id, Some(NodeId(5)));
}

#[test]
fn each_gate_keeps_the_claim() {
    type Edit = fn(&mut Case);
    let gates: [(Edit, &str); 6] = [
        (|case| _ = case.wait(-1), "has waited 300s"),
        (|case| _ = case.annotate(names::ROLL_GRANT, ()), "no roll grant"),
        (|case| case.cluster().health = None, "do not report"),
        (|case| case.cluster().health.as_mut().unwrap().controller_id = None, "no controller leader"),
        (|case| case.cluster().health.as_mut().unwrap().leaderless_count = 1, "partitions have no leader"),
        (|case| case.node(1).is_alive = Some(true), "still alive"),
    ];
    for (close, words) in gates {
        let mut case = due();
        close(&mut case);
        assert_eq!(case.settle(), NOTHING, "{words}");
        assert_eq!(case.says("Stable=False", words).phase, Phase::Stuck);
    }
    assert_eq!(due().spec(json!({"decommission": true})).settle(), ["save status", "Decommission 1"]);
}

#[test]
fn a_founder_that_never_registered_says_what_to_do() {
    let mut case = due();
    case.probes.cluster = Err(ProbeError::unreachable("no cluster"));
    assert!(!json!(case.status()).to_string().contains("delete pvc"));
    let unrecorded = json!({names::NODE_ID: null, names::CLUSTER_UUID: null});
    case.edit(json!({"status": {"nodeID": null}})).claim(json!({"metadata": {"annotations": unrecorded}}));
    assert_eq!(case.settle(), NOTHING);
    case.says("Stable=False/NodeGone", "allow-deletion=true && kubectl -n prod delete pvc data-rp-1");
    case.objects.claims.clear();
    assert_eq!(case.settle()[0], "create claim");
}

#[test]
fn a_replacement_that_has_deleted_nothing_yet_can_be_cancelled() {
    let mut decided = due();
    let record = decided.plan().chains.remove(0).remove(0);
    decided.apply(record);
    let mut node_is_back = decided.clone();
    node_is_back.objects.stranded.clear();
    for mut case in [node_is_back, decided.wait(600).clone()] {
        assert_eq!(case.settle(), ["save status"]);
        assert_eq!((case.status().unbinding, case.status().replaced_node_ids), (None, Vec::new()));
    }
}

#[test]
fn an_existing_claim_and_its_volume_are_never_touched() {
    let mut case = stranded();
    let existing = json!([{"name": "data-rp-1", "volume": "data"}]);
    case.spec(json!({"storage": {"volumeClaimTemplates": [], "existingClaims": existing}}));
    assert_eq!(case.wait(300).grant().settle(), NOTHING);
    assert_eq!(case.says("Stable=False/NodeGone", "never replaced").needs_grant, None);
}

#[test]
fn a_replaced_node_that_comes_back_is_not_decommissioned() {
    let mut case = Case::stable();
    assert_eq!(case.edit(json!({"status": {"replacedNodeIDs": [1]}})).settle(), ["save status"]);
    case.says("Stable=True", "");
}

#[test]
fn only_a_tie_to_one_node_is_a_pin() {
    let claim = json!({"metadata": {"annotations": {"volume.kubernetes.io/selected-node": "n1"}}});
    let pinned = |key: &str, values: &[&str]| {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": values}]});
        let volume = json!({"spec": {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}}});
        pin(&from_value(claim.clone()).unwrap(), &from_value(volume).unwrap())
    };
    assert_eq!(pinned("kubernetes.io/hostname", &["host"]).unwrap(), "kubernetes.io/hostname=host");
    assert_eq!(pinned("example.com/node", &["n1"]).unwrap(), "example.com/node=n1");
    assert_eq!(pinned("topology.kubernetes.io/zone", &["zone1"]), None);
    assert_eq!(pinned("kubernetes.io/hostname", &["a", "b"]), None);
}
