//! The steps that hand a cluster over. Their order keeps every Pod in its Services throughout.

use std::collections::BTreeMap;

use anyhow::{Context, Result, anyhow};
use k8s_openapi::{
    api::apps::v1::StatefulSet,
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::ResourceExt;
use quorate_core::{
    EtcdCluster, EtcdMember, EtcdMemberSpec, Identity, PodTemplate, Reason, Record, metadata::Stamp, names,
    template,
};
use serde_json::{Value, json};

use super::{
    members::Member,
    observe::{Form, Observed},
    security::Security,
    services::{self, KIND_LABEL, Services},
    tasks::Task,
};
use crate::{Action, Options, Plan, Ref, Step, pruning};

/// The revision of a Pod that is to be rolled. No template has it.
const OUT_OF_DATE: &str = "adopted";

struct Handover<'a> {
    seen: &'a Observed,
    members: &'a [Member<'a>],
    cluster: EtcdCluster,
    owner: OwnerReference,
    template: PodTemplate,
    records: Vec<Record>,
    /// The source's, if it has one.
    sets: Vec<StatefulSet>,
}

pub fn steps(
    seen: &Observed,
    members: &[Member],
    services: &Services,
    security: &Security,
    manifest: &Value,
    options: &Options,
    plan: &mut Plan,
) -> Result<()> {
    let first = members.first().context("there are no members")?;
    let cluster: EtcdCluster = serde_json::from_value(manifest.clone())?;
    // With these defaults stored, every release of the controller resolves the spec to this same template.
    let defaults = template::defaults();
    let mut template = template::resolve(&seen.name, &cluster.spec, &defaults, Some(first.version))
        .map_err(|why| anyhow!(why))?;
    template.tls = security.pod_tls.clone();
    let token = format!("adopted-{}", first.cluster);
    let record = |member: &Member| {
        let identity = Identity {
            cluster_token: token.clone(),
            incarnation: 1,
            cluster_id: Some(member.cluster),
            member_id: Some(member.id),
        };
        let mut layout = member.layout.clone();
        layout.domain.clone_from(&security.domain);
        layout.peer_tls_secret = security.has_peer_secret.then(|| names::checked_secret(&seen.name, "peer"));
        Record::new(&layout.pod_name, &identity, &layout)
    };
    let ours = Ref::named::<EtcdCluster>(&seen.name);
    let owner = OwnerReference { block_owner_deletion: Some(true), ..ours.as_controller() };
    let handover = Handover {
        seen,
        members,
        cluster,
        owner,
        template,
        records: members.iter().map(record).collect(),
        sets: plan.saved(),
    };

    // A follower is spared the leader's work.
    let source =
        members.iter().min_by_key(|member| member.answer.status.leader == Some(member.id)).unwrap_or(first);
    let mut steps = Vec::from_iter(
        (!options.skip_backup).then(|| Task::Snapshot { pod: source.layout.pod_name.clone() }.step()),
    );
    steps.extend(security.copies.iter().map(|copy| Task::Copy(copy.clone()).step()));
    let status = json!({
        "clusterID": first.cluster, "clusterToken": token, "incarnation": 1, "version": first.version,
        "nextSerial": handover.next_serial(), "defaults": defaults,
    });
    let (pointer, value) = ("/status/conditions/0/reason".into(), json!(Reason::Adopting.to_string()));
    steps.extend([
        Step::create(format!("Create {ours}, paused"), &handover.paused(manifest, services)),
        Step::new("Give it the cluster's ID", Action::PatchStatus { object: ours.clone(), patch: status }),
        Step::new(
            "Wait for the cluster controller to see it",
            Action::AwaitField { object: ours.clone(), pointer, value },
        ),
    ]);
    steps.extend(handover.mark(plan.restarts_pods));
    steps.extend(handover.records.iter().map(|record| handover.member(record)));
    steps.extend(handover.keep_needed(plan));
    let (services_kept, services_adapted) = handover.services(services);
    steps.extend(services_kept);
    match &seen.form {
        Form::Set(workload) => steps.push(workload.orphan()),
        Form::Bare(cozystack) => steps.extend(cozystack.release()),
    }
    // Only now can no Pod be made that lacks the labels for the new selectors. But nothing remakes what is lost
    // either, until the cluster is unpaused, so a loss must not stop the run.
    steps.extend(services_adapted.into_iter().chain(handover.take_pods()).map(Step::if_present));
    match &seen.form {
        Form::Set(workload) => steps.push(workload.stays_gone()),
        Form::Bare(cozystack) => steps.extend(cozystack.members.iter().map(Ref::of).map(Step::stays_gone)),
    }
    let budgets = seen.objects().budgets.iter().filter(|budget| services::is_own(seen, budget));
    steps.extend(budgets.map(|it| Step {
        title: format!("Delete {}, for Quorate's own", Ref::to(it)),
        ..Step::orphan(Ref::to(it))
    }));
    let unpause = json!({"metadata": {"annotations": {names::PAUSED: null, names::ADOPTING: null}}});
    steps.extend([
        Step::patch(format!("Unpause {ours}"), ours.clone(), unpause),
        Step::new(
            if plan.restarts_pods {
                "Wait until it has restarted each Pod, and is Ready"
            } else {
                "Wait until it is Ready"
            },
            Action::AwaitCondition { object: ours, condition: "Ready".into() },
        ),
        Step::verify(),
    ]);
    plan.steps = steps;
    Ok(())
}

