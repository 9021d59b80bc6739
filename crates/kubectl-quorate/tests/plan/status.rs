use k8s_openapi::api::core::v1::Pod;
use kubectl_quorate::{
    controllers::{CLUSTER, Controllers, MEMBER, SNAPSHOT},
    status::{
        assess,
        observed::{Kind, Observed},
        render,
        report::{self, Freshness, Health, Report},
    },
    text::Shell,
};
use serde_json::{Value, json};

use crate::{
    controllers::{hidden, install},
    fixture::{at, backed_up, cluster, decode, lost, pod, snapshot},
};

fn observed(controllers: Controllers, clusters: &[Value]) -> Observed {
    let mut observed = Observed { controllers, ..Observed::default() };
    clusters.iter().for_each(|it| observed.insert(Kind::Cluster(0), &decode(it.clone())));
    observed
}

fn assessed(observed: &Observed) -> Report {
    assess::report(observed, &Shell::new([("context", "prod")]))
}

fn one(object: Value) -> report::Cluster {
    assessed(&observed(install(&[]), &[object])).clusters.remove(0)
}

#[test]
fn a_cluster_is_shown_in_detail_with_its_own_last_snapshot() {
    let mut observed = observed(install(&[]), &[cluster(&[])]);
    for (name, second, id) in [("old", 100, "c1"), ("last", 400, "c1"), ("predecessors", 500, "c0")] {
        observed.insert(Kind::Snapshot, &decode(snapshot(name, second, id)));
    }
    let report = assessed(&observed);
    let expected = "\
EtcdCluster:    ns/db
Health:         Healthy (QuorumHealthy)
Serving:        3 of 3
Version:        3.6.4
Database:       100 MiB of 400 MiB (25%), 50 MiB in use
Volume:         300 MiB of 900 MiB
Last snapshot:  last, 10m ago, revision 400, at pvc://backups/last
Step:           none

MEMBER   ID   ROLE       SERVING   VERSION
db-0     a0   follower   yes       3.6.4
db-1     a1   leader     yes       3.6.4
db-2     a2   follower   yes       3.6.4";
    assert_eq!(render::details(&report, at(1000)), expected);

    let mut public = json!(report);
    public["clusters"][0]["members"].as_array_mut().unwrap().truncate(1);
    let shape = json!({"warnings": [], "clusters": [{
        "kind": "EtcdCluster", "namespace": "ns", "name": "db",
        "health": "Healthy", "reportedHealth": "Healthy", "freshness": "Current", "reason": "QuorumHealthy",
        "paused": false, "externallyManaged": false, "serving": 3, "wanted": 3, "version": "3.6.4",
        "members": [{"name": "db-0", "id": "a0", "role": "follower", "serving": true, "version": "3.6.4", "message": null}],
        "database": {"sizeBytes": 104_857_600, "inUseBytes": 52_428_800, "quotaBytes": 419_430_400},
        "volume": {"usedBytes": 314_572_800, "capacityBytes": 943_718_400, "measured": true},
        "lastSnapshot": {
            "name": "last", "time": "1970-01-01T00:06:40Z", "uri": "pvc://backups/last", "revision": 400,
            "sizeBytes": 2048, "withoutQuorum": false,
        },
        "continuousBackup": null, "step": null, "problems": [], "notes": [],
    }]});
    assert_eq!(public, shape);
}

#[test]
fn what_may_be_out_of_date_is_never_healthy() {
    let verdict = |observed: &Observed| {
        let Report { clusters, warnings } = assessed(observed);
        assert!(!render::fleet(&assessed(observed), false, at(0)).contains(" Healthy "));
        (
            clusters[0].health,
            clusters[0].freshness,
            warnings.into_iter().map(|it| it.reason).collect::<String>(),
        )
    };
    let under = |controllers| verdict(&observed(controllers, &[cluster(&[])]));
    assert_eq!(under(install(&[CLUSTER])), (Health::Stale, Freshness::Stale, "ControllerDown".into()));
    assert_eq!(under(install(&[MEMBER])), (Health::Warning, Freshness::Current, "ControllerDown".into()));
    assert_eq!(under(hidden()), (Health::Unverified, Freshness::Unverified, "ControllerUnverified".into()));
    assert_eq!(under(Controllers::default()).0, Health::Stale);

    let mut edited = cluster(&[]);
    edited["metadata"]["generation"] = 3.into();
    assert_eq!(verdict(&observed(install(&[]), &[edited])), (Health::Stale, Freshness::Stale, String::new()));
    let cut_off = Observed { outage: Some("no answer".into()), ..observed(install(&[]), &[cluster(&[])]) };
    assert_eq!(verdict(&cut_off), (Health::Stale, Freshness::Stale, "Disconnected".into()));
    assert_eq!(verdict(&observed(hidden(), &[lost("QuorumLost", "Survivor")])).0, Health::Down);
}

