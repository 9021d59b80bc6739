//! One run: start the clusters, follow the schedule, end every fault, and read the writes back.

use std::{fs, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::{OptionFuture, join_all, try_join_all};
use kube::ResourceExt;
use quorate_core::{ConditionExt, ConditionType, find_condition};
use quorate_tests::{Cluster, Namespace, admission::Webhook, eventually, s3::S3};
use serde_json::{Value, json};
use tokio::{
    runtime::Handle,
    signal::unix::{SignalKind, signal},
    task::{JoinSet, block_in_place},
    time::{Instant, sleep},
};
use xtask::chaos::{Flaw, VALUES};
use xtask::{lab::EtcdRelease, released};

use crate::{
    brokers::Brokers,
    client::{CLIENTS, ClusterClient, WATCHERS},
    executor::Executor,
    history::{self, Event, Recorder, Time},
    inject::Injector,
    observe::{self, Logs},
    operate,
    schedule::Schedule,
};

const REPLICAS: u8 = 3;
/// Longer than the kubelet's longest wait to restart a container.
const RECOVERY: Duration = Duration::from_secs(360);
const CATCH_UP: Duration = Duration::from_secs(30);

/// Leaves the history and the logs in `dir`.
pub async fn run(schedule: &Schedule, dir: &Path) -> Result<()> {
    let (ns, names) = (Arc::new(Namespace::new().await?), schedule.clusters);
    ensure!(ns.lab.nodes().len() >= 3, "chaos needs a lab of three nodes or more");
    if schedule.has_upgrade() {
        block_in_place(|| released::build()?.install(&ns.lab, &[VALUES]))?;
    }
    ns.apply(&json!({
        "apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": operate::OTHER_CLASS},
        "provisioner": "lab.quorate.io/local", "volumeBindingMode": "WaitForFirstConsumer",
    }))?;
    let audit_offset = ns.lab.audit_log().metadata()?.len();
    let mut logs = Logs::new(ns.clone(), &dir.join("logs"))?;
    let flaw = schedule.flaw.filter(|flaw| *flaw == Flaw::NoRevisionBump);
    let _webhook =
        OptionFuture::from(flaw.map(|_| Webhook::start(&ns, remove_revision_bump))).await.transpose()?;
    let s3 = S3::start().await?;
    let clusters = try_join_all(names.iter().map(|name| create(&ns, name, schedule, &s3))).await?;
    let brokers = OptionFuture::from(schedule.brokers.map(Brokers::start)).await.transpose()?;

    let (recorder, mut observers) = (Arc::new(Recorder::create(&dir.join(history::FILE))?), JoinSet::new());
    let watches = observe::watch(&ns, names, &recorder, &mut observers);
    let client = |db| Arc::new(ClusterClient::new(db, watches.clone(), recorder.clone()));
    let clients: Vec<_> = clusters.into_iter().map(client).collect();
    watches.pods.wait_until_ready().await?;
    let (mut writers, origin) = (JoinSet::new(), Instant::now());
    for client in &clients {
        observers.spawn(client.clone().probe());
        observers.extend((0..WATCHERS).map(|watcher| client.clone().watch(watcher)));
        writers.spawn(client.clone().write());
        let serializable = schedule.flaw == Some(Flaw::StaleReads);
        writers.extend((0..CLIENTS).map(|it| client.clone().use_registers(it, origin, serializable)));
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
        is_interrupted: Default::default(),
        after_upgrade: names.iter().map(|name| (*name, new_settings(name, &s3))).collect(),
        lab_faults: Default::default(),
    });

    let scenario = async {
        let length = Duration::from_millis(schedule.length.unsigned_abs());
        let brokers = brokers.as_ref().map(|it| it.run(length, || executor.has_had_lab_fault()));
        // Neither is cut short, so that both undo their faults.
        let (etcd, brokers) = tokio::join!(follow(&executor, schedule), OptionFuture::from(brokers));
        etcd?;
        if let Some(Err(error)) = brokers {
            recorder.record("", Event::Stuck(format!("the brokers: {error:#}")));
        }
        recorder.log("Every fault has ended".into());
        // Status is current only while the controllers run.
        let (cluster, member) = (ns.cluster_controller(), ns.member_controller());
        tokio::try_join!(cluster.stays_alive(2), member.stays_alive(1))?;
        let deadline = Instant::now() + RECOVERY;
        let settled = join_all(clients.iter().map(|client| settle(client, deadline, &recorder))).await;
        writers.shutdown().await;
        for (client, _) in clients.iter().zip(settled).filter(|(_, is_settled)| *is_settled) {
            let held = eventually("the writes", async || read_back(client).await).await?;
            held.into_iter().for_each(|event| recorder.record(&client.db.name, event));
            let head =
                eventually("the revision", async || Ok(client.call(async |it| it.head().await).await??));
            let revision = head.await?.revision;
            client.watched_up_to(revision, CATCH_UP).await;
            recorder.record(&client.db.name, Event::Settled { revision });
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
    let objects = ns.kubectl("get quorate,pods,pvc,services,events --output=json");
    fs::write(dir.join("objects.json"), objects.unwrap_or_default())?;
    outcome.and(observe::audit(&ns, names, audit_offset, &recorder))
}

/// The controllers have no switch for this, so it edits the Pod that restores the snapshot.
fn remove_revision_bump(pod: &mut Value) -> Result<(), String> {
    if let Some(Value::Array(args)) = pod.pointer_mut("/spec/containers/0/args") {
        args.retain(|arg| !arg.as_str().is_some_and(|arg| arg.starts_with("--raise-revision=")));
    }
    Ok(())
}

async fn create(ns: &Arc<Namespace>, name: &str, schedule: &Schedule, s3: &S3) -> Result<Cluster> {
    let db = Cluster::within(ns.clone(), name);
    let is_used = |release: &EtcdRelease| schedule.uses_everything() || *release == EtcdRelease::DEFAULT;
    let releases = operate::releases(name).into_iter().filter(is_used);
    let versions: Vec<_> =
        releases.map(|it| block_in_place(|| ns.lab.load_etcd(it))).collect::<Result<_>>()?;
    let mut spec = json!({"replicas": REPLICAS, "version": versions.first()});
    if name == "secure" {
        spec["tls"] =
            json!({"client": {"managed": {"caOverlap": "10s"}}, "peer": {"managed": {"caOverlap": "10s"}}});
        spec["auth"] = json!({"enabled": true});
    }
    s3.grant(ns)?;
    if schedule.has_upgrade() {
        ns.apply(&db.manifest_as_written(spec))?;
    } else {
        if schedule.uses_everything() {
            json_patch::merge(&mut spec, &new_settings(name, s3));
        }
        db.apply(spec)?;
    }
    db.ready().await.map(|_| db)
}

/// The settings that the last release lacks.
fn new_settings(name: &str, s3: &S3) -> Value {
    let mut settings = json!({
        "minReadySeconds": 0,
        "maintenance": {"minReclaimable": "2Mi"},
        "backup": {"continuous": {"interval": "2s"}, "destination": s3.location(name)},
    });
    if name != "secure" {
        settings["tls"] = json!({"client": {"plaintext": {}}});
    }
    settings
}

/// Returns with every fault undone, even if it is interrupted.
async fn follow(executor: &Arc<Executor>, schedule: &Schedule) -> Result<()> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let until = |at: Time| sleep(Duration::from_millis((at - executor.recorder.now()).max(0).unsigned_abs()));
    let mut steps = JoinSet::new();
    let start_steps = async {
        for step in &schedule.steps {
            until(step.at).await;
            // Steps wait for commands, so each gets a thread.
            let (executor, step) = (executor.clone(), step.clone());
            steps.spawn_blocking(move || Handle::current().block_on(executor.perform(step)));
        }
        until(schedule.length).await;
    };
    let is_complete = tokio::select! { () = start_steps => true, _ = interrupt.recv() => false, _ = terminate.recv() => false };
    executor.is_over.send_replace(true);
    executor.is_interrupted.send_replace(!is_complete);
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
    let status = client.db.status().await?;
    let ready =
        find_condition(&status.conditions, ConditionType::Ready).context("there is no Ready condition")?;
    ensure!(ready.is_true(), "{}: {}", ready.reason, ready.message);
    let (replicas, members) = (client.cluster().await?.spec.replicas, client.members()?);
    let is_complete = members.len() == usize::from(replicas) && members.values().all(|votes| *votes);
    ensure!(is_complete, "it is Ready with {replicas} replicas, but etcd has {members:?}");
    operate::ensure_settled(client).await?;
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
