//! Which members are added, replaced, removed or stopped, and which are left alone.

use super::*;

#[test]
fn an_unknown_member_at_a_pods_old_address_is_no_evidence_against_it() {
    let replaced = Some(("db-1".into(), DisruptionKind::Replace, Some(Intent::Retire)));
    let mut fixture = Fixture::new(3);
    let probe = fixture.probe("db-1");
    probe.status.as_mut().unwrap().cluster = ClusterId(0xbad);
    assert_eq!(fixture.choice(), replaced, "it advertises this Pod's name");
    fixture.probe("db-1").member_list.as_mut().unwrap()[1].client_urls =
        vec!["http://db-1.ns.svc:2379".into()];
    assert_eq!(fixture.choice(), replaced, "it advertises this member's Service");

    fixture.probe("db-1").member_list.as_mut().unwrap()[1].client_urls =
        vec!["http://db-1.db.other.svc:2379".into()];
    assert_eq!((fixture.choice(), fixture.plan().status.ready_members), (None, 2));

    *fixture.probe("db-1") =
        Probe { contact: Contact::Stalled, metrics_id: Some(MemberId(0xbad)), ..Probe::default() };
    assert_eq!(fixture.choice(), None);
    fixture.kubelet_says(1, false, json!({"running": {}}));
    assert_eq!(fixture.choice(), replaced, "the kubelet finds it unready");
}

#[test]
fn the_volume_decides_whether_a_failing_member_is_replaced_and_its_log_does_not() {
    let damaged = || Some(DataState::Damaged("member/snap/db is truncated".into()));
    for (data, available_mib, is_replaced) in [
        (damaged(), 1000, true),
        (damaged(), 10, false),
        (Some(DataState::Intact), 1000, false),
        (None, 1000, false),
        // The fixture's Pods carry no seal, so this one is still joining.
        (Some(DataState::Empty), 1000, false),
    ] {
        let mut fixture = Fixture::new(3);
        *fixture.probe("db-1") = Probe::default();
        let words = r#"{"level":"fatal","error":"walpb: crc mismatch"}"#;
        fixture.kubelet_says(1, false, json!({"terminated": {"exitCode": 1, "message": words}}));
        assert!(fixture.plan().steps.iter().any(|step| matches!(step, Step::AddContainer { .. })));
        fixture.volume("db-1", available_mib, data.clone());
        let replaced = ("db-1".into(), DisruptionKind::Replace, Some(Intent::Retire));
        assert_eq!(fixture.choice(), is_replaced.then_some(replaced), "{data:?}");
    }
}

#[test]
fn a_member_with_sound_files_is_replaced_only_if_it_alone_keeps_panicking() {
    for (exit_code, now, others_serve, is_replaced) in
        [(2, 60, true, true), (2, 59, true, false), (137, 60, true, false), (2, 60, false, false)]
    {
        let mut fixture = Fixture::new(5);
        *fixture.probe("db-1") = Probe::default();
        fixture.volume("db-1", 1000, Some(DataState::Intact));
        let mut status = pod_status(false, json!({"terminated": {"exitCode": exit_code}}));
        status["conditions"][0]["lastTransitionTime"] = json!("1970-01-01T00:00:00Z");
        Arc::make_mut(&mut fixture.objects.pods[1]).status = from_value(status).unwrap();
        if !others_serve {
            *fixture.probe("db-2") = Probe::default();
        }
        fixture.now = now;
        assert_eq!(fixture.choice().map(|it| it.2), is_replaced.then_some(Some(Intent::Retire)));
    }
}

#[test]
fn a_victim_comes_from_the_fullest_zone_unless_one_is_broken() {
    let mut fixture = Fixture::new(4);
    fixture.cluster.spec.replicas = 3;
    fixture.placement.zones = ["a", "a", "b", "c"]
        .iter()
        .enumerate()
        .map(|(node, zone)| (node.to_string(), Some(zone.to_string())))
        .collect();
    assert_eq!(fixture.choice().unwrap().0, "db-1");

    *fixture.probe("db-2") = Probe { served_lately: true, ..Probe::default() };
    assert_eq!(fixture.choice().unwrap().0, "db-1", "one slow answer");
    let promoted = fixture.probe("db-3");
    (promoted.contact, promoted.served_lately, promoted.status.as_mut().unwrap().learner) =
        (Contact::Stalled, false, true);
    assert_eq!(fixture.choice().unwrap().0, "db-1", "just promoted");
    fixture.probe("db-2").served_lately = false;
    assert_eq!(fixture.choice().unwrap().0, "db-2");
}

#[test]
fn a_member_removed_by_hand_is_retired_with_its_claim_kept() {
    let mut fixture = Fixture::new(3);
    fixture.results.probes.values_mut().for_each(|probe| drop(probe.member_list.as_mut().unwrap().pop()));
    *fixture.probe("db-2") = Probe::default();
    let [Step::Member(Write::Update { after, .. })] = &fixture.plan().steps[..] else {
        panic!("expected one update")
    };
    assert_eq!((after.metadata.name.as_deref(), after.spec.intent), (Some("db-2"), Intent::Retire));
}

