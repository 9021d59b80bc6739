//! A real Prometheus that scrapes what the chart's PodMonitors select, as the Prometheus Operator would configure it.

use std::{fs, net::TcpListener};

use kube::{Api, api::ListParams, core::Selector};
use quorate_tests::Process;
use tokio::task::block_in_place;
use xtask::{chart, lab::Lab, tools::prometheus};

use crate::prelude::*;

pub struct Prometheus {
    lab: Lab,
    url: String,
    _process: Process,
}

impl Prometheus {
    /// Its alerts fire and resolve at once.
    pub async fn start(ns: &Namespace, objects: &[Value]) -> Result<Self> {
        let mut jobs = Vec::new();
        for monitor in chart::of_kind(objects, "PodMonitor") {
            jobs.push(job(ns, monitor).await?);
        }
        let mut rules = chart::rules(objects);
        for rule in &mut rules {
            (rule["for"], rule["keep_firing_for"]) = (json!("0s"), json!("0s"));
        }
        let dir = ns.lab.dir().join(format!("prometheus-{}", ns.name));
        fs::create_dir(&dir)?;
        fs::write(
            dir.join("rules.yaml"),
            json!({"groups": [{"name": "quorate", "rules": rules}]}).to_string(),
        )?;
        let global = json!({"scrape_interval": "2s", "evaluation_interval": "2s"});
        let config = json!({"global": global, "rule_files": ["rules.yaml"], "scrape_configs": jobs});
        fs::write(dir.join("config.yaml"), config.to_string())?;

        let mut command = ns.lab.command(block_in_place(prometheus::binaries)?.join("prometheus"));
        let address = TcpListener::bind("127.0.0.1:0")?.local_addr()?;
        command.current_dir(&dir).args(["--config.file=config.yaml", "--storage.tsdb.path=data"]);
        command.arg(format!("--web.listen-address={address}"));
        let _process = Process::start(&mut command, &dir.join("log"))?;
        Ok(Self { lab: ns.lab.clone(), url: format!("http://{address}/api/v1/query"), _process })
    }

    /// The labels of each series.
    pub fn query(&self, query: &str) -> Result<Vec<Value>> {
        let mut curl = self.lab.command("curl");
        curl.args(["--silent", "--show-error", "--fail-with-body", "--data-urlencode", "query@-", &self.url]);
        let answer: Value = serde_json::from_str(&block_in_place(|| curl.feed(query))?)?;
        let results = answer["data"]["result"].as_array().context("it is no vector")?;
        Ok(results.iter().map(|result| result["metric"].clone()).collect())
    }

    /// Waits until a query has a result.
    pub async fn finds(&self, query: &str) -> Result<Vec<Value>> {
        eventually(query, async || {
            Some(self.query(query)?).filter(|it| !it.is_empty()).context("there is none")
        })
        .await
    }
}

async fn job(ns: &Namespace, monitor: &Value) -> Result<Value> {
    let (name, spec) = (&monitor["metadata"]["name"], &monitor["spec"]);
    let namespace =
        spec["namespaceSelector"]["matchNames"][0].as_str().or(monitor["metadata"]["namespace"].as_str());
    let selector: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector =
        serde_json::from_value(spec["selector"].clone())?;
    let params = ListParams::default().labels_from(&Selector::try_from(selector)?);
    let endpoint = &spec["podMetricsEndpoints"][0];

    let mut targets = Vec::new();
    for pod in Api::<Pod>::namespaced(ns.client.clone(), namespace.unwrap()).list(&params).await? {
        let Ok(address) = quorate_tests::address(&pod) else { continue };
        let mut ports =
            pod.spec.iter().flat_map(|it| &it.containers).flat_map(|it| it.ports.iter().flatten());
        let port = ports.find(|port| json!(port.name) == endpoint["port"]).context("it has no such port")?;
        let address = std::net::SocketAddr::new(address, port.container_port.try_into()?);
        let mut labels = json!({"namespace": pod.namespace(), "pod": pod.name_any()});
        for (kind, all) in [("label", pod.labels()), ("annotation", pod.annotations())] {
            for (key, value) in all {
                let key = key.replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                labels[format!("__meta_kubernetes_pod_{kind}_{key}")] = json!(value);
            }
        }
        targets.push(json!({"targets": [address], "labels": labels}));
    }
    ensure!(!targets.is_empty(), "the PodMonitor {name} selects no Pod");
    let relabelings = endpoint["relabelings"].to_string().replace("Label", "_label");
    Ok(json!({
        "job_name": name, "static_configs": targets, "honor_labels": endpoint["honorLabels"] == true,
        "metrics_path": endpoint["path"].as_str().unwrap_or("/metrics"),
        "tls_config": {"insecure_skip_verify": endpoint["tlsConfig"]["insecureSkipVerify"] == true},
        "relabel_configs": serde_json::from_str::<Value>(&relabelings)?,
    }))
}
