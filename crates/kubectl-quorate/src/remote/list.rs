//! `remote list`. It asks the controllers' Pods, because only they know what they can reach.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use itertools::{Itertools, chain};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::metadata::{is_terminating, label};
use quorate_core::pods;
use quorate_net::{Destination, Network};
use quorate_runtime::remote::{REPORT_PATH, Report, State};
use serde::Serialize;
use tokio::time::timeout;

use crate::{client::Client, text};

const FLAG: &str = "--remote-clusters-namespace";
const PORT: u16 = 8080;
const BUILT_IN: [&str; 6] = [
    "cluster-controller",
    "member-controller",
    "snapshot-controller",
    "user-controller",
    "broker-controller",
    "broker-cluster-controller",
];

#[derive(clap::Args)]
pub struct Args {
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
}

/// As JSON this is public: fields are added, and never changed.
#[derive(Default, Serialize)]
pub struct Listing {
    /// By cluster, and then by controller: the report of the replica that does best.
    pub clusters: BTreeMap<String, BTreeMap<String, Report>>,
    pub warnings: Vec<String>,
}

impl Args {
    pub async fn run(self, client: &Client) -> Result<()> {
        let pods = controller_pods(client).await?;
        let answers = join_all(pods.iter().map(|pod| ask(client, pod))).await;
        let listing = Listing::new(pods.iter().zip(answers));
        let shown =
            if self.output.is_some() { serde_json::to_string_pretty(&listing)? } else { listing.render() };
        Ok(text::show(shown)?)
    }
}

/// Those that serve remote clusters. There is at least one.
pub(super) async fn controller_pods(client: &Client) -> Result<Vec<Pod>> {
    let namespace = &client.controller_namespace;
    let mut pods: Vec<Pod> = client.list(Some(namespace), "app.kubernetes.io/name=quorate").await?;
    pods.retain(serves_remote_clusters);
    ensure!(
        !pods.is_empty(),
        "no controller in {namespace} serves remote clusters. Check that --context is the management cluster's, and \
         that its chart has remoteClusters.enabled, or give --controller-namespace"
    );
    Ok(pods)
}

fn serves_remote_clusters(pod: &Pod) -> bool {
    let mut args = pod.spec.iter().flat_map(|spec| &spec.containers).flat_map(|it| it.args.iter().flatten());
    args.any(|arg| arg.starts_with(FLAG)) && !is_terminating(&pod.metadata) && !pods::has_ended(pod)
}

async fn ask(client: &Client, pod: &Pod) -> Result<Vec<Report>> {
    let destination = Destination::pod(pod, PORT).context("it is not running")?;
    let address = Network::port_forward(client.kube.clone()).address(destination);
    let answer = async {
        address.check_port().await?;
        quorate_etcd::http::get(&address, None, REPORT_PATH).await.context("it gives no report")
    };
    Ok(serde_json::from_str(&timeout(client.timeout, answer).await.context("it does not answer")??)?)
}

impl Listing {
    pub fn new<'a>(answers: impl IntoIterator<Item = (&'a Pod, Result<Vec<Report>>)>) -> Self {
        let mut listing = Self::default();
        for (pod, answer) in answers {
            let name = pod.name_any();
            let controller = label(&pod.metadata, "app.kubernetes.io/component").unwrap_or(&name);
            let reports =
                answer.inspect_err(|error| listing.warnings.push(format!("Cannot ask {name}: {error:#}")));
            for report in reports.into_iter().flatten() {
                let of_cluster = listing.clusters.entry(report.name.clone()).or_default();
                if of_cluster.get(controller).is_none_or(|best| report.state < best.state) {
                    of_cluster.insert(controller.into(), report);
                }
            }
        }
        for (name, reports) in &listing.clusters {
            // Only Quorate's own controllers are sure to be among the Pods.
            let wanted = reports
                .values()
                .flat_map(|report| &report.wanted)
                .filter(|it| BUILT_IN.contains(&it.as_str()));
            let missing = wanted.unique().filter(|controller| !reports.contains_key(*controller));
            listing.warnings.extend(
                missing.map(|it| {
                    format!("{name} needs the {it}, which is not installed here or did not answer")
                }),
            );
        }
        listing
    }

    /// One row for each cluster and state, with the worst state first.
    pub fn render(&self) -> String {
        let rows = self.clusters.iter().flat_map(|(name, controllers)| {
            let wanted = controllers.iter().filter(|(_, report)| report.state != State::NotEnabled);
            let groups =
                wanted.map(|(controller, it)| ((it.state, &it.message), controller)).into_group_map();
            groups.into_iter().sorted().rev().map(move |((state, message), controllers)| {
                let controllers = controllers.iter().map(|it| it.trim_end_matches("-controller")).join(",");
                [name.clone(), format!("{state:?}"), controllers, message.clone().unwrap_or_default()]
            })
        });
        let table = match self.clusters.is_empty() {
            true => "No controller reports a remote cluster.".into(),
            false => text::table(["NAME", "STATE", "CONTROLLERS", "MESSAGE"], rows),
        };
        chain!([table], self.warnings.iter().map(|it| format!("WARNING: {it}"))).join("\n\n")
    }
}
