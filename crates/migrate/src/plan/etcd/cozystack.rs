//! Checks and steps for the clusters of cozystack's `v1alpha2` operator.

use serde_json::{Value, json};

use crate::model::{Action, Options, Plan, Reason, Ref, Step, is_deleted};
use crate::{facts::etcd::Cozystack, plan::workload};

/// When this finalizer runs, it removes the member from etcd.
const FINALIZER: &str = "etcd-operator.cozystack.io/member-cleanup";

/// Starts a plan, as [`workload::begin`] does for a StatefulSet.
pub fn begin(cozystack: &Cozystack, options: &Options) -> Plan {
    let mut plan = Plan::default();
    let wanted = cozystack.cluster["spec"]["replicas"].as_u64().unwrap_or(3);
    let (members, pods) = (cozystack.members.len(), cozystack.objects.pods.len());

    if pods == 0 {
        plan.refuse(Reason::Unhealthy, "The cluster has no Pods", "Scale it up with the old operator first");
    } else if cozystack.members.iter().chain([&cozystack.cluster]).any(is_deleted)
        || [members as u64, wanted] != [pods as u64; 2]
    {
        let problem =
            format!("The cluster is changing: it wants {wanted} members, and has {members} with {pods} Pods");
        plan.refuse(Reason::MidRollout, problem, "Let the old operator finish, then stop it");
    }
    cozystack.members.iter().for_each(|member| plan.save(member));
    workload::check_and_save(&cozystack.objects, &mut plan);
    plan.refusals.extend(workload::check_operator(&cozystack.operator, options));
    plan
}

/// Deletes cozystack's members. If they stayed, a restarted operator would add their finalizers again.
pub fn release(cozystack: &Cozystack) -> Vec<Step> {
    let steps = |member: &Value| {
        let finalizers = member["metadata"]["finalizers"].as_array().into_iter().flatten();
        let kept: Vec<_> = finalizers.filter(|it| *it != FINALIZER).collect();
        let member = Ref::of(member);
        let title = format!("Remove the finalizer of cozystack's {member}, which would remove it from etcd");
        let delete = Step { title: format!("Delete cozystack's {member}"), ..Step::orphan(member.clone()) };
        [Step::patch(title, member, json!({"metadata": {"finalizers": kept}})), delete]
    };
    cozystack.members.iter().flat_map(steps).collect()
}

/// Restores a saved member, including its status.
pub fn restore(member: &Value) -> Vec<Step> {
    let object = Ref::of(member).by_name();
    let finalizers = json!({"metadata": {"finalizers": member["metadata"]["finalizers"]}});
    let status = Action::PatchStatus { object: object.clone(), patch: member["status"].clone() };
    let status =
        member["status"].is_object().then(|| Step::new(format!("Restore the status of {object}"), status));
    let finalizers = Step::patch(format!("Restore the finalizers of {object}"), object, finalizers);
    [Step::restore(member), finalizers].into_iter().chain(status).collect()
}
