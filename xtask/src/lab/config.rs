//! What a lab looks like, and the addresses that follow from it.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

/// The lab of `cargo xtask up`.
pub const DEFAULT_NAME: &str = "default";
const MAX_NODES: u8 = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub enum IpFamily {
    V4,
    V6,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize, Serialize)]
pub struct Config {
    pub name: String,
    pub nodes: u8,
    pub ip_family: IpFamily,
    pub domain: String,
    /// Runs most daemons on one thread, which uses less CPU when the cores are always busy. Not for benchmarks.
    #[serde(default)]
    pub limit_threads: bool,
}

impl Default for Config {
    fn default() -> Self {
        Self::named(DEFAULT_NAME)
    }
}

impl Config {
    /// Three nodes, IPv4 and `cluster.local`.
    pub fn named(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            nodes: 3,
            ip_family: IpFamily::V4,
            domain: "cluster.local".to_owned(),
            limit_threads: false,
        }
    }

    pub(super) fn validate(&self) -> Result<()> {
        validate_name(&self.name)?;
        ensure!(
            (1..=MAX_NODES).contains(&self.nodes),
            "a lab has 1 to {MAX_NODES} nodes, not {}",
            self.nodes
        );
        ensure!(self.domain.split('.').all(is_label), "{:?} is not a lower-case DNS domain", self.domain);
        Ok(())
    }

    pub(super) fn node_hosts(&self) -> impl Iterator<Item = Host> + use<> {
        (1..=self.nodes).map(Host)
    }
}

pub(super) fn validate_name(name: &str) -> Result<()> {
    ensure!(
        is_label(name),
        "a lab's name is up to 63 lower-case letters, digits and inner hyphens, not {name:?}"
    );
    Ok(())
}

fn is_label(text: &str) -> bool {
    (1..=63).contains(&text.len())
        && text.trim_matches('-') == text
        && text.bytes().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-')
}

/// A simulated machine: 0 is the control plane, the rest are nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Host(pub u8);

impl Host {
    pub const CONTROL_PLANE: Self = Self(0);
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match *self {
            Self::CONTROL_PLANE => f.write_str("control-plane"),
            Self(number) => write!(f, "node{number}"),
        }
    }
}

/// Every lab uses the same addresses: no two share a network.
impl IpFamily {
    fn address(self, net: u8, subnet: u8, last: u8) -> IpAddr {
        match self {
            Self::V4 => Ipv4Addr::new(10, net, subnet, last).into(),
            Self::V6 => Ipv6Addr::new(0xfd00, net.into(), subnet.into(), 0, 0, 0, 0, last.into()).into(),
        }
    }

    pub(super) fn pick<T>(self, v4: T, v6: T) -> T {
        if self == Self::V4 { v4 } else { v6 }
    }

    pub(super) fn host(self, host: Host) -> IpAddr {
        self.address(200, 0, if host == Host::CONTROL_PLANE { 1 } else { 10 + host.0 })
    }

    pub(super) fn host_cidr(self, host: Host) -> String {
        format!("{}/{}", self.host(host), self.pick(24, 64))
    }

    pub(super) fn api_server(self) -> SocketAddr {
        SocketAddr::new(self.host(Host::CONTROL_PLANE), 6443)
    }

    pub(super) fn pods(self, node: Host) -> String {
        format!("{}/{}", self.address(244, node.0, 0), self.pick(24, 64))
    }

    pub(super) fn pod(self, node: Host, last: u8) -> IpAddr {
        self.address(244, node.0, last)
    }

    /// A node's address as its own Pods see it.
    pub(super) fn pod_gateway(self, node: Host) -> IpAddr {
        self.address(244, node.0, 1)
    }

    pub(super) fn services(self) -> String {
        format!("{}/{}", self.address(96, 0, 0), self.pick(16, 112))
    }

    /// The ClusterIP of the `kubernetes` Service.
    pub(super) fn api_service(self) -> IpAddr {
        self.address(96, 0, 1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_leave_the_state_directory() {
        for name in ["", "..", "a/b", "/", "-a", "A"] {
            assert!(Config::named(name).validate().is_err(), "{name:?}");
        }
        assert!(Config::named("test-2").validate().is_ok());
    }

    #[test]
    fn sizes_and_domains_are_checked() {
        assert!(Config { nodes: 0, ..Config::default() }.validate().is_err());
        assert!(Config { nodes: MAX_NODES + 1, ..Config::default() }.validate().is_err());
        assert!(Config { domain: "a..b".into(), ..Config::default() }.validate().is_err());
    }
}
