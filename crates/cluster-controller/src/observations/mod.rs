//! Everything that a decision about one cluster may depend on. These are plain data.

mod expected_ids;
mod maintenance;
mod objects;
mod probes;
mod refusals;
mod volume_reach;

use std::collections::{BTreeMap, BTreeSet};

pub use expected_ids::{ExpectedIds, MEMBER_IDS, founder_id, is_auth_on};
use k8s_openapi::jiff::Timestamp;
pub use maintenance::{Attempt, Hashes, Job, JobResult, MaintenanceLog, Task};
pub use objects::{Objects, best_snapshot, is_same_deletion};
pub use probes::{Contact, Probe, ProbeResults, WINDOW};
use quorate_core::{EtcdCluster, Reason};
use quorate_pki::Security;
pub use refusals::Refusals;
pub use volume_reach::{NodeRules, VolumeQuery, VolumeReach};

#[derive(Clone, Copy)]
pub struct Observations<'a> {
    pub cluster: &'a EtcdCluster,
    pub objects: &'a Objects,
    pub results: &'a ProbeResults,
    pub maintenance: &'a MaintenanceLog,
    pub refusals: &'a Refusals,
    pub security: &'a Security,
    pub environment: &'a Environment,
    /// Looked up only when a plan asks for it.
    pub placement: Option<&'a Placement>,
    /// Looked up only when a plan asks for it, and used by that action alone.
    pub volume_reach: Option<&'a VolumeReach>,
    pub roll_permit: RollPermit,
    /// Why the last action failed.
    pub failure: Option<(Reason, &'a str)>,
    pub is_namespace_terminating: bool,
    pub now: Timestamp,
}

/// What the Nodes say about where members are.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Placement {
    /// The zone of each node that was looked up, by node name.
    pub zones: BTreeMap<String, Option<String>>,
    /// Claims whose volume is pinned to a node that no longer exists.
    pub stranded: BTreeSet<String>,
    /// Since when each node has not been ready, by name. Looked up only with `spec.replaceAfter`.
    pub down_since: BTreeMap<String, Timestamp>,
    /// The API server refused that lookup.
    pub is_refused: bool,
}

/// Whether the fleet's limit lets this cluster start a roll.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RollPermit {
    #[default]
    Unlimited,
    Granted,
    AtLimit(usize),
}

/// The Kubernetes cluster that the controller serves.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub domain: String,
    /// Where Quorate is installed.
    pub namespace: String,
    /// The image that has the volume monitor.
    pub agent_image: String,
    /// Members are reached through the API server and their kubelets.
    pub is_forwarded: bool,
}
