//! Whose the Pod and the claims are: taking the name, shadowing, adopting and releasing.

use std::time::Duration;

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference},
};
use kube::{Resource, ResourceExt};
use quorate_core::{
    ConditionType, Reason, Write,
    broker::{Broker, NodeId, Phase, Revision, names},
    find_condition,
    metadata::{annotation, is_terminating, label},
};

use super::{Planner, Step, Work, unfinished::Unfinished};
use crate::{render, world::Objects};

/// How long the controller that owned a Pod gets to make it again.
const OWNERS_TURN: Duration = Duration::from_secs(30);

pub(super) enum Obstacle {
    /// An object in the way is never changed, mounted or deleted.
    Conflict(String),
    /// The Pod or a claim is still another controller's.
    Shadow(String),
}

pub(super) fn obstacle(broker: &Broker, objects: &Objects) -> Option<Obstacle> {
    let (name, pod) = (broker.name_any(), objects.pod.as_deref());
    let is_mine = |meta: &ObjectMeta| holder(meta) == Some(&name);
    let claims = objects.claims.iter().map(|claim| ("claim", &claim.metadata));
    let metas: Vec<_> = pod.map(|pod| ("Pod", &pod.metadata)).into_iter().chain(claims).collect();
    let describe =
        |kind, meta: &ObjectMeta| format!("The {kind} {}", meta.name.as_deref().unwrap_or_default());

    for (kind, meta) in metas.iter().filter(|(_, meta)| !is_mine(meta)) {
        let selector = names::selector(&broker.spec.cluster_ref.name);
        let is_of_cluster = || selector.iter().all(|(key, value)| label(meta, key) == Some(value));
        let whose = match holder(meta) {
            Some(other) => format!("the Broker {other} (see its label {})", names::BROKER_LABEL),
            None if label(meta, names::CLUSTER_LABEL).is_some() && !is_of_cluster() => {
                "another cluster".into()
            }
            None => continue,
        };
        let what = describe(*kind, meta);
        return Some(Obstacle::Conflict(format!("{what} belongs to {whose}; use another networkIndex")));
    }

    let holds_name = |broker: &Broker| broker.status.as_ref().is_some_and(|status| status.pod_name.is_some());
    let seniority = |broker: &Broker| (broker.creation_timestamp(), broker.name_any());
    let outranks = |rival: &&Broker| {
        rival.name_any() != name
            && holds_name(rival)
            && (!holds_name(broker) || seniority(rival) < seniority(broker))
    };
    if let Some(rival) =
        objects.rivals.iter().find(outranks).filter(|_| !pod.is_some_and(|p| is_mine(p.meta())))
    {
        let (rival, pod) = (rival.name_any(), broker.spec.pod_name());
        return Some(Obstacle::Conflict(format!(
            "The Broker {rival} has the Pod name {pod}; use another networkIndex"
        )));
    }

    for (kind, meta) in &metas {
        // Any owner can take a claim along, while a Pod is another's only if that one controls it.
        let counts = |owner: &&OwnerReference| match *kind {
            "Pod" => owner.controller == Some(true) && !is_broker(owner),
            _ => !is_mine(meta),
        };
        if let Some(OwnerReference { kind: owner, name, .. }) =
            meta.owner_references.iter().flatten().find(counts)
        {
            let what = describe(*kind, meta);
            return Some(Obstacle::Shadow(format!(
                "{what} is owned by the {owner} {name}, and is adopted once it is not"
            )));
        }
    }

    let claim = render::unmounted(broker, pod.filter(|pod| !is_mine(pod.meta()))?)?;
    let pod = broker.spec.pod_name();
    Some(Obstacle::Conflict(format!("The Pod {pod} does not use the claim {claim}, so it is not adopted")))
}

/// The Broker that holds an object.
fn holder(meta: &ObjectMeta) -> Option<&str> {
    let owner = meta.owner_references.iter().flatten().find(|owner| is_broker(owner));
    owner.map(|owner| owner.name.as_str()).or(label(meta, names::BROKER_LABEL))
}

fn is_broker(owner: &OwnerReference) -> bool {
    owner.kind == "Broker" && owner.api_version.starts_with("quorate.io/")
}

