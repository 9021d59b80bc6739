//! The steps that hand a Redpanda cluster over to Quorate.

use k8s_openapi::api::core::v1::Secret;
use kube::{Resource, ResourceExt};
use quorate_core::broker::{Broker, names};
use quorate_core::{broker_cluster::BrokerCluster, metadata::annotation, names::PAUSED};
use serde_json::{Value, json};

use crate::facts::redpanda::{Observed, visit_references};
use crate::model::redpanda::{Login, Task, User, copy_of, user_secret};
use crate::model::{Plan, Ref, Step, helm_release, metadata_of};
use crate::plan::pruning;

/// Points the spec at copies of the objects that uninstalling the release would delete. Returns the copies.
pub fn copy_inputs(observed: &Observed, login: &Login, spec: &mut Value, plan: &mut Plan) -> Vec<Ref> {
    let mut copies = Vec::new();
    if let Some(user) = &login.user {
        let mut secret = user.password.secret.clone();
        if *user != User::in_secret(&secret) {
            secret = user_secret(&observed.workload.set.name_any());
            let task = Task::SaveUser(user.clone());
            plan.steps.push(Step::task(format!("Save the superuser in Secret {secret}"), &task));
            copies.push(Ref::named::<Secret>(&secret));
        }
        spec["auth"] = json!({"secretRef": {"name": secret}});
    }
    for part in ["podTemplate", "tls", "auth"] {
        let Some(part) = spec.get_mut(part) else { continue };
        visit_references(part, &mut |original, name| {
            let meta = match original.kind.as_str() {
                "Secret" => observed.secrets.get(name).map(Resource::meta),
                _ => observed.config_maps.get(name).map(Resource::meta),
            };
            let copy = copy_of(&original);
            if meta.and_then(helm_release).is_some() {
                name.clone_from(&copy.name);
                if !copies.contains(&copy) {
                    let (old, title) = (&original.name, format!("Copy Helm's {original} to {name}"));
                    plan.note(format!("New Pods use {copy}. Only the existing Pods still use {old}."));
                    plan.steps.push(Step::task(title, &Task::Copy(original)));
                    copies.push(copy);
                }
            } else if meta.and_then(|meta| annotation(meta, "cert-manager.io/certificate-name")).is_some() {
                let note = format!(
                    "cert-manager renews {original} only while its Certificate exists. Uninstalling the release would delete that."
                );
                if !plan.notes.contains(&note) {
                    plan.note(note);
                }
            }
        });
    }
    copies
}

/// The Secrets, ConfigMaps and ServiceAccount that the Pods use.
fn inputs(observed: &Observed) -> impl Iterator<Item = Value> {
    let secrets = observed.secrets.values().map(|it| json!(it));
    let config_maps = observed.config_maps.values().map(|it| json!(it));
    secrets.chain(config_maps).chain(observed.account.iter().map(|it| json!(it)))
}

/// Saves the objects that the adopted Pods still need, and protects them from pruning.
pub fn keep_inputs(observed: &Observed, plan: &mut Plan) {
    for object in inputs(observed) {
        plan.save(&object);
        plan.steps.extend(pruning::keep(&object));
    }
    let objects = &observed.workload.objects;
    plan.steps.extend(objects.services.iter().filter_map(pruning::keep));
    plan.steps.extend(objects.budgets.iter().filter_map(pruning::keep));
}

pub fn hand_over(observed: &Observed, mut cluster: BrokerCluster, brokers: &[Broker], plan: &mut Plan) {
    let (workload, name) = (&observed.workload, cluster.name_any());
    let (objects, ours) = (&workload.objects, Ref::named::<BrokerCluster>(&name));
    let labels = json!({"metadata": {"labels": names::selector(&name)}});
    let label =
        |object: Ref| Step::patch(format!("Label {object} as part of the cluster"), object, labels.clone());
    // Match by name, because a Pod that the StatefulSet has recreated meanwhile is fine too.
    plan.steps.extend(plan.pods.iter().map(|pod| label(pod.clone().by_name())));

    // Deleting the old owner would delete these too, and an object cannot have two controllers.
    let services = objects.services.iter().map(|it| (Ref::to(it), it.owner_references()));
    let budgets = objects.budgets.iter().map(|it| (Ref::to(it), it.owner_references()));
    for (object, owners) in services.chain(budgets) {
        plan.steps.extend(Step::remove_owners(object.clone(), owners.iter().map(Ref::of_owner).collect()));
        plan.steps.push(label(object));
    }
    for object in inputs(observed) {
        let owners = metadata_of(&object).owner_references.unwrap_or_default();
        let is_operator = |uid: &String| workload.set.owner_references().iter().any(|it| it.uid == *uid);
        let operators = owners.iter().filter(|owner| is_operator(&owner.uid)).map(Ref::of_owner);
        plan.steps.extend(Step::remove_owners(Ref::of(&object), operators.collect()));
    }

    cluster.annotations_mut().insert(PAUSED.into(), "true".into());
    plan.steps.push(Step::create(format!("Create {ours}, paused"), &cluster));
    plan.steps.extend(brokers.iter().map(|it| Step::create(format!("Create Broker {}", it.name_any()), it)));
    plan.steps.extend([
        Step::annotate(format!("Unpause {ours}"), &ours, json!({PAUSED: null})),
        Step::task("Wait until the Brokers reach their nodes in shadow mode", &Task::AwaitShadows),
        Step::orphan(Ref::to(&workload.set)),
        Step::await_ready("Wait until the Brokers have adopted the Pods and claims", ours),
        Step::stays_gone(Ref::to(&workload.set)),
        Step::verify(),
    ]);
}
