//! The user and its role in etcd.

use quorate_core::user::Access::{Read, ReadWrite, Write};
use quorate_etcd::Password;
use quorate_etcd::users::{Change, KeyRange};
use quorate_user_controller::plan::account::Account;

use super::*;
use crate::etcd::Etcd;

const ROLE: &str = "quorate.io/user/app";

fn app() -> serde_json::Value {
    json!({"permissions": [{"prefix": "/app/", "access": "ReadWrite"}]})
}

#[test]
fn odd_prefixes_become_the_ranges_that_etcd_expects() {
    for (permission, key, end) in [
        (json!({"prefix": "/a b/\"$(x)'/"}), &b"/a b/\"$(x)'/"[..], &b"/a b/\"$(x)'0"[..]),
        (json!({"prefix": "/é"}), b"/\xc3\xa9", b"/\xc3\xaa"),
        (json!({"prefix": "/\u{ff}"}), b"/\xc3\xbf", b"/\xc3\xc0"),
        (json!({"prefix": ""}), b"\0", b"\0"),
        (json!({"prefix": "2f61FF", "encoding": "Hex"}), b"/a\xff", b"/b"),
        (json!({"prefix": "ffff", "encoding": "Hex"}), b"\xff\xff", b"\0"),
        (json!({"key": "ff"}), b"ff", b""),
    ] {
        let mut permission = permission;
        permission["access"] = json!("Read");
        let fixture = Fixture::settled(json!({"permissions": [permission]}));
        assert_eq!(fixture.etcd.roles[ROLE], [(KeyRange { key: key.into(), end: end.into() }, Read)]);
    }
}

#[test]
fn two_permissions_for_one_range_add_up() {
    let both = json!([{"key": "a", "access": "Read"}, {"key": "a", "access": "Write"}]);
    assert_eq!(
        Fixture::settled(json!({"permissions": both})).etcd.roles[ROLE],
        [(KeyRange::key(b"a"), ReadWrite)]
    );
}

#[test]
fn narrowing_a_permission_leaves_no_wider_copy_beside_it() {
    let with = |access| json!([{"key": "a", "access": "Write"}, {"prefix": "a", "access": access}]);
    let mut fixture = Fixture::settled(json!({"permissions": with("ReadWrite")}));
    fixture.edit("permissions", with("Read"));
    fixture.settle();
    assert_eq!(fixture.etcd.roles[ROLE], [(KeyRange::key(b"a"), Write), (KeyRange::prefix(b"a"), Read)]);
}

#[test]
fn a_wider_prefix_is_granted_before_the_old_one_is_revoked() {
    let mut fixture = Fixture::settled(app());
    fixture.edit("permissions", json!([{"prefix": "/", "access": "ReadWrite"}]));
    let account = Account::new(&fixture.user, None, true);
    let changes = account.changes(&fixture.etcd.read(&account, None)).unwrap();
    assert!(matches!(changes[..], [Change::GrantPermission { .. }, Change::RevokePermission { .. }]));
}

#[test]
fn changes_made_by_hand_are_put_back() {
    let edits: [fn(&mut Etcd); 9] = [
        |etcd| etcd.roles.get_mut(ROLE).unwrap().clear(),
        |etcd| etcd.roles.get_mut(ROLE).unwrap().push((KeyRange::prefix(b""), Read)),
        |etcd| etcd.users.get_mut("app").unwrap().1.push("root".into()),
        |etcd| etcd.users.get_mut("app").unwrap().0 = Some(Password::new("other")),
        |etcd| etcd.users.get_mut("app").unwrap().0 = None,
        |etcd| etcd.users.get_mut("app").unwrap().1 = vec!["root".into()],
        |etcd| etcd.apply(Change::DeleteUser { user: "app".into() }),
        |etcd| etcd.apply(Change::DeleteRole { role: ROLE.into() }),
        |etcd| *etcd = Etcd::default(),
    ];
    for edit in edits {
        let mut fixture = Fixture::settled(app());
        let (before, secrets) = (fixture.etcd.clone(), fixture.secrets.clone());
        edit(&mut fixture.etcd);
        fixture.notice_changes();
        assert_eq!(fixture.settle(), "True/AccessGranted");
        assert_eq!((fixture.etcd.users, fixture.etcd.roles), (before.users, before.roles));
        assert_eq!(fixture.secrets, secrets);
    }
}

