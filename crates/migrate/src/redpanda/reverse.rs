//! The way back, from wherever a migration has got to.

use anyhow::{Context, Result};
use k8s_openapi::api::{
    apps::v1::StatefulSet,
    core::v1::{ConfigMap, Pod, Secret, ServiceAccount},
};
use kube::ResourceExt;
use quorate_core::{
    broker::{Broker, names},
    broker_cluster::BrokerCluster,
    names::{PAUSED, REVISION},
};
use quorate_redpanda::NodeId;
use serde_json::{Map, Value, json};

use super::{Baseline, admin, observe::shared_objects, plan::is_named};
use crate::{
    Journal, Plan, Ref, Refusal, Reversal, Site, Step, pruning,
    statefulset::{self, saved_owners},
};

const STAY: &str = "Stay with the BrokerCluster";
const LABELS: [&str; 5] = [
    names::CLUSTER_LABEL,
    names::BROKER_LABEL,
    "app.kubernetes.io/name",
    "app.kubernetes.io/instance",
    "app.kubernetes.io/managed-by",
];
const ANNOTATIONS: [&str; 6] =
    [REVISION, names::ADMIN, names::CONFIG_VERSION, names::NODE_ID, names::CLUSTER_UUID, names::UNFINISHED];

/// How things stand.
#[derive(Clone, Debug)]
pub struct Present {
    pub has_statefulset: bool,
    pub cluster: Option<BrokerCluster>,
    pub brokers: Vec<Broker>,
    /// Those that have the names of the original Pods.
    pub pods: Vec<Pod>,
    /// The members that Redpanda lists, or why it cannot be asked.
    pub members: Result<Vec<NodeId>, String>,
    /// What the StatefulSet needs, its owner included, and is gone.
    pub missing: Vec<Ref>,
}

pub async fn observe(site: &Site, journal: &Journal) -> Result<Present> {
    let (plan, name) = (&journal.plan, journal.subject.name());
    let (mut pods, mut missing) = (Vec::new(), Vec::new());
    for pod in &plan.pods {
        pods.extend(site.get::<Pod>(&pod.name).await?);
    }
    let inputs = plan.originals.iter().map(Ref::of).filter(is_input);
    for input in inputs.chain(plan.originals.iter().flat_map(saved_owners).map(|owner| Ref::of_owner(&owner)))
    {
        if !missing.contains(&input) && site.find(&input).await?.is_none() {
            missing.push(input);
        }
    }
    let members = async {
        let access = Baseline::of(plan)?.old_login.fetch(site).await?;
        let answer = admin::ask(site, pods.first().context("there is no Pod")?, &access).await?;
        anyhow::Ok(answer.members.iter().map(|member| member.node_id).collect())
    };
    Ok(Present {
        members: members.await.map_err(|error| format!("{error:#}")),
        has_statefulset: site.get::<StatefulSet>(name).await?.is_some(),
        cluster: site.get(name).await?,
        brokers: site.list(&names::selector_string(name)).await?,
        pods,
        missing,
    })
}

fn is_input(object: &Ref) -> bool {
    use k8s_openapi::Resource;
    [Secret::KIND, ConfigMap::KIND, ServiceAccount::KIND].contains(&object.kind.as_str())
}

pub fn reversal(plan: &Plan, present: &Present) -> Result<Reversal> {
    let baseline = Baseline::of(plan)?;
    let name = &plan.saved::<StatefulSet>().pop().context("the journal has no StatefulSet")?.name_any();
    let refusals = refusals(&baseline, present);
    if !refusals.is_empty() {
        return Ok(Reversal { refusals, steps: Vec::new() });
    }
    let cluster = Ref::named::<BrokerCluster>(name);
    let ours: Vec<_> = [cluster.clone()]
        .into_iter()
        .chain(plan.pods.iter().map(|pod| Ref::named::<Broker>(&pod.name)))
        .collect();
    // Should the garbage collector get to a Broker first, the Pod still stays.
    let freeze = json!({"metadata": {"annotations": {PAUSED: "true", names::DELETION_POLICY: "orphan"}}});
    let freeze =
        |object: &Ref| Step::patch(format!("Pause {object}"), object.clone(), freeze.clone()).if_present();
    let mut steps: Vec<_> = ours.iter().map(freeze).chain(ours.iter().cloned().map(Step::orphan)).collect();

    // The Services select the old labels again before the Pods lose the new ones.
    let mut originals: Vec<_> = plan.originals.iter().filter(|it| it["kind"] != "StatefulSet").collect();
    originals.sort_by_key(|original| original["kind"] != "Service");
    steps.extend(
        originals.into_iter().flat_map(|original| {
            restore(original, &cluster).into_iter().chain(pruning::undo(plan, original))
        }),
    );
    steps.extend(statefulset::restore(plan));
    let made =
        shared_objects(name).into_iter().filter(|it| !plan.originals.iter().any(|old| is_named(old, it)));
    steps.extend(made.chain(baseline.copies).map(Step::delete));
    steps.push(Step::verify());
    Ok(Reversal { refusals, steps })
}

