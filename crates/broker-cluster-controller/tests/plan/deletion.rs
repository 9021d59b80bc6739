//! The claims, and the deletion policy.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::prelude::*;

#[test]
fn the_deletion_policy_waits_for_no_other_write_or_probe() {
    for freshness in [Freshness::Recent, Freshness::InitialSync] {
        let mut fixture = Fixture::running(json!({}));
        fixture.annotate(names::DELETION_POLICY, "cascade");
        fixture.run();
        fixture.objects.services.pop();
        fixture.annotate(names::DELETION_POLICY, "retain");
        let plan = fixture.plan(freshness);
        // The Service is refused.
        plan.steps
            .into_iter()
            .filter(|step| !matches!(step, Step::Service(_)))
            .for_each(|step| fixture.apply(step));
        let retains =
            |broker: &Broker| json!(broker.metadata.annotations)[names::DELETION_POLICY] == "retain";
        assert_eq!(fixture.brokers(retains).len(), 3);
    }
}

#[test]
fn a_cluster_is_not_ready_while_a_copy_of_the_policy_differs() {
    let mut fixture = Fixture::running(json!({}));
    fixture.annotate(names::DELETION_POLICY, "orphan");
    fixture.cluster.status = Some(fixture.plan(Freshness::Recent).status);
    fixture.says("Ready", "False/Updating", "deletion policy");
}

fn has_finalizer(fixture: &Fixture) -> bool {
    fixture.cluster.metadata.finalizers.iter().flatten().any(|it| it == names::CASCADE_FINALIZER)
}

fn cascading() -> Fixture {
    let mut fixture = Fixture::running(json!({}));
    assert!(!has_finalizer(&fixture));
    fixture.annotate("quorate.io/paused", "true");
    fixture.annotate(names::DELETION_POLICY, "Cascade");
    fixture.run();
    assert!(has_finalizer(&fixture));
    fixture
}

#[test]
fn under_cascade_the_cluster_stays_until_its_brokers_have_gone() {
    let mut fixture = cascading();
    fixture.cluster.metadata.deletion_timestamp = Some(Time(fixture.now));
    fixture.broker_mut("rp-0").metadata.deletion_timestamp = Some(Time(fixture.now));
    fixture.run();
    assert_eq!((fixture.brokers(|_| true), has_finalizer(&fixture)), (vec!["rp-0".into()], true));
    fixture.objects.brokers.clear();
    fixture.run();
    assert!(!has_finalizer(&fixture));
}

#[test]
fn every_finalizer_goes_as_soon_as_the_namespace_is_being_deleted() {
    let mut fixture = cascading();
    fixture.broker_mut("rp-1").metadata.finalizers = Some(vec![names::FINALIZER.into(), "theirs".into()]);
    fixture.is_namespace_terminating = true;
    fixture.run();
    assert!(!has_finalizer(&fixture));
    assert_eq!(json!(fixture.broker("rp-1").metadata.finalizers), json!(["theirs"]));
}

#[test]
fn a_cluster_that_says_to_keep_its_data_when_it_is_deleted_deletes_nothing() {
    let changes: [Change; 3] = [
        |fixture| fixture.annotate(names::DELETION_POLICY, "retain"),
        |fixture| fixture.annotate(names::DELETION_POLICY, "typo"),
        |fixture| fixture.cluster.metadata.finalizers.get_or_insert_default().push("orphan".into()),
    ];
    for change in changes {
        let mut fixture = cascading();
        change(&mut fixture);
        fixture.cluster.metadata.deletion_timestamp = Some(Time(fixture.now));
        fixture.run();
        assert_eq!((fixture.brokers(|_| true).len(), has_finalizer(&fixture)), (3, false));
    }
}

/// A new cluster, beside the claims of `rp-0` to `rp-2`.
fn reapplied(spec: Value) -> Fixture {
    let mut fixture = Fixture::new(spec);
    fixture.objects.claims = Fixture::running(json!({})).objects.claims;
    fixture.run();
    fixture
}

