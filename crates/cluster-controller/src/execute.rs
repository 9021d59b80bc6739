//! Carries out a step. It makes no choices.

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::{
    api::core::v1::{EphemeralContainer, Pod},
    jiff::Timestamp,
};
use kube::ResourceExt;
use quorate_core::{
    EtcdCluster, Reason, names,
    recovery::{EtcdRecovery, EtcdRecoveryStatus, RecoveryPhase},
};
use quorate_etcd::{Client, Error, Tls};
use quorate_runtime::{Failure, Kube, Notice, lock};
use tracing::info;

use crate::{
    Memory,
    monitor::Monitor,
    plan::{AuthCall, Call, Step},
    secure::{self, Certificate, Issuance, Look, Refresh},
};

/// The member has handed over and has nothing to flush. More time would only go to waiting for open watches.
pub const RESTART_GRACE_SECONDS: u32 = 2;
const CALL_DEADLINE: Duration = Duration::from_secs(5);
const LOOK_DEADLINE: Duration = Duration::from_secs(1);

pub async fn execute(
    kube: &Kube,
    memory: &Memory,
    cluster: &EtcdCluster,
    step: &Step,
) -> Result<(), Failure> {
    let monitor = &memory.monitor;
    match step {
        Step::Confirm | Step::Locate => Err(Failure::Outdated),
        Step::Record(status) => {
            kube.write_status(cluster, cluster.status.as_ref(), status.as_ref()).await.map(drop)
        }
        Step::Cluster(write) => kube.write(write).await,
        Step::Claim(write) => kube.write(write).await,
        Step::Member(write) => kube.write(write).await,
        Step::Answer { request, status } => answer(kube, request, status).await,
        Step::Pod(write) => kube.write(write).await,
        Step::ConfigMap(write) => kube.write(write).await,
        Step::Service(write) => kube.write(write).await,
        Step::Budget(write) => kube.write(write).await,
        Step::Policy(write) => kube.write(write).await,
        Step::Secure(secure::Step::Secret(write)) => kube.write(write).await,
        Step::Secure(secure::Step::Mint(mint)) => match mint.make() {
            Ok(Some(write)) => kube.write(&write).await,
            Ok(None) => Ok(()),
            Err(error) => {
                Err(Failure::failed(format!("cannot fill the Secret {}: its CA {error}", mint.name())))
            }
        },
        Step::Secure(secure::Step::Refresh(order)) => refresh(kube, memory, order).await,
        Step::Secure(secure::Step::Request(wanted)) => request(kube, memory, cluster, wanted).await,
        Step::Restart(pod) => kube.delete(pod.as_ref(), Some(RESTART_GRACE_SECONDS)).await,
        Step::Etcd { via, call } => ask(kube, monitor, via, call).await,
        Step::Start { via, job } => {
            let client = as_root(kube, monitor, via)?;
            memory.jobs.start(monitor, via, &client, *job);
            Ok(())
        }
        Step::Cancel(why) => {
            memory.jobs.cancel(monitor, why);
            Ok(())
        }
        Step::Attach { pod, container } => attach(kube, monitor, pod, container).await,
        Step::Auth { via, call } => change_auth(kube, monitor, via, call).await,
    }
}

async fn answer(kube: &Kube, request: &EtcdRecovery, status: &EtcdRecoveryStatus) -> Result<(), Failure> {
    kube.write_status(request, request.status.as_ref(), status).await?;
    let (warning, reason, note) = match status.phase {
        phase if request.status.as_ref().is_some_and(|last| last.phase == phase) => return Ok(()),
        RecoveryPhase::Complete => (false, Reason::Recovered, status.message.clone()),
        RecoveryPhase::Refused => (true, Reason::RecoveryRefused, status.message.clone()),
        RecoveryPhase::Failed => (true, Reason::RecoveryFailed, status.message.clone()),
        _ => (
            false,
            Reason::Recovering,
            format!("May lose: {}", status.may_lose.as_deref().unwrap_or_default()),
        ),
    };
    kube.announce(request, Notice { warning, reason, note });
    Ok(())
}

