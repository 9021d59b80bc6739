//! A continuous backup's file of changes.

use std::{env, io};

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;
use prost::Message;
use quorate_core::ClusterId;
use quorate_core::snapshot::{RestorableRange, RestorePoint};
use quorate_etcd_storage::{KeyValue, Replay, snapshot_revision};
use quorate_snapshot_controller::agent::backup::changes::{
    AllLeases, AuthChanged, END, Header, Lease, Reader, Record, Revision,
};
use quorate_snapshot_controller::agent::backup::{choose::Target, description::Owner, player::Player};
use ring::digest::{SHA256, digest};

use crate::{etcd::SNAPSHOT, file_with};

const CLUSTER: ClusterId = ClusterId(1);

fn base() -> RestorePoint {
    let revision = snapshot_revision(file_with(&SNAPSHOT).into_file()).unwrap();
    RestorePoint { time: Timestamp::UNIX_EPOCH, revision }
}

/// The checksum is left off, and [`check`] adds it.
pub fn seeds() -> Result<Vec<Vec<u8>>> {
    let (mut file, from) = (Vec::new(), base());
    let owner = Owner { namespace: "ns".into(), cluster: "db".into(), uid: "0123abcd".into() };
    Header { owner, cluster_id: CLUSTER, etcd_version: "3.6.17".parse().ok(), from }.write(&mut file)?;
    let revision =
        |serial| Record::Revision(Revision { revision: from.revision + serial, after: 0, seen: serial });
    let pair = |key: &str, lease| KeyValue { key: key.into(), value: b"value".into(), lease }.encode_to_vec();
    let records = [
        Record::Lease(Lease { id: 7, ttl: Some(60) }),
        revision(1),
        Record::Put(pair("key/0", 7)),
        Record::Put(pair("new", 0)),
        revision(2),
        Record::Delete(pair("key/0", 0)),
        Record::Time(3),
        Record::Revoked(7),
        Record::AllLeases(AllLeases { ids: vec![8, 9] }),
        Record::Compacted(from.revision + 1),
        Record::AuthChanged(AuthChanged { snapshot_time: 0, snapshot_revision: 1 }),
    ];
    records.into_iter().try_for_each(|record| record.write(&mut file))?;
    Ok(vec![[&file[..], &END].concat()])
}

/// No file passes with the wrong checksum. One that passes gives a valid database, at the revision that was reported.
pub fn check(input: &[u8]) -> bool {
    let mut file = [input, digest(&SHA256, input).as_ref()].concat();
    let Ok(last) = last_revision(&file) else { return false };
    let (from, snapshot, restored) = (base(), file_with(&SNAPSHOT), file_with(b""));
    let mut player =
        Player::new(Replay::open(snapshot.into_file(), &env::temp_dir()).unwrap(), from, Target::Latest);
    let range =
        RestorableRange { from, to: RestorePoint { revision: last.unwrap_or(from.revision), ..from } };
    let is_played = player.play(&mut &file[..], CLUSTER, range).is_ok() && player.stop.is_none();
    if is_played && player.replay.write(restored.reopen().unwrap()).is_ok() {
        assert_eq!(snapshot_revision(restored.into_file()).unwrap(), player.point.revision);
    }
    file[input.len()] ^= 1;
    assert!(last_revision(&file).is_err());
    is_played
}

fn last_revision(mut file: &[u8]) -> io::Result<Option<i64>> {
    let (mut reader, mut last) = (Reader::new(&mut file)?, None);
    while let Some(record) = reader.record()? {
        if let Record::Revision(it) = record {
            last = Some(it.revision);
        }
    }
    Ok(last)
}
