//! Who gets the slot while members are broken or missing, and who gives it up before being stopped.

use kube::ResourceExt;
use quorate_core::Disruption;
use quorate_etcd::KvHash;

use super::*;

/// Two voters, of which the follower holds the slot and is out of date or decommissioned, as `kind` needs.
fn recovered(kind: DisruptionKind, replicas: u8) -> Fixture {
    let mut fixture = Fixture::new(2);
    fixture.cluster.spec.replicas = replicas;
    set_slot(&mut fixture, Some(("db-1", kind)));
    ask_for(&mut fixture, kind, 1);
    fixture
}

fn ask_for(fixture: &mut Fixture, kind: DisruptionKind, serial: usize) {
    if kind == DisruptionKind::Restart {
        let annotations = &mut Arc::make_mut(&mut fixture.objects.pods[serial]).metadata.annotations;
        annotations.as_mut().unwrap().insert(names::REVISION.into(), "old".into());
    } else {
        Arc::make_mut(&mut fixture.objects.members[serial]).spec.decommission = true;
    }
}

/// It runs, but neither we nor its kubelet get an answer.
fn silence(fixture: &mut Fixture, serial: usize) {
    *fixture.probe(&format!("db-{serial}")) = Probe::default();
    fixture.kubelet_says(serial, false, json!({"running": {}}));
}

fn set_slot(fixture: &mut Fixture, slot: Option<(&str, DisruptionKind)>) {
    let disruption = slot.map(|(member, kind)| Disruption::new(member, kind, None));
    fixture.cluster.status.as_mut().unwrap().disruption = disruption;
}

fn chosen(fixture: &Fixture) -> Option<(String, DisruptionKind)> {
    fixture.choice().map(|(member, kind, _)| (member, kind))
}

/// Whether the plan frees the slot, and whether it takes the member away.
fn outcome(fixture: &Fixture) -> (bool, bool) {
    let steps = fixture.plan().steps;
    let frees = |step: &Step| matches!(step, Step::SaveStatus(status) if status.disruption.is_none());
    let stops = |step: &Step| match step {
        Step::Pod(Write::Update { after, .. }) => after.labels()[names::VOTER_LABEL] == names::DRAINING,
        _ => matches!(step, Step::StopPod(_) | Step::Etcd { call: Call::Remove(_), .. }),
    };
    (steps.iter().any(frees), steps.iter().any(stops))
}

#[test]
fn it_is_not_restarted_while_a_voter_is_missing() {
    assert_eq!(outcome(&recovered(DisruptionKind::Restart, 3)), (true, false));
    assert_eq!(outcome(&recovered(DisruptionKind::Restart, 2)), (false, true));
}

#[test]
fn it_is_not_removed_while_a_voter_is_missing_unless_none_may_join() {
    let mut fixture = recovered(DisruptionKind::Replace, 3);
    assert_eq!(outcome(&fixture), (true, false));
    fixture.probe("db-0").status.as_mut().unwrap().alarms.push(Alarm::Corrupt);
    assert_eq!(outcome(&fixture), (false, true));
}

#[test]
fn one_that_is_stopping_already_keeps_the_slot() {
    let mut fixture = recovered(DisruptionKind::Replace, 3);
    let deleted = from_value(json!("1970-01-01T00:00:00Z")).unwrap();
    Arc::make_mut(&mut fixture.objects.pods[1]).metadata.deletion_timestamp = deleted;
    assert!(!outcome(&fixture).0);
}

#[test]
fn a_silent_member_that_the_quorum_rests_on_is_left_alone_while_a_voter_is_missing() {
    let mut fixture = recovered(DisruptionKind::Restart, 3);
    silence(&mut fixture, 1);
    assert_eq!(outcome(&fixture), (true, false));
    set_slot(&mut fixture, None);
    ask_for(&mut fixture, DisruptionKind::Replace, 1);
    assert!(matches!(fixture.plan().steps[..], [Step::Member(Write::Create(_))]));
}

#[test]
fn a_dead_member_that_is_decommissioned_goes_before_any_is_added() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.replicas = 5;
    ask_for(&mut fixture, DisruptionKind::Replace, 2);
    assert_eq!(chosen(&fixture), None);
    silence(&mut fixture, 2);
    assert_eq!(chosen(&fixture), Some(("db-2".into(), DisruptionKind::Replace)));
}

