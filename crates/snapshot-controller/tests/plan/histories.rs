//! The agent's decisions: which files a restore starts from, when a snapshot is due, and what is pruned.

use quorate_core::ClusterId;
use quorate_core::snapshot::RestorableRange as Range;
use quorate_snapshot_controller::agent::backup::catalog::{Backup, ChangeFile, History, Snapshot};
use quorate_snapshot_controller::agent::backup::choose::{Refusal, Start, Target, is_certain, start};
use quorate_snapshot_controller::agent::backup::description::{AuthState, Description};
use quorate_snapshot_controller::agent::continuous::plan::{Due, Progress, Unwatched, due, expired};

use crate::*;

/// As this release writes it.
fn description() -> Description {
    parse(json!({
        "namespace": "ns", "cluster": "db", "uid": "0123abcd", "clusterID": "c1", "etcdVersion": "3.6.4",
        "time": at("01:00:00"), "revision": 10, "sizeBytes": 100_000_000, "checksum": "",
        "auth": {"enabled": true, "revision": 3},
    }))
}

/// A day of December 2029, at noon.
fn day(day: u8, revision: i64) -> RestorePoint {
    RestorePoint { time: format!("2029-12-{day:02}T12:00:00Z").parse().unwrap(), revision }
}

fn file(point: RestorePoint) -> Snapshot {
    Snapshot { name: point.revision.to_string(), point, size: 1, description: None }
}

/// It has a file of changes from each snapshot to the next, and from the last to `end`.
fn history(snapshots: &[RestorePoint], end: RestorePoint) -> History {
    let mut history = History {
        folder: format!("from-{}", snapshots[0].revision),
        start: snapshots[0].time,
        cluster_id: ClusterId(1),
        snapshots: snapshots.iter().copied().map(file).collect(),
        hours: Vec::new(),
        changes_end: Some(end),
        covered: Vec::new(),
        first_changes_end: None,
        unfolded_bytes: 0,
    };
    for (from, to) in snapshots.iter().zip(snapshots[1..].iter().chain([&end])) {
        history.cover(&ChangeFile { name: String::new(), range: Range { from: *from, to: *to }, size: 1 });
    }
    history
}

fn pruned(histories: &[History], retention: Value, now: RestorePoint) -> (Vec<String>, Vec<i64>) {
    let expired = expired(histories, &parse(retention), now.time);
    (expired.snapshots, expired.changes.iter().map(|(_, up_to)| up_to.revision).collect())
}

#[test]
fn the_snapshot_before_the_window_is_kept_and_so_is_the_last_of_each_week() {
    let daily: Vec<_> = (1..=20).map(|number| day(number, number.into())).collect();
    let histories = [history(&daily, day(21, 21))];
    let (snapshots, changes) = pruned(&histories, json!({"age": "2d1h"}), day(21, 0));
    assert_eq!((snapshots.len(), changes), (17, vec![18]));

    // The 9th and the 16th are Sundays.
    let (snapshots, changes) = pruned(&histories, json!({"daily": 2, "weekly": 3}), day(21, 0));
    let kept: Vec<_> = (1..=20).filter(|number: &i32| !snapshots.contains(&number.to_string())).collect();
    assert_eq!((kept, changes), (vec![9, 16, 19, 20], vec![20]));
    assert_eq!(pruned(&histories, json!({"age": "30d"}), day(21, 0)), (vec![], vec![]));
}

#[test]
fn a_history_is_kept_until_its_successor_is_older_than_the_window_and_has_a_snapshot() {
    // It was idle from the 2nd until it was replaced on the 10th.
    let mut histories = [history(&[day(1, 1)], day(2, 5)), history(&[day(10, 100)], day(11, 101))];
    let age = || json!({"age": "2d"});
    assert_eq!(pruned(&histories, age(), day(11, 0)), (vec![], vec![]));
    assert_eq!(pruned(&histories, age(), day(13, 0)), (vec!["1".into()], vec![5]));
    histories[1].snapshots.clear();
    assert_eq!(pruned(&histories, age(), day(30, 0)), (vec![], vec![]));
}

