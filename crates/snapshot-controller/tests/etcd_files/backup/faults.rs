//! What interrupts a backup, and what has broken other operators' backups.

use std::{fs, thread};

use k8s_openapi::jiff::Timestamp;
use quorate_etcd::Password;
use quorate_snapshot_controller::agent::backup::layout;
use rustix::process::Signal;
use serde_json::json;
use xtask::lab::EtcdRelease;

use super::fixture::{Backup, running};
use crate::{etcd::Member, eventually, on_each_release, succeeds};

const RELEASE: EtcdRelease = EtcdRelease::V3_6;

#[test]
fn an_idle_cluster_causes_no_write_to_the_store_or_to_etcd() {
    on_each_release(|release| {
        let member = running(release);
        member.run(&format!("put key value --lease={}", member.grant(1000)));
        let backup = Backup::of(&member);
        // The first snapshot is followed by a list of the leases.
        backup.caught_up();
        let raft_index = || member.json(&["endpoint", "status"])[0]["Status"]["raftIndex"].as_u64().unwrap();
        let before = (backup.files(), raft_index());
        assert!(backup.caught_up() < backup.caught_up());
        assert_eq!((backup.files(), raft_index()), before, "{release:?}");
    });
}

#[test]
fn a_leased_key_comes_back_with_its_lease_and_expires() {
    let member = running(RELEASE);
    let mut backup = Backup::of(&member);
    member.run(&format!("put short value --lease={}", member.grant(5)));
    let alive = 2;
    eventually("the lease to expire", || member.keys().is_empty().then_some(()));
    member.put("after");
    backup.caught_up();

    backup.stop();
    let lease = member.grant(1000);
    member.run(&format!("put unseen value --lease={lease}"));
    let unseen = member.revision();
    member.run(&format!("lease revoke {lease}"));
    backup.start();
    backup.caught_up();

    assert_eq!(backup.restore(RELEASE, &mut backup.fetch(json!({}))).state(), member.state());
    assert_eq!(backup.keys_at(json!({"revision": alive})), ["short"]);
    let restored = backup.restore(RELEASE, &mut backup.fetch(json!({"revision": alive})));
    eventually("the restored lease to expire", || restored.keys().is_empty().then_some(()));
    // Nobody could say for how long this one was granted, but its key must not become permanent.
    let restored = backup.restore(RELEASE, &mut backup.fetch(json!({"revision": unseen})));
    assert_eq!(Vec::from_iter(restored.leases()), [(i64::from_str_radix(&lease, 16).unwrap(), Some(60))]);
}

#[test]
fn leader_changes_member_restarts_and_its_own_death_leave_no_gap_and_no_overlap() {
    let mut members = vec![running(RELEASE)];
    members.push(members[0].add_learner());
    members[0].promote_learner();
    let mut backup = Backup::new(&[&members[0], &members[1]]);
    backup.start();
    backup.caught_up();
    for round in 0..4 {
        let (this, other) = (round % 2, 1 - round % 2);
        for key in 0..20 {
            // An election can fail a write.
            eventually("a write", || {
                members[this].call(async |client| client.put(&[b'a' + key], b"").await).ok()
            });
        }
        let leader = members[other].call(async |client| client.status().await.unwrap().member);
        _ = members[this].call(async |client| client.move_leader(leader).await);
        if round < 2 {
            members[this].kill();
            members[this].start(&[]);
        } else {
            backup.kill();
            backup.start();
        }
        eventually("a write", || members[other].call(async |client| client.put(b"round", b"").await).ok());
        backup.caught_up();
    }
    backup.assert_no_gap_or_overlap();
    assert_eq!((backup.snapshots().len(), backup.ranges().len()), (1, 1));
    assert_eq!(backup.restore(RELEASE, &mut backup.fetch(json!({}))).state(), members[0].state());
}

/// A node that is cut off keeps running its agent, while another starts elsewhere.
#[test]
fn two_agents_at_once_store_changes_twice_and_they_are_restored_once() {
    let member = running(RELEASE);
    let (first, mut second) = (Backup::of(&member), Backup::new(&[&member]));
    second.claim.clone_from(&first.claim);
    second.start();
    second.caught_up();
    for round in 0..3 {
        member.run(&format!("put leased-{round} value --lease={}", member.grant(1000)));
        member.fill(20, round);
        [&first, &second][round % 2].caught_up();
    }
    first.caught_up();
    let ends: Vec<_> =
        first.changes().iter().map(|(_, range)| range.to.revision - range.from.revision).collect();
    assert!(ends.iter().sum::<i64>() > member.revision());
    assert_eq!(first.restore(RELEASE, &mut first.fetch(json!({}))).state(), member.state());
}

