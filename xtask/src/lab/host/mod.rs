//! Powering a host on and off.
//!
//! A host is a set of namespaces whose first process supervises its daemons. Killing that process
//! makes the kernel end everything else in it, mounts and network included.

mod control_plane;
mod node;
mod supervisor;

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    thread,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rustix::{
    mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount},
    process::Signal,
};

use super::{Lab, config::Host, process::Process};
use crate::shell::{Run, SYSTEM_PATH, outside, wait_for};

/// The steps of a boot. Each starts the next as a new program, to change namespaces.
#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum BootStep {
    /// Stays in the machine's namespaces, as the way back out for processes inside the lab.
    Keep,
    /// Joins the host's network and cgroups, while the machine's `/proc` is still in view.
    Join,
    /// Runs the daemons.
    Init,
}

/// The hidden subcommand behind each [`BootStep`].
pub fn run(step: BootStep, dir: &Path, number: u8) -> Result<()> {
    let (lab, host) = (Lab::read(dir)?, Host(number));
    let next = |flags: &[&str], step| {
        let mut command = Command::new("unshare");
        command
            .args(flags)
            .arg(lab.xtask())
            .args(["lab-daemon", "host", step])
            .arg(dir)
            .arg(number.to_string());
        command.env_clear().env("PATH", lab.daemon_path());
        command
    };
    match step {
        BootStep::Keep => {
            Process::current()?.record(&lab.disk(host).join("keeper.json"))?;
            next(&["--pid", "--net", "--mount", "--uts", "--ipc", "--fork", "--kill-child"], "join").run()
        }
        BootStep::Join => {
            ensure!(std::process::id() == 1, "only the lab may run this");
            let init = Process::current()?;
            init.record(&lab.disk(host).join("init.json"))?;
            lab.connect(host, &init)?;
            if host != Host::CONTROL_PLANE {
                lab.cgroups.enter(host)?;
                lab.attach_volumes().context("cannot attach the volumes")?;
            }
            Err(next(&["--cgroup"], "init").exec().into())
        }
        BootStep::Init => {
            ensure!(std::process::id() == 1, "only the lab may run this");
            rustix::system::sethostname(host.to_string().as_bytes())?;
            mount_system(&lab).context("cannot mount the host's file systems")?;
            if host == Host::CONTROL_PLANE { control_plane::run(&lab) } else { node::run(&lab, host) }
        }
    }
}

fn mount_system(lab: &Lab) -> Result<()> {
    let resolver = fs::canonicalize("/etc/resolv.conf")?;
    unmount("/sys", UnmountFlags::DETACH)?;
    for (kind, path) in [("proc", "/proc"), ("sysfs", "/sys"), ("tmpfs", "/run")] {
        mount(kind, path, kind, MountFlags::empty(), None)?;
    }
    if resolver.starts_with("/run") {
        fs::create_dir_all(resolver.parent().unwrap_or(&resolver))?;
        File::create(&resolver)?;
    }
    Ok(mount_bind(lab.dir.join("etc/resolv.conf"), resolver)?)
}

impl Lab {
    pub(super) fn xtask(&self) -> PathBuf {
        self.dir.join("xtask")
    }

    pub(super) fn keeper(&self, host: Host) -> Option<Process> {
        Process::recorded(&self.disk(host).join("keeper.json"))
    }

    pub(super) fn init(&self, host: Host) -> Option<Process> {
        Process::recorded(&self.disk(host).join("init.json"))
    }

    pub(super) fn is_on(&self, host: Host) -> bool {
        self.init(host).is_some()
    }

    /// Powers a host on, unless it is, and waits until its daemons have started.
    pub(super) fn boot(&self, host: Host) -> Result<()> {
        if self.is_on(host) {
            return Ok(());
        }
        self.halt(host)?;
        let log = self.dir.join(format!("log/{host}.log"));
        let output = File::create(&log)?;
        // In a session of its own, the host outlives the caller and the caller's Ctrl-C.
        let mut keeper = outside("setsid")
            .arg(self.xtask())
            .args(["lab-daemon", "host", "keep"])
            .arg(&self.dir)
            .arg(host.0.to_string())
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .spawn()?;
        let booted = wait_for(format_args!("{host} to boot"), 240, || {
            if keeper.try_wait()?.is_some() {
                bail!("{host} did not boot: {}", fs::read_to_string(&log)?.trim());
            }
            Ok(self.booted(host).exists().then_some(()))
        });
        thread::spawn(move || keeper.wait());
        booted
    }

    pub(super) fn boot_all(&self, hosts: &[Host]) -> Result<()> {
        in_parallel(hosts, |host| self.boot(host))
    }

    /// Cuts a host's power. Its disk stays.
    pub(super) fn halt(&self, host: Host) -> Result<()> {
        let unplugged = if host == Host::CONTROL_PLANE { Ok(()) } else { self.disconnect(host) };
        // The first process goes first, so that its parents are there to reap it.
        if let Some(init) = self.init(host) {
            init.signal(Signal::KILL)?;
            init.wait_until_gone()?;
        }
        if let Some(keeper) = self.keeper(host) {
            keeper.kill_group()?;
            keeper.wait_until_gone()?;
        }
        if self.booted(host).exists() {
            fs::remove_file(self.booted(host))?;
        }
        self.cgroups.remove(host)?;
        unplugged
    }

    pub(super) fn halt_many(&self, hosts: &[Host]) -> Result<()> {
        in_parallel(hosts, |host| self.halt(host))
    }

    fn booted(&self, host: Host) -> PathBuf {
        self.disk(host).join("booted")
    }

    fn daemon_path(&self) -> String {
        let tools = &self.tools;
        let dirs = [&tools.etcd, &tools.containerd, &tools.kubernetes.join("bin")]
            .map(|dir| dir.display().to_string());
        format!("{}:{SYSTEM_PATH}", dirs.join(":"))
    }

    /// Every node runs kube-proxy. So does the control plane, so that it reaches Services even when nodes are off.
    fn kube_proxy(&self, host: Host) -> Command {
        let family = self.config.ip_family;
        // kube-proxy requires a Node object, and the control plane has none.
        let node = Host(host.0.max(1));
        let mut command = Command::new("kube-proxy");
        command.arg("--kubeconfig").arg(self.kubeconfig("kube-proxy"));
        command
            .args([format!("--hostname-override={node}"), format!("--bind-address={}", family.host(host))]);
        // With no cluster CIDR it rewrites no source address, which the faults rely on.
        command.args(["--proxy-mode=nftables", "--conntrack-max-per-core=0", "--oom-score-adj=0"]);
        command
    }
}

fn in_parallel(hosts: &[Host], action: impl Fn(Host) -> Result<()> + Sync) -> Result<()> {
    thread::scope(|scope| {
        let action = &action;
        let threads: Vec<_> = hosts.iter().map(|host| scope.spawn(move || action(*host))).collect();
        threads.into_iter().try_for_each(|thread| thread.join().map_err(|_| anyhow!("a thread panicked"))?)
    })
}
