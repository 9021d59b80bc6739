//! The annotations that stop Argo CD, Flux and Helm from pruning, and their removal by a rollback.

use quorate_migrate::model::Step;

use super::*;

const OPTIONS: &str = "argocd.argoproj.io/sync-options";
const FLUX: &str = "kustomize.toolkit.fluxcd.io/prune";
const INSTANCE: &str = "app.kubernetes.io/instance";

/// Applies the steps' patches of an object's labels and annotations.
fn patch(object: &mut Value, steps: &[Step]) {
    for step in steps.iter().map(|step| json!(step)) {
        if step["object"]["name"] == object["metadata"]["name"] && step["object"]["kind"] == object["kind"] {
            for field in ["labels", "annotations"] {
                let map = object["metadata"][field].as_object_mut().unwrap();
                map.extend(step["patch"]["metadata"][field].as_object().cloned().unwrap_or_default());
                map.retain(|_, value| !value.is_null());
            }
        }
    }
}

#[test]
fn claims_and_secrets_are_protected_from_pruning_until_a_rollback() {
    let mut fixture = Fixture::new().mount("Secret", "mine", &[]);
    (fixture.claims[0]["apiVersion"], fixture.claims[0]["kind"]) =
        ("v1".into(), "PersistentVolumeClaim".into());
    for object in [&mut fixture.claims[0], &mut fixture.stored[0]] {
        object["metadata"]["labels"] = json!({INSTANCE: "app"});
        object["metadata"]["annotations"] = json!({OPTIONS: "Replace=true"});
    }
    let (plan, originals) = (fixture.accepted(), vec![fixture.claims[0].clone(), fixture.stored[0].clone()]);
    let mut objects = originals.clone();
    for object in &mut objects {
        patch(object, &plan.steps);
        let annotations = &object["metadata"]["annotations"];
        assert_eq!(
            [&annotations[OPTIONS], &annotations[FLUX]],
            ["Replace=true,Prune=false,Delete=false", "disabled"]
        );
    }
    assert_eq!(objects[0]["metadata"]["labels"].get(INSTANCE), None);

    let journal = Journal::new(Subject::StatefulSet("db".into()), Store::Etcd, plan, None);
    let steps =
        rollback(&journal, &Current { objects: objects.clone(), ..Current::default() }).unwrap().steps;
    objects.iter_mut().for_each(|object| patch(object, &steps));
    assert_eq!(objects, originals);
}
