//! Hand-written Brokers, with the test as the issuer of their grants.

mod alone;
mod lifecycle;
mod ownership;
mod secure;
mod validation;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate_core::broker::{Broker, BrokerStatus, Grant, NodeId, Phase, names as marks};
use quorate_tests::brokers::{self, DATA_VOLUME, Handwritten};

use crate::prelude::*;

/// The Broker `rp-<index>` of the cluster `rp`.
fn manifest(files: &Handwritten, index: u32) -> Value {
    let claim = json!({"metadata": {"name": DATA_VOLUME}, "spec": Handwritten::claim_spec()});
    json!({
        "apiVersion": "quorate.io/v1alpha1", "kind": "Broker", "metadata": {"name": format!("rp-{index}")},
        "spec": {
            "clusterRef": {"name": "rp"}, "networkIndex": index,
            "podTemplate": files.pod_template(), "storage": {"volumeClaimTemplates": [claim]},
        },
    })
}

fn list(items: impl IntoIterator<Item = Value>) -> Value {
    json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(items)})
}

/// Starts `rp-0` and onwards, and waits until all are stable.
async fn start(ns: &Namespace, count: u32) -> Result<Handwritten<'_>> {
    let files = Handwritten::new(ns, "rp", count);
    files.apply()?;
    ns.apply(&list((0..count).map(|index| manifest(&files, index))))?;
    for index in 0..count {
        let status = Handle(ns, &format!("rp-{index}")).stable().await?;
        assert_eq!((status.phase, status.node_id), (Phase::Running, Some(NodeId(index.try_into()?))));
    }
    Ok(files)
}

/// The IDs that Redpanda lists.
async fn members(ns: &Namespace, pod: &str, expected: &[i32]) -> Result<()> {
    eventually(&format!("the members to be {expected:?}"), async || {
        let ids: Vec<_> = ns.admin(pod).await?.brokers().await?.iter().map(|b| b.node_id.0).collect();
        ensure!(ids == expected, "they are {ids:?}");
        Ok(())
    })
    .await
}

/// A Broker, and the Pod and claim of the same name.
#[derive(Clone, Copy)]
struct Handle<'a>(&'a Namespace, &'a str);

impl Handle<'_> {
    async fn get(self) -> Result<Broker> {
        Ok(self.0.api().get(self.1).await?)
    }

    async fn pod(self) -> Result<Pod> {
        Ok(self.0.api().get(self.1).await?)
    }

    async fn claim(self) -> Result<Claim> {
        Ok(self.0.api().get(&marks::claim(DATA_VOLUME, self.1)).await?)
    }

    async fn uids(self) -> Result<[Option<String>; 2]> {
        let (pod, claim) = (self.pod().await?, self.claim().await?);
        ensure!(
            pod.metadata.deletion_timestamp.or(claim.metadata.deletion_timestamp).is_none(),
            "one is going"
        );
        Ok([pod.metadata.uid, claim.metadata.uid])
    }

    async fn patch(self, patch: Value) -> Result<()> {
        let patch = kube::api::Patch::Merge(patch);
        Ok(self.0.api::<Broker>().patch(self.1, &Default::default(), &patch).await.map(drop)?)
    }

    async fn edit(self, spec: Value) -> Result<()> {
        self.patch(json!({"spec": spec})).await
    }

    async fn annotate(self, key: &str, value: Option<&str>) -> Result<()> {
        self.patch(json!({"metadata": {"annotations": {key: value}}})).await
    }

    /// Grants what the spec asks for, until `seconds` from now.
    async fn grant(self, seconds: i64) -> Result<()> {
        let deadline = Timestamp::now() + SignedDuration::from_secs(seconds);
        let grant = Grant { checksum: self.get().await?.spec.checksum(), deadline };
        self.annotate(marks::ROLL_GRANT, Some(&grant.to_string())).await
    }

    /// Waits for a condition, written `Type=Status/Reason`, whose message has these words.
    async fn says(self, expected: &str, words: &str) -> Result<BrokerStatus> {
        eventually(&format!("{} to say {expected}: {words}", self.1), async || {
            let broker = self.get().await?;
            let status = broker.status.context("it has no status")?;
            let line = |c: &k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition| {
                format!("{}={}/{}: {}", c.type_, c.status, c.reason, c.message)
            };
            let lines: Vec<_> = status.conditions.iter().map(line).collect();
            let is_said = lines.iter().any(|line| line.starts_with(expected) && line.contains(words));
            ensure!(
                is_said && status.observed_generation == broker.metadata.generation,
                "it says {lines:#?}"
            );
            Ok(status)
        })
        .await
    }

    async fn stable(self) -> Result<BrokerStatus> {
        self.says("Stable=True/Reconciled", "").await
    }

    /// Runs the command that the condition `Stable` ends with.
    fn obey(self, status: &BrokerStatus) -> Result<()> {
        let stable = status.conditions.iter().find(|c| c.type_ == "Stable").context("it has no Stable")?;
        self.0.kubectl(stable.message.split_once("kubectl ").context("it names no command")?.1).map(drop)
    }
}
