//! Fault injection: nodes, Pods and the network.

use std::{
    fs,
    net::IpAddr,
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use rustix::process::Signal;

use super::{
    Lab,
    load::PAUSE_PROGRAM,
    network::in_network_of,
    process::{Process, pids},
};
use crate::shell::{Run, wait_for};

/// An active fault. Dropping it ends the fault, even during a panic.
#[must_use = "the fault ends when this is dropped"]
#[derive(Default)]
pub struct Fault {
    undo_steps: Vec<Box<dyn FnOnce() -> Result<()> + Send + Sync>>,
}

impl Fault {
    /// Ends the fault, and returns the error that dropping it would only print.
    pub fn restore(mut self) -> Result<()> {
        self.undo()
    }

    pub(super) fn on_restore(&mut self, undo: impl FnOnce() -> Result<()> + Send + Sync + 'static) {
        self.undo_steps.push(Box::new(undo));
    }

    fn undo(&mut self) -> Result<()> {
        // Run every step, even if one fails.
        self.undo_steps.drain(..).map(|undo| undo()).collect::<Vec<_>>().into_iter().collect()
    }
}

impl Drop for Fault {
    fn drop(&mut self) {
        if let Err(error) = self.undo() {
            eprintln!("cannot end a fault: {error:#}");
        }
    }
}

impl Lab {
    /// Disconnects a node and powers it off. Its disk is kept.
    pub fn power_off(&self, node: &str) -> Result<Fault> {
        self.power_off_many(&[node])
    }

    /// Powers several nodes off at once. They also boot at once when the fault ends.
    pub fn power_off_many(&self, nodes: &[impl AsRef<str>]) -> Result<Fault> {
        let mut hosts = nodes.iter().map(|node| self.node(node.as_ref())).collect::<Result<Vec<_>>>()?;
        hosts.sort_by_key(|host| host.0);
        hosts.dedup();
        let mut fault = Fault::default();
        let (lab, to_boot) = (self.clone(), hosts.clone());
        fault.on_restore(move || lab.boot_all(&to_boot));
        self.halt_many(&hosts)?;
        Ok(fault)
    }

    /// Powers a node off, and deletes its Node object and its Pods without the minute that Kubernetes would wait.
    /// Volumes stay pinned to its name. When the fault ends, the node registers again.
    pub fn remove_node(&self, node: &str) -> Result<Fault> {
        let mut fault = self.power_off(node)?;
        let (lab, object) = (self.clone(), format!("node/{node}"));
        let kubectl = move |args: &[&str]| lab.command("kubectl").args(args).read();
        kubectl(&["delete", &object])?;
        let on_node = format!("--field-selector=spec.nodeName={node}");
        kubectl(&["delete", "pods", "--all-namespaces", &on_node, "--force", "--wait=false"])?;
        fault.on_restore(move || {
            wait_for(format_args!("{object} to take Pods again"), 120, || {
                let state = "--output=jsonpath={.status.conditions[?(@.type=='Ready')].status}{.spec.taints}";
                Ok(kubectl(&["get", &object, state]).is_ok_and(|state| state == "True").then_some(()))
            })
        });
        Ok(fault)
    }

    /// Stops a Pod's processes. The kernel goes on accepting connections for them.
    pub fn freeze(&self, pod: &Pod) -> Result<Fault> {
        let mut fault = Fault::default();
        // Unlike the v1 freezer, a signal leaves the kubelet able to kill the container.
        let mut seen = Vec::new();
        wait_for(format_args!("{} to freeze", pod.name_any()), 10, || {
            // Looking again catches children forked in the meantime.
            let mut running = workload(pod)?;
            running.retain(|process| !process.is_stopped() && !seen.contains(process));
            for process in &running {
                let frozen = process.clone();
                fault.on_restore(move || frozen.signal(Signal::CONT));
                process.signal(Signal::STOP)?;
            }
            seen.extend_from_slice(&running);
            Ok(running.is_empty().then_some(()))
        })?;
        Ok(fault)
    }

    /// Sends SIGKILL to a Pod's containers. The kubelet restarts them as its policy says.
    pub fn kill(&self, pod: &Pod) -> Result<()> {
        let processes = workload(pod)?;
        processes.iter().try_for_each(|process| process.signal(Signal::KILL))?;
        processes.iter().try_for_each(Process::wait_until_gone)
    }

    /// The executable of a Pod that has one process. The path is valid while that process runs.
    pub fn program(&self, pod: &Pod) -> Result<std::path::PathBuf> {
        Ok(format!("/proc/{}/exe", workload(pod)?.first().context("the Pod has no process")?.pid).into())
    }

    /// The peak resident memory of a Pod's processes.
    pub fn peak_resident_bytes(&self, pod: &Pod) -> Result<u64> {
        memory(pod, "VmHWM:")
    }

    pub fn resident_bytes(&self, pod: &Pod) -> Result<u64> {
        memory(pod, "VmRSS:")
    }

    /// Counts the packets that a Pod sends to these Pods' addresses, until the fault ends. It drops none.
    pub fn count_packets(&self, from: &Pod, to: &[Pod]) -> Result<(Fault, impl Fn() -> Result<u64> + use<>)> {
        let (mut fault, ip) = (Fault::default(), self.config.ip_family.pick("ip", "ip6"));
        let set = to.iter().map(|pod| Ok(address(pod)?.to_string())).collect::<Result<Vec<_>>>()?.join(", ");
        filter(&mut fault, from, "accept", &format!("{ip} daddr {{ {set} }} counter"))?;
        let sandbox = sandbox(from)?;
        let count = move || {
            let rules = in_network_of(&sandbox, "nft")?.arg("list ruleset").read()?;
            let count = rules.split("counter packets ").nth(1).and_then(|rest| rest.split(' ').next());
            Ok(count.context("the counter is gone")?.parse()?)
        };
        Ok((fault, count))
    }

    /// Drops all traffic between two groups of Pods, whether direct or through a Service.
    pub fn partition(&self, left: &[&Pod], right: &[&Pod]) -> Result<Fault> {
        let mut fault = Fault::default();
        let ip = self.config.ip_family.pick("ip", "ip6");
        // A client sees only a ClusterIP, but its server sees the client: both sides need rules.
        for (pods, others) in [(left, right), (right, left)] {
            let addresses =
                others.iter().map(|pod| Ok(address(pod)?.to_string())).collect::<Result<Vec<_>>>()?;
            ensure!(!addresses.is_empty(), "a partition needs a Pod on each side");
            let set = addresses.join(", ");
            for pod in pods {
                filter(
                    &mut fault,
                    pod,
                    &format!("{ip} saddr {{ {set} }} drop"),
                    &format!("{ip} daddr {{ {set} }} drop"),
                )?;
            }
        }
        Ok(fault)
    }

    /// Drops all of a Pod's traffic except loopback and its own kubelet's probes.
    pub fn isolate(&self, pod: &Pod) -> Result<Fault> {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        let node = self.node(node.with_context(|| format!("{} has no node", pod.name_any()))?)?;
        let family = self.config.ip_family;
        let (ip, kubelet) = (family.pick("ip", "ip6"), family.pod_gateway(node));
        let rules = |interface, address| {
            format!(
                "{interface} lo accept; {ip} {address} {kubelet} accept; \
                 icmpv6 type {{ nd-neighbor-solicit, nd-neighbor-advert }} accept; drop"
            )
        };
        let mut fault = Fault::default();
        filter(&mut fault, pod, &rules("iif", "saddr"), &rules("oif", "daddr"))?;
        Ok(fault)
    }
}

/// Adds rules inside the Pod's own network, in a table that no other fault shares.
fn filter(fault: &mut Fault, pod: &Pod, input: &str, output: &str) -> Result<()> {
    static SERIAL: AtomicU32 = AtomicU32::new(0);
    let on_node_network = pod.spec.as_ref().and_then(|spec| spec.host_network) == Some(true);
    ensure!(!on_node_network, "{} has no network of its own", pod.name_any());
    let sandbox = sandbox(pod)?;

    let table = format!("inet fault_{}_{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed));
    in_network_of(&sandbox, "nft")?.args(["--file", "-"]).feed(&format!(
        "table {table} {{
            chain input {{ type filter hook input priority 0; {input}; }}
            chain output {{ type filter hook output priority 0; {output}; }}
        }}\n"
    ))?;
    fault.on_restore(move || {
        // A deleted Pod's rules are already gone.
        if !sandbox.is_alive() {
            return Ok(());
        }
        match in_network_of(&sandbox, "nft")?.arg(format!("delete table {table}")).read() {
            Err(error) if sandbox.is_alive() => Err(error),
            _ => Ok(()),
        }
    });
    Ok(())
}

