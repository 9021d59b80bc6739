//! Keeps one Pod and its claims for each `Broker`. It consumes roll grants, and never issues one.
//!
//! This file is the driver, which does the I/O. [`plan`] makes every choice.

pub mod address;
mod admin;
mod observe;
pub mod plan;
mod render;
pub mod world;

use std::{sync::Mutex, time::Duration};

use admin::Dialer;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{ResourceExt, core::PartialObjectMeta};
use observe::Caches;
use plan::{Call, Step};
use quorate_core::{
    ConditionType,
    broker::{Broker, BrokerStatus},
    broker_cluster::BrokerCluster,
};
use quorate_runtime::{Assessment, Failure, Kube, Pass, Progress, Reconciler, Waker, Watches, lock};
use tokio::time::Instant;
use world::{Objects, View, World};

/// An answer from Redpanda that is older than this is no answer.
const VIEW_LIFE: Duration = Duration::from_secs(30);
const FIRST_LOOK: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Flags {
    /// How long a Pod waits for a node that no longer exists before its broker may be replaced
    #[arg(long, env = "QUORATE_UNBIND_PVCS_AFTER", default_value = "5m", value_parser = duration)]
    unbind_pvcs_after: Duration,
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    let parsed = text.trim().parse::<SignedDuration>().ok().filter(SignedDuration::is_positive);
    parsed.map(SignedDuration::unsigned_abs).ok_or("expected a duration above zero, such as 90s, 5m or 1h30m")
}

pub struct BrokerController {
    caches: Caches,
    unbind_after: Duration,
}

pub struct Memory {
    waker: Waker,
    since: Instant,
    dialer: tokio::sync::Mutex<Dialer>,
    seen: Mutex<Seen>,
}

#[derive(Default)]
struct Seen {
    /// When Redpanda was last asked, and at which version of the Pod.
    look: Option<(Instant, Option<String>)>,
    view: View,
    unwatched: Objects,
    /// The last pass found nothing to do, and nothing that the caches could miss.
    is_calm: bool,
}

impl BrokerController {
    pub fn new(flags: Flags, watches: &mut Watches) -> Self {
        Self { caches: Caches::new(watches), unbind_after: flags.unbind_pvcs_after }
    }
}

fn pod_version(objects: &Objects) -> Option<String> {
    objects.pod.as_ref()?.resource_version()
}

impl Reconciler for BrokerController {
    type Object = Broker;
    type Status = BrokerStatus;
    type Memory = Memory;

