//! Status that is easy to get wrong.

use quorate_core::PodTls;

use super::*;

#[test]
fn secured_goes_by_the_weakest_pod_and_leaves_ready_alone() {
    let mut fixture = Fixture::new(2);
    assert_eq!(
        [fixture.publish("Secured"), fixture.publish("Ready")],
        ["False/Plaintext", "True/QuorumHealthy"]
    );
    let mut tls = PodTls::default();
    tls.server_secret = Some("server".into());
    let give = |fixture: &mut Fixture, serial: usize, tls: &PodTls| {
        tls.clone().write(&mut Arc::make_mut(&mut fixture.objects.pods[serial]).metadata);
    };
    give(&mut fixture, 0, &tls);
    tls.client_ca = Some("CA".into());
    fixture.security.pod_tls = tls.clone();
    assert_eq!(fixture.publish("Secured"), "False/Plaintext");
    give(&mut fixture, 1, &tls);
    assert!(fixture.message("Secured").contains("without client certificates, until db-0 has restarted"));
    give(&mut fixture, 0, &tls);
    assert!(fixture.message("Secured").contains("clients use mutual TLS. Authentication is off"));
}

#[test]
fn an_outage_is_not_reconciled_and_a_missing_voter_is_degraded() {
    let mut fixture = Fixture::new(3);
    fixture.objects.pods.clear();
    assert_eq!(fixture.publish("Progressing"), "False/QuorumLost");
    assert!(!fixture.message("Progressing").contains("nothing to change"));

    let mut fixture = Fixture::new(1);
    fixture.cluster.spec.replicas = 3;
    assert_eq!(fixture.publish("Degraded"), "True/MembersUnhealthy");
}

#[test]
fn a_namespace_that_is_being_deleted_raises_no_alarm() {
    let mut fixture = Fixture::new(3);
    fixture.is_namespace_terminating = true;
    for lose in [
        |it: &mut Objects| drop(it.pods.pop()),
        |it: &mut Objects| it.pods.clear(),
        |it: &mut Objects| *it = Objects::default(),
    ] {
        lose(&mut fixture.objects);
        let plan = fixture.plan();
        assert!(plan.steps.is_empty() && plan.notices.iter().all(|notice| !notice.warning));
        assert_eq!(fixture.publish("Degraded"), "False/Terminating");
    }
}

#[test]
fn a_node_or_zone_that_holds_a_quorum_is_named() {
    let placed = |nodes: [&str; 3], zones: [&str; 3]| {
        let mut fixture = Fixture::new(3);
        for (pod, node) in fixture.objects.pods.iter_mut().zip(nodes) {
            Arc::make_mut(pod).spec.as_mut().unwrap().node_name = Some(node.into());
        }
        assert_eq!(fixture.plan().steps, [Step::LookUpNodes]);
        fixture.placement.zones =
            nodes.into_iter().zip(zones).map(|(node, zone)| (node.into(), Some(zone.into()))).collect();
        fixture.publish("FaultTolerant");
        fixture.placement.zones.clear();
        assert_eq!((fixture.plan().steps, fixture.publish("Ready")), (vec![], "True/QuorumHealthy".into()));
        fixture.publish("FaultTolerant")
    };
    assert_eq!(placed(["a", "b", "c"], ["x", "y", "z"]), "True/Spread");
    assert_eq!(placed(["a", "b", "c"], ["x", "y", "x"]), "False/ZoneHoldsQuorum");
    assert_eq!(placed(["a", "b", "a"], ["x", "y", "x"]), "False/NodeHoldsQuorum");
}

#[test]
fn a_cluster_without_a_quorum_is_not_fault_tolerant() {
    let mut fixture = Fixture::new(3);
    for (pod, node) in fixture.objects.pods.iter_mut().zip(["a", "b", "c"]) {
        Arc::make_mut(pod).spec.as_mut().unwrap().node_name = Some(node.into());
        fixture.placement.zones.insert(node.into(), None);
    }
    assert_eq!(fixture.publish("FaultTolerant"), "True/Spread");
    for member in ["db-0", "db-1", "db-2"] {
        *fixture.probe(member) = Probe::default();
    }
    assert_eq!(fixture.publish("FaultTolerant"), "Unknown/PlacementUnknown");
}

#[test]
fn members_that_ran_out_of_memory_are_named_where_more_of_it_would_help() {
    let kill = |fixture: &mut Fixture, serial: usize| {
        let mut status = pod_status(false, json!({"running": {"startedAt": "1970-01-01T00:00:00Z"}}));
        status["containerStatuses"][0]["lastState"] =
            json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        Arc::make_mut(&mut fixture.objects.pods[serial]).status = from_value(status).unwrap();
        *fixture.probe(&format!("db-{serial}")) = Probe::default();
    };
    let mut fixture = Fixture::new(3);
    kill(&mut fixture, 2);
    assert_eq!(fixture.publish("Degraded"), "True/OutOfMemory");
    assert!(fixture.message("Degraded").contains("Raise spec.resources.requests.memory"));
    Arc::make_mut(&mut fixture.objects.members[2]).spec.template.resources =
        from_value(json!({"limits": {"memory": "1Gi"}})).unwrap();

    (0..2).for_each(|serial| kill(&mut fixture, serial));
    assert_eq!(fixture.publish("Available"), "False/OutOfMemory");
    let message = fixture.message("Available");
    assert!(message.contains("Raise spec.resources.limits.memory") && !message.contains("EtcdRecovery"));

    fixture.now = 120;
    assert_eq!(fixture.publish("Available"), "False/QuorumLost", "they have run for a while since");
    fixture.now = 0;
    let storage = fixture.cluster.spec.storage.clone();
    fixture.cluster.spec.storage = from_value(json!({"medium": "Memory"})).unwrap();
    assert_eq!(fixture.publish("Available"), "False/QuorumLost", "a restart would lose their data");
    fixture.cluster.spec.storage = storage;

    fixture.objects.pods.drain(..2);
    assert_eq!(fixture.publish("Available"), "False/QuorumLost", "one member makes no quorum");
    let slot = quorate_core::Disruption::new("db-1", DisruptionKind::Restart, None);
    fixture.cluster.status.as_mut().unwrap().disruption = Some(slot);
    assert_eq!(fixture.publish("Available"), "False/OutOfMemory", "another is getting its new Pod");
}

