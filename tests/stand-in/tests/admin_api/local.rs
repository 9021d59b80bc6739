//! Stand-ins as processes, each on a loopback address of its own.

use std::{
    fs,
    net::Ipv4Addr,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::atomic::{AtomicU8, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use quorate_net::Address;
use quorate_redpanda::{ADMIN_PORT, Access, Client, ConfigPatch, Error, RPC_PORT};
use serde_json::{Value, json};
use tempfile::TempDir;

pub const NAME: &str = "rp-0.rp.test.svc";
pub const TIMEOUT: Duration = Duration::from_secs(60);

pub struct Local {
    pub ip: Ipv4Addr,
    pub dir: TempDir,
    /// The `redpanda` section of its configuration.
    pub config: Value,
    pub rpk: Value,
    /// For `rpk redpanda start`, each with a space before it.
    pub flags: &'static str,
    pub env: Vec<(&'static str, String)>,
    process: Option<Child>,
}

impl Local {
    pub fn new(bootstrap: &Value) -> Self {
        static SERIAL: AtomicU8 = AtomicU8::new(2);
        let [.., high, low] = std::process::id().to_be_bytes();
        let ip = Ipv4Addr::new(127, high, low, SERIAL.fetch_add(1, Ordering::Relaxed));
        let dir = tempfile::tempdir().unwrap();
        let mut properties =
            json!({"health_monitor_max_metadata_age": 0, "stand_in_move_ms": 0, "stand_in_recovery_ms": 0});
        bootstrap.as_object().unwrap().iter().for_each(|(name, value)| properties[name] = value.clone());
        fs::write(dir.path().join(".bootstrap.yaml"), properties.to_string()).unwrap();
        let config = json!({
            "data_directory": dir.path().join("data"),
            "rpc_server": {"address": ip, "port": RPC_PORT},
            "kafka_api": [{"address": ip, "port": 9093}],
            "admin": [{"name": "internal", "address": ip, "port": ADMIN_PORT}],
        });
        Self { ip, dir, config, rpk: Value::Null, flags: "", env: Vec::new(), process: None }
    }

    /// Seeds that have not been started.
    pub fn founders<const N: usize>(bootstrap: Value) -> [Self; N] {
        let mut all = [(); N].map(|()| Self::new(&bootstrap));
        let seeds = all.each_ref().map(|seed| seed.ip);
        all.iter_mut().for_each(|founder| founder.seed(&seeds));
        all
    }

    pub async fn cluster<const N: usize>(bootstrap: Value) -> Result<[Self; N]> {
        let mut all = Self::founders(bootstrap);
        all.iter_mut().for_each(Self::start);
        for broker in &all {
            broker.sees_health().await?;
        }
        Ok(all)
    }

    pub fn seed(&mut self, seeds: &[Ipv4Addr]) {
        let seed = |ip| json!({"host": {"address": ip, "port": RPC_PORT}});
        self.config["seed_servers"] = seeds.iter().map(seed).collect();
        self.config["empty_seed_starts_cluster"] = false.into();
    }

    fn rpk(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_quorate-redpanda-stand-in"));
        command.args(args.split(' ')).arg("--config").arg(self.file("redpanda.yaml")).envs(self.env.clone());
        command
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    /// Starts it, or kills it and starts it again.
    pub fn start(&mut self) {
        self.stop();
        fs::write(self.file("redpanda.yaml"), json!({"redpanda": self.config, "rpk": self.rpk}).to_string())
            .unwrap();
        let log = fs::File::create(self.file("log")).unwrap();
        self.process = Some(
            self.rpk(&format!("redpanda start{}", self.flags))
                .stdout(Stdio::null())
                .stderr(log)
                .spawn()
                .unwrap(),
        );
    }

    pub fn start_as(&mut self, version: &str) {
        self.env.push(("STAND_IN_VERSION", version.into()));
        self.start();
    }

    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            _ = process.kill();
            _ = process.wait();
        }
    }

    pub fn wipe(&mut self) {
        self.stop();
        fs::remove_dir_all(self.file("data")).unwrap();
    }

    /// Waits for it to fail, and returns its log.
    pub async fn failure(&mut self) -> Result<String> {
        let process = self.process.as_mut().context("not started")?;
        ensure!(!until(async || process.try_wait()?.context("it still runs")).await?.success());
        Ok(fs::read_to_string(self.file("log"))?)
    }

    pub fn topic(&self, args: &str) -> Result<()> {
        let output = self.rpk(&format!("topic {args}")).output()?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(())
    }

    pub fn admin(&self) -> Client {
        self.admin_with(NAME, &Access::default())
    }

    pub fn admin_with(&self, name: &str, access: &Access) -> Client {
        Client::new(Address::direct((self.ip, ADMIN_PORT)), name, access, TIMEOUT).unwrap()
    }

    pub async fn set(&self, properties: Value) -> Result<i64, Error> {
        let patch = ConfigPatch { upsert: serde_json::from_value(properties).unwrap(), remove: Vec::new() };
        self.admin().patch_cluster_config(&patch).await
    }

    pub async fn sees_health(&self) -> Result<()> {
        becomes(true, async || Ok(self.admin().health().await?.is_healthy)).await
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        self.stop();
    }
}

pub async fn until<T>(mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + TIMEOUT;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(Duration::from_millis(20)).await,
            outcome => return outcome,
        }
    }
}

pub async fn becomes<T: PartialEq + std::fmt::Debug>(
    expected: T,
    mut read: impl AsyncFnMut() -> Result<T>,
) -> Result<()> {
    until(async || {
        let found = read().await?;
        ensure!(found == expected, "expected {expected:?}, found {found:?}");
        Ok(())
    })
    .await
}