fn refusals(baseline: &Baseline, present: &Present) -> Vec<Refusal> {
    let mut refusals = Vec::new();
    let mut refuse =
        |reason, problem: String, remedy: &str| refusals.push(Refusal::new(reason, problem, remedy));
    let mut ids: Vec<_> = baseline.nodes.values().copied().collect();
    ids.sort();
    match &present.members {
        Ok(members) if *members != ids => {
            refuse(
                "MembershipChanged",
                format!("The nodes were {}, and are now {}", json!(ids), json!(members)),
                STAY,
            );
        }
        Err(why) if !present.has_statefulset && present.missing.is_empty() => {
            refuse(
                "Unhealthy",
                format!("Cannot tell whether the members have changed: {why}"),
                "Repair the cluster first",
            );
        }
        _ => {}
    }
    let is_scaled = |cluster: &BrokerCluster| {
        usize::from(cluster.spec.replicas) != ids.len() || !cluster.spec.pools.is_empty()
    };
    let is_changed =
        |broker: &Broker| broker.spec.decommission || !baseline.nodes.contains_key(&broker.name_any());
    if present.cluster.as_ref().is_some_and(is_scaled) || present.brokers.iter().any(is_changed) {
        refuse("MembershipChanged", "A broker is being added or removed".into(), STAY);
    }
    let is_due = |broker: &&Broker| broker.status.as_ref().is_some_and(|status| status.needs_grant.is_some());
    if let Some(broker) = present.brokers.iter().find(is_due) {
        refuse(
            "MidRollout",
            format!("{} is about to be restarted", broker.name_any()),
            "Undo the edit that it is for",
        );
    }
    for name in baseline.nodes.keys().filter(|_| !present.has_statefulset) {
        let is_original =
            |pod: &Pod| pod.name_any() == *name && pod.labels().contains_key("controller-revision-hash");
        if !present.pods.iter().any(is_original) {
            refuse(
                "PodsReplaced",
                format!("Pod {name} is no longer the StatefulSet's, which would restart it"),
                STAY,
            );
        }
    }
    for object in &present.missing {
        refuse(
            "SourceGone",
            format!("The StatefulSet needs {object}, which is gone"),
            "Put it back, or stay with the BrokerCluster",
        );
    }
    refusals
}

/// A merge patch that gives these keys of a map their old values, or none.
fn reset<'a>(old: &Value, keys: impl IntoIterator<Item = &'a str>) -> Map<String, Value> {
    keys.into_iter().map(|key| (key.into(), old[key].clone())).collect()
}

/// Undoes what the migration and the controllers may have done to an object, and leaves others' changes.
fn restore(original: &Value, cluster: &Ref) -> Vec<Step> {
    let (object, meta, spec) = (Ref::of(original).by_name(), &original["metadata"], &original["spec"]);
    let selector = |old: &Value| {
        let own = old.as_object().into_iter().flat_map(|old| old.keys()).map(String::as_str);
        reset(old, own.chain([names::CLUSTER_LABEL, "app.kubernetes.io/name"]))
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
    let owners = saved_owners(original);
    let own = (!owners.is_empty()).then(|| {
        Step::own(format!("Give {object} its old owner"), object.clone(), vec![cluster.clone()], owners)
    });
    [Step::patch(format!("Restore {object}"), object, patch)]
        .into_iter()
        .chain(own)
        .map(Step::if_present)
        .collect()
}
