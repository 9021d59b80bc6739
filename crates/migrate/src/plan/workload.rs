//! Checks and steps that apply to any StatefulSet and its operator, whichever data store it runs.

use itertools::chain;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::{Resource, ResourceExt};
use quorate_core::{metadata::is_terminating, pods::is_ready};
use serde_json::{Value, json};

use super::helm;
use crate::facts::{Objects, Operator, Workload, saved_owners};
use crate::model::{MIGRATE, Options, Plan, Reason, Ref, Refusal, Step, helm_release};

pub const REPAIR: &str = "Repair the cluster before you migrate it";

/// Starts a plan: runs the checks for any StatefulSet, and saves the original objects.
pub fn begin(workload: &Workload, options: &Options) -> Plan {
    let mut plan = Plan { release: helm_release(workload.set.meta()), ..Plan::default() };
    plan.save(&workload.set);
    check_rollout(workload, &mut plan);
    check_retention(workload, &mut plan);
    check_and_save(&workload.objects, &mut plan);
    plan.refusals.extend(check_operator(&workload.operator, options));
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
        let problem = format!("StatefulSet {name} is being deleted");
        plan.refuse(Reason::MidRollout, problem, "Install it again first");
    } else if wanted == 0 {
        plan.refuse(Reason::Unhealthy, format!("StatefulSet {name} has no replicas"), "Scale it up first");
    } else if status.observed_generation != workload.set.metadata.generation {
        let problem = format!("StatefulSet {name} has a change that is not rolled out yet");
        plan.refuse(Reason::MidRollout, problem, finish);
    } else if usize::try_from(wanted) != Ok(pods.len()) {
        let problem = format!("StatefulSet {name} has {} of {wanted} Pods", pods.len());
        plan.refuse(Reason::MidRollout, problem, finish);
    } else if let Some(pod) = pods.iter().find(is_outdated) {
        let problem = format!("Pod {} does not have the StatefulSet's latest template", pod.name_any());
        let remedy = format!("{finish}. With OnDelete or a partition, restart the rest");
        plan.refuse(Reason::MidRollout, problem, remedy);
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
        let name = workload.set.name_any();
        let remedy =
            format!("Retain them, which restarts nothing: kubectl patch statefulset {name} -p '{patch}'");
        let problem = "The claims would be deleted with the StatefulSet or its Pods";
        plan.refuse(Reason::ClaimsWouldBeDeleted, problem, remedy);
    }
}

/// Recreates the saved StatefulSet, and waits until it has adopted its Pods. By then the Pods must have their old
/// labels and no controller.
pub fn restore(plan: &Plan) -> Vec<Step> {
    let Some(set) = plan.originals_of("StatefulSet").next() else {
        return Vec::new();
    };
    let adopted = plan.pods.iter().map(|pod| {
        let title = format!("Wait until the StatefulSet owns {pod}");
        Step::await_field(title, pod, "/metadata/ownerReferences/0/kind", json!("StatefulSet"))
    });
    // If the StatefulSet was never deleted, `watch` would migrate it again at once.
    let unannotate = set["metadata"]["annotations"].get(MIGRATE).map(|_| {
        let it = Ref::of(set);
        Step::annotate(format!("Remove {MIGRATE} from {it}"), &it, json!({MIGRATE: null})).if_present()
    });
    chain!(unannotate, [Step::restore(set)], adopted).collect()
}

/// Refuses a migration while the old operator might still be running.
pub fn check_operator(operator: &Operator, options: &Options) -> Option<Refusal> {
    let refusal = match operator {
        Operator::None | Operator::Stopped => return None,
        Operator::Running { namespace, name } => Refusal::new(
            Reason::OperatorRunning,
            format!("The old operator, Deployment {namespace}/{name}, is still running"),
            format!(
                "Stop it: kubectl -n {namespace} scale deployment/{name} --replicas=0. If it does \
                 not manage this cluster, name the right one with --controller, or pass \
                 --skip-controller-check"
            ),
        ),
        Operator::NotFound { owner, why } => Refusal::new(
            Reason::OperatorNotFound,
            format!("Cannot tell whether the operator of {owner} has stopped: {why}"),
            "Name its Deployment with --controller NAMESPACE/NAME. If you know that it has stopped, \
             pass --skip-controller-check",
        ),
    };
    (!options.skip_controller_check).then_some(refusal)
}

/// Gives a saved object its old owners back, in place of those in `remove`.
pub fn restore_owners(original: &Value, remove: Vec<Ref>) -> Option<Step> {
    let (object, owners) = (Ref::of(original).by_name(), saved_owners(original));
    let title = format!("Restore the owner of {object}");
    (!owners.is_empty()).then(|| Step::own(title, object, remove, owners).if_present())
}
