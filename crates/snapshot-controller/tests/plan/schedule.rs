use kube::ResourceExt;
use quorate_core::{Write, snapshot::PRUNE};
use quorate_snapshot_controller::{
    schedule::plan::{Plan, plan},
    snapshot::names,
};

use crate::*;

/// An hourly schedule and its snapshots.
struct Fixture {
    cluster: EtcdCluster,
    snapshots: Vec<EtcdSnapshot>,
}

impl Fixture {
    fn keeping(keep: Option<u32>) -> Self {
        let backup = json!({"schedule": "@hourly", "destination": destination(), "keep": keep});
        Self { cluster: cluster(json!({"backup": backup})), snapshots: Vec::new() }
    }

    fn plan(&self, time: &str) -> Plan {
        plan(&self.cluster, &self.snapshots.iter().collect::<Vec<_>>(), None, at(time))
    }

    fn reason(&self, time: &str) -> String {
        self.plan(time).verdict.map(|it| format!("{}/{}", it.truth, it.reason)).unwrap()
    }

    /// Makes the snapshot that is due on the hour, and gives it this outcome.
    fn take(&mut self, hour: u8, outcome: &str) -> &mut EtcdSnapshot {
        let time = format!("{hour:02}:00:00");
        let Some(Write::Create(mut snapshot)) = self.plan(&time).step else {
            panic!("none is due at {time}")
        };
        snapshot.metadata.creation_timestamp = parse(json!(at(&time)));
        snapshot.metadata.uid = Some(format!("{:08}", self.snapshots.len()));
        record::update(&mut snapshot);
        let file = snapshot.spec.destination.join(&names::file(&snapshot, 1));
        let artifact = json!({
            "uri": "", "location": file, "sizeBytes": 1, "checksum": "", "revision": 1,
            "clusterID": self.cluster.status.as_ref().unwrap().cluster_id, "withoutQuorum": outcome == "Stale",
        });
        let has_file = matches!(outcome, "Complete" | "Stale");
        snapshot.status = parse(json!({
            "phase": if has_file { "Complete" } else { outcome },
            "artifact": has_file.then_some(artifact),
            "startedAt": at(&time),
            "finishedAt": at(&format!("{hour:02}:00:05")),
        }));
        self.snapshots.push(*snapshot);
        self.snapshots.last_mut().unwrap()
    }

    /// Prunes until nothing is left to prune, and returns the hours of those that are left.
    fn prune_all(&mut self, time: &str) -> Vec<String> {
        while let Some(Write::Update { before: gone, .. } | Write::Delete(gone)) = self.plan(time).step {
            self.snapshots.retain(|snapshot| *snapshot != *gone);
        }
        self.snapshots.iter().map(|snapshot| snapshot.name_any()[12..14].into()).collect()
    }
}

#[test]
fn one_is_due_each_time_but_not_beside_another_nor_for_each_missed_time() {
    let mut fixture = Fixture::keeping(None);
    assert_eq!(fixture.reason("01:30:00"), "False/NoSnapshotYet");
    let first = fixture.take(1, "Complete");
    assert!(first.name_any().starts_with("db-20300101-010000-") && first.owner_references().is_empty());
    assert_eq!(fixture.plan("01:59:59").step, None);
    assert_eq!(fixture.plan("01:59:59").again_in, Some(std::time::Duration::from_secs(1)));
    fixture.take(9, "Complete");
    assert_eq!(fixture.plan("09:00:01").step, None);
    fixture.take(10, "Started");
    assert_eq!(fixture.plan("11:00:00").step, None);

    // A corrected destination is asked for without waiting for the one that is stuck.
    fixture.cluster.spec.backup.as_mut().unwrap().destination = parse(json!({"pvc": {"claimName": "other"}}));
    fixture.take(10, "Complete");
    assert_eq!(fixture.prune_all("10:30:00"), ["01", "09", "10", "10"]);
}

#[test]
fn a_name_has_the_real_time_and_a_slot_is_taken_once_even_if_the_api_servers_clock_is_behind() {
    let mut fixture = Fixture::keeping(None);
    let Some(Write::Create(late)) = fixture.plan("01:13:07").step else { panic!() };
    assert!(late.name_any().starts_with("db-20300101-011307-"));
    fixture.take(1, "Complete").metadata.creation_timestamp = parse(json!(at("00:59:50")));
    assert_eq!(fixture.plan("01:00:30").step, None);
}

