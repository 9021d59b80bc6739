//! Every choice that the broker cluster controller makes, as a pure function of a [`World`].

mod brokers;
mod choose;
mod claims;
mod config;
mod deletion;
mod gate;
mod health;
mod infrastructure;
mod report;
mod seat;
mod slot;
mod view;

use std::time::Duration;

use k8s_openapi::api::{
    core::v1::{ConfigMap, Service},
    policy::v1::PodDisruptionBudget,
};
use quorate_core::{
    Reason, Write,
    broker::Broker,
    broker_cluster::{AppliedConfig, BrokerCluster, BrokerClusterStatus},
    metadata::is_paused,
};
use quorate_redpanda::ConfigPatch;
use quorate_runtime::Notice;
use view::View;

use crate::{
    render,
    world::{Freshness, World},
};

/// Deadlines and waits are whole seconds.
const TICK: Duration = Duration::from_secs(1);

pub struct Plan {
    /// Independent of one another: any of them may land without the rest.
    pub steps: Vec<Step>,
    pub status: BrokerClusterStatus,
    pub notices: Vec<Notice>,
    /// When time alone may change the plan.
    pub again_in: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Take a [`Freshness::Fresh`] survey, and plan again.
    Confirm,
    /// Store a decision in status, if the cluster object is still as it was seen.
    Record(Box<BrokerClusterStatus>),
    /// Add or remove the cluster's finalizer.
    Cluster(Write<BrokerCluster>),
    Broker(Write<Broker>),
    Service(Write<Service>),
    Budget(Write<PodDisruptionBudget>),
    ConfigMap(Write<ConfigMap>),
    /// Set cluster properties through the Pod with this UID. Then store `applied`, with the version that
    /// Redpanda returned, as `status.appliedConfig`.
    Configure {
        via: String,
        patch: ConfigPatch,
        applied: AppliedConfig,
    },
}

/// What the controller is doing, or waiting for.
#[derive(Clone, Debug)]
struct Activity {
    reason: Reason,
    broker: Option<String>,
    message: String,
    /// Waiting will not help: a person has to change something.
    blocked: bool,
    steps: Vec<Step>,
}

impl Activity {
    fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, broker: None, message: message.into(), blocked: false, steps: Vec::new() }
    }

    fn blocked(reason: Reason, message: impl Into<String>) -> Self {
        Self { blocked: true, ..Self::new(reason, message) }
    }

    fn on(self, broker: &str) -> Self {
        Self { broker: Some(broker.into()), ..self }
    }

    fn doing(mut self, steps: impl IntoIterator<Item = Step>) -> Self {
        self.steps.extend(steps);
        self
    }

    /// For steps that rest on what Redpanda said: they wait until it has been asked again.
    fn once_confirmed(self, view: &View, steps: impl IntoIterator<Item = Step>) -> Self {
        match view.world.survey.freshness {
            Freshness::Fresh => self.doing(steps),
            _ => self.doing([Step::Confirm]),
        }
    }

    /// Does both, under the name of the first.
    fn both(first: Option<Self>, second: Option<Self>) -> Option<Self> {
        match (first, second) {
            (Some(first), Some(second)) => Some(first.doing(second.steps)),
            (first, second) => first.or(second),
        }
    }
}