fn patch(meta: &ObjectMeta) -> Value {
    let or_empty = |map: &Option<BTreeMap<String, String>>| map.clone().unwrap_or_default();
    json!({"metadata": {"labels": or_empty(&meta.labels), "annotations": or_empty(&meta.annotations)}})
}

/// An object's owners that go with the old installation: another operator's kinds, and whatever owned the StatefulSet.
pub fn old_owners(meta: &ObjectMeta, sets: &[StatefulSet]) -> Vec<Ref> {
    let is_old = |owner: &&OwnerReference| {
        ["EtcdCluster", "EtcdMember"].contains(&owner.kind.as_str())
            || sets.iter().flat_map(ResourceExt::owner_references).any(|it| it.uid == owner.uid)
    };
    meta.owner_references.iter().flatten().filter(is_old).map(Ref::of_owner).collect()
}

impl Handover<'_> {
    fn stamp(&self, member: Option<&str>) -> ObjectMeta {
        let stamp = Stamp {
            cluster: &self.seen.name,
            member,
            owner: None,
            additional: &self.cluster.spec.additional_metadata,
        };
        stamp.on_new(&self.seen.namespace, member.unwrap_or_default())
    }

    /// Past the claims that a scaled-down StatefulSet has left, which a new member must not take for its own.
    fn next_serial(&self) -> u32 {
        let claims =
            self.seen.neighbours.iter().flatten().filter_map(|object| object.name.strip_prefix("data-"));
        let used = claims.chain(self.records.iter().map(|record| record.member.as_str()));
        used.filter_map(|name| names::serial(&self.seen.name, name))
            .map(|serial| serial.saturating_add(1))
            .max()
            .unwrap_or(0)
    }

    fn paused(&self, manifest: &Value, services: &Services) -> Value {
        let mut cluster = manifest.clone();
        cluster["metadata"]["annotations"] = json!({names::PAUSED: "true", names::ADOPTING: "true"});
        let client =
            self.seen.objects().services.iter().find(|service| service.name_any() == services.client);
        if let Some(address) = client.and_then(|service| service.spec.as_ref()?.cluster_ip.as_ref()) {
            cluster["metadata"]["annotations"][names::CLIENT_ADDRESS] = json!(address);
        }
        cluster
    }

    fn free(&self, it: &Ref, meta: &ObjectMeta) -> Option<Step> {
        let owners = old_owners(meta, &self.sets);
        (!owners.is_empty())
            .then(|| Step::own(format!("Free {it} from its old owner"), it.clone(), owners, Vec::new()))
    }

    /// Only adds to the Pods, so whatever selects them now goes on doing so.
    fn mark(&self, is_out_of_date: bool) -> Vec<Step> {
        let (revision, role) = match is_out_of_date {
            true => (OUT_OF_DATE.into(), "a voter that is to be restarted"),
            false => (self.template.revision(), "a current voter"),
        };
        let steps = |(member, record): (&Member, &Record)| {
            let (pod, claim) = (Ref::to(member.inside.pod), Ref::to(member.claim));
            let mut on_claim = self.stamp(Some(&record.member));
            let mut versioned = record.clone();
            (versioned.version, versioned.quota) = (Some(member.version), self.template.quota());
            versioned.write(&mut on_claim);
            on_claim.annotations.get_or_insert_default().extend(pruning::missing(&member.claim.metadata));
            let mut on_claim = patch(&on_claim);
            on_claim["metadata"]["labels"][pruning::INSTANCE_LABEL] = Value::Null;

            let mut on_pod = self.stamp(Some(&record.member));
            record.write(&mut on_pod);
            self.template.tls.clone().write(&mut on_pod);
            let labels = on_pod.labels.get_or_insert_default();
            labels.insert(names::VOTER_LABEL.into(), "true".into());
            labels.retain(|key, _| !member.inside.pod.labels().contains_key(key));
            on_pod.annotations.get_or_insert_default().extend([
                (names::ADOPTED.into(), member.inside.container.name.clone()),
                (names::REVISION.into(), revision.clone()),
                (names::INITIAL_CLUSTER.into(), format!("{}={}", record.member, record.layout.peer_url)),
                (names::INITIAL_CLUSTER_STATE.into(), "existing".into()),
            ]);
            let free = self.free(&claim, &member.claim.metadata);
            free.into_iter().chain([
                Step::patch(format!("Record member {} on {claim}", member.id), claim, on_claim),
                Step::patch(format!("Mark {pod} as {role}"), pod, patch(&on_pod)),
            ])
        };
        self.members.iter().zip(&self.records).flat_map(steps).collect()
    }

    fn member(&self, record: &Record) -> Step {
        let (cluster, mut spec) = (&self.cluster.spec, EtcdMemberSpec::default());
        spec.cluster_ref.name.clone_from(&self.seen.name);
        (spec.layout, spec.identity, spec.voter) = (record.layout.clone(), record.identity.clone(), true);
        (spec.template, spec.storage) = (self.template.clone(), cluster.storage.clone());
        spec.additional_metadata = cluster.additional_metadata.clone();
        let metadata = ObjectMeta {
            owner_references: Some(vec![self.owner.clone()]),
            ..self.stamp(Some(&record.member))
        };
        Step::create(
            format!("Create EtcdMember {}", record.member),
            &EtcdMember { metadata, spec, status: None },
        )
    }

    /// What the Pods need at each container start, and what the spec names, must outlast the old installation.
    fn keep_needed(&self, plan: &mut Plan) -> Vec<Step> {
        let vault = &self.seen.vault;
        let objects = (vault.secrets.values().map(|it| json!(it)))
            .chain(vault.config_maps.values().map(|it| json!(it)))
            .chain(self.seen.certificates.iter().cloned());
        let mut steps = Vec::new();
        for object in objects {
            let (meta, it) =
                (serde_json::from_value(object["metadata"].clone()).unwrap_or_default(), Ref::of(&object));
            steps.extend(self.free(&it, &meta));
            steps.extend(pruning::keep_as(it, &meta));
            plan.save(&object);
        }
        steps
    }

    /// The steps for before the old owner goes, and those for after.
    fn services(&self, chosen: &Services) -> (Vec<Step>, Vec<Step>) {
        let (mut steps, mut later) = (Vec::new(), Vec::new());
        for service in &self.seen.objects().services {
            let (it, is_ours) =
                (Ref::to(service), [&chosen.headless, &chosen.client].contains(&&service.name_any()));
            let mut change = if is_ours { patch(&self.stamp(None)) } else { json!({}) };
            if let Some(selector) = services::lasting_selector(service, &self.seen.name, is_ours) {
                change["spec"]["selector"] = super::reverse::replace(&services::selector(service), &selector);
            }
            if let Some(ports) =
                self.members.first().and_then(|member| services::lasting_ports(service, member))
            {
                change["spec"]["ports"] = ports;
            }
            let (old, new) = (
                old_owners(&service.metadata, &self.sets),
                Vec::from_iter(is_ours.then(|| self.owner.clone())),
            );
            let controllers =
                service.owner_references().iter().filter(|owner| is_ours && owner.controller == Some(true));
            let old: Vec<_> = old.into_iter().chain(controllers.map(Ref::of_owner)).collect();
            steps.extend(pruning::keep(service));
            if is_ours || !old.is_empty() {
                let title = if is_ours {
                    format!("Have the EtcdCluster own {it}")
                } else {
                    format!("Free {it} from its old owner")
                };
                steps.push(Step::own(title, it.clone(), old, new));
            }
            if change != json!({}) {
                later.push(Step::patch(format!("Adapt {it}, keeping its address"), it, change));
            }
        }
        (steps, later)
    }

    fn take_pods(&self) -> Vec<Step> {
        let steps = |member: &Member| {
            let (pod, it) = (member.inside.pod, Ref::to(member.inside.pod));
            let old = pod
                .owner_references()
                .iter()
                .filter(|owner| owner.controller == Some(true))
                .map(Ref::of_owner);
            let own = Step::own(
                format!("Have the EtcdCluster own {it}"),
                it.clone(),
                old.collect(),
                vec![self.owner.clone()],
            );
            // The other labels that differ are in no selector, and the member controller sets them.
            let is_renamed = pod.labels().get(KIND_LABEL).is_some_and(|name| name != "etcd");
            let rename = Step::patch(
                format!("Label {it} as etcd"),
                it,
                json!({"metadata": {"labels": {KIND_LABEL: "etcd"}}}),
            );
            [own].into_iter().chain(is_renamed.then_some(rename))
        };
        self.members.iter().flat_map(steps).collect()
    }
}
