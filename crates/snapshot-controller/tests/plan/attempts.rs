use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{Reason, Write, snapshot::PRUNE};
use quorate_snapshot_controller::snapshot::{
    plan::{Step, plan},
    queue::Permit,
};

use crate::*;

pub fn pod(suffix: &str, state: Value) -> Arc<Pod> {
    let container = json!({"name": "agent", "image": "agent:1", "imageID": "", "ready": false, "restartCount": 0, "state": state});
    let metadata = json!({"name": format!("one-0123abcd-{suffix}"), "creationTimestamp": at("12:00:00")});
    Arc::new(parse(json!({"metadata": metadata, "status": {"containerStatuses": [container]}})))
}

fn ended(suffix: &str, report: Value) -> Arc<Pod> {
    pod(suffix, json!({"terminated": {"exitCode": 0, "message": report.to_string()}}))
}

pub fn saved(suffix: &str) -> Arc<Pod> {
    let saved = json!({"size": 9, "checksum": "sha256:00", "member": "db-1", "hasQuorum": true, "revision": 7, "cluster": "c1"});
    ended(suffix, json!({"saved": saved}))
}

pub fn failed(suffix: &str, cause: &str) -> Arc<Pod> {
    ended(suffix, json!({"failed": {"cause": cause, "message": "No"}}))
}

/// One pass, whose status and annotations are stored. Returns the phase and the reason, and any other step.
pub fn pass(snapshot: &mut EtcdSnapshot, pods: &[Arc<Pod>], time: &str) -> (String, Option<Step>) {
    if let Some(Step::Annotate(Write::Update { after, .. })) =
        plan(snapshot, &[], Permit::Granted, None, at(time)).step
    {
        *snapshot = *after;
    }
    let plan = plan(snapshot, pods, Permit::Granted, None, at(time));
    let status = snapshot.status.insert(plan.status);
    (format!("{:?}/{}", status.phase, status.conditions[0].reason), plan.step)
}

#[test]
fn a_pod_is_deleted_only_once_its_outcome_is_stored() {
    let (mut snapshot, pods) = (snapshot(), [saved("1")]);
    assert_eq!(pass(&mut snapshot, &[], "12:00:00"), ("Pending/PodPending".into(), Some(Step::Save(1))));
    // As after a crash that lasted for the Pod's whole life.
    assert_eq!(pass(&mut snapshot, &pods, "13:00:00"), ("Complete/SnapshotTaken".into(), None));
    let complete = snapshot.clone();
    assert_eq!(pass(&mut snapshot, &pods, "13:00:01").1, Some(Step::DeletePod(pods[0].clone())));
    assert_eq!(pass(&mut snapshot, &[], "23:00:00").1, None);
    assert_eq!(snapshot.status, complete.status);
    assert_eq!(complete.status.unwrap().artifact.unwrap().uri, "pvc://backups/db/one-0123abcd.db");
}

#[test]
fn a_retryable_fault_gets_four_attempts_with_delays() {
    let mut snapshot = snapshot();
    for (attempt, time, due) in
        [(1, "12:01:00", "12:01:02"), (2, "12:02:00", "12:02:10"), (3, "12:03:00", "12:03:30")]
    {
        let pods = [failed(&attempt.to_string(), "Unavailable")];
        assert_eq!(pass(&mut snapshot, &pods, time), ("Started/DestinationUnavailable".into(), None));
        assert_eq!(pass(&mut snapshot, &pods, time).1, Some(Step::DeletePod(pods[0].clone())));
        assert_eq!(pass(&mut snapshot, &[], time), ("Started/DestinationUnavailable".into(), None));
        assert_eq!(pass(&mut snapshot, &[], due).1, Some(Step::Save(attempt + 1)));
    }
    assert_eq!(
        pass(&mut snapshot, &[failed("4", "Unavailable")], "12:04:00").0,
        "Failed/DestinationUnavailable"
    );
    assert_eq!(pass(&mut snapshot, &[], "13:00:00").1, None);
}

#[test]
fn a_permanent_fault_fails_at_once() {
    for (cause, reason) in
        [("Refused", "DestinationRefused"), ("Full", "DestinationFull"), ("Exists", "FileExists")]
    {
        assert_eq!(pass(&mut snapshot(), &[failed("1", cause)], "12:00:05").0, format!("Failed/{reason}"));
    }
}

#[test]
fn a_lost_attempt_is_followed_by_one_with_another_file_and_its_late_report_is_ignored() {
    let running = pod("1", json!({"running": {}}));
    let mut stranded = (*running).clone();
    stranded.metadata.deletion_timestamp = Some(parse(json!(at("12:00:06"))));
    let killed = pod("1", json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}}));
    for lost in [vec![], vec![Arc::new(stranded)], vec![killed]] {
        let mut snapshot = snapshot();
        assert_eq!(
            pass(&mut snapshot, std::slice::from_ref(&running), "12:00:05"),
            ("Started/Saving".into(), None)
        );
        assert_eq!(pass(&mut snapshot, &lost, "12:00:06"), ("Started/PodFailing".into(), None));
        assert_eq!(pass(&mut snapshot, &[saved("1")], "12:00:07").0, "Started/PodFailing");
        assert_eq!(pass(&mut snapshot, &[saved("2")], "12:00:09").0, "Complete/SnapshotTaken");
        assert_eq!(snapshot.status.unwrap().artifact.unwrap().uri, "pvc://backups/db/one-0123abcd-2.db");
    }
}

#[test]
fn no_wait_is_silent_or_endless() {
    for reason in ["ErrImagePull", "ImagePullBackOff", "InvalidImageName"] {
        let pods = [pod("1", json!({"waiting": {"reason": reason, "message": "differs each time"}}))];
        let mut stuck = snapshot();
        assert_eq!(pass(&mut stuck, &pods, "12:09:59").0, "Started/PodPending");
        assert_eq!(pass(&mut stuck, &pods, "12:10:00").0, "Failed/PodPending");
        assert!(stuck.status.unwrap().conditions[0].message.ends_with("cannot pull the image agent:1"));
    }

    let missing = Some((Reason::ClusterMissing, "It does not exist"));
    let phase = |failure, time| {
        format!("{:?}", plan(&snapshot(), &[], Permit::Granted, failure, at(time)).status.phase)
    };
    assert_eq!([phase(missing, "12:09:59"), phase(missing, "12:10:00")], ["Pending", "Failed"]);
    // The controller was away, and has yet to try.
    assert_eq!(phase(None, "20:00:00"), "Pending");
}

#[test]
fn a_snapshot_reports_pruning_first_and_outlives_its_file() {
    let mut snapshot = snapshot();
    snapshot.annotations_mut().insert(PRUNE.into(), "true".into());
    pass(&mut snapshot, &[saved("1")], "12:00:00");
    let file = Box::new(snapshot.status.clone().unwrap().artifact.unwrap().location);
    assert_eq!(pass(&mut snapshot, &[], "12:00:00"), ("Pruning/Pruning".into(), None));
    assert_eq!(pass(&mut snapshot, &[], "12:00:00").1, Some(Step::Remove(file)));

    let refused = [failed("prune", "Refused")];
    assert_eq!(pass(&mut snapshot, &refused, "12:01:00"), ("Pruning/DestinationRefused".into(), None));
    assert_eq!(pass(&mut snapshot, &refused, "12:02:00").1, Some(Step::DeletePod(refused[0].clone())));
    assert_eq!(
        pass(&mut snapshot, &[ended("prune", json!("done"))], "12:03:00").1,
        Some(Step::DeleteSnapshot)
    );
}