pub fn plan(world: &World) -> Plan {
    let view = View::new(world);
    // Data depends on these, so neither a pause, a fault nor another write holds them back.
    let policies = deletion::steps(&view);
    if world.survey.freshness == Freshness::Warming {
        // A change of leader must disturb nothing, so the last report stands until there is a new one.
        let status = view.stored.clone();
        return Plan { steps: policies, status, notices: Vec::new(), again_in: Some(TICK) };
    }
    let mut activity = decide(&view).unwrap_or_else(Some);
    let mut steps = match &mut activity {
        Some(activity) if !is_paused(&world.cluster.metadata) => std::mem::take(&mut activity.steps),
        _ => Vec::new(),
    };
    if !policies.is_empty() {
        // The rest would race with them for the same Broker, or wait for a survey first.
        steps.retain(|step| matches!(step, Step::Service(_) | Step::Budget(_) | Step::ConfigMap(_)));
        steps.splice(0..0, policies);
        if activity.as_ref().is_none_or(|activity| activity.reason == Reason::Updating) {
            activity = Some(Activity::new(Reason::Updating, "Applying the deletion policy"));
        }
    }
    let (status, notices) = report::report(&view, activity.as_ref(), !steps.is_empty());
    // Waiting for a reservation to expire is a step too.
    let is_timing =
        status.step.is_some() || view.seats.iter().any(|seat| seat.is_unready() && !seat.is_steady());
    let again_in = is_timing.then_some(TICK);
    Plan { steps, status, notices, again_in }
}

/// `Err` is what stands in the way of everything else.
fn decide(view: &View) -> Result<Option<Activity>, Activity> {
    check(view)?;
    let rejected = |message| Activity::blocked(Reason::ConfigRejected, message);
    let properties = render::properties(view.spec, view.world.survey.superuser.as_ref()).map_err(rejected)?;
    let shared = infrastructure::steps(view, &properties).map_err(rejected)?;
    if let Some(message) = health::uuid_changed(view) {
        return Err(Activity::blocked(Reason::ClusterUUIDChanged, message).doing(shared));
    }
    let updates = brokers::updates(view).map_err(rejected)?;
    let growth = brokers::growth(view).map_err(rejected)?;

    let disruption = match &view.stored.disruption {
        Some(slot) => Some(slot::advance(view, slot)),
        None => choose::next(view),
    };
    let config = config::next(view, &properties);
    let mut activity = match (&view.stored.disruption, &growth) {
        (None, Some(_)) => Activity::both(growth, Activity::both(disruption, config)),
        _ => Activity::both(disruption, Activity::both(growth, config)),
    };
    // These go first, as Pods need the one and grants must name the other. They do not rename the step under
    // way, so that its deadline keeps running.
    let first = if shared.is_empty() { updates } else { shared };
    if !first.is_empty() {
        let in_place = || Activity::new(Reason::Updating, "Updating the cluster's objects in place");
        activity.get_or_insert_with(in_place).steps = first;
    }
    Ok(activity.or_else(|| Some(Activity::blocked(Reason::QuorumLost, claims::beyond_repair(view)?))))
}

fn check(view: &View) -> Result<(), Activity> {
    let (objects, survey) = (view.world.objects, view.world.survey);
    if view.world.is_being_deleted() {
        let left: Vec<_> = objects.brokers.iter().filter_map(|it| it.metadata.name.as_deref()).collect();
        let message = match left.join(", ") {
            left if left.is_empty() => "The cluster is being deleted".into(),
            left => format!("The cluster is being deleted. The broker controller has yet to release {left}"),
        };
        return Err(Activity::blocked(Reason::Terminating, message));
    }
    if let Some(name) = objects.unreadable.first() {
        let message = format!("Broker {name} cannot be read; correct it, or delete it to have it made again");
        return Err(Activity::blocked(Reason::InvalidObject, message));
    }
    if let Some(name) = view.leftover {
        let message = format!("Waiting for Broker {name}, of an earlier cluster of this name, to go");
        return Err(Activity::new(Reason::WaitingForCleanup, message));
    }
    if let Some((reason, message)) = &survey.fault {
        return Err(Activity::blocked(*reason, message));
    }
    if let Some(message) = (!view.is_formed).then(|| claims::unused(view)).flatten() {
        return Err(Activity::blocked(Reason::ExistingDataFound, message));
    }
    let is_founding = !view.is_formed && objects.pods.is_empty();
    if is_founding && survey.superuser.as_ref().is_some_and(|user| user.password_has_colon) {
        let message =
            "The password in the Secret of spec.auth has a colon, which Redpanda's first user cannot";
        return Err(Activity::blocked(Reason::CredentialsInvalid, message));
    }
    Ok(())
}
