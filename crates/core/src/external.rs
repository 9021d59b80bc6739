//! What the ConfigMap of a cluster with externally managed members holds, for the tools that place them.

use std::net::Ipv4Addr;

use serde::{Deserialize, Serialize};

/// The folder in a member's [`directory`] that holds its data.
pub const DATA: &str = "data";

/// In the name of a configuration file that serves plain HTTP as well as TLS.
pub const WITH_PLAINTEXT: &str = "-with-plaintext-";

pub fn config_map(cluster: &str) -> String {
    format!("{cluster}-config")
}

pub fn member(cluster: &str, address: Ipv4Addr) -> String {
    format!("{cluster}-{address}")
}

/// The address in a name made by [`member`].
pub fn address(cluster: &str, member: &str) -> Option<Ipv4Addr> {
    member.strip_prefix(cluster)?.strip_prefix('-')?.parse().ok()
}

pub fn peer_url(address: Ipv4Addr) -> String {
    format!("https://{address}:{}", crate::names::PEER_PORT)
}

/// Where a member's files are on its host.
pub fn directory(namespace: &str, cluster: &str) -> String {
    format!("/var/lib/quorate/{namespace}/{cluster}")
}

/// The key of a member's static Pod manifest.
pub fn manifest_key(member: &str) -> String {
    format!("{member}.yaml")
}

/// The key of a member's etcd configuration file.
pub fn config_key(member: &str) -> String {
    format!("{member}.conf.yaml")
}

/// The key of a member's list of [`HostFile`]s.
pub fn files_key(member: &str) -> String {
    format!("{member}.files.json")
}

/// A file that must be on a member's host before its manifest is.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct HostFile {
    /// Relative to the [`directory`].
    pub path: String,
    /// The Secret that has the content. If unset, the ConfigMap has it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    pub key: String,
}

impl HostFile {
    pub fn new(path: String, secret: Option<&str>, key: &str) -> Self {
        Self { path, secret: secret.map(Into::into), key: key.into() }
    }
}
