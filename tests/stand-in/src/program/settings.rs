//! `redpanda.yaml`, `.bootstrap.yaml`, and the flags and variables that override them.

use std::{
    env, fs,
    net::{IpAddr, SocketAddr},
    path::PathBuf,
};

use anyhow::{Context, Result, anyhow, ensure};
use quorate_redpanda::{ADMIN_PORT, Endpoint, NodeId, Properties, RPC_PORT};
use quorate_redpanda_stand_in::Version;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::flags::Flags;
use crate::tls::{Tls, read};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Rpk {
    pub additional_start_flags: Vec<String>,
    pub smp: Option<u64>,
    pub kafka_api: RpkClient,
    pub admin_api: RpkClient,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct RpkClient {
    #[serde(alias = "brokers")]
    pub addresses: Vec<String>,
    pub tls: Option<Tls>,
}

/// The `redpanda` section, and what else a broker starts with.
#[derive(Deserialize)]
#[serde(default)]
pub struct Settings {
    pub data_directory: PathBuf,
    pub node_id: Option<NodeId>,
    pub empty_seed_starts_cluster: bool,
    pub developer_mode: bool,
    pub upgrade_override_checks: bool,
    pub crash_loop_limit: Option<u32>,
    seed_servers: Vec<Seed>,
    pub rpc_server: Listener,
    advertised_rpc_api: Option<Endpoint>,
    pub kafka_api: Vec<Listener>,
    pub advertised_kafka_api: Vec<Listener>,
    pub rack: Option<String>,
    pub admin: Vec<Listener>,
    pub admin_api_tls: Vec<Tls>,
    pub kafka_api_tls: Vec<Tls>,
    rpc_server_tls: Tls,
    #[serde(skip)]
    pub bootstrap: Properties,
    #[serde(skip)]
    pub rpk: Rpk,
    /// All of `redpanda.yaml`, as rpk would write it back.
    #[serde(skip)]
    pub file: Value,
    #[serde(skip)]
    pub version: Version,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            data_directory: "/var/lib/redpanda/data".into(),
            node_id: None,
            empty_seed_starts_cluster: true,
            developer_mode: false,
            upgrade_override_checks: false,
            crash_loop_limit: Some(5),
            seed_servers: Vec::new(),
            rpc_server: Listener::new("127.0.0.1", RPC_PORT),
            advertised_rpc_api: None,
            kafka_api: vec![Listener::new("127.0.0.1", 9092)],
            advertised_kafka_api: Vec::new(),
            rack: None,
            admin: vec![Listener::new("127.0.0.1", ADMIN_PORT)],
            admin_api_tls: Vec::new(),
            kafka_api_tls: Vec::new(),
            rpc_server_tls: Tls::default(),
            bootstrap: Properties::new(),
            rpk: Rpk::default(),
            file: Value::Null,
            version: Version::default(),
        }
    }
}

#[derive(Deserialize)]
struct Seed {
    host: Endpoint,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Listener {
    #[serde(default)]
    pub name: String,
    pub address: String,
    pub port: u16,
    #[serde(default, skip_serializing)]
    pub authentication_method: Option<String>,
}

impl Listener {
    pub fn new(address: &str, port: u16) -> Self {
        Self { name: String::new(), address: address.into(), port, authentication_method: None }
    }

    pub fn socket(&self) -> Result<SocketAddr> {
        let ip: IpAddr =
            self.address.parse().with_context(|| format!("cannot listen on {}", self.address))?;
        Ok((ip, self.port).into())
    }

    /// Its entry in a list such as `kafka_api_tls`.
    pub fn tls(&self, all: &[Tls]) -> Option<Tls> {
        all.iter().find(|tls| tls.enabled && tls.name == self.name).cloned()
    }
}

impl Settings {
    pub fn read(flags: &Flags) -> Result<Self> {
        Self::of(serde_saphyr::from_slice(&read(flags.config())?).context("cannot parse redpanda.yaml")?)
    }

    fn of(file: Value) -> Result<Self> {
        let rpk =
            Option::deserialize(&file["rpk"]).context("cannot parse the section rpk")?.unwrap_or_default();
        let node = Self::deserialize(&file["redpanda"]).context("cannot parse redpanda.yaml")?;
        Ok(Self { rpk, file, ..node })
    }

