use super::*;

/// A new Broker, and a running Pod and its claim that nothing owns.
fn found() -> Case {
    let mut case = Case::stable();
    let bare = || json!({"metadata": {"labels": null, "annotations": null, "ownerReferences": null}});
    case.broker.status = None;
    case.pod(bare()).claim(bare());
    case
}

fn owned_by(kind: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": kind, "name": "rp", "uid": "theirs", "controller": true});
    json!({"metadata": {"ownerReferences": [owner]}})
}

#[test]
fn an_adopted_pod_is_current_unless_it_shows_otherwise() {
    let mut case = found();
    assert_eq!(
        case.grant().settle(),
        ["save status", "update claim", "update pod", "update claim", "update pod"]
    );
    case.says("Stable=True", "");
    assert!(case.objects.claims[0].owner_references().is_empty());

    let checksum = |value| json!({"metadata": {"annotations": {"config.redpanda.com/checksum": value}}});
    for live in [
        checksum("old"),
        json!({"metadata": {"annotations": {names::CONFIG_CHECKSUM: "old"}}}),
        json!({"metadata": {"annotations": {"quorate.io/revision": "old"}}}),
        json!({"spec": {"containers": [{"name": "redpanda", "image": "redpanda:0"}]}}),
    ] {
        let mut case = found();
        case.spec(json!({"podTemplate": checksum("new")})).pod(live).settle();
        case.says("ConfigSynced=False/PodOutdated", "");
    }
}

#[test]
fn in_shadow_mode_nothing_is_touched_and_the_owner_may_recreate_its_pod() {
    let mut case = found();
    assert_eq!(case.pod(owned_by("StatefulSet")).settle(), ["save status"]);
    let status = case.says("Stable=False/ShadowMode", "StatefulSet rp");
    assert_eq!((status.phase, status.node_id), (Phase::Pending, Some(NodeId(1))));
    assert_eq!(case.clone().spec(json!({"decommission": true})).settle(), NOTHING);
    assert_eq!(case.clone().edit(terminating()).settle(), ["event", "remove finalizer"]);

    case.objects.pod = None;
    assert_eq!(case.wait(600).settle(), NOTHING);
    assert!(case.wait(30).settle().contains(&"create pod".into()));

    let mut case = found();
    assert_eq!(case.claim(owned_by("StatefulSet")).settle(), ["save status"]);
    case.says("Stable=False/ShadowMode", "The claim data-rp-1");
}

#[test]
fn what_is_somebody_elses_is_a_conflict() {
    let labels = |labels: Value| json!({"metadata": {"labels": labels}});
    let etcd = json!({"app.kubernetes.io/name": "etcd", names::CLUSTER_LABEL: "rp"});
    for (mut case, words) in [
        (found().pod(labels(json!({names::BROKER_LABEL: "other"}))).clone(), "the Broker other"),
        (found().claim(labels(json!({names::BROKER_LABEL: "other"}))).clone(), "the Broker other"),
        (found().pod(labels(etcd)).clone(), "another cluster"),
        (found().pod(json!({"spec": {"volumes": []}})).clone(), "does not use the claim"),
    ] {
        assert_eq!(case.spec(json!({"decommission": true})).settle(), NOTHING);
        let status = case.says("Ready=False/NameConflict", words);
        assert_eq!((status.phase, status.node_id), (Phase::Stuck, None));
        assert_eq!(case.edit(terminating()).settle(), ["remove finalizer"]);
    }
}

#[test]
fn of_two_brokers_with_one_pod_name_the_holder_or_else_the_older_wins() {
    let other = |name: &str| {
        patched(&Case::new().broker, json!({"metadata": {"name": name}, "status": {"podName": "rp-1"}}))
    };
    let mut case = Case::new();
    case.objects.same_pod_name = vec![Arc::new(other("younger"))];
    assert_eq!(case.settle(), ["add finalizer"]);
    case.says("Stable=False/NameConflict", "The Broker younger");

    case.edit(json!({"status": {"podName": "rp-1"}}));
    assert_eq!(case.clone().settle(), ["create claim", "create pod"]);
    case.objects.same_pod_name = vec![Arc::new(other("an-elder"))];
    assert_eq!(case.settle(), ["save status"]);
    assert_eq!(case.status().pod_name, None);
}

#[test]
fn an_existing_claim_is_never_created() {
    let mut case = Case::new();
    case.spec(json!({"storage": {"existingClaims": [{"name": "old", "volume": "cache"}]}}));
    assert_eq!(case.settle(), ["add finalizer", "save status"]);
    case.says("Stable=False/ClaimMissing", "The existing claim old");
}

/// As [`found`], with a Pod in the shape of the Helm chart's, once it has been adopted.
fn inherited() -> Case {
    let container = json!({"name": "redpanda", "image": "redpanda:1", "lifecycle": {"preStop": {}}});
    let mut case = found();
    case.pod(json!({"metadata": {"labels": {"controller-revision-hash": "1"}}, "spec": {"containers": [container]}}));
    case.settle();
    case.says("Stable=True", "");
    case
}

#[test]
fn maintenance_that_an_adopted_pods_hook_turned_on_ends_once_the_next_pod_answers() {
    for (mut case, expected) in
        [(inherited(), &["LeaveMaintenance 1", "save status"][..]), (Case::stable(), &[])]
    {
        case.node(1).maintenance_status.draining = true;
        assert_eq!(case.settle(), NOTHING);
        case.objects.pod = None;
        assert_eq!(case.settle(), ["create pod"]);
        assert_eq!(case.start(1).settle(), expected);
        assert_eq!(case.settle(), NOTHING);
    }
}

#[test]
fn an_adopted_pod_that_cannot_start_again_asks_for_a_grant() {
    let unmounted =
        json!([{"type": "PodReadyToStartContainers", "status": "False", "lastTransitionTime": START}]);
    for (case, need) in [(inherited(), Some(Need::Broken)), (Case::stable(), None)] {
        let waiting = json!({"waiting": {"reason": "CreateContainerConfigError"}});
        assert_eq!(case.clone().crash().kubelet(waiting, "False").status().needs_grant, need);
        let mut case = case;
        assert_eq!(case.crash().pod(json!({"status": {"conditions": unmounted}})).status().needs_grant, None);
        assert_eq!(case.wait(120).status().needs_grant, need);
    }
}
