//! When a user gets no access, and what `Ready` says.

use quorate_core::Reason;

use super::*;

#[test]
fn without_authentication_nothing_is_published() {
    for (enabled, ready) in [(false, "False/AuthDisabled"), (true, "False/EnablingAuth")] {
        let mut fixture = Fixture::new(json!({}));
        fixture.cluster().spec.auth = from_value(json!({"enabled": enabled})).unwrap();
        fixture.cluster().status.as_mut().unwrap().auth_enabled = Some(false);
        assert_eq!(
            (fixture.settle(), fixture.published("username"), fixture.etcd.changes),
            (ready.into(), None, 0)
        );
    }
}

#[test]
fn another_namespace_has_access_only_while_the_cluster_lists_it() {
    let mut fixture = Fixture::new(json!({}));
    fixture.user.metadata.namespace = Some("team".into());
    let mut allow = |list| {
        fixture.cluster().spec.auth =
            from_value(json!({"enabled": true, "allowedNamespaces": list})).unwrap();
        (fixture.settle(), fixture.published("username"))
    };
    assert_eq!(allow(json!(["other"])), ("False/NamespaceNotAllowed".into(), None));
    assert_eq!(allow(json!(["team"])), ("True/AccessGranted".into(), Some("team/app".into())));
    assert_eq!(allow(json!([])), ("False/NamespaceNotAllowed".into(), None));
}

#[test]
fn someone_elses_secret_is_never_changed_or_deleted() {
    for (namespace, ready) in [("ns", "False/NameConflict"), ("team", "False/NamespaceNotAllowed")] {
        let mut fixture = Fixture::new(json!({}));
        fixture.user.metadata.namespace = Some(namespace.into());
        fixture.put("app-etcd", &[("password", "theirs")]);
        let secrets = fixture.secrets.clone();
        assert_eq!((fixture.settle(), fixture.etcd.changes), (ready.into(), 0));
        assert_eq!(fixture.secrets, secrets);
    }
}

#[test]
fn what_cannot_be_checked_is_not_ready_and_the_secret_stays() {
    let faults: [(fn(&mut Fixture), _); 4] = [
        (|it| it.unreachable = Some("no answer"), "Unknown/Unreachable"),
        (|it| it.cluster().status.as_mut().unwrap().ready_members = 0, "Unknown/Unreachable"),
        (|it| it.cluster = None, "False/ClusterMissing"),
        (|it| it.user.metadata.deletion_timestamp = from_value(json!(it.now)).unwrap(), "False/Terminating"),
    ];
    for (fault, ready) in faults {
        let mut fixture = Fixture::settled(json!({}));
        let secrets = fixture.secrets.clone();
        fault(&mut fixture);
        assert_eq!((fixture.settle(), fixture.secrets), (ready.into(), secrets));
    }
}

#[test]
fn a_routine_check_leaves_status_alone_but_an_edit_or_a_failure_shows() {
    let mut fixture = Fixture::settled(json!({}));
    fixture.notice_changes();
    assert_eq!(Some(fixture.plan().status), fixture.user.status);
    fixture.failure = Some((Reason::RequestFailed, "refused"));
    assert_eq!(fixture.ready(), "False/RequestFailed");
    fixture.failure = None;
    fixture.edit("permissions", json!([{"key": "a", "access": "Read"}]));
    assert_eq!(fixture.ready(), "Unknown/Updating");
}
