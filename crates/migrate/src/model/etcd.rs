//! The etcd parts of a journal. Never rename their fields or variants.

use std::collections::BTreeMap;

use quorate_core::{ClusterId, MemberId};
use serde::{Deserialize, Serialize};

/// What must be unchanged after a migration, and how to connect to check it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub cluster: ClusterId,
    /// By Pod.
    pub members: BTreeMap<String, MemberId>,
    pub has_auth: bool,
    pub access: Access,
    /// The Secrets that the migration creates.
    pub copies: Vec<SecretCopy>,
}

/// Where to find the credentials for connecting as root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// A name in the members' certificate, and its CA.
    pub server: Option<(String, Location)>,
    /// A client's certificate and key.
    pub identity: Option<(Location, Location)>,
    pub password: Option<Location>,
}

/// Where a value is stored. A journal holds these instead of keys and passwords.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(tag = "in", rename_all = "camelCase")]
pub enum Location {
    Secret {
        name: String,
        key: String,
    },
    ConfigMap {
        name: String,
        key: String,
    },
    /// An environment variable with a literal value.
    Variable {
        pod: String,
        name: String,
    },
}

impl Location {
    pub fn secret(name: &str, key: &str) -> Self {
        Self::Secret { name: name.into(), key: key.into() }
    }

    pub fn config_map(name: &str, key: &str) -> Self {
        Self::ConfigMap { name: name.into(), key: key.into() }
    }

    /// The Secret's name, if the value is under the key `wanted` of a Secret.
    pub fn secret_with(&self, wanted: &str) -> Option<&str> {
        let Self::Secret { name, key } = self else { return None };
        (key == wanted).then_some(name)
    }

    /// Another key of the same Secret.
    pub fn with_key(&self, key: &str) -> Option<Self> {
        let Self::Secret { name, .. } = self else { return None };
        Some(Self::secret(name, key))
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Snapshot { pod: String },
    Copy(SecretCopy),
}

/// A Secret to create. The values for each key are concatenated.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretCopy {
    pub name: String,
    pub keys: BTreeMap<String, Vec<Location>>,
}
