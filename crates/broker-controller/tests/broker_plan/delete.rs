use super::*;

const RELEASED: [&str; 4] = ["update claim", "update pod", "tell", "let go"];
const DOUBTED: [&str; 4] = ["update claim", "update pod", "warn", "let go"];

/// A Broker that is being deleted, and the metadata of the cluster that owns it.
fn deleted(cluster: Value, policy: Option<&str>) -> Case {
    let mut case = Case::stable();
    let owner =
        json!({"apiVersion": "quorate.io/v1alpha1", "kind": "BrokerCluster", "name": "rp", "uid": "rp"});
    case.objects.cluster = from_value(cluster).unwrap();
    case.edit(json!({"metadata": {"ownerReferences": [owner]}})).edit(terminating());
    case.annotate(names::DELETION_POLICY, policy);
    case
}

fn going(policy: Option<&str>) -> Value {
    let annotations = policy.map(|policy| json!({names::DELETION_POLICY: policy}));
    json!({"uid": "rp", "deletionTimestamp": START, "annotations": annotations})
}

#[test]
fn a_policy_that_is_not_the_clusters_own_is_a_doubt() {
    for (cluster, broker) in
        [(Some("retain"), Some("cascade")), (Some("retain"), None), (None, Some("cascade"))]
    {
        assert_eq!(deleted(going(cluster), broker).settle(), DOUBTED, "{cluster:?} {broker:?}");
    }
    assert_eq!(
        deleted(going(None), Some("retain")).settle(),
        ["update claim", "delete pod", "tell", "let go"]
    );
}

#[test]
fn while_the_cluster_lives_everything_is_released() {
    assert_eq!(deleted(json!({"uid": "rp"}), Some("cascade")).settle(), RELEASED);
    // With no owner, a missing BrokerCluster is no teardown.
    let mut case = Case::stable();
    assert_eq!(case.edit(terminating()).clone().settle(), RELEASED);
    case.objects.pod = None;
    assert_eq!(case.settle(), ["update claim", "tell", "let go"]);
    assert!(!case.objects.claims[0].labels().contains_key(names::BROKER_LABEL));
}

#[test]
fn in_teardown_the_policy_decides() {
    for is_gone in [true, false] {
        for (policy, steps) in [
            (None, ["delete claim", "delete pod", "tell", "let go"]),
            (Some("CASCADE"), ["delete claim", "delete pod", "tell", "let go"]),
            (Some("Retain"), ["update claim", "delete pod", "tell", "let go"]),
            (Some("orphan"), RELEASED),
            (Some("delete"), DOUBTED),
            (Some(""), DOUBTED),
        ] {
            let cluster = if is_gone { Value::Null } else { going(policy) };
            assert_eq!(deleted(cluster, policy).settle(), steps, "{policy:?}");
        }
    }
}

#[test]
fn any_doubt_keeps_everything() {
    assert_eq!(deleted(json!({"uid": "another"}), None).settle(), DOUBTED);
    let orphaning = json!({"uid": "rp", "deletionTimestamp": START, "finalizers": ["orphan"]});
    assert_eq!(deleted(orphaning, None).settle(), RELEASED);
}

#[test]
fn a_decommission_holds_up_neither_a_teardown_nor_a_namespace() {
    let intent = || json!({"decommission": true});
    assert_eq!(deleted(Value::Null, Some("orphan")).spec(intent()).settle(), RELEASED);

    let mut case = Case::stable();
    (case.objects.namespace_is_terminating, case.objects.pod) = (true, None);
    assert_eq!(case.spec(intent()).settle(), ["let go"]);
}

#[test]
fn nothing_is_made_for_a_cluster_that_is_going() {
    let mut case = deleted(Value::Null, None);
    case.objects.pod = None;
    assert_eq!(case.edit(json!({"metadata": {"deletionTimestamp": null}})).settle(), NOTHING);
}

#[test]
fn the_next_broker_sees_a_decommission_or_a_ghost_through() {
    let successor = |mut case: Case| {
        assert!(case.settle().contains(&"let go".into()));
        case.broker = Case::new().broker;
        case.settle()
    };
    let mut leaving = deleted(Value::Null, Some("orphan"));
    leaving.edit(json!({"status": {"decommissionStarted": true}})).node(1).membership_status =
        Membership::Draining;
    assert_eq!(successor(leaving), ["enrol", "record", "Recommission 1"]);

    let mut haunted = deleted(json!({"uid": "rp"}), None);
    haunted.start(5).edit(json!({"status": {"nodeID": 5, "replacedNodeIDs": [1]}})).node(1).is_alive =
        Some(false);
    assert!(successor(haunted).contains(&"Decommission 1".into()));
}
