//! Checks and steps that apply to any StatefulSet, whichever data store it runs.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{Resource, ResourceExt};
use quorate_core::{metadata::is_terminating, pods::is_ready};
use serde_json::json;

use super::{helm, operator};
use crate::{
    facts::{Objects, Workload},
    model::{Action, MIGRATE, Options, Plan, Reason, Ref, Step, helm_release},
};

pub const REPAIR: &str = "Repair the cluster before you migrate it";

/// Starts a plan: runs the checks for any StatefulSet, and saves the original objects.
pub fn begin(workload: &Workload, options: &Options) -> Plan {
    let mut plan = Plan { release: helm_release(workload.set.meta()), ..Plan::default() };
    plan.save(&workload.set);
    check_rollout(workload, &mut plan);
    check_retention(workload, &mut plan);
    check_and_save(&workload.objects, &mut plan);
    plan.refusals.extend(operator::check(&workload.operator, options));
    plan.notes.extend(helm::advice(&workload.set));
    plan
}

/// Refuses Pods that are not ready, and saves every object.
pub fn check_and_save(objects: &Objects, plan: &mut Plan) {
    for pod in objects.pods.iter().filter(|pod| !is_ready(pod) || is_terminating(pod.meta())) {
        let problem = format!("Pod {} is not ready", pod.name_any());
        plan.refuse(Reason::Unhealthy, problem, REPAIR);
    }
    plan.pods = objects.pods.iter().map(Ref::to).collect();
    objects.pods.iter().for_each(|pod| plan.save(pod));
    objects.claims.iter().for_each(|claim| plan.save(claim));
    objects.services.iter().for_each(|service| plan.save(service));
    objects.budgets.iter().for_each(|budget| plan.save(budget));
}

fn check_rollout(workload: &Workload, plan: &mut Plan) {
    let (name, pods) = (workload.set.name_any(), &workload.objects.pods);
    let wanted = workload.set.spec.as_ref().and_then(|spec| spec.replicas).unwrap_or(1);
    let status = workload.set.status.clone().unwrap_or_default();
    let is_outdated =
        |pod: &&Pod| pod.labels().get("controller-revision-hash") != status.update_revision.as_ref();
    let finish = format!("Let it finish: kubectl rollout status statefulset/{name}");
    if is_terminating(workload.set.meta()) {
        plan.refuse(
            Reason::MidRollout,
            format!("StatefulSet {name} is being deleted"),
            "Install it again first",
        );
    } else if wanted == 0 {
        plan.refuse(Reason::Unhealthy, format!("StatefulSet {name} has no replicas"), "Scale it up first");
    } else if status.observed_generation != workload.set.metadata.generation {
        plan.refuse(
            Reason::MidRollout,
            format!("StatefulSet {name} has a change that is not rolled out yet"),
            finish,
        );
    } else if usize::try_from(wanted) != Ok(pods.len()) {
        plan.refuse(
            Reason::MidRollout,
            format!("StatefulSet {name} has {} of {wanted} Pods", pods.len()),
            finish,
        );
    } else if let Some(pod) = pods.iter().find(is_outdated) {
        let problem = format!("Pod {} does not have the StatefulSet's latest template", pod.name_any());
        plan.refuse(
            Reason::MidRollout,
            problem,
            format!("{finish}. With OnDelete or a partition, restart the rest"),
        );
    }
}

fn check_retention(workload: &Workload, plan: &mut Plan) {
    let policy =
        workload.set.spec.as_ref().and_then(|spec| spec.persistent_volume_claim_retention_policy.as_ref());
    let deletes = policy.is_some_and(|policy| policy.when_deleted.as_deref() == Some("Delete"));
    let is_owned = |claim: &PersistentVolumeClaim| {
        claim.owner_references().iter().any(|owner| ["StatefulSet", "Pod"].contains(&owner.kind.as_str()))
    };
    if deletes || workload.objects.claims.iter().any(is_owned) {
        let patch = r#"{"spec":{"persistentVolumeClaimRetentionPolicy":{"whenDeleted":"Retain","whenScaled":"Retain"}}}"#;
        plan.refuse(
            Reason::ClaimsWouldBeDeleted,
            "The claims would be deleted with the StatefulSet or its Pods",
            format!(
                "Retain them, which restarts nothing: kubectl patch statefulset {} -p '{patch}'",
                workload.set.name_any()
            ),
        );
    }
}

/// Recreates the saved StatefulSet, and waits until it has adopted its Pods. By then the Pods must have their old
/// labels and no controller.
pub fn restore(plan: &Plan) -> Vec<Step> {
    let Some(set) = plan.originals.iter().find(|object| object["kind"] == "StatefulSet") else {
        return Vec::new();
    };
    let adopted = plan.pods.iter().map(|pod| {
        let (pointer, value) = ("/metadata/ownerReferences/0/kind".into(), json!("StatefulSet"));
        Step::new(
            format!("Wait until the StatefulSet owns {pod}"),
            Action::AwaitField { object: pod.clone(), pointer, value },
        )
    });
    // If the StatefulSet was never deleted, `watch` would migrate it again at once.
    let unannotate = set["metadata"]["annotations"].get(MIGRATE).map(|_| {
        let it = Ref::of(set);
        Step::annotate(format!("Remove {MIGRATE} from {it}"), &it, json!({MIGRATE: null})).if_present()
    });
    unannotate.into_iter().chain([Step::restore(set)]).chain(adopted).collect()
}
