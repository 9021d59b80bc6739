//! The disruption slot. A cluster's status names at most one member that may be disrupted, and the controller
//! stores that name before it touches the member.

use std::collections::BTreeMap;
use std::fmt::Display;

use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;
use quorate_core::{DisruptionKind, Reservation, quorum};

use crate::Activity;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot<'a> {
    pub member: &'a str,
    pub kind: DisruptionKind,
}

impl Slot<'_> {
    /// Such as "Restart of db-1: waiting for its Pod to be ready".
    pub fn says<S>(self, progress: impl Display) -> Activity<S> {
        self.activity(format_args!(": {progress}"))
    }

    /// Such as "Restart of db-1 finished".
    pub fn ends<S>(self, outcome: impl Display) -> Activity<S> {
        self.activity(format_args!(" {outcome}"))
    }

    /// The slot may not be taken while the admission guard has reserved it for somebody else's deletion.
    pub fn await_reservation<S>(
        self,
        reservation: Option<&Reservation>,
        now: Timestamp,
    ) -> Option<Activity<S>> {
        let pod = &reservation.filter(|reservation| reservation.lasts(now))?.pod;
        Some(self.says(format_args!("waiting, because somebody is deleting or evicting the Pod {pod}")))
    }

    fn activity<S>(self, rest: impl Display) -> Activity<S> {
        let Self { member, kind } = self;
        Activity::new(kind.reason(), format_args!("{} of {member}{rest}", kind.noun())).on(member)
    }
}

/// Has a budget allow one eviction at a time, even where the quorum could spare two.
pub fn limit_evictions(budget: &mut PodDisruptionBudget, selector: BTreeMap<String, String>, voters: usize) {
    let min_available = if voters == 0 { 0 } else { quorum(voters).max(voters - 1) };
    let spec = budget.spec.get_or_insert_default();
    spec.selector = Some(LabelSelector { match_labels: Some(selector), match_expressions: None });
    // A percentage would need the Pods' owner to say how many there should be.
    spec.min_available = Some(IntOrString::Int(min_available.try_into().unwrap_or(i32::MAX)));
    spec.max_unavailable = None;
}
