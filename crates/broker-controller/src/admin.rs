//! Talking to Redpanda. Only the Pods of the Broker's own cluster and namespace are dialled, by IP.

use std::{net::SocketAddr, time::Duration};

use k8s_openapi::api::core::v1::Pod;
use kube::{Resource, ResourceExt};
use quorate_core::{
    broker::{Admin, Broker, NodeId},
    metadata::is_terminating,
    pods,
};
use quorate_redpanda::{self as redpanda, Access, Client, Keys, Maintenance, Membership};
use quorate_runtime::{Failure, Kube};
use tokio::time::Instant;

use crate::{
    address::Address,
    plan::Call,
    world::{Cluster, Objects, Own, Questions, Silence, View, recorded_uuid},
};

const READ_DEADLINE: Duration = Duration::from_secs(2);
const CHANGE_DEADLINE: Duration = Duration::from_secs(10);
const SECRET_LIFE: Duration = Duration::from_secs(60);
/// How many other brokers are tried in one look.
const WITNESSES: usize = 4;

/// One Broker's connections.
#[derive(Default)]
pub struct Dialer {
    own: Line,
    witness: Line,
    /// The broker that gave the last view of the cluster. Changes go to it.
    informant: Option<Client>,
}

impl Dialer {
    pub async fn look(&mut self, kube: &Kube, broker: &Broker, objects: &Objects) -> View {
        let (questions, admin) = (Questions::about(broker, objects), &broker.spec.admin);
        let ask_own = async {
            let pod = objects.pod.as_deref().ok_or_else(|| Silence::unreachable("there is no Pod"))?;
            let (client, id) = self.own.open(kube, admin, pod).await?;
            Ok((own(&client, id, questions).await?, client))
        };
        // The others come first, because a broker that was cut off or removed does not know it.
        let ask_others = async {
            let mut peers: Vec<_> = objects.peers.iter().filter(|pod| !is_terminating(pod.meta())).collect();
            peers.sort_by_key(|pod| (pod.uid() != self.witness.pod_uid(), !pods::is_ready(pod)));
            let mut silence = None;
            for pod in peers.into_iter().take(WITNESSES) {
                let answer = async {
                    let (client, id) = self.witness.open(kube, admin, pod).await?;
                    let cluster = cluster(&client, questions).await?;
                    cluster.check_uuid(recorded_uuid(broker, objects))?;
                    let is_active = |member: &redpanda::Broker| {
                        member.node_id.0 == id.0 && member.membership_status == Membership::Active
                    };
                    let leaving = || Silence::unreachable("the broker that answered is leaving the cluster");
                    cluster.members.iter().any(is_active).then_some((cluster, client)).ok_or_else(leaving)
                };
                match answer.await {
                    Ok(answer) => return Ok(answer),
                    Err(why) => silence = silence.or(Some(why)),
                }
            }
            Err(silence)
        };
        let (own, others): (Result<_, Silence>, _) = tokio::join!(ask_own, ask_others);
        let answer = match (others, &own) {
            (Ok(answer), _) => Ok(answer),
            (Err(_), Ok((_, client))) => cluster(client, questions).await.map(|seen| (seen, client.clone())),
            (Err(others), Err(own)) => Err(others.unwrap_or_else(|| own.clone())),
        };
        self.informant = answer.as_ref().ok().map(|(_, client)| client.within(CHANGE_DEADLINE));
        View {
            pod_uid: objects.pod.as_ref().and_then(|pod| pod.uid()),
            own: own.map(|(own, _)| own),
            cluster: answer.map(|(cluster, _)| cluster),
        }
    }

    pub async fn call(&self, kube: &Kube, call: Call, node: NodeId) -> Result<(), Failure> {
        kube.check_leading()?;
        let (client, id) = (self.informant.as_ref().ok_or(Failure::Outdated)?, redpanda::NodeId(node.0));
        let (what, result) = match call {
            Call::EnterMaintenance => ("turn on maintenance mode for", client.enable_maintenance(id).await),
            Call::LeaveMaintenance => ("turn off maintenance mode for", client.disable_maintenance(id).await),
            Call::Decommission => ("decommission", client.decommission(id).await),
            Call::Recommission => ("recommission", client.recommission(id).await),
        };
        match result {
            Ok(()) => tracing::info!("asked Redpanda to {what} node {node}"),
            Err(error) if call.tolerates(&error) => {}
            Err(error) => return Err(Failure::failed(format!("cannot {what} node {node}: {error}"))),
        }
        Ok(())
    }
}