#[test]
fn a_replacement_that_waits_for_a_broken_member_lets_it_be_repaired() {
    let repairs = [DisruptionKind::Restart, DisruptionKind::Replace];
    for (repair, alarm) in repairs.into_iter().flat_map(|it| [(it, None), (it, Some(Alarm::Corrupt))]) {
        let mut fixture = Fixture::new(3);
        fixture.probe("db-0").status.as_mut().unwrap().alarms.extend(alarm);
        ask_for(&mut fixture, DisruptionKind::Replace, 1);
        set_slot(&mut fixture, Some(("db-1", DisruptionKind::Replace)));
        silence(&mut fixture, 2);
        assert_eq!(outcome(&fixture), (false, false));
        ask_for(&mut fixture, repair, 2);
        assert_eq!(outcome(&fixture), (true, false));
        set_slot(&mut fixture, None);
        // Under the alarm, the members' hashes are asked for first.
        for id in [1, 2] {
            fixture.maintenance.hashes.insert(MemberId(id), KvHash { compacted: 0, revision: 0, hash: 7 });
        }
        assert_eq!(chosen(&fixture), Some(("db-2".into(), repair)), "{alarm:?}");
    }
}

#[test]
fn a_scale_down_keeps_the_slot_and_fixes_the_broken_member_that_it_waits_for() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.replicas = 2;
    set_slot(&mut fixture, Some(("db-1", DisruptionKind::ScaleDown)));
    silence(&mut fixture, 2);
    assert_eq!(outcome(&fixture), (false, false));
    ask_for(&mut fixture, DisruptionKind::Restart, 2);
    assert!(matches!(&fixture.plan().steps[..], [Step::StopPod(pod)] if pod.name_any() == "db-2"));
}

fn corrupt(size: u32) -> Fixture {
    let mut fixture = Fixture::new(size);
    fixture.probe("db-0").status.as_mut().unwrap().alarms.push(Alarm::Corrupt);
    fixture
}

#[test]
fn a_corrupt_member_does_not_keep_the_slot_from_the_fix_that_it_waits_for() {
    let mut fixture = corrupt(3);
    for (id, hash) in [(1, 7), (2, 6), (3, 7)] {
        fixture.maintenance.hashes.insert(MemberId(id), KvHash { compacted: 0, revision: 0, hash });
    }
    let probe = fixture.probe("db-2");
    (probe.contact, probe.served_lately, probe.member_list) = (Contact::Stalled, false, None);
    fixture.kubelet_says(2, false, json!({"running": {}}));
    assert_eq!(chosen(&fixture), Some(("db-1".into(), DisruptionKind::Replace)));
    ask_for(&mut fixture, DisruptionKind::Restart, 2);
    assert_eq!(chosen(&fixture), Some(("db-2".into(), DisruptionKind::Restart)));
}

#[test]
fn under_the_alarm_a_restart_ends_without_its_pod_being_ready() {
    for (mut fixture, is_freed) in [(Fixture::new(3), false), (corrupt(3), true)] {
        (0..3).for_each(|serial| fixture.kubelet_says(serial, false, json!({"running": {}})));
        set_slot(&mut fixture, Some(("db-2", DisruptionKind::Restart)));
        assert_eq!(outcome(&fixture), (is_freed, false));
    }
}

#[test]
fn under_the_alarm_a_silent_leaver_goes_before_a_fix_only_if_it_casts_no_vote() {
    for (size, first) in [(3, ("db-2", DisruptionKind::Restart)), (5, ("db-1", DisruptionKind::Replace))] {
        let mut fixture = corrupt(size);
        // Otherwise its hash is asked for first.
        fixture.maintenance.hashes.insert(MemberId(1), KvHash { compacted: 0, revision: 0, hash: 7 });
        silence(&mut fixture, 1);
        ask_for(&mut fixture, DisruptionKind::Replace, 1);
        silence(&mut fixture, 2);
        fixture.kubelet_says(2, false, json!({"terminated": {"exitCode": 1}}));
        ask_for(&mut fixture, DisruptionKind::Restart, 2);
        assert_eq!(chosen(&fixture), Some((first.0.into(), first.1)), "{size} voters");
    }
}

