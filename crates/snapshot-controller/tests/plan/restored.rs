use kube::ResourceExt;
use quorate_core::snapshot::PRUNE;
use quorate_snapshot_controller::snapshot::{
    plan::{Step, plan},
    queue::Permit,
};

use crate::{
    attempts::{failed, pass, saved},
    *,
};

fn complete() -> EtcdSnapshot {
    let mut snapshot = snapshot();
    pass(&mut snapshot, &[saved("1")], "12:00:05");
    pass(&mut snapshot, &[], "12:00:06");
    snapshot
}

/// Returns the message, once it has failed for good with no Pod.
fn refused(mut copy: EtcdSnapshot) -> String {
    for _ in 0..3 {
        let (state, step) = pass(&mut copy, &[], "20:00:00");
        assert_eq!((state.as_str(), step), ("Failed/ResultMissing", None));
    }
    assert!(record::is_restored(&copy));
    copy.status.unwrap().conditions.remove(0).message
}

#[test]
fn the_record_is_stored_before_the_first_pod() {
    let step = plan(&request(), &[], Permit::Granted, None, at("12:00:00")).step;
    assert!(matches!(step, Some(Step::Annotate(_))), "{step:?}");
}

#[test]
fn it_gets_the_originals_status_however_often_it_is_restored() {
    let mut broken = snapshot();
    pass(&mut broken, &[failed("1", "Full")], "12:00:05");
    pass(&mut broken, &[], "12:00:06");
    // The first release kept no record.
    let mut old = complete();
    old.annotations_mut().clear();
    pass(&mut old, &[], "13:00:00");
    for original in [complete(), broken, old] {
        let mut copy = original.clone();
        for _ in 0..2 {
            copy = restore(&copy);
            (0..2).for_each(|_| assert_eq!(pass(&mut copy, &[], "20:00:00").1, None));
            assert_eq!((&copy.status, copy.annotations()), (&original.status, original.annotations()));
        }
    }
}

/// Existing backups contain this, so it must stay readable as it is.
#[test]
fn the_stored_format_is_read() {
    let mut copy = restore(&request());
    let record = r#"{"name":"one","uid":"0123abcd-ef","namespace":"ns","status":{"phase":"Complete","artifact":{
        "uri":"pvc://backups/db/one-0123abcd-2.db","sizeBytes":9,"checksum":"sha256:00","revision":7,
        "location":{"pvc":{"claimName":"backups","subPath":"db/one-0123abcd-2.db"}}}}}"#;
    copy.annotations_mut().insert("quorate.io/snapshot-record".into(), record.into());
    assert!(record::is_restored(&copy) && record::may_remove_file(&copy));
    assert_eq!(record::result(&copy).unwrap().artifact.unwrap().revision, 7);
}

#[test]
fn without_a_result_it_fails_and_says_where_the_file_would_be() {
    assert!(refused(restore(&snapshot())).ends_with("its file is pvc://backups/db/one-0123abcd*.db"));

    // Velero can restore status too.
    let mut started = restore(&snapshot());
    started.status = parse(json!({"phase": "Started", "attempt": 1}));
    assert!(refused(started).contains("before it had ended"));

    let mut unrecorded = restore(&request());
    unrecorded.labels_mut().insert("velero.io/restore-name".into(), "drill".into());
    assert!(refused(unrecorded).ends_with("its file is pvc://backups/db/one-*.db"));

    let mut damaged = restore(&request());
    damaged.annotations_mut().insert(record::RECORD.into(), "{".into());
    assert!(refused(damaged).ends_with("is damaged"));
}

#[test]
fn a_record_is_not_valid_for_another_destination_file_or_name() {
    let mut moved = restore(&complete());
    moved.spec.destination = parse(json!({"pvc": {"claimName": "other"}}));
    assert!(refused(moved).contains("does not match"));

    let mut edited = restore(&complete());
    let text = edited.annotations()[record::RECORD].replace("one-0123abcd.db", "one-more-0123abcd.db");
    edited.annotations_mut().insert(record::RECORD.into(), text);
    assert!(refused(edited).contains("does not match"));

    let mut renamed = restore(&complete());
    renamed.metadata.name = Some("two".into());
    assert_eq!(pass(&mut renamed, &[], "20:00:00").1, Some(Step::Save(1)));
}

#[test]
fn pruning_a_copy_in_another_namespace_leaves_the_file() {
    let file = Box::new(complete().status.unwrap().artifact.unwrap().location);
    for (namespace, step) in [("ns", Step::Remove(file)), ("drill", Step::DeleteSnapshot)] {
        let mut copy = restore(&complete());
        copy.metadata.namespace = Some(namespace.into());
        copy.annotations_mut().insert(PRUNE.into(), "true".into());
        (0..2).for_each(|_| _ = pass(&mut copy, &[], "20:00:00"));
        assert_eq!(pass(&mut copy, &[], "20:00:00"), ("Pruning/Pruning".into(), Some(step)));
    }
}
