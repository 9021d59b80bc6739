//! The broker controller, with a worker for each Broker.

use std::{net::IpAddr, sync::Mutex, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_broker_controller::{
    controller::{Driver, Memory},
    observations::Objects,
};
use quorate_core::broker::Broker;
use quorate_runtime::{Failure, Progress, lock};
use quorate_simulation_kit::{Client, Server, name, note, run, uid};

use super::{
    client::{Environment, FixedClock, Redpanda},
    process::{Process, Task},
};
use crate::{
    describe,
    model::api,
    safeguards::{Reader, falsified},
    schedule::Sim,
};

const UNBIND_AFTER: Duration = Duration::from_secs(20);

pub type BrokerProcess = Process<Memory<IpAddr>>;

type BrokerDriver<'a, 'w, 's> =
    Driver<'a, Client<'w, Environment<'s>>, Redpanda<'a, 'w, 's>, &'a Client<'w, Environment<'s>>>;

/// Runs a call on the real driver.
fn drive<T>(
    sim: &mut Sim,
    memory: &Mutex<Memory<IpAddr>>,
    call: impl AsyncFnOnce(BrokerDriver) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let mut environment = Environment::new(sim, Reader::BrokerController);
    let api = &Client::new(&mut environment);
    run(call(Driver { api, redpanda: &Redpanda(api), clock: &api, memory, reads_nodes: false }))
}

/// Runs the pass and the action that are due for one Broker. Returns whether there was either.
pub fn turn(sim: &mut Sim, name: &str) -> bool {
    sim.brokers.caches.follow(&sim.api, sim.now);
    let read = |server| falsified(server, Reader::BrokerController, sim.without, sim.now);
    let (seen, server) = (read(&sim.brokers.caches.seen), read(&sim.api));
    // After a conflict, the runtime reads the live object.
    let Some((cached, live)) = seen.get::<Broker>(name).zip(server.get::<Broker>(name)) else { return false };
    if cached.uid() != live.uid() || sim.now < sim.brokers.starts_at {
        return false;
    }
    let objects = objects(&seen, live);
    let has_passed = pass(sim, live, &objects);
    // A watch that has not stalled shows the status that the pass wrote.
    sim.brokers.caches.follow(&sim.api, sim.now);
    let seen = falsified(&sim.brokers.caches.seen, Reader::BrokerController, sim.without, sim.now);
    has_passed | act(sim, seen.get(name).unwrap_or(cached), objects)
}

fn objects(server: &Server, broker: &Broker) -> Objects {
    let pod = broker.spec.pod_name();
    Objects {
        cluster: api::cluster(server).map(|cluster| cluster.metadata.clone()),
        pod: server.get(&pod).cloned(),
        claims: broker.spec.claim_names().iter().filter_map(|name| server.get(name).cloned()).collect(),
        peers: server.all::<Pod>().iter().filter(|other| name(&***other) != pod).cloned().collect(),
        ..Objects::default()
    }
}

fn task<'a>(sim: &'a mut Sim, broker: &Broker) -> &'a mut Task<Memory<IpAddr>> {
    sim.brokers.task(uid(broker), || Memory::new(&FixedClock(sim.now), UNBIND_AFTER, false))
}

fn pass(sim: &mut Sim, broker: &Broker, objects: &Objects) -> bool {
    let (now, task) = (sim.now, task(sim, broker));
    // The real cache keeps only the cluster's metadata, and its status changes far more often than that.
    let cluster = objects
        .cluster
        .as_ref()
        .map(|it| format!("{:?}", (&it.uid, &it.annotations, &it.deletion_timestamp)));
    let pod = objects.pod.as_ref().and_then(|pod| pod.resource_version());
    let claims = objects.claims.iter().map(|claim| claim.resource_version());
    task.watch(claims.chain([pod, cluster, broker.resource_version()]).collect());
    if !task.worker.needs_pass(now) {
        return false;
    }
    let assessment =
        lock(&task.memory).assess(&FixedClock(now), broker, objects.clone(), task.worker.failure());
    task.worker.passed(&assessment, broker.metadata.generation, now);
    sim.count("passes");
    if let Some(live) = sim.api.get::<Broker>(name(broker)).cloned()
        && live.status.as_ref() != Some(&assessment.status)
    {
        note!(sim, "  {}: {}", name(broker), describe::broker_status(&assessment.status));
        sim.api.edit(&*live, |broker| broker.status = Some(assessment.status));
    }
    true
}

fn act(sim: &mut Sim, cached: &Broker, objects: Objects) -> bool {
    let (now, restarts) = (sim.now, sim.brokers.restarts);
    let Task { worker, memory, .. } = task(sim, cached);
    if !worker.may_act(now) {
        return false;
    }
    worker.start_action();
    let memory = memory.clone();
    let outcome = try_action(sim, cached, objects, &memory);
    if sim.brokers.restarts == restarts {
        let now = sim.now;
        task(sim, cached).worker.finish_action(outcome, now);
    }
    true
}

fn try_action(
    sim: &mut Sim,
    cached: &Broker,
    cached_objects: Objects,
    memory: &Mutex<Memory<IpAddr>>,
) -> Result<Progress, Failure> {
    sim.count("actions");
    let (restarts, truth) = (sim.brokers.restarts, sim.truth_about(&objects(&sim.api, cached)));
    let Some(decision) = drive(sim, memory, async |driver| driver.decide(cached, cached_objects).await)?
    else {
        return Ok(Progress::Made);
    };
    // The checks go by the real Broker. The decision's copy may be falsified.
    let (broker, decided_at) =
        (sim.api.get::<Broker>(name(cached)).cloned().ok_or(Failure::Outdated)?, sim.now);
    let mut execute = |step| {
        sim.meanwhile();
        if sim.brokers.restarts != restarts {
            return Err(Failure::Outdated);
        }
        let violation = sim.check_broker_step(&broker, &truth, step, decided_at);
        let result = drive(sim, memory, async |driver| driver.execute(&decision, step).await);
        note!(sim, "broker controller: {}: {result:?}", describe::broker_step(name(cached), step));
        sim.violate(violation.filter(|_| result.is_ok()));
        let result = sim.maybe_lose_reply(result);
        if sim.is_unlucky(40) {
            sim.crash_broker_controller();
        }
        result
    };
    decision.progress(decision.chains.iter().map(|chain| chain.iter().try_for_each(&mut execute)).collect())
}
