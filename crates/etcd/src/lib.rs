//! A small etcd client. It talks to one member, keeps its connection, and puts a deadline on every call.

mod auth;
mod error;
mod health;
pub mod http;
mod identity;
pub mod kv;
mod maintenance;
mod snapshot;
pub mod targets;
mod tls;
mod types;
pub mod users;
mod watch;

#[rustfmt::skip]
#[allow(clippy::all, dead_code, reason = "written by `cargo xtask gen`")]
#[path = "generated/etcdserverpb.rs"]
mod pb;

use std::time::Duration;

pub use auth::{Password, Token};
pub use error::{Error, Refusal};
pub use health::HealthCheck;
pub use identity::{Expected, Unverified};
pub use maintenance::KvHash;
use pb::{cluster_client::ClusterClient, kv_client::KvClient, maintenance_client::MaintenanceClient};
use quorate_core::MemberId;
use quorate_net::Address;
pub use snapshot::{Flaw, Snapshot, Summary, Verifier};
pub use tls::Tls;
use tokio::io::{AsyncRead, AsyncWrite};
use tonic::service::{Interceptor, interceptor::InterceptedService};
use tonic::transport::{Channel, Endpoint};
use tonic::{Response, metadata::MetadataValue};
pub use types::{Alarm, Downgrade, Peer, Read, Status, Store};
pub use watch::{Event, Head, Watched};

#[derive(Clone, Debug)]
pub struct Client {
    channel: Channel,
    deadline: Duration,
    token: Option<Token>,
    is_secure: bool,
}

impl Client {
    /// A client that connects on its first call, and again whenever the connection has closed.
    pub fn new(address: Address, deadline: Duration) -> Result<Self, Error> {
        Self::lazy(address, None, deadline)
    }

    /// As [`new`](Self::new), over TLS.
    pub fn secure(address: Address, tls: &Tls, deadline: Duration) -> Result<Self, Error> {
        Self::lazy(address, Some(tls.clone()), deadline)
    }

    fn lazy(address: Address, tls: Option<Tls>, deadline: Duration) -> Result<Self, Error> {
        // The scheme is `http` over TLS too, where the connector does the handshake.
        let endpoint = Endpoint::from_shared(format!("http://{}", address.socket()));
        let endpoint = endpoint.map_err(|error| Error::Transport(error.to_string()))?;
        let is_secure = tls.is_some();
        let connect = tower::service_fn(move |_| {
            let (address, tls) = (address.clone(), tls.clone());
            async move { tls::open(&address, tls.as_ref()).await.map(hyper_util::rt::TokioIo::new) }
        });
        let channel = endpoint.connect_timeout(deadline).connect_with_connector_lazy(connect);
        Ok(Self { channel, deadline, token: None, is_secure })
    }

    /// A client on a stream that is already open. It cannot connect again.
    pub fn over(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        is_secure: bool,
        deadline: Duration,
    ) -> Self {
        let mut stream = Some(hyper_util::rt::TokioIo::new(stream));
        let connect =
            tower::service_fn(move |_| std::future::ready(stream.take().ok_or("the connection has closed")));
        let channel = Endpoint::from_static("http://etcd").connect_with_connector_lazy(connect);
        Self { channel, deadline, token: None, is_secure }
    }

