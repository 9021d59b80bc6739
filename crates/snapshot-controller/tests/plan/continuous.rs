//! The controller's side of a continuous backup: its status, and its Pod.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::snapshot::RestorableRange as Range;
use quorate_core::{ConditionType, Write, find_condition};
use quorate_snapshot_controller::agent::{Cause, Fault, continuous::BackupReport};
use quorate_snapshot_controller::agent_pod::Surroundings;
use quorate_snapshot_controller::cluster::continuous::{Answer, Heard, Observed, status};
use quorate_snapshot_controller::cluster::pods::{folder, follower_step};
use quorate_snapshot_controller::cluster::status::{Parts, combine};
use quorate_snapshot_controller::snapshot::pod::save;

use crate::{pods::member, *};

fn followed() -> EtcdCluster {
    cluster(json!({"backup": {"continuous": {}, "destination": destination()}}))
}

fn running() -> Arc<Pod> {
    let container = json!({"name": "agent", "image": "", "imageID": "", "ready": true, "restartCount": 0, "state": {"running": {}}});
    Arc::new(parse(
        json!({"metadata": {"name": "db-backup-x"}, "status": {"podIP": "10.0.0.9", "containerStatuses": [container]}}),
    ))
}

/// The agent has just said that it had everything at this point.
fn heard(end: RestorePoint, fault: Option<Cause>) -> Heard {
    let ranges = Some(vec![Range { from: point("01:00:00", 1), to: end }]);
    let report = BackupReport {
        ranges,
        fault: fault.map(|cause| Fault::new(cause, "It fails")),
        ..Default::default()
    };
    Heard { answer: Answer::Report(report), backed_up_at: Some(end.time) }
}

/// Stores the status, and returns `BackedUp` and the end of the last range.
fn pass(cluster: &mut EtcdCluster, heard: &Heard, time: &str) -> (String, Option<RestorePoint>) {
    let (backup, now) = (cluster.spec.backup.clone().unwrap(), at(time));
    let seen = Observed { cluster, agents: &[running()], heard, failure: None, now };
    let continuous =
        Some((status(&seen, &backup, backup.continuous.as_ref().unwrap()), folder(cluster, &backup)));
    let parts = Parts { schedule: None, continuous, verified: None, verification: None, has_pods: true };
    let status = cluster.status.insert(combine(cluster, parts, now).0);
    let condition = find_condition(&status.conditions, ConditionType::BackedUp).unwrap();
    (
        format!("{}/{}", condition.status, condition.reason),
        status.backup.as_ref().unwrap().ranges.last().map(|it| it.to),
    )
}

#[test]
fn status_is_written_once_a_minute_while_it_keeps_up_and_exactly_once_it_does_not() {
    let (mut cluster, current) = (followed(), "True/BackupCurrent".to_owned());
    assert_eq!(pass(&mut cluster, &Heard::default(), "01:00:00"), ("False/BackupStarting".into(), None));
    let first = point("02:00:00", 10);
    assert_eq!(pass(&mut cluster, &heard(first, None), "02:00:01"), (current.clone(), Some(first)));
    let before = cluster.clone();
    pass(&mut cluster, &heard(point("02:00:59", 20), None), "02:01:00");
    assert_eq!(cluster, before);
    let next = point("02:01:00", 21);
    assert_eq!(pass(&mut cluster, &heard(next, None), "02:01:01"), (current.clone(), Some(next)));

    let last = point("02:01:10", 30);
    let down = heard(last, Some(Cause::Unavailable));
    assert_eq!(pass(&mut cluster, &down, "02:01:44"), (current, Some(last)));
    assert_eq!(pass(&mut cluster, &down, "02:01:45").0, "False/DestinationUnavailable");
    assert_eq!(pass(&mut cluster, &heard(last, None), "02:01:45").0, "False/BackupLagging");
    assert_eq!(pass(&mut cluster, &heard(last, Some(Cause::Full)), "02:01:11").0, "False/DestinationFull");
}

#[test]
fn an_agent_that_is_silent_is_not_taken_for_healthy_and_a_new_controller_raises_no_alarm() {
    let (mut cluster, end) = (followed(), point("02:00:00", 10));
    pass(&mut cluster, &heard(end, None), "02:00:01");
    assert_eq!(pass(&mut cluster, &Heard::default(), "02:01:10"), ("True/BackupCurrent".into(), Some(end)));
    assert_eq!(pass(&mut cluster, &Heard::default(), "03:00:00").0, "Unknown/BackupStarting");
    let silent = Heard { answer: Answer::None, backed_up_at: None };
    assert_eq!(pass(&mut cluster, &silent, "02:00:35"), ("False/BackupLagging".into(), Some(end)));
    assert!(
        json!(cluster.status).to_string().contains("does not answer the snapshot controller on port 2382")
    );

    cluster.spec.backup.as_mut().unwrap().destination = parse(json!({"pvc": {"claimName": "other"}}));
    assert_eq!(pass(&mut cluster, &Heard::default(), "02:00:02"), ("False/BackupStarting".into(), None));
}

