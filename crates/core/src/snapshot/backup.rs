use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use super::Location;

/// Scheduled snapshots. They need the snapshot controller.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backup {
    /// A cron expression in UTC, such as `0 */6 * * *` or `@daily`. With six fields, the first is seconds.
    #[schemars(length(max = 256))]
    #[x_kube(validation = Rule::new("self.matches('^ *(@[A-Za-z]+|[^ =]+( +[^ ]+){4,5}) *$')")
        .message("must be a cron expression in UTC, such as 0 */6 * * * or @daily"))]
    pub schedule: String,

    /// The prefix or folder that the files go under.
    pub destination: Location,

    /// How many good scheduled snapshots to keep. Older ones are deleted with their files. If unset, all are kept.
    #[schemars(range(min = 1))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<u32>,
}
