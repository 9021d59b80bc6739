//! Keeping the database within its quota.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Amount;

/// What Quorate does by itself about space. Everything is on unless it is turned off.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Maintenance {
    /// Defragment a member that meets both thresholds, or is at 80% of its quota and can give back 10%. The
    /// default is true.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub defragment: Option<bool>,

    /// How much a member must be able to give back. The default is 100Mi.
    #[x_kube(validation = Rule::new("isQuantity(string(self)) && quantity(string(self)).compareTo(quantity('1Mi')) >= 0")
        .message("must be a quantity of at least 1Mi, such as 100Mi"))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_reclaimable: Option<Amount>,

    /// How much of its database that must be. The default is 30.
    #[schemars(range(min = 1, max = 100))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub min_reclaimable_percent: Option<u8>,

    /// On a NOSPACE alarm, compact, defragment, and disarm the alarm if that has freed enough. The default is
    /// true. Compacting drops all history, so it is left out if the spec sets `autoCompactionRetention`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recover_space: Option<bool>,
}

/// The largest member's database. It is written again only once it has moved by a hundredth of the quota.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Database {
    /// The size of its file, which is what counts against the quota.
    pub size_bytes: i64,
    /// What defragmenting would leave.
    pub in_use_bytes: i64,
    /// The size at which etcd stops accepting writes.
    pub quota_bytes: i64,
}

/// The fullest member's volume. It is written again only once it has moved by a fiftieth of the capacity.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct VolumeUse {
    /// What the database, the log and any other files take.
    pub used_bytes: i64,
    /// What is used and what is free, together.
    pub capacity_bytes: i64,
    /// The figures are the file system's own. Otherwise they come from the sizes of the claim and the database.
    #[serde(default)]
    pub measured: bool,
}
