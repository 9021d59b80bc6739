//! What to do for one Broker and what to say of it, as a pure function of what was observed.

mod decommission;
mod delete;
mod identity;
mod inherited;
mod kubelet;
mod ownership;
mod provision;
mod replace;
mod report;
mod rotate;
mod unfinished;

use std::time::Duration;

use identity::{Identity, Service};
use k8s_openapi::{
    api::core::v1::{PersistentVolume, PersistentVolumeClaim, Pod},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::ResourceExt;
use ownership::Obstacle;
use quorate_core::{
    Reason, Truth, Verdict, Write,
    broker::{Broker, BrokerStatus, Need, NodeId, Phase, names},
    metadata::{is_paused, is_terminating},
};
use quorate_runtime::Notice;

use crate::{
    address::Address,
    render::{self, Desired},
    world::World,
};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Broker(Write<Broker>),
    /// Stores a decision in status, unless the Broker has changed since it was read.
    Record(Box<BrokerStatus>),
    Pod(Write<Pod>),
    /// Has the API server try the Pod's creation, and store nothing.
    Rehearse(Box<Pod>),
    Claim(Write<PersistentVolumeClaim>),
    /// Sets the volume's reclaim policy to `Retain`.
    Retain(Box<PersistentVolume>),
    /// Sent to the broker that gave the view of the cluster.
    Admin(Call, NodeId),
    Announce(Notice),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Call {
    EnterMaintenance,
    LeaveMaintenance,
    Decommission,
    Recommission,
}

impl Call {
    /// Whether a refusal only says that there was nothing left to do.
    pub fn tolerates(self, error: &quorate_redpanda::Error) -> bool {
        use quorate_redpanda::Error::{InvalidTransition, NoSuchBroker};
        matches!(
            (self, error),
            (Self::LeaveMaintenance | Self::Decommission, NoSuchBroker)
                | (Self::Decommission | Self::Recommission, InvalidTransition)
        )
    }
}

#[derive(Debug)]
pub struct Plan {
    pub status: BrokerStatus,
    /// The steps of a chain run in order, until one fails. Chains do not depend on one another.
    pub chains: Vec<Vec<Step>>,
    /// To be recorded once the status is stored.
    pub notice: Option<Notice>,
    /// How soon to ask Redpanda again.
    pub poll: Duration,
}

pub fn plan(world: &World) -> Plan {
    let planner = Planner::new(world);
    let work = planner.work();
    planner.report(work)
}

/// What is under way. It becomes the condition `Quiesced`.
struct Work {
    verdict: Verdict,
    chains: Vec<Vec<Step>>,
    /// Unset, the phase follows from the state of the Pod.
    phase: Option<Phase>,
    need: Option<Need>,
}

impl Work {
    fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { verdict: no(reason, message), chains: Vec::new(), phase: None, need: None }
    }

    fn stuck(reason: Reason, message: impl Into<String>) -> Self {
        Self::new(reason, message).phase(Phase::Stuck)
    }

    fn done(reason: Reason, message: impl Into<String>) -> Self {
        Self { verdict: yes(reason, message), ..Self::new(reason, "") }
    }

    fn chain(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.chains.extend(Some(Vec::from_iter(steps)).filter(|steps| !steps.is_empty()));
        self
    }

    /// Also takes the steps of work that goes on beside this.
    fn beside(mut self, other: Option<Self>) -> Self {
        self.chains.extend(other.into_iter().flat_map(|other| other.chains));
        self
    }

    fn phase(self, phase: Phase) -> Self {
        Self { phase: Some(phase), ..self }
    }

    fn need(self, need: Need) -> Self {
        Self { need: Some(need), ..self }
    }
}

fn yes(reason: Reason, message: impl Into<String>) -> Verdict {
    Verdict::new(Truth::True, reason, message)
}

fn no(reason: Reason, message: impl Into<String>) -> Verdict {
    Verdict::new(Truth::False, reason, message)
}

struct Planner<'a> {
    world: &'a World<'a>,
    broker: &'a Broker,
    /// The status that is stored, with the node ID that has just been found.
    stored: BrokerStatus,
    name: String,
    pod_name: String,
    checksum: String,
    desired: Result<Desired, String>,
    obstacle: Option<Obstacle>,
    /// Absent too when the name is somebody else's.
    pod: Option<&'a Pod>,
    address: Address,
    identity: Identity,
}

