//! What the planning of CAs and certificates needs to know about a cluster, whatever its store.

use std::sync::Arc;

use k8s_openapi::api::core::v1::{Pod, Secret};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use quorate_core::{metadata::is_terminating, pods};

use crate::role::{Role, Side};

pub trait Subject {
    fn meta(&self) -> &ObjectMeta;

    fn now(&self) -> Timestamp;

    /// Quorate's own.
    fn secrets(&self) -> &[Arc<Secret>];

    fn pods(&self) -> &[Arc<Pod>];

    /// Sets the labels and annotations of one of Quorate's Secrets. They live as long as the claims.
    fn stamp(&self, secret: &mut ObjectMeta);

    /// The Secret with a managed CA's key. No Pod mounts it.
    fn ca_secret(&self, side: Side) -> String;

    /// The Secret that a certificate is used from.
    fn leaf_secret(&self, role: Role) -> String;

    /// The common name and the other names of a managed certificate.
    fn names(&self, role: Role) -> (String, Vec<String>);

    /// The CAs that each Pod, and each template of one, names as PEM.
    fn trusted(&self, side: Side) -> Vec<(Option<String>, RunState)>;

    /// What a person can do once running members trust no CA that is left.
    fn way_out(&self) -> &'static str;

    /// Whether members or the controller cannot do without a certificate.
    fn is_essential(&self, _role: Role, _exists: bool) -> bool {
        true
    }

    /// Whether somebody else copies the certificates to the members' hosts.
    fn is_external(&self) -> bool {
        false
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum RunState {
    /// It is given the current CAs before it runs again, if it ever does.
    Stopped,
    MayStart,
    Running,
}

impl RunState {
    pub fn of(pod: &Pod) -> Self {
        match (pods::is_running(pod), is_terminating(&pod.metadata)) {
            (true, _) => Self::Running,
            (false, false) => Self::MayStart,
            (false, true) => Self::Stopped,
        }
    }
}
