//! `deletionPolicy`.

use kube::ResourceExt;
use quorate_core::{DeletionPolicy, metadata::annotation};

use super::*;

/// A cluster under `Delete` with three claims and a Secret, which is then deleted with the policy `at_deletion`.
fn deleted(at_deletion: DeletionPolicy) -> Fixture {
    let mut fixture = Fixture::new(3).with_claims("8Gi");
    let mut secret: k8s_openapi::api::core::v1::Secret =
        from_value(json!({"metadata": {"name": "db-peer-ca"}})).unwrap();
    quorate_core::metadata::prevent_pruning(&mut secret.metadata);
    fixture.objects.secrets.push(secret.into());
    fixture.cluster.spec.deletion_policy = DeletionPolicy::Delete;
    assert_eq!(fixture.publish("Ready"), "False/Updating");
    fixture.apply();
    assert_eq!(fixture.cluster.finalizers(), [names::DELETE_DATA]);
    fixture.cluster.spec.deletion_policy = at_deletion;
    fixture.cluster.metadata.deletion_timestamp = from_value(json!("1970-01-01T00:00:00Z")).unwrap();
    fixture
}

fn deletions(fixture: &mut Fixture) -> Vec<String> {
    let name = |step| match step {
        Step::Claim(Write::Delete(claim)) => claim.name_any(),
        Step::Pki(pki::Step::Secret(Write::Delete(secret))) => secret.name_any(),
        other => panic!("{other:?}"),
    };
    fixture.apply().into_iter().map(name).collect()
}

#[test]
fn the_policy_at_the_time_of_deletion_decides_even_in_a_pause() {
    for is_paused in ["true", "false"] {
        let [mut kept, mut gone] = [DeletionPolicy::Retain, DeletionPolicy::Delete].map(deleted);
        for fixture in [&mut kept, &mut gone] {
            fixture.cluster.annotations_mut().insert(names::PAUSED.into(), is_paused.into());
        }
        assert!(deletions(&mut kept).is_empty() && kept.cluster.finalizers().is_empty());
        assert_eq!(deletions(&mut gone), ["data-db-0", "data-db-1", "data-db-2", "db-peer-ca"]);
        assert_eq!(gone.cluster.finalizers().len(), 1, "they have to be gone first");
        (gone.objects.claims, gone.objects.secrets) = Default::default();
        assert!(deletions(&mut gone).is_empty() && gone.cluster.finalizers().is_empty());
    }
}

#[test]
fn an_orphaning_keeps_the_data_whether_or_not_the_garbage_collector_has_finished() {
    let (mut begun, mut finished) = (deleted(DeletionPolicy::Delete), deleted(DeletionPolicy::Delete));
    begun.cluster.finalizers_mut().push("orphan".into());
    finished.objects.members.iter_mut().for_each(|it| Arc::make_mut(it).metadata.owner_references = None);
    assert!(deletions(&mut begun).is_empty() && deletions(&mut finished).is_empty());
}

#[test]
fn retired_claims_and_those_of_other_clusters_stay() {
    let mut fixture = deleted(DeletionPolicy::Delete);
    let annotate = |fixture: &mut Fixture, serial: usize, key: &str, value: &str| {
        Arc::make_mut(&mut fixture.objects.claims[serial]).annotations_mut().insert(key.into(), value.into());
    };
    annotate(&mut fixture, 0, "quorate.io/retired", "true");
    assert_eq!(deletions(&mut fixture), ["data-db-1", "data-db-2", "db-peer-ca"]);
    annotate(&mut fixture, 1, names::CLUSTER_TOKEN, "another");
    assert_eq!(deletions(&mut fixture), ["data-db-2"]);
}

#[test]
fn a_claim_from_the_first_release_loses_its_owner_even_in_a_pause() {
    let mut fixture = Fixture::new(1).with_claims("8Gi");
    fixture.cluster.annotations_mut().insert(names::PAUSED.into(), "true".into());
    let claim = Arc::make_mut(&mut fixture.objects.claims[0]);
    claim.metadata.owner_references = fixture.cluster.as_owner().map(|owner| vec![owner]);
    claim.annotations_mut().remove("helm.sh/resource-policy");
    let [Step::Claim(Write::Update { after, .. })] = &fixture.plan().steps[..] else {
        panic!("it is left as it is")
    };
    assert_eq!(
        (after.owner_references(), annotation(&after.metadata, "helm.sh/resource-policy")),
        (&[][..], Some("keep"))
    );
}

#[test]
fn the_finalizer_goes_as_soon_as_the_namespace_is_being_deleted() {
    let mut fixture = deleted(DeletionPolicy::Delete);
    (fixture.cluster.metadata.deletion_timestamp, fixture.is_namespace_terminating) = (None, true);
    assert!(deletions(&mut fixture).is_empty() && fixture.cluster.finalizers().is_empty());
}
