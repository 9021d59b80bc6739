use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

use super::{Location, RestorePoint};
use crate::{Period, SecretRef};

const IS_CRON: &str = "self.matches('^ *(@[A-Za-z]+|[^ =]+( +[^ ]+){4,5}) *$')";
const MUST_BE_CRON: &str = "must be a cron expression in UTC, such as 0 */6 * * * or @daily";
const IS_POSITIVE: &str = "self.matches('[1-9]')";

/// Scheduled snapshots and continuous backup. They need the snapshot controller.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.schedule) || has(self.continuous)").message("must have a schedule, or continuous, or both"))]
#[non_exhaustive]
pub struct Backup {
    /// When to take a snapshot: a cron expression in UTC, such as `0 */6 * * *` or `@daily`. With six fields, the
    /// first is seconds.
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new(IS_CRON).message(MUST_BE_CRON))]
    pub schedule: Option<String>,

    pub continuous: Option<Continuous>,

    /// The prefix or folder that the files go under.
    pub destination: Location,

    /// How many of the newest good scheduled snapshots to keep. With neither this nor `retention`, all are kept.
    #[schemars(range(min = 1))]
    pub keep: Option<u32>,

    pub retention: Option<Retention>,

    pub verify: Option<Verify>,
}

/// Store every change, so that the cluster can be restored to any moment.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Continuous {
    /// How often new changes are written to the destination. The default is 5s.
    #[x_kube(validation = Rule::new(IS_POSITIVE).message("must be at least 1s"))]
    pub interval: Option<Period>,
}

impl Continuous {
    pub fn interval(&self) -> Duration {
        let seconds = self.interval.as_ref().map_or(5, |interval| interval.value().as_secs());
        Duration::from_secs(seconds.max(1).unsigned_abs())
    }
}

/// Which backups to keep. A file is deleted once no rule keeps it. The newest backup is always kept.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.age) || has(self.hourly) || has(self.daily) || has(self.weekly)")
    .message("must have at least one of age, hourly, daily and weekly"))]
#[non_exhaustive]
pub struct Retention {
    /// Keep everything from this long ago until now, such as `7d`. If only tiers are set, a continuous backup keeps a day.
    #[x_kube(validation = Rule::new(IS_POSITIVE).message("must be at least 1s"))]
    pub age: Option<Period>,

    /// Keep the last snapshot of each of this many hours. Hours without a snapshot do not count.
    #[schemars(range(min = 1))]
    pub hourly: Option<u32>,

    /// The same for days, in UTC.
    #[schemars(range(min = 1))]
    pub daily: Option<u32>,

    /// The same for weeks, which start on Monday.
    #[schemars(range(min = 1))]
    pub weekly: Option<u32>,
}

/// Restore the latest backup in a throwaway Pod on a schedule, and report the result as `BackupVerified`.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Verify {
    /// A cron expression in UTC. The default is `@daily`.
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new(IS_CRON).message(MUST_BE_CRON))]
    pub schedule: Option<String>,

    /// A Secret with an age private key, for an encrypted backup. Only the throwaway Pod gets it.
    pub decryption_secret_ref: Option<SecretRef>,
}

/// What the snapshot controller knows of the backup.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct BackupStatus {
    /// The URI of the continuous backup's folder.
    pub folder: Option<String>,

    /// What can be restored from that folder: the last eight ranges, oldest first. While the backup keeps up, the
    /// end of the last one is updated once a minute.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub ranges: Vec<RestorableRange>,

    /// Set if the backup had reached this point, and its last files have since gone missing.
    pub missing_up_to: Option<RestorePoint>,

    pub verification: Option<Verification>,
}

/// The last verification that has finished. `BackupVerified` has its result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verification {
    /// When it started.
    pub started_at: Time,
    /// A hash of the destination and the decryption Secret's name. If those change, the result no longer holds.
    pub hash: String,
}

impl BackupStatus {
    /// The latest point that a cluster's continuous backup in `destination` is known to have reached. After the
    /// destination has changed, status may still describe the old one.
    pub fn reached_in(&self, destination: &Location, cluster: &ObjectMeta) -> Option<RestorePoint> {
        let folder = folder_name(cluster.namespace.as_ref()?, cluster.name.as_ref()?, cluster.uid.as_ref()?);
        let is_current = self.folder.as_ref() == Some(&destination.join(&folder).uri());
        self.missing_up_to.or(self.ranges.last().map(|range| range.to)).filter(|_| is_current)
    }
}

/// Every revision from one point to another can be restored, and every time at which the agent was following.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct RestorableRange {
    pub from: RestorePoint,
    pub to: RestorePoint,
}

/// The name of the folder, under the destination, that holds a cluster's continuous backup. The UID tells apart
/// clusters that have the same name in different Kubernetes clusters.
pub fn folder_name(namespace: &str, cluster: &str, uid: &str) -> String {
    format!("{namespace}_{cluster}_{}", uid.get(..8).unwrap_or(uid))
}
