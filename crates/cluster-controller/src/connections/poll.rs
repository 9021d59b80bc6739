//! Sends one member the requests that its [`Schedule`] asks for.

use std::pin::pin;
use std::sync::{Arc, LazyLock};

use futures::{FutureExt, StreamExt, future::BoxFuture, stream::FuturesUnordered};
use quorate_runtime::lock;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, sleep_until, timeout};

use super::cluster::Cluster;
use super::member::Connection;
use crate::probe::{Answer, PERIOD, Request, Schedule};

static GRID_ORIGIN: LazyLock<Instant> = LazyLock::new(Instant::now);

pub async fn run(cluster: Arc<Cluster>, name: String, member: Arc<Connection>) {
    let permits = &cluster.dialer.permits;
    let mut permit = Box::pin(first_permit(&cluster, permits)).await;
    let mut schedule = Schedule::new(&name, *GRID_ORIGIN, Instant::now());
    let mut in_flight = FuturesUnordered::new();
    loop {
        let wake_at = {
            let (probes, now) = (&lock(&cluster.memory).probes, Instant::now());
            let may_connect = || permits.try_acquire().map(|acquired| permit = Some(acquired)).is_ok();
            let request = schedule.next_request(probes, now, may_connect);
            in_flight.extend(request.map(|it| send(&cluster, &name, &member, it)));
            schedule.wake_at(probes, now)
        };
        let answer = tokio::select! {
            () = sleep_until(wake_at) => None,
            Some(answer) = in_flight.next() => Some(answer),
        };
        // A member that is slow to answer goes on without its permit.
        drop(permit.take());
        let needs_pass = schedule.update(&mut lock(&cluster.memory).probes, answer, Instant::now());
        if needs_pass {
            cluster.wake();
        }
        if let Some(Answer::Probe { .. }) = answer {
            // Only the connection that is needed next stays open.
            if schedule.is_backed_off() {
                in_flight.clear();
                member.close_grpc();
            } else {
                member.close_health_check();
            }
        }
    }
}

/// Each future is boxed by itself, so that an idle member does not reserve memory for a full probe.
fn send<'a>(
    cluster: &'a Cluster,
    name: &'a str,
    member: &'a Connection,
    request: Request,
) -> BoxFuture<'a, Answer> {
    match request {
        Request::Probe(deadline) => Box::pin(async move {
            let reads = cluster.probe(name, deadline).await.reads();
            Answer::Probe { reads, is_ours: member.is_ours(), jitter: fastrand::u32(..) }
        }),
        Request::Read(deadline) => member.read(deadline).map(|is_served| Answer::Read { is_served }).boxed(),
        Request::HealthCheck(deadline) => member.check_health(deadline).boxed(),
    }
}

/// A new leader's permit to connect to a member of a cluster that was ready.
async fn first_permit<'a>(cluster: &Cluster, permits: &'a Semaphore) -> Option<SemaphorePermit<'a>> {
    lock(&cluster.memory).probes.may_wait_to_connect().then_some(())?;
    if let Ok(permit) = permits.try_acquire() {
        return Some(permit);
    }
    let extend = || lock(&cluster.memory).probes.extend_initial_sync(Instant::now());
    let mut acquire = pin!(permits.acquire());
    while extend() {
        if let Ok(permit) = timeout(PERIOD, &mut acquire).await {
            extend();
            return permit.ok();
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use std::{collections::BTreeMap, time::Duration};

    use quorate_lifecycle::Freshness;
    use quorate_runtime::Waker;
    use serde_json::{from_value, json};
    use tokio::time::sleep;

    use quorate_net::{Destination, Network};

    use super::super::{Dialer, probe::tests::member};
    use super::*;
    use crate::{observations::WINDOW, probe::Endpoint};

    /// A cluster of one that has formed, as a new leader finds it.
    fn cluster(ready: &str, endpoint: &Endpoint, waker: &Waker) -> Arc<Cluster> {
        let condition = json!({"type": "Ready", "status": ready, "reason": "", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
        let object =
            json!({"metadata": {}, "spec": {}, "status": {"clusterID": "c", "conditions": [condition]}});
        let cluster = Cluster::new(&from_value(object).unwrap(), Dialer::new(Network::direct()), waker);
        lock(&cluster.memory)
            .probes
            .follow(&BTreeMap::from([("a".into(), endpoint.clone())]), Instant::now());
        lock(&cluster.members).insert(
            "a".into(),
            Connection::new(&cluster.dialer.network, endpoint.clone(), None, cluster.session.clone()).into(),
        );
        cluster.into()
    }

    fn unused_endpoint() -> Endpoint {
        Endpoint::new(Destination::host(([127, 0, 0, 1], 1).into()), None)
    }

    #[tokio::test(start_paused = true)]
    async fn a_member_that_waits_for_a_permit_has_its_whole_window_after_that() {
        let (permits, cluster) = (Semaphore::new(0), cluster("True", &unused_endpoint(), &Waker::default()));
        let freshness = |after| lock(&cluster.memory).probes.results(Instant::now() + after).freshness;
        let others = async {
            sleep(5 * WINDOW + PERIOD / 2).await;
            assert_eq!(freshness(Duration::ZERO), Freshness::InitialSync);
            permits.add_permits(1);
        };
        assert!(tokio::join!(first_permit(&cluster, &permits), others).0.is_some());
        assert_eq!(
            [WINDOW - Duration::from_millis(1), WINDOW].map(freshness),
            [Freshness::InitialSync, Freshness::Recent]
        );
    }

    #[tokio::test]
    async fn a_cluster_that_was_not_ready_waits_for_no_permit() {
        let cluster = cluster("False", &unused_endpoint(), &Waker::default());
        assert!(first_permit(&cluster, &Semaphore::new(0)).now_or_never().is_some());
    }

    #[tokio::test]
    async fn the_cluster_is_down_by_the_pass_that_follows_its_last_members_end() {
        let ((address, server), waker) = (member().await, Waker::default());
        let cluster = cluster("False", &Endpoint::new(Destination::host(address), None), &waker);
        tokio::spawn(run(cluster.clone(), "a".into(), cluster.member("a").unwrap()));
        // This looks only when a pass would.
        let woken_with = async |is_down| {
            waker.woken().await;
            while lock(&cluster.memory).probes.is_down() != is_down {
                waker.woken().await;
            }
        };
        timeout(Duration::from_secs(60), woken_with(false)).await.unwrap();
        server.abort();
        timeout(Duration::from_secs(60), woken_with(true)).await.unwrap();
    }
}
