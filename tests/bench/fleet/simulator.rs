//! The simulated nodes and etcd of `tests/fleet`, from the outside.

use std::{
    io::Write,
    process::{Child, Stdio},
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, Client, api::ListParams};
use quorate_core::names;
use xtask::{
    bench::SIMULATOR,
    lab::{Fault, Lab, SIMULATED_NETWORK},
};

use super::tenants::namespace;

pub struct Simulator {
    lab: Lab,
    process: Child,
    _suspended: Vec<Fault>,
}

impl Simulator {
    pub fn start(lab: &Lab) -> Result<Self> {
        let program = std::env::var_os(SIMULATOR).context("run this through `cargo xtask bench`")?;
        lab.route_simulated_pods()?;
        // The simulator replaces these daemons or does not need them, and suspending them frees CPU.
        let daemons = ["kube-scheduler", "kube-controller-manager", "kube-proxy", "provisioner"];
        let suspended = daemons.into_iter().map(|daemon| lab.suspend(daemon)).collect::<Result<_>>()?;
        let process = lab.command(program).arg(SIMULATED_NETWORK).stdin(Stdio::piped()).spawn()?;
        Ok(Self { lab: lab.clone(), process, _suspended: suspended })
    }

    /// Takes a cluster's quorum away, or gives it back.
    pub fn toggle_quorum(&mut self, tenant: usize) -> Result<()> {
        Ok(writeln!(
            self.process.stdin.as_mut().context("the simulator has no input")?,
            "{}",
            namespace(tenant)
        )?)
    }

    /// Drops every packet to the members that are chosen, by their namespace and name.
    pub async fn cut_off(&self, client: &Client, is_chosen: impl Fn(&str, &str) -> bool) -> Result<Fault> {
        let mut pods = Api::<Pod>::all(client.clone())
            .list(&ListParams::default().labels(names::ETCD_SELECTOR))
            .await?
            .items;
        pods.retain(|Pod { metadata, .. }| {
            is_chosen(
                metadata.namespace.as_deref().unwrap_or_default(),
                metadata.name.as_deref().unwrap_or_default(),
            )
        });
        self.lab.cut_off_simulated_pods(&pods.iter().map(quorate_tests::address).collect::<Result<Vec<_>>>()?)
    }
}

impl Drop for Simulator {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}
