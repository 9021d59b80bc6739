//! Measures the installed controllers against their targets, and fails if one is missed.

mod backup;
mod create;
mod fleet;
mod floor;
mod guard;
mod history;
mod migrate;
mod operate;
mod outages;
mod recover;
mod remote;
mod report;
mod results;
mod sample;
mod size;
mod snapshot;

use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::ListParams};
use quorate_tests::{Namespace, eventually};
use serde_json::json;
use xtask::{bench::SINGLE, lab::NAMESPACE};

use crate::results::Results;

#[tokio::main]
async fn main() -> Result<ExitCode> {
    let runs: u8 = std::env::args().nth(1).context("run this through `cargo xtask bench`")?.parse()?;
    let only = std::env::args().nth(2);
    ensure!(runs > 0, "there must be at least one run");
    let is_wanted = |part| only.as_deref().is_none_or(|only| only == part);
    let ns = Namespace::new().await?;
    until_kind_can_own(&ns).await?;
    quorate_tests::start_measuring();
    match only.as_deref() {
        Some("fleet-real") => return fleet::real::measure().await.map(exit_code),
        Some("fleet-simulated") => return fleet::simulated::measure(runs).await.map(exit_code),
        Some(xtask::bench::LARGE_FLEET) => return fleet::simulated::measure_large().await.map(exit_code),
        Some(xtask::bench::SIZE) => return size::measure().await.map(exit_code),
        Some(xtask::bench::REMOTE) => return remote::measure(&ns, runs).await.map(exit_code),
        part => ensure!(part.is_none_or(|part| SINGLE.contains(&part)), "there is no such part"),
    }
    let mut results = Results::default();
    let runs_of = |part| (0..runs).filter(move |_| is_wanted(part));
    for _ in runs_of("create") {
        create::measure(&mut results).await?;
    }
    for _ in runs_of("outages") {
        outages::measure(&mut results).await?;
    }
    for _ in runs_of("operate") {
        operate::roll_and_grow(&mut results).await?;
    }
    if is_wanted("replace") {
        operate::replace(runs, &mut results).await?;
    }
    for _ in runs_of("recover") {
        recover::measure(&mut results).await?;
    }
    for _ in runs_of("migrate") {
        migrate::measure(&mut results).await?;
    }
    let mut all_met = results.is_empty() || results.report();
    if is_wanted("guard") {
        all_met &= guard::measure(runs).await?;
    }
    if is_wanted("snapshot") {
        all_met &= snapshot::measure(runs).await?;
    }
    if is_wanted("backup") {
        all_met &= backup::measure(runs).await?;
    }

    for pod in Api::<Pod>::namespaced(ns.client.clone(), NAMESPACE).list(&ListParams::default()).await? {
        let mebibytes = ns.lab.peak_resident_bytes(&pod)? as f64 / f64::from(1 << 20);
        println!("{}: at most {mebibytes:.1} MiB resident", pod.name_any());
    }
    Ok(exit_code(all_met))
}

/// For up to 30 s after a CRD is installed, the API server refuses its kind as an owner. That wait is not measured.
async fn until_kind_can_own(ns: &Namespace) -> Result<()> {
    let owner = json!({
        "apiVersion": "quorate.io/v1alpha1", "kind": "EtcdCluster", "name": "db", "uid": "0", "blockOwnerDeletion": true,
    });
    let metadata = json!({"name": "db", "ownerReferences": [owner]});
    let service =
        json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"clusterIP": "None"}});
    let user = format!("system:serviceaccount:{NAMESPACE}:quorate-cluster-controller");
    let create = format!("create --dry-run=server --validate=false --as={user} --filename=-");
    eventually("the kind to be known", async || ns.kubectl_with(&create, &service.to_string()).map(drop))
        .await
}

fn exit_code(all_met: bool) -> ExitCode {
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
