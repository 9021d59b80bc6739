//! What a simulated member answers.

use std::{
    collections::HashMap,
    hash::{DefaultHasher, Hash, Hasher},
    net::IpAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use prost::Message;
use quorate_runtime::lock;
use quorate_tls::rustls::ServerConfig;

use crate::pb;

const DATABASE_BYTES: i64 = 20 << 10;

#[derive(Default)]
pub struct Fleet {
    /// By namespace.
    clusters: Mutex<HashMap<String, Arc<Cluster>>>,
    members: Mutex<HashMap<IpAddr, Arc<Member>>>,
}

struct Cluster {
    id: u64,
    founders: Vec<pb::Member>,
    has_quorum: AtomicBool,
    has_auth: AtomicBool,
}

pub struct Member {
    id: u64,
    version: String,
    cluster: Arc<Cluster>,
    pub tls: Arc<ServerConfig>,
}

/// What a Pod is started with.
pub struct Flags<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    pub initial_cluster: &'a str,
    pub version: &'a str,
    pub tls: ServerConfig,
}

fn id(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

impl Fleet {
    pub fn start(&self, address: IpAddr, Flags { namespace, name, initial_cluster, version, tls }: Flags) {
        let founder = |(name, url): (&str, &str)| pb::Member {
            id: id((namespace, name)),
            name: name.into(),
            peer_urls: vec![url.into()],
            client_urls: vec![url.replace(":2380", ":2379")],
            is_learner: false,
        };
        let found = || Cluster {
            id: id(namespace),
            founders: initial_cluster
                .split(',')
                .filter_map(|entry| entry.split_once('='))
                .map(founder)
                .collect(),
            has_quorum: true.into(),
            has_auth: false.into(),
        };
        let cluster = lock(&self.clusters).entry(namespace.into()).or_insert_with(|| found().into()).clone();
        let member = Member { id: id((namespace, name)), version: version.into(), cluster, tls: tls.into() };
        lock(&self.members).insert(address, member.into());
    }

    pub fn member(&self, address: IpAddr) -> Option<Arc<Member>> {
        lock(&self.members).get(&address).cloned()
    }

    pub fn toggle_quorum(&self, namespace: &str) {
        lock(&self.clusters).get(namespace).map(|cluster| cluster.has_quorum.fetch_not(Relaxed));
    }
}

impl Member {
    /// Without a quorum, a linearizable read hangs.
    pub async fn read(&self) {
        if !self.cluster.has_quorum.load(Relaxed) {
            std::future::pending::<()>().await;
        }
    }

    /// The series that the controller reads.
    pub fn metrics(&self) -> String {
        format!("etcd_server_id{{server_id=\"{:x}\"}} 1\netcd_debugging_mvcc_current_revision 1\n", self.id)
    }

    /// A gRPC call's response, or etcd's error message.
    pub async fn call(&self, method: &str, has_token: bool) -> Result<Vec<u8>, &'static str> {
        let Cluster { id, founders, has_quorum, has_auth } = &*self.cluster;
        let header =
            Some(pb::ResponseHeader { raft_term: 0, cluster_id: *id, member_id: self.id, revision: 1 });
        Ok(match method {
            "Status" => pb::StatusResponse {
                header,
                version: self.version.clone(),
                db_size: DATABASE_BYTES,
                db_size_in_use: DATABASE_BYTES,
                leader: founders.first().filter(|_| has_quorum.load(Relaxed)).map_or(0, |leader| leader.id),
                ..Default::default()
            }
            .encode_to_vec(),
            "Range" => {
                self.read().await;
                if has_auth.load(Relaxed) && !has_token {
                    return Err("etcdserver: user name is empty");
                }
                pb::RangeResponse { more: false, header, kvs: Vec::new() }.encode_to_vec()
            }
            "HashKV" => pb::HashKvResponse { header, hash: 1, compact_revision: -1 }.encode_to_vec(),
            "MemberList" => pb::MemberListResponse { members: founders.clone() }.encode_to_vec(),
            "Authenticate" => pb::AuthenticateResponse { token: "simulated".into() }.encode_to_vec(),
            "UserAdd" | "UserGrantRole" => Vec::new(),
            "AuthEnable" => {
                has_auth.store(true, Relaxed);
                Vec::new()
            }
            _ => return Err("the simulated etcd has no such call"),
        })
    }
}
