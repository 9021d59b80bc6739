//! Plans the rollback of an etcd migration, which may have stopped after any step.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Pod, Secret, Service};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use quorate_core::{EtcdCluster, metadata::annotation, names};
use serde_json::{Value, json};

use super::{cozystack, services};
use crate::facts::etcd::{Current, Membership, old_name_label, old_owners};
use crate::model::{Journal, NAME_LABEL, Plan, Reason, Ref, Step, etcd::Baseline, metadata_of};
use crate::plan::{pruning, workload};
use crate::{facts::service_selector, model};

type Map = BTreeMap<String, String>;

const STAY_OR_RESTORE: &str =
    "Stay with Quorate, or take a snapshot and restore it into a new installation of the old kind";

pub fn rollback(journal: &Journal, current: &Current) -> Result<Plan> {
    let (plan, name) = (&journal.plan, journal.subject.name());
    let (ours, baseline) = (Ref::named::<EtcdCluster>(name), plan.baseline::<Baseline>()?);
    let pause = json!({names::PAUSED: "true", names::ADOPTING: "true"});
    let mut steps = vec![Step::annotate(format!("Pause {ours}"), &ours, pause).if_present()];
    // Members go first, because the cluster's pause is what stops them from relabelling the Pods.
    for member in current.labelled.iter().filter(|object| object.kind == "EtcdMember") {
        let allow = json!({names::ALLOW_DELETION: "true"});
        steps.push(Step::annotate(format!("Allow the deletion of {member}"), member, allow).if_present());
        steps.push(Step::delete(member.clone()));
    }
    steps.push(Step::orphan(ours.clone()));

    let is_created =
        |it: &&Ref| it.kind == "PodDisruptionBudget" || (it.kind != "EtcdMember" && !plan.has_saved(it));
    steps.extend(current.labelled.iter().filter(is_created).cloned().map(Step::delete));
    steps.extend(baseline.copies.iter().map(|copy| Step::delete(Ref::named::<Secret>(&copy.name))));

    // Change each selector only while the Pods match both the old and the new one.
    let (pods, services) = (plan.saved::<Pod>(), plan.saved::<Service>());
    let live_selector = |service: &Service| -> Map {
        let live = current.live(&Ref::to(service)).and_then(|live| serde_json::from_value(live.clone()).ok());
        live.as_ref().map(service_selector).unwrap_or_default()
    };
    let is_renamed = pods.iter().any(|pod| old_name_label(pod).is_some());
    let has_new_name =
        |service: &&Service| live_selector(service).get(NAME_LABEL).is_some_and(|it| it == "etcd");
    for service in services.iter().filter(|service| is_renamed && has_new_name(service)) {
        let (it, patch) = (Ref::to(service).by_name(), json!({"spec": {"selector": {NAME_LABEL: null}}}));
        steps.push(Step::patch(format!("Remove the name label from the selector of {it}"), it, patch));
    }
    steps.extend(plan.originals_of("EtcdMember").flat_map(cozystack::restore));
    let relabel_all =
        |strip| plan.originals.iter().filter_map(move |it| relabel(it, current.live(&Ref::of(it))?, strip));
    steps.extend(relabel_all(false));
    for service in &services {
        let (it, ports) = (Ref::to(service).by_name(), service.spec.as_ref().map(|spec| &spec.ports));
        let selector = services::selector_patch(&live_selector(service), &service_selector(service));
        let unready = service.spec.as_ref().and_then(|spec| spec.publish_not_ready_addresses);
        let patch =
            json!({"spec": {"selector": selector, "ports": ports, "publishNotReadyAddresses": unready}});
        steps.push(Step::patch(format!("Restore the selector and ports of {it}"), it, patch).if_present());
    }
    let recreated = ["EtcdMember", "StatefulSet", "PodDisruptionBudget"];
    for original in plan.originals.iter().filter(|it| !recreated.iter().any(|kind| it["kind"] == *kind)) {
        steps.extend(workload::restore_owners(original, Vec::new()));
        steps.extend(pruning::undo(plan, original));
    }
    steps.extend(workload::restore(plan));
    steps.extend(plan.originals_of("PodDisruptionBudget").map(Step::restore));
    steps.extend(relabel_all(true).chain([Step::verify()]));
    let mut rollback = Plan { steps, ..Plan::default() };
    check(current, journal, &baseline, &mut rollback);
    Ok(rollback)
}

