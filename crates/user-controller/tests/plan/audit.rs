//! When a cluster is read, and which users are removed.

use std::{collections::BTreeSet, time::Duration};

use quorate_etcd::users::Change;
use quorate_user_controller::plan::account::removal;
use quorate_user_controller::plan::audit::{Known, object_of, obstacle, wanted_username};

use super::*;

fn known(fixture: &mut Fixture, roles: &[&str]) -> Known {
    let mut known = Known::default();
    known.asked_at = Some(fixture.now);
    known.record_roles(fixture.cluster(), 7, &Vec::from_iter(roles.iter().map(ToString::to_string)));
    known
}

fn next(known: &Known, fixture: &mut Fixture, wanted: &[&str]) -> Option<u64> {
    let (wanted, now) = (wanted.iter().map(ToString::to_string).collect(), fixture.now);
    known.next_audit(fixture.cluster(), &wanted, now).as_ref().map(Duration::as_secs)
}

#[test]
fn only_marked_users_without_an_object_are_removed_and_not_in_a_pause() {
    let fixture = &mut Fixture::new(json!({}));
    let known = known(fixture, &["root", "gone", "quorate.io/user/app", "quorate.io/user/team/gone"]);
    let wanted = BTreeSet::from(["app".to_owned()]);
    assert_eq!(known.unwanted(&wanted), ["team/gone"]);
    assert_eq!(next(&known, fixture, &["app"]), Some(0));
    fixture.cluster().metadata.annotations = from_value(json!({"quorate.io/paused": "true"})).unwrap();
    assert_eq!(next(&known, fixture, &["app"]), Some(15));
}

#[test]
fn a_cluster_without_users_is_read_once_and_again_after_a_recovery() {
    let fixture = &mut Fixture::new(json!({}));
    assert_eq!(next(&Known::default(), fixture, &[]), Some(0));
    let mut known = known(fixture, &[]);
    assert_eq!([next(&known, fixture, &[]), next(&known, fixture, &["app"])], [None, Some(15)]);

    fixture.cluster().status.as_mut().unwrap().incarnation = Some(2);
    assert!(!known.is_current(fixture.cluster(), 7));
    assert_eq!(next(&known, fixture, &[]), Some(0));
    known.failure = Some("no answer".into());
    assert_eq!([next(&known, fixture, &[]), next(&known, fixture, &["app"])], [Some(60), Some(0)]);
}

#[test]
fn a_user_that_is_deleted_while_it_is_being_created_is_still_removed() {
    let fixture = &mut Fixture::new(json!({}));
    let mut known = known(fixture, &[]);
    known.record_attempt("app", &Change::AddRole { role: "quorate.io/user/app".into() });
    assert_eq!(next(&known, fixture, &[]), Some(0));
    removal("app", Some(&[])).iter().for_each(|change| known.record_change(change));
    assert_eq!(next(&known, fixture, &[]), None);
    assert!(known.is_current(fixture.cluster(), 9));
}

#[test]
fn an_object_counts_only_for_its_own_cluster_and_while_it_is_allowed() {
    let mut fixture = Fixture::new(json!({}));
    let wanted = |it: &Fixture| wanted_username(it.cluster.as_ref().unwrap(), &it.user);
    assert_eq!(wanted(&fixture).unwrap(), "app");
    fixture.user.metadata.namespace = Some("team".into());
    assert_eq!((wanted(&fixture), object_of(&fixture.cluster().clone(), "team/app")), (None, None));

    fixture.cluster().spec.auth =
        from_value(json!({"enabled": true, "allowedNamespaces": ["team"]})).unwrap();
    assert_eq!(wanted(&fixture).unwrap(), "team/app");
    let cluster = &fixture.cluster().clone();
    let objects = ["app", "team/app", "team/../x", ""].map(|name| object_of(cluster, name));
    assert_eq!(objects, [Some(("ns", "app")), Some(("team", "app")), None, None]);
    fixture.edit("clusterRef", json!({"name": "db"}));
    assert_eq!(wanted(&fixture), None, "that is a cluster in its own namespace");
}

#[test]
fn a_user_that_was_removed_is_created_again_even_if_it_is_wanted_exactly_as_before() {
    for changes in [1, 2] {
        let mut fixture = Fixture::settled(json!({}));
        removal("app", Some(&[])).into_iter().take(changes).for_each(|change| fixture.change(change));
        assert_eq!(fixture.settle(), "True/AccessGranted");
        assert!(fixture.etcd.users.contains_key("app"));
    }
}

#[test]
fn a_check_from_before_a_recovery_does_not_count() {
    let mut fixture = Fixture::settled(json!({}));
    fixture.etcd = Default::default();
    fixture.cluster().status.as_mut().unwrap().incarnation = Some(2);
    fixture.settle();
    assert!(fixture.etcd.users.contains_key("app"));
}

#[test]
fn a_user_that_was_made_again_by_hand_stays_when_our_role_is_removed() {
    let role = Change::DeleteRole { role: "quorate.io/user/app".into() };
    let ours = ["theirs".into(), "quorate.io/user/app".into()];
    assert_eq!(removal("app", Some(&ours)), [Change::DeleteUser { user: "app".into() }, role.clone()]);
    assert_eq!(removal("app", Some(&["theirs".into()])), [role]);
}

#[test]
fn a_cluster_that_is_down_holds_up_a_revocation() {
    let mut fixture = Fixture::new(json!({}));
    assert_eq!(obstacle(fixture.cluster()), None);
    fixture.cluster().status.as_mut().unwrap().ready_members = 0;
    assert_eq!(obstacle(fixture.cluster()), Some((quorate_core::Reason::Unreachable, "no member serves")));
}
