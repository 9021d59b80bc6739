//! The broker cluster controller.

use std::{
    net::IpAddr,
    sync::{Arc, Mutex},
};

use kube::ResourceExt;
use quorate_broker_cluster_controller::{
    controller::{Decision, Driver},
    monitor::Monitor,
    observations::{Freshness, Objects, Observations},
    plan::plan,
};
use quorate_core::broker_cluster::BrokerCluster;
use quorate_runtime::{Assessment, Failure, Kind, Progress, lock};
use quorate_simulation_kit::{Client, note, run, timestamp, uid};

use super::{
    client::{Environment, Redpanda},
    process::Process,
};
use crate::{
    describe,
    model::api,
    safeguards::{Reader, Safeguard, falsified},
    schedule::Sim,
};

const DOMAIN: &str = "cluster.local";

pub type ClusterProcess = Process<Monitor<IpAddr>>;

type ClusterDriver<'a, 'w, 's> =
    Driver<'a, Client<'w, Environment<'s>>, Redpanda<'a, 'w, 's>, &'a Client<'w, Environment<'s>>>;

/// Runs a call on the real driver.
fn drive<T>(
    sim: &mut Sim,
    monitor: &Mutex<Monitor<IpAddr>>,
    call: impl AsyncFnOnce(ClusterDriver) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut environment = Environment::new(sim, Reader::ClusterController);
    let api = &Client::new(&mut environment);
    run(call(Driver { api, redpanda: &Redpanda(api), clock: &api, monitor }))
}

/// Runs the probes, the pass and the action that are due. Returns whether there was a pass or an action.
pub fn turn(sim: &mut Sim) -> bool {
    sim.cluster.caches.follow(&sim.api, sim.now);
    let Some(cached) = api::cluster(&sim.cluster.caches.seen).cloned() else { return false };
    // After a conflict, the runtime reads the live object.
    let live =
        api::cluster(&sim.api).filter(|live| live.uid() == cached.uid() && sim.cluster.starts_at <= sim.now);
    let Some(live) = live.cloned() else { return false };
    let monitor = sim.cluster.task(uid(&*live), Monitor::default).memory.clone();
    pass(sim, &live, &monitor) | act(sim, &cached, &monitor)
}

fn pass(sim: &mut Sim, live: &BrokerCluster, monitor: &Mutex<Monitor<IpAddr>>) -> bool {
    let now = sim.now;
    let read = |server| falsified(server, Reader::ClusterController, sim.without, now);
    let (seen, Some(cluster)) = (read(&sim.cluster.caches.seen), api::cluster(&read(&sim.api)).cloned())
    else {
        return false;
    };
    let objects = &Objects {
        brokers: seen.all().to_vec(),
        unreadable: Vec::new(),
        pods: seen.all().to_vec(),
        claims: seen.all().to_vec(),
        services: seen.all().to_vec(),
        budgets: seen.all().to_vec(),
        config_maps: seen.all().to_vec(),
        secrets: Vec::new(),
    };
    let has_new_targets = lock(monitor).set_targets(&cluster, objects);
    let is_due = has_new_targets || now >= sim.probed_at + lock(monitor).period().as_secs().cast_signed();
    let is_frozen = sim.without == Some(Safeguard::AnswersExpire)
        && lock(monitor).results().freshness == Freshness::Recent;
    let has_new_results = is_due && !is_frozen && {
        sim.probed_at = now;
        drive(sim, monitor, async |driver| Ok(driver.probe_round().await)) == Ok(true)
    };

    let Objects { brokers, pods, claims, services, budgets, config_maps, .. } = objects;
    let all = [
        versions(brokers),
        versions(pods),
        versions(claims),
        versions(services),
        versions(budgets),
        versions(config_maps),
        vec![live.resource_version()],
    ];
    let task = sim.cluster.task(uid(live), Monitor::default);
    task.watch(all.concat());
    if !has_new_results && !task.worker.needs_pass(now) {
        return false;
    }
    let plan = plan(&Observations {
        cluster: &cluster,
        objects,
        probes: lock(monitor).results(),
        domain: DOMAIN,
        is_forwarded: false,
        failure: task.worker.failure(),
        now: timestamp(now),
        is_namespace_terminating: false,
    });
    let mut assessment = Assessment::new((), !plan.steps.is_empty());
    assessment.again_in = plan.again_in;
    task.worker.passed(&assessment, live.metadata.generation, now);
    sim.count("passes");
    if cluster.status.as_ref() != Some(&plan.status) {
        note!(sim, "  cluster: {}", describe::conditions(&plan.status.conditions));
        sim.api.edit(live, |cluster| cluster.status = Some(plan.status));
    }
    true
}

fn versions<K: Kind>(objects: &[Arc<K>]) -> Vec<Option<String>> {
    objects.iter().map(|object| object.meta().resource_version.clone()).collect()
}

fn act(sim: &mut Sim, cached: &BrokerCluster, monitor: &Mutex<Monitor<IpAddr>>) -> bool {
    let worker = &mut sim.cluster.task(uid(cached), Monitor::default).worker;
    if !worker.may_act(sim.now) {
        return false;
    }
    worker.start_action();
    let restarts = sim.cluster.restarts;
    let outcome = try_action(sim, cached, monitor);
    if sim.cluster.restarts == restarts {
        sim.cluster.task(uid(cached), Monitor::default).worker.finish_action(outcome, sim.now);
    }
    true
}

fn try_action(
    sim: &mut Sim,
    cached: &BrokerCluster,
    monitor: &Mutex<Monitor<IpAddr>>,
) -> Result<Progress, Failure> {
    sim.count("actions");
    let restarts = sim.cluster.restarts;
    let Decision { cluster, steps } =
        drive(sim, monitor, async |driver| driver.decide(cached, DOMAIN).await)?;
    let mut steps: Vec<_> = steps.iter().map(|step| (step, sim.check_cluster_step(&cluster, step))).collect();
    sim.rng.shuffle(&mut steps);

    let mut results = Vec::new();
    for (step, violation) in steps {
        sim.meanwhile();
        if sim.cluster.restarts != restarts {
            break;
        }
        let result = drive(sim, monitor, async |driver| driver.execute(&cluster, step).await);
        note!(sim, "cluster controller: {}: {result:?}", describe::cluster_step(step));
        sim.violate(violation.filter(|_| result.is_ok()));
        sim.check_grants();
        results.push(sim.maybe_lose_reply(result));
        if sim.is_unlucky(40) {
            sim.crash_cluster_controller();
        }
    }
    Progress::of(results)
}
