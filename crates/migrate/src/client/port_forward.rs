//! Connections to a Pod's port, either direct or port-forwarded through the API server.

use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::{cell::RefCell, collections::BTreeMap};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Api, ResourceExt, api::Portforwarder};
use quorate_core::{metadata::is_terminating, pods};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use super::request::request;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    /// Directly from a Pod, and by port-forward from anywhere else
    Auto,
    Direct,
    PortForward,
}

#[derive(Default)]
pub struct Tunnels {
    /// By the Pod's UID and port.
    open: RefCell<BTreeMap<(String, u16), SocketAddr>>,
    listeners: RefCell<JoinSet<()>>,
}

impl Tunnels {
    pub async fn open(&self, route: Route, pods: Api<Pod>, pod: &Pod, port: u16) -> Result<SocketAddr> {
        let name = pod.name_any();
        if route == Route::Direct {
            return Ok(SocketAddr::new(pod_ip(pod)?, port));
        }
        let key = (pod.uid().unwrap_or_default(), port);
        if let Some(address) = self.open.borrow().get(&key) {
            return Ok(*address);
        }
        // Open the first connection here, so that the API server's error can be reported.
        let first = request(pods.portforward(&name, &[port])).await;
        let mut first = Some(first.with_context(|| format!("cannot forward a port of Pod {name}"))?);
        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
        let address = listener.local_addr()?;
        self.listeners.borrow_mut().spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(forward(stream, first.take(), pods.clone(), name.clone(), port));
            }
        });
        self.open.borrow_mut().insert(key, address);
        Ok(address)
    }
}

/// Passwords are sent to this address. A Pod that has stopped or lost its node keeps its IP in status, even after
/// another Pod has been given that IP.
fn pod_ip(pod: &Pod) -> Result<IpAddr> {
    let name = pod.name_any();
    let is_live = pods::is_ready(pod) && !pods::has_ended(pod) && !is_terminating(&pod.metadata);
    ensure!(is_live, "Pod {name} is not ready, so another Pod may have its IP");
    let ip = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    ip.with_context(|| format!("Pod {name} has no address"))
}

/// On failure this closes the local connection, so the client sees an error.
async fn forward(mut local: TcpStream, ready: Option<Portforwarder>, pods: Api<Pod>, pod: String, port: u16) {
    let forwarder = match ready {
        Some(forwarder) => Ok(forwarder),
        None => request(pods.portforward(&pod, &[port])).await,
    };
    let Ok(mut forwarder) = forwarder else { return };
    if let Some(mut remote) = forwarder.take_stream(port) {
        _ = local.set_nodelay(true);
        _ = tokio::io::copy_bidirectional(&mut local, &mut remote).await;
    }
    forwarder.abort();
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[test]
    fn only_a_ready_pods_ip_is_used() {
        let address = |metadata: Value, phase: &str, ready: &str| {
            let conditions = json!([{"type": "Ready", "status": ready}]);
            let status = json!({"phase": phase, "podIP": "127.0.0.1", "conditions": conditions});
            pod_ip(&serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap()).ok()
        };
        assert_eq!(address(json!({}), "Running", "True"), Some(Ipv4Addr::LOCALHOST.into()));
        assert_eq!(address(json!({}), "Running", "False"), None);
        assert_eq!(address(json!({}), "Failed", "True"), None);
        assert_eq!(address(json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}), "Running", "True"), None);
    }
}