#[test]
fn a_leavers_pod_is_waited_for_unless_a_replacement_is_next() {
    for (replicas, is_freed) in [(5, true), (3, false)] {
        let mut fixture = Fixture::new(5);
        fixture.cluster.spec.replicas = replicas;
        set_slot(&mut fixture, Some(("db-4", DisruptionKind::Replace)));
        Arc::make_mut(&mut fixture.objects.members[4]).spec.intent = Intent::AwaitReplacement;
        fixture.results.probes.values_mut().for_each(|probe| drop(probe.member_list.as_mut().unwrap().pop()));
        assert_eq!(outcome(&fixture), (is_freed, false), "{replicas} replicas");
    }
}

#[test]
fn a_lone_member_that_is_to_be_joined_is_not_restarted_unseen() {
    let mut fixture = Fixture::new(1);
    fixture.cluster.spec.replicas = 3;
    ask_for(&mut fixture, DisruptionKind::Restart, 0);
    set_slot(&mut fixture, Some(("db-0", DisruptionKind::Restart)));
    *fixture.probe("db-0") = Probe::default();
    assert_eq!(outcome(&fixture), (false, false));
    fixture.cluster.spec.replicas = 1;
    assert_eq!(outcome(&fixture), (false, true));
}

#[test]
fn a_restart_gives_way_to_the_removal_of_a_silent_member_that_still_votes() {
    for (replicas, kind) in [(2, DisruptionKind::Replace), (1, DisruptionKind::ScaleDown)] {
        let mut fixture = Fixture::new(2);
        ask_for(&mut fixture, DisruptionKind::Restart, 0);
        set_slot(&mut fixture, Some(("db-0", DisruptionKind::Restart)));
        silence(&mut fixture, 1);
        assert_eq!(outcome(&fixture), (false, false));
        fixture.cluster.spec.replicas = replicas;
        Arc::make_mut(&mut fixture.objects.members[1]).spec.decommission = replicas == 2;
        assert_eq!(outcome(&fixture), (true, false));
        set_slot(&mut fixture, None);
        assert_eq!(chosen(&fixture), Some(("db-1".into(), kind)));
    }
}

/// Its kubelet has called it unready since the clock began.
fn unready_from_the_start(fixture: &mut Fixture, serial: usize, state: Value) {
    let mut status = pod_status(false, state);
    status["conditions"][0]["lastTransitionTime"] = json!("1970-01-01T00:00:00Z");
    Arc::make_mut(&mut fixture.objects.pods[serial]).status = from_value(status).unwrap();
    *fixture.probe(&format!("db-{serial}")) = Probe::default();
}

#[test]
fn a_member_that_runs_is_not_restarted_in_the_first_minute_without_a_quorum() {
    let (runs, crashed) = (json!({"running": {}}), json!({"terminated": {"exitCode": 1}}));
    for (state, now, goes) in [(&runs, 59, false), (&runs, 60, true), (&crashed, 0, true)] {
        let mut fixture = Fixture::new(3);
        (0..3).for_each(|serial| unready_from_the_start(&mut fixture, serial, state.clone()));
        ask_for(&mut fixture, DisruptionKind::Restart, 1);
        fixture.now = now;
        assert_eq!(chosen(&fixture).is_some(), goes, "{state} after {now} s");
        assert!(fixture.plan().again_in.is_some());
        set_slot(&mut fixture, Some(("db-1", DisruptionKind::Restart)));
        assert_eq!(outcome(&fixture), (false, goes), "{state} after {now} s, in the slot");
    }
}

/// All three run without a quorum, and db-1 is out of date.
fn in_an_outage() -> Fixture {
    let mut fixture = Fixture::new(3);
    (0..3).for_each(|serial| unready_from_the_start(&mut fixture, serial, json!({"running": {}})));
    ask_for(&mut fixture, DisruptionKind::Restart, 1);
    fixture
}

#[test]
fn status_says_that_the_restart_will_come_without_a_quorum() {
    for slot in [None, Some(("db-1", DisruptionKind::Restart)), Some(("db-2", DisruptionKind::ScaleDown))] {
        let mut fixture = in_an_outage();
        set_slot(&mut fixture, slot);
        let message = progress(&fixture);
        assert!(message.contains("after a minute") && !message.contains(".."), "{message}");
    }
}

