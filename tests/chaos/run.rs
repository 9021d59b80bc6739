//! One run: start the clusters, follow the schedule, end every fault, and read the writes back.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::{join_all, try_join_all};
use kube::ResourceExt;
use quorate_core::{ConditionExt, ConditionType, EtcdCluster, find_condition};
use quorate_tests::{Cluster, Namespace};
use serde_json::{Value, json};
use tokio::{
    signal::unix::{SignalKind, signal},
    task::JoinSet,
    time::{Instant, sleep},
};
use xtask::lab::EtcdRelease;

use crate::{
    client::ClusterClient,
    executor::Executor,
    history::{self, Event, Recorder, Time},
    inject::Injector,
    observe::{self, Logs},
    schedule::Schedule,
};

const REPLICAS: u8 = 3;
/// Longer than the kubelet's longest wait to restart a container.
const RECOVERY: Duration = Duration::from_secs(360);

/// Leaves the history and the logs in `dir`.
pub async fn run(schedule: &Schedule, dir: &Path) -> Result<()> {
    let (ns, names) = (Arc::new(Namespace::new().await?), schedule.clusters);
    ensure!(ns.lab.nodes().len() >= 3, "chaos needs a lab of three nodes or more");
    let audit_offset = ns.lab.audit_log().metadata()?.len();
    let mut logs = Logs::new(ns.clone(), &dir.join("logs"))?;
    let clusters: Vec<_> = names.iter().map(|name| Cluster::within(ns.clone(), name)).collect();
    clusters.iter().try_for_each(|db| db.apply(spec(db)?))?;
    try_join_all(clusters.iter().map(Cluster::ready)).await?;

    let (recorder, mut observers) = (Arc::new(Recorder::create(&dir.join(history::FILE))?), JoinSet::new());
    let watches = observe::watch(&ns, names, &recorder, &mut observers);
    let client = |db| ClusterClient::new(db, watches.pods.clone(), recorder.clone());
    let clients: Vec<_> =
        try_join_all(clusters.into_iter().map(client)).await?.into_iter().map(Arc::new).collect();
    watches.pods.wait_until_ready().await?;
    let mut writers = JoinSet::new();
    for client in &clients {
        observers.spawn(client.clone().probe());
        writers.spawn(client.clone().write());
    }
    let injectors = clients.iter().map(|client| Injector::new(client.clone(), REPLICAS).into());
    let executor = Arc::new(Executor {
        ns: ns.clone(),
        recorder: recorder.clone(),
        controllers: watches.controllers,
        injectors: names.iter().copied().zip(injectors).collect(),
        active: Default::default(),
        killed_pods: Default::default(),
        is_over: Default::default(),
    });

    let scenario = async {
        follow(&executor, schedule).await?;
        recorder.log("Every fault has ended".into());
        // Status is current only while the controllers run.
        let (cluster, member) = (ns.cluster_controller(), ns.member_controller());
        tokio::try_join!(cluster.stays_alive(2), member.stays_alive(1))?;
        let deadline = Instant::now() + RECOVERY;
        let settled = join_all(clients.iter().map(|client| settle(client, deadline, &recorder))).await;
        writers.shutdown().await;
        for (client, _) in clients.iter().zip(settled).filter(|(_, is_settled)| *is_settled) {
            let held = quorate_tests::eventually("the writes", async || read_back(client).await).await?;
            held.into_iter().for_each(|event| recorder.record(&client.db.name, event));
        }
        anyhow::Ok(())
    };
    let copy_logs = async {
        loop {
            logs.copy();
            sleep(Duration::from_secs(1)).await;
        }
    };
    let outcome = tokio::select! { outcome = scenario => outcome, never = copy_logs => never };
    writers.shutdown().await;
    observers.shutdown().await;
    logs.copy();
    let objects = ns.kubectl("get etcdclusters,etcdmembers,pods,pvc,services,events --output=json");
    fs::write(dir.join("objects.json"), objects.unwrap_or_default())?;
    outcome.and(observe::audit(&ns, audit_offset, &recorder))
}

fn spec(db: &Cluster) -> Result<Value> {
    Ok(match db.name.as_str() {
        "secure" => {
            json!({"replicas": REPLICAS, "tls": {"client": {"managed": {}}}, "auth": {"enabled": true}})
        }
        "older" => json!({"replicas": REPLICAS, "version": db.ns.lab.load_etcd(EtcdRelease::V3_5)?}),
        _ => json!({"replicas": REPLICAS}),
    })
}

/// Returns with every fault undone, even if it is interrupted.
async fn follow(executor: &Arc<Executor>, schedule: &Schedule) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let until = |at: Time| sleep(Duration::from_millis((at - executor.recorder.now()).max(0).unsigned_abs()));
    let mut steps = JoinSet::new();
    let start_steps = async {
        for step in &schedule.steps {
            until(step.at).await;
            steps.spawn(executor.clone().perform(step.clone()));
        }
        until(schedule.length).await;
    };
    let is_complete = tokio::select! { () = start_steps => true, _ = interrupt.recv() => false, _ = terminate.recv() => false };
    executor.is_over.send_replace(true);
    steps.join_all().await.into_iter().collect::<Result<()>>()?;
    ensure!(is_complete, "the run was interrupted; its faults have been undone");
    // Signal handlers cannot be removed, and there is nothing left to undo, so the next signal exits.
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(130)
    });
    Ok(())
}

/// Waits for a cluster to recover, and returns whether it did.
async fn settle(client: &ClusterClient, deadline: Instant, recorder: &Recorder) -> bool {
    loop {
        match is_ready(client).await {
            Ok(()) => {
                recorder.log(format!("{} is ready", client.db.name));
                return true;
            }
            Err(why) if Instant::now() > deadline => {
                recorder.record(&client.db.name, Event::Stuck(format!("{why:#}")));
                return false;
            }
            Err(_) => sleep(Duration::from_millis(500)).await,
        }
    }
}

/// `Ready` is `True`, and etcd agrees: it has as many voters as replicas, and each of them serves.
async fn is_ready(client: &ClusterClient) -> Result<()> {
    let (db, status) = (&client.db, client.db.status().await?);
    let ready =
        find_condition(&status.conditions, ConditionType::Ready).context("there is no Ready condition")?;
    ensure!(ready.is_true(), "{}: {}", ready.reason, ready.message);
    let (replicas, members) =
        (db.ns.api::<EtcdCluster>().get(&db.name).await?.spec.replicas, client.members()?);
    let is_complete = members.len() == usize::from(replicas) && members.values().all(|votes| *votes);
    ensure!(is_complete, "it is Ready with {replicas} replicas, but etcd has {members:?}");
    read_back(client).await.map(drop)
}

async fn read_back(client: &ClusterClient) -> Result<Vec<Event>> {
    let (mut held, pods) = (Vec::new(), client.pods());
    for member in client.members()?.into_keys() {
        let pod = pods
            .iter()
            .find(|pod| pod.name_any() == member)
            .with_context(|| format!("{member} has no Pod"))?;
        let serials = client.read_back(pod).await.with_context(|| format!("cannot read from {member}"))?;
        held.push(Event::Holds { member, serials });
    }
    Ok(held)
}
