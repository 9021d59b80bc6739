//! A missing or damaged file gives an error that names the last good point.

use std::fs;

use serde_json::json;
use xtask::lab::EtcdRelease;

use super::fixture::{Backup, running};
use crate::{eventually, succeeds};

#[test]
fn no_damage_to_a_file_gives_a_shorter_history_in_silence() {
    let member = running(EtcdRelease::V3_6);
    let mut backup = Backup::of(&member);
    backup.caught_up();
    for key in ["a", "b", "c"] {
        member.put(key);
        backup.caught_up();
    }
    let end = backup.ranges()[0].to;
    backup.stop();
    let with_revision =
        |revision| backup.changes().into_iter().find(|(_, range)| range.to.revision == revision).unwrap();
    let (path, range) = with_revision(3);
    let (intact, last_good) = (fs::read(&path).unwrap(), format!("The last good point is {}\n", range.from));
    let refused = |words: &str| {
        let message = backup.refusal(&mut backup.fetch(json!({})));
        assert!(message.contains(words) && message.ends_with(&last_good), "{message}");
    };

    for at in (0..intact.len()).step_by(7) {
        let mut flipped = intact.clone();
        flipped[at] ^= 1;
        fs::write(&path, flipped).unwrap();
        refused("is damaged");
        fs::write(&path, &intact[..at]).unwrap();
        refused("is damaged");
    }
    fs::copy(with_revision(4).0, &path).unwrap();
    refused("its header does not match its name");
    fs::remove_file(&path).unwrap();
    refused("are missing");
    assert!(
        succeeds(&mut backup.reading("list"))
            .contains(&format!("WARNING: the changes from {} to", range.from))
    );
    assert_eq!(backup.keys_at(json!({"time": range.from.time})), ["a"]);
    assert_eq!(backup.keys_at(json!({"revision": range.from.revision})), ["a"]);
    fs::write(&path, intact).unwrap();

    // Only the cluster's status can show that the last file is gone, or that nothing happened after it.
    let confirmed = format!("--confirmed={}", json!(end));
    let idle = end.time + std::time::Duration::from_secs(60);
    let message = backup.refusal(&mut backup.fetch(json!({"time": idle})));
    assert!(
        message.contains("If the cluster has been idle since") && message.ends_with("(revision 4)\n"),
        "{message}"
    );
    succeeds(
        backup
            .fetch(json!({"time": idle}))
            .arg(format!("--confirmed={}", json!({"time": idle, "revision": 4}))),
    );
    fs::remove_file(with_revision(4).0).unwrap();
    let message = backup.refusal(backup.fetch(json!({})).arg(confirmed));
    assert!(
        message.contains("its last files are missing") && message.ends_with("(revision 3)\n"),
        "{message}"
    );

    let snapshot = backup.snapshots().remove(0);
    fs::write(&snapshot, &fs::read(&snapshot).unwrap()[..8192]).unwrap();
    assert!(backup.refusal(&mut backup.fetch(json!({}))).contains("it is truncated"));
    fs::remove_file(snapshot).unwrap();
    assert!(backup.refusal(&mut backup.fetch(json!({}))).contains("have no snapshot to be applied to"));

    // The agent notices that too, and mends the backup.
    backup.start();
    backup.caught_up();
    assert_eq!(backup.keys_at(json!({})), ["a", "b", "c"]);
    member.put("d");
    backup.caught_up();
    member.put("e");
    backup.caught_up();
    backup.stop();
    fs::remove_file(backup.changes().into_iter().find(|(_, range)| range.to.revision == 5).unwrap().0)
        .unwrap();
    backup.start();
    backup.caught_up();
    assert_eq!(backup.keys_at(json!({})).len(), 5);

    // Damage that no listing shows is mended once a verification has found it.
    member.put("f");
    backup.caught_up();
    fs::write(backup.changes().into_iter().find(|(_, range)| range.to.revision == 7).unwrap().0, "damaged")
        .unwrap();
    let snapshots = backup.snapshots().len();
    backup.set("damagedAt", json!(k8s_openapi::jiff::Timestamp::now()));
    eventually("a new snapshot", || (backup.snapshots().len() > snapshots).then_some(()));
    assert_eq!(backup.keys_at(json!({})).len(), 6);
}
