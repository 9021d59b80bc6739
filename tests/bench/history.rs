//! Writes a continuous backup of a million revisions with the agent's own format code, because etcd would take too
//! long to make them.

use std::{fs, path::Path};

use anyhow::{Context, Result};
use k8s_openapi::jiff::Timestamp;
use prost::Message;
use quorate_core::ClusterId;
use quorate_core::snapshot::{RestorableRange as Range, RestorePoint as Point};
use quorate_snapshot_controller::agent::backup::changes::{END, Header, Record, Revision};
use quorate_snapshot_controller::agent::backup::{description::Owner, layout};
use ring::digest::{SHA256, digest};

pub const REVISIONS: i64 = 1_000_000;
/// None of them is in the snapshot.
pub const KEYS: i64 = 100_000;
pub const VALUE: usize = 256;
/// A revision takes a millisecond, so this is the default interval.
const PER_FILE: i64 = 5000;
/// As Kubernetes compacts: every five minutes, to the revision of five minutes before.
const PER_COMPACTION: i64 = 300_000;

/// etcd's `mvccpb.KeyValue`.
#[derive(Message)]
struct KeyValue {
    #[prost(string, tag = "1")]
    key: String,
    #[prost(int64, tag = "2")]
    create_revision: i64,
    #[prost(int64, tag = "3")]
    mod_revision: i64,
    #[prost(int64, tag = "4")]
    version: i64,
    #[prost(bytes = "vec", tag = "5")]
    value: Vec<u8>,
}

/// Lays out `destination` as the agent would. The snapshot, which has the revision `base`, is on the same file system.
pub fn write(destination: &Path, snapshot: &Path, base: i64, compacts: bool) -> Result<()> {
    let owner = Owner { namespace: "bench".into(), cluster: "db".into(), uid: "0123abcd".into() };
    let (cluster_id, start) = (ClusterId(1), Timestamp::now().as_millisecond() - REVISIONS);
    let point = |serial| {
        Timestamp::from_millisecond(start + serial).map(|time| Point { time, revision: base + serial })
    };
    let folder = destination.join(owner.folder()).join(layout::history(point(0)?.time, cluster_id));
    fs::create_dir_all(&folder)?;
    fs::hard_link(snapshot, folder.join(layout::snapshot(point(0)?)))?;

    let mut put = KeyValue { value: vec![7; VALUE], ..KeyValue::default() };
    for first in (0..REVISIONS).step_by(PER_FILE as usize) {
        let (mut file, last) = (Vec::new(), first + PER_FILE);
        let range = Range { from: point(first)?, to: point(last)? };
        Header { owner: owner.clone(), cluster_id, etcd_version: None, from: range.from }.write(&mut file)?;
        for serial in first..last {
            let (revision, after, key) = (base + serial + 1, start + serial, serial % KEYS);
            (put.key, put.version) = (format!("changed/{key:06}"), serial / KEYS + 1);
            (put.create_revision, put.mod_revision) = (base + key + 1, revision);
            Record::Revision(Revision { revision, after, seen: after + 1 }).write(&mut file)?;
            Record::Put(put.encode_to_vec()).write(&mut file)?;
        }
        if compacts && last % PER_COMPACTION == 0 {
            Record::Time(start + last).write(&mut file)?;
            Record::Compacted(base + last - PER_COMPACTION).write(&mut file)?;
        }
        file.extend(END);
        file.extend(digest(&SHA256, &file).as_ref());
        let path = folder.join(layout::changes(range));
        fs::create_dir_all(path.parent().context("it has no folder")?)?;
        fs::write(path, file)?;
    }
    Ok(())
}
