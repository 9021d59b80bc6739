//! Following everything that changes in a cluster. All these calls need root.

use futures::stream::{self, BoxStream, StreamExt};
use prost::Message;
use tonic::metadata::MetadataValue;

use quorate_net::Address;

use crate::pb::{self, kv_client::KvClient};
use crate::pb::{lease_client::LeaseClient, watch_client::WatchClient};
use crate::{Client, Error, Refusal, Tls, health_key, http};

const DELETE: i32 = 1;

/// One key's change.
#[derive(Clone, Debug, PartialEq)]
pub struct Event {
    pub revision: i64,
    pub is_delete: bool,
    /// Zero for none.
    pub lease: i64,
    /// The `KeyValue`, as etcd stores it in its database.
    pub record: Vec<u8>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Watched {
    Events {
        events: Vec<Event>,
        /// The last revision may continue in the next message.
        is_fragment: bool,
    },
    /// The history before this revision is gone, and the watch has ended.
    Compacted(i64),
}

/// How far the cluster had come when a quorum confirmed a read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Head {
    pub revision: i64,
    pub term: u64,
}

impl Client {
    pub async fn head(&self) -> Result<Head, Error> {
        let header = self.call(KvClient::new(self.service()).range(health_key(false))).await?.header;
        let header = header.ok_or_else(|| Error::Transport("the answer has no header".into()))?;
        Ok(Head { revision: header.revision, term: header.raft_term })
    }

    /// Every change from this revision on. It fails if the member loses its leader, and has no deadline.
    pub async fn watch_all(&self, from: i64) -> Result<BoxStream<'static, Result<Watched, Error>>, Error> {
        self.watch(vec![0], vec![0], from).await
    }

    async fn watch(
        &self,
        key: Vec<u8>,
        range_end: Vec<u8>,
        start_revision: i64,
    ) -> Result<BoxStream<'static, Result<Watched, Error>>, Error> {
        // Fragments keep a message to about the size of the largest request, however large a revision is.
        let create_request = Some(pb::WatchCreateRequest { key, range_end, start_revision, fragment: true });
        let requests = stream::iter([pb::WatchRequest { create_request }]).chain(stream::pending());
        let mut request = tonic::Request::new(requests);
        request.metadata_mut().insert("hasleader", MetadataValue::from_static("true"));
        let mut client = WatchClient::new(self.service()).max_decoding_message_size(usize::MAX);
        Ok(self.call(client.watch(request)).await?.map(|response| watched(response?)).boxed())
    }

    /// The revision of the last compaction, if that is above `known`.
    pub async fn compaction_after(&self, known: i64) -> Result<Option<i64>, Error> {
        let revision = known.max(1);
        let request = pb::RangeRequest { revision, ..health_key(true) };
        match self.call(KvClient::new(self.service()).range(request)).await {
            Err(error) if error.is(Refusal::Compacted) => {}
            answer => return answer.map(|_| None),
        }
        // Only a watch's refusal says which revision it is. It reads no history, since it is refused.
        let mut watch = self.watch(b"health".into(), Vec::new(), revision).await?;
        loop {
            let next = tokio::time::timeout(self.deadline, watch.next()).await.ok().flatten();
            if let Watched::Compacted(revision) = next.ok_or(Error::Timeout)?? {
                return Ok(Some(revision));
            }
        }
    }

    /// The IDs of the leases that this member has.
    pub async fn leases(&self) -> Result<Vec<i64>, Error> {
        let mut client = LeaseClient::new(self.service()).max_decoding_message_size(usize::MAX);
        let leases = self.call(client.lease_leases(pb::LeaseLeasesRequest {})).await?.leases;
        Ok(leases.into_iter().map(|lease| lease.id).collect())
    }

    /// The seconds that a lease was granted for. `None` if it has ended.
    pub async fn granted_ttl(&self, id: i64) -> Result<Option<i64>, Error> {
        let mut client = LeaseClient::new(self.service());
        let answer = self.call(client.lease_time_to_live(pb::LeaseTimeToLiveRequest { id })).await?;
        Ok(Some(answer.granted_ttl).filter(|ttl| *ttl > 0))
    }

    /// A number that every change to a user or a role raises. `address` and `tls` are this client's.
    ///
    /// It comes from the metrics, because `AuthStatus` adds to the raft log and is not in 3.4. With
    /// `--listen-client-http-urls`, the client port has no metrics.
    pub async fn auth_revision(&self, address: &Address, tls: Option<&Tls>) -> Result<u64, Error> {
        let metric = tokio::time::timeout(self.deadline, http::auth_revision(address, tls)).await;
        if let Ok(Some(revision)) = metric {
            return Ok(revision);
        }
        self.ask_auth_revision().await
    }
}

fn watched(response: pb::WatchResponse) -> Result<Watched, Error> {
    if response.compact_revision > 0 {
        return Ok(Watched::Compacted(response.compact_revision));
    } else if response.canceled {
        return Err(Error::refused(&response.cancel_reason));
    }
    let event = |event: pb::Event| {
        let (pair, is_delete) = (event.kv.unwrap_or_default(), event.r#type == DELETE);
        let (revision, lease) = (pair.mod_revision, pair.lease);
        let stored = if is_delete { pb::KeyValue { key: pair.key, ..Default::default() } } else { pair };
        Event { revision, is_delete, lease, record: stored.encode_to_vec() }
    };
    Ok(Watched::Events {
        events: response.events.into_iter().map(event).collect(),
        is_fragment: response.fragment,
    })
}
