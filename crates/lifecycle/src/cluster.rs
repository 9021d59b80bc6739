//! A cluster of any store, as the shared lifecycle, the admission guard and the kubectl plugin see it.

use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::Resource;
use quorate_core::{Reason, Reservation, StepTimer};

use crate::Slot;

pub trait QuorumCluster: Resource<DynamicType = (), Scope = NamespaceResourceScope> {
    /// The store's name in messages.
    const PRODUCT: &'static str;
    /// The value of `app.kubernetes.io/name` on the cluster's objects.
    const APP: &'static str;
    /// The role of a voting member that is not the leader.
    const FOLLOWER: &'static str = "follower";
    /// Each partition has its own quorum, usually of three, so even a large cluster can spare only one member.
    const IS_PARTITIONED: bool = false;
    /// How long a member must have been up before the store's health data reflects that.
    const HEALTH_DELAY: Option<SignedDuration> = None;

    /// The kind that has one object for each member.
    type Member: QuorumMember;

    /// The name that status uses for the member in this Pod.
    fn member_in(pod: &Pod) -> Option<&str>;

    /// Whether the Pod itself says that its member votes.
    fn is_voter(_pod: &Pod) -> bool {
        true
    }

    /// The `app.kubernetes.io/component` of each controller that the cluster needs. The first writes its status.
    fn controllers(&self) -> Vec<&'static str>;

    /// The store's version, as status reports it.
    fn running_version(&self) -> Option<String>;

    /// How many members the spec asks for.
    fn wanted_members(&self) -> u16;

    fn common_status(&self) -> CommonStatus<'_>;

    /// The members, as status reports them.
    fn members(&self) -> Vec<MemberStatus<'_>>;

    /// Whether this `Degraded` condition makes it unsafe to stop a member, even though they all serve.
    fn hides_risk(degraded: &Condition) -> bool;
}

/// The object of one member. Members can run without a cluster object, and are still guarded then.
pub trait QuorumMember: Resource<DynamicType = (), Scope = NamespaceResourceScope> {
    /// The label that names this object on its Pod. Set it only if a person can start a disruption on this object,
    /// bypassing the cluster's slot. The admission guard then watches this kind too.
    const DISRUPTION_LABEL: Option<&'static str> = None;

    fn cluster_name(&self) -> &str;

    fn summary(&self, now: Timestamp) -> MemberSummary<'_>;
}

/// What a member's own object says about it.
#[derive(Clone, Debug, Default)]
pub struct MemberSummary<'a> {
    /// As in [`QuorumCluster::member_in`].
    pub name: String,
    /// It is a voting member, and no cluster object owns it.
    pub is_standalone: bool,
    /// Its object is being deleted, and that stops the member.
    pub is_stopping: bool,
    pub is_disrupted: bool,
    /// A condition that is true while the member serves, if the object has one.
    pub serving: Option<&'a Condition>,
}

/// The status fields that every kind of cluster has.
#[derive(Clone, Copy, Debug, Default)]
pub struct CommonStatus<'a> {
    pub observed_generation: Option<i64>,
    pub conditions: &'a [Condition],
    /// The store has given the cluster an ID.
    pub is_formed: bool,
    pub ready_members: u16,
    pub leader: Option<&'a str>,
    pub step: Option<&'a StepTimer>,
    pub slot: Option<Slot<'a>>,
    pub reservation: Option<&'a Reservation>,
}

impl CommonStatus<'_> {
    /// For how many seconds the stored step has had this reason. `None` if it has another.
    pub fn seconds_in(&self, reason: Reason, now: Timestamp) -> Option<i64> {
        let step = self.step.filter(|step| step.is(reason))?;
        Some(now.as_second().saturating_sub(step.since.0.as_second()))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct MemberStatus<'a> {
    pub name: &'a str,
    pub id: Option<String>,
    pub voter: bool,
    pub serving: bool,
    /// When it started or stopped serving, if the store's status says.
    pub since: Option<Timestamp>,
    pub version: Option<String>,
    /// Why it is not serving.
    pub message: Option<&'a str>,
}
