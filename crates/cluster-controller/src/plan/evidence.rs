//! Proof that a member's data is beyond use. A member is replaced on this alone, never on what it logs.

use quorate_core::{Intent, Reason, metadata::is_terminating, pods, volumes::DataState};

use super::{seat::Seat, view::View};

/// Lets a node that is only registering again come back first.
const UNSCHEDULED_GRACE_SECONDS: i64 = 15;

/// Go's exit code after a panic.
const PANIC: i32 = 2;
const PANIC_RESTARTS: i32 = 3;
const PANIC_SECONDS: i64 = 60;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    ClaimGone,
    Empty,
    NodeGone,
    Corrupt,
    Panics,
    Foreign,
}

impl Loss {
    /// What becomes of the old claim. Data that may be worth a look is kept for good.
    pub fn fate(self) -> Intent {
        match self {
            Self::ClaimGone | Self::Empty | Self::NodeGone => Intent::AwaitReplacement,
            Self::Corrupt | Self::Panics | Self::Foreign => Intent::Retire,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::ClaimGone => "its claim is gone",
            Self::Empty => "its volume is empty",
            Self::NodeGone => "the node that held its volume no longer exists",
            Self::Corrupt => "its data is corrupt",
            Self::Panics => "etcd panics at every start on its data, and on no other member's",
            Self::Foreign => "its volume holds another member's or cluster's data",
        }
    }
}

pub fn loss(view: &View, seat: &Seat) -> Option<Loss> {
    if seat.is_foreign() {
        return answers_for_itself(view, seat).then_some(Loss::Foreign);
    }
    // The kubelet's word can be seconds old, and an answer from the member outranks it.
    if seat.status().is_some() || !seat.is_broken() {
        return None;
    }
    // The member controller reports from a cache, which may not have seen the claim yet.
    let has_claim = seat.claim.is_some_and(|claim| !is_terminating(&claim.metadata));
    if !has_claim && seat.is_reported(Reason::ClaimMissing) && seat.live_pod().is_none() {
        return Some(Loss::ClaimGone);
    }
    if is_stuck_unscheduled(view, seat)
        && view.world.placement?.stranded.contains(&seat.record.layout.claim_name)
    {
        return Some(Loss::NodeGone);
    }
    match seat.volume().filter(|_| seat.keeps_failing())?.data.as_ref()? {
        // A member that is still joining has no data either.
        DataState::Empty => seat.is_sealed().then_some(Loss::Empty),
        _ if seat.is_disk_full() => None,
        DataState::Damaged(_) => Some(Loss::Corrupt),
        DataState::Intact => panics_alone(view, seat).then_some(Loss::Panics),
    }
}

/// Files can be well formed and still unusable, as when the log lacks entries that the member has acknowledged.
/// The template is not to blame, since every other voter serves on it.
fn panics_alone(view: &View, seat: &Seat) -> bool {
    let Some(pod) = seat.live_pod().filter(|_| seat.is_voter() && !view.is_outdated(seat)) else {
        return false;
    };
    let unready = pods::condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    let mut others = view.voters().filter(|other| other.name() != seat.name());
    pods::last_exit(pod).is_some_and(|exit| exit.exit_code == PANIC)
        && pods::container(pod).is_some_and(|container| container.restart_count >= PANIC_RESTARTS)
        && unready.is_some_and(|since| view.seconds_since(since.0) >= PANIC_SECONDS)
        && view.voters().count() > 2
        && others.all(|other| other.is_serving() && other.pod_revision() == seat.pod_revision())
}

/// After a reboot, a Pod's status can still show an address that another Pod now has. So a stranger's ID
/// counts only if the kubelet also finds this container unready, or the stranger advertises this Pod's name.
fn answers_for_itself(view: &View, seat: &Seat) -> bool {
    let is_unready = |pod| pods::is_running(pod) && pods::container(pod).is_some_and(|status| !status.ready);
    let host = format!("//{}:", seat.record.layout.client_host(view.namespace));
    let advertises_it = || {
        let probe = seat.probe?;
        let id = probe.status.as_ref()?.member;
        let peer = probe.roster.as_ref()?.iter().find(|peer| peer.id == id)?;
        Some(peer.client_urls.iter().any(|url| url.contains(&host)))
    };
    advertises_it().unwrap_or_else(|| seat.live_pod().is_some_and(is_unready))
}

/// No template will bring this member back. One that etcd has removed exits with 0, and leaves no message.
pub fn cannot_return(view: &View, seat: &Seat) -> bool {
    loss(view, seat).is_some()
        || seat.live_pod().and_then(pods::last_exit).is_some_and(|exit| exit.exit_code == 0)
}

pub fn needs_placement(view: &View) -> bool {
    view.world.placement.is_none()
        && (view.roster.is_some() || view.stored.disruption.is_some())
        && view.seats.iter().any(|seat| is_stuck_unscheduled(view, seat))
}

fn is_stuck_unscheduled(view: &View, seat: &Seat) -> bool {
    let is_bound =
        seat.claim.is_some_and(|claim| claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_some()));
    let created = seat.live_pod().and_then(|pod| pod.metadata.creation_timestamp.as_ref());
    is_bound
        && seat.is_unscheduled()
        && created.is_some_and(|time| view.seconds_since(time.0) >= UNSCHEDULED_GRACE_SECONDS)
}
