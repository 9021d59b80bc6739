//! Renewal and rotation. After every single write and restart, everybody must accept everybody.

use std::collections::BTreeSet;

use super::*;

/// Follows a change through, checking at each step that every connection that could be made would work.
fn follow(fixture: &mut Fixture, seed: usize, may_roll: bool) {
    // A peer that reads its CA from the Secret keeps what that held when it started.
    let implicit = secrets::bundle(fixture.secret(&Role::Peer.secret(&fixture.cluster))).unwrap();
    // Most steps change little, and signatures are slow to check.
    let mut checked = BTreeSet::new();
    let mut check = |identity: &Identity, bundle: &Bundle, usage: Usage, now, who| {
        if checked.insert((identity.leaf().fingerprint(), bundle.pem())) {
            identity.verify(bundle, usage, now).unwrap_or_else(|error| panic!("{who} {error}"));
        }
    };
    for turn in 0..300 {
        if !fixture.step(seed * (turn + 1) / 2, may_roll) {
            return;
        }
        let controller = Access::read(&fixture.cluster, &fixture.objects.secrets).unwrap();
        let application = named(&fixture.objects.secrets, "db-client-tls");
        let clients: Vec<_> =
            controller.identity.into_iter().chain(application.and_then(secrets::identity)).collect();
        let (next, trusts) =
            (fixture.mount(), [Some(controller.servers), application.and_then(secrets::bundle)]);
        for pod in &fixture.objects.pods {
            let (tls, now) = (PodTls::read(&pod.metadata), fixture.now);
            let parse = |pem: String| Bundle::parse(pem.as_bytes()).unwrap();
            let (peers, client_ca) =
                (tls.peer_ca.map_or(implicit.clone(), parse), parse(tls.client_ca.unwrap()));
            for shown in fixture.mounted.iter().chain([&next]) {
                check(&shown[&2380], &peers, Usage::Client, now, "a peer");
                for trust in trusts.iter().flatten() {
                    check(&shown[&2379], trust, Usage::Server, now, "a member");
                }
            }
            for client in &clients {
                check(client, &client_ca, Usage::Client, now, "a client");
            }
        }
    }
    panic!("it never settles");
}

fn managed(settings: Value) -> Fixture {
    let mut fixture =
        Fixture::new(json!({"tls": {"client": {"managed": settings}, "peer": {"managed": settings}}}));
    fixture.settle();
    fixture.restarts = 0;
    fixture
}

fn cas(fixture: &Fixture, secret: &str) -> Vec<quorate_tls::Certificate> {
    secrets::bundle(fixture.secret(secret)).unwrap().certificates().into()
}

fn ask_for_rotation(fixture: &mut Fixture) {
    fixture.now += DAY;
    fixture.cluster.annotations_mut().insert(names::ROTATE_CA.into(), fixture.now.to_string());
}

#[test]
fn a_cluster_of_the_first_release_is_left_as_it_is() {
    let mut fixture = Fixture::new(json!({}));
    let validity = Validity::starting(fixture.now, DAY * 3653);
    let ca = Authority::generate("db-peer-ca", validity).unwrap();
    let names = vec!["*.ns.svc".into(), "*.db.ns.svc".into()];
    let leaf = fixture.issue(&ca, |request| (request.names, request.validity) = (names, validity));
    for (name, files) in [("db-peer-ca", &ca), ("db-peer-tls", &leaf)] {
        fixture.give_files(name, &ca, files);
        let mut secret = Secret::clone(&fixture.user_secrets[name]);
        secret.metadata = Stamp { cluster: "db", member: None, owner: None, additional: &Default::default() }
            .on_new("ns", name);
        fixture.objects.secrets.push(secret.into());
    }
    fixture.start(0, PodTls::default());
    let plan = fixture.plan();
    let only_marks = |step: &Step| matches!(step, Step::Secret(Write::Update { before, after }) if before.data == after.data);
    assert!(plan.steps.iter().all(only_marks));
    assert_eq!((plan.pod_tls, plan.problem, plan.note), (PodTls::default(), None, None));
}

#[test]
fn eleven_years_pass_with_no_expiry_and_with_restarts_only_for_new_cas() {
    let mut fixture = managed(json!({}));
    let (end, first) = (fixture.now + DAY * 11 * 365, cas(&fixture, "db-client-tls"));
    while fixture.now < end {
        fixture.now += fixture.plan().again_in.unwrap();
        follow(&mut fixture, 0, true);
        if fixture.now < first[0].validity.renewal() {
            assert_eq!(fixture.restarts, 0);
        }
    }
    assert!(!cas(&fixture, "db-client-tls").contains(&first[0]));
    assert!((6..=9).contains(&fixture.restarts), "{}", fixture.restarts);
}

#[test]
fn a_rotation_is_safe_in_any_order_and_ends_with_the_old_ca_gone() {
    for seed in 0..4 {
        let mut fixture = managed(json!({"caOverlap": "0s"}));
        let old = ["db-peer-tls", "db-client-tls"].map(|secret| (secret, cas(&fixture, secret)));
        ask_for_rotation(&mut fixture);
        follow(&mut fixture, seed, true);
        for (secret, old) in &old {
            let new = cas(&fixture, secret);
            assert!(new.len() == 1 && new != *old);
        }
        assert_eq!(field(fixture.secret("db-client-ca"), "previous.key"), None);
        // A client that never reloads its CA still accepts the members.
        let stale = Bundle::of(old[1].1.clone()).unwrap();
        fixture.mounted[0][&2379].verify(&stale, Usage::Server, fixture.now).unwrap();
    }
}

