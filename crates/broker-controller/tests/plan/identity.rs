use super::*;

/// A Pod that answers as node 5, for which no ID is recorded.
fn unregistered(members_at_address: &[redpanda::Broker]) -> Case {
    let mut case = Case::new();
    case.settle();
    case.start(5).forget(5).cluster().members.extend_from_slice(members_at_address);
    case
}

#[test]
fn every_spelling_of_the_pods_address_matches_and_no_other() {
    let own = [
        "rp-1.rp.prod.svc.corp.example.",
        "rp-1.rp.prod.svc.cluster.local:33145",
        "rp-1:33145",
        "rp-1",
        "10.0.0.7",
    ];
    for address in own {
        assert_eq!(unregistered(&[member(5, address)]).status().node_id, Some(NodeId(5)), "{address}");
    }
    for address in
        ["rp-1.rp.test.svc.cluster.local.", "rp-10.rp.prod.svc", "rp-1.other.prod.svc", "10.0.0.70"]
    {
        assert_eq!(unregistered(&[member(5, address)]).status().node_id, None, "{address}");
    }
}

#[test]
fn only_an_active_live_and_confirmed_entry_is_adopted() {
    let live = member(5, &host(1));
    let dead = redpanda::Broker { is_alive: Some(false), ..live.clone() };
    let unsure = redpanda::Broker { is_alive: None, ..live.clone() };
    let leaving = redpanda::Broker { membership_status: Membership::Draining, ..live.clone() };
    for entry in [dead.clone(), unsure, leaving, member(1, &host(1))] {
        assert_eq!(unregistered(&[entry]).says("BrokerRegistered=False/NotRegistered", "").node_id, None);
    }
    let twins = unregistered(&[member(1, &host(1)), live.clone()]);
    assert_eq!(twins.says("BrokerRegistered=False/IdentityAmbiguous", "1, 5").node_id, None);
    let lost = redpanda::Broker { node_id: NodeId(1), ..dead };
    assert_eq!(unregistered(&[lost, live]).status().node_id, Some(NodeId(5)));
}

#[test]
fn a_new_id_is_refused_until_a_person_confirms_the_old_one_is_lost() {
    let mut case = Case::stable();
    assert_eq!(case.start(5).settle(), NOTHING);
    let command = "kubectl -n prod annotate broker rp-1 --overwrite quorate.io/replace-node-id=1";
    let status = case.says("BrokerRegistered=False/IdentityChanged", command);
    assert_eq!((status.phase, status.node_id), (Phase::Stuck, Some(NodeId(1))));
    case.clone().crash().says("BrokerRegistered=False/IdentityChanged", "");

    assert_eq!(case.annotate(names::REPLACE_NODE_ID, "0").settle(), NOTHING);
    assert_eq!(case.annotate(names::REPLACE_NODE_ID, "1").settle(), ["save status"]);
    case.node(1).is_alive = Some(false);
    assert_eq!(case.settle(), ["Decommission 1", "update claim"]);
    assert_eq!(case.forget(1).settle(), ["save status"]);
    assert_eq!(case.says("Stable=True", "").node_id, Some(NodeId(5)));

    // The annotation has been used up.
    assert_eq!(case.start(6).settle(), NOTHING);
}

#[test]
fn the_annotation_does_nothing_to_a_node_that_is_not_lost() {
    assert_eq!(Case::stable().annotate(names::REPLACE_NODE_ID, "1").crash().settle(), NOTHING);
}

#[test]
fn a_broker_that_is_recreated_learns_its_id_from_its_claim() {
    let mut case = Case::stable();
    case.broker.status = None;
    case.node(1).is_alive = Some(false);
    case.annotate(names::NODE_ID, "5").start(5).settle();
    assert_eq!(case.says("Stable=False/IdentityChanged", "").node_id, Some(NodeId(1)));
}

#[test]
fn a_missing_claim_is_not_recreated_for_a_known_node() {
    let mut case = Case::stable();
    (case.objects.pod, case.objects.claims) = (None, Vec::new());
    assert_eq!(case.grant().settle(), NOTHING);
    assert_eq!(case.says("StorageBound=False/ClaimMissing", "replace-node-id=1").phase, Phase::Stuck);

    let health = case.cluster().health.take();
    assert_eq!(case.annotate(names::REPLACE_NODE_ID, "1").settle(), ["save status"]);
    case.cluster().health = health;
    assert_eq!(case.settle(), ["create claim", "create pod"]);
}

#[test]
fn a_node_that_somebody_else_removed_keeps_its_claim() {
    let mut case = Case::stable();
    assert_eq!(case.forget(1).settle(), NOTHING);
    assert_eq!(case.says("BrokerRegistered=False/NotRegistered", "spec.decommission").phase, Phase::Stuck);
}

#[test]
fn another_clusters_member_list_is_ignored() {
    let mut case = Case::stable();
    assert_eq!(case.objects.claims[0].annotations()[names::CLUSTER_UUID], "ours");
    case.forget(1).cluster().uuid = Some("theirs".into());
    case.says("BrokerRegistered=Unknown/ClusterUUIDChanged", "theirs");
}

#[test]
fn the_uuid_changes_if_all_brokers_form_a_new_cluster_but_not_if_one_does() {
    let mut case = Case::stable();
    case.probes.own.as_mut().unwrap().cluster_uuid = Some("new".into());
    case.cluster().uuid = Some("new".into());
    case.clone().forget(0).forget(2).says("Stable=False/ClusterUUIDChanged", "new");
    assert_eq!(case.settle(), ["update claim"]);
    assert_eq!(case.says("Stable=True", "").cluster_uuid.unwrap(), "new");
}

#[test]
fn a_replacement_is_not_offered_without_a_leader_to_join() {
    let mut case = Case::stable();
    (case.objects.pod, case.objects.claims) = (None, Vec::new());
    assert!(quorate_broker_controller::observations::ProbeRequest::about(&case.broker, &case.objects).health);
    case.cluster().health = Some(Default::default());
    let status = case.says("Stable=False/ClaimMissing", "restore their volumes");
    assert!(!json!(status).to_string().contains(names::REPLACE_NODE_ID));
    case.annotate(names::REPLACE_NODE_ID, "1").settle();
    case.says("Stable=False/Replacing", "restore their volumes");
}
