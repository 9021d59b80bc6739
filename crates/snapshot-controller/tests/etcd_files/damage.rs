//! The check reports damage exactly when etcd exits on it.

use std::fs;

use quorate_etcd_storage::Contents;
use xtask::lab::EtcdRelease;

use crate::{
    edit::{Layout, records, sync_freelist, truncate, write},
    etcd::Member,
    eventually, on_each_release,
};

#[track_caller]
fn is_fatal(original: &Member, words: &str, damage: impl FnOnce(&Member)) {
    let (mut member, release) = (original.copy(), original.release);
    damage(&member);
    let found = member.check();
    assert!(found.as_ref().is_err_and(|fault| fault.contains(words)), "{release:?}: {found:?}");
    let db = fs::read(member.db()).ok();
    assert!(!member.starts(&[]), "{release:?} starts despite {found:?}");
    let after = member.check();
    if release == EtcdRelease::V3_7 && words == "bucket key: page" && fs::read(member.db()).ok() != db {
        // bbolt panics in another goroutine. If etcd commits before it exits, the check may name another page.
        assert!(after.as_ref().is_err_and(|fault| fault.contains(words)), "{release:?}: {after:?}");
    } else {
        assert_eq!(after, found, "{release:?}: the failed start changed the text");
    }
}

#[track_caller]
fn is_harmless(original: &Member, change: impl FnOnce(&Member)) {
    let mut member = original.copy();
    change(&member);
    assert_eq!(member.check(), Ok(Contents::Intact), "{:?}", member.release);
    member.start(&[]);
}

fn in_db(edit: impl FnOnce(&Layout) -> (usize, Vec<u8>)) -> impl FnOnce(&Member) {
    |member| {
        let (at, bytes) = edit(&Layout::of(&member.db()));
        write(&member.db(), at, &bytes);
    }
}

/// The record of the last write.
fn late_record(member: &Member) -> usize {
    records(&member.last_wal()).windows(2).rfind(|pair| pair[1] - pair[0] > 200).unwrap()[0]
}

#[test]
fn every_release_agrees_with_the_check() {
    on_each_release(|release| {
        let member = &Member::with_history(release);
        is_fatal(member, "member/snap/db: both meta pages", in_db(|db| (0, vec![7; 2 * db.page_size])));
        is_fatal(member, "db: the file is truncated", |it| {
            truncate(&it.db(), Layout::of(&it.db()).root().min(8192))
        });
        is_fatal(member, "bucket key: page", in_db(|db| (db.leaf(), vec![0; db.page_size])));
        is_fatal(member, "cannot be decoded", in_db(|db| (db.element(db.leaf(), 1).1, vec![0xFF; 12])));
        is_fatal(member, "db: it is missing", |it| fs::remove_file(it.db()).unwrap());
        is_fatal(member, "CRC does not match", |it| write(&it.last_wal(), late_record(it) + 100, b"junk"));
        let shorten = |it: &Member| write(&it.last_wal(), late_record(it), &64_u64.to_le_bytes());
        match release {
            EtcdRelease::V3_7 => is_fatal(member, "cannot be decoded", shorten),
            _ => is_harmless(member, shorten),
        }
        is_fatal(member, "the member's ID is missing", |it| truncate(&it.last_wal(), 0));

        is_harmless(member, |it| {
            let end = records(&it.last_wal()).pop().unwrap();
            write(&it.last_wal(), end, &[&4096_u64.to_le_bytes()[..], &[9; 700]].concat());
        });
        is_harmless(member, in_db(|db| (db.page_size - db.meta + 16, vec![7; 64])));
        is_harmless(member, |it| it.files("snap").iter().for_each(|file| write(file, 20, b"junk")));
        // Stopped between recording the leader's snapshot and installing its database.
        is_harmless(member, |it| {
            let name =
                it.files("snap").pop().unwrap().file_stem().unwrap().to_str().unwrap()[17..].to_owned();
            fs::rename(it.db(), it.db().with_file_name(format!("{name}.snap.db"))).unwrap();
            fs::write(it.db(), "").unwrap();
        });
    });
}

