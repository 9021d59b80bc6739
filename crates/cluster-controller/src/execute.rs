//! Carries out a step. It makes no choices.

use std::time::Duration;

use k8s_openapi::{api::core::v1::Secret, apimachinery::pkg::apis::meta::v1::ObjectMeta, jiff::Timestamp};
use kube::ResourceExt;
use quorate_core::{EtcdCluster, Write, names};
use quorate_runtime::{Failure, Kube};
use tracing::info;

use crate::{
    monitor::Monitor,
    pki,
    plan::{Call, Step},
};

/// The member has handed over and has nothing to flush. More time would only go to waiting for open watches.
const RESTART_GRACE_SECONDS: u32 = 2;
const CALL_DEADLINE: Duration = Duration::from_secs(5);

pub async fn execute(
    kube: &Kube,
    monitor: &Monitor,
    cluster: &EtcdCluster,
    step: &Step,
) -> Result<(), Failure> {
    match step {
        Step::Confirm | Step::Locate => Err(Failure::Outdated),
        Step::Record(status) => {
            kube.write_status(cluster, cluster.status.as_ref(), status.as_ref()).await.map(drop)
        }
        Step::Member(write) => kube.write(write).await,
        Step::Service(write) => kube.write(write).await,
        Step::Budget(write) => kube.write(write).await,
        Step::Secret(write) => kube.write(write).await,
        Step::IssuePeerCertificate { new_ca, certificate } => {
            issue(kube, cluster, new_ca.as_deref(), certificate).await
        }
        Step::Restart(pod) => kube.delete(pod.as_ref(), Some(RESTART_GRACE_SECONDS)).await,
        Step::Etcd { via, call } => ask(kube, monitor, via, call).await,
    }
}

async fn ask(kube: &Kube, monitor: &Monitor, via: &str, call: &Call) -> Result<(), Failure> {
    let client = monitor.client(via).ok_or(Failure::Outdated)?.within(CALL_DEADLINE);
    kube.check_leading()?;
    let (what, answer) = match call {
        Call::AddLearner { peer_url } => {
            (format!("add the learner {peer_url}"), client.add_learner(peer_url).await)
        }
        Call::Promote(id) => (format!("promote {id}"), client.promote(*id).await),
        Call::Remove(id) => (format!("remove {id}"), client.remove(*id).await),
        Call::MoveLeader(id) => (format!("move leadership to {id}"), client.move_leader(*id).await),
    };
    match answer {
        Ok(()) => {
            info!("asked etcd to {what}");
            Ok(())
        }
        Err(error) if error.is_transient() => Err(Failure::NotYet(format!("cannot {what} yet: {error}"))),
        Err(error) => Err(Failure::failed(format!("cannot {what}: {error}"))),
    }
}

async fn issue(
    kube: &Kube,
    cluster: &EtcdCluster,
    new_ca: Option<&ObjectMeta>,
    certificate: &ObjectMeta,
) -> Result<(), Failure> {
    let (name, now) = (cluster.name_any(), Timestamp::now());
    let ca_name = names::peer_ca_secret(&name);
    let unusable =
        |error: anyhow::Error| Failure::failed(format!("cannot sign with the Secret {ca_name}: {error:#}"));
    let ca: Secret = match new_ca {
        Some(metadata) => {
            let ca = pki::new_ca(metadata.clone(), now).map_err(unusable)?;
            kube.write(&Write::create(ca.clone())).await?;
            ca
        }
        None => {
            kube.get(&cluster.namespace().unwrap_or_default(), &ca_name).await?.ok_or(Failure::Outdated)?
        }
    };
    kube.write(&Write::create(
        pki::new_peer_certificate(certificate.clone(), &name, &ca, now).map_err(unusable)?,
    ))
    .await
}
