use quorate_migrate::{
    Journal, Store, Subject,
    etcd::{Present, plan_reversal},
};

use super::*;

#[test]
fn the_snapshot_comes_first_and_the_cluster_is_unpaused_last() {
    let plan = Rig::new().accepted();
    let order = [
        "snapshot from db-1",
        "EtcdCluster db, paused",
        "Create EtcdMember db-2",
        "Delete StatefulSet",
        "own Pod db-0",
        "stays gone",
        "Unpause",
        "Verify",
    ];
    assert!(order.map(|words| position(&plan.steps, words)).is_sorted());
    assert_eq!(position(&plan.steps, "snapshot"), 0);
    let unsaved = Rig::new().with(|rig| rig.options.skip_backup = true).accepted();
    assert_eq!(unsaved.steps[..], plan.steps[1..]);
    assert!(
        Rig::new()
            .created("EtcdMember")
            .iter()
            .all(|it| it["metadata"]["ownerReferences"][0]["name"] == "db")
    );
}

#[test]
fn no_label_that_a_service_selects_by_changes_before_that_service_does() {
    let rig = Rig::new().each_pod(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] = "kv".into());
    let plan = rig
        .with(|rig| rig.services[1]["spec"]["selector"] = json!({"app.kubernetes.io/name": "kv"}))
        .accepted();
    let patch = |words| json!(plan.steps[position(&plan.steps, words)])["patch"].clone();
    assert_eq!(patch("Mark Pod db-0")["metadata"]["labels"].get("app.kubernetes.io/name"), None);
    assert_eq!(
        patch("Adapt Service db")["spec"]["selector"],
        json!({"app.kubernetes.io/name": null, "quorate.io/cluster": "db"})
    );
    assert!(
        ["Mark Pod db-2", "Delete StatefulSet", "Adapt Service db", "Label Pod db-0"]
            .map(|words| position(&plan.steps, words))
            .is_sorted()
    );
}

#[test]
fn a_new_member_is_not_given_the_claim_that_a_scale_down_left() {
    let next = |rig: Rig| {
        let plan = rig.accepted();
        json!(plan.steps[position(&plan.steps, "the cluster's ID")])["patch"]["nextSerial"].clone()
    };
    let left = Rig::new()
        .with(|rig| rig.neighbours = Some(vec![Ref::new("v1", "PersistentVolumeClaim", "data-db-4")]));
    assert_eq!([next(Rig::new()), next(left)], [3, 5]);
}

#[test]
fn only_the_clusters_own_budget_is_deleted() {
    let budget = |name, pods| {
        let status =
            json!({"expectedPods": pods, "currentHealthy": 0, "desiredHealthy": 0, "disruptionsAllowed": 0});
        json!({"metadata": {"name": name}, "status": status})
    };
    let plan =
        Rig::new().with(|rig| rig.budgets = vec![budget("own", 3), budget("everything", 40)]).accepted();
    position(&plan.steps, "Delete PodDisruptionBudget own");
    assert!(!plan.steps.iter().any(|step| step.title.contains("everything")));
    assert!(plan.notes.iter().any(|note| note.contains("everything")));
}

#[test]
fn a_rollback_is_refused_once_quorate_has_begun_to_change_things() {
    let plan = Rig::new().accepted();
    let journal = Journal::new(Subject::StatefulSet("db".into()), Store::Etcd, plan.clone(), None);
    let refusals = |replicas: u8, status: Value, pod: Value| {
        let cluster = typed(&json!({"metadata": {}, "spec": {"replicas": replicas}, "status": status}));
        let objects = vec![
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "db-0", "annotations": pod}}),
        ];
        let present = Present { cluster: Some(cluster), objects, ..Present::default() };
        plan_reversal(&journal, &present)
            .unwrap()
            .refusals
            .into_iter()
            .map(|it| it.reason)
            .collect::<Vec<_>>()
    };
    let adopted = || json!({"quorate.io/revision": "r", "quorate.io/adopted": "etcd"});
    assert_eq!(refusals(3, json!({}), adopted()), [""; 0]);
    assert_eq!(refusals(3, json!({}), json!({})), [""; 0], "the StatefulSet itself made this Pod again");
    assert_eq!(refusals(3, json!({}), json!({"quorate.io/revision": "r"})), ["PodsReplaced"]);
    assert_eq!(refusals(5, json!({}), adopted()), ["MidRollout"]);
    assert_eq!(
        refusals(3, json!({"disruption": {"member": "db-1", "kind": "Restart"}}), adopted()),
        ["MidRollout"]
    );
    assert_eq!(
        refusals(3, json!({"members": [{"name": "db-3", "id": "ff"}]}), adopted()),
        ["MembershipChanged"]
    );
}

#[test]
fn a_rollback_goes_by_the_tls_that_is_in_force() {
    let journal = Journal::new(Subject::StatefulSet("db".into()), Store::Etcd, Rig::new().accepted(), None);
    let is_refused = |(client, by_default): (Value, bool)| {
        let mut defaults = json!(quorate_core::template::defaults());
        defaults["clientTLS"] = by_default.into();
        let spec = json!({"replicas": 3, "tls": {"client": client}});
        let cluster = typed(&json!({"metadata": {}, "spec": spec, "status": {"defaults": defaults}}));
        let present = Present { cluster: Some(cluster), ..Present::default() };
        let refusals = plan_reversal(&journal, &present).unwrap().refusals;
        refusals.iter().any(|it| it.problem.contains("spec.tls.client"))
    };
    let kept = [(json!({"plaintext": {}}), false), (Value::Null, false)];
    let changed =
        [(json!({"managed": {}}), false), (json!({"allowPlaintext": true}), false), (Value::Null, true)];
    assert_eq!((kept.map(is_refused), changed.map(is_refused)), ([false; 2], [true; 3]));
}