#[test]
fn status_promises_no_restart_behind_one_that_fails() {
    let mut fixture = in_an_outage();
    unready_from_the_start(&mut fixture, 2, json!({"terminated": {"exitCode": 1}}));
    set_slot(&mut fixture, Some(("db-2", DisruptionKind::Restart)));
    let message = progress(&fixture);
    assert!(
        message.starts_with("Restart of db-2: waiting") && !message.contains("after a minute"),
        "{message}"
    );
}

fn progress(fixture: &Fixture) -> String {
    fixture.plan().status.conditions.into_iter().find(|it| it.type_ == "Progressing").unwrap().message
}

#[test]
fn the_minute_is_timed_behind_a_blocked_step_too() {
    let mut fixture = in_an_outage();
    fixture.probe("db-0").status = corrupt(3).probe("db-0").status.take();
    let plan = fixture.plan();
    assert_eq!((plan.status.step, plan.again_in), (None, Some(TICK)));
}

#[test]
fn a_member_that_is_spared_does_not_keep_the_slot_from_one_that_has_crashed() {
    let mut fixture = in_an_outage();
    set_slot(&mut fixture, Some(("db-1", DisruptionKind::Restart)));
    unready_from_the_start(&mut fixture, 2, json!({"terminated": {"exitCode": 1}}));
    assert_eq!(outcome(&fixture), (false, false));
    ask_for(&mut fixture, DisruptionKind::Restart, 2);
    assert_eq!(outcome(&fixture), (true, false));
    set_slot(&mut fixture, None);
    assert_eq!(chosen(&fixture), Some(("db-2".into(), DisruptionKind::Restart)));
}

#[test]
fn a_removal_keeps_the_slot_through_an_outage_until_a_fix_is_due() {
    for (now, is_freed) in [(59, false), (60, true)] {
        let mut fixture = in_an_outage();
        fixture.cluster.spec.replicas = 2;
        set_slot(&mut fixture, Some(("db-2", DisruptionKind::ScaleDown)));
        fixture.now = now;
        assert_eq!(outcome(&fixture), (is_freed, false), "after {now} s");
    }
}

#[test]
fn a_member_that_runs_and_is_down_gets_a_minute_only_while_a_voter_is_missing() {
    for (kind, action) in
        [(DisruptionKind::Restart, "get the new template"), (DisruptionKind::Replace, "be removed")]
    {
        for (replicas, now, goes) in [(3, 0, true), (5, 59, false), (5, 60, true)] {
            let mut fixture = Fixture::new(3);
            (fixture.cluster.spec.replicas, fixture.now) = (replicas, now);
            unready_from_the_start(&mut fixture, 1, json!({"running": {}}));
            ask_for(&mut fixture, kind, 1);
            assert_eq!(chosen(&fixture).is_some(), goes, "{kind:?}, {replicas} replicas, after {now} s");
            assert_eq!(progress(&fixture).contains(&format!("db-1 will {action} anyway")), !goes);
        }
    }
}

#[test]
fn while_a_voter_is_missing_a_member_that_may_return_gives_up_the_slot() {
    let (runs, crashed) = (json!({"running": {}}), json!({"terminated": {"exitCode": 1}}));
    for (state, now, goes) in [(&runs, 59, false), (&runs, 60, true), (&crashed, 0, true)] {
        let mut fixture = Fixture::new(3);
        (fixture.cluster.spec.replicas, fixture.now) = (5, now);
        unready_from_the_start(&mut fixture, 1, state.clone());
        ask_for(&mut fixture, DisruptionKind::Restart, 1);
        set_slot(&mut fixture, Some(("db-1", DisruptionKind::Restart)));
        assert_eq!(outcome(&fixture), (!goes, goes), "{state} after {now} s");
    }
}

#[test]
fn the_next_pass_comes_as_a_drain_ends() {
    let mut fixture = Fixture::new(3);
    fixture.edit(json!({"minReadySeconds": 0, "options": {"snapshotCount": 5}}));
    fixture.apply();
    fixture.drain();
    let drained = fixture.objects.pods.iter_mut().find_map(|pod| {
        let annotations = Arc::make_mut(pod).metadata.annotations.as_mut()?;
        annotations.get_mut(names::DRAINED_AT)
    });
    *drained.unwrap() = "1970-01-01T00:00:00.25Z".into();
    assert_eq!(fixture.plan().again_in, Some(std::time::Duration::from_millis(250)));
}
