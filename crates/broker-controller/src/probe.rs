//! Probes Redpanda. Only Pods of the Broker's own cluster and namespace are contacted.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use quorate_core::broker::{Admin, Broker, NodeId};
use quorate_core::{metadata::is_terminating, pods};
use quorate_net::Destination;
use quorate_redpanda::{Access, AdminApi, Error, Keys, Membership};
use quorate_runtime::Api;
use tokio::time::Instant;

use crate::address::Address;
use crate::observations::{self, ClusterAnswer, Objects, OwnAnswer, ProbeError, ProbeRequest, ProbeResults};

const DEADLINE: Duration = Duration::from_secs(2);
const SECRETS_LIFETIME: Duration = Duration::from_secs(60);
/// How many other brokers are tried in one probe.
const MAX_PEERS: usize = 4;

/// One Broker's connections: to its own Pod, and to one other.
#[derive(Clone)]
pub struct Connections<C> {
    own: Session<C>,
    peer: Session<C>,
}

/// A connection to one Pod at a time. It is kept while it works.
#[derive(Clone)]
struct Session<C> {
    /// The Pod's UID, and what the connection was opened with.
    open: Option<(Option<String>, Destination, Admin, C)>,
    secrets: Option<(Admin, Instant, Access)>,
}

impl<C> Default for Connections<C> {
    fn default() -> Self {
        let new = || Session { open: None, secrets: None };
        Self { own: new(), peer: new() }
    }
}

pub struct Prober<'a, A, R> {
    pub api: &'a A,
    pub redpanda: &'a R,
    pub now: Instant,
    pub broker: &'a Broker,
    pub objects: &'a Objects,
}

