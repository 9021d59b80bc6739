//! The installed controllers, from the outside.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use quorate_core::{metadata::is_terminating, pods};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};
use xtask::{
    lab::{Lab, NAMESPACE},
    shell::Run,
};

use crate::{Namespace, eventually};

pub struct Controller {
    lab: Lab,
    client: Client,
    component: &'static str,
}

impl Namespace {
    pub fn cluster_controller(&self) -> Controller {
        Controller { lab: self.lab.clone(), client: self.client.clone(), component: "cluster-controller" }
    }

    pub fn snapshot_controller(&self) -> Controller {
        Controller { component: "snapshot-controller", ..self.cluster_controller() }
    }

    pub fn user_controller(&self) -> Controller {
        Controller { component: "user-controller", ..self.cluster_controller() }
    }

    pub fn broker_controller(&self) -> Controller {
        Controller { component: "broker-controller", ..self.cluster_controller() }
    }

    pub fn broker_cluster_controller(&self) -> Controller {
        Controller { component: "broker-cluster-controller", ..self.cluster_controller() }
    }

    pub fn member_controller(&self) -> Controller {
        Controller { component: "member-controller", ..self.cluster_controller() }
    }
}

impl Controller {
    pub async fn lease(&self) -> Result<Lease> {
        Ok(self.leases().get(&format!("quorate-{}", self.component)).await?)
    }

    fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.client.clone(), NAMESPACE)
    }

    /// Waits for a running Pod to hold the Lease, and returns it.
    pub async fn leader(&self) -> Result<Pod> {
        eventually("a leader", async || {
            let holder = self
                .lease()
                .await?
                .spec
                .and_then(|spec| spec.holder_identity)
                .context("the Lease is free")?;
            let pod: Pod = Api::namespaced(self.client.clone(), NAMESPACE).get(&holder).await?;
            ensure!(pods::is_ready(&pod) && !is_terminating(&pod.metadata), "{holder} is not ready");
            Ok(pod)
        })
        .await
    }

    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let params = ListParams::default().labels(&format!("app.kubernetes.io/component={}", self.component));
        Ok(Api::namespaced(self.client.clone(), NAMESPACE).list(&params).await?.items)
    }

    /// Lets the controller renew its Lease `count` times, two seconds apart. A test that expects nothing to
    /// happen waits on this, which shows that the controller was there to do it.
    pub async fn stays_alive(&self, count: usize) -> Result<()> {
        for _ in 0..count {
            let before = self.lease().await?.spec;
            eventually("a renewal", async || {
                (self.lease().await?.spec != before).then_some(()).context("none came")
            })
            .await?;
        }
        Ok(())
    }

    /// Kills the leader without a graceful shutdown, and has a new Pod take over at once.
    pub async fn crash(&self) -> Result<()> {
        self.replace(&self.leader().await?).await
    }

    /// The same, for a leader that is known.
    pub async fn replace(&self, leader: &Pod) -> Result<()> {
        tokio::task::block_in_place(|| self.lab.kill(leader))?;
        // The kubelet would back off for longer with each crash, and the Lease would have to run out.
        let (pods, leases) = (Api::<Pod>::namespaced(self.client.clone(), NAMESPACE), self.leases());
        pods.delete(&leader.name_any(), &DeleteParams::default().grace_period(0)).await?;
        let release = Patch::Merge(serde_json::json!({"spec": {"holderIdentity": null}}));
        leases.patch(&format!("quorate-{}", self.component), &PatchParams::default(), &release).await?;
        Ok(())
    }

    /// Runs this many replicas until the guard is dropped.
    pub async fn scale(self, replicas: usize) -> Result<Scaled> {
        let guard = Scaled(self);
        guard.0.set_replicas(replicas)?;
        eventually("the replicas", async || {
            let all = guard.0.pods().await?;
            ensure!(all.len() == replicas && all.iter().all(pods::is_ready), "there are {}", all.len());
            Ok(())
        })
        .await?;
        Ok(guard)
    }

    fn set_replicas(&self, replicas: usize) -> Result<()> {
        self.kubectl(&[
            "scale",
            &format!("deployment/quorate-{}", self.component),
            &format!("--replicas={replicas}"),
        ])
        .map(drop)
    }

    pub fn kubectl(&self, args: &[&str]) -> Result<String> {
        tokio::task::block_in_place(|| {
            self.lab.command("kubectl").args(["--namespace", NAMESPACE]).args(args).read()
        })
    }
}

/// Puts a controller back to one replica when dropped.
#[must_use]
pub struct Scaled(Controller);

impl Drop for Scaled {
    fn drop(&mut self) {
        if let Err(error) = self.0.set_replicas(1) {
            eprintln!("cannot restore {}: {error:#}", self.0.component);
        }
    }
}

/// The whole response, status line included.
pub async fn http_get(pod: &Pod, port: u16, path: &str) -> Result<String> {
    let mut stream = TcpStream::connect(SocketAddr::new(crate::address(pod)?, port)).await?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).await?;
    let mut response = String::new();
    stream.read_to_string(&mut response).await?;
    Ok(response)
}