#[test]
fn a_user_that_someone_else_made_is_not_touched_and_gets_no_certificate() {
    let mut fixture = Fixture::new(json!({"login": "Certificate", "passwordSecretRef": {"name": "theirs"}}));
    // Knowing its password does not make it ours.
    fixture.put("theirs", &[("password", "same")]);
    fixture.etcd.users.insert("app".into(), (Some(Password::new("same")), vec!["root".into()]));
    assert_eq!(fixture.settle(), "False/UserExists");
    assert_eq!((fixture.etcd.changes, fixture.published("username")), (0, None));

    fixture.etcd.users.clear();
    fixture.notice_changes();
    assert_eq!(fixture.settle(), "True/AccessGranted");
}

#[test]
fn a_crash_after_any_step_ends_the_same_and_a_restart_changes_nothing() {
    let expected = Fixture::settled(app()).etcd;
    for steps in 0..10 {
        let mut fixture = Fixture::new(app());
        (0..steps).for_each(|_| _ = fixture.step());
        fixture.restart_controller();
        assert_eq!(fixture.settle(), "True/AccessGranted");
        assert_eq!(
            (&fixture.etcd.roles, &fixture.etcd.users["app"].1),
            (&expected.roles, &expected.users["app"].1)
        );

        let before = (fixture.password(), fixture.etcd.changes, fixture.secrets.clone());
        fixture.restart_controller();
        fixture.settle();
        assert_eq!((fixture.password(), fixture.etcd.changes, fixture.secrets), before);
    }
}

#[test]
fn permissions_are_narrowed_even_while_no_secret_can_be_published() {
    let mut fixture = Fixture::settled(app());
    std::sync::Arc::make_mut(fixture.secrets.get_mut("app-etcd").unwrap()).metadata.labels = None;
    let before = fixture.secrets.clone();
    fixture.edit("permissions", json!([]));
    assert_eq!(fixture.settle(), "False/NameConflict");
    assert_eq!((&fixture.etcd.roles[ROLE], &fixture.secrets), (&Vec::new(), &before));
    assert!(fixture.etcd.users.contains_key("app"));
}

#[test]
fn a_deleted_objects_password_does_not_work_for_a_successor_that_has_none_yet() {
    let mut fixture = Fixture::settled(app());
    fixture.user.metadata.uid = Some("new".into());
    fixture.edit("passwordSecretRef", json!({"name": "missing"}));
    assert_eq!((fixture.settle(), fixture.etcd.users.len()), ("False/SecretMissing".into(), 0));
}

#[test]
fn a_user_that_was_made_again_by_hand_is_not_taken_over() {
    let mut fixture = Fixture::settled(app());
    fixture.etcd.users.insert("app".into(), (Some(Password::new("theirs")), vec!["theirs".into()]));
    let before = fixture.etcd.clone();
    fixture.notice_changes();
    assert_eq!((fixture.settle(), fixture.etcd), ("False/UserExists".into(), before));
}

#[test]
fn a_paused_cluster_is_not_changed() {
    let mut fixture = Fixture::settled(app());
    fixture.cluster().metadata.annotations = from_value(json!({"quorate.io/paused": "true"})).unwrap();
    fixture.edit("permissions", json!([]));
    assert_eq!((fixture.settle(), fixture.etcd.roles[ROLE].len()), ("False/Paused".into(), 1));
    fixture.cluster().metadata.annotations = None;
    assert_eq!((fixture.settle(), fixture.etcd.roles[ROLE].len()), ("True/AccessGranted".into(), 0));
}
