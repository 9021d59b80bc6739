//! `raise-revision`, and `fetch --raise-revision`.

use std::{fs, process::Command};

use quorate_etcd_storage::Contents;
use xtask::lab::EtcdRelease;

use crate::{
    agent,
    edit::{Layout, sync_freelist, write},
    etcd::Member,
    eventually,
    fetch::fetch,
    on_each_release, refuses, succeeds,
};

const RAISED: i64 = 5_000_000_000;

fn raise(member: &Member, to: i64) -> Command {
    let mut command = agent("raise-revision");
    command.arg("--data-dir").arg(member.data()).arg(format!("--to={to}"));
    command
}

fn serves_raised(member: &mut Member, keys: &[(Vec<u8>, Vec<u8>)]) {
    assert_eq!(member.check(), Ok(Contents::Intact));
    member.start(&[]);
    assert_eq!(member.revision(), RAISED);
    assert!(member.keys() == keys);
    let watch = member.etcdctl(&["watch", "--prefix", "key", "--rev=302"]).output().unwrap();
    assert!(String::from_utf8_lossy(&watch.stderr).contains("has been compacted"), "{watch:?}");

    member.fill(5, 10);
    let mut joined = member.add_learner();
    joined.await_revision(RAISED + 5);
    member.promote_learner();
    let digest =
        |member: &Member| eventually("a hash", || member.call(async |it| it.hash_kv(None).await).ok()?);
    assert_eq!(digest(member), digest(&joined));

    member.fill(5, 10);
    member.call(async |client| client.compact(RAISED + 8).await.and(client.defragment().await)).unwrap();
    eventually("equal hashes after a compaction", || (digest(member) == digest(&joined)).then_some(()));
    assert_eq!((joined.revision(), joined.keys().len()), (RAISED + 10, keys.len()));
    joined.kill();
    assert_eq!(joined.check(), Ok(Contents::Intact));
}

#[test]
fn a_survivor_starts_at_the_raised_revision() {
    on_each_release(|release| {
        let mut member = Member::new(release);
        member.start(&[]);
        member.fill(300, 200);
        let keys = member.keys();
        member.stop();
        member.start(&["--force-new-cluster", "--snapshot-count=1"]);
        member.stop();

        succeeds(&mut raise(&member, RAISED));
        let once = fs::read(member.db()).unwrap();
        succeeds(&mut raise(&member, RAISED));
        assert!(fs::read(member.db()).unwrap() == once);
        serves_raised(&mut member, &keys);
    });
}

#[test]
fn a_restored_member_starts_at_the_raised_revision() {
    on_each_release(|release| {
        let (mut source, mut member) = (Member::new(release), Member::new(release));
        source.start(&[]);
        source.fill(300, 200);
        let (keys, copy) = (source.keys(), member.home.path().join("copy.db"));
        succeeds(fetch(&source.save(), &copy).arg(format!("--raise-revision={RAISED}")));
        source.kill();
        member.restore(&copy);
        serves_raised(&mut member, &keys);
    });
}

#[test]
fn a_database_already_at_the_revision_is_raised_once_by_a_billion() {
    let mut member = Member::with_history(EtcdRelease::DEFAULT);
    member.start(&[]);
    member.call(async |client| client.compact(200).await).unwrap();
    member.stop();
    sync_freelist(&member.db());

    let before = fs::read(member.db()).unwrap();
    succeeds(&mut raise(&member, 301));
    let once = fs::read(member.db()).unwrap();
    succeeds(&mut raise(&member, 301));
    assert!(fs::read(member.db()).unwrap() == once);

    // A crash before the meta page is written leaves the database as it was.
    let mut crashed = member.copy();
    write(&crashed.db(), 0, &before[..2 * Layout::of(&member.db()).page_size]);
    crashed.start(&[]);
    assert_eq!((crashed.revision(), crashed.keys().len()), (301, 300));

    member.start(&[]);
    assert_eq!((member.revision(), member.keys().len()), (1_000_000_301, 300));
}

#[test]
fn a_running_member_and_one_with_no_raft_snapshot_are_refused() {
    let mut member = Member::new(EtcdRelease::DEFAULT);
    member.start(&[]);
    member.fill(3, 10);
    refuses(&mut raise(&member, RAISED), 1, "etcd is still running");
    member.stop();
    let before = fs::read(member.db()).unwrap();
    refuses(&mut raise(&member, RAISED), 1, "records no raft snapshot");
    assert!(fs::read(member.db()).unwrap() == before);
}
