//! The Redpanda parts of a journal. Never rename their fields or variants.

use std::collections::BTreeMap;

use quorate_redpanda::NodeId;
use serde::{Deserialize, Serialize};

use super::object::Ref;

/// What must be unchanged after a migration, and how to connect to check it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Baseline {
    pub cluster_uuid: String,
    /// By the Pod's name.
    pub nodes: BTreeMap<String, NodeId>,
    pub old_login: Login,
    pub new_login: Login,
    /// The Secrets and ConfigMaps that the migration creates.
    pub copies: Vec<Ref>,
}

/// Where to find the credentials for the Admin API. It does not hold the credentials themselves.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Login {
    /// The Secret with the `ca.crt`, if the Admin API has TLS.
    pub ca: Option<String>,
    pub client: Option<String>,
    pub user: Option<User>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct User {
    pub name: StringSource,
    pub password: SecretKey,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum StringSource {
    Plain(String),
    Secret(SecretKey),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SecretKey {
    pub secret: String,
    pub key: String,
}

impl SecretKey {
    pub fn new(secret: &str, key: &str) -> Self {
        Self { secret: secret.into(), key: key.into() }
    }
}

impl User {
    /// The user in a Secret with the keys that `spec.auth` expects.
    pub fn in_secret(name: &str) -> Self {
        let key = |key| SecretKey::new(name, key);
        Self { name: StringSource::Secret(key("username")), password: key("password") }
    }
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    /// Copies a Secret or ConfigMap to [`copy_of`].
    Copy(Ref),
    /// Writes a user to [`user_secret`].
    SaveUser(User),
    /// Waits until the Brokers run in shadow mode.
    AwaitShadows,
}

pub fn copy_of(original: &Ref) -> Ref {
    Ref::new(&original.api_version, &original.kind, &format!("{}-quorate", original.name))
}

pub fn user_secret(cluster: &str) -> String {
    format!("{cluster}-quorate-superuser")
}
