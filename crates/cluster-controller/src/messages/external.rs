//! What the tool that runs externally managed members must do.

use std::net::Ipv4Addr;

use derive_more::Display;
use quorate_core::{ClusterId, MemberId};

use super::member::Problem;

#[derive(Display)]
pub enum External<'a> {
    #[display("Recording the cluster's identity")]
    RecordingIdentity,
    #[display("Publishing the members' configuration")]
    Publishing,
    #[display("{member}: {}{}. Stop that etcd, and move {data} aside if it runs on that. Or drop the address",
        Problem::Foreign, found.map(|(id, cluster)| format!(": member {id} of the cluster {cluster}")).unwrap_or_default())]
    Foreign { member: &'a str, found: Option<(MemberId, ClusterId)>, data: &'a str },
    #[display("These members are not running: {}", _0.join(", "))]
    NotRunning(Vec<&'a str>),
    #[display("Waiting for {_0} to say what it runs, at /debug/vars on its client port")]
    NoCommandLine(&'a str),
    #[display("These members do not run what is published: {}", _0.join(", "))]
    Behind(Vec<&'a str>),
    #[display("Update none of them until every voter serves")]
    DoNotUpdate,
    #[display("{_0}. Export again once it has joined, so that it cannot start empty")]
    Start(Export<'a>),
    #[display("Once it has left status.members, remove its manifest and move {_0} aside")]
    CleanUp(&'a str),
}

/// The command that installs members on their hosts.
pub struct Export<'a> {
    pub cluster: &'a str,
    pub namespace: &'a str,
    pub hosts: Vec<Ipv4Addr>,
}

impl std::fmt::Display for Export<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self { cluster, namespace, hosts } = self;
        let addresses: Vec<_> = hosts.iter().map(ToString::to_string).collect();
        let (hosts, address) = match &*addresses {
            [only] => (only.clone(), only.as_str()),
            all => (format!("each of {}", all.join(", ")), "ADDRESS"),
        };
        write!(
            f,
            "Next, on {hosts}, run `kubectl quorate export {cluster} -n {namespace} --member {address} --root / \
             --manifests DIR` with the kubelet's manifest folder"
        )
    }
}
