//! Simulates the scheduler, the kubelets, the provisioner and etcd itself, for every etcd Pod that it finds.
//!
//! Its clusters bootstrap and then idle: they hold no keys, and their members never change. Connections,
//! mutual TLS, gRPC and `/health` are real, since those are what costs the controller CPU and memory.
//!
//! The first argument is a /16 whose addresses are all local. Each line of standard input names a namespace whose
//! cluster loses its quorum, or gets it back. It ends with its input.

mod etcd;
mod kubelet;
mod server;

#[rustfmt::skip]
#[allow(clippy::all, dead_code, reason = "written by `cargo xtask gen`")]
#[path = "../../../crates/etcd/src/generated/etcdserverpb.rs"]
mod pb;

use std::{io::stdin, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let network: Ipv4Addr =
        std::env::args().nth(1).context("run this through `cargo xtask bench fleet`")?.parse()?;
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let fleet = Arc::new(etcd::Fleet::default());
    let commanded = fleet.clone();
    std::thread::spawn(move || {
        stdin().lines().map_while(Result::ok).for_each(|namespace| commanded.toggle_quorum(&namespace));
        std::process::exit(0);
    });
    let client = kube::Client::try_default().await?;
    tokio::try_join!(server::run(fleet.clone()), kubelet::run(client, network, &fleet)).map(drop)
}