/// Journals in the field look like this, so it must stay readable as it is.
#[test]
fn the_first_format_of_the_journal_is_read_and_a_later_one_refused() {
    let object = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "u"});
    let steps = json!([
        {"title": "", "action": "create", "manifest": {}},
        {"title": "", "action": "patch", "object": object, "patch": {}, "optional": false},
        {"title": "", "action": "patchStatus", "object": object, "patch": {}},
        {"title": "", "action": "own", "object": object, "remove": [], "add": [], "optional": true},
        {"title": "", "action": "orphan", "object": object},
        {"title": "", "action": "staysGone", "object": object},
        {"title": "", "action": "awaitCondition", "object": object, "condition": "Ready"},
        {"title": "", "action": "awaitField", "object": object, "pointer": "/a", "value": null},
        {"title": "", "action": "task", "task": {}},
        {"title": "", "action": "verify"},
    ]);
    let read = |version: u8| {
        let journal = json!({
            "version": version, "subject": {"kind": "StatefulSet", "name": "db"}, "store": "etcd", "phase": "Applying",
            "plan": {"steps": steps}, "done": [{"at": "2030-01-01T00:00:00Z"}],
        });
        let data = json!({"journal.json": k8s_openapi::ByteString(journal.to_string().into())});
        Journal::decode(&typed(
            &json!({"metadata": {"name": "j"}, "type": "quorate.io/migration", "data": data}),
        ))
    };
    assert_eq!(json!(read(1).unwrap().plan.steps), steps);
    assert!(read(2).unwrap_err().to_string().contains("has format 2"));
}

#[test]
fn what_the_pods_need_is_freed_from_whatever_owns_the_stateful_set() {
    let owner = |kind, uid| json!([{"apiVersion": "example.com/v1", "kind": kind, "name": "x", "uid": uid}]);
    let rig = Rig::new().mounting("ConfigMap", "state", &[]).mounting("Secret", "synced", &[]).with(|rig| {
        rig.set["metadata"]["ownerReferences"] = owner("Database", "1");
        rig.stored[0]["metadata"]["ownerReferences"] = owner("Database", "1");
        rig.stored[1]["metadata"]["ownerReferences"] = owner("ExternalSecret", "2");
    });
    let freed: Vec<_> =
        rig.accepted().steps.into_iter().map(|step| step.title).filter(|it| it.starts_with("Free")).collect();
    assert_eq!(freed, ["Free ConfigMap state from its old owner"]);
}

#[test]
fn a_pod_that_is_lost_once_nothing_remakes_it_does_not_hold_up_the_unpausing() {
    let plan = Rig::new()
        .each_pod(|pod| pod["metadata"]["labels"]["app.kubernetes.io/name"] = "kv".into())
        .accepted();
    let between = &plan.steps[position(&plan.steps, "Delete StatefulSet")..position(&plan.steps, "Unpause")];
    let optional: Vec<_> = between.iter().filter_map(|step| json!(step)["optional"].as_bool()).collect();
    assert_eq!(optional, [true; 8]);
}

#[test]
fn the_operator_must_stay_stopped_until_the_source_has_gone() {
    let awaited = |rig: &Rig, words: &str| {
        let plan = rig.accepted();
        let taken = position(&plan.steps, words);
        let mut journal = Journal::new(Subject::StatefulSet("db".into()), Store::Etcd, plan, None);
        journal.done = vec![typed(&json!({"at": "2030-01-01T00:00:00Z"})); taken];
        quorate_migrate::operator::rival(&journal).map(|owner| owner.name)
    };
    let owner =
        json!([{"apiVersion": "etcd.aenix.io/v1alpha1", "kind": "EtcdCluster", "name": "x", "uid": "1"}]);
    let owned = Rig::new().with(|rig| rig.set["metadata"]["ownerReferences"] = owner);
    assert_eq!(awaited(&owned, "Delete StatefulSet").as_deref(), Some("x"));
    assert_eq!([awaited(&owned, "Unpause"), awaited(&Rig::new(), "Delete StatefulSet")], [None, None]);
}

#[test]
fn a_rollback_withdraws_the_request_from_a_stateful_set_that_is_still_there() {
    let rig =
        Rig::new().with(|rig| rig.set["metadata"]["annotations"] = json!({"quorate.io/migrate": "true"}));
    let journal = Journal::new(Subject::StatefulSet("db".into()), Store::Etcd, rig.accepted(), None);
    let steps = plan_reversal(&journal, &Present::default()).unwrap().steps;
    let withdrawal = json!({"metadata": {"annotations": {"quorate.io/migrate": null}}});
    assert!(steps.iter().any(|step| json!(step)["patch"] == withdrawal));
}

#[test]
fn a_service_that_takes_unready_pods_is_narrowed_so_that_no_snapshot_joins_it() {
    let spec =
        json!({"selector": {"app": "db"}, "publishNotReadyAddresses": true, "ports": [{"port": 2379}]});
    let plan = Rig::new()
        .with(|rig| rig.services.push(json!({"metadata": {"name": "more"}, "spec": spec})))
        .accepted();
    let patch = json!(plan.steps[position(&plan.steps, "Adapt Service more")])["patch"].clone();
    assert_eq!(patch["spec"]["selector"]["quorate.io/voter"], "true");
}
