//! The disruption slot, as status stores it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Intent, Reason};

/// The disruption slot: the one member that may be disrupted. It is stored by compare-and-swap before the
/// disruption starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Disruption {
    /// The member's name.
    pub member: String,
    /// What is being done to it.
    pub kind: DisruptionKind,
    /// The `intent` that a member gets once it has been removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub then: Option<Intent>,
}

impl Disruption {
    pub fn new(member: &str, kind: DisruptionKind, then: Option<Intent>) -> Self {
        Self { member: member.into(), kind, then }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum DisruptionKind {
    Restart,
    ScaleDown,
    Replace,
    Defragment,
}

impl DisruptionKind {
    /// The reason of `Progressing` while a member has the slot for this.
    pub fn reason(self) -> Reason {
        match self {
            Self::Restart => Reason::Rolling,
            Self::ScaleDown => Reason::ScalingDown,
            Self::Replace => Reason::Replacing,
            Self::Defragment => Reason::Defragmenting,
        }
    }

    /// For messages such as "Restart of db-1 finished".
    pub fn noun(self) -> &'static str {
        match self {
            Self::Restart => "Restart",
            Self::ScaleDown => "Removal",
            Self::Replace => "Replacement",
            Self::Defragment => "Defragmentation",
        }
    }
}
