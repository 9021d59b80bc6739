use std::sync::Arc;

use futures::FutureExt;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{
    Reason,
    snapshot::{SCHEDULE_LABEL, SnapshotPhase},
};
use quorate_runtime::Waker;
use quorate_snapshot_controller::snapshot::{
    names,
    plan::{Step, plan},
    queue::{Permit, Queue, QueueHandle, Request, obstacle},
};

use crate::{attempts::pod, *};

fn requested(cluster: &str, name: &str, second: u8) -> EtcdSnapshot {
    let mut snapshot = request();
    (snapshot.metadata.name, snapshot.metadata.uid) = (Some(name.into()), Some(name.into()));
    snapshot.metadata.creation_timestamp = parse(json!(at(&format!("12:00:{second:02}"))));
    snapshot.spec.cluster_ref.name = cluster.into();
    if name.starts_with("scheduled") {
        snapshot.labels_mut().insert(SCHEDULE_LABEL.into(), cluster.into());
    }
    snapshot
}

fn agent(snapshot: &EtcdSnapshot, state: &str) -> Pod {
    let mut agent = (*pod("1", json!({state: {"exitCode": 0}}))).clone();
    agent.metadata.name = Some(names::save_pod(snapshot, 1));
    agent.labels_mut().insert("quorate.io/cluster".into(), snapshot.spec.cluster_ref.name.clone());
    agent
}

struct Waiter {
    snapshot: EtcdSnapshot,
    handle: QueueHandle,
    waker: Waker,
}

impl Waiter {
    fn join(queue: &Queue, cluster: &str, name: &str, second: u8) -> Self {
        let (snapshot, waker) = (requested(cluster, name, second), Waker::default());
        let waiter = Self { handle: queue.handle(&snapshot, &waker), snapshot, waker };
        waiter.permit();
        waiter
    }

    fn permit(&self) -> Permit {
        self.handle.update(Request::of(&self.snapshot, &[], None, at("12:01:00")))
    }

    fn sees_pod(&self, state: &str, time: &str) {
        let agents = [Arc::new(agent(&self.snapshot, state))];
        self.handle.update(Request::of(&self.snapshot, &agents, None, at(time)));
    }

    fn was_woken(&self) -> bool {
        self.waker.woken().now_or_never().is_some()
    }
}

/// Takes them all, with room for one at a time, and returns their names in that order.
fn order(requests: &[(&str, &str, u8)]) -> Vec<String> {
    let queue = Queue::new(1);
    let mut waiters: Vec<_> =
        requests.iter().map(|(cluster, name, second)| Waiter::join(&queue, cluster, name, *second)).collect();
    let mut names = Vec::new();
    while !waiters.is_empty() {
        assert_eq!(waiters.iter().filter(|it| it.permit() == Permit::Granted).count(), 1);
        let next = waiters.remove(waiters.iter().position(|it| it.handle.claim()).unwrap());
        next.handle.finish_claim(true);
        assert!(waiters.iter().all(|it| !it.handle.claim()));
        names.push(next.snapshot.name_any());
    }
    names
}

#[test]
fn the_oldest_goes_first_and_no_kind_or_cluster_starves_another() {
    assert_eq!(order(&[("db", "a", 3), ("db", "b", 1), ("db", "c", 2)]), ["b", "c", "a"]);
    assert_eq!(
        order(&[("db", "a", 1), ("db", "b", 2), ("db", "scheduled-1", 3), ("db", "scheduled-2", 4)]),
        ["scheduled-1", "a", "scheduled-2", "b"]
    );
    assert_eq!(order(&[("db", "a", 1), ("db", "b", 2), ("other", "c", 3)]), ["a", "c", "b"]);
}

