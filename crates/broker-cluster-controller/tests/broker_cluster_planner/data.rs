//! The claims, and the policy that decides their fate.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use crate::prelude::*;

#[test]
fn the_deletion_policy_waits_for_no_other_write_and_for_no_survey() {
    for freshness in [Freshness::Recent, Freshness::Warming] {
        let mut rig = Rig::running(json!({}));
        rig.annotate(names::DELETION_POLICY, "cascade");
        rig.run();
        rig.objects.services.pop();
        rig.annotate(names::DELETION_POLICY, "retain");
        let plan = rig.plan(freshness);
        // The Service is refused.
        plan.steps
            .into_iter()
            .filter(|step| !matches!(step, Step::Service(_)))
            .for_each(|step| rig.apply(step));
        let retains =
            |broker: &Broker| json!(broker.metadata.annotations)[names::DELETION_POLICY] == "retain";
        assert_eq!(rig.brokers(retains).len(), 3);
    }
}

#[test]
fn a_cluster_is_not_ready_while_a_copy_of_the_policy_differs() {
    let mut rig = Rig::running(json!({}));
    rig.annotate(names::DELETION_POLICY, "orphan");
    rig.cluster.status = Some(rig.plan(Freshness::Recent).status);
    rig.says("Ready", "False/Updating", "deletion policy");
}

fn has_finalizer(rig: &Rig) -> bool {
    rig.cluster.metadata.finalizers.iter().flatten().any(|it| it == names::CASCADE_FINALIZER)
}

fn cascading() -> Rig {
    let mut rig = Rig::running(json!({}));
    assert!(!has_finalizer(&rig));
    rig.annotate("quorate.io/paused", "true");
    rig.annotate(names::DELETION_POLICY, "Cascade");
    rig.run();
    assert!(has_finalizer(&rig));
    rig
}

#[test]
fn under_cascade_the_cluster_stays_until_its_brokers_have_gone() {
    let mut rig = cascading();
    rig.cluster.metadata.deletion_timestamp = Some(Time(rig.now));
    rig.broker_mut("rp-0").metadata.deletion_timestamp = Some(Time(rig.now));
    rig.run();
    assert_eq!((rig.brokers(|_| true), has_finalizer(&rig)), (vec!["rp-0".into()], true));
    rig.objects.brokers.clear();
    rig.run();
    assert!(!has_finalizer(&rig));
}

#[test]
fn the_finalizer_goes_as_soon_as_the_namespace_is_being_deleted() {
    let mut rig = cascading();
    rig.is_namespace_terminating = true;
    rig.run();
    assert!(!has_finalizer(&rig));
}

#[test]
fn a_cluster_that_says_to_keep_its_data_when_it_is_deleted_deletes_nothing() {
    let changes: [Change; 3] = [
        |rig| rig.annotate(names::DELETION_POLICY, "retain"),
        |rig| rig.annotate(names::DELETION_POLICY, "typo"),
        |rig| rig.cluster.metadata.finalizers.get_or_insert_default().push("orphan".into()),
    ];
    for change in changes {
        let mut rig = cascading();
        change(&mut rig);
        rig.cluster.metadata.deletion_timestamp = Some(Time(rig.now));
        rig.run();
        assert_eq!((rig.brokers(|_| true).len(), has_finalizer(&rig)), (3, false));
    }
}

/// A new cluster, beside the claims of `rp-0` to `rp-2`.
fn reapplied(spec: Value) -> Rig {
    let mut rig = Rig::new(spec);
    rig.objects.claims = Rig::running(json!({})).objects.claims;
    rig.run();
    rig
}

#[test]
fn no_empty_cluster_is_founded_beside_retained_claims() {
    let elsewhere = || reapplied(json!({"replicas": 0, "pools": [{"name": "a", "replicas": 1}]}));
    let mut rig = elsewhere();
    rig.says("Ready", "False/ExistingDataFound", "datadir-rp-0, datadir-rp-1, datadir-rp-2");
    assert!(rig.objects.brokers.is_empty());
    rig.edit(json!({"replicas": 3, "pools": []}));
    rig.run();
    assert_eq!(rig.status().founders, ["rp-0", "rp-1", "rp-2"]);

    // No broker has run on these.
    let mut rig = elsewhere();
    rig.objects.claims.iter_mut().for_each(|claim| Arc::make_mut(claim).metadata.annotations = None);
    rig.run();
    assert_eq!(rig.brokers(|_| true), ["rp-a-0"]);
}

#[test]
fn with_retained_claims_in_some_seats_no_broker_is_a_founder_and_the_rest_are_named() {
    let mut rig = reapplied(json!({"replicas": 1, "pools": [{"name": "a", "replicas": 1}]}));
    let seeds = &rig.objects.config_maps[0].data.as_ref().unwrap()["rp-a-0.seeds"];
    assert_eq!(seeds, "rp-0.rp.ns.svc.corp.example.:33145");
    rig.says("Ready", "False/Bootstrapping", "claims datadir-rp-1, datadir-rp-2");
}

#[test]
fn the_loss_of_most_claims_is_reported_with_the_ways_out() {
    let mut rig = Rig::running(json!({}));
    rig.leader = None;
    ["rp-1", "rp-2"].into_iter().for_each(|name| rig.crash(name));
    rig.objects.claims.pop();
    rig.run();
    rig.says("Available", "False/QuorumLost", "bring brokers back");
    rig.objects.claims.pop();
    rig.run();
    rig.says("Available", "False/QuorumLost", "The claims of rp-1, rp-2 are gone");
    rig.says("Progressing", "False/QuorumLost", "Restore the volumes");
}

#[test]
fn a_deleted_claim_degrades_the_cluster_while_its_pod_still_runs() {
    let mut rig = Rig::running(json!({}));
    Arc::make_mut(&mut rig.objects.claims[1]).metadata.deletion_timestamp = Some(Time(rig.now));
    rig.run();
    rig.says("Degraded", "True/ClaimTerminating", "datadir-rp-1");
}

#[test]
fn pods_that_go_with_their_namespace_are_no_lost_quorum() {
    let mut rig = Rig::running(json!({}));
    rig.is_namespace_terminating = true;
    ["rp-0", "rp-1", "rp-2"].into_iter().for_each(|name| rig.crash(name));
    rig.objects.pods.clear();
    rig.leader = None;
    rig.run();
    rig.says("Available", "False/Terminating", "being deleted");
    rig.says("Degraded", "False/Terminating", "being deleted");
}

#[test]
fn a_raise_in_size_that_never_took_effect_can_be_undone() {
    let mut rig = Rig::running(json!({}));
    for size in ["20Ti", "20Gi"] {
        rig.edit(json!({"storage": {"size": size}}));
        rig.run();
        rig.says("Ready", "True/QuorumHealthy", "");
    }
}
