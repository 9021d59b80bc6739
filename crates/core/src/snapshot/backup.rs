use kube::KubeSchema;
use serde::{Deserialize, Serialize};

use super::Location;

/// Snapshots on a schedule. It takes the snapshot controller.
#[derive(KubeSchema, Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Backup {
    #[schemars(length(max = 256))]
    pub schedule: String,

    pub destination: Location,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<u32>,
}
