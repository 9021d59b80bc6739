//! The steps that lead to the new cluster.

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::OwnerReference};
use kube::{Resource, ResourceExt};
use quorate_core::{
    broker::{Broker, names},
    broker_cluster::BrokerCluster,
    metadata::annotation,
    names::PAUSED,
};
use serde_json::{Value, json};

use super::{
    Observed,
    admin::{Login, User},
    references,
    tasks::{self, Task},
};
use crate::{Action, Plan, Ref, Step, helm, pruning};

/// Has the spec name copies of what uninstalling the release would delete, and returns those.
pub fn copy_inputs(observed: &Observed, login: &Login, spec: &mut Value, plan: &mut Plan) -> Vec<Ref> {
    let mut copies = Vec::new();
    if let Some(user) = &login.user {
        let mut secret = user.password.secret.clone();
        if *user != User::in_secret(&secret) {
            secret = tasks::user_secret(&observed.workload.set.name_any());
            plan.steps
                .push(Task::SaveUser(user.clone()).step(format!("Save the superuser in Secret {secret}")));
            copies.push(Ref::named::<Secret>(&secret));
        }
        spec["auth"] = json!({"secretRef": {"name": secret}});
    }
    for part in ["podTemplate", "tls", "auth"] {
        let Some(part) = spec.get_mut(part) else { continue };
        references::each(part, &mut |original, name| {
            let meta = match original.kind.as_str() {
                "Secret" => observed.secrets.get(name).map(Resource::meta),
                _ => observed.config_maps.get(name).map(Resource::meta),
            };
            let copy = tasks::copy_of(&original);
            if meta.and_then(helm::release).is_some() {
                name.clone_from(&copy.name);
                if !copies.contains(&copy) {
                    plan.steps
                        .push(Task::Copy(original.clone()).step(format!("Copy Helm's {original} to {name}")));
                    plan.notes
                        .push(format!("New Pods use {copy}, and only the present ones {}.", original.name));
                    copies.push(copy);
                }
            } else if meta.and_then(|meta| annotation(meta, "cert-manager.io/certificate-name")).is_some() {
                let note = format!(
                    "cert-manager renews {original} only while its Certificate exists, which uninstalling the release would end."
                );
                if !plan.notes.contains(&note) {
                    plan.notes.push(note);
                }
            }
        });
    }
    copies
}

/// The adopted Pods go on needing these.
pub fn keep_inputs(observed: &Observed, plan: &mut Plan) {
    fn keep<'a, K: Resource<DynamicType = ()> + serde::Serialize + 'a>(
        objects: impl IntoIterator<Item = &'a K>,
        plan: &mut Plan,
    ) {
        for object in objects {
            plan.save(object);
            plan.steps.extend(pruning::keep(object));
        }
    }
    keep(observed.secrets.values(), plan);
    keep(observed.config_maps.values(), plan);
    keep(&observed.account, plan);
    let objects = &observed.workload.objects;
    plan.steps.extend(
        objects
            .services
            .iter()
            .filter_map(pruning::keep)
            .chain(objects.budgets.iter().filter_map(pruning::keep)),
    );
}

pub fn hand_over(observed: &Observed, mut cluster: BrokerCluster, brokers: &[Broker], plan: &mut Plan) {
    let (workload, name) = (&observed.workload, cluster.name_any());
    let (objects, ours) = (&workload.objects, Ref::named::<BrokerCluster>(&name));
    let labels = json!({"metadata": {"labels": names::selector(&name)}});
    let label = |object: Ref| Step::patch(format!("Label {object} as the cluster's"), object, labels.clone());
    // By name: one that the StatefulSet has made again meanwhile is as good.
    plan.steps.extend(plan.pods.iter().map(|pod| label(pod.clone().by_name())));

    // An old owner would take these along, and no object can have two controllers.
    let services = objects.services.iter().map(|it| (Ref::to(it), it.owner_references()));
    for (object, owners) in
        services.chain(objects.budgets.iter().map(|it| (Ref::to(it), it.owner_references())))
    {
        plan.steps.extend(disown(object.clone(), owners));
        plan.steps.push(label(object));
    }
    let secrets = observed.secrets.values().map(|it| (Ref::to(it), it.owner_references()));
    let config_maps = observed.config_maps.values().map(|it| (Ref::to(it), it.owner_references()));
    let account = observed.account.iter().map(|it| (Ref::to(it), it.owner_references()));
    for (object, owners) in secrets.chain(config_maps).chain(account) {
        let operators: Vec<_> = owners
            .iter()
            .filter(|owner| workload.set.owner_references().iter().any(|it| it.uid == owner.uid))
            .cloned()
            .collect();
        plan.steps.extend(disown(object, &operators));
    }

    cluster.annotations_mut().insert(PAUSED.into(), "true".into());
    plan.steps.push(Step::create(format!("Create {ours}, paused"), &cluster));
    plan.steps.extend(brokers.iter().map(|it| Step::create(format!("Create Broker {}", it.name_any()), it)));
    plan.steps.extend([
        Step::patch(
            format!("Unpause {ours}"),
            ours.clone(),
            json!({"metadata": {"annotations": {PAUSED: null}}}),
        ),
        Task::AwaitShadows.step("Wait until the Brokers see their nodes, in shadow mode"),
        workload.orphan(),
        Step::new(
            "Wait until the Brokers have adopted the Pods and claims",
            Action::AwaitCondition { object: ours, condition: "Ready".into() },
        ),
        workload.stays_gone(),
        Step::verify(),
    ]);
}

fn disown(object: Ref, owners: &[OwnerReference]) -> Option<Step> {
    let remove: Vec<_> = owners.iter().map(Ref::of_owner).collect();
    (!remove.is_empty())
        .then(|| Step::own(format!("Take {object} from its old owner"), object, remove, Vec::new()))
}