async fn own(client: &Client, id: NodeId, questions: Questions) -> Result<Own, Silence> {
    let is_ready = client.is_ready().await?;
    let knows_leader = is_ready && client.leader().await?.is_some();
    let mut drain = Maintenance::default();
    if is_ready && questions.is_drained {
        drain = client.own_maintenance().await?;
    }
    let cluster_uuid = if is_ready { uuid(client).await } else { None };
    Ok(Own { id, cluster_uuid, is_ready, knows_leader, is_drained: drain.is_drained() })
}

async fn uuid(client: &Client) -> Option<String> {
    client.cluster_uuid().await.ok().filter(|uuid| !uuid.is_empty())
}

async fn cluster(client: &Client, questions: Questions) -> Result<Cluster, Silence> {
    let mut cluster =
        Cluster { members: client.brokers().await?, uuid: uuid(client).await, ..Cluster::default() };
    if questions.health {
        cluster.health = client.health().await.ok();
    }
    if let Some(node) = questions.decommission {
        let progress = client.decommission_status(redpanda::NodeId(node.0)).await;
        cluster.decommission = progress.ok().map(|progress| (node, progress));
    }
    Ok(cluster)
}

/// A connection to one Pod at a time, kept while it works.
#[derive(Default)]
struct Line {
    open: Option<(Option<String>, SocketAddr, Admin, Client)>,
    secrets: Option<(Admin, Instant, Access)>,
}

impl Line {
    fn pod_uid(&self) -> Option<String> {
        self.open.as_ref()?.0.clone()
    }

    async fn open(&mut self, kube: &Kube, admin: &Admin, pod: &Pod) -> Result<(Client, NodeId), Silence> {
        let answer = self.greet(kube, admin, pod).await;
        match Admin::of_pod(pod.meta()).filter(|older| answer.is_err() && older != admin) {
            Some(older) => self.greet(kube, &older, pod).await.or(answer),
            None => answer,
        }
    }

    /// Asks who is there. A dead Pod's IP may have gone to a broker of another cluster.
    async fn greet(&mut self, kube: &Kube, admin: &Admin, pod: &Pod) -> Result<(Client, NodeId), Silence> {
        let address = Address::of(pod);
        let ip = address.ips.first().filter(|_| !pods::has_ended(pod));
        let socket =
            SocketAddr::new(*ip.ok_or_else(|| Silence::unreachable("the Pod has no IP"))?, admin.port);
        self.secrets.take_if(|(of, read, _)| of != admin || read.elapsed() > SECRET_LIFE);
        let kept =
            self.open.take().filter(|(uid, at, of, _)| (uid, at, of) == (&pod.metadata.uid, &socket, admin));
        let client = match (kept, &self.secrets) {
            (Some((.., client)), Some(_)) => client,
            (_, secrets) => {
                let (read, access) = match secrets {
                    Some((_, read, access)) => (*read, access.clone()),
                    None => {
                        (Instant::now(), access(kube, &pod.namespace().unwrap_or_default(), admin).await?)
                    }
                };
                let name =
                    admin.tls.as_ref().and_then(|tls| tls.server_name.as_ref()).unwrap_or(&address.host);
                let client = Client::new(socket, name, &access, READ_DEADLINE)?;
                self.secrets = Some((admin.clone(), read, access));
                client
            }
        };
        let config = client.node_config().await.inspect_err(|error| {
            self.secrets.take_if(|_| error.is_about_access());
        })?;
        if let Some(other) = config.advertised_rpc_api.filter(|advertised| !address.has(&advertised.address))
        {
            let message =
                format!("the broker at its IP advertises {}, which is not {}", other.address, address.host);
            return Err(Silence::unreachable(message));
        }
        let id = config.node_id.ok_or_else(|| Silence::unreachable("the broker has no node ID yet"))?;
        self.open = Some((pod.uid(), socket, admin.clone(), client.clone()));
        Ok((client, NodeId(id.0)))
    }
}

async fn access(kube: &Kube, namespace: &str, admin: &Admin) -> Result<Access, Silence> {
    let keys = Keys::read(admin, |name| kube.get(namespace, name)).await;
    keys.and_then(|keys| keys.access()).map_err(|(reason, message)| Silence { reason, message })
}
