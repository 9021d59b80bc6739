//! What the Secret holds for each kind of TLS, and how its certificate is renewed.

use quorate_tls::{Authority, Bundle, Issued, Validity};

use super::*;

fn is_signed_by(fixture: &Fixture, ca: &Issued) -> bool {
    fixture.certificate().is_signed_by(&Bundle::parse(ca.certificate.as_bytes()).unwrap().certificates()[0])
}

fn keys(fixture: &Fixture) -> String {
    Vec::from_iter(fixture.secrets["app-etcd"].data.iter().flatten().map(|(key, _)| &**key)).join(" ")
}

#[test]
fn the_certificate_names_the_user_only_for_certificate_login() {
    let mut fixture = Fixture::settled(json!({}));
    assert_eq!(keys(&fixture), "ca.crt endpoints password tls.crt tls.key username");
    assert_eq!(fixture.published("endpoints").unwrap(), "https://db-client.ns.svc:2379");
    assert_eq!(fixture.certificate().common_name, "");
    fixture.edit("login", json!("Certificate"));
    fixture.settle();
    assert_eq!(fixture.certificate().common_name, "app");
}

#[test]
fn it_is_renewed_when_a_third_is_left_or_the_cluster_asks_for_shorter_ones() {
    let mut fixture = Fixture::settled(json!({}));
    let (first, changes) = (fixture.certificate(), fixture.etcd.changes);
    let wait = fixture.plan().again_in.unwrap();
    assert_eq!(wait.as_secs() / 86_400, 243);
    fixture.now += wait;
    fixture.settle();
    assert!(fixture.certificate().validity.until > first.validity.until);

    fixture.cluster().spec.tls = from_value(json!({"client": {"managed": {"duration": "1d"}}})).unwrap();
    fixture.settle();
    assert!(fixture.certificate().validity.until <= fixture.now + DAY);
    assert_eq!(fixture.etcd.changes, changes);
}

#[test]
fn one_that_ends_with_its_ca_is_not_renewed_again_and_again() {
    let mut fixture = Fixture::settled(json!({}));
    for days in [3600, 49] {
        fixture.now += DAY * days;
        assert_eq!(fixture.settle(), "True/AccessGranted");
    }
    fixture.now += DAY;
    assert_eq!(fixture.settle(), "False/CertificatePending");
}

#[test]
fn a_new_ca_signs_only_once_every_member_trusts_it() {
    let mut fixture = Fixture::settled(json!({}));
    let old = fixture.ca.clone();
    let new = Authority::generate("second", Validity::starting(fixture.now, DAY * 3650)).unwrap();
    let cas = [
        ("tls.crt", &*new.certificate),
        ("tls.key", &new.key),
        ("previous.crt", &old.certificate),
        ("previous.key", &old.key),
    ];
    fixture.put("db-client-ca", &cas);
    fixture.put("db-quorate-server", &[("ca.crt", &(new.certificate.clone() + &old.certificate))]);
    fixture.now += DAY * 300;
    fixture.settle();
    assert!(is_signed_by(&fixture, &old) && fixture.certificate().validity.renewal() > fixture.now);
    assert_eq!(fixture.published("ca.crt").unwrap().matches("BEGIN").count(), 2);

    fixture.sign_operator(&new);
    assert_eq!(fixture.settle(), "True/AccessGranted");
    assert!(is_signed_by(&fixture, &new));
}

#[test]
fn without_the_ca_a_certificate_serves_out_its_time_and_no_incomplete_secret_appears() {
    let mut fixture = Fixture::settled(json!({}));
    let certificate = fixture.certificate();
    fixture.secrets.remove("db-client-ca");
    assert_eq!(fixture.settle(), "True/AccessGranted");
    fixture.now += DAY * 300;
    assert_eq!((fixture.settle(), fixture.certificate()), ("False/CertificatePending".into(), certificate));

    fixture.secrets.remove("app-etcd");
    assert_eq!((fixture.settle(), fixture.published("username")), ("False/CertificatePending".into(), None));
}

#[test]
fn a_cluster_without_a_managed_ca_gets_what_there_is() {
    let (secret, with_ca) = (json!({"name": "theirs"}), "ca.crt endpoints password username");
    for (client, published, ready, for_certificate) in [
        (
            json!({"plaintext": {}}),
            "endpoints password username",
            "True/AccessGranted",
            "False/LoginUnsupported",
        ),
        (json!({"serverSecretRef": secret}), with_ca, "True/AccessGranted", "False/LoginUnsupported"),
        (
            json!({"serverSecretRef": secret, "operatorClientSecretRef": secret}),
            with_ca,
            "True/OwnCertificateNeeded",
            "True/OwnCertificateNeeded",
        ),
    ] {
        let mut fixture = Fixture::new(json!({}));
        fixture.cluster().spec.tls = from_value(json!({"client": client})).unwrap();
        assert_eq!((fixture.settle(), keys(&fixture)), (ready.into(), published.into()));
        fixture.edit("login", json!("Certificate"));
        assert_eq!(fixture.settle(), for_certificate);
    }
}

#[test]
fn the_endpoints_change_to_https_once_every_member_serves_it() {
    let mut fixture = Fixture::new(json!({}));
    fixture.cluster().spec.tls = from_value(json!({"client": {"plaintext": {}}})).unwrap();
    fixture.settle();
    fixture.cluster().spec.tls = from_value(json!({"client": {"allowPlaintext": true}})).unwrap();
    fixture.cluster().metadata.generation = Some(2);
    for (status, generation, scheme) in
        [("True", 1, "http:"), ("False", 2, "http:"), ("True", 2, "https:"), ("False", 2, "https:")]
    {
        let ready = json!({"type": "Ready", "status": status, "observedGeneration": generation, "reason": "", "message": "", "lastTransitionTime": fixture.now});
        fixture.cluster().status.as_mut().unwrap().conditions = vec![from_value(ready).unwrap()];
        fixture.settle();
        assert!(fixture.published("endpoints").unwrap().starts_with(scheme), "{status} {generation}");
    }
}