#[test]
fn a_missing_file_splits_a_range_at_the_next_snapshot() {
    let mut history = history(&[day(1, 1), day(5, 50)], day(6, 60));
    assert_eq!(history.ranges(), [Range { from: day(1, 1), to: day(6, 60) }]);
    history.covered =
        vec![Range { from: day(1, 1), to: day(2, 20) }, Range { from: day(3, 30), to: day(6, 60) }];
    assert_eq!(
        history.ranges(),
        [Range { from: day(1, 1), to: day(2, 20) }, Range { from: day(5, 50), to: day(6, 60) }]
    );
}

#[test]
fn the_latest_point_is_the_one_with_the_most_data() {
    let latest = |backup: &Backup, confirmed| match start(backup, Target::Latest, confirmed)? {
        Start::Snapshot(snapshot) => Ok(snapshot.name.clone()),
        Start::History(history, _) => Ok(history.folder.clone()),
    };
    let mut backup = Backup { histories: vec![history(&[day(1, 1)], day(2, 20))], ..Backup::default() };
    backup.snapshots.push(file(day(3, 20)));
    assert_eq!(latest(&backup, Some(day(9, 20))), Ok("from-1".into()));
    assert_eq!(latest(&backup, Some(day(9, 21))), Err(Refusal::EndMissing(day(9, 21))));
    let stale = Some(Description { without_quorum: true, ..description() });
    backup.snapshots.extend([file(day(4, 40)), Snapshot { description: stale, ..file(day(5, 35)) }]);
    assert_eq!(latest(&backup, None), Ok("40".into()));
}

#[test]
fn a_description_that_cannot_be_read_matters_only_if_it_may_be_the_latest() {
    let backup = Backup { histories: vec![history(&[day(1, 1)], day(2, 20))], ..Backup::default() };
    let certain = |target, confirmed| is_certain(&start(&backup, target, confirmed), target, confirmed);
    assert!(certain(Target::Revision(10), None) && certain(Target::Latest, Some(day(3, 20))));
    assert!(!certain(Target::Revision(30), None) && !certain(Target::Latest, None));
}

#[test]
fn a_snapshot_is_due_for_what_changes_cannot_carry_and_a_fold_once_they_are_old_or_large() {
    let (base, keys) = (description(), ["age1new".to_owned()]);
    let unwatched = Unwatched { auth: AuthState { enabled: true, revision: 3 }, minor: Some(6) };
    let usual = || Progress {
        base: Some(&base),
        start: at("00:50:00"),
        recipients: &[],
        unwatched,
        stored: 11,
        unfolded_bytes: 1,
        is_broken: false,
    };
    let hourly = parse(json!({"hourly": 24}));
    let at_time = |progress, time| due(&progress, Some(&hourly), at(time));
    assert_eq!([at_time(usual(), "01:49:59"), at_time(usual(), "01:50:00")], [None, Some(Due::Fold)]);
    assert_eq!(at_time(Progress { stored: 10, ..usual() }, "23:00:00"), None);
    assert_eq!(at_time(Progress { unfolded_bytes: 100_000_000, ..usual() }, "01:01:00"), Some(Due::Fold));
    for progress in [
        Progress { base: None, ..usual() },
        Progress { is_broken: true, ..usual() },
        Progress { recipients: &keys, ..usual() },
        Progress { unwatched: Unwatched { minor: Some(7), ..unwatched }, ..usual() },
        Progress {
            unwatched: Unwatched { auth: AuthState { enabled: false, revision: 3 }, ..unwatched },
            ..usual()
        },
    ] {
        assert_eq!(at_time(progress, "01:01:00"), Some(Due::Snapshot));
    }
}
