//! Every choice that the cluster controller makes, as a pure function of a [`World`].

mod activity;
mod adopted;
mod auth;
mod bootstrap;
mod choose;
mod corrupt;
mod defaults;
mod defragment;
mod deletion;
mod disrupt;
mod drain;
mod evidence;
mod existing;
mod external;
mod flags;
mod grow;
mod health;
mod infrastructure;
mod membership;
mod memory;
mod placement;
mod policy;
mod recover;
mod report;
mod restore;
mod seat;
mod seating;
mod secured;
mod seed;
mod space;
mod stability;
mod target;
mod upkeep;
mod view;
mod volume;

#[cfg(test)]
mod tests;

use std::time::Duration;

use activity::Activity;
use k8s_openapi::api::{
    core::v1::{ConfigMap, EphemeralContainer, PersistentVolumeClaim, Pod, Service},
    networking::v1::NetworkPolicy,
    policy::v1::PodDisruptionBudget,
};
use quorate_core::{
    EtcdCluster, EtcdClusterStatus, EtcdMember, MemberId, Reason, Write,
    metadata::{is_paused, is_terminating},
    recovery::{EtcdRecovery, EtcdRecoveryStatus},
    template,
};
use quorate_etcd::{Alarm, Password};
use quorate_runtime::Notice;
use view::View;

use crate::{
    secure,
    world::{Freshness, Job, World},
};

/// Deadlines and graces are whole seconds.
const TICK: Duration = Duration::from_secs(1);

pub struct Plan {
    /// Independent of one another: any of them may land without the rest.
    pub steps: Vec<Step>,
    pub status: EtcdClusterStatus,
    pub notices: Vec<Notice>,
    /// When time alone may change the plan.
    pub again_in: Option<Duration>,
    /// Nothing is wrong or under way, and no wait runs but `again_in`.
    pub is_settled: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    /// Take a [`Freshness::Fresh`] survey, and plan again.
    Confirm,
    /// Look up the members' [`Placement`](crate::world::Placement), and plan again.
    Locate,
    /// Store a decision in status, if the cluster object is still as it was seen.
    Record(Box<EtcdClusterStatus>),
    Answer {
        request: Box<EtcdRecovery>,
        status: Box<EtcdRecoveryStatus>,
    },
    /// Change the cluster's finalizers.
    Cluster(Write<EtcdCluster>),
    Claim(Write<PersistentVolumeClaim>),
    Member(Write<EtcdMember>),
    Pod(Write<Pod>),
    ConfigMap(Write<ConfigMap>),
    Service(Write<Service>),
    Budget(Write<PodDisruptionBudget>),
    Policy(Write<NetworkPolicy>),
    Secure(secure::Step),
    /// Delete a Pod, so that the member controller makes it again from the new template.
    Restart(Box<Pod>),
    /// Ask etcd, through the Pod with this UID or the host with this address.
    Etcd {
        via: String,
        call: Call,
    },
    Auth {
        via: String,
        call: AuthCall,
    },
    Start {
        via: String,
        job: Job,
    },
    /// Stop waiting for the job that is running, for this reason.
    Cancel(String),
    Attach {
        pod: Box<Pod>,
        container: Box<EphemeralContainer>,
    },
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum AuthCall {
    Enable(Password),
    SetPassword(Password),
    Disable,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Call {
    AddLearner { peer_url: String },
    Promote(MemberId),
    Remove(MemberId),
    MoveLeader(MemberId),
    Disarm(Alarm),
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
            is_settled: false,
        };
    }
    let request = recover::first_request(&view);
    let mut activity = decide(&view, request.as_ref());
    let mut steps = activity.as_mut().map(|activity| std::mem::take(&mut activity.steps)).unwrap_or_default();
    // Renewals are routine: they go on beside any step, and show in status only if they fail.
    if may_touch_secrets(activity.as_ref()) {
        // A member that is not needed out of the client Service goes back, before another leaves it.
        if let Some(back) = drain::undo(&view, activity.as_ref()) {
            steps = back.steps.clone();
            activity.get_or_insert(back);
        }
        steps.extend(volume::monitors(&view).chain(placement::look_up(&view)));
        steps.extend(world.security.steps.iter().cloned().map(Step::Secure));
        if world.failure.is_some() && !steps.is_empty() {
            activity.get_or_insert_with(|| {
                Activity::new(Reason::Updating, "Updating the certificates and Secrets")
            });
        }
    }
    if is_paused(&world.cluster.metadata) {
        steps.clear();
    }
    // These go on in a pause too. The first leaves members as they are, and a deletion must not wait for its end.
    steps.extend(
        space::cancel_job(&view, activity.as_ref())
            .filter(|_| !steps.iter().any(|it| matches!(it, Step::Cancel(_)))),
    );
    let policy = deletion::steps(&view);
    if !policy.is_empty() {
        activity.get_or_insert_with(|| Activity::new(Reason::Updating, "Applying deletionPolicy"));
        steps.extend(policy);
    }
    let (status, notices) = report::report(&view, activity.as_ref(), !steps.is_empty());
    steps.extend(recover::answers(&view, request.as_ref(), &status));
    let tick = (status.step.is_some() || is_timed(&view)).then_some(TICK);
    let is_settled = activity.is_none()
        && steps.is_empty()
        && world.security.remark.is_none()
        && view.seats.iter().all(|seat| seat.is_serving() && !space::is_resting(&view, seat));
    Plan {
        steps,
        status,
        notices,
        again_in: tick.into_iter().chain(world.security.again_in).min(),
        is_settled,
    }
}

