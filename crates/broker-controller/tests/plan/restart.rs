use super::*;

fn outdated() -> Case {
    let mut case = Case::stable();
    case.spec(json!({"configChecksum": "two"}));
    case
}

fn draining() -> Case {
    let mut case = outdated();
    assert_eq!(case.grant().settle(), ["dry run", "save status", "EnterMaintenance 1"]);
    case.node(1).maintenance_status.draining = true;
    case
}

fn drain(case: &mut Case) -> &mut Case {
    case.probes.own.as_mut().unwrap().is_drained = true;
    case
}

#[test]
fn three_things_make_a_pod_outdated_and_each_changes_the_checksum() {
    for (spec, what) in [
        (json!({"podTemplate": {"metadata": {"annotations": {"a": "b"}}}}), "Pod template"),
        (json!({"configChecksum": "two"}), "config checksum"),
        (json!({"restartConfigVersion": 7}), "cluster config version"),
    ] {
        let mut case = Case::stable();
        assert_eq!(case.grant().spec(spec).settle(), NOTHING);
        assert_eq!(case.says("ConfigSynced=False/PodOutdated", what).needs_grant, Some(Need::Outdated));
    }
    let mut case = Case::stable();
    case.pod(json!({"metadata": {"annotations": {names::CONFIG_VERSION: "7"}}}));
    assert_eq!(case.spec(json!({"admin": {"port": 1}})).grant().settle(), ["update pod"]);
    case.says("Stable=True", "");
}

#[test]
fn no_pod_is_touched_without_a_valid_grant_even_a_broken_one() {
    let (checksum, now) = (outdated().broker.spec.checksum(), outdated().now.as_second());
    for (grant, words) in [
        (None, "no roll grant"),
        (Some(format!("{checksum}/{now}")), "expired"),
        (Some(format!("other/{}", now + 60)), "another checksum"),
        (Some(checksum.clone()), "malformed"),
        (Some(format!("{checksum}/{}", i64::MAX)), "malformed"),
    ] {
        let mut case = outdated();
        assert_eq!(case.annotate(names::ROLL_GRANT, grant).settle(), NOTHING);
        assert_eq!(case.crash().settle(), NOTHING);
        assert_eq!(case.says("Quiesced=False/WaitingForGrant", words).needs_grant, Some(Need::Broken));
    }
}

#[test]
fn a_restart_drains_deletes_recreates_and_leaves_maintenance() {
    let mut case = draining();
    // The others may still show the drain of an earlier restart.
    case.node(1).maintenance_status.finished = Some(true);
    assert_eq!(case.settle(), NOTHING);
    assert_eq!(drain(&mut case).settle(), ["dry run", "delete pod"]);
    case.objects.pod = None;
    assert_eq!(case.settle(), ["create pod"]);
    assert_eq!(case.says("Quiesced=False/Rolling", "").needs_grant, None);
    assert_eq!(case.start(1).settle(), ["LeaveMaintenance 1", "save status"]);
    case.probes.end_maintenance(NodeId(1));
    case.says("Stable=True", "");
}

#[test]
fn whatever_ends_the_restart_frees_the_slot() {
    let freed = ["LeaveMaintenance 1", "save status"];
    assert_eq!(drain(&mut draining()).wait(600).settle(), freed);
    assert_eq!(draining().spec(json!({"configChecksum": "three"})).settle(), freed);
    assert_eq!(draining().edit(terminating()).settle(), freed);
    assert!(draining().spec(json!({"decommission": true})).settle().contains(&freed[0].into()));

    // Also when the view does not show the call yet.
    let mut case = draining();
    case.node(1).maintenance_status.draining = false;
    assert_eq!(case.annotate(names::ROLL_GRANT, ()).settle(), freed);
}

#[test]
fn maintenance_that_a_deleted_broker_could_not_end_is_ended_by_the_next() {
    let mut case = draining();
    let cluster = std::mem::replace(&mut case.probes.cluster, Err(ProbeError::unreachable("no leader")));
    assert!(case.edit(terminating()).settle().contains(&"remove finalizer".into()));

    (case.broker, case.probes.cluster) = (Case::new().broker, cluster);
    let done = case.settle();
    assert!(done.contains(&"LeaveMaintenance 1".into()), "{done:?}");
    assert!(!case.objects.claims[0].annotations().contains_key(names::UNFINISHED));
}

