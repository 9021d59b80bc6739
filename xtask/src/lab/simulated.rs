//! Addresses for Pods that are only simulated, by a program on the control plane.

use std::net::IpAddr;

use anyhow::{Context, Result};

use super::{Fault, Lab, config::Host, network::in_network_of};
use crate::shell::Run;

/// A /16, on an IPv4 lab.
pub const SIMULATED_NETWORK: &str = "10.250.0.0";

impl Lab {
    /// Routes those addresses from every host to the control plane, which treats them as local.
    pub fn route_simulated_pods(&self) -> Result<()> {
        let via = format!("route replace {SIMULATED_NETWORK}/16 via {}\n", self.address());
        let local = (Host::CONTROL_PLANE, format!("route replace local {SIMULATED_NETWORK}/16 dev lo\n"));
        for (host, route) in self.config.node_hosts().map(|node| (node, via.clone())).chain([local]) {
            let init = self.init(host).with_context(|| format!("{host} is off"))?;
            in_network_of(&init, "ip")?.args(["-batch", "-"]).feed(&route)?;
        }
        Ok(())
    }

    /// Drops all traffic to these simulated Pods.
    pub fn cut_off_simulated_pods(&self, addresses: &[IpAddr]) -> Result<Fault> {
        let set = addresses.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        let chain =
            format!("chain input {{ type filter hook input priority 0; ip daddr {{ {set} }} drop; }}");
        self.command("nft").args(["--file", "-"]).feed(&format!("table inet simulated {{\n{chain}\n}}\n"))?;
        let (mut fault, lab) = (Fault::default(), self.clone());
        fault.on_restore(move || lab.command("nft").arg("delete table inet simulated").read().map(drop));
        Ok(fault)
    }
}
