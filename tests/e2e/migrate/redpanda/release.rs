//! A Helm release laid out like Redpanda's chart, and a client for it.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    sync::{Arc, Mutex},
    time::Duration,
};

use quorate_net::Address;
use quorate_redpanda::{Access, Client};
use quorate_tests::{brokers, tls::Ca};
use tokio::{net::lookup_host, task::JoinHandle, time::sleep};

use crate::prelude::*;

pub const PASSWORD: &str = "p@ss-of-the-release";
const USER: &str = "kubernetes-controller";

/// Installs the release `stream`, with the brokers `rp-0` and `rp-1`, and returns their Admin API credentials.
pub fn install(ns: &Namespace, dir: &Path) -> Result<Access> {
    let fill = |text: &str| text.replace("NAMESPACE", &ns.name).replace("IMAGE", &brokers::image());
    let service = format!("rp.{}.svc", ns.name);
    let files = Ca::new("rp")?.issue(&[format!("*.{service}"), format!("*.{service}.cluster.local")])?;
    ns.put_files("rp-default-cert", &files)?;

    let base: Value = serde_json::from_str(&fill(include_str!("redpanda.json")))?;
    let configured = |pod: &str| {
        let mut file = base.clone();
        file["redpanda"]["rack"] = json!(format!("rack-of-{pod}"));
        file["redpanda"]["advertised_kafka_api"] = json!([
            {"name": "internal", "address": format!("{pod}.{service}.cluster.local."), "port": 9093},
            {"name": "default", "address": format!("{pod}.example.com"), "port": 31092},
        ]);
        file.to_string()
    };
    let mut properties = brokers::fast_health_properties();
    (properties["admin_api_require_auth"], properties["superusers"]) = (json!(true), json!([USER]));
    for name in ["enable_sasl", "kafka_enable_authorization", "enable_rack_awareness"] {
        properties[name] = json!(true);
    }
    properties["storage_min_free_bytes"] = json!((1 << 30) / 20);
    properties.as_object_mut().into_iter().flatten().for_each(|(_, value)| *value = json!(value.to_string()));
    let secret = |name, data| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data});
    let data = json!({"redpanda.yaml": base.to_string(), ".bootstrap.json.in": properties.to_string(), "bootstrap.yaml.fixups": "[]"});
    let inputs = [
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "rp"}, "data": data}),
        secret("rp-configurator", json!({"rp-0": configured("rp-0"), "rp-1": configured("rp-1")})),
        secret("rp-sts-lifecycle", json!({})),
        secret("rp-bootstrap-user", json!({"password": PASSWORD})),
        secret("rp-external-cert", json!({"tls.crt": files.certificate, "tls.key": files.key})),
    ];
    let inputs: String = inputs.iter().map(|input| format!("---\n{input}\n")).collect();
    fs::create_dir_all(dir.join("templates"))?;
    fs::write(dir.join("Chart.yaml"), "{apiVersion: v2, name: redpanda, version: 0.0.0}")?;
    fs::write(dir.join("templates/release.yaml"), fill(include_str!("release.yaml")) + &inputs)?;
    helm(ns, &["install", "stream", &dir.to_string_lossy()])?;
    Ok(Access::default()
        .with_tls(files.ca.as_bytes(), None)?
        .with_user(USER.as_bytes(), PASSWORD.as_bytes())?)
}

pub fn helm(ns: &Namespace, args: &[&str]) -> Result<String> {
    tokio::task::block_in_place(|| ns.lab.command("helm").args(args).args(["--namespace", &ns.name]).read())
}

/// Resolves a Service's or a Pod's name, and reads the node ID there on a new connection.
pub async fn node_at(namespace: &str, host: &str, port: u16, access: &Access) -> Result<i32> {
    let name = format!("{host}.{namespace}.svc.cluster.local.");
    let address: SocketAddr =
        lookup_host((&*name, port)).await.context(name.clone())?.next().context(name.clone())?;
    let client = Client::new(
        Address::direct(address),
        &format!("any.rp.{namespace}.svc"),
        access,
        Duration::from_secs(30),
    )?;
    Ok(client.node_config().await.context(name)?.node_id.context("it has no ID")?.0)
}

/// Every endpoint that the release gives its clients.
pub const ENDPOINTS: [(&str, u16); 4] =
    [("rp-0.rp", 9644), ("rp-1.rp", 9644), ("rp-external", 9645), ("lb-rp-1", 9645)];

/// Calls each of [`ENDPOINTS`] in turn, with no retry, and records the results.
pub struct Recorder {
    outcomes: Arc<Mutex<Vec<Result<i32>>>>,
    task: JoinHandle<()>,
}

impl Recorder {
    pub fn start(ns: &Namespace, access: &Access) -> Self {
        let outcomes = Arc::<Mutex<Vec<_>>>::default();
        let (shared, namespace, access) = (outcomes.clone(), ns.name.clone(), access.clone());
        let task = tokio::spawn(async move {
            for (host, port) in ENDPOINTS.into_iter().cycle() {
                let outcome = node_at(&namespace, host, port, &access).await;
                shared.lock().unwrap().push(outcome);
                sleep(Duration::from_millis(100)).await;
            }
        });
        Self { outcomes, task }
    }

    pub fn finish(self) -> Result<()> {
        self.task.abort();
        let outcomes = std::mem::take(&mut *self.outcomes.lock().unwrap());
        println!("The client made {} requests", outcomes.len());
        ensure!(outcomes.len() > 2 * ENDPOINTS.len(), "the client hardly ran");
        outcomes.into_iter().try_for_each(|outcome| outcome.map(drop)).context("a request failed")
    }
}
