//! Reaching a Pod's port: at its own address, or through the API server.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    net::{IpAddr, Ipv4Addr, SocketAddr},
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::Portforwarder};
use quorate_core::{metadata::is_terminating, pods};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::site::request;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    /// Directly from a Pod, and by port-forward from anywhere else
    #[default]
    Auto,
    Direct,
    PortForward,
}

pub struct Tunnels {
    is_direct: bool,
    /// By the Pod's UID and port.
    open: RefCell<BTreeMap<(String, u16), SocketAddr>>,
    listeners: RefCell<JoinSet<()>>,
}

impl Tunnels {
    pub fn new(route: Route) -> Self {
        let is_direct = route == Route::Direct;
        Self { is_direct, open: RefCell::default(), listeners: RefCell::default() }
    }

    pub async fn open(&self, pods: Api<Pod>, pod: &Pod, port: u16) -> Result<SocketAddr> {
        let name = pod.name_any();
        if self.is_direct {
            return Ok(SocketAddr::new(own_address(pod)?, port));
        }
        let key = (pod.uid().unwrap_or_default(), port);
        if let Some(address) = self.open.borrow().get(&key) {
            return Ok(*address);
        }
        // The first is made here, where a refusal can be reported in its own words.
        let first = request(pods.portforward(&name, &[port])).await;
        let mut first = Some(first.with_context(|| format!("cannot forward a port of Pod {name}"))?);
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        let address = listener.local_addr()?;
        self.listeners.borrow_mut().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(carry(stream, first.take(), pods.clone(), name.clone(), port));
            }
        });
        self.open.borrow_mut().insert(key, address);
        Ok(address)
    }
}

/// Passwords are sent there. Status keeps the IP of a Pod that has stopped or lost its node, when another Pod
/// may have it.
fn own_address(pod: &Pod) -> Result<IpAddr> {
    let name = pod.name_any();
    let is_there = pods::is_ready(pod) && !pods::has_ended(pod) && !is_terminating(&pod.metadata);
    ensure!(is_there, "Pod {name} is not ready, so its address may be another Pod's");
    let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    ip.with_context(|| format!("Pod {name} has no address"))
}

/// A failure closes the connection, which is how the client learns of it.
async fn carry(mut near: TcpStream, ready: Option<Portforwarder>, pods: Api<Pod>, pod: String, port: u16) {
    let forwarder = match ready {
        Some(forwarder) => Ok(forwarder),
        None => request(pods.portforward(&pod, &[port])).await,
    };
    let Ok(mut forwarder) = forwarder else { return };
    if let Some(mut far) = forwarder.take_stream(port) {
        _ = near.set_nodelay(true);
        _ = tokio::io::copy_bidirectional(&mut near, &mut far).await;
    }
    forwarder.abort();
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_ready_pod_is_taken_to_have_its_address() {
        let address = |metadata: Value, phase: &str, ready: &str| {
            let conditions = json!([{"type": "Ready", "status": ready}]);
            let status = json!({"phase": phase, "podIP": "127.0.0.1", "conditions": conditions});
            own_address(&serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap())
                .ok()
        };
        assert_eq!(address(json!({}), "Running", "True"), Some(Ipv4Addr::LOCALHOST.into()));
        assert_eq!(address(json!({}), "Running", "False"), None);
        assert_eq!(address(json!({}), "Failed", "True"), None);
        assert_eq!(address(json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}), "Running", "True"), None);
    }
}