    /// The same connection, with another deadline for each call.
    pub fn within(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    pub fn deadline(&self) -> Duration {
        self.deadline
    }

    /// The same connection, as whoever a token stands for.
    pub fn with(&self, token: Option<Token>) -> Self {
        Self { token, ..self.clone() }
    }

    /// What the member says of itself. It answers this without a quorum.
    pub async fn status(&self) -> Result<Status, Error> {
        self.call(MaintenanceClient::new(self.service()).status(pb::StatusRequest {})).await?.try_into()
    }

    /// A linearizable read, which succeeds only while the member is part of a working quorum.
    /// It is anonymous, so it needs no token, and shows whether authentication is on.
    pub async fn read(&self) -> Result<Read, Error> {
        let mut request = tonic::Request::new(health_key(false));
        // etcd takes a client certificate's name for a user, unless the request has this header.
        request.metadata_mut().insert("grpcgateway-accept", MetadataValue::from_static("*/*"));
        match self.call(KvClient::new(self.channel.clone()).range(request)).await {
            Ok(_) => Ok(Read::Served),
            // etcd checks credentials after the quorum has confirmed the read, so this proves as much.
            Err(error) if error.is(Refusal::NeedsCredentials) => Ok(Read::Denied),
            // Releases that refuse reads under a CORRUPT alarm also do that after the quorum has confirmed the read.
            Err(error) if error.is(Refusal::Corrupt) => Ok(Read::Served),
            Err(error) => Err(error),
        }
    }

    /// The member's own view of the membership. After a [`read`](Self::read), it is at least that recent.
    pub async fn members(&self) -> Result<Vec<Peer>, Error> {
        let list = self.call(self.cluster().member_list(pb::MemberListRequest {})).await?;
        let mut peers: Vec<Peer> = list.members.into_iter().map(Peer::from).collect();
        peers.sort_by_key(|peer| peer.id);
        Ok(peers)
    }

    pub async fn add_learner(&self, peer_url: &str) -> Result<(), Error> {
        let request = pb::MemberAddRequest { peer_urls: vec![peer_url.into()], is_learner: true };
        self.call(self.cluster().member_add(request)).await.map(drop)
    }

    pub async fn promote(&self, id: MemberId) -> Result<(), Error> {
        self.call(self.cluster().member_promote(pb::MemberPromoteRequest { id: id.0 })).await.map(drop)
    }

    pub async fn remove(&self, id: MemberId) -> Result<(), Error> {
        self.call(self.cluster().member_remove(pb::MemberRemoveRequest { id: id.0 })).await.map(drop)
    }

    /// Only the leader accepts this.
    pub async fn move_leader(&self, to: MemberId) -> Result<(), Error> {
        let request = pb::MoveLeaderRequest { target_id: to.0 };
        self.call(MaintenanceClient::new(self.service()).move_leader(request)).await.map(drop)
    }

    pub async fn put(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        let request = pb::PutRequest { key: key.into(), value: value.into(), lease: 0 };
        self.call(KvClient::new(self.service()).put(request)).await.map(drop)
    }

    /// The keys from `start` up to, but not including, `end`, with their values.
    pub async fn range(&self, start: &[u8], end: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>, Error> {
        let request = pb::RangeRequest { key: start.into(), range_end: end.into(), ..Default::default() };
        let response = self.call(KvClient::new(self.service()).range(request)).await?;
        Ok(response.kvs.into_iter().map(|pair| (pair.key, pair.value)).collect())
    }

    fn cluster(&self) -> ClusterClient<Service> {
        ClusterClient::new(self.service())
    }

    fn service(&self) -> Service {
        InterceptedService::new(self.channel.clone(), Bearer(self.token.clone()))
    }

    async fn call<T>(&self, call: impl Future<Output = tonic::Result<Response<T>>>) -> Result<T, Error> {
        let response = tokio::time::timeout(self.deadline, call).await.map_err(|_| Error::Timeout)?;
        Ok(response?.into_inner())
    }
}

type Service = InterceptedService<Channel, Bearer>;

struct Bearer(Option<Token>);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: tonic::Request<()>) -> tonic::Result<tonic::Request<()>> {
        if let Some(token) = &self.0 {
            request.metadata_mut().insert("token", token.0.clone());
        }
        Ok(request)
    }
}

fn health_key(serializable: bool) -> pb::RangeRequest {
    pb::RangeRequest { key: b"health".into(), count_only: true, serializable, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_server_that_accepts_and_never_answers_times_out() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client =
            Client::new(Address::direct(listener.local_addr().unwrap()), Duration::from_secs(60)).unwrap();
        assert_eq!(client.within(Duration::from_millis(50)).read().await, Err(Error::Timeout));
    }
}