#[test]
fn ready_pods_never_make_a_cluster_available() {
    for (contact, expected) in
        [(Contact::Stalled, "False/QuorumLost"), (Contact::Unreachable, "Unknown/Unreachable")]
    {
        let mut fixture = Fixture::new(3);
        fixture.results.probes.values_mut().for_each(|probe| *probe = Probe { contact, ..Probe::default() });
        assert_eq!(fixture.publish("Available"), expected);
    }
}

#[test]
fn a_quorum_that_reads_is_not_lost_for_want_of_labels() {
    for (last, expected) in [
        ("Bootstrapping", "False/Bootstrapping"),
        ("Dormant", "False/Waking"),
        ("QuorumHealthy", "False/PodPending"),
    ] {
        let mut fixture = Fixture::new(3);
        fixture.objects.pods.iter_mut().for_each(|pod| Arc::make_mut(pod).metadata.labels = None);
        fixture.cluster.status.as_mut().unwrap().conditions[0].reason = last.into();
        assert_eq!([fixture.publish("Available"), fixture.publish("Available")], [expected; 2]);
    }
}

#[test]
fn a_failing_and_overdue_step_still_reports_an_outage() {
    let mut fixture = Fixture::new(3);
    fixture.objects.services.clear();
    fixture.failure = Some((Reason::RequestFailed, "refused"));
    assert_eq!(fixture.publish("Progressing"), "True/Updating");
    fixture.now = 601;
    assert_eq!(fixture.publish("Progressing"), "False/DeadlineExceeded");
    fixture.objects.pods.clear();
    assert_eq!(fixture.publish("Available"), "False/QuorumLost");

    fixture.cluster.metadata.generation = Some(2);
    assert_eq!(fixture.publish("Progressing"), "True/Updating", "an edit restarts the clock");
}

#[test]
fn the_moment_between_two_pods_raises_no_doubt() {
    let mut fixture = Fixture::new(3);
    fixture.objects.pods.pop();
    let messages = fixture.plan().status.conditions.into_iter().map(|it| it.message).collect::<String>();
    assert!(messages.contains("member controller") && !messages.contains('?'), "{messages}");
}

#[test]
fn the_member_controller_is_doubted_only_once_its_silence_has_lasted() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.replicas = 4;
    let member = Arc::make_mut(&mut fixture.objects.members[2]);
    (member.status, member.metadata.creation_timestamp) =
        (None, from_value(json!("1970-01-01T00:00:00Z")).unwrap());
    fixture.objects.pods.pop();
    assert!(!json!(fixture.plan().status).to_string().contains('?'));
    fixture.now = 15;
    assert!(fixture.message("Progressing").ends_with(". Is the member controller running?"));
}

#[test]
fn a_new_leader_changes_nothing_until_it_has_looked() {
    let mut fixture = Fixture::new(3);
    fixture.results = ProbeResults { freshness: Freshness::InitialSync, ..ProbeResults::default() };
    let plan = fixture.plan();
    assert_eq!((Some(plan.status), plan.steps), (fixture.cluster.status.clone(), vec![]));
    fixture.objects.members.clear();
    assert_eq!(fixture.publish("Available"), "False/AllMembersLost");
}

#[test]
fn an_unreadable_member_is_not_a_lost_one() {
    let mut fixture = Fixture::new(1);
    (fixture.objects.members, fixture.objects.unreadable) = (Vec::new(), vec!["db-0".into()]);
    assert_eq!(
        (fixture.publish("Progressing").as_str(), fixture.plan().steps),
        ("False/InvalidObject", vec![])
    );
}

#[test]
fn an_alarm_on_any_member_is_an_outage() {
    for (alarm, expected) in [(Alarm::NoSpace, "False/NoSpace"), (Alarm::Corrupt, "False/Corrupt")] {
        let mut fixture = Fixture::new(3);
        fixture.probe("db-2").status.as_mut().unwrap().alarms.push(alarm);
        assert_eq!(fixture.publish("Available"), expected);
    }
}

#[test]
fn a_cluster_that_no_client_can_connect_to_is_not_available() {
    let mut fixture = Fixture::new(1);
    fixture.security.has_expired_server = true;
    assert_eq!(fixture.publish("Available"), "False/CertificateExpired");
}

#[test]
fn waking_into_a_roll_is_no_outage_until_it_is_overdue() {
    let mut fixture = Fixture::new(3);
    (fixture.cluster.spec.replicas, fixture.objects.pods) = (0, Vec::new());
    assert_eq!(fixture.publish("Available"), "False/Dormant");
    (fixture.cluster.spec.replicas, fixture.cluster.spec.options.snapshot_count) = (3, Some(1));
    assert_eq!(
        (fixture.publish("Progressing"), fixture.publish("Available")),
        ("True/Rolling".into(), "False/Waking".into())
    );
    fixture.now = 601;
    assert_eq!(fixture.publish("Available"), "False/QuorumLost");
}
