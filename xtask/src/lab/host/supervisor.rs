//! What a host's first process does: restart daemons and reap orphans.

use std::{
    fs::File,
    process::Command,
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use rustix::process::{WaitOptions, wait};

use crate::lab::{Lab, STATE, config::Host};

const TICK: Duration = Duration::from_millis(100);
const RESTART_DELAY: Duration = Duration::from_secs(1);

pub(super) struct Supervisor<'a> {
    lab: &'a Lab,
    host: Host,
    daemons: Vec<Daemon>,
}

struct Daemon {
    name: &'static str,
    command: Command,
    pid: Option<u32>,
    started: Instant,
}

impl Daemon {
    fn spawn(&mut self) -> Result<()> {
        self.pid = Some(self.command.spawn().with_context(|| format!("cannot start {}", self.name))?.id());
        self.started = Instant::now();
        Ok(())
    }
}

impl<'a> Supervisor<'a> {
    pub fn new(lab: &'a Lab, host: Host) -> Self {
        Self { lab, host, daemons: Vec::new() }
    }

    pub fn start(&mut self, name: &'static str, mut command: Command) -> Result<()> {
        let path = self.lab.dir.join(format!("log/{}-{name}.log", self.host));
        let log = File::options().create(true).append(true).open(path)?;
        command.current_dir(self.lab.disk(self.host)).stdout(log.try_clone()?).stderr(log);
        // Trades some memory for much less garbage collection, on a machine that runs a whole cluster.
        command.env("GOGC", "400");
        // The API server alone can have work for more than one core.
        if self.lab.config.limit_threads && name != "kube-apiserver" {
            command.env("GOMAXPROCS", "1");
        }
        let mut daemon = Daemon { name, command, pid: None, started: Instant::now() };
        daemon.spawn()?;
        self.daemons.push(daemon);
        Ok(())
    }

    /// Announces the boot, then supervises until the lab's files are gone. `on_tick` runs on this
    /// thread, so that the loop cannot reap its child processes.
    pub fn run(mut self, mut on_tick: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        File::create(self.lab.booted(self.host))?;
        while self.lab.dir.join(STATE).exists() {
            while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
                let pid = u32::try_from(pid.as_raw_nonzero().get()).ok();
                if let Some(daemon) = self.daemons.iter_mut().find(|daemon| daemon.pid == pid) {
                    eprintln!("{} ended: {status:?}", daemon.name);
                    daemon.pid = None;
                }
            }
            let due = |daemon: &&mut Daemon| daemon.pid.is_none() && daemon.started.elapsed() > RESTART_DELAY;
            self.daemons.iter_mut().filter(due).try_for_each(Daemon::spawn)?;
            if let Err(error) = on_tick(&mut self) {
                eprintln!("{error:#}");
            }
            thread::sleep(TICK);
        }
        Ok(())
    }
}