#[test]
fn status_remembers_how_far_a_backup_had_come_when_its_last_files_go_missing() {
    let (mut cluster, end) = (followed(), point("02:00:00", 10));
    let reached = |cluster: &EtcdCluster| {
        let destination = &cluster.spec.backup.as_ref().unwrap().destination;
        cluster.status.as_ref().unwrap().backup.as_ref().unwrap().reached_in(destination, &cluster.metadata)
    };
    pass(&mut cluster, &heard(end, None), "02:00:01");
    // A new agent sees only the last change, and not the idle time after it.
    assert_eq!(pass(&mut cluster, &heard(point("01:30:00", 10), None), "02:00:02").1, Some(end));
    for _ in 0..2 {
        assert_eq!(
            pass(&mut cluster, &heard(point("01:20:00", 8), None), "02:00:03").0,
            "False/SnapshotInvalid"
        );
        assert_eq!(reached(&cluster), Some(end));
    }
    let mended = point("02:05:00", 10);
    assert_eq!(
        (pass(&mut cluster, &heard(mended, None), "02:05:01").0, reached(&cluster)),
        ("True/BackupCurrent".into(), Some(mended))
    );
}

/// Carries out the next step, and names it.
fn step(cluster: &EtcdCluster, surroundings: &mut Surroundings, time: &str) -> &'static str {
    match follower_step(&agent_flags(), cluster, surroundings, at(time)).unwrap() {
        None => "nothing",
        Some(Write::Create(pod)) => {
            surroundings.followers.insert(0, *pod);
            "create"
        }
        Some(Write::Update { after, .. }) => {
            surroundings.followers[0] = *after;
            "update"
        }
        Some(Write::Delete(_)) => {
            surroundings.followers[0].metadata.deletion_timestamp = parse(json!(at("02:00:10")));
            "delete"
        }
    }
}

#[test]
fn the_agent_is_told_of_new_addresses_and_of_a_pause_and_is_replaced_only_for_a_new_spec() {
    let (mut cluster, mut surroundings) = (followed(), Surroundings::default());
    let settings = |it: &Surroundings| {
        serde_json::from_str::<Value>(&it.followers[0].annotations()["quorate.io/backup-settings"]).unwrap()
    };
    assert_eq!([(); 2].map(|()| step(&cluster, &mut surroundings, "02:00:00")), ["create", "nothing"]);
    assert_eq!(settings(&surroundings)["mayPrune"], true);
    surroundings.members.push(member("db-0", "10.0.0.7", |_| {}));
    cluster.annotations_mut().insert("quorate.io/paused".into(), "true".into());
    assert_eq!(step(&cluster, &mut surroundings, "02:00:00"), "update");
    let told = settings(&surroundings);
    assert_eq!((&told["members"][0]["address"], &told["mayPrune"]), (&json!("10.0.0.7:2379"), &json!(false)));

    cluster.spec.backup.as_mut().unwrap().retention = parse(json!({"age": "1d"}));
    assert_eq!(step(&cluster, &mut surroundings, "02:00:00"), "update");
    cluster.spec.backup.as_mut().unwrap().continuous = parse(json!({"interval": "1s"}));
    // The old Pod never goes, as on a node that is down.
    let steps =
        ["02:00:00", "02:00:09", "02:00:10", "02:00:11"].map(|time| step(&cluster, &mut surroundings, time));
    assert_eq!(steps, ["delete", "nothing", "create", "nothing"]);
}

#[test]
fn a_claim_is_released_for_a_restore_and_otherwise_shared_on_one_node() {
    let (mut cluster, mut surroundings) = (followed(), Surroundings::default());
    step(&cluster, &mut surroundings, "02:00:00");
    surroundings.followers[0].spec.as_mut().unwrap().node_name = Some("node-7".into());
    surroundings.members.push(member("db-0", "10.0.0.7", |_| {}));
    let saving = json!(save(&agent_flags(), &snapshot(), 1, Some(&cluster), &surroundings).unwrap());
    assert!(saving["spec"]["affinity"]["nodeAffinity"].to_string().contains("node-7"));

    // Another cluster's agent has started on another node, and so has the claim.
    let mut neighbour = surroundings.followers[0].clone();
    neighbour.labels_mut().insert("quorate.io/backup".into(), "other".into());
    (neighbour.spec.as_mut().unwrap().node_name, neighbour.status) =
        (Some("node-8".into()), parse(json!({"phase": "Running"})));
    assert_eq!(step(&cluster, &mut surroundings, "02:00:00"), "update");
    assert_eq!(step(&cluster, &mut surroundings, "02:00:00"), "nothing");
    surroundings.followers.push(neighbour);
    let steps = ["02:00:00", "02:00:10", "02:00:10"].map(|time| step(&cluster, &mut surroundings, time));
    assert_eq!(steps, ["delete", "create", "nothing"]);
    assert!(json!(surroundings.followers[0].spec).to_string().contains("node-8"));

    let recovery = json!({"name": "r", "uid": "", "generation": 1, "stage": "Seeding", "mayLose": "", "seed": {"snapshot": destination()}});
    cluster.status.as_mut().unwrap().recovery = parse(recovery);
    assert_eq!(step(&cluster, &mut surroundings, "02:00:00"), "delete");
    assert_eq!(step(&cluster, &mut surroundings, "03:00:00"), "nothing");
}
