//! What an `EtcdSnapshot` keeps in an annotation, because backup tools restore it with a new UID and no status.

use kube::ResourceExt;
use quorate_core::metadata::{annotation, label, prevent_pruning};
use quorate_core::snapshot::{EtcdSnapshot, EtcdSnapshotStatus, SCHEDULE_LABEL, SnapshotPhase as Phase};
use quorate_core::{ConditionExt, ConditionType, Reason, find_condition};
use serde::{Deserialize, Serialize};

use super::names;

pub const RECORD: &str = "quorate.io/snapshot-record";
/// Velero puts this on everything that it restores.
const VELERO_RESTORE: &str = "velero.io/restore-name";

/// A stored format: fields are only ever added.
#[serde_with::skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// A copy of the manifest under another name is a new request.
    name: String,
    /// Of the original object. A schedule writes the record before there is a UID.
    uid: Option<String>,
    namespace: Option<String>,
    /// Set once it is `Complete` or `Failed`.
    status: Option<EtcdSnapshotStatus>,
}

impl Record {
    fn read(snapshot: &EtcdSnapshot) -> serde_json::Result<Option<Self>> {
        let record = annotation(&snapshot.metadata, RECORD).map(serde_json::from_str::<Self>).transpose()?;
        Ok(record.filter(|record| record.name == snapshot.name_any()))
    }

    fn write(&self, snapshot: &mut EtcdSnapshot) {
        snapshot.annotations_mut().insert(RECORD.into(), serde_json::json!(self).to_string());
    }
}

/// Whether this object is a copy of one that was backed up. Such a copy never takes a snapshot.
pub fn is_restored(snapshot: &EtcdSnapshot) -> bool {
    let status = snapshot.status.as_ref();
    if let Some(artifact) = status.and_then(|status| status.artifact.as_ref()) {
        return !names::is_own_file(snapshot, &artifact.location);
    }
    let by_velero = label(&snapshot.metadata, VELERO_RESTORE).is_some();
    match Record::read(snapshot) {
        Err(_) => true,
        Ok(Some(Record { uid: Some(uid), .. })) => snapshot.uid() != Some(uid),
        Ok(Some(record)) => by_velero || record.status.is_some(),
        // A schedule creates none without a record, so this one is from a backup of an earlier release.
        Ok(None) if names::is_scheduled(snapshot) => {
            let ready = status.and_then(|status| find_condition(&status.conditions, ConditionType::Ready));
            by_velero || ready.is_none_or(|ready| ready.has_reason(Reason::ResultMissing))
        }
        Ok(None) => by_velero,
    }
}

/// The status that the original of a restored snapshot ended with, or why there is none.
pub fn result(snapshot: &EtcdSnapshot) -> Result<EtcdSnapshotStatus, String> {
    let record = Record::read(snapshot).map_err(|_| format!("its annotation {RECORD} is damaged"))?;
    let Record { uid, status, .. } = record.unwrap_or_default();
    let Some(status) = status else {
        let uri = snapshot.spec.destination.join(&names::file_pattern(snapshot, uid.as_deref())).uri();
        let why = if uid.is_some() { "before it had ended" } else { "with no record of its result" };
        return Err(format!("it was backed up {why}. If the original was completed, its file is {uri}"));
    };
    match (status.phase, &status.artifact) {
        (Phase::Failed, None) => Ok(status),
        (Phase::Complete, Some(file)) if names::may_be_file(snapshot, &file.location) => Ok(status),
        // Anybody who can create the object can write the annotation, and pruning removes the file that it names.
        (Phase::Complete, Some(file)) => {
            Err(format!("its record names {}, which does not match its name and destination", file.uri))
        }
        _ => Err(format!("its annotation {RECORD} is damaged")),
    }
}

/// A copy in another namespace shares its file with an original that may still need it.
pub fn may_remove_file(snapshot: &EtcdSnapshot) -> bool {
    let namespace = Record::read(snapshot).ok().flatten().and_then(|record| record.namespace);
    !is_restored(snapshot) || namespace.is_some_and(|it| Some(it) == snapshot.namespace())
}

/// Brings the metadata up to date with the stored status.
pub fn update(snapshot: &mut EtcdSnapshot) {
    let ended = snapshot.status.clone().filter(|it| matches!(it.phase, Phase::Complete | Phase::Failed));
    let (name, stored) = (snapshot.name_any(), Record::read(snapshot).ok().flatten());
    let record = match ended {
        status if !is_restored(snapshot) => {
            Some(Record { name, uid: snapshot.uid(), namespace: snapshot.namespace(), status })
        }
        None => None,
        Some(status) => {
            let stored = stored.clone().unwrap_or_default();
            // A copy's own failure must not erase what is known of the original's file.
            let status =
                if status.artifact.is_some() { Some(status) } else { stored.status.or(Some(status)) };
            Some(Record { name, status, ..stored })
        }
    };
    if let Some(record) = record.filter(|record| Some(record) != stored.as_ref()) {
        record.write(snapshot);
    }
    if label(&snapshot.metadata, SCHEDULE_LABEL).is_some() || names::is_scheduled(snapshot) {
        prevent_pruning(&mut snapshot.metadata);
    }
}

/// Marks a snapshot that a schedule is about to create as new.
pub fn begin(snapshot: &mut EtcdSnapshot) {
    Record { name: snapshot.name_any(), ..Record::default() }.write(snapshot);
}
