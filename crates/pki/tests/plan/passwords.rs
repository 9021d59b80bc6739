//! Root's password is never lost, wherever the controller stops and however the Secret changes.

use super::*;

impl Fixture {
    /// Signs in to an etcd that has this password, or has authentication off.
    fn meet(&mut self, etcd: Option<&Password>) {
        self.is_auth_on = Some(etcd.is_some());
        let accepted = self.plan().passwords.into_iter().find(|password| Some(password) == etcd);
        self.login = accepted.map_or(Login::Rejected { after_reset: false }, Login::Accepted);
    }

    fn step_with(&mut self, etcd: &mut Option<Password>) {
        self.meet(etcd.as_ref());
        match self.plan().auth {
            AuthChange::Enable(password) | AuthChange::Change(password) => *etcd = Some(password),
            AuthChange::Disable => *etcd = None,
            AuthChange::Nothing | AuthChange::Wait => _ = self.step(0, false),
        }
    }
}

fn with_secret(enabled: bool) -> Fixture {
    let mut fixture =
        Fixture::new(json!({"auth": {"enabled": enabled, "rootCredentialsSecretRef": {"name": "root"}}}));
    fixture.settle();
    fixture
}

#[test]
fn the_secret_may_change_again_at_any_point_of_a_change() {
    for steps in 0..5 {
        let (mut fixture, mut etcd) = (with_secret(true), None);
        for (password, steps) in [("a", steps), ("b", steps), ("c", steps), ("d", 6)] {
            fixture.give("root", &[("password", password)]);
            (0..steps).for_each(|_| fixture.step_with(&mut etcd));
        }
        assert_eq!((etcd, fixture.plan().passwords), (Some(Password::new("d")), vec![Password::new("d")]));
    }
}

#[test]
fn a_generated_secret_that_is_deleted_comes_back_unchanged() {
    let (mut fixture, mut etcd) = (Fixture::new(json!({"auth": {"enabled": true}})), None);
    (0..8).for_each(|_| fixture.step_with(&mut etcd));
    let first = etcd.clone().unwrap();
    fixture.delete("db-root");
    (0..8).for_each(|_| fixture.step_with(&mut etcd));
    assert_eq!(field(fixture.secret("db-root"), "password"), Some(first.reveal().as_bytes()));
    assert_eq!(etcd, Some(first));
}

#[test]
fn authentication_that_somebody_else_turned_on_is_used_and_left_on() {
    let (mut fixture, mut etcd) = (with_secret(false), Some(Password::new("theirs")));
    fixture.give("root", &[("password", "theirs")]);
    (0..4).for_each(|_| fixture.step_with(&mut etcd));
    assert_eq!(Some(fixture.login), etcd.map(Login::Accepted));
}

#[test]
fn unusable_credentials_are_named() {
    let mut fixture = with_secret(true);
    for (files, expected) in [
        (&[("username", "root")][..], "SecretMissing: The Secret root has no password"),
        (
            &[("username", "admin"), ("password", "a")],
            "CredentialsInvalid: The Secret root has a username other",
        ),
        (&[("password", &"a".repeat(73))], "over 72 bytes"),
    ] {
        fixture.give("root", files);
        assert!(fixture.problem().contains(expected), "{}", fixture.problem());
    }
}

#[test]
fn only_the_object_that_turned_authentication_on_turns_it_off() {
    for (uid, stays_on) in [("u", false), ("another", true)] {
        let (mut fixture, mut etcd) = (with_secret(true), None);
        fixture.give("root", &[("password", "a")]);
        (0..4).for_each(|_| fixture.step_with(&mut etcd));
        (fixture.cluster.spec, fixture.cluster.metadata.uid) =
            (with_secret(false).cluster.spec, Some(uid.into()));
        (0..4).for_each(|_| fixture.step_with(&mut etcd));
        assert_eq!(etcd.is_some(), stays_on);
    }
}
