use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use quorate_core::{EtcdMember, Reason, Truth, Verdict, Write, metadata::is_terminating};

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Pod(Write<Pod>),
    /// Delete a Pod with no grace period.
    RemovePod(Box<Pod>),
    Claim(Write<PersistentVolumeClaim>),
    Service(Write<Service>),
    /// Try the Pod of `spec.nextTemplate`, unless it is already known to be refused, and store the result.
    DryRun {
        member: Box<EtcdMember>,
        revision: String,
        pod: Result<Box<Pod>, String>,
    },
}

impl Step {
    pub fn renders_pod(&self) -> bool {
        matches!(self, Self::Pod(Write::Create(_)) | Self::DryRun { .. })
    }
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