#[test]
fn the_snapshot_controller_matters_only_to_clusters_with_a_schedule() {
    let mut scheduled = cluster(&[]);
    scheduled["spec"]["backup"] = json!({"schedule": "@daily", "destination": {"pvc": {"claimName": "b"}}});
    let health = |object| assessed(&observed(install(&[SNAPSHOT]), &[object])).clusters[0].health;
    assert_eq!([cluster(&[]), scheduled].map(health), [Health::Healthy, Health::Warning]);
}

#[test]
fn each_state_has_its_health_and_each_problem_a_command() {
    let starting =
        ["Available=False/Bootstrapping", "Progressing=True/Bootstrapping", "Ready=False/Bootstrapping"];
    for (conditions, health, command) in [
        (&starting[..], Health::Progressing, None),
        (&[starting[0], starting[1], starting[2], "Degraded=True/Bootstrapping"], Health::Progressing, None),
        (&["Secured=False/Plaintext", "FaultTolerant=False/SingleNode"], Health::Healthy, None),
        (&["Degraded=True/OutOfMemory"], Health::Degraded, Some("edit etcdcluster db")),
        (&["SpaceAvailable=False/DiskFull"], Health::Warning, Some("edit etcdcluster db")),
        (&["Available=False/Dormant", "Ready=False/Dormant"], Health::Dormant, None),
        (&["Progressing=False/Paused"], Health::Warning, Some("annotate etcdcluster db quorate.io/paused-")),
        (&["BackedUp=False/SnapshotOverdue"], Health::Warning, Some("quorate snapshot db")),
        (&["Secured=True/CertificateExpiring"], Health::Warning, Some("get secrets")),
        (&["Ready=False/VersionMismatch"], Health::Warning, Some("edit etcdcluster db")),
        (&["Available=False/NoSpace", "Degraded=True/NoSpace"], Health::Down, Some("edit etcdcluster db")),
        (&["Available=Unknown/Unreachable"], Health::Unknown, Some("get networkpolicies")),
        (&["Degraded=True/OfALaterRelease"], Health::Degraded, Some("describe etcdcluster db")),
    ] {
        let shown = one(cluster(conditions));
        let last = shown.problems.first().map(|it| it.next.last().unwrap().command.clone());
        let command = command.map(|it| format!("kubectl {it} -n ns --context=prod"));
        assert_eq!((shown.health, last), (health, command), "{conditions:?}");
    }
}

#[test]
fn replacing_is_suggested_only_for_a_member_that_is_not_down_on_purpose() {
    let mut object = cluster(&["Degraded=True/MembersUnhealthy"]);
    object["status"]["members"][2]["serving"] = false.into();
    let last = |object| advice(object, Some(vec![pod("db-2")])).pop().unwrap();
    assert_eq!(last(object.clone()), "kubectl quorate replace db db-2");
    object["status"]["step"] = json!({"reason": "Rolling", "member": "db-2", "since": at(0)});
    assert!(last(object).starts_with("kubectl logs db-2 -c etcd "));
}

/// The commands for a cluster's problems, given the Pods that were listed.
fn advice(object: Value, pods: Option<Vec<Pod>>) -> Vec<String> {
    let mut observed = observed(install(&[]), &[object]);
    observed.pods.extend(pods.map(|pods| (("ns".into(), "db".into(), 0), pods)));
    let next = assessed(&observed).clusters.remove(0).problems.into_iter().flat_map(|it| it.next);
    next.map(|it| it.command.replace(" -n ns --context=prod", "")).collect()
}

