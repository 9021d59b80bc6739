//! A small etcd client. It talks to one member, keeps its connection, and puts a deadline on every call.

mod types;

#[rustfmt::skip]
#[allow(clippy::all, dead_code, reason = "written by `cargo xtask gen`")]
#[path = "generated/etcdserverpb.rs"]
mod pb;

use std::{net::SocketAddr, time::Duration};

use pb::{cluster_client::ClusterClient, kv_client::KvClient, maintenance_client::MaintenanceClient};
use quorate_core::MemberId;
use tonic::transport::{Channel, Endpoint};
pub use types::{Alarm, Error, Peer, Read, Status};

#[derive(Clone, Debug)]
pub struct Client {
    channel: Channel,
    deadline: Duration,
}

impl Client {
    /// A client that connects on its first call, and again whenever the connection has closed.
    pub fn new(address: SocketAddr, deadline: Duration) -> Result<Self, Error> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))
            .map_err(|error| Error::Transport(error.to_string()))?;
        Ok(Self { channel: endpoint.connect_timeout(deadline).connect_lazy(), deadline })
    }

    /// The same connection, with another deadline for each call.
    pub fn within(&self, deadline: Duration) -> Self {
        Self { channel: self.channel.clone(), deadline }
    }

    /// What the member says of itself. It answers this without a quorum.
    pub async fn status(&self) -> Result<Status, Error> {
        self.call(MaintenanceClient::new(self.channel.clone()).status(pb::StatusRequest {})).await?.try_into()
    }

    /// A linearizable read, which succeeds only while the member is part of a working quorum.
    pub async fn read(&self) -> Result<Read, Error> {
        let request = pb::RangeRequest { key: b"health".into(), count_only: true, ..Default::default() };
        match self.call(KvClient::new(self.channel.clone()).range(request)).await {
            Ok(_) => Ok(Read::Served),
            // etcd checks credentials after the quorum has confirmed the read, so this proves as much.
            Err(error) if error.wants_credentials() => Ok(Read::Denied),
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
        self.call(MaintenanceClient::new(self.channel.clone()).move_leader(request)).await.map(drop)
    }

    pub async fn put(&self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        let request = pb::PutRequest { key: key.into(), value: value.into() };
        self.call(KvClient::new(self.channel.clone()).put(request)).await.map(drop)
    }

    /// The keys from `start` up to, but not including, `end`, with their values.
    pub async fn range(&self, start: &[u8], end: &[u8]) -> Result<Vec<(Vec<u8>, Vec<u8>)>, Error> {
        let request = pb::RangeRequest { key: start.into(), range_end: end.into(), count_only: false };
        let response = self.call(KvClient::new(self.channel.clone()).range(request)).await?;
        Ok(response.kvs.into_iter().map(|pair| (pair.key, pair.value)).collect())
    }

    fn cluster(&self) -> ClusterClient<Channel> {
        ClusterClient::new(self.channel.clone())
    }

    async fn call<T>(
        &self,
        call: impl Future<Output = tonic::Result<tonic::Response<T>>>,
    ) -> Result<T, Error> {
        let response = tokio::time::timeout(self.deadline, call).await.map_err(|_| Error::Timeout)?;
        Ok(response?.into_inner())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_server_that_accepts_and_never_answers_times_out() {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let client = Client::new(listener.local_addr().unwrap(), Duration::from_secs(60)).unwrap();
        assert_eq!(client.within(Duration::from_millis(50)).read().await, Err(Error::Timeout));
    }
}