fn memory(pod: &Pod, field: &str) -> Result<u64> {
    let of_process = |process: &Process| {
        let status = fs::read_to_string(format!("/proc/{}/status", process.pid))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(kibibytes.context("the kernel does not say")?.trim().parse::<u64>()? * 1024)
    };
    workload(pod)?.iter().map(of_process).sum()
}

fn sandbox(pod: &Pod) -> Result<Process> {
    processes(pod)?.into_iter().find(is_sandbox).with_context(|| format!("{} is not running", pod.name_any()))
}

fn address(pod: &Pod) -> Result<IpAddr> {
    let address = pod.status.as_ref().and_then(|status| status.pod_ip.as_deref());
    Ok(address.with_context(|| format!("{} has no address", pod.name_any()))?.parse()?)
}

/// Found by cgroup, because the container IDs in a Pod's status lag behind restarts.
fn processes(pod: &Pod) -> Result<Vec<Process>> {
    let cgroup = format!("/pod{}/", pod.uid().context("the Pod was not read from the API server")?);
    let inside =
        |pid: &i32| fs::read_to_string(format!("/proc/{pid}/cgroup")).is_ok_and(|all| all.contains(&cgroup));
    Ok(pids().filter(inside).filter_map(Process::find).collect())
}

fn workload(pod: &Pod) -> Result<Vec<Process>> {
    let mut found = processes(pod)?;
    found.retain(|process| !is_sandbox(process));
    ensure!(!found.is_empty(), "{} has no running container", pod.name_any());
    Ok(found)
}

fn is_sandbox(process: &Process) -> bool {
    let arguments = fs::read_to_string(format!("/proc/{}/cmdline", process.pid)).unwrap_or_default();
    arguments.split('\0').next() == Some(PAUSE_PROGRAM)
}