impl<A: Api, R: AdminApi<Connection = C>, C: Clone> Prober<'_, A, R> {
    /// Also returns the connection that the member list came from.
    pub async fn probe(&self, connections: &mut Connections<C>) -> (ProbeResults, Option<C>) {
        let (own, peer) =
            tokio::join!(self.ask_own(&mut connections.own), self.ask_peers(&mut connections.peer));
        // A peer's answer is preferred, because a broker that was cut off or removed does not know it.
        let cluster = match (peer, &own) {
            (Ok(answer), _) => Ok(answer),
            (Err(_), Ok((_, via))) => self.ask_about_cluster(via).await.map(|answer| (answer, via.clone())),
            (Err(peer), Err(own)) => Err(peer.unwrap_or_else(|| own.clone())),
        };
        let pod_uid = self.objects.pod.as_ref().and_then(|pod| pod.uid());
        let via = cluster.as_ref().ok().map(|it| it.1.clone());
        (ProbeResults { pod_uid, own: own.map(|it| it.0), cluster: cluster.map(|it| it.0) }, via)
    }

    async fn ask_own(&self, session: &mut Session<C>) -> Result<(OwnAnswer, C), ProbeError> {
        let pod = self.objects.pod.as_deref().ok_or_else(|| ProbeError::unreachable("there is no Pod"))?;
        let (via, id) = self.open(session, pod).await?;
        let is_ready = self.redpanda.is_ready(&via).await?;
        let knows_leader = is_ready && self.redpanda.leader(&via).await?.is_some();
        let request = ProbeRequest::about(self.broker, self.objects);
        let is_drained =
            is_ready && request.is_drained && self.redpanda.own_maintenance(&via).await?.is_drained();
        let cluster_uuid = if is_ready { self.uuid(&via).await } else { None };
        Ok((OwnAnswer { id, cluster_uuid, is_ready, knows_leader, is_drained }, via))
    }

    /// The error is the first peer's, or `None` if there are no peers.
    async fn ask_peers(&self, session: &mut Session<C>) -> Result<(ClusterAnswer, C), Option<ProbeError>> {
        let connected = session.open.as_ref().and_then(|(uid, ..)| uid.clone());
        let mut peers: Vec<_> = self.objects.peers.iter().filter(|pod| !is_terminating(pod.meta())).collect();
        peers.sort_by_key(|pod| (pod.metadata.uid != connected, !pods::is_ready(pod)));
        let mut first_error = None;
        for pod in peers.into_iter().take(MAX_PEERS) {
            match self.ask_peer(session, pod).await {
                Ok(answer) => return Ok(answer),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        Err(first_error)
    }

    async fn ask_peer(&self, session: &mut Session<C>, pod: &Pod) -> Result<(ClusterAnswer, C), ProbeError> {
        let (via, id) = self.open(session, pod).await?;
        let cluster = self.ask_about_cluster(&via).await?;
        cluster.check_uuid(observations::recorded_uuid(self.broker, self.objects))?;
        if !cluster.members.iter().any(|it| it.node_id == id && it.membership_status == Membership::Active) {
            return Err(ProbeError::unreachable("the broker that answered is leaving the cluster"));
        }
        Ok((cluster, via))
    }

    async fn ask_about_cluster(&self, via: &C) -> Result<ClusterAnswer, ProbeError> {
        let members = self.redpanda.brokers(via).await?;
        let mut cluster = ClusterAnswer { members, uuid: self.uuid(via).await, ..ClusterAnswer::default() };
        let request = ProbeRequest::about(self.broker, self.objects);
        if request.health {
            cluster.health = self.redpanda.health(via).await.ok();
        }
        if let Some(node) = request.decommission {
            cluster.decommission =
                self.redpanda.decommission_status(via, node).await.ok().map(|it| (node, it));
            if cluster
                .members
                .iter()
                .any(|it| it.node_id == node && it.membership_status == Membership::Active)
            {
                cluster.partitions = match self.redpanda.partitions(via).await {
                    Ok(all) => Some(all.into_iter().filter(|partition| partition.is_on(node)).collect()),
                    Err(Error::Unavailable(_) | Error::Unreachable(_)) => None,
                    // Such as a list that is too long or too slow. Redpanda still reports what does not fit, only later.
                    Err(_) => Some(Vec::new()),
                };
            }
        }
        Ok(cluster)
    }

    async fn uuid(&self, via: &C) -> Option<String> {
        self.redpanda.cluster_uuid(via).await.ok().filter(|uuid| !uuid.is_empty())
    }

    /// An outdated Pod may accept only the settings that it was created with.
    async fn open(&self, session: &mut Session<C>, pod: &Pod) -> Result<(C, NodeId), ProbeError> {
        let admin = &self.broker.spec.admin;
        let answer = self.open_with(session, admin, pod).await;
        match answer.as_ref().err().and_then(|_| Admin::of_pod(pod.meta())).filter(|older| older != admin) {
            Some(older) => self.open_with(session, &older, pod).await.or(answer),
            None => answer,
        }
    }

    /// Checks which broker answers, because a dead Pod's IP may have been given to a broker of another cluster.
    async fn open_with(
        &self,
        session: &mut Session<C>,
        admin: &Admin,
        pod: &Pod,
    ) -> Result<(C, NodeId), ProbeError> {
        let address = Address::of(pod);
        let destination = Destination::pod(pod, admin.port).filter(|_| !pods::has_ended(pod));
        let destination = destination.ok_or_else(|| ProbeError::unreachable("the Pod has no IP"))?;
        session.secrets.take_if(|(of, read_at, _)| of != admin || self.now - *read_at > SECRETS_LIFETIME);
        let same = (&pod.metadata.uid, &destination, admin);
        let kept = session.open.take().filter(|(uid, at, of, _)| (uid, at, of) == same);
        let (kept, read_at, access) = match &session.secrets {
            Some((_, read_at, access)) => (kept.map(|(.., via)| via), *read_at, access.clone()),
            None => (None, self.now, self.read_secrets(admin).await?),
        };
        let name = admin.tls.as_ref().and_then(|tls| tls.server_name.as_ref()).unwrap_or(&address.host);
        let via =
            kept.map_or_else(|| self.redpanda.connect(destination.clone(), name, &access, DEADLINE), Ok)?;
        session.secrets = Some((admin.clone(), read_at, access));
        let config = self.redpanda.node_config(&via).await.inspect_err(|error| {
            session.secrets.take_if(|_| error.is_about_access());
        })?;
        if let Some(other) = config.advertised_rpc_api.map(|it| it.address).filter(|it| !address.has(it)) {
            let message = format!("the broker at its IP advertises {other}, which is not {}", address.host);
            return Err(ProbeError::unreachable(message));
        }
        let id = config.node_id.ok_or_else(|| ProbeError::unreachable("the broker has no node ID yet"))?;
        session.open = Some((pod.uid(), destination, admin.clone(), via.clone()));
        Ok((via, id))
    }

    async fn read_secrets(&self, admin: &Admin) -> Result<Access, ProbeError> {
        let namespace = self.broker.namespace().unwrap_or_default();
        let keys = Keys::read(admin, |name| self.api.get(&namespace, name)).await;
        keys.and_then(|keys| keys.access()).map_err(|(reason, message)| ProbeError { reason, message })
    }
}