#[test]
fn faults_of_the_tree_and_of_its_records_are_found() {
    let member = &Member::with_history(EtcdRelease::DEFAULT);
    let point_at = |page: fn(&Layout) -> usize| {
        in_db(move |db| (db.bucket("key") + 24, (page(db) / db.page_size).to_le_bytes().into()))
    };
    is_fatal(member, "neither a branch nor a leaf", in_db(|db| (db.leaf() + 8, vec![0x10])));
    is_fatal(member, "has the wrong ID", in_db(|db| (db.leaf() + 3, vec![1])));
    is_fatal(member, "is out of range", point_at(|_| 1 << 40));
    is_fatal(member, "keys are out of order", in_db(|db| (db.element(db.leaf(), 1).0 + 2, vec![1])));
    is_fatal(member, "a revision is malformed", in_db(|db| (db.element(db.leaf(), 1).0 + 8, vec![b'`'])));
    is_fatal(
        member,
        "bucket members: a record",
        in_db(|db| (db.element(db.bucket("members"), 0).1, vec![b'!'])),
    );
    is_fatal(member, "db: it is missing", |it| truncate(&it.db(), 0));

    // etcd is not run on these: it would use up its stack on the first, and bootstrap a cluster on the second.
    let copy = member.copy();
    point_at(|db| db.bucket("key"))(&copy);
    assert!(copy.check().unwrap_err().contains("is used twice"));
    let copy = member.copy();
    fs::remove_file(copy.last_wal()).unwrap();
    assert_eq!(copy.check().unwrap_err(), "member/wal: it is missing, although the database has data");

    is_harmless(member, |it| sync_freelist(&it.db()));
    is_harmless(member, in_db(|db| (db.meta + 16, vec![7; 64])));
    is_harmless(member, |it| truncate(&it.last_wal(), late_record(it) + 12));
    is_harmless(member, |it| {
        for name in
            ["snap/db.tmp.123", "snap/tmp456", "snap/00000000000000ff.snap.db", "wal/0.tmp", "wal/x.broken"]
        {
            fs::write(it.data().join("member").join(name), "half").unwrap();
        }
    });
}

#[test]
fn a_log_of_several_files_must_be_whole() {
    let mut member = Member::new(EtcdRelease::DEFAULT);
    member.start(&[]);
    member.call(async |client| {
        for revision in 2..132 {
            client.put(b"key", &vec![b'v'; 1_000_000]).await.unwrap();
            // Keeps the database small.
            if revision % 10 == 0 {
                client.compact(revision).await.unwrap();
            }
        }
    });
    member.stop();
    assert_eq!(member.files("wal").len(), 3);
    is_fatal(&member, "does not follow on", |it| fs::remove_file(&it.files("wal")[1]).unwrap());
    is_fatal(&member, "the entries after index 0 are gone", |it| {
        fs::remove_file(&it.files("wal")[0]).unwrap()
    });
    is_fatal(&member, ".wal: the file is truncated", |it| truncate(&it.files("wal")[0], 1 << 20));

    // Files from before the last snapshot may be purged, but those that remain are still read.
    member.start(&["--snapshot-count=1"]);
    member.fill(3, 1);
    member.stop();
    is_fatal(&member, "CRC does not match", |it| write(&it.files("wal")[0], 1 << 20, b"junk"));
    member.files("wal")[..2].iter().for_each(|file| fs::remove_file(file).unwrap());
    is_harmless(&member, |_| {});
}

#[test]
fn a_follower_that_has_lost_the_end_of_its_log_is_damaged() {
    let mut leader = Member::new(EtcdRelease::DEFAULT);
    leader.start(&[]);
    // A learner, so that the leader keeps its quorum while it is down.
    let mut follower = leader.add_learner();
    leader.fill(60, 10);
    follower.await_revision(61);
    follower.stop();
    assert_eq!(follower.check(), Ok(Contents::Intact));
    truncate(&follower.last_wal(), *records(&follower.last_wal()).iter().nth_back(40).unwrap());
    assert_eq!(
        follower.check().unwrap_err(),
        "member/wal: it has lost entries that the database has applied"
    );
    follower.spawn(&[]);
    eventually("the follower to panic", || follower.has_exited().then_some(()));
}
