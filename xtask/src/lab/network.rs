//! One bridge on the control plane, a veth pair to each node, and no default route anywhere.
//!
//! The namespaces have no names, so each ends with its last process.

use std::{fs, io, process::Command};

use anyhow::{Context, Result};

use super::{Lab, config::Host, process::Process};
use crate::shell::{Run, which};

/// Runs a program in another process's network namespace.
pub(super) fn in_network_of(process: &Process, program: &str) -> Result<Command> {
    let mut command = Command::new("nsenter");
    command.arg(format!("--net=/proc/{}/ns/net", process.pid)).arg("--");
    command.arg(which(program).with_context(|| format!("{program} is not installed"))?);
    Ok(command)
}

impl Lab {
    /// Sets up the network of `host`, whose first process `init` is the caller.
    pub(super) fn connect(&self, host: Host, init: &Process) -> Result<()> {
        let family = self.config.ip_family;
        for (setting, value) in [
            (family.pick("ipv4/ip_forward", "ipv6/conf/all/forwarding"), "1"),
            // Addresses are ours to assign, and checking for duplicates takes a second each.
            ("ipv6/conf/all/accept_dad", "0"),
            ("ipv6/conf/default/accept_dad", "0"),
            // The bridge is a switch: the control plane's kube-proxy must not see what crosses it.
            ("bridge/bridge-nf-call-iptables", "0"),
            ("bridge/bridge-nf-call-ip6tables", "0"),
        ] {
            match fs::write(format!("/proc/sys/net/{setting}"), value) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                written => written.with_context(|| format!("cannot set {setting}"))?,
            }
        }

        // Fixed, so that neighbours' caches are still right after a power cut.
        let mac = format!("02:00:00:00:00:{:02x}", host.0 + 1);
        let mut script = vec!["link set lo up".to_owned()];
        if host == Host::CONTROL_PLANE {
            script.push(format!("link add eth0 address {mac} type bridge mcast_snooping 0"));
            // A bridge with no live port loses its carrier, as it would with every node off.
            script.push("link add spare0 up master eth0 type veth peer name spare1".to_owned());
            script.push("link set spare1 up".to_owned());
        } else {
            let switch = self.init(Host::CONTROL_PLANE).context("the control plane is not running")?;
            let cable = format!(
                "link add {host} up master eth0 type veth peer name eth0 address {mac} netns /proc/{}/ns/net\n",
                init.pid
            );
            in_network_of(&switch, "ip")?.args(["-batch", "-"]).feed(&cable)?;
        }
        script.push("link set eth0 up".to_owned());
        script.push(format!("address add {} dev eth0{}", family.host_cidr(host), family.pick("", " nodad")));
        // A connection needs some route before kube-proxy's rules can redirect it.
        script.push(format!("route add {} dev eth0", family.services()));
        for node in self.config.node_hosts().filter(|node| *node != host) {
            script.push(format!("route add {} via {}", family.pods(node), family.host(node)));
        }
        Command::new("ip").args(["-batch", "-"]).feed(&(script.join("\n") + "\n")).map(drop)
    }

    /// Deletes a node's link, so that its peers get no TCP resets when its processes die.
    pub(super) fn disconnect(&self, node: Host) -> Result<()> {
        let Some(switch) = self.init(Host::CONTROL_PLANE) else { return Ok(()) };
        let link = |verb| in_network_of(&switch, "ip")?.args(["link", verb, &node.to_string()]).read();
        match link("delete") {
            Err(error) if link("show").is_ok() => Err(error),
            _ => Ok(()),
        }
    }

    /// Makes each node's next Pod get the first free address after the one that ends in `last`.
    pub fn assign_pod_addresses_after(&self, last: u8) -> Result<()> {
        self.config.node_hosts().try_for_each(|node| {
            // The CNI's host-local plugin keeps its place in this file.
            let dir = self.disk(node).join("lib/cni/networks/lab");
            fs::create_dir_all(&dir)?;
            Ok(fs::write(dir.join("last_reserved_ip.0"), self.config.ip_family.pod(node, last).to_string())?)
        })
    }

    /// Writes the resolver files that hosts and [`Lab::command`] mount.
    pub(super) fn write_resolver(&self) -> Result<()> {
        let etc = self.dir.join("etc");
        let (server, domain) = (self.config.ip_family.host(Host::CONTROL_PLANE), &self.config.domain);
        let resolver = format!(
            "nameserver {server}\nsearch default.svc.{domain} svc.{domain} {domain}\noptions ndots:5\n"
        );
        fs::write(etc.join("resolv.conf"), resolver)?;
        let machine = fs::read_to_string("/etc/nsswitch.conf").unwrap_or_default();
        let others = machine.lines().filter(|line| !line.starts_with("hosts:"));
        Ok(fs::write(
            etc.join("nsswitch.conf"),
            others.chain(["hosts: files dns\n"]).collect::<Vec<_>>().join("\n"),
        )?)
    }
}