/// Waits that run on the clock even while no step is under way, or the step is blocked.
fn is_timed(view: &View) -> bool {
    recover::is_timed(view)
        || restore::is_timed(view)
        || space::is_timed(view)
        || volume::is_timed(view)
        || view.seats.iter().any(|seat| seat.is_timed() || choose::is_spared_for_now(view, seat))
}

/// In these states the Secrets may be another cluster's, or nothing at all is to change.
fn may_touch_secrets(activity: Option<&Activity>) -> bool {
    use Reason::{
        Adopting, AllMembersLost, ExistingDataFound, InvalidObject, Terminating, WaitingForCleanup,
    };
    activity.is_none_or(|activity| {
        !matches!(
            activity.reason,
            Terminating | Adopting | AllMembersLost | InvalidObject | WaitingForCleanup | ExistingDataFound
        )
    })
}

fn decide(view: &View, request: Option<&recover::Judged>) -> Option<Activity> {
    if is_terminating(&view.world.cluster.metadata) {
        return Some(Activity::blocked(Reason::Terminating, "The cluster is being deleted"));
    }
    if view.world.is_namespace_terminating {
        return Some(Activity::blocked(Reason::Terminating, "The namespace is being deleted"));
    }
    if view.is_being_adopted() {
        return Some(Activity::blocked(
            Reason::Adopting,
            "The cluster is paused while its members are adopted",
        ));
    }
    if let Some(name) = view.world.objects.unreadable.first() {
        let message =
            format!("EtcdMember {name} cannot be read; correct it, or delete it to have it made again");
        return Some(Activity::blocked(Reason::InvalidObject, message));
    }
    if view.spec.is_external() {
        return external::next(view);
    }
    if let Some(activity) = recover::next(view, request) {
        return Some(activity);
    }
    if view.has_lost_all_members() {
        return Some(Activity::blocked(Reason::AllMembersLost, recover::advice::all_members_lost(view)));
    }
    if view.stored.cluster_id.is_none() {
        return bootstrap::next(view);
    }

    let (upkeep, shared) = (upkeep::steps(view), infrastructure::next(view));
    if view.world.security.is_unfit {
        // No Pod could start, so none is stopped or added. Upkeep goes on, because hibernating is the way out.
        return shared.map(|shared| shared.doing(upkeep));
    }
    // Upkeep goes first, without renaming the step under way, so that its deadline keeps running.
    let mut activity = membership::next(view);
    if !upkeep.is_empty() {
        let in_place = || Activity::new(Reason::Updating, "Updating the members in place");
        activity.get_or_insert_with(in_place).steps = upkeep;
    }
    together(view, activity, shared)
}

/// Authentication, what the members share and a CA's rotation go on beside a change of `members`. The first of
/// them gives its name to them all.
fn together(view: &View, members: Option<Activity>, shared: Option<Activity>) -> Option<Activity> {
    let rotation =
        view.world.security.rotation.as_ref().map(|stage| Activity::new(Reason::RotatingCA, stage));
    [members, auth::next(view), shared, rotation]
        .into_iter()
        .flatten()
        .reduce(|first, more| first.doing(more.steps))
}
