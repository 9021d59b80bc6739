//! A broker's release, and what a cluster of mixed releases can do.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::Cluster;

/// The year, the feature release and the patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Version(pub u16, pub u16, pub u16);

impl Default for Version {
    fn default() -> Self {
        Self(25, 2, 1)
    }
}

impl Version {
    /// Redpanda's logical version, which rises by one with each feature release.
    pub fn logical(self) -> u16 {
        self.0 * 3 + self.1
    }

    pub fn has_restart_probes(self) -> bool {
        self >= Self(25, 1, 0)
    }

    pub fn ignores_unknown_properties(self) -> bool {
        self >= Self(25, 3, 0)
    }
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.trim_start_matches('v').split('.').map(str::parse).collect::<Vec<_>>()[..] {
            [Ok(year), Ok(feature), Ok(patch)] => Ok(Self(year, feature, patch)),
            _ => Err(format!("{text} is not a release")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.0, self.1, self.2)
    }
}

impl Cluster {
    /// Whether a broker of this release may start on the cluster's data.
    pub fn check_start(&self, own: Version) -> Result<(), String> {
        match self.active_version {
            Some(active) if own.logical() < active.logical() => {
                Err(format!("Incompatible downgrade detected: the cluster is at {active}, and this is {own}"))
            }
            Some(active) if own.logical() > active.logical() + 1 => {
                Err(format!("Attempted to upgrade from incompatible version {active} to {own}"))
            }
            _ => Ok(()),
        }
    }
}
