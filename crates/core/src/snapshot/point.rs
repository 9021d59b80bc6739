//! Points in a backup's history.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

/// RFC 3339. The format `date-time` alone admits a few texts that cannot be decoded.
const TIME: &str = "^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]{1,9})?([Zz]|[+-][01][0-9]:[0-5][0-9])$";

/// A time, and the cluster's revision at that time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct RestorePoint {
    /// In RFC 3339.
    #[schemars(with = "String", extend("format" = "date-time"))]
    pub time: Timestamp,
    /// etcd's revision.
    pub revision: i64,
}

impl fmt::Display for RestorePoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (revision {})", self.time, self.revision)
    }
}

/// Which point of a backup to restore. With neither `time` nor `revision`, it is the latest.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("!has(self.time) || !has(self.revision)").message("must not have both time and revision"))]
#[non_exhaustive]
pub struct BackupTarget {
    /// A time in RFC 3339, such as `2027-01-02T15:04:05Z`.
    #[schemars(with = "Option<String>", regex(pattern = TIME), extend("format" = "date-time"))]
    pub time: Option<Timestamp>,

    /// etcd's revision.
    #[schemars(range(min = 1))]
    pub revision: Option<i64>,

    /// Whose backup to restore, if the folder holds several clusters': `<namespace>/<name>`, or the `EtcdCluster`'s
    /// UID, of which eight characters are enough.
    #[schemars(length(min = 1, max = 320))]
    pub cluster: Option<String>,
}

impl BackupTarget {
    /// Follows the backup's URI in a sentence.
    pub fn describe(&self) -> String {
        match (self.time, self.revision) {
            (Some(time), _) => format!("at {time}"),
            (_, Some(revision)) => format!("at revision {revision}"),
            _ => "at its latest point".into(),
        }
    }
}