#[test]
fn manual_maintenance_mode_is_left_on() {
    let mut case = outdated();
    case.node(2).maintenance_status.draining = true;
    assert_eq!(case.grant().settle(), NOTHING);

    case.node(2).maintenance_status.draining = false;
    case.node(1).maintenance_status.draining = true;
    assert_eq!(drain(&mut case).settle(), ["dry run", "delete pod"]);
    case.objects.pod = None;
    case.settle();
    assert_eq!(case.start(1).wait(600).settle(), NOTHING);
    case.says("Quiesced=False/InMaintenance", "");
}

#[test]
fn what_cannot_be_drained_is_restarted_without_a_drain() {
    assert_eq!(outdated().forget(0).forget(2).grant().settle(), ["dry run", "delete pod"]);
    assert_eq!(outdated().crash().grant().settle(), ["dry run", "delete pod"]);

    let mut leaderless = outdated();
    leaderless.probes.own.as_mut().unwrap().knows_leader = false;
    leaderless.probes.cluster = Err(ProbeError::unreachable("no leader"));
    assert_eq!(leaderless.grant().settle(), NOTHING);
    assert_eq!(leaderless.wait(30).settle(), ["dry run", "delete pod"]);
}

#[test]
fn an_unreachable_broker_is_not_stopped_without_a_drain() {
    let mut case = outdated();
    case.probes.own = Err(ProbeError::unreachable("no answer"));
    assert_eq!(case.grant().settle(), NOTHING);
    case.probes.cluster = Err(ProbeError::unreachable("no answer"));
    assert_eq!(case.settle(), NOTHING);
    case.probes.own = Err(redpanda::Error::Unauthorized.into());
    assert_eq!(case.kubelet(json!({"running": {}}), "False").settle(), NOTHING);
    case.says("Quiesced=False/CredentialsRejected", "Cannot drain");
}

#[test]
fn a_pod_whose_claim_would_go_with_it_is_not_restarted() {
    let mut case = outdated();
    assert_eq!(case.claim(terminating()).crash().grant().settle(), NOTHING);
    assert_eq!(case.says("Stable=False/ClaimTerminating", "left alone").needs_grant, None);
}

#[test]
fn the_new_pod_gets_a_dry_run_before_the_old_one_is_touched() {
    for mut case in [outdated(), outdated().crash().clone(), drain(&mut draining()).clone()] {
        let chains = case.grant().plan().chains;
        let [chain] = &chains[..] else { panic!("a refusal stops one chain only: {chains:?}") };
        let Step::DryRun(pod) = &chain[0] else { panic!("{chain:?}") };
        assert_eq!(pod.annotations()[names::CONFIG_CHECKSUM], "two");
    }
}

#[test]
fn an_evicted_broker_is_drained_with_no_grant_while_its_hook_keeps_it_running() {
    let hook = json!([{"name": "redpanda", "lifecycle": {"preStop": {"sleep": {"seconds": 10}}}}]);
    let evicted = json!({"metadata": {"deletionTimestamp": "2030-01-01T00:01:30Z"}});
    assert_eq!(Case::stable().pod(evicted.clone()).settle(), NOTHING);

    let mut case = Case::stable();
    case.pod(json!({"spec": {"containers": hook}})).pod(evicted);
    let mut taken = case.clone();
    taken.node(0).maintenance_status.draining = true;
    assert_eq!(taken.settle(), NOTHING);

    assert_eq!(case.settle(), ["save status", "EnterMaintenance 1"]);
    case.node(1).maintenance_status.draining = true;
    assert_eq!(case.settle(), NOTHING);
    // Its node may have died, and only one broker can be in maintenance mode.
    assert_eq!(case.clone().wait(90).settle(), ["LeaveMaintenance 1", "save status"]);
    case.objects.pod = None;
    assert_eq!(case.settle(), ["create pod", "LeaveMaintenance 1", "save status"]);
}

#[test]
fn a_broker_is_not_broken_because_no_port_forward_reaches_its_node() {
    for (is_forwarded, last_report, need) in
        [(true, "True", Need::Outdated), (true, "False", Need::Broken), (false, "True", Need::Broken)]
    {
        let mut case = outdated();
        (case.probes, case.is_forwarded) = (ProbeResults::default(), is_forwarded);
        let conditions =
            json!([{"type": "Ready", "status": "False"}, {"type": "ContainersReady", "status": last_report}]);
        assert_eq!(case.pod(json!({"status": {"conditions": conditions}})).status().needs_grant, Some(need));
    }
}