    pub fn for_start(flags: &Flags) -> Result<Self> {
        let (mut file, path) = (Self::read(flags)?.file, flags.config());
        flags.all("set").iter().try_for_each(|setting| set(&mut file, setting))?;
        let node = &mut file["redpanda"];
        if flags.get("mode") == Some("dev-container") {
            node["developer_mode"] = json!(true);
        }
        if let Some(address) = flags.get("advertise-rpc-addr") {
            node["advertised_rpc_api"] = json!(endpoint(address, RPC_PORT)?);
        }
        if let Some((name, address)) = flags.get("advertise-kafka-addr").and_then(|it| it.split_once("://")) {
            let Endpoint { address, port } = endpoint(address, 9092)?;
            node["advertised_kafka_api"] = json!([{"name": name, "address": address, "port": port}]);
        }
        let seeds = flags.get("seeds").map(Into::into).or_else(|| env::var("REDPANDA_SEEDS").ok());
        if let Some(seeds) = seeds.filter(|seeds| !seeds.is_empty()) {
            let seed = |address| Ok(json!({"host": endpoint(address, RPC_PORT)?}));
            node["seed_servers"] = seeds.split(',').map(seed).collect::<Result<_>>()?;
        }
        // rpk saves what its flags change, in a new file beside the old.
        let probe = path.with_extension("new");
        fs::write(&probe, "")
            .and_then(|()| fs::remove_file(&probe))
            .context("cannot rewrite redpanda.yaml")?;

        let mut settings = Self::of(file)?;
        settings.rack.take_if(|rack| rack.is_empty());
        ensure!(
            settings.empty_seed_starts_cluster || !settings.seed_servers.is_empty(),
            "seed_servers cannot be empty when empty_seed_starts_cluster is false"
        );
        let bootstrap = path.with_file_name(".bootstrap.yaml");
        if bootstrap.exists() {
            let properties: Option<Properties> =
                serde_saphyr::from_slice(&read(&bootstrap)?).context("cannot parse .bootstrap.yaml")?;
            settings.bootstrap = properties.unwrap_or_default();
        }
        if let Ok(version) = env::var("STAND_IN_VERSION") {
            settings.version = version.parse().map_err(|why: String| anyhow!(why))?;
        }
        Ok(settings)
    }

    pub fn load_certificates(&self) -> Result<()> {
        let listeners = self.admin_api_tls.iter().chain(&self.kafka_api_tls);
        for tls in listeners.chain([&self.rpc_server_tls]).filter(|tls| tls.enabled) {
            tls.for_server().with_context(|| format!("cannot use {:?}", tls.cert_file))?;
        }
        Ok(())
    }

    pub fn seeds(&self) -> Vec<Endpoint> {
        self.seed_servers.iter().map(|seed| seed.host.clone()).collect()
    }

    pub fn advertised(&self) -> Endpoint {
        let Listener { address, port, .. } = &self.rpc_server;
        self.advertised_rpc_api.clone().unwrap_or_else(|| Endpoint { address: address.clone(), port: *port })
    }

    pub fn rpc_tls(&self) -> Option<&Tls> {
        Some(&self.rpc_server_tls).filter(|tls| tls.enabled)
    }
}

/// Applies one `--set`, such as `redpanda.kafka_api[0].port=9092`. The value is YAML.
fn set(file: &mut Value, setting: &str) -> Result<()> {
    let (path, value) = setting
        .split_once('=')
        .with_context(|| format!("key-value pair '{setting}' is not formatted as expected (k=v)"))?;
    let mut field = file;
    for part in path.split(['.', '[']) {
        field = match part.strip_suffix(']') {
            Some(index) => {
                field.get_mut(index.parse::<usize>()?).with_context(|| format!("{path} is out of range"))?
            }
            None => field
                .as_object_mut()
                .with_context(|| format!("cannot set {path}"))?
                .entry(part)
                .or_insert(json!({})),
        };
    }
    *field = serde_saphyr::from_str(value)?;
    Ok(())
}

pub fn endpoint(text: &str, default_port: u16) -> Result<Endpoint> {
    let (address, port) = match text.trim().rsplit_once(':') {
        Some((host, port)) => (host, port.parse().with_context(|| format!("{text:?} has no valid port"))?),
        None => (text.trim(), default_port),
    };
    Ok(Endpoint { address: address.trim_matches(['[', ']']).into(), port })
}
