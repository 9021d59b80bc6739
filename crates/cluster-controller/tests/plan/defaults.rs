//! What a cluster gets where its spec says nothing, and when that changes.

use quorate_core::Defaults;

use super::*;

/// As the first release stored them for a volume of 1Gi.
fn first_release() -> Fixture {
    let defaults = json!({"image": "etcd", "autoCompactionRetention": "1h", "quotaBackendBytes": 384 << 20, "podEdition": 1});
    Fixture::with(json!({"replicas": 3, "storage": {"size": "1Gi"}}), defaults)
}

fn stored_next(mut fixture: Fixture) -> Defaults {
    fixture.apply();
    fixture.cluster.status.unwrap().defaults.unwrap()
}

#[test]
fn a_running_cluster_takes_the_new_edition_only_with_its_next_roll() {
    assert_eq!(first_release().plan().steps, []);
    for (size_mib, quota_mib) in [(1, 166), (100, 384)] {
        let mut fixture = first_release();
        fixture.probe("db-0").status.as_mut().unwrap().store.size = size_mib << 20;
        fixture.publish("Ready");
        fixture.cluster.spec.priority_class_name = Some("high".into());
        let Defaults { pod_edition, quota_backend_bytes, wal_bytes, client_tls, .. } = stored_next(fixture);
        assert_eq!(
            (pod_edition, quota_backend_bytes, wal_bytes, client_tls),
            (2, Some(quota_mib << 20), Some(166 << 20), false)
        );
    }
}

#[test]
fn flags_that_are_refused_bring_no_new_edition() {
    for (exit_code, edition) in [(2, 1), (0, 2)] {
        let mut fixture = first_release();
        fixture.cluster.spec.options.extra_args = vec!["--flag".into()];
        fixture.check_flags(json!({"terminated": {"exitCode": exit_code}}));
        assert_eq!(stored_next(fixture).pod_edition, edition);
    }
}

#[test]
fn a_roll_that_has_begun_is_not_begun_again_for_the_new_edition() {
    let mut fixture = first_release();
    for pod in &mut fixture.objects.pods[1..] {
        Arc::make_mut(pod).metadata.annotations = None;
    }
    assert_eq!(stored_next(fixture).pod_edition, 1);
}

#[test]
fn only_a_cluster_that_finds_no_data_gets_tls_unasked() {
    let created = |keep: fn(&mut Objects)| {
        let mut fixture = first_release().with_claims("1Gi");
        (fixture.cluster.status, fixture.objects.members) = (None, Vec::new());
        keep(&mut fixture.objects);
        let defaults = stored_next(fixture);
        (defaults.client_tls, defaults.pod_edition)
    };
    assert_eq!(created(|objects| *objects = Objects::default()), (true, 2));
    assert_eq!(created(|objects| objects.pods.clear()), (false, 2), "retained claims");
    assert_eq!(created(|_| {}), (false, 1), "orphaned Pods");
    let had_tls = |objects: &mut Objects| {
        objects.pods.clear();
        let annotations = &mut Arc::make_mut(&mut objects.claims[0]).metadata.annotations;
        annotations.as_mut().unwrap().insert(names::CLIENT_TLS.into(), "true".into());
    };
    assert_eq!(created(had_tls), (true, 2));
}

#[test]
fn tls_stays_when_the_spec_stops_asking_for_it() {
    let mut fixture = first_release();
    fixture.cluster.spec.tls = from_value(json!({"client": {"allowPlaintext": true}})).unwrap();
    fixture.apply();
    fixture.cluster.spec.tls = None;
    fixture.apply();
    assert!(fixture.cluster.client_tls().is_some_and(|tls| tls.is_managed() && !tls.allow_plaintext));
}

#[test]
fn no_cluster_is_founded_on_a_release_that_loses_writes() {
    let mut fixture = Fixture::new(3);
    (fixture.cluster.status, fixture.objects) = Default::default();
    fixture.cluster.spec.version = "3.5.2".parse().ok();
    assert_eq!((fixture.plan().steps, fixture.publish("Available")), (vec![], "False/VersionRefused".into()));
}
