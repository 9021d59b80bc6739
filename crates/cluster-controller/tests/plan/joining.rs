//! The waits that a new member is spared.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::*;

fn at(second: i64) -> Option<Time> {
    Timestamp::from_second(second).ok().map(Time)
}

fn started_at(second: i64) -> Value {
    json!({"running": {"startedAt": at(second)}})
}

/// The last member is a sealed learner that started at time 0, and has missed its own publish.
fn with_waiting_learner(size: u32) -> Fixture {
    let (mut fixture, last) = (Fixture::new(size).with_claims("8Gi"), size as usize - 1);
    let name = format!("db-{last}");
    fixture.member(last).spec.voter = false;
    fixture.kubelet_says(last, false, started_at(0));
    Arc::make_mut(&mut fixture.objects.claims[last]).metadata.creation_timestamp = at(-5);
    let pod = Arc::make_mut(&mut fixture.objects.pods[last]);
    pod.metadata.creation_timestamp = at(-4);
    pod.metadata.labels.as_mut().unwrap().remove(names::VOTER_LABEL);
    pod.metadata.annotations.as_mut().unwrap().extend([
        (names::INITIAL_CLUSTER.into(), format!("{name}=https://{name}.ns.svc:2380")),
        (names::INITIAL_CLUSTER_STATE.into(), "existing".into()),
    ]);
    for probe in fixture.results.probes.values_mut() {
        probe.member_list.as_mut().unwrap()[last].learner = true;
    }
    *fixture.probe(&name) = Probe { contact: Contact::Stalled, awaits_publish: true, ..Probe::default() };
    fixture
}

#[test]
fn a_learner_that_missed_its_own_publish_is_restarted_only_where_that_is_safe_and_saves_time() {
    let is_restarted = |size, edit: fn(&mut Fixture)| {
        let mut fixture = with_waiting_learner(size);
        edit(&mut fixture);
        fixture.apply();
        fixture.plan().steps.iter().any(|step| matches!(step, Step::StopPod(_)))
    };
    assert!(is_restarted(3, |_| {}) && is_restarted(2, |_| {}));
    assert!(!is_restarted(3, |it| it.probe("db-2").awaits_publish = false), "it may be applying a snapshot");
    assert!(!is_restarted(3, |it| it.objects.claims.clear()), "its data would go with its Pod");
    assert!(!is_restarted(3, |it| it.now = 4), "etcd is about to try again");
    assert!(!is_restarted(2, |it| it.edit(json!({"replicas": 3}))), "the third member would wait longer");
    assert!(!is_restarted(3, |it| it.results.freshness = Freshness::Recent));
    let unseal = |it: &mut Fixture| {
        let annotations = Arc::make_mut(&mut it.objects.pods[2]).metadata.annotations.as_mut().unwrap();
        annotations.remove(names::INITIAL_CLUSTER);
    };
    assert!(!is_restarted(3, unseal));
    let recreate =
        |it: &mut Fixture| Arc::make_mut(&mut it.objects.pods[2]).metadata.creation_timestamp = at(-1);
    assert!(!is_restarted(3, recreate), "it has been restarted already");
}

#[test]
fn a_learner_is_added_through_the_voter_that_has_just_started_only_if_etcd_needs_that_one() {
    for (size, now, expected) in [(3, 2, "db-2"), (3, 60, "db-0"), (4, 2, "db-0")] {
        let mut fixture = Fixture::new(size);
        fixture.kubelet_says(2, true, started_at(0));
        fixture.edit(json!({"replicas": size + 1}));
        let mut member = fixture.created().unwrap();
        let reserved = json!({"type": "Provisioned", "status": "False", "reason": "Reserved", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
        member.status = from_value(json!({"conditions": [reserved]})).unwrap();
        fixture.objects.members.push(member.into());
        fixture.apply();
        fixture.now = now;
        let steps = fixture.plan().steps;
        let is_expected =
            matches!(&steps[..], [Step::Etcd { via, call: Call::AddLearner { .. } }] if via == expected);
        assert!(is_expected, "{steps:?}");
    }
}
