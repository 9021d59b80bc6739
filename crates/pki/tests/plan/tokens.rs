//! The key that signs tokens, and the names that members advertise.

use super::*;

fn on_edition(edition: u32, spec: Value) -> Fixture {
    let mut fixture = Fixture::new(spec);
    let defaults = json!({"image": "", "autoCompactionRetention": "", "podEdition": edition});
    fixture.cluster.status = from_value(json!({"defaults": defaults})).unwrap();
    fixture.settle();
    fixture
}

#[test]
fn members_start_once_with_a_key_and_roll_if_it_is_replaced() {
    let mut fixture = on_edition(2, json!({"tls": {"client": {}}}));
    let first = fixture.plan().pod_tls;
    assert!(first.token_key.is_some() && first.advertise_service && fixture.restarts == 3);
    assert_eq!(field(fixture.secret("db-quorate-token"), "jwt.key").unwrap().len(), 64);

    fixture.delete("db-quorate-token");
    assert!(fixture.plan().lacks_certificates);
    fixture.settle();
    assert!(fixture.plan().pod_tls.token_key != first.token_key && fixture.restarts == 6);
}

#[test]
fn the_users_own_choice_of_tokens_stays() {
    for options in
        [json!({"extraArgs": ["--auth-token=simple"]}), json!({"authTokenSecretRef": {"name": "keys"}})]
    {
        assert_eq!(on_edition(2, json!({"options": options})).plan().pod_tls.token_key, None);
    }
}

#[test]
fn an_older_cluster_keeps_its_pods_until_a_recovery_gives_it_a_key_for_good() {
    let mut fixture = on_edition(1, json!({}));
    assert_eq!(fixture.plan().pod_tls, PodTls::default());
    let status = fixture.cluster.status.as_mut().unwrap();
    (status.recovery, status.cluster_id) = (Some(Default::default()), Some(quorate_core::ClusterId(1)));
    let waiting = fixture.plan();
    assert!(
        waiting.problem.is_some() && !waiting.lacks_certificates,
        "only planned restarts wait for the Secret"
    );
    fixture.settle();
    fixture.cluster.status.as_mut().unwrap().recovery = None;
    assert!(fixture.plan().pod_tls.token_key.is_some());
}

#[test]
fn members_advertise_their_services_only_under_a_certificate_that_names_them() {
    let mut fixture = on_edition(2, json!({"tls": {"client": {}}}));
    assert!(secrets::identity(fixture.secret("db-quorate-server")).unwrap().leaf().covers("db-7.ns.svc"));

    fixture.give_all(&fixture.ca("theirs"));
    fixture.cluster.spec.tls = from_value(json!({"client": own_secrets()["tls"]["client"]})).unwrap();
    assert!(!fixture.plan().pod_tls.advertise_service);
    fixture.settle();

    // One roll to trust the managed CA, and one to drop theirs.
    let restarts = fixture.restarts;
    fixture.cluster.spec.tls = from_value(json!({"client": {}})).unwrap();
    fixture.settle();
    assert!(fixture.plan().pod_tls.advertise_service);
    assert_eq!(fixture.restarts - restarts, 6);
}