impl<'a> Planner<'a> {
    fn new(world: &'a World<'a>) -> Self {
        let (broker, desired) = (world.broker, render::desired(world.broker));
        let obstacle = ownership::obstacle(broker, world.objects);
        let pod = world.objects.pod.as_deref().filter(|_| !matches!(obstacle, Some(Obstacle::Conflict(_))));
        let pod_name = broker.spec.pod_name();
        let address = pod.or(desired.as_ref().ok().map(|desired| &desired.pod)).map_or_else(
            || {
                Address::new(
                    &pod_name,
                    &broker.spec.cluster_ref.name,
                    &broker.namespace().unwrap_or_default(),
                )
            },
            Address::of,
        );
        let mut planner = Self {
            world,
            broker,
            stored: broker.status.clone().unwrap_or_default(),
            name: broker.name_any(),
            pod_name,
            checksum: broker.spec.checksum(),
            desired,
            obstacle,
            pod,
            address,
            identity: Identity::Absent(String::new()),
        };
        if planner.stored.pod_name.is_some() {
            planner.stored.cluster_uuid = planner.cluster_uuid();
        }
        planner.identity = planner.identify();
        // What a claim has recorded comes first, so that a changed identity cannot slip in.
        if let Identity::Member(id) = planner.identity
            && planner.stored.pod_name.is_some()
            && planner.inherited_id().is_none()
        {
            planner.stored.node_id = Some(id);
        }
        planner.follow_hook();
        planner
    }

    fn work(&self) -> Work {
        if let Some(work) = self.delete().or_else(|| self.enrol()) {
            return work;
        }
        let work = self.run().chain(self.leave_maintenance());
        let cluster = self.world.objects.cluster.as_ref();
        if is_paused(&self.broker.metadata) || cluster.is_some_and(is_paused) {
            let message = "The annotation quorate.io/paused, here or on the cluster, stops every change";
            return Work { phase: work.phase, ..Work::new(Reason::Paused, message) };
        }
        if self.is_torn_down() && !is_terminating(&self.broker.metadata) {
            return Work {
                phase: work.phase,
                ..Work::new(Reason::Terminating, "The cluster is being deleted")
            };
        }
        work
    }

    fn run(&self) -> Work {
        if self.stored.phase == Phase::Decommissioned {
            return self.clean_up();
        }
        if let Some(work) = self.take_name() {
            return work;
        }
        if self.is_leaving() {
            return self.decommission();
        }
        let (upkeep, ghosts) = (self.upkeep(), self.remove_ghosts());
        let main = (self.adopt())
            .or_else(|| self.accept_loss())
            .or_else(|| self.continue_unbinding())
            .or_else(|| self.provision())
            .or_else(|| self.dead_node())
            .or_else(|| self.rotate());
        match (self.identity_fault(), main) {
            (_, Some(main)) if main.verdict.reason == Reason::Adopting => main,
            // A corrected template may be the way out, so the rotation goes on.
            (Some(fault), main) => {
                Work { need: main.as_ref().and_then(|main| main.need), ..fault }.beside(main)
            }
            (None, Some(main)) if self.stored.unbinding.is_some() => main,
            (None, Some(main)) => main.beside(ghosts).beside(upkeep),
            (None, None) => match ghosts {
                Some(ghosts) => ghosts.beside(upkeep),
                None => upkeep.or_else(|| self.maintenance()).unwrap_or_else(|| {
                    Work::done(Reason::Reconciled, "Nothing is under way, and no grant is wanted")
                }),
            },
        }
    }

    /// The finalizer comes before any other change, and the label before the name is taken.
    fn enrol(&self) -> Option<Work> {
        let write = Write::update(self.broker, |broker| {
            broker.labels_mut().insert(names::POD_LABEL.into(), self.pod_name.clone());
            if !self.has_finalizer() {
                broker.finalizers_mut().push(names::FINALIZER.into());
            }
        })?;
        Some(
            Work::new(Reason::Updating, "Adding the finalizer")
                .phase(self.stored.phase)
                .chain([Step::Broker(write)]),
        )
    }

    fn has_finalizer(&self) -> bool {
        self.broker.finalizers().iter().any(|finalizer| finalizer == names::FINALIZER)
    }

    fn is_leaving(&self) -> bool {
        self.broker.spec.decommission || self.stored.decommission_started
    }

    fn record(&self, edit: impl FnOnce(&mut BrokerStatus)) -> Step {
        let mut status = Box::new(self.stored.clone());
        edit(&mut status);
        Step::Record(status)
    }

    fn claim(&self, name: &str) -> Option<&'a PersistentVolumeClaim> {
        self.claims().find(|claim| claim.metadata.name.as_deref() == Some(name))
    }

    fn claims(&self) -> impl Iterator<Item = &'a PersistentVolumeClaim> + use<'a> {
        self.world.objects.claims.iter().map(AsRef::as_ref)
    }

    fn has_passed(&self, since: &Time, wait: Duration) -> bool {
        since.0.checked_add(wait).is_ok_and(|end| end <= self.world.now)
    }

    /// The start of a command about this Broker.
    fn kubectl(&self, verb: &str) -> String {
        format!("kubectl -n {} {verb} broker {}", self.broker.namespace().unwrap_or_default(), self.name)
    }
}

/// Deletes an object, unless that has been done.
fn remove<K: kube::Resource + Clone + PartialEq>(object: &K) -> Option<Write<K>> {
    (!is_terminating(object.meta())).then(|| Write::delete(object))
}