#[test]
fn no_pod_is_stopped_that_would_have_no_certificate_to_start_with() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.options.snapshot_count = Some(1);
    assert_eq!(fixture.choice().unwrap().1, DisruptionKind::Restart);
    fixture.security.problem = Some(Verdict::new(Truth::False, Reason::CertificateInvalid, ""));
    assert_eq!((fixture.publish("Ready").as_str(), fixture.choice()), ("False/CertificateInvalid", None));

    fixture.cluster.spec.replicas = 1;
    assert_eq!(fixture.choice().unwrap().1, DisruptionKind::ScaleDown, "the certificates in use still work");
    fixture.security.lacks_certificates = true;
    assert_eq!(fixture.choice(), None);
}

#[test]
fn no_disruption_begins_while_the_guard_holds_the_slot() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.options.snapshot_count = Some(1);
    let reservation = quorate_core::Reservation::new("db-2", "db-2", Timestamp::from_second(10).unwrap());
    fixture.cluster.status.as_mut().unwrap().reservation = Some(reservation);
    assert_eq!((fixture.publish("Progressing").as_str(), fixture.choice()), ("True/Rolling", None));
    fixture.now = 10;
    assert_eq!(fixture.choice().unwrap().1, DisruptionKind::Restart);
}

#[test]
fn members_resumed_from_claims_are_offered_to_clients_even_without_roots_password() {
    let mut fixture = Fixture::new(1);
    Arc::make_mut(&mut fixture.objects.members[0]).spec.voter = false;
    Arc::make_mut(&mut fixture.objects.pods[0]).metadata.labels = None;
    *fixture.probe("db-0") = Probe { contact: Contact::Reads(Read::Denied), ..Probe::default() };
    let votes = |step: &Step| matches!(step, Step::Member(Write::Update { after, .. }) if after.spec.voter);
    assert!(fixture.plan().steps.iter().any(votes));
}

#[test]
fn a_learner_that_the_leader_keeps_refusing_is_offered_to_each_voter() {
    let mut fixture = Fixture::new(2);
    fixture.cluster.spec.replicas = 3;
    let Some(Step::Member(Write::Create(mut member))) = fixture.plan().steps.pop() else {
        panic!("none is made")
    };
    let reserved = json!({"type": "Provisioned", "status": "False", "reason": "Reserved", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    member.status = from_value(json!({"conditions": [reserved]})).unwrap();
    fixture.objects.members.push(member.into());
    fixture.cluster.status.as_mut().unwrap().next_serial = Some(3);
    assert_eq!(fixture.publish("Progressing"), "True/ScalingUp");
    for (now, asked) in [(1, "db-0"), (10, "db-0"), (11, "db-1")] {
        fixture.now = now;
        assert!(matches!(&fixture.plan().steps[..], [Step::Etcd { via, .. }] if via == asked), "at {now}");
    }
}

#[test]
fn a_sleeping_member_wakes_only_with_certificates_and_with_the_current_cas() {
    let mut fixture = Fixture::new(1);
    fixture.objects.pods.clear();
    Arc::make_mut(&mut fixture.objects.members[0]).spec.intent = Intent::Sleep;
    (fixture.security.lacks_certificates, fixture.security.pod_tls.peer_ca) = (true, Some("new".into()));
    assert_eq!(fixture.plan().steps, []);

    fixture.security.lacks_certificates = false;
    let [Step::Member(Write::Update { after, .. })] = &fixture.plan().steps[..] else {
        panic!("it sleeps on")
    };
    assert_eq!((after.spec.intent, after.spec.template.tls.peer_ca.as_deref()), (Intent::Run, Some("new")));
}

#[test]
fn a_learner_is_promoted_only_once_it_answers_clients() {
    for answers in [true, false] {
        let mut fixture = Fixture::new(2);
        fixture.cluster.spec.replicas = 3;
        fixture.probe("db-0").member_list.as_mut().unwrap()[1].learner = true;
        let (status, metrics_id) =
            (fixture.probe("db-1").status.take().filter(|_| answers), Some(MemberId(2)));
        *fixture.probe("db-1") = Probe { contact: Contact::Stalled, status, metrics_id, ..Probe::default() };
        Arc::make_mut(&mut fixture.objects.members[1]).spec.voter = false;
        let pod = &mut Arc::make_mut(&mut fixture.objects.pods[1]).metadata;
        pod.labels = None;
        let seal = [
            (names::INITIAL_CLUSTER, "db-1=https://db-1.ns.svc:2380"),
            (names::INITIAL_CLUSTER_STATE, "existing"),
        ];
        pod.annotations.as_mut().unwrap().extend(seal.map(|(key, value)| (key.into(), value.into())));

        let promote = Step::Etcd { via: "db-0".into(), call: Call::Promote(MemberId(2)) };
        assert_eq!(fixture.plan().steps.contains(&promote), answers);
    }
}

#[test]
fn a_member_decommissioned_under_a_corrupt_alarm_keeps_its_claim() {
    let mut fixture = Fixture::new(3);
    Arc::make_mut(&mut fixture.objects.members[1]).spec.decommission = true;
    assert_eq!(fixture.choice().unwrap().2, Some(Intent::AwaitReplacement));
    fixture.probe("db-0").status.as_mut().unwrap().alarms.push(Alarm::Corrupt);
    assert_eq!(fixture.choice().unwrap().2, Some(Intent::Retire));
}
