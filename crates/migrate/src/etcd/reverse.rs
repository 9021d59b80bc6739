//! The way back, from wherever a migration has got to.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::{
    api::{
        core::v1::{Pod, Secret, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::core::PartialObjectMeta;
use quorate_core::{EtcdCluster, EtcdMember, metadata::annotation, names};
use quorate_runtime::Kind;
use serde_json::{Value, json};

use super::{
    Baseline, adopt, cozystack,
    services::{self, KIND_LABEL},
};
use crate::{Journal, Ref, Refusal, Reversal, Site, Step, pruning, statefulset};

type Map = BTreeMap<String, String>;
pub const ONWARD: &str =
    "Stay with Quorate, or take a snapshot and restore it into a new installation of the old kind";

/// How things stand now.
#[derive(Clone, Default)]
pub struct Present {
    pub cluster: Option<EtcdCluster>,
    /// Whatever has the names of the originals and of their owners.
    pub objects: Vec<Value>,
    /// The members, budgets, Services and Secrets with the cluster's labels.
    pub labelled: Vec<Ref>,
    /// How etcd differs from the baseline, if it does.
    pub difference: Option<Refusal>,
}

pub async fn observe(site: &Site, journal: &Journal) -> Result<Present> {
    async fn all<K: Kind>(site: &Site, selector: &str) -> Result<Vec<Ref>> {
        Ok(site.list::<PartialObjectMeta<K>>(selector).await?.iter().map(Ref::to).collect())
    }
    let (name, mut objects) = (journal.subject.name(), Vec::new());
    let selector = &names::selector_string(name);
    for original in &journal.plan.originals {
        for object in
            adopt::old_owners(&meta(original), &journal.plan.saved()).into_iter().chain([Ref::of(original)])
        {
            objects.extend(site.find(&object).await?);
        }
    }
    let (members, budgets, services, secrets) = tokio::try_join!(
        all::<EtcdMember>(site, selector),
        all::<PodDisruptionBudget>(site, selector),
        all::<Service>(site, selector),
        all::<Secret>(site, selector),
    )?;
    let difference = super::compare(site, journal).await.unwrap_or_else(|error| {
        Some(Refusal::new(
            "Unhealthy",
            format!("Cannot tell whether membership has changed: {error:#}"),
            "Bring a quorum back first",
        ))
    });
    Ok(Present {
        cluster: site.get(name).await?,
        objects,
        labelled: [members, budgets, services, secrets].concat(),
        difference,
    })
}

fn meta(object: &Value) -> ObjectMeta {
    serde_json::from_value(object["metadata"].clone()).unwrap_or_default()
}

/// The merge patch that turns one map into another.
pub fn replace(from: &Map, to: &Map) -> Value {
    let gone = from.keys().map(|key| (key.clone(), Value::Null));
    Value::Object(gone.chain(to.iter().map(|(key, value)| (key.clone(), json!(value)))).collect())
}

impl Present {
    fn live(&self, object: &Ref) -> Option<&Value> {
        self.objects.iter().find(|live| Ref::of(live).by_name() == object.clone().by_name())
    }

    fn refusals(&self, journal: &Journal, baseline: &Baseline) -> Vec<Refusal> {
        // There may be no old Pod left to ask.
        let mut members =
            self.cluster.iter().flat_map(|cluster| &cluster.status).flat_map(|status| &status.members);
        if let Some(new) =
            members.find(|it| it.id.is_some_and(|id| baseline.members.get(&it.name) != Some(&id)))
        {
            let problem =
                format!("Membership has changed: the old owner does not know the member {}", new.name);
            return vec![Refusal::new("MembershipChanged", problem, ONWARD)];
        }
        let (mut refusals, originals) = (Vec::from_iter(self.difference.clone()), &journal.plan.originals);
        let pods = journal.plan.pods.iter().filter_map(|pod| self.live(pod)).map(meta);
        let is_native = |pod: &ObjectMeta| {
            annotation(pod, names::REVISION).is_some() && annotation(pod, names::ADOPTED).is_none()
        };
        let replaced: Vec<_> = pods.filter(is_native).filter_map(|pod| pod.name).collect();
        if !replaced.is_empty() {
            let problem = format!(
                "Quorate has made these Pods anew, and the old owner would restart them: {}",
                replaced.join(", ")
            );
            // They may have other TLS settings than the journal knows, and so seem to be down.
            refusals.retain(|refusal| refusal.reason != "Unhealthy");
            refusals.push(Refusal::new("PodsReplaced", problem, ONWARD));
        }
        // Whether clients use TLS, and whether plain HTTP is served beside it.
        let client_port = |cluster: &EtcdCluster| cluster.client_tls().map(|tls| tls.allow_plaintext);
        let adopted = journal.plan.manifests.first().and_then(|it| serde_json::from_value(it.clone()).ok());
        let ports = self.cluster.as_ref().zip(adopted.as_ref());
        if refusals.is_empty() && ports.is_some_and(|(now, adopted)| client_port(now) != client_port(adopted))
        {
            refusals.push(Refusal::new(
                "MidRollout",
                "spec.tls.client has been changed, and the old owner's Pods would not serve clients that way",
                "Set it back as `status -o yaml` prints it, or stay with Quorate",
            ));
        }
        let is_changing = |cluster: &EtcdCluster| {
            let status = cluster.status.clone().unwrap_or_default();
            status.disruption.is_some() || usize::from(cluster.spec.replicas) != journal.plan.pods.len()
        };
        if refusals.is_empty() && self.cluster.as_ref().is_some_and(is_changing) {
            let problem = "Quorate is restarting, adding or removing a member";
            let remedy = match journal.plan.restarts_pods {
                true => ONWARD,
                false => "Undo the edit of the EtcdCluster, or stay with Quorate",
            };
            refusals.push(Refusal::new("MidRollout", problem, remedy));
        }
        let is_restored =
            |object: &Ref| originals.iter().any(|it| Ref::of(it) == *object && object.kind == "EtcdMember");
        let owners =
            originals.iter().flat_map(|original| adopt::old_owners(&meta(original), &journal.plan.saved()));
        let needed =
            originals.iter().map(Ref::of).filter(|it| ["Secret", "ConfigMap"].contains(&it.kind.as_str()));
        if let Some(gone) =
            owners.chain(needed).find(|object| !is_restored(object) && self.live(object).is_none())
        {
            let problem = format!("{gone} ({}) of the old installation has been deleted", gone.api_version);
            refusals.push(Refusal::new(
                "SourceGone",
                problem,
                "Create it again, with the old operator stopped, or stay with Quorate",
            ));
        }
        refusals
    }
}

pub fn plan(journal: &Journal, present: &Present) -> Result<Reversal> {
    let (plan, name) = (&journal.plan, journal.subject.name());
    let (ours, baseline) = (Ref::named::<EtcdCluster>(name), Baseline::of(journal)?);
    let annotate = |title: String, object: &Ref, annotations| {
        Step::patch(title, object.clone(), json!({"metadata": {"annotations": annotations}})).if_present()
    };
    let mut steps = vec![annotate(
        format!("Pause {ours}"),
        &ours,
        json!({names::PAUSED: "true", names::ADOPTING: "true"}),
    )];
    // Before the cluster, whose pause is what keeps the member controller from labelling the Pods again.
    for member in present.labelled.iter().filter(|object| object.kind == "EtcdMember") {
        steps.push(annotate(
            format!("Release {member} from the guard"),
            member,
            json!({names::ALLOW_DELETION: "true"}),
        ));
        steps.push(Step::delete(member.clone()));
    }
    steps.push(Step::orphan(ours.clone()));
    let was_there =
        |object: &Ref| plan.originals.iter().any(|it| Ref::of(it).by_name() == object.clone().by_name());
    let made = present
        .labelled
        .iter()
        .filter(|it| it.kind == "PodDisruptionBudget" || (it.kind != "EtcdMember" && !was_there(it)));
    steps.extend(made.cloned().map(Step::delete));
    steps.extend(baseline.copies.iter().map(|copy| Step::delete(Ref::named::<Secret>(&copy.name))));

    // Each selector is changed while the Pods have the labels for both its old form and its new.
    let (pods, services) = (plan.saved::<Pod>(), plan.saved::<Service>());
    let live_selector = |service: &Service| -> Map {
        let live = present.live(&Ref::to(service)).and_then(|live| serde_json::from_value(live.clone()).ok());
        live.as_ref().map(services::selector).unwrap_or_default()
    };
    let renamed: Vec<_> = pods
        .iter()
        .filter_map(|pod| Some((Ref::to(pod), pod.metadata.labels.as_ref()?.get(KIND_LABEL)?)))
        .filter(|(_, old)| *old != "etcd")
        .collect();
    for service in services.iter().filter(|service| {
        !renamed.is_empty() && live_selector(service).get(KIND_LABEL).is_some_and(|it| it == "etcd")
    }) {
        let (it, patch) = (Ref::to(service).by_name(), json!({"spec": {"selector": {KIND_LABEL: null}}}));
        steps.push(Step::patch(format!("Have {it} select the Pods whatever their name label"), it, patch));
    }
    for original in plan.originals.iter().filter(|it| it["kind"] == "EtcdMember") {
        steps.extend(cozystack::restore(original));
    }
    for original in &plan.originals {
        steps.extend(present.live(&Ref::of(original)).and_then(|live| relabel(original, live, false)));
    }
    for service in &services {
        let (it, ports) = (Ref::to(service).by_name(), service.spec.as_ref().map(|spec| &spec.ports));
        let patch = json!({"spec": {"selector": replace(&live_selector(service), &services::selector(service)), "ports": ports,
            "publishNotReadyAddresses": service.spec.as_ref().and_then(|spec| spec.publish_not_ready_addresses)}});
        steps.push(Step::patch(format!("Give {it} its old selector and ports"), it, patch).if_present());
    }
    for original in plan.originals.iter().filter(|it| {
        !["EtcdMember", "StatefulSet", "PodDisruptionBudget"].contains(&Ref::of(it).kind.as_str())
    }) {
        let it = Ref::of(original).by_name();
        let owners = statefulset::saved_owners(original);
        if !owners.is_empty() {
            steps.push(
                Step::own(format!("Give {it} back to its old owner"), it.clone(), Vec::new(), owners)
                    .if_present(),
            );
        }
        steps.extend(pruning::undo(plan, original));
    }
    steps.extend(statefulset::restore(plan));
    steps.extend(plan.originals.iter().filter(|it| it["kind"] == "PodDisruptionBudget").map(Step::restore));
    for original in &plan.originals {
        steps.extend(present.live(&Ref::of(original)).and_then(|live| relabel(original, live, true)));
    }
    steps.push(Step::verify());
    Ok(Reversal { refusals: present.refusals(journal, &baseline), steps })
}

/// Gives an object the labels that it had; and then, with `strip`, takes off those that it was given.
fn relabel(original: &Value, live: &Value, strip: bool) -> Option<Step> {
    let (it, old, live) = (Ref::of(original).by_name(), meta(original), meta(live));
    if !["Pod", "PersistentVolumeClaim", "Service"].contains(&it.kind.as_str()) {
        return None;
    }
    let changes = |old: &Option<Map>, now: &Option<Map>, listed: &str| -> BTreeMap<String, Option<String>> {
        let added: Vec<_> = annotation(&live, listed).unwrap_or("").split(',').collect();
        let stamped = [KIND_LABEL, "app.kubernetes.io/instance", "app.kubernetes.io/managed-by"];
        let is_ours =
            |key: &str| key.starts_with("quorate.io/") || stamped.contains(&key) || added.contains(&key);
        let was = |key: &String| old.as_ref().and_then(|old| old.get(key)).cloned();
        let is_changed = |key: &String| was(key).as_ref() != now.as_ref().and_then(|now| now.get(key));
        let keys = now.iter().chain(old).flatten().filter(|(key, _)| is_ours(key) && is_changed(key));
        keys.map(|(key, _)| (key.clone(), was(key))).filter(|(_, was)| was.is_none() == strip).collect()
    };
    let labels = changes(&old.labels, &live.labels, "quorate.io/added-labels");
    let annotations = changes(&old.annotations, &live.annotations, "quorate.io/added-annotations");
    let title =
        if strip { format!("Take Quorate's marks off {it}") } else { format!("Give {it} its old labels") };
    let patch = json!({"metadata": {"labels": labels, "annotations": annotations}});
    (!labels.is_empty() || !annotations.is_empty()).then(|| Step::patch(title, it, patch).if_present())
}
