//! Proof that a member's data is beyond use. A member is replaced on this alone, never on a restart count.

use quorate_core::{Intent, Reason, metadata::is_terminating, pods};

use super::{seat::Seat, view::View};

/// Lets a node that is only registering again come back first.
const UNSCHEDULED_GRACE_SECONDS: i64 = 15;

/// What a sealed member says when it finds no data to start on.
const EMPTY: &str = "cannot fetch cluster info from peer urls";

/// What etcd and its database say of files that they can read but cannot use.
const CORRUPT: &[&str] = &[
    "crc mismatch",
    "invalid database",
    "checksum error",
    "version mismatch",
    "file size too small",
    "freepages: failed",
    "invalid page type",
    "page expected to be",
    "wal: file not found",
    "wal: snapshot not found",
    "wal: slice bounds out of range",
    "wal: max entry size limit exceeded",
    "proto: ",
    "failed to find database snapshot file",
    "failed to recover v3 backend",
    "was the raft log corrupted",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Loss {
    ClaimGone,
    Empty,
    NodeGone,
    Corrupt,
    Foreign,
}

impl Loss {
    /// What becomes of the old claim. Data that may be worth a look is kept for good.
    pub fn fate(self) -> Intent {
        match self {
            Self::ClaimGone | Self::Empty | Self::NodeGone => Intent::AwaitReplacement,
            Self::Corrupt | Self::Foreign => Intent::Retire,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::ClaimGone => "its claim is gone",
            Self::Empty => "its volume is empty",
            Self::NodeGone => "the node that held its volume no longer exists",
            Self::Corrupt => "its data is corrupt",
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
    let last_words = pods::last_exit(seat.live_pod()?)?.message.as_deref()?.to_lowercase();
    // Warnings may mention damage that etcd went on to repair.
    let is_grave = |line: &&str| !line.contains(r#""level":"info""#) && !line.contains(r#""level":"warn""#);
    let says = |words: &str| last_words.lines().filter(is_grave).any(|line| line.contains(words));
    if says(EMPTY) {
        // A member that is still joining says the same when it cannot reach its peers.
        seat.is_sealed().then_some(Loss::Empty)
    } else {
        CORRUPT.iter().any(|words| says(words)).then_some(Loss::Corrupt)
    }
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