#[test]
fn no_empty_cluster_is_created_beside_retained_claims() {
    let elsewhere = || reapplied(json!({"replicas": 0, "pools": [{"name": "a", "replicas": 1}]}));
    let mut fixture = elsewhere();
    fixture.says("Ready", "False/ExistingDataFound", "datadir-rp-0, datadir-rp-1, datadir-rp-2");
    assert!(fixture.objects.brokers.is_empty());
    fixture.edit(json!({"replicas": 3, "pools": []}));
    fixture.run();
    assert_eq!(fixture.status().founders, ["rp-0", "rp-1", "rp-2"]);

    // No broker has run on these.
    let mut fixture = elsewhere();
    fixture.objects.claims.iter_mut().for_each(|claim| Arc::make_mut(claim).metadata.annotations = None);
    fixture.run();
    assert_eq!(fixture.brokers(|_| true), ["rp-a-0"]);
}

#[test]
fn with_some_retained_claims_in_use_no_new_cluster_forms_and_the_rest_are_reported() {
    let mut fixture = reapplied(json!({"replicas": 1, "pools": [{"name": "a", "replicas": 1}]}));
    let seeds = &fixture.objects.config_maps[0].data.as_ref().unwrap()["rp-a-0.seeds"];
    assert_eq!(seeds, "rp-0.rp.ns.svc.corp.example.:33145");
    fixture.says("Ready", "False/Bootstrapping", "claims datadir-rp-1, datadir-rp-2");
}

#[test]
fn unused_claims_are_reported_while_a_broker_has_the_slot() {
    let mut fixture = reapplied(json!({"replicas": 1}));
    fixture.leader = None;
    fixture.start_all();
    fixture.crash("rp-0");
    fixture.edit(json!({"version": "25.2.2"}));
    fixture.run();
    assert_eq!(fixture.slot(), Some("rp-0"));
    fixture.says("Ready", "False/Rolling", "set replicas and pools as they were");
}

#[test]
fn the_loss_of_most_claims_is_reported_with_advice() {
    let mut fixture = Fixture::running(json!({}));
    fixture.leader = None;
    ["rp-1", "rp-2"].into_iter().for_each(|name| fixture.crash(name));
    fixture.objects.claims.pop();
    fixture.run();
    fixture.says("Available", "False/QuorumLost", "Bring the brokers back");
    fixture.objects.claims.pop();
    fixture.run();
    fixture.says("Available", "False/QuorumLost", "The claims of rp-1, rp-2 are gone");
    fixture.says("Progressing", "False/QuorumLost", "Restore the volumes");
}

#[test]
fn a_deleted_claim_degrades_the_cluster_while_its_pod_still_runs() {
    let mut fixture = Fixture::running(json!({}));
    Arc::make_mut(&mut fixture.objects.claims[1]).metadata.deletion_timestamp = Some(Time(fixture.now));
    fixture.run();
    fixture.says("Degraded", "True/ClaimTerminating", "datadir-rp-1");
}

#[test]
fn pods_deleted_with_their_namespace_are_not_a_lost_quorum() {
    let mut fixture = Fixture::running(json!({}));
    fixture.is_namespace_terminating = true;
    ["rp-0", "rp-1", "rp-2"].into_iter().for_each(|name| fixture.crash(name));
    fixture.objects.pods.clear();
    fixture.leader = None;
    fixture.run();
    fixture.says("Available", "False/Terminating", "being deleted");
    fixture.says("Degraded", "False/Terminating", "being deleted");
}

#[test]
fn a_raise_in_size_that_never_took_effect_can_be_undone() {
    let mut fixture = Fixture::running(json!({}));
    for size in ["20Ti", "20Gi"] {
        fixture.edit(json!({"storage": {"size": size}}));
        fixture.run();
        fixture.says("Ready", "True/QuorumHealthy", "");
    }
}
