//! Every choice that the cluster controller makes, as a pure function of a [`World`].

mod bootstrap;
mod choose;
mod disrupt;
mod evidence;
mod grow;
mod health;
mod infrastructure;
mod membership;
mod report;
mod seat;
mod template;
mod upkeep;
mod view;

#[cfg(test)]
mod tests;

use std::time::Duration;

use k8s_openapi::{
    api::{
        core::v1::{Pod, Secret, Service},
        policy::v1::PodDisruptionBudget,
    },
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use quorate_core::{
    EtcdClusterStatus, EtcdMember, MemberId, Reason, Write,
    metadata::{is_paused, is_terminating},
};
use quorate_runtime::Notice;
use view::View;

use crate::world::{Freshness, World};

/// Deadlines and graces are whole seconds.
const TICK: Duration = Duration::from_secs(1);

pub struct Plan {
    /// Independent of one another: any of them may land without the rest.
    pub steps: Vec<Step>,
    pub status: EtcdClusterStatus,
    pub notices: Vec<Notice>,
    /// When time alone may change the plan.
    pub again_in: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Take a [`Freshness::Fresh`] survey, and plan again.
    Confirm,
    /// Look up the members' [`Placement`](crate::world::Placement), and plan again.
    Locate,
    /// Store a decision in status, if the cluster object is still as it was seen.
    Record(Box<EtcdClusterStatus>),
    Member(Write<EtcdMember>),
    Service(Write<Service>),
    Budget(Write<PodDisruptionBudget>),
    /// Changes metadata only.
    Secret(Write<Secret>),
    /// Create the peers' certificate, signed by the CA, which is created first if `new_ca` is given.
    IssuePeerCertificate {
        new_ca: Option<Box<ObjectMeta>>,
        certificate: Box<ObjectMeta>,
    },
    /// Delete a Pod, so that the member controller makes it again from the new template.
    Restart(Box<Pod>),
    /// Ask etcd, through the Pod with this UID.
    Etcd {
        via: String,
        call: Call,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    AddLearner { peer_url: String },
    Promote(MemberId),
    Remove(MemberId),
    MoveLeader(MemberId),
}

/// What the controller is doing, or waiting for.
#[derive(Clone, Debug)]
struct Activity {
    reason: Reason,
    member: Option<String>,
    message: String,
    /// Waiting will not help: a person has to change something.
    blocked: bool,
    steps: Vec<Step>,
}

impl Activity {
    fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, member: None, message: message.into(), blocked: false, steps: Vec::new() }
    }

    fn blocked(reason: Reason, message: impl Into<String>) -> Self {
        Self { blocked: true, ..Self::new(reason, message) }
    }

    fn on(self, member: &str) -> Self {
        Self { member: Some(member.into()), ..self }
    }

    fn doing(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.steps.extend(steps);
        self
    }

    /// For steps that rest on what etcd said: they wait until it has been asked again.
    fn once_confirmed(self, view: &View, steps: impl IntoIterator<Item = Step>) -> Self {
        match view.world.survey.freshness {
            Freshness::Fresh => self.doing(steps),
            _ => self.doing([Step::Confirm]),
        }
    }
}

pub fn plan(world: &World) -> Plan {
    let view = View::new(world);
    if world.survey.freshness == Freshness::Warming && !view.has_lost_all_members() {
        // A change of leader must disturb nothing, so the last report stands until there is a new one.
        return Plan {
            steps: Vec::new(),
            status: view.stored.clone(),
            notices: Vec::new(),
            again_in: Some(TICK),
        };
    }
    let mut activity = decide(&view);
    let steps = match &mut activity {
        Some(activity) if !is_paused(&world.cluster.metadata) => std::mem::take(&mut activity.steps),
        _ => Vec::new(),
    };
    let (status, notices) = report::report(&view, activity.as_ref(), !steps.is_empty());
    let is_timed = status.step.is_some() || view.seats.iter().any(|seat| seat.is_unscheduled());
    Plan { steps, status, notices, again_in: is_timed.then_some(TICK) }
}

fn decide(view: &View) -> Option<Activity> {
    if is_terminating(&view.world.cluster.metadata) {
        return Some(Activity::blocked(Reason::Terminating, "The cluster is being deleted"));
    }
    if view.is_being_adopted() {
        return Some(Activity::blocked(
            Reason::Adopting,
            "The cluster is paused while its members are adopted",
        ));
    }
    if view.has_lost_all_members() {
        return Some(Activity::blocked(Reason::AllMembersLost, health::all_members_lost(view)));
    }
    if let Some(name) = view.world.objects.unreadable.first() {
        let message =
            format!("EtcdMember {name} cannot be read; correct it, or delete it to have it made again");
        return Some(Activity::blocked(Reason::InvalidObject, message));
    }
    if view.stored.cluster_id.is_none() {
        return bootstrap::next(view);
    }

    let (upkeep, shared) = (upkeep::steps(view), infrastructure::next(view));
    if let Some(blocked) = shared.clone().filter(|shared| shared.blocked) {
        // No Pod could start, so none is stopped or added. Upkeep goes on, because hibernating is the way out.
        return Some(blocked.doing(upkeep));
    }
    // Upkeep goes first, without renaming the step under way, so that its deadline keeps running.
    let mut activity = membership::next(view);
    if !upkeep.is_empty() {
        let in_place = || Activity::new(Reason::Updating, "Updating the members in place");
        activity.get_or_insert_with(in_place).steps = upkeep;
    }
    match (activity, shared) {
        (Some(activity), Some(shared)) => Some(activity.doing(shared.steps)),
        (activity, shared) => activity.or(shared),
    }
}
