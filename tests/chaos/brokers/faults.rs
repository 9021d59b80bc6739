//! The edits and faults. None of them destroys a volume, so no record may be lost.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use quorate_core::{broker::Broker, names::ALLOW_DELETION};
use quorate_tests::Namespace;
use serde_json::{Value, json};
use tokio::task::block_in_place;
use xtask::lab;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Roll,
    RestartingProperty,
    Scale,
    Replace,
    DeletePod,
    DeleteBroker,
    DeleteSecret,
    Kill,
    Isolate,
    FreezeMajority,
    CrashBrokerController,
    CrashClusterController,
}

impl Fault {
    pub const ALL: [Self; 12] = [
        Self::Roll,
        Self::RestartingProperty,
        Self::Scale,
        Self::Replace,
        Self::DeletePod,
        Self::DeleteBroker,
        Self::DeleteSecret,
        Self::Kill,
        Self::Isolate,
        Self::FreezeMajority,
        Self::CrashBrokerController,
        Self::CrashClusterController,
    ];

    /// The fault lasts until the result is dropped. `number` chooses among its variants.
    pub async fn inject(self, ns: &Namespace, broker: &str, number: u32) -> Result<Vec<lab::Fault>> {
        let patch = |object: &str, spec: Value| {
            ns.kubectl(&format!("patch {object} --type=merge --patch={}", json!({"spec": spec})))
        };
        let edit = |spec| patch("brokercluster/rp", spec).map(drop);
        let pod = async || anyhow::Ok(ns.api::<Pod>().get(broker).await?);
        match self {
            Self::Roll => {
                edit(json!({"podTemplate": {"metadata": {"labels": {"roll": number.to_string()}}}}))?
            }
            Self::RestartingProperty => {
                edit(json!({"config": {"cluster": {"kafka_qdc_max_latency_ms": 50 + number % 50}}}))?
            }
            Self::Scale => edit(json!({"replicas": 3 + number % 2}))?,
            Self::Replace => {
                let all = ns.api::<Broker>().list(&Default::default()).await?;
                ensure!(all.iter().all(|it| !it.spec.decommission), "a broker is already leaving");
                patch(&format!("broker/{broker}"), json!({"decommission": true}))?;
            }
            Self::DeletePod => {
                // The controllers must cope without the admission guard.
                ns.kubectl(&format!("annotate pod {broker} --overwrite {ALLOW_DELETION}=true"))?;
                ns.kubectl(&format!("delete pod {broker} --wait=false"))?;
            }
            Self::DeleteBroker => drop(ns.kubectl(&format!("delete broker {broker} --wait=false"))?),
            // Each of these can be made again from another.
            Self::DeleteSecret => {
                let role = ["", "-server-tls", "-peer-tls"][number as usize % 3];
                ns.kubectl(&format!("delete secret rp-redpanda{role}"))?;
            }
            Self::Kill => pod().await.and_then(|pod| block_in_place(|| ns.lab.kill(&pod)))?,
            Self::Isolate => {
                return pod().await.and_then(|pod| Ok(vec![block_in_place(|| ns.lab.isolate(&pod))?]));
            }
            Self::FreezeMajority => {
                let all = ns.api::<Pod>().list(&Default::default()).await?.items;
                return block_in_place(|| {
                    all.iter().take(all.len() / 2 + 1).map(|pod| ns.lab.freeze(pod)).collect()
                });
            }
            Self::CrashBrokerController => ns.broker_controller().crash().await?,
            Self::CrashClusterController => ns.broker_cluster_controller().crash().await?,
        }
        Ok(Vec::new())
    }
}