#[test]
fn age_and_tiers_each_keep_some_and_the_last_good_one_always_stays() {
    let left = |keep, retention: Value, time| {
        let mut fixture = Fixture::keeping(keep);
        (1..=6).for_each(|hour| _ = fixture.take(hour, "Complete"));
        let backup = fixture.cluster.spec.backup.as_mut().unwrap();
        (backup.schedule, backup.retention) = (None, parse(retention));
        fixture.prune_all(time)
    };
    assert_eq!(left(None, json!({"age": "2h"}), "06:30:00"), ["05", "06"]);
    assert_eq!(left(None, json!({"age": "2h"}), "23:00:00"), ["06"]);
    assert_eq!(left(Some(3), json!({"age": "1h"}), "06:30:00"), ["04", "05", "06"]);
    assert_eq!(left(Some(1), json!({"hourly": 4, "daily": 7}), "23:00:00"), ["03", "04", "05", "06"]);
}

#[test]
fn a_full_destination_gives_up_what_the_next_snapshot_would_replace_but_never_the_last() {
    for (keep, expected) in [(3, &["02", "03", "05"][..]), (1, &["03", "05"])] {
        let mut fixture = Fixture::keeping(Some(keep));
        (1..=3).for_each(|hour| _ = fixture.take(hour, "Complete"));
        for hour in 4..=5 {
            let failed = with_condition(fixture.take(hour, "Failed"));
            failed.status.as_mut().unwrap().conditions[0].reason = "DestinationFull".into();
        }
        assert_eq!(fixture.prune_all("05:30:00"), expected);
    }
}

#[test]
fn only_good_ones_count_towards_keep() {
    let mut fixture = Fixture::keeping(Some(2));
    for (hour, outcome) in
        (1..).zip(["Complete", "Stale", "Complete", "Complete", "Failed", "Stale", "Stale", "Failed"])
    {
        fixture.take(hour, outcome);
    }
    assert_eq!(fixture.prune_all("08:30:00"), ["03", "04", "06", "07", "08"]);
    fixture.cluster.spec.backup.as_mut().unwrap().keep = Some(0);
    assert_eq!(fixture.prune_all("08:30:00"), ["04", "06", "07", "08"]);
}

#[test]
fn one_that_a_person_is_pruning_does_not_count_and_one_goes_at_a_time() {
    let mut fixture = Fixture::keeping(Some(1));
    (1..=3).for_each(|hour| _ = fixture.take(hour, "Complete"));
    let mark = |snapshot: &mut EtcdSnapshot| snapshot.annotations_mut().insert(PRUNE.into(), "true".into());
    mark(&mut fixture.snapshots[0]);
    assert_eq!(fixture.plan("03:30:00").step, None);

    let mut fixture = Fixture::keeping(Some(1));
    fixture.take(1, "Complete");
    fixture.cluster.spec.backup.as_mut().unwrap().destination = parse(json!({"pvc": {"claimName": "other"}}));
    mark(fixture.take(2, "Complete"));
    assert_eq!(fixture.prune_all("02:30:00"), ["01", "02"]);
}

#[test]
fn a_new_cluster_neither_prunes_nor_claims_the_snapshots_of_an_earlier_one_with_its_name() {
    let mut fixture = Fixture::keeping(Some(1));
    fixture.take(1, "Complete");
    fixture.cluster.status.as_mut().unwrap().cluster_id = None;
    assert_eq!(
        (fixture.reason("01:30:00"), fixture.plan("02:00:00").step),
        ("False/NoSnapshotYet".into(), None)
    );
    fixture.cluster.status.as_mut().unwrap().cluster_id = parse(json!("c2"));
    assert_eq!(fixture.reason("01:30:00"), "False/NoSnapshotYet");
    (1..=3).for_each(|hour| _ = fixture.take(hour, "Complete"));
    assert_eq!(fixture.prune_all("03:30:00"), ["01", "03"]);
}

#[test]
fn a_scheduled_one_is_created_safe_from_gitops_tools_and_is_not_taken_for_a_restored_one() {
    let Some(Write::Create(snapshot)) = Fixture::keeping(None).plan("01:00:00").step else { panic!() };
    assert_eq!(snapshot.annotations()["helm.sh/resource-policy"], "keep");
    assert!(!record::is_restored(&snapshot));

    // As the first release made it.
    let mut fixture = Fixture::keeping(None);
    let old = fixture.take(1, "Complete");
    old.annotations_mut().clear();
    assert!(record::is_restored(&restore(old)));
    crate::attempts::pass(with_condition(old), &[], "02:00:00");
    assert_eq!(old.annotations()["kustomize.toolkit.fluxcd.io/prune"], "disabled");
    assert_eq!(record::result(&restore(old)).ok(), old.status);
}

