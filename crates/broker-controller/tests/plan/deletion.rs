use super::*;

const RELEASED: [&str; 4] = ["update claim", "update pod", "event", "remove finalizer"];
const RETAINED: [&str; 4] = ["update claim", "delete pod", "event", "remove finalizer"];
const DELETED: [&str; 4] = ["delete claim", "delete pod", "event", "remove finalizer"];
const RELEASED_WITH_WARNING: [&str; 4] = ["update claim", "update pod", "warning", "remove finalizer"];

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
fn a_copy_of_the_policy_that_is_behind_deletes_no_claim() {
    for (cluster, broker, steps) in [
        (going(Some("retain")), Some("cascade"), RETAINED),
        (going(Some("retain")), None, RETAINED),
        (going(None), Some("cascade"), RETAINED),
        (going(Some("orphan")), Some("cascade"), RELEASED),
        (going(Some("cascade")), Some("retain"), RELEASED_WITH_WARNING),
        (going(Some("cascade")), Some("orphan"), RELEASED),
        (Value::Null, Some("cascade"), RELEASED_WITH_WARNING),
    ] {
        assert_eq!(deleted(cluster.clone(), broker).settle(), steps, "{cluster} {broker:?}");
    }
}

#[test]
fn only_the_cluster_that_is_being_deleted_can_ask_for_the_claims_to_go() {
    for broker in [Some("cascade"), None] {
        assert_eq!(deleted(going(Some("CASCADE")), broker).settle(), DELETED);
    }
}

fn is_protected(claim: &Claim) -> bool {
    let mut protected = claim.metadata.clone();
    quorate_core::metadata::prevent_pruning(&mut protected);
    protected == claim.metadata
}

#[test]
fn claims_are_safe_from_pruning_whether_new_older_or_released() {
    let mut new = Case::new();
    new.settle();
    assert!(is_protected(&new.objects.claims[0]));

    let older = || {
        let annotations = json!({"argocd.argoproj.io/sync-options": null, "helm.sh/resource-policy": null});
        json!({"metadata": {"labels": {"app.kubernetes.io/instance": "rp"}, "annotations": annotations}})
    };
    let mut running = Case::stable();
    assert_eq!(running.claim(older()).settle(), ["update claim"]);
    assert!(is_protected(&running.objects.claims[0]));

    let mut released = deleted(Value::Null, Some("retain"));
    assert_eq!(released.claim(older()).settle(), RETAINED);
    assert!(is_protected(&released.objects.claims[0]));
}

#[test]
fn while_the_cluster_lives_everything_is_released() {
    assert_eq!(deleted(json!({"uid": "rp"}), Some("cascade")).settle(), RELEASED);
    // With no owner, a missing BrokerCluster is no teardown.
    let mut case = Case::stable();
    assert_eq!(case.edit(terminating()).clone().settle(), RELEASED);
    case.objects.pod = None;
    assert_eq!(case.settle(), ["update claim", "event", "remove finalizer"]);
    assert!(!case.objects.claims[0].labels().contains_key(names::BROKER_LABEL));
}

#[test]
fn in_teardown_the_policy_decides() {
    for is_gone in [true, false] {
        for (policy, steps) in [
            (None, RETAINED),
            (Some("Retain"), RETAINED),
            (Some("orphan"), RELEASED),
            (Some("delete"), RELEASED_WITH_WARNING),
            (Some(""), RELEASED_WITH_WARNING),
        ] {
            let cluster = if is_gone { Value::Null } else { going(policy) };
            assert_eq!(deleted(cluster, policy).settle(), steps, "{policy:?}");
        }
    }
}

#[test]
fn an_uncertain_policy_keeps_everything() {
    assert_eq!(deleted(json!({"uid": "another"}), None).settle(), RELEASED_WITH_WARNING);
    let mut orphaning = going(Some("cascade"));
    orphaning["finalizers"] = json!(["orphan"]);
    assert_eq!(deleted(orphaning, Some("cascade")).settle(), RELEASED);
}

#[test]
fn a_decommission_holds_up_neither_a_teardown_nor_a_namespace() {
    let intent = || json!({"decommission": true});
    assert_eq!(deleted(Value::Null, Some("orphan")).spec(intent()).settle(), RELEASED);

    let mut case = Case::stable();
    (case.objects.namespace_is_terminating, case.objects.pod) = (true, None);
    assert_eq!(case.spec(intent()).settle(), ["remove finalizer"]);
}

#[test]
fn nothing_is_created_for_a_cluster_that_is_going() {
    let mut case = deleted(Value::Null, None);
    case.objects.pod = None;
    assert_eq!(case.edit(json!({"metadata": {"deletionTimestamp": null}})).settle(), NOTHING);
}

#[test]
fn the_next_broker_finishes_a_decommission_or_a_replacement() {
    let successor = |mut case: Case| {
        assert!(case.settle().contains(&"remove finalizer".into()));
        case.broker = Case::new().broker;
        case.settle()
    };
    let mut leaving = deleted(Value::Null, Some("orphan"));
    leaving.edit(json!({"status": {"decommissionStarted": true}})).node(1).membership_status =
        Membership::Draining;
    assert_eq!(successor(leaving), ["add finalizer", "save status", "Recommission 1"]);

    let mut haunted = deleted(json!({"uid": "rp"}), None);
    haunted.start(5).edit(json!({"status": {"nodeID": 5, "replacedNodeIDs": [1]}})).node(1).is_alive =
        Some(false);
    assert!(successor(haunted).contains(&"Decommission 1".into()));
}
