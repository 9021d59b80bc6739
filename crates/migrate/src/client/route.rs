//! How Pods are reached: directly, or through the API server.

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::{Client, ResourceExt};
use quorate_core::{metadata::is_terminating, pods};
use quorate_net::{Address, Destination, Network};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Route {
    /// Directly from a Pod, and by port-forward from anywhere else
    Auto,
    Direct,
    PortForward,
}

impl Route {
    pub fn address(self, client: &Client, pod: &Pod, port: u16) -> Result<Address> {
        let name = pod.name_any();
        let network = if self == Self::Direct {
            // Passwords are sent to this address. A Pod that has stopped or lost its node keeps its IP in status, even
            // after another Pod has been given that IP.
            let is_live = pods::is_ready(pod) && !pods::has_ended(pod) && !is_terminating(&pod.metadata);
            ensure!(is_live, "Pod {name} is not ready, so another Pod may have its IP");
            Network::direct()
        } else {
            Network::port_forward(client.clone())
        };
        Ok(network
            .address(Destination::pod(pod, port).with_context(|| format!("Pod {name} has no address"))?))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn only_a_ready_pods_ip_is_used() {
        let client = kube::Config::new("http://127.0.0.1:1".parse().unwrap()).try_into().unwrap();
        let address = |metadata: Value, phase: &str, ready: &str| {
            let conditions = json!([{"type": "Ready", "status": ready}]);
            let status = json!({"phase": phase, "podIP": "127.0.0.1", "conditions": conditions});
            let pod = serde_json::from_value(json!({"metadata": metadata, "status": status})).unwrap();
            Route::Direct.address(&client, &pod, 1).ok().map(|it| it.socket())
        };
        assert_eq!(address(json!({}), "Running", "True"), Some(([127, 0, 0, 1], 1).into()));
        assert_eq!(address(json!({}), "Running", "False"), None);
        assert_eq!(address(json!({}), "Failed", "True"), None);
        assert_eq!(address(json!({"deletionTimestamp": "2030-01-01T00:00:00Z"}), "Running", "True"), None);
    }
}
