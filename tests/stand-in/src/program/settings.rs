//! `redpanda.yaml`, `.bootstrap.yaml`, and the flags and variables that override them.

use std::{
    collections::BTreeMap,
    env, fs,
    net::{IpAddr, SocketAddr},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use quorate_redpanda::{ADMIN_PORT, Endpoint, NodeId, Properties, RPC_PORT};
use quorate_tls::{Bundle, Identity, rustls::ServerConfig};
use serde::{Deserialize, Serialize};

const WITH_VALUES: [&str; 9] = [
    "config",
    "advertise-rpc-addr",
    "advertise-kafka-addr",
    "seeds",
    "smp",
    "memory",
    "reserve-memory",
    "mode",
    "default-log-level",
];
const SWITCHES: [&str; 4] = ["check", "overprovisioned", "lock-memory", "unsafe-bypass-fsync"];

pub struct Flags<'a>(BTreeMap<&'a str, &'a str>);

impl<'a> Flags<'a> {
    pub fn parse(args: &[&'a str], with_values: &[&str], switches: &[&str]) -> Result<Self> {
        let (mut flags, mut args) = (BTreeMap::new(), args.iter().copied());
        while let Some(arg) = args.next() {
            let (flag, value) = arg.split_once('=').map_or((arg, None), |(flag, value)| (flag, Some(value)));
            let name = flag.strip_prefix("--").unwrap_or_default();
            if !switches.contains(&name) {
                ensure!(with_values.contains(&name), "unrecognised option '{flag}'");
                flags.insert(
                    name,
                    value.or_else(|| args.next()).with_context(|| format!("{flag} needs a value"))?,
                );
            }
        }
        Ok(Self(flags))
    }

    pub fn get(&self, name: &str) -> Option<&'a str> {
        self.0.get(name).copied()
    }

    fn config(&self) -> &Path {
        Path::new(self.get("config").unwrap_or("/etc/redpanda/redpanda.yaml"))
    }
}

#[derive(Deserialize)]
struct File {
    redpanda: Settings,
    #[serde(default)]
    rpk: Rpk,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rpk {
    additional_start_flags: Vec<String>,
}

#[derive(Deserialize)]
#[serde(default)]
pub struct Settings {
    pub data_directory: PathBuf,
    pub node_id: Option<NodeId>,
    pub empty_seed_starts_cluster: bool,
    seed_servers: Vec<Seed>,
    pub rpc_server: Listener,
    advertised_rpc_api: Option<Endpoint>,
    pub kafka_api: Vec<Listener>,
    pub advertised_kafka_api: Vec<Listener>,
    pub rack: Option<String>,
    pub admin: Vec<Listener>,
    admin_api_tls: Vec<Tls>,
    kafka_api_tls: Vec<Tls>,
    rpc_server_tls: Tls,
    #[serde(skip)]
    pub bootstrap: Properties,
    #[serde(skip)]
    start_flags: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let local = |port| Listener { name: String::new(), address: "127.0.0.1".into(), port };
        Self {
            data_directory: "/var/lib/redpanda/data".into(),
            node_id: None,
            empty_seed_starts_cluster: true,
            seed_servers: Vec::new(),
            rpc_server: local(RPC_PORT),
            advertised_rpc_api: None,
            kafka_api: vec![local(9092)],
            advertised_kafka_api: Vec::new(),
            rack: None,
            admin: vec![local(ADMIN_PORT)],
            admin_api_tls: Vec::new(),
            kafka_api_tls: Vec::new(),
            rpc_server_tls: Tls::default(),
            bootstrap: Properties::new(),
            start_flags: Vec::new(),
        }
    }
}

#[derive(Deserialize)]
struct Seed {
    host: Endpoint,
}

#[derive(Serialize, Deserialize)]
pub struct Listener {
    #[serde(default)]
    name: String,
    address: String,
    port: u16,
}

impl Listener {
    pub fn socket(&self) -> Result<SocketAddr> {
        let ip: IpAddr =
            self.address.parse().with_context(|| format!("cannot listen on {}", self.address))?;
        Ok((ip, self.port).into())
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Tls {
    name: String,
    enabled: bool,
    cert_file: PathBuf,
    key_file: PathBuf,
    truststore_file: Option<PathBuf>,
    require_client_auth: bool,
}

impl Tls {
    pub fn load(&self) -> Result<ServerConfig> {
        let identity = Identity::parse(&read(&self.cert_file)?, &read(&self.key_file)?)?;
        let trusted = self.truststore_file.as_deref().map(read).transpose()?;
        let trusted = trusted.as_deref().map(Bundle::parse).transpose()?;
        ensure!(
            trusted.is_some() || !self.require_client_auth,
            "require_client_auth needs a truststore_file"
        );
        Ok(quorate_tls::server_config(&identity, trusted.as_ref().filter(|_| self.require_client_auth))?)
    }
}

impl Settings {
    pub fn read(flags: &Flags) -> Result<Self> {
        let file: File =
            serde_saphyr::from_slice(&read(flags.config())?).context("cannot parse redpanda.yaml")?;
        Ok(Self { start_flags: file.rpk.additional_start_flags, ..file.redpanda })
    }

    pub fn for_start(args: &[&str]) -> Result<Self> {
        let flags = Flags::parse(args, &WITH_VALUES, &SWITCHES)?;
        let (mut settings, path) = (Self::read(&flags)?, flags.config());
        let more: Vec<_> = settings.start_flags.iter().flat_map(|flag| flag.split(' ')).collect();
        Flags::parse(&more, &WITH_VALUES, &SWITCHES)?;

        // rpk saves what its flags change, in a new file beside the old.
        let probe = path.with_extension("new");
        fs::write(&probe, "")
            .and_then(|()| fs::remove_file(&probe))
            .context("cannot rewrite redpanda.yaml")?;

        if let Some(address) = flags.get("advertise-rpc-addr") {
            settings.advertised_rpc_api = Some(endpoint(address)?);
        }
        let seeds = flags.get("seeds").map(Into::into).or_else(|| env::var("REDPANDA_SEEDS").ok());
        if let Some(seeds) = seeds.filter(|seeds| !seeds.is_empty()) {
            let seed = |address| Ok(Seed { host: endpoint(address)? });
            settings.seed_servers = seeds.split(',').map(seed).collect::<Result<_>>()?;
        }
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
        let listeners = settings.admin_api_tls.iter().chain(&settings.kafka_api_tls);
        for tls in listeners.chain([&settings.rpc_server_tls]).filter(|tls| tls.enabled) {
            tls.load().with_context(|| format!("cannot use {}", tls.cert_file.display()))?;
        }
        Ok(settings)
    }

    pub fn seeds(&self) -> Vec<Endpoint> {
        self.seed_servers.iter().map(|seed| seed.host.clone()).collect()
    }

    pub fn advertised(&self) -> Endpoint {
        let Listener { address, port, .. } = &self.rpc_server;
        self.advertised_rpc_api.clone().unwrap_or_else(|| Endpoint { address: address.clone(), port: *port })
    }

    pub fn admin_tls(&self, listener: &Listener) -> Option<Tls> {
        self.admin_api_tls.iter().find(|tls| tls.enabled && tls.name == listener.name).cloned()
    }
}

fn endpoint(text: &str) -> Result<Endpoint> {
    let (address, port) = match text.trim().rsplit_once(':') {
        Some((host, port)) => (host, port.parse().with_context(|| format!("{text:?} has no valid port"))?),
        None => (text.trim(), RPC_PORT),
    };
    Ok(Endpoint { address: address.trim_matches(['[', ']']).into(), port })
}

fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
