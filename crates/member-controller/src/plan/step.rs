use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use quorate_core::{Reason, Truth, Verdict, Write, metadata::is_terminating};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Pod(Write<Pod>),
    Claim(Write<PersistentVolumeClaim>),
    Service(Write<Service>),
}

pub struct Plan {
    /// Independent of one another: any of them may succeed without the rest.
    pub steps: Vec<Step>,
    /// The `Provisioned` condition.
    pub verdict: Verdict,
}

pub fn waiting(reason: Reason, message: impl Into<String>, steps: impl IntoIterator<Item = Step>) -> Plan {
    Plan { steps: steps.into_iter().collect(), verdict: Verdict::new(Truth::False, reason, message) }
}

pub fn stop(pod: Option<&Pod>) -> Option<Step> {
    pod.filter(|pod| !is_terminating(&pod.metadata)).map(Write::delete).map(Step::Pod)
}
