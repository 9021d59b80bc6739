//! Faults of Kubernetes' own daemons.

use std::fs;

use anyhow::{Context, Result, ensure};
use rustix::process::Signal;

use super::{Fault, Lab, config::Host, process::Process};
use crate::shell::{Run, retry, wait_for};

const SUSPENDABLE: [&str; 4] = ["kube-scheduler", "kube-controller-manager", "kube-proxy", "provisioner"];

impl Lab {
    /// Sends SIGKILL to the API server. It stays down until the fault ends, which waits for it to be ready.
    pub fn restart_api_server(&self) -> Result<Fault> {
        let supervisor = self.init(Host::CONTROL_PLANE).context("the control plane is not running")?;
        let server = named(&supervisor, "kube-apiserver").next().context("the API server is down already")?;
        let mut fault = Fault::default();
        // The supervisor would start it again within a second.
        stop(&mut fault, supervisor)?;
        let lab = self.clone();
        fault.on_restore(move || {
            let ask = ["get", "--raw=/readyz", "--request-timeout=5s"];
            retry("the API server", 180, || lab.command("kubectl").args(ask).read()).map(drop)
        });
        server.signal(Signal::KILL)?;
        server.wait_until_gone()?;
        Ok(fault)
    }

    /// Stops a daemon, such as `kube-scheduler`, on every host that runs it.
    pub fn suspend(&self, daemon: &str) -> Result<Fault> {
        ensure!(SUSPENDABLE.contains(&daemon), "cannot suspend {daemon:?}, only {}", SUSPENDABLE.join(", "));
        let found: Vec<_> = self.supervisors().flat_map(|supervisor| named(&supervisor, daemon)).collect();
        ensure!(!found.is_empty(), "no host runs {daemon}");
        let mut fault = Fault::default();
        found.into_iter().try_for_each(|process| stop(&mut fault, process))?;
        Ok(fault)
    }

    /// Resumes the daemons that a killed test left stopped.
    pub(super) fn resume_daemons(&self) -> Result<()> {
        let mut all = self.supervisors().flat_map(|it| it.children().into_iter().chain([it]));
        all.try_for_each(|process| process.signal(Signal::CONT))
    }

    fn supervisors(&self) -> impl Iterator<Item = Process> {
        self.config.node_hosts().chain([Host::CONTROL_PLANE]).filter_map(|host| self.init(host))
    }
}

fn stop(fault: &mut Fault, process: Process) -> Result<()> {
    let stopped = process.clone();
    fault.on_restore(move || stopped.signal(Signal::CONT));
    process.signal(Signal::STOP)?;
    wait_for(format_args!("process {} to stop", process.pid), 10, || Ok(process.is_stopped().then_some(())))
}

fn named<'a>(supervisor: &Process, daemon: &'a str) -> impl Iterator<Item = Process> + use<'a> {
    supervisor.children().into_iter().filter(move |process| {
        let line = fs::read_to_string(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
        match line.split('\0').collect::<Vec<_>>()[..] {
            [_, "lab-daemon", name, ..] | [name, ..] => name == daemon,
            [] => false,
        }
    })
}
