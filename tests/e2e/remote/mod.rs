//! Controllers that serve another Kubernetes cluster. The tests in `full` run in a management lab, beside a remote one.

mod full;
mod ipv6;

use k8s_openapi::api::coordination::v1::Lease;
use xtask::lab::{Lab, NAMESPACE};

use crate::{plugin::as_admin, prelude::*};

/// Waits until every controller that a remote cluster wants is in this state.
async fn all_are(local: &Namespace, remote: &str, state: &str) -> Result<()> {
    all_say(local, remote, state, "").await
}

/// The same, with `words` in each one's message.
async fn all_say(local: &Namespace, remote: &str, state: &str, words: &str) -> Result<()> {
    eventually(&format!("{remote} to be {state}"), async || {
        let mut list = as_admin(local, "remote list --output=json")?;
        let listing: Value = serde_json::from_str(&tokio::task::block_in_place(|| list.read())?)?;
        let reports = listing["clusters"][remote].as_object().context("it is not listed")?;
        let wanted: Vec<_> = reports.values().filter(|report| report["state"] != "NotEnabled").collect();
        let agrees = |it: &&Value| it["state"] == state && it["message"].to_string().contains(words);
        ensure!(wanted.len() >= 4 && wanted.iter().all(agrees), "{listing:#}");
        Ok(())
    })
    .await
}

/// Runs kubectl in the namespace of the current lab's controllers.
fn at_home(args: &[&str]) -> Result<String> {
    let mut kubectl = Lab::current()?.command("kubectl");
    tokio::task::block_in_place(|| kubectl.args(["--namespace", NAMESPACE]).args(args).read())
}

/// Each controller's Pod and restart count.
fn controller_processes() -> Result<String> {
    at_home(&["get", "pods", "--output=jsonpath={..metadata.uid} {..restartCount}"])
}

/// The one Pod of the cluster controller.
async fn controller_pod(local: &Namespace) -> Result<Pod> {
    local.cluster_controller().pods().await?.pop().context("it has no Pod")
}

async fn metrics(local: &Namespace) -> Result<String> {
    http_get(&controller_pod(local).await?, 8080, "/metrics").await
}

async fn holder(there: &Namespace, namespace: &str, lease: &str) -> Result<Option<String>> {
    let lease = kube::Api::<Lease>::namespaced(there.client.clone(), namespace).get(lease).await?;
    Ok(lease.spec.and_then(|spec| spec.holder_identity))
}