#[test]
fn a_permit_is_kept_while_the_cache_lacks_the_pod_and_only_the_next_in_line_is_woken() {
    let queue = Queue::new(10);
    let first = Waiter::join(&queue, "db", "a", 5);
    assert!(first.handle.claim());
    first.handle.finish_claim(true);
    let waiters = [("older", 1), ("newer", 9)].map(|(name, second)| Waiter::join(&queue, "db", name, second));
    assert_eq!((first.permit(), waiters[0].permit()), (Permit::Granted, Permit::ClusterBusy));
    first.sees_pod("running", "12:01:00");
    assert!(!waiters[0].handle.claim());
    waiters.iter().for_each(|it| _ = it.was_woken());
    drop(first);
    assert_eq!(waiters.each_ref().map(Waiter::was_woken), [true, false]);
    assert!(waiters[0].handle.claim());
}

#[test]
fn one_that_cannot_start_blocks_no_other_cluster() {
    let queue = Queue::new(1);
    let [stuck, other] = ["db", "other"].map(|cluster| Waiter::join(&queue, cluster, cluster, 0));
    assert_eq!(other.permit(), Permit::AtLimit(1));
    stuck.handle.update(Request::of(&stuck.snapshot, &[], Some(Reason::ClusterMissing), at("12:00:30")));
    assert_eq!(other.permit(), Permit::Granted);
    for (state, time, permit) in [
        ("waiting", "12:00:59", Permit::AtLimit(1)),
        ("waiting", "12:01:00", Permit::Granted),
        ("running", "13:00:00", Permit::AtLimit(1)),
    ] {
        stuck.sees_pod(state, time);
        assert_eq!(other.permit(), permit, "{state} at {time}");
    }
}

#[test]
fn a_new_leader_finds_what_is_under_way_or_older_in_the_api_server() {
    let all = [requested("db", "a", 1), requested("db", "b", 2), requested("other", "c", 0)];
    let is_held =
        |index: usize, agents: &[Pod], time| obstacle(&all[index], &all, agents, at(time)).is_some();
    assert_eq!([0, 1, 2].map(|index| is_held(index, &[], "12:01:00")), [false, true, false]);

    // Its own snapshot has been deleted.
    let orphan = |state| agent(&requested("db", "gone", 0), state);
    assert_eq!(
        ["waiting", "running", "terminated"].map(|it| is_held(0, &[orphan(it)], "12:01:00")),
        [true, true, false]
    );
    assert!(!is_held(2, &[orphan("running")], "12:01:00"));
    let mut deleted = [orphan("running")];
    deleted[0].metadata.deletion_timestamp = parse(json!(at("12:01:00")));
    assert_eq!(["12:01:29", "12:01:30"].map(|time| is_held(0, &deleted, time)), [true, false]);
}

#[test]
fn time_in_the_queue_fails_no_snapshot() {
    let mut snapshot = snapshot();
    let mut pass = |permit, failure: Option<Reason>, time| {
        let plan = plan(&snapshot, &[], permit, failure.map(|reason| (reason, "No")), at(time));
        let status = snapshot.status.insert(plan.status);
        (status.phase, status.conditions[0].reason.clone(), plan.step)
    };
    let pending = |reason: &str, step| (SnapshotPhase::Pending, reason.to_owned(), step);
    assert_eq!(pass(Permit::ClusterBusy, None, "13:00:00"), pending("Queued", None));
    assert_eq!(pass(Permit::AtLimit(1), None, "14:00:00"), pending("Queued", None));
    assert_eq!(
        pass(Permit::Granted, Some(Reason::Queued), "15:00:00"),
        pending("Queued", Some(Step::Save(1)))
    );
    assert_eq!(pass(Permit::Granted, None, "16:00:00"), pending("PodPending", Some(Step::Save(1))));
    assert_eq!(
        pass(Permit::Granted, Some(Reason::Dormant), "16:09:59"),
        pending("Dormant", Some(Step::Save(1)))
    );
    assert_eq!(pass(Permit::Granted, Some(Reason::Dormant), "16:10:00").0, SnapshotPhase::Failed);
}