fn check(current: &Current, journal: &Journal, baseline: &Baseline, rollback: &mut Plan) {
    // Check status first, because there may be no original Pod left to probe.
    let mut members =
        current.cluster.iter().flat_map(|cluster| &cluster.status).flat_map(|status| &status.members);
    if let Some(new) = members.find(|it| it.id.is_some_and(|id| baseline.members.get(&it.name) != Some(&id)))
    {
        let problem = format!("Membership has changed: the old owner does not know the member {}", new.name);
        return rollback.refuse(Reason::MembershipChanged, problem, STAY_OR_RESTORE);
    }
    let originals = &journal.plan.originals;
    let pods = journal.plan.pods.iter().filter_map(|pod| current.live(pod)).map(metadata_of);
    let is_native = |pod: &ObjectMeta| {
        annotation(pod, names::REVISION).is_some() && annotation(pod, names::ADOPTED).is_none()
    };
    let replaced = pods.filter(is_native).filter_map(|pod| pod.name).join(", ");
    match &current.membership {
        Membership::Changed(problem) => rollback.refuse(Reason::MembershipChanged, problem, STAY_OR_RESTORE),
        Membership::Unknown(why) if replaced.is_empty() => {
            let problem = format!("Cannot tell whether membership has changed: {why}");
            rollback.refuse(Reason::Unhealthy, problem, "Restore quorum first");
        }
        // Replaced Pods may use TLS settings that the journal does not have, and so only look unreachable.
        Membership::Unknown(_) | Membership::Unchanged => {}
    }
    if !replaced.is_empty() {
        let problem =
            format!("Quorate has recreated these Pods, so the old owner would restart them: {replaced}");

        rollback.refuse(Reason::PodsReplaced, problem, STAY_OR_RESTORE);
    }
    // Whether clients use TLS, and whether plain HTTP is served too.
    let client_port = |cluster: &EtcdCluster| cluster.client_tls().map(|tls| tls.allow_plaintext);
    let adopted = journal.plan.manifests.first().and_then(|it| serde_json::from_value(it.clone()).ok());
    let ports = current.cluster.as_ref().zip(adopted.as_ref());
    if rollback.refusals.is_empty()
        && ports.is_some_and(|(now, adopted)| client_port(now) != client_port(adopted))
    {
        let problem =
            "spec.tls.client has been changed, and the old owner's Pods would not serve clients that way";
        let remedy = "Change it back to what `status -o yaml` prints, or stay with Quorate";
        rollback.refuse(Reason::MidRollout, problem, remedy);
    }
    let is_changing = |cluster: &EtcdCluster| {
        let status = cluster.status.clone().unwrap_or_default();
        status.disruption.is_some() || usize::from(cluster.spec.replicas) != journal.plan.pods.len()
    };
    if rollback.refusals.is_empty() && current.cluster.as_ref().is_some_and(is_changing) {
        let problem = "Quorate is restarting, adding or removing a member";
        let remedy = match journal.plan.restarts_pods {
            true => STAY_OR_RESTORE,
            false => "Undo the edit of the EtcdCluster, or stay with Quorate",
        };
        rollback.refuse(Reason::MidRollout, problem, remedy);
    }
    let is_restored = |object: &Ref| journal.plan.originals_of("EtcdMember").any(|it| Ref::of(it) == *object);
    let owners =
        originals.iter().flat_map(|original| old_owners(&metadata_of(original), &journal.plan.saved()));
    let needed =
        originals.iter().map(Ref::of).filter(|it| ["Secret", "ConfigMap"].contains(&it.kind.as_str()));
    if let Some(gone) =
        owners.chain(needed).find(|object| !is_restored(object) && current.live(object).is_none())
    {
        let problem = format!("{gone} ({}) of the old installation has been deleted", gone.api_version);
        let remedy = "Recreate it while the old operator is stopped, or stay with Quorate";
        rollback.refuse(Reason::SourceGone, problem, remedy);
    }
}

/// Restores an object's original labels and annotations. With `strip`, removes the ones that Quorate added instead.
fn relabel(original: &Value, live: &Value, strip: bool) -> Option<Step> {
    let (it, old, live) = (Ref::of(original).by_name(), metadata_of(original), metadata_of(live));
    if !["Pod", "PersistentVolumeClaim", "Service"].contains(&it.kind.as_str()) {
        return None;
    }
    let changes = |old: &Option<Map>, now: &Option<Map>, listed: &str| -> BTreeMap<String, Option<String>> {
        let added: Vec<_> = annotation(&live, listed).unwrap_or("").split(',').collect();
        let stamped = [NAME_LABEL, model::INSTANCE_LABEL, model::MANAGED_BY_LABEL, names::SAFE_TO_EVICT];
        let is_ours =
            |key: &str| key.starts_with("quorate.io/") || stamped.contains(&key) || added.contains(&key);
        let was = |key: &String| old.as_ref().and_then(|old| old.get(key)).cloned();
        let is_changed = |key: &String| was(key).as_ref() != now.as_ref().and_then(|now| now.get(key));
        let keys = now.iter().chain(old).flatten().filter(|(key, _)| is_ours(key) && is_changed(key));
        keys.map(|(key, _)| (key.clone(), was(key))).filter(|(_, was)| was.is_none() == strip).collect()
    };
    let labels = changes(&old.labels, &live.labels, "quorate.io/added-labels");
    let annotations = changes(&old.annotations, &live.annotations, "quorate.io/added-annotations");
    let title = if strip {
        format!("Remove Quorate's labels and annotations from {it}")
    } else {
        format!("Restore the labels of {it}")
    };
    let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
    (!labels.is_empty() || !annotations.is_empty()).then(|| Step::patch(title, it, patch).if_present())
}