#[test]
fn commands_name_only_pods_and_containers_that_exist() {
    let mut object = cluster(&["Progressing=False/DeadlineExceeded"]);
    object["status"]["members"][2]["serving"] = false.into();
    let advice = |pods| advice(object.clone(), pods);
    let parts = format!("kubectl get pods,pvc -l {}", quorate_core::names::selector_string("db"));
    assert_eq!(advice(None), [parts.as_str()]);
    assert_eq!(advice(Some(vec![pod("db-0")])), [parts.as_str(), "kubectl describe etcdcluster db"]);

    let mut adopted = json!(pod("db-2"));
    adopted["metadata"]["name"] = "old-2".into();
    adopted["metadata"]["annotations"][quorate_core::names::ADOPTED] = "store".into();
    let container = |name: &str, state: Value| json!({"name": name, "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let with = |store: Value, other: Value| {
        let mut pod = adopted.clone();
        pod["status"]["containerStatuses"] = json!([container("other", other), container("store", store)]);
        advice(Some(vec![decode(pod)]))
    };
    let (running, waiting, describe) =
        (json!({"running": {}}), json!({"waiting": {}}), "kubectl describe pod old-2");
    assert_eq!(with(running.clone(), running), [describe, "kubectl logs old-2 -c store --tail=50"]);
    assert_eq!(with(waiting.clone(), waiting), [describe]);
}

#[test]
fn in_an_outage_the_member_to_inspect_is_one_that_does_not_run() {
    let mut object = cluster(&["Progressing=False/DeadlineExceeded"]);
    (0..3).for_each(|serial| object["status"]["members"][serial]["serving"] = false.into());
    let pending = Pod { status: None, ..pod("db-1") };
    assert_eq!(advice(object, Some(vec![pod("db-0"), pending])), ["kubectl describe pod db-1"]);
}

#[test]
fn a_host_that_has_left_the_spec_is_not_to_be_exported() {
    let mut object = cluster(&["Degraded=True/MembersUnhealthy"]);
    object["status"]["members"] = json!([{"name": "db-10.0.0.1"}]);
    for (host, command) in [
        ("10.0.0.1", "kubectl quorate export db --member 10.0.0.1 --root /"),
        ("10.0.0.2", "kubectl describe etcdcluster db"),
    ] {
        object["spec"]["externallyManagedMemberAddresses"] = json!([host]);
        assert_eq!(advice(object.clone(), None), [command]);
    }
}

#[test]
fn an_outage_is_one_problem_and_a_full_disk_is_never_answered_with_a_recovery() {
    let with = |condition: &str| {
        let mut object = lost("QuorumLost", "Survivor");
        let (type_, reason) = condition.split_once('/').unwrap();
        let conditions = object["status"]["conditions"].as_array_mut().unwrap();
        conditions.retain(|it| it["type"] != type_);
        conditions.push(json!({"type": type_, "status": "False", "reason": reason, "message": "", "lastTransitionTime": at(0)}));
        object
    };
    let shown = one(with("Progressing/QuorumLost"));
    assert_eq!((shown.health, shown.problems.len()), (Health::Down, 1));
    assert_eq!(advice(with("Progressing/QuorumLost"), None).pop().unwrap(), "kubectl quorate recover db");
    let full = advice(with("SpaceAvailable/DiskFull"), None);
    assert!(
        full.iter().all(|it| !it.contains("recover")) && full.contains(&"kubectl edit etcdcluster db".into())
    );
}

#[test]
fn plain_http_is_noted_with_the_next_step_towards_tls() {
    let mut object = cluster(&["Secured=False/Plaintext: It is open"]);
    let shown = |object: &Value| {
        render::details(&assessed(&observed(install(&[]), std::slice::from_ref(object))), at(0))
    };
    assert!(shown(&object).contains("NOTE: Plaintext\n  It is open\n  To move to TLS"), "{}", shown(&object));
    object["spec"]["tls"] = json!({"client": {"allowPlaintext": true}});
    assert!(shown(&object).contains("remove spec.tls.client.allowPlaintext"));
}

#[test]
fn a_later_snapshot_with_older_data_is_not_the_last() {
    for (revision, last) in [(50, "good"), (150, "alone")] {
        let (mut observed, mut alone) =
            (observed(install(&[]), &[cluster(&[])]), snapshot("alone", 200, "c1"));
        alone["status"]["artifact"]["withoutQuorum"] = true.into();
        alone["status"]["artifact"]["revision"] = revision.into();
        [snapshot("good", 100, "c1"), alone]
            .into_iter()
            .for_each(|it| observed.insert(Kind::Snapshot, &decode(it)));
        assert_eq!(assessed(&observed).clusters[0].last_snapshot.as_ref().unwrap().name, last);
    }
}

#[test]
fn the_fleet_has_both_kinds_and_what_is_wrong_below_it() {
    let named = |name: &str, mut object: Value| {
        object["metadata"]["name"] = name.into();
        object
    };
    let mut odd = named("odd", cluster(&[]));
    odd["spec"]["replicas"] = "many".into();
    let mut observed =
        observed(install(&[]), &[cluster(&[]), odd, named("sunk", lost("AllMembersLost", "Volumes"))]);
    let mut brokers = named("log", cluster(&[]));
    brokers["kind"] = "BrokerCluster".into();
    brokers["status"]["readyBrokers"] = 3.into();
    observed.insert(Kind::Cluster(1), &decode(brokers));
    let expected = r#"NAMESPACE   NAME   KIND            HEALTH    SERVING   VERSION   QUOTA   SNAPSHOT   STEP   REASON
ns          db     EtcdCluster     Healthy   3/3       3.6.4     25%     -          -      QuorumHealthy
ns          log    BrokerCluster   Healthy   3/3       3.6.4     -       -          -      QuorumHealthy
ns          odd    EtcdCluster     Unknown   0/0       -         -       -          -      InvalidObject
ns          sunk   EtcdCluster     Down      0/3       3.6.4     25%     -          -      AllMembersLost

ns/sunk: AllMembersLost
  It is down.
  See what survived and what may be lost, and then decide:
    kubectl quorate recover sunk -n ns --context=prod

ns/odd: InvalidObject
  This plugin cannot decode it, and may be older than its CRD: invalid type: string "many", expected u8
  See the object:
    kubectl get -o yaml etcdcluster odd -n ns --context=prod

1 Down, 1 Unknown, 2 Healthy"#;
    assert_eq!(render::fleet(&assessed(&observed), true, at(0)), expected);
}

#[test]
fn a_continuous_backup_shows_what_can_be_restored() {
    let report = assessed(&observed(install(&[]), &[backed_up(cluster(&[]))]));
    let expected = "\
Backup:         pvc://backups/ns_db_0123abcd
Restorable:     from 1970-01-01T00:01:40Z (revision 10) to 1970-01-01T00:03:20Z (revision 20)
                from 1970-01-01T00:05:00Z (revision 30) to 1970-01-01T00:15:00Z (revision 90)
";
    let (details, fleet) = (render::details(&report, at(930)), render::fleet(&report, false, at(930)));
    assert!(details.contains(expected), "{details}");
    assert!(fleet.contains("BACKUP") && fleet.contains(" 30s "), "{fleet}");
    assert_eq!(json!(report)["clusters"][0]["continuousBackup"]["ranges"][1]["to"]["revision"], 90);
}

#[test]
fn a_backups_problems_have_their_own_advice() {
    for fine in
        ["BackedUp=True/BackupCurrent", "BackupVerified=True/Verified", "BackupVerified=False/NotVerifiedYet"]
    {
        assert_eq!(one(backed_up(cluster(&[fine]))).health, Health::Healthy, "{fine}");
    }
    for (condition, command) in [
        ("BackedUp=False/BackupLagging", "logs -l quorate.io/backup=db"),
        ("BackedUp=False/BackupStarting", "describe pods -l quorate.io/backup=db"),
        ("BackedUp=False/PodPending", "describe pods -l quorate.io/backup=db"),
        ("BackedUp=False/DestinationRefused", "edit etcdcluster db"),
        ("BackupVerified=False/SnapshotInvalid", "quorate backups db"),
    ] {
        let shown = one(backed_up(cluster(&[condition])));
        assert_eq!(shown.health, Health::Warning, "{condition}");
        assert!(shown.problems[0].next.iter().any(|it| it.command.contains(command)), "{:?}", shown.problems);
    }
    let both = cluster(&["Degraded=True/PodFailing: a member's", "BackedUp=False/PodFailing: the backup's"]);
    assert_eq!(one(backed_up(both)).problems.len(), 2);
}
