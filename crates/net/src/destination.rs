use std::{net::SocketAddr, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

/// A port of a Pod, or of a host outside Kubernetes. It takes a [`Network`](crate::Network) to connect to it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination {
    pub(crate) socket: SocketAddr,
    pub(crate) pod: Option<Arc<PodName>>,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct PodName {
    pub namespace: String,
    pub name: String,
}

impl Destination {
    /// `None` while the Pod has no IP address.
    pub fn pod(pod: &Pod, port: u16) -> Option<Self> {
        let ip = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
        let name = PodName { namespace: pod.namespace().unwrap_or_default(), name: pod.name_any() };
        Some(Self { socket: SocketAddr::new(ip, port), pod: Some(name.into()) })
    }

    pub fn host(socket: SocketAddr) -> Self {
        Self { socket, pod: None }
    }

    pub fn socket(&self) -> SocketAddr {
        self.socket
    }
}