#[test]
fn changes_wait_on_the_agents_disk_while_the_store_is_down_and_are_flushed_when_it_is_stopped() {
    let member = running(RELEASE);
    let mut backup = Backup::of(&member);
    backup.caught_up();
    let (folder, moved) =
        (fs::read_dir(&backup.claim).unwrap().next().unwrap().unwrap().path(), backup.path("moved"));
    fs::rename(&folder, &moved).unwrap();
    fs::write(&folder, "").unwrap();
    member.fill(20, 1);
    let report = eventually("the fault", || {
        backup.report().filter(|it| it.fault.is_some() && it.lag_millis > Some(2000))
    });
    assert_eq!(report.ranges.unwrap()[0].to.revision, 1);
    member.compact(member.revision());
    fs::remove_file(&folder).unwrap();
    fs::rename(&moved, &folder).unwrap();
    backup.caught_up();
    assert_eq!((backup.ranges().len(), backup.keys_at(json!({"revision": 11})).len()), (1, 10));

    backup.stop();
    backup.flags = vec!["--interval=3600".into()];
    backup.start();
    eventually("the first flush", || backup.report()?.lag_millis);
    let size = || fs::read_dir(backup.path("scratch")).unwrap().count();
    member.put("last");
    eventually("the change to be received", || (size() > 0).then_some(()));
    backup.stop();
    assert!(backup.keys_at(json!({})).contains(&"last".into()));
    backup.assert_no_gap_or_overlap();
}

#[test]
fn when_compaction_passes_it_a_new_history_starts_and_the_gap_cannot_be_restored() {
    on_each_release(|release| {
        let member = running(release);
        let mut backup = Backup::of(&member);
        member.put("before");
        backup.caught_up();
        backup.stop();
        member.put("in-the-gap");
        let gap = member.revision();
        member.run("del before");
        member.compact(member.revision());
        backup.start();
        backup.caught_up();
        member.put("after");
        backup.caught_up();
        assert_eq!(Vec::from_iter(backup.ranges().iter().map(|it| it.to.revision)), [2, 5], "{release:?}");
        let message = backup.refusal(&mut backup.fetch(json!({"revision": gap})));
        assert!(
            message.contains("has no data at revision 3") && message.ends_with("(revision 2)\n"),
            "{message}"
        );
        assert_eq!(backup.keys_at(json!({"revision": 2})), ["before"]);
        assert_eq!(backup.restore(release, &mut backup.fetch(json!({}))).state(), member.state());
    });
}

#[test]
fn a_cluster_that_was_restored_by_hand_to_older_data_gets_a_new_history() {
    let mut member = running(RELEASE);
    member.put("kept");
    let (file, backup) = (member.save(), Backup::of(&member));
    member.fill(20, 1);
    backup.caught_up();
    member.stop();
    fs::remove_dir_all(member.data()).unwrap();
    member.restore(&file);
    member.start(&[]);
    member.put("new");
    backup.caught_up();
    assert_eq!(backup.keys_at(json!({})), ["kept", "new"]);
}

#[test]
fn a_time_while_the_agent_was_not_following_is_refused_and_its_revision_is_not() {
    let member = running(RELEASE);
    let backup = Backup::of(&member);
    member.put("before");
    backup.caught_up();
    backup.signal(Signal::STOP);
    member.put("unseen");
    let time = Timestamp::now();
    // Shorter delays are within the precision of a restore to a time.
    thread::sleep(std::time::Duration::from_secs(6));
    backup.signal(Signal::CONT);
    backup.caught_up();
    let message = backup.refusal(&mut backup.fetch(json!({"time": time})));
    assert!(message.contains("it is not known when revision 3 was written"), "{message}");
    let good = message.split_once("The last good point is ").unwrap().1.split(' ').next().unwrap();
    assert_eq!(backup.keys_at(json!({"time": good})), ["before"]);
    assert_eq!(backup.keys_at(json!({"revision": 3})), ["before", "unseen"]);
}

