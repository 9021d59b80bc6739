//! Where a password comes from, and when it changes.

use std::sync::Arc;

use quorate_user_controller::plan::Step;

use super::*;

fn provided(password: &str) -> Fixture {
    let mut fixture = Fixture::new(json!({"passwordSecretRef": {"name": "mine"}}));
    fixture.put("mine", &[("password", password)]);
    fixture
}

fn rotate(fixture: &mut Fixture, value: &str) {
    fixture.user.metadata.annotations = from_value(json!({"quorate.io/rotate-password": value})).unwrap();
}

#[test]
fn each_new_value_of_the_annotation_rotates_once_and_keeps_the_certificate() {
    let mut fixture = Fixture::settled(json!({}));
    let (mut seen, certificate) = (vec![fixture.password()], fixture.certificate());
    for value in ["1", "2"] {
        rotate(&mut fixture, value);
        fixture.settle();
        assert!(!seen.contains(&fixture.password()));
        seen.push(fixture.password());
    }
    // A GitOps tool removes an annotation that is not in Git.
    fixture.user.metadata.annotations = None;
    fixture.settle();
    assert_eq!((Some(fixture.password()), fixture.certificate()), (seen.pop(), certificate));
}

#[test]
fn a_secret_that_cannot_be_written_does_not_keep_changing_etcd() {
    let mut fixture = Fixture::new(json!({}));
    while !matches!(fixture.plan().step, Some(Step::Publish(_))) {
        fixture.step();
    }
    let changes = fixture.etcd.changes;
    fixture.notice_changes();
    fixture.settle();
    assert_eq!(fixture.etcd.changes, changes);
}

#[test]
fn a_password_is_the_same_however_its_file_was_saved() {
    for saved in [" pä ss", " pä ss\n", " pä ss\r\n", " pä ss \n   \n", "\u{feff} pä ss\r\n\r\n"] {
        let mut fixture = provided(saved);
        fixture.settle();
        assert_eq!(fixture.password(), " pä ss");
    }
}

#[test]
fn a_bad_password_creates_no_user_and_leaves_an_existing_one_working() {
    let long = "x".repeat(73);
    for (password, why) in
        [("\n", "empty password"), (&*long, "72 bytes"), ("p\0w\0", "zero byte"), ("a\nb\n", "one line")]
    {
        let mut fixture = provided(password);
        assert_eq!((fixture.settle(), fixture.etcd.changes), ("False/CredentialsInvalid".into(), 0));
        assert!(fixture.plan().status.conditions[0].message.contains(why));

        fixture.put("mine", &[("password", "good")]);
        fixture.settle();
        fixture.put("mine", &[("password", password)]);
        assert_eq!(
            (fixture.settle(), fixture.password()),
            ("False/CredentialsInvalid".into(), "good".into())
        );
    }
}

#[test]
fn the_certificate_is_renewed_while_the_passwords_secret_is_missing() {
    let mut fixture = provided("good");
    fixture.settle();
    let old = fixture.certificate();
    fixture.secrets.remove("mine");
    fixture.now += DAY * 300;
    assert_eq!((fixture.settle(), fixture.password()), ("False/SecretMissing".into(), "good".into()));
    assert_ne!(fixture.certificate(), old);
}

#[test]
fn only_a_restored_secret_keeps_its_password_for_a_new_object() {
    for is_restored in [true, false] {
        let mut fixture = Fixture::settled(json!({}));
        let old = fixture.password();
        fixture.user.metadata.uid = Some("new".into());
        fixture.restart_controller();
        let secret = Arc::make_mut(fixture.secrets.get_mut("app-etcd").unwrap());
        secret.metadata.owner_references.take_if(|_| is_restored);
        fixture.settle();
        assert_eq!(fixture.password() == old, is_restored);
        let owners = fixture.secrets["app-etcd"].metadata.owner_references.iter().flatten();
        assert_eq!(Vec::from_iter(owners.map(|owner| &*owner.uid)), ["new"]);
    }
}

#[test]
fn another_cluster_does_not_get_the_same_password() {
    let mut fixture = Fixture::settled(json!({}));
    let old = fixture.password();
    fixture.edit("clusterRef", json!({"name": "other"}));
    fixture.cluster().metadata.name = Some("other".into());
    fixture.cluster().spec.tls = from_value(json!({"client": {"plaintext": {}}})).unwrap();
    fixture.settle();
    assert_ne!(fixture.password(), old);
    assert_eq!(
        (fixture.published("endpoints").unwrap(), fixture.published("tls.key")),
        ("http://other-client.ns.svc:2379".into(), None)
    );
}

#[test]
fn roots_password_and_those_that_quorate_keeps_are_never_published() {
    for label in [None, Some("quorate.io/cluster"), Some("quorate.io/user")] {
        let mut fixture = provided("secret");
        let secret = Arc::make_mut(fixture.secrets.get_mut("mine").unwrap());
        secret.metadata.name = Some("mine".into());
        secret.metadata.labels = label.map(|key| [(key.into(), "other".into())].into());
        let root = label.is_none().then(|| json!({"name": "mine"}));
        fixture.cluster().spec.auth =
            from_value(json!({"enabled": true, "rootCredentialsSecretRef": root})).unwrap();
        assert_eq!(
            (fixture.settle(), fixture.published("password")),
            ("False/CredentialsInvalid".into(), None)
        );
    }
}

#[test]
fn a_request_to_rotate_waits_until_quorate_chooses_the_password() {
    let mut fixture = provided("mine");
    rotate(&mut fixture, "1");
    fixture.settle();
    assert_eq!(fixture.password(), "mine");
    fixture.edit("passwordSecretRef", json!(null));
    fixture.settle();
    assert_ne!(fixture.password(), "mine");
}

#[test]
fn a_password_under_another_key_is_explained() {
    let mut fixture = provided("");
    fixture.secrets.remove("mine");
    fixture.put("mine", &[("pw.txt", "good")]);
    assert_eq!(fixture.settle(), "False/CredentialsInvalid");
    assert!(fixture.plan().status.conditions[0].message.contains("no key named password"));
}
