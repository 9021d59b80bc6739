//! Plans the rollback of a Redpanda migration, which may have stopped after any step.

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::{api::apps::v1::StatefulSet, api::core::v1::Pod};
use kube::ResourceExt;
use quorate_core::broker::{Broker, names};
use quorate_core::broker_cluster::BrokerCluster;
use quorate_core::names::{PAUSED, REVISION};
use serde_json::{Map, Value, json};

use crate::facts::redpanda::{Current, is_input, shared_objects};
use crate::model::redpanda::Baseline;
use crate::model::{INSTANCE_LABEL, MANAGED_BY_LABEL, NAME_LABEL, Plan, Reason, Ref, Step};
use crate::plan::{pruning, workload};

const STAY: &str = "Stay with the BrokerCluster";
const LABELS: [&str; 5] =
    [names::CLUSTER_LABEL, names::BROKER_LABEL, NAME_LABEL, INSTANCE_LABEL, MANAGED_BY_LABEL];
const ANNOTATIONS: [&str; 6] =
    [REVISION, names::ADMIN, names::CONFIG_VERSION, names::NODE_ID, names::CLUSTER_UUID, names::UNFINISHED];

pub fn rollback(plan: &Plan, current: &Current) -> Result<Plan> {
    let baseline = plan.baseline::<Baseline>()?;
    let name = &plan.saved::<StatefulSet>().pop().context("the journal has no StatefulSet")?.name_any();
    let mut rollback = Plan::default();
    check(&baseline, current, &mut rollback);
    if !rollback.refusals.is_empty() {
        return Ok(rollback);
    }
    let cluster = Ref::named::<BrokerCluster>(name);
    let mut ours = vec![cluster.clone()];
    ours.extend(plan.pods.iter().map(|pod| Ref::named::<Broker>(&pod.name)));
    // With the `orphan` policy, the Pod survives even if the garbage collector deletes its Broker first.
    let pause = json!({PAUSED: "true", names::DELETION_POLICY: "orphan"});
    let pause = |object: &Ref| Step::annotate(format!("Pause {object}"), object, pause.clone()).if_present();
    let mut steps: Vec<_> = ours.iter().map(pause).chain(ours.iter().cloned().map(Step::orphan)).collect();

    // Restore the Services' selectors before the Pods lose the new labels.
    let mut originals: Vec<_> = plan.originals.iter().filter(|it| it["kind"] != "StatefulSet").collect();
    originals.sort_by_key(|original| original["kind"] != "Service");
    for original in originals {
        steps.push(restore(original));
        steps.extend(workload::restore_owners(original, vec![cluster.clone()]));
        steps.extend(pruning::undo(plan, original));
    }
    steps.extend(workload::restore(plan));
    let created = shared_objects(name).into_iter().filter(|it| !plan.has_saved(it));
    steps.extend(created.chain(baseline.copies).map(Step::delete));
    steps.push(Step::verify());
    Ok(Plan { steps, ..rollback })
}

fn check(baseline: &Baseline, current: &Current, rollback: &mut Plan) {
    let ids: Vec<_> = baseline.nodes.values().copied().sorted().collect();
    match &current.members {
        Ok(members) if *members != ids => {
            let problem = format!("The nodes were {}, and are now {}", json!(ids), json!(members));
            rollback.refuse(Reason::MembershipChanged, problem, STAY);
        }
        Err(why) if !current.has_statefulset && current.missing.is_empty() => {
            let problem = format!("Cannot tell whether the members have changed: {why}");
            rollback.refuse(Reason::Unhealthy, problem, "Repair the cluster first");
        }
        _ => {}
    }
    let is_scaled = |cluster: &BrokerCluster| {
        usize::from(cluster.spec.replicas) != ids.len() || !cluster.spec.pools.is_empty()
    };
    let is_changed =
        |broker: &Broker| broker.spec.decommission || !baseline.nodes.contains_key(&broker.name_any());
    if current.cluster.as_ref().is_some_and(is_scaled) || current.brokers.iter().any(is_changed) {
        rollback.refuse(Reason::MembershipChanged, "A broker is being added or removed", STAY);
    }
    let awaits_restart =
        |broker: &&Broker| broker.status.as_ref().is_some_and(|status| status.needs_grant.is_some());
    if let Some(broker) = current.brokers.iter().find(awaits_restart) {
        let problem = format!("{} is about to be restarted", broker.name_any());
        rollback.refuse(Reason::MidRollout, problem, "Undo the edit that caused the restart");
    }
    for name in baseline.nodes.keys().filter(|_| !current.has_statefulset) {
        let is_original =
            |pod: &Pod| pod.name_any() == *name && pod.labels().contains_key("controller-revision-hash");
        if !current.pods.iter().any(is_original) {
            let problem = format!("Pod {name} was replaced, so the StatefulSet would restart it");
            rollback.refuse(Reason::PodsReplaced, problem, STAY);
        }
    }
    for object in &current.missing {
        let problem = format!("The StatefulSet needs {object}, which is gone");
        rollback.refuse(Reason::SourceGone, problem, "Recreate it, or stay with the BrokerCluster");
    }
}

/// A merge patch that restores these keys of a map, removing those that had no value.
fn reset<'a>(old: &Value, keys: impl IntoIterator<Item = &'a str>) -> Map<String, Value> {
    keys.into_iter().map(|key| (key.into(), old[key].clone())).collect()
}

/// Undoes the changes that the migration and the controllers made to an object. Other changes stay.
fn restore(original: &Value) -> Step {
    let (object, meta, spec) = (Ref::of(original).by_name(), &original["metadata"], &original["spec"]);
    let selector = |old: &Value| {
        let own = old.as_object().into_iter().flat_map(|old| old.keys()).map(String::as_str);
        reset(old, own.chain([names::CLUSTER_LABEL, NAME_LABEL]))
    };
    let labels = if is_input(&object) { Map::new() } else { reset(&meta["labels"], LABELS) };
    let mut patch =
        json!({"metadata": {"labels": labels, "annotations": reset(&meta["annotations"], ANNOTATIONS)}});
    match object.kind.as_str() {
        "Service" => {
            patch["spec"] = json!(reset(spec, ["ports", "publishNotReadyAddresses"]));
            patch["spec"]["selector"] = json!(selector(&spec["selector"]));
        }
        "PodDisruptionBudget" => {
            let old = &spec["selector"];
            patch["spec"] = json!(reset(spec, ["minAvailable", "maxUnavailable"]));
            patch["spec"]["selector"] = json!({"matchLabels": selector(&old["matchLabels"]), "matchExpressions": old["matchExpressions"]});
        }
        _ => {}
    }
    Step::patch(format!("Restore {object}"), object, patch).if_present()
}
