//! Carries out a step. It makes no choices.

use std::time::Duration;

use quorate_core::{
    Reason,
    broker_cluster::{AppliedConfig, BrokerCluster},
};
use quorate_redpanda::{ConfigPatch, Error};
use quorate_runtime::{Failure, Kube};
use tracing::info;

use crate::{monitor::Monitor, plan::Step, render::is_secret};

const CALL_DEADLINE: Duration = Duration::from_secs(10);

pub async fn execute(
    kube: &Kube,
    monitor: &Monitor,
    cluster: &BrokerCluster,
    step: &Step,
) -> Result<(), Failure> {
    let stored = cluster.status.as_ref();
    match step {
        Step::Confirm => Err(Failure::Outdated),
        Step::Record(status) => kube.write_status(cluster, stored, status.as_ref()).await.map(drop),
        Step::Cluster(write) => kube.write(write).await,
        Step::Broker(write) => kube.write(write).await,
        Step::Service(write) => kube.write(write).await,
        Step::Budget(write) => kube.write(write).await,
        Step::ConfigMap(write) => kube.write(write).await,
        Step::Configure { via, patch, applied } => {
            let mut applied: AppliedConfig = applied.clone();
            applied.version = configure(kube, monitor, via, patch).await?;
            let mut status = stored.cloned().unwrap_or_default();
            status.applied_config = Some(applied);
            kube.write_status(cluster, stored, &status).await.map(drop)
        }
    }
}

async fn configure(kube: &Kube, monitor: &Monitor, via: &str, patch: &ConfigPatch) -> Result<i64, Failure> {
    let client = monitor.client(via).ok_or(Failure::Outdated)?.within(CALL_DEADLINE);
    kube.check_leading()?;
    match client.patch_cluster_config(patch).await {
        Ok(version) => {
            info!(version, "set the cluster properties");
            Ok(version)
        }
        Err(Error::InvalidConfig(mut faults)) => {
            // Redpanda's text can quote the value.
            faults
                .iter_mut()
                .filter(|(name, _)| is_secret(name))
                .for_each(|(_, why)| *why = "invalid".into());
            let message = Error::InvalidConfig(faults).to_string();
            Err(Failure::Blocked { reason: Reason::ConfigRejected, message })
        }
        Err(error) => Err(Failure::failed(format!("cannot set the cluster properties: {error}"))),
    }
}