#[test]
fn a_51_mb_transaction_is_restored_and_compacted_history_does_not_fill_the_quota() {
    let mut member = Member::new(RELEASE);
    member.start(&["--max-request-bytes=60000000"]);
    let backup = Backup::of(&member);
    member.call(async |client| {
        let value = quorate_etcd::kv::Value { bytes: vec![7; 1_000_000], lease: 0 };
        let keys: Vec<_> = (0..51).map(|key| format!("large-{key}")).collect();
        let write = |key: &'_ String| (key.clone().into_bytes(), &value);
        let writes: Vec<_> = keys.iter().map(write).collect();
        let writes = writes.iter().map(|(key, value)| quorate_etcd::kv::Write {
            key,
            mod_revision: 0,
            value: Some(value),
        });
        client.write_guarded(&writes.collect::<Vec<_>>()).await.unwrap().unwrap();
    });
    backup.caught_up();
    assert_eq!(backup.restore(RELEASE, &mut backup.fetch(json!({}))).hash(), member.hash());
    let message = backup.refusal(backup.fetch(json!({})).arg("--max-size=10000000"));
    assert!(message.contains("this cluster can hold 9 MiB"), "{message}");

    member.run("del --prefix large-");
    member.put("small");
    member.compact(member.revision());
    backup.caught_up();
    assert_eq!(
        backup.restore(RELEASE, backup.fetch(json!({})).arg("--max-size=100000")).hash(),
        member.hash()
    );
}

#[test]
fn a_point_between_a_change_to_users_and_its_snapshot_has_the_new_users() {
    let member = running(RELEASE);
    let mut backup = Backup::of(&member);
    backup.stop();
    member.run("user add app --no-password");
    // The agent's first flush records the change. Its snapshot comes a moment later.
    backup.start();
    backup.caught_up();
    let second = backup.snapshots().remove(1);
    let taken = layout::parse_snapshot(second.file_name().unwrap().to_str().unwrap()).unwrap().time;
    let between = backup.changes().into_iter().map(|(_, range)| range.to.time).rfind(|time| *time < taken);
    assert_eq!(backup.restore(RELEASE, &mut backup.fetch(json!({"time": between}))).state(), member.state());
}

#[test]
fn users_and_passwords_come_back_as_they_were_and_root_can_be_given_a_new_password() {
    on_each_release(|release| {
        let mut member = Member::new(release);
        member.start(&["--bcrypt-cost=4"]);
        let mut backup = Backup::new(&[&member]);
        fs::write(backup.path("credentials/password"), "old").unwrap();
        backup.start();
        backup.caught_up();
        member.call(async |client| client.enable_auth(&Password::new("old")).await.unwrap());
        let as_root = |line: &str| member.run(&format!("--user=root:old {line}"));
        as_root("user add app:first");
        let first = backup.caught_up();
        // Only etcd's auth revision shows this. No list of users does.
        let mut passwd = member.etcdctl(&["--user=root:old", "user", "passwd", "app", "--interactive=false"]);
        fs::write(backup.path("password"), "second\n").unwrap();
        succeeds(passwd.stdin(fs::File::open(backup.path("password")).unwrap()));
        as_root("put key value");
        backup.caught_up();
        as_root("put last value");
        backup.caught_up();

        let signs_in = |member: &Member, user: &str| {
            member
                .etcdctl(&[&format!("--user={user}"), "user", "get", user.split(':').next().unwrap()])
                .output()
                .unwrap()
                .status
                .success()
        };
        let start = |fetch: &mut std::process::Command| {
            succeeds(fetch);
            let mut member = Member::new(release);
            member.restore(&backup.path("restored.db"));
            member.spawn(&[]);
            eventually("etcd to serve", || member.call(async |client| client.read().await).ok());
            member
        };
        let earlier = start(&mut backup.fetch(json!({"time": first})));
        assert!(signs_in(&earlier, "app:first") && signs_in(&earlier, "root:old"), "{release:?}");
        fs::write(backup.path("password"), "n\u{e9}w").unwrap();
        let latest = start(
            backup
                .fetch(json!({}))
                .arg("--raise-revision=1000")
                .arg("--root-password")
                .arg(backup.path("password")),
        );
        let accepted =
            ["app:first", "app:second", "root:old", "root:n\u{e9}w"].map(|user| signs_in(&latest, user));
        assert_eq!(accepted, [false, true, false, true], "{release:?}");

        backup.stop();
        fs::remove_file(backup.snapshots().pop().unwrap()).unwrap();
        let message = backup.refusal(&mut backup.fetch(json!({})));
        assert!(
            message.contains("Users or roles changed") && message.contains("The last good point is"),
            "{message}"
        );
    });
}
