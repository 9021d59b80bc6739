use quorate_migrate::facts::competing_owner;

use super::*;

#[test]
fn the_snapshot_comes_first_and_the_cluster_is_unpaused_last() {
    let plan = Fixture::new().accepted();
    let order = [
        "snapshot from db-1",
        "EtcdCluster db, paused",
        "Create EtcdMember db-2",
        "Delete StatefulSet",
        "owner of Pod db-0",
        "is not recreated",
        "Unpause",
        "Verify",
    ];
    assert!(order.map(|words| position(&plan.steps, words)).is_sorted());
    assert_eq!(position(&plan.steps, "snapshot"), 0);
    let unsaved = Fixture::new().with(|fixture| fixture.options.skip_backup = true).accepted();
    assert_eq!(unsaved.steps[..], plan.steps[1..]);
    assert!(
        Fixture::new()
            .created("EtcdMember")
            .iter()
            .all(|it| it["metadata"]["ownerReferences"][0]["name"] == "db")
    );
}

#[test]
fn selectors_are_updated_before_the_labels_that_they_match() {
    let fixture =
        Fixture::new().each_pod(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] = "kv".into());
    let plan = fixture
        .with(|fixture| fixture.services[1]["spec"]["selector"] = json!({"app.kubernetes.io/name": "kv"}))
        .accepted();
    let patch = |words| json!(plan.steps[position(&plan.steps, words)])["patch"].clone();
    assert_eq!(patch("Mark Pod db-0")["metadata"]["labels"].get("app.kubernetes.io/name"), None);
    assert_eq!(
        patch("Update Service db")["spec"]["selector"],
        json!({"app.kubernetes.io/name": null, "quorate.io/cluster": "db"})
    );
    assert!(
        ["Mark Pod db-2", "Delete StatefulSet", "Update Service db", "Label Pod db-0"]
            .map(|words| position(&plan.steps, words))
            .is_sorted()
    );
}

#[test]
fn a_new_member_is_not_given_the_claim_that_a_scale_down_left() {
    let next = |fixture: Fixture| {
        let plan = fixture.accepted();
        json!(plan.steps[position(&plan.steps, "the cluster's ID")])["patch"]["nextSerial"].clone()
    };
    let left = Fixture::new()
        .with(|fixture| fixture.existing = Some(vec![Ref::new("v1", "PersistentVolumeClaim", "data-db-4")]));
    assert_eq!([next(Fixture::new()), next(left)], [3, 5]);
}

#[test]
fn only_the_clusters_own_budget_is_deleted() {
    let budget = |name, pods| {
        let status =
            json!({"expectedPods": pods, "currentHealthy": 0, "desiredHealthy": 0, "disruptionsAllowed": 0});
        json!({"metadata": {"name": name}, "status": status})
    };
    let plan = Fixture::new()
        .with(|fixture| fixture.budgets = vec![budget("own", 3), budget("everything", 40)])
        .accepted();
    position(&plan.steps, "Delete PodDisruptionBudget own");
    assert!(!plan.steps.iter().any(|step| step.title.contains("everything")));
    assert!(plan.notes.iter().any(|note| note.contains("everything")));
}

#[test]
fn mounted_objects_are_detached_from_the_statefulsets_owner() {
    let owner = |kind, uid| json!([{"apiVersion": "example.com/v1", "kind": kind, "name": "x", "uid": uid}]);
    let fixture =
        Fixture::new().mount("ConfigMap", "state", &[]).mount("Secret", "synced", &[]).with(|fixture| {
            fixture.set["metadata"]["ownerReferences"] = owner("Database", "1");
            fixture.stored[0]["metadata"]["ownerReferences"] = owner("Database", "1");
            fixture.stored[1]["metadata"]["ownerReferences"] = owner("ExternalSecret", "2");
        });
    let freed: Vec<_> = fixture
        .accepted()
        .steps
        .into_iter()
        .map(|step| step.title)
        .filter(|it| it.starts_with("Remove the old owner"))
        .collect();
    assert_eq!(freed, ["Remove the old owner from ConfigMap state"]);
}

#[test]
fn a_pod_lost_after_the_statefulset_is_deleted_does_not_block_unpausing() {
    let plan = Fixture::new()
        .each_pod(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] = "kv".into())
        .accepted();
    let between = &plan.steps[position(&plan.steps, "Delete StatefulSet")..position(&plan.steps, "Unpause")];
    let optional: Vec<_> = between.iter().filter_map(|step| json!(step)["optional"].as_bool()).collect();
    assert_eq!(optional, [true; 8]);
}

#[test]
fn the_operator_must_stay_stopped_until_the_source_has_gone() {
    let awaited = |fixture: &Fixture, words: &str| {
        let plan = fixture.accepted();
        let taken = position(&plan.steps, words);
        let mut journal = Journal::new(Subject::StatefulSet("db".into()), Store::Etcd, plan, None);
        journal.done = vec![typed(&json!({"at": "2030-01-01T00:00:00Z"})); taken];
        competing_owner(&journal).map(|owner| owner.name)
    };
    let owner =
        json!([{"apiVersion": "etcd.aenix.io/v1alpha1", "kind": "EtcdCluster", "name": "x", "uid": "1"}]);
    let owned = Fixture::new().with(|fixture| fixture.set["metadata"]["ownerReferences"] = owner);
    assert_eq!(awaited(&owned, "Delete StatefulSet").as_deref(), Some("x"));
    assert_eq!([awaited(&owned, "Unpause"), awaited(&Fixture::new(), "Delete StatefulSet")], [None, None]);
}

#[test]
fn a_service_that_takes_unready_pods_is_narrowed_so_that_no_snapshot_joins_it() {
    let spec =
        json!({"selector": {"app": "db"}, "publishNotReadyAddresses": true, "ports": [{"port": 2379}]});
    let plan = Fixture::new()
        .with(|fixture| fixture.services.push(json!({"metadata": {"name": "more"}, "spec": spec})))
        .accepted();
    let patch = json!(plan.steps[position(&plan.steps, "Update Service more")])["patch"].clone();
    assert_eq!(patch["spec"]["selector"]["quorate.io/voter"], "true");
}