fn with_condition(snapshot: &mut EtcdSnapshot) -> &mut EtcdSnapshot {
    let ready = json!({"type": "Ready", "status": "True", "reason": "SnapshotTaken", "message": "", "lastTransitionTime": at("01:00:05")});
    snapshot.status.as_mut().unwrap().conditions.push(parse(ready));
    snapshot
}

#[test]
fn restored_ones_are_neither_counted_nor_pruned_and_their_names_are_not_used_again() {
    for cluster_uid in ["cluster", "restored"] {
        let mut fixture = Fixture::keeping(Some(1));
        (1..=2).for_each(|hour| _ = fixture.take(hour, "Complete"));
        for snapshot in &mut fixture.snapshots {
            record::update(snapshot);
            *snapshot = restore(snapshot);
            snapshot.status = record::result(snapshot).ok();
        }
        fixture.cluster.metadata.uid = Some(cluster_uid.into());
        assert_eq!(fixture.reason("02:00:30"), "False/NoSnapshotYet");
        let name = fixture.take(2, "Complete").name_any();
        assert!(
            name != fixture.snapshots[1].name_any() && fixture.reason("02:00:30") == "True/SnapshotTaken"
        );
        fixture.take(3, "Complete");
        assert_eq!(fixture.prune_all("03:30:00"), ["01", "02", "03"]);
        assert!(fixture.snapshots[..2].iter().all(record::is_restored));
    }

    // The cluster is restored before its snapshots are.
    let (mut original, mut copy) = (Fixture::keeping(None), Fixture::keeping(None));
    copy.cluster.metadata.uid = Some("restored".into());
    assert_ne!(original.take(1, "Complete").name_any(), copy.take(1, "Complete").name_any());
}

#[test]
fn nothing_is_pruned_that_a_person_created_or_while_the_cluster_is_paused_or_terminating() {
    let edits: [fn(&mut Fixture); 5] = [
        |fixture| fixture.snapshots[0].labels_mut().clear(),
        |fixture| _ = fixture.cluster.annotations_mut().insert("quorate.io/paused".into(), "true".into()),
        |fixture| fixture.cluster.metadata.deletion_timestamp = parse(json!(at("02:10:00"))),
        |fixture| fixture.cluster.status.as_mut().unwrap().recovery = Some(Default::default()),
        |fixture| fixture.cluster.spec.backup = None,
    ];
    for edit in edits {
        let mut fixture = Fixture::keeping(Some(1));
        (1..=2).for_each(|hour| _ = fixture.take(hour, "Complete"));
        assert!(fixture.plan("02:30:00").step.is_some());
        edit(&mut fixture);
        assert_eq!(fixture.plan("02:30:00").step, None);
    }
}

#[test]
fn backed_up_is_true_only_while_the_last_good_one_is_recent() {
    let mut fixture = Fixture::keeping(None);
    fixture.take(1, "Complete");
    fixture.take(2, "Started");
    assert_eq!(
        [fixture.reason("02:14:59"), fixture.reason("02:15:00")],
        ["True/SnapshotTaken", "False/SnapshotOverdue"]
    );
    assert_eq!(fixture.plan("02:14:00").again_in, Some(std::time::Duration::from_secs(60)));
    fixture.snapshots.pop();
    fixture.take(2, "Failed");
    assert_eq!(fixture.reason("02:01:00"), "False/SnapshotFailed");
    fixture.take(3, "Stale");
    assert_eq!(
        (fixture.reason("03:01:00"), fixture.plan("03:01:00").last_good),
        ("False/TakenWithoutQuorum".into(), Some(at("01:00:00")))
    );
    fixture.take(4, "Complete").labels_mut().clear();
    assert_eq!(fixture.reason("04:01:00"), "True/SnapshotTaken");

    fixture.cluster.spec.replicas = 0;
    assert_eq!((fixture.reason("09:00:00"), fixture.plan("09:00:00").step), ("Unknown/Dormant".into(), None));
}

#[test]
fn ordinary_schedules_work_and_others_say_why_not() {
    let mut fixture = Fixture::keeping(None);
    for (cron, seconds) in [
        ("*/15 * * * *", Some(840)),
        ("0/15 * * * ?", Some(840)),
        (" 0 2 * * tue ", Some(3540)),
        ("*/5 * * * * *", Some(5)),
        ("61 * * * *", None),
        ("@reboot", None),
        ("0 0 31 4 *", None),
    ] {
        fixture.cluster.spec.backup.as_mut().unwrap().schedule = Some(cron.into());
        assert_eq!(fixture.plan("01:01:00").again_in.map(|pause| pause.as_secs()), seconds, "{cron}");
        assert_eq!(fixture.reason("01:01:00") == "False/ScheduleInvalid", seconds.is_none(), "{cron}");
    }
}