#[test]
fn the_old_client_ca_is_trusted_for_as_long_as_its_certificates_last() {
    let mut fixture = managed(json!({"duration": "30d"}));
    ask_for_rotation(&mut fixture);
    for (days, client_cas) in [(0, 2), (20, 2), (9, 2), (2, 1)] {
        fixture.now += DAY * days;
        follow(&mut fixture, 0, true);
        assert_eq!(
            (cas(&fixture, "db-peer-tls").len(), cas(&fixture, "db-client-tls").len()),
            (1, client_cas)
        );
    }
}

#[test]
fn while_a_roll_is_stuck_the_old_ca_goes_on_renewing() {
    let mut fixture = managed(json!({"duration": "30d"}));
    ask_for_rotation(&mut fixture);
    for _ in 0..4 {
        follow(&mut fixture, 0, false);
        fixture.now += fixture.plan().again_in.unwrap();
    }
    assert!(fixture.plan().rotation.unwrap().contains("to trust the new"));
}

#[test]
fn a_users_new_ca_is_trusted_before_its_certificates_are_used() {
    for seed in 0..4 {
        let mut fixture = Fixture::new(own_secrets());
        fixture.give_all(&fixture.ca("first"));
        fixture.settle();
        let second = fixture.ca("second");
        fixture.give_all(&second);
        follow(&mut fixture, seed, true);
        let tls = fixture.plan().pod_tls;
        assert_eq!(
            (tls.peer_ca.unwrap(), tls.client_ca.unwrap()),
            (second.certificate.clone(), second.certificate)
        );
    }
}

#[test]
fn a_lost_ca_is_replaced_by_a_rotation_once_it_is_needed() {
    let mut fixture = managed(json!({}));
    ask_for_rotation(&mut fixture);
    fixture.settle();
    let old = cas(&fixture, "db-peer-tls");
    fixture.delete("db-peer-ca");
    assert_eq!(fixture.plan().steps, [], "a request that was carried out is not carried out again");
    assert_eq!(fixture.plan().note.unwrap().reason, Reason::SecretMissing);
    fixture.now += DAY * 300;
    fixture.settle();
    assert_ne!(cas(&fixture, "db-peer-tls"), old);
    assert_eq!(fixture.problem(), "");
}

#[test]
fn running_members_are_never_given_a_certificate_that_they_would_refuse() {
    let mut lost = managed(json!({}));
    ["db-client-ca", "db-quorate-server"].into_iter().for_each(|name| lost.delete(name));
    let mut expired = managed(json!({}));
    expired.now += DAY * 4000;
    for (mut fixture, reason) in [(lost, "SecretMissing"), (expired, "CertificateExpired")] {
        let before = fixture.mount();
        fixture.settle();
        assert!(fixture.problem().starts_with(reason) && fixture.problem().contains("scale to 0 and back"));
        assert!(fixture.plan().lacks_certificates && fixture.mount() == before && fixture.restarts == 0);

        (fixture.objects.pods, fixture.objects.members, fixture.mounted) = Default::default();
        fixture.settle();
        assert_eq!((fixture.problem().as_str(), fixture.plan().lacks_certificates), ("", false));
    }
}

#[test]
fn a_pod_that_cannot_be_looked_at_keeps_the_old_ca_until_the_kubelet_must_have_acted() {
    let mut fixture = managed(json!({"caOverlap": "0s"}));
    ask_for_rotation(&mut fixture);
    while fixture.restarts < 3 {
        fixture.step(0, true);
    }
    Arc::make_mut(&mut fixture.objects.pods[2]).status = None;
    for (minutes, trusted) in [(0, 2), (5, 1)] {
        fixture.now += SignedDuration::from_mins(minutes);
        while fixture.step(0, false) {}
        assert_eq!(cas(&fixture, "db-peer-tls").len(), trusted);
    }
}

#[test]
fn mutual_tls_begins_only_with_a_certificate_and_managed_ones_leave_no_foreign_ca_trusted() {
    let mut fixture = Fixture::new(json!({"tls": {"client": {"serverSecretRef": {"name": "server"}}}}));
    let ask = |fixture: &mut Fixture, client| {
        fixture.cluster.spec = from_value(json!({"tls": {"client": client}})).unwrap()
    };
    let shared = fixture.ca("shared");
    fixture.give_all(&shared);
    fixture.settle();
    let before = fixture.plan().pod_tls;

    ask(
        &mut fixture,
        json!({"serverSecretRef": {"name": "server"}, "operatorClientSecretRef": {"name": "typo"}}),
    );
    let plan = fixture.plan();
    assert!(plan.problem.is_some() && !plan.lacks_certificates && plan.pod_tls == before);

    ask(&mut fixture, json!({"managed": {}}));
    fixture.settle();
    let own = secrets::identity(fixture.secret("db-client-ca")).unwrap().leaf().pem();
    assert_eq!(fixture.plan().pod_tls.client_ca, Some(own));
}
