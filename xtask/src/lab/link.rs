//! Two labs, as a management cluster and a remote one.
//!
//! A veth pair joins their control planes, and only two ports are forwarded over it. Neither lab has a route to the
//! other's Pods, which have the same addresses as its own.

use std::path::{Path, PathBuf};
use std::{fs, net::SocketAddr, os::unix::fs::PermissionsExt};

use anyhow::{Context, Result, ensure};

use super::{Config, Fault, IpFamily, Lab, NAMESPACE, config::Host, network::in_network_of};
use crate::{images::Built, shell::Run, workspace};

/// The name of the remote lab's Secret.
pub const REMOTE_SECRET: &str = "edge";
/// In both labs, this port of [`Lab::address`] leads to a server in the management lab.
pub const STORE_PORT: u16 = 19000;
/// This port of [`Lab::address`] leads to the other lab's API server, whose certificate has the same address.
const API_PORT: u16 = 16443;
/// The administrator, as the other lab reaches this one.
pub(super) const FROM_OUTSIDE: &str = "linked-admin";
const LINKED: &str = "linked";
const ENDS: [&str; 2] = ["10.201.0.1", "10.201.0.2"];
/// The remote lab has Quorate's images only under this tag, so a Pod with the management cluster's cannot start.
pub const REMOTE_TAG: &str = "remote";

impl Lab {
    /// Runs `work` on a fresh management lab and a fresh remote one that it serves, and then removes both.
    pub fn scratch_pair(
        management: Config,
        images: &[Built],
        helm_args: &[&str],
        work: impl FnOnce(&Self, &Self) -> Result<()>,
    ) -> Result<()> {
        let name = format!("{}-remote", management.name);
        let remote = Config { name, domain: "edge.example".into(), ..management.clone() };
        let dir = tempfile::tempdir()?;
        let retag = |image: &Built| {
            if image.is_shipped() { image.retag(REMOTE_TAG, dir.path()) } else { Ok(image.clone()) }
        };
        let remote_images = images.iter().map(retag).collect::<Result<Vec<_>>>()?;
        let remote_values = format!("--set=managedRemotely.enabled=true,image.tag={REMOTE_TAG}");
        Self::scratch(
            management,
            images,
            &[helm_args, &["--set=remoteClusters.enabled=true"]].concat(),
            |management| {
                Self::scratch(remote, &remote_images, &[helm_args, &[&*remote_values]].concat(), |remote| {
                    management.link(remote)?;
                    management.add_remote(REMOTE_SECRET, &remote.kubeconfig_from_outside(), NAMESPACE)?;
                    work(management, remote)
                })
            },
        )
    }

    /// Runs `kubectl quorate remote add`, for the release in `namespace` of the cluster in `kubeconfig`.
    pub fn add_remote(&self, name: &str, kubeconfig: &Path, namespace: &str) -> Result<()> {
        let mut plugin = self.command(workspace::target_dir()?.join("debug/kubectl-quorate"));
        plugin.args(["remote", "add", name, "--remote-namespace", namespace, "--remote-kubeconfig"]);
        plugin.arg(kubeconfig).read().map(drop)
    }

    /// The other lab of the pair.
    pub fn linked(&self) -> Result<Self> {
        Self::open(&fs::read_to_string(self.dir.join(LINKED)).context("this lab is linked to no other")?)
    }

    /// Where the other lab's API server is, from inside this one.
    pub fn linked_api_server(&self) -> SocketAddr {
        SocketAddr::new(self.address(), API_PORT)
    }

    /// The administrator's kubeconfig, for a program inside the linked lab.
    pub fn kubeconfig_from_outside(&self) -> PathBuf {
        self.kubeconfig(FROM_OUTSIDE)
    }

    /// Drops the traffic between this lab's Pods and the other lab. Programs on the control plane still get through.
    pub fn cut_link(&self) -> Result<Fault> {
        self.filter_control_plane(
            "chain forward { type filter hook forward priority 0; oif link0 drop; iif link0 drop; }",
        )
    }

    /// Drops the traffic between the API server and the kubelets. Pods still reach each other, and the API server.
    pub fn cut_kubelets(&self) -> Result<Fault> {
        let nodes: Vec<_> =
            self.config.node_hosts().map(|node| IpFamily::V4.host(node).to_string()).collect();
        self.filter_control_plane(&format!(
            "chain input {{ type filter hook input priority 0; ip saddr {{ {} }} meta l4proto tcp drop; }}",
            nodes.join(", ")
        ))
    }

    fn filter_control_plane(&self, chain: &str) -> Result<Fault> {
        self.on_control_plane("nft", "--file", &format!("table ip cut {{\n{chain}\n}}\n"))?;
        let (mut fault, lab) = (Fault::default(), self.clone());
        fault.on_restore(move || lab.on_control_plane("nft", "--file", "delete table ip cut\n"));
        Ok(fault)
    }

    fn link(&self, remote: &Self) -> Result<()> {
        ensure!(self.config.ip_family == IpFamily::V4, "only IPv4 labs can be linked");
        let other = remote.init(Host::CONTROL_PLANE).context("the remote lab is not running")?.pid;
        let cable = format!("link add link0 type veth peer name link0 netns /proc/{other}/ns/net\n");
        self.on_control_plane("ip", "-batch", &cable)?;
        self.plug_in(remote, ENDS, &API_PORT.to_string())?;
        remote.plug_in(self, [ENDS[1], ENDS[0]], &format!("{API_PORT}, {STORE_PORT}"))
    }

    /// `ports` are those that lead to the other lab.
    fn plug_in(&self, other: &Self, [own_end, other_end]: [&str; 2], ports: &str) -> Result<()> {
        self.on_control_plane(
            "ip",
            "-batch",
            &format!("address add {own_end}/30 dev link0\nlink set link0 up\n"),
        )?;
        let (address, api_server) = (self.address(), self.config.ip_family.api_server());
        let outwards = format!("ip daddr {address} tcp dport {{ {ports} }} dnat to {other_end}");
        let rules = format!(
            "table ip link {{
                chain prerouting {{
                    type nat hook prerouting priority dstnat
                    iif link0 tcp dport {API_PORT} dnat to {api_server}
                    iif link0 tcp dport {STORE_PORT} dnat to {address}
                    {outwards}
                }}
                chain output {{ type nat hook output priority -100; {outwards}; }}
                chain postrouting {{ type nat hook postrouting priority srcnat; oif link0 masquerade; }}
            }}\n"
        );
        self.on_control_plane("nft", "--file", &rules)?;

        let own = fs::read_to_string(self.kubeconfig("admin"))?;
        let file = self.kubeconfig_from_outside();
        fs::write(&file, own.replace(&api_server.to_string(), &other.linked_api_server().to_string()))?;
        fs::set_permissions(file, PermissionsExt::from_mode(0o600))?;
        Ok(fs::write(self.dir.join(LINKED), &other.config.name)?)
    }

    /// Feeds a script to `ip` or `nft`, in the control plane's network.
    fn on_control_plane(&self, program: &str, flag: &str, script: &str) -> Result<()> {
        let init = self.init(Host::CONTROL_PLANE).context("the control plane is not running")?;
        in_network_of(&init, program)?.args([flag, "-"]).feed(script).map(drop)
    }
}