    const CONDITIONS: &'static [ConditionType] = &[ConditionType::Ready, ConditionType::Stable];
    const MEASURED: &'static [&'static str] = &["needsGrant"];

    fn memory(&self, _: &Broker, waker: &Waker) -> Memory {
        Memory {
            waker: waker.clone(),
            since: Instant::now(),
            dialer: Default::default(),
            seen: Mutex::default(),
        }
    }

    fn assess(&self, pass: Pass<'_, Broker, Memory>) -> Assessment<BrokerStatus> {
        let Pass { object: broker, memory, waker, failure, now, .. } = pass;
        let mut seen = lock(&memory.seen);
        let age = seen.look.as_ref().map_or(memory.since, |(at, _)| *at).elapsed();
        if age > VIEW_LIFE {
            seen.view = View::default();
        } else if seen.look.is_none() && failure.is_none() {
            // A controller that has just started knows no better than the last one did.
            let mut unchanged = Assessment::new(broker.status.clone().unwrap_or_default(), true);
            // No cache has been read yet, so nothing else would bring the next pass.
            unchanged.again_in = Some(FIRST_LOOK);
            return unchanged;
        }
        let objects = &self.caches.read(broker, &seen.unwatched, waker);
        let unbind_after = self.unbind_after;
        let plan = plan::plan(&World { broker, objects, view: &seen.view, failure, unbind_after, now });
        seen.is_calm = plan.chains.is_empty() && observe::caches_suffice(broker, objects);

        let is_due = age >= plan.poll || seen.look.as_ref().is_none_or(|(_, of)| *of != pod_version(objects));
        let mut assessment = Assessment::new(plan.status, is_due || !plan.chains.is_empty());
        assessment.notices.extend(plan.notice);
        assessment.again_in = Some(if is_due { plan.poll } else { plan.poll.saturating_sub(age) });
        assessment
    }

    async fn act(&self, kube: &Kube, cached: &Broker, memory: &Memory) -> Result<Progress, Failure> {
        let (mut objects, is_calm) = {
            let seen = lock(&memory.seen);
            (self.caches.read(cached, &seen.unwatched, &memory.waker), seen.is_calm)
        };
        if !is_calm {
            objects = observe::read(kube, cached, objects).await?;
        }
        let mut dialer = memory.dialer.lock().await;
        // A namespace that is going must not wait for brokers that are going too.
        let view = match objects.namespace_is_terminating {
            true => View::default(),
            false => dialer.look(kube, cached, &objects).await,
        };
        {
            let mut seen = lock(&memory.seen);
            seen.look = Some((Instant::now(), pod_version(&objects)));
            seen.view = view.clone();
            seen.unwatched = if is_calm { Objects::default() } else { observe::unwatched(cached, &objects) };
        }
        if is_calm {
            return Ok(Progress::Made);
        }

        // Read last: a grant or an intent may have been withdrawn while Redpanda was answering.
        let (namespace, name) = (&cached.namespace().unwrap_or_default(), cached.name_any());
        // The cluster comes first: `--cascade=orphan` shows on it only until the Broker has lost its owner.
        let cluster =
            kube.get::<PartialObjectMeta<BrokerCluster>>(namespace, &cached.spec.cluster_ref.name).await?;
        let broker = kube.get::<Broker>(namespace, &name).await?;
        let broker = &broker.filter(|broker| broker.uid() == cached.uid()).ok_or(Failure::Outdated)?;
        objects.cluster = cluster.map(|cluster| cluster.metadata);
        if broker.spec.decommission {
            // After its own start was read, so that of two which start at once, at least one sees the other.
            objects.leavers = observe::leavers(kube, broker).await?;
            lock(&memory.seen).unwatched.leavers.clone_from(&objects.leavers);
        }
        let (unbind_after, now) = (self.unbind_after, Timestamp::now());
        let plan =
            plan::plan(&World { broker, objects: &objects, view: &view, failure: None, unbind_after, now });

        let mut results = Vec::new();
        for chain in &plan.chains {
            results.push(execute(kube, &dialer, memory, broker, chain).await);
        }
        // Redpanda shows a change late, and asking for it again at full speed would not help.
        let only_calls =
            plan.chains.iter().flatten().all(|step| matches!(step, Step::Admin(..) | Step::Rehearse(_)));
        Progress::of(results).map(|progress| if only_calls { Progress::None } else { progress })
    }
}

async fn execute(
    kube: &Kube,
    dialer: &Dialer,
    memory: &Memory,
    broker: &Broker,
    chain: &[Step],
) -> Result<(), Failure> {
    for step in chain {
        match step {
            Step::Broker(write) => kube.write(write).await?,
            Step::Record(status) => {
                drop(kube.write_status(broker, broker.status.as_ref(), status.as_ref()).await?)
            }
            Step::Pod(write) => kube.write(write).await?,
            Step::Rehearse(pod) => kube.rehearse(pod.as_ref()).await?,
            Step::Claim(write) => kube.write(write).await?,
            Step::Retain(volume) => {
                let mut kept = volume.clone();
                kept.spec.get_or_insert_default().persistent_volume_reclaim_policy = Some("Retain".into());
                kube.update_global(volume.as_ref(), &kept).await?;
            }
            Step::Admin(call, node) => {
                dialer.call(kube, *call, *node).await?;
                if *call == Call::LeaveMaintenance {
                    lock(&memory.seen).view.end_maintenance(*node);
                }
            }
            Step::Announce(notice) => kube.announce(broker, notice.clone()),
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_spelled_as_in_kubernetes() {
        let seconds = ["90s", "5m", "1h30m"].map(|text| duration(text).unwrap().as_secs());
        assert_eq!(seconds, [90, 300, 5400]);
        assert!(["", "5", "0s", "-1m", "soon"].into_iter().all(|text| duration(text).is_err()));
    }
}