/// A policy may forbid ephemeral containers for good, so a refusal is noted for the planner and fails no step.
async fn attach(
    kube: &Kube,
    monitor: &Monitor,
    pod: &Pod,
    container: &EphemeralContainer,
) -> Result<(), Failure> {
    match kube.add_ephemeral_container(pod, container).await {
        Err(Failure::Blocked { message, .. }) => {
            lock(&monitor.chores).refused.insert(pod.uid().unwrap_or_default(), (Timestamp::now(), message));
            Ok(())
        }
        outcome => outcome,
    }
}

async fn ask(kube: &Kube, monitor: &Monitor, via: &str, call: &Call) -> Result<(), Failure> {
    let client = as_root(kube, monitor, via)?;
    let (what, answer) = match call {
        Call::AddLearner { peer_url } => {
            (format!("add the learner {peer_url}"), client.add_learner(peer_url).await)
        }
        Call::Promote(id) => (format!("promote {id}"), client.promote(*id).await),
        Call::Remove(id) => (format!("remove {id}"), client.remove(*id).await),
        Call::MoveLeader(id) => (format!("move leadership to {id}"), client.move_leader(*id).await),
        Call::Disarm(alarm) => {
            let answer = client.disarm(*alarm).await;
            monitor.fresh().await;
            let mut chores = lock(&monitor.chores);
            chores.compacted = None;
            chores.digests.clear();
            (format!("disarm the alarm {alarm:?}"), answer)
        }
    };
    conclude(&what, answer)
}

async fn change_auth(kube: &Kube, monitor: &Monitor, via: &str, call: &AuthCall) -> Result<(), Failure> {
    let client = as_root(kube, monitor, via)?;
    let (what, answer) = match call {
        AuthCall::Enable(password) => ("turn authentication on", client.enable_auth(password).await),
        AuthCall::SetPassword(password) => ("change root's password", client.set_password(password).await),
        AuthCall::Disable => ("turn authentication off", client.disable_auth().await),
    };
    monitor.session.reset();
    // The next pass must not go by what members said before this.
    monitor.fresh().await;
    conclude(what, answer)
}

fn as_root(kube: &Kube, monitor: &Monitor, via: &str) -> Result<Client, Failure> {
    kube.check_leading()?;
    Ok(monitor.client(via).ok_or(Failure::Outdated)?.within(CALL_DEADLINE).with(monitor.session.token()))
}

fn conclude(what: &str, answer: Result<(), Error>) -> Result<(), Failure> {
    match answer {
        Ok(()) => {
            info!("asked etcd to {what}");
            Ok(())
        }
        Err(error) if error.is_transient() || error.wants_new_token() => {
            Err(Failure::NotYet(format!("cannot {what} yet: {error}")))
        }
        Err(error) => Err(Failure::failed(format!("cannot {what}: {error}"))),
    }
}

async fn refresh(kube: &Kube, memory: &Memory, order: &Refresh) -> Result<(), Failure> {
    let Refresh { pod, port, host, access, certificate } = order;
    let look = async {
        let ip = pod.status.as_ref()?.pod_ip.as_ref()?.parse().ok()?;
        let tls = Tls::new(host, &access.servers, access.identity.as_ref()).ok()?;
        tls.is_shown(SocketAddr::new(ip, *port), certificate).await.then(|| certificate.fingerprint())
    };
    let found = tokio::time::timeout(LOOK_DEADLINE, look).await.ok().flatten();
    let (at, is_there) = (Timestamp::now(), found.is_some());
    lock(&memory.looks).insert((pod.uid().unwrap_or_default(), *port), Look { at, found });
    match order.touch(at).filter(|_| !is_there) {
        Some(touch) => kube.write(&touch).await,
        None => Ok(()),
    }
}

async fn request(
    kube: &Kube,
    memory: &Memory,
    cluster: &EtcdCluster,
    wanted: &[Certificate],
) -> Result<(), Failure> {
    let (namespace, selector) =
        (cluster.namespace().unwrap_or_default(), names::selector_string(&cluster.name_any()));
    let found = match kube.list::<Certificate>(&namespace, &selector).await {
        // A list is "not found" only if its kind is.
        Err(Failure::Outdated) => None,
        found => Some(found?),
    };
    for write in wanted.iter().filter_map(|certificate| certificate.write(found.as_ref()?)) {
        kube.write(&write).await?;
    }
    *lock(&memory.issuance) = Some(Issuance { at: Timestamp::now(), wanted: wanted.into(), found });
    Ok(())
}