impl Planner<'_> {
    pub(super) fn holds(&self, meta: &ObjectMeta) -> bool {
        holder(meta) == Some(&self.name)
    }

    /// Returns nothing once the Broker has the name, and nothing stands in its way.
    pub(super) fn take_name(&self) -> Option<Work> {
        if let Some(Obstacle::Conflict(message)) = &self.obstacle {
            let keeps_pod = self.world.objects.pod.as_ref().is_some_and(|pod| self.holds(&pod.metadata));
            let give_up = self.stored.pod_name.is_some() && !keeps_pod;
            let step = give_up.then(|| self.record(|status| status.pod_name = None));
            return Some(Work::stuck(Reason::NameConflict, message).chain(step));
        }
        if self.stored.pod_name.is_none() || self.inherited_id().is_some() {
            let step = self.record(|status| {
                status.pod_name = Some(self.pod_name.clone());
                status.node_id = status.node_id.or(self.inherited_id());
                if let Some(unfinished) = self.claims().find_map(Unfinished::read) {
                    unfinished.resume(status);
                }
            });
            let message = format!("Taking the name {}", self.pod_name);
            return Some(Work::new(Reason::Updating, message).phase(Phase::Pending).chain([step]));
        }
        let message = match &self.obstacle {
            Some(Obstacle::Shadow(message)) => message,
            _ if self.pod.is_none() && self.is_owners_turn() => {
                "The Pod is gone, and its owner may make it again"
            }
            _ => return None,
        };
        Some(Work::new(Reason::ShadowMode, message).phase(Phase::Pending))
    }

    fn is_owners_turn(&self) -> bool {
        let condition = |type_| find_condition(&self.stored.conditions, type_);
        condition(ConditionType::Quiesced).is_some_and(|was| was.reason == Reason::ShadowMode.to_string())
            && condition(ConditionType::PodScheduled).is_some_and(|was| {
                was.status == "True" || !self.has_passed(&was.last_transition_time, OWNERS_TURN)
            })
    }

    /// The node ID that an earlier Broker left behind, while status has none.
    pub(super) fn inherited_id(&self) -> Option<NodeId> {
        let claims = self.claims().map(Resource::meta).filter(|meta| !is_terminating(meta));
        let mut ids = claims.chain([&self.broker.metadata]).map(|meta| annotation(meta, names::NODE_ID));
        ids.find_map(|id| id?.parse().ok()).filter(|_| self.stored.node_id.is_none())
    }

    pub(super) fn adopt(&self) -> Option<Work> {
        let claims = self.claims().filter(|claim| !is_terminating(claim.meta()));
        let claims = claims.filter_map(|claim| {
            Write::update(claim, |claim| {
                render::mark(self.broker, claim.meta_mut());
                Unfinished::default().write(claim);
            })
        });
        let pod = self.pod.filter(|pod| !is_terminating(pod.meta())).and_then(|pod| {
            Write::update(pod, |pod| {
                if Revision::read(pod.meta()).is_none() {
                    self.adopted_revision(pod).write(pod.meta_mut());
                }
                self.own_pod(pod.meta_mut());
            })
        });
        let steps: Vec<_> = claims.map(Step::Claim).chain(pod.map(Step::Pod)).collect();
        // Without a template there is nothing to compare the Pod with.
        (!steps.is_empty() && self.desired.is_ok())
            .then(|| Work::new(Reason::Adopting, "Adopting the Pod and the claims").chain(steps))
    }

    /// A Pod that somebody else made counts as current, unless it shows that it is not.
    fn adopted_revision(&self, pod: &Pod) -> Revision {
        let images = |pod: &Pod| {
            let containers = pod.spec.iter().flat_map(|spec| &spec.containers);
            containers.map(|container| (container.name.clone(), container.image.clone())).collect::<Vec<_>>()
        };
        let is_stale = self.desired.as_ref().is_ok_and(|desired| {
            let differs =
                |(key, value): (&String, &String)| pod.annotations().get(key).is_some_and(|v| v != value);
            desired.pod.annotations().iter().any(differs)
                || images(&desired.pod).iter().any(|wanted| !images(pod).contains(wanted))
        });
        let mut revision = self.broker.spec.revision();
        if is_stale {
            revision.template = "adopted".into();
        }
        if let Some(live) = annotation(pod.meta(), names::CONFIG_CHECKSUM) {
            revision.config_checksum = Some(live.into());
        }
        if let Some(live) = annotation(pod.meta(), names::CONFIG_VERSION) {
            revision.config_version = live.parse().ok();
        }
        revision
    }

    /// The first claim is a second owner. The garbage collector spares a Pod that has one owner left, so
    /// not even `--cascade=foreground` on the Broker stops the broker.
    pub(super) fn own_pod(&self, meta: &mut ObjectMeta) {
        render::mark(self.broker, meta);
        let claim = self.broker.spec.claim_names().first().and_then(|name| self.claim(name));
        let wanted = [self.broker.controller_owner_ref(&()), claim.and_then(|claim| claim.owner_ref(&()))];
        let owners = meta.owner_references.get_or_insert_default();
        for wanted in wanted.into_iter().flatten() {
            if !owners.iter().any(|owner| owner.uid == wanted.uid) {
                owners.retain(|owner| (&owner.kind, &owner.name) != (&wanted.kind, &wanted.name));
                owners.push(OwnerReference { block_owner_deletion: None, ..wanted });
            }
        }
    }

    /// The cluster's labels stay, because Services select them, and so does what a new Broker must know.
    pub(super) fn release_pod(&self, pod: &Pod) -> Option<Step> {
        let claims = self.broker.spec.claim_names();
        let write = Write::update(pod, |pod| {
            pod.labels_mut().remove(names::BROKER_LABEL);
            if let Some(owners) = &mut pod.metadata.owner_references {
                let is_claim =
                    |o: &OwnerReference| o.kind == "PersistentVolumeClaim" && claims.contains(&o.name);
                owners.retain(|owner| !is_broker(owner) && !is_claim(owner));
            }
        });
        write.map(Step::Pod)
    }

    pub(super) fn release_claim(&self, claim: &PersistentVolumeClaim) -> Option<Step> {
        let write = Write::update(claim, |claim| {
            claim.labels_mut().remove(names::BROKER_LABEL);
            self.note_id(claim);
            render::protect(self.broker, claim.meta_mut());
            Unfinished::of(&self.stored).write(claim);
        });
        write.map(Step::Claim)
    }
}
