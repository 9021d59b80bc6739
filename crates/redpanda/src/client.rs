//! The Admin API's calls.

use std::{sync::Arc, time::Duration};

use http::Method;
use quorate_core::broker::NodeId;
use quorate_net::Address;
use serde::de::DeserializeOwned;

use crate::error::{self, Error};
use crate::{access::Access, transport::Transport, types::*};

/// A broker whose health data is too old first asks every other, and waits for one that does not answer.
const HEALTH_DEADLINE: Duration = Duration::from_secs(HEALTH_LAG.as_secs() + 2);

/// A client of one broker. It keeps its connection, and puts a deadline and a size limit on every call.
#[derive(Clone, Debug)]
pub struct Client {
    transport: Arc<Transport>,
    deadline: Duration,
}

impl Client {
    /// A client that connects only to `address`, and expects a certificate for `name` if `access` has TLS.
    /// It connects on its first call, and again whenever the connection has closed.
    pub fn new(address: Address, name: &str, access: &Access, deadline: Duration) -> Result<Self, Error> {
        Ok(Self { transport: Arc::new(Transport::new(address, name, access)?), deadline })
    }

    /// The same connection, with another deadline for each call.
    pub fn within(&self, deadline: Duration) -> Self {
        Self { transport: self.transport.clone(), deadline }
    }

    /// Whether the broker has finished booting. This says nothing about the cluster.
    pub async fn is_ready(&self) -> Result<bool, Error> {
        Ok(self.get::<Readiness>("/v1/status/ready").await?.status == "ready")
    }

    /// The answering broker's node ID and address.
    pub async fn node_config(&self) -> Result<NodeConfig, Error> {
        self.get("/v1/node_config").await
    }

    /// Every broker property of the answering broker, defaults included.
    pub async fn node_properties(&self) -> Result<Properties, Error> {
        self.get("/v1/node_config").await
    }

    /// It changes only when brokers with empty disks form a new cluster.
    pub async fn cluster_uuid(&self) -> Result<String, Error> {
        Ok(self.get::<ClusterUuid>("/v1/cluster/uuid").await?.cluster_uuid)
    }

    /// The members, dead ones included, in the order of their IDs.
    pub async fn brokers(&self) -> Result<Vec<Broker>, Error> {
        let mut brokers: Vec<Broker> = self.for_health().get("/v1/brokers").await?;
        brokers.sort_by_key(|broker| broker.node_id);
        Ok(brokers)
    }

    /// Older versions leave out `is_alive` here. [`brokers`](Self::brokers) has it.
    pub async fn broker(&self, id: NodeId) -> Result<Broker, Error> {
        self.get(&format!("/v1/brokers/{id}")).await
    }

    pub async fn health(&self) -> Result<Health, Error> {
        self.for_health().get("/v1/cluster/health_overview").await
    }

    /// The controller leader as the answering broker knows it now, which is sooner than [`Health`] does.
    pub async fn leader(&self) -> Result<Option<NodeId>, Error> {
        Ok(self.get::<Leadership>("/v1/partitions/redpanda/controller/0").await?.leader_id)
    }

    /// What restarting the answering broker would put at risk. `None` before Redpanda 25.1.
    pub async fn pre_restart_probe(&self) -> Result<Option<Risks>, Error> {
        let probe = optional(self.get::<PreRestart>("/v1/broker/pre_restart_probe?limit=128").await)?;
        Ok(probe.map(|probe| probe.risks))
    }

    /// The percentage of the answering broker's replicas that are in sync. `None` before Redpanda 25.1.
    pub async fn post_restart_probe(&self) -> Result<Option<u8>, Error> {
        let probe = optional(self.get::<PostRestart>("/v1/broker/post_restart_probe").await)?;
        Ok(probe.map(|probe| probe.load_reclaimed_pc))
    }

    /// Not idempotent: a broker that is already draining gives [`Error::InvalidTransition`]. Redpanda checks
    /// neither that the replicas fit elsewhere nor that another broker is left.
    pub async fn decommission(&self, id: NodeId) -> Result<(), Error> {
        self.change(Method::PUT, id, "decommission").await
    }

    pub async fn recommission(&self, id: NodeId) -> Result<(), Error> {
        self.change(Method::PUT, id, "recommission").await
    }

    /// An active broker gives [`Error::NotDecommissioning`], and a removed one is `finished`.
    pub async fn decommission_status(&self, id: NodeId) -> Result<Decommission, Error> {
        self.get(&format!("/v1/brokers/{id}/decommission")).await
    }

    /// Gives [`Error::InvalidTransition`] while any other broker, even a dead one, is in maintenance.
    pub async fn enable_maintenance(&self, id: NodeId) -> Result<(), Error> {
        self.change(Method::PUT, id, "maintenance").await
    }

    pub async fn disable_maintenance(&self, id: NodeId) -> Result<(), Error> {
        self.change(Method::DELETE, id, "maintenance").await
    }

    /// The answering broker's own maintenance status. [`brokers`](Self::brokers) shows it with a delay.
    pub async fn own_maintenance(&self) -> Result<Maintenance, Error> {
        self.get("/v1/maintenance").await
    }

    /// Every cluster property, defaults included. A secret that is set reads as [`REDACTED`].
    pub async fn cluster_config(&self) -> Result<Properties, Error> {
        self.get("/v1/cluster_config?include_defaults=true").await
    }

    pub async fn settings(&self) -> Result<Settings, Error> {
        self.get("/v1/cluster_config?include_defaults=false").await
    }

    /// Every partition and its replicas. With about 25,000 or more, the answer is too long.
    pub async fn partitions(&self) -> Result<Vec<Partition>, Error> {
        self.get("/v1/cluster/partitions?with_internal=true").await
    }

    /// Loading the same licence again changes nothing.
    pub async fn load_license(&self, license: &str) -> Result<(), Error> {
        self.call(Method::PUT, "/v1/features/license", license.into()).await.map(drop)
    }

    /// Applies all of `patch` or none, and returns the version of the configuration. A patch that removes
    /// nothing and changes nothing leaves the version as it is.
    pub async fn patch_cluster_config(&self, patch: &ConfigPatch) -> Result<i64, Error> {
        let body = serde_json::to_vec(patch).map_err(|error| Error::Malformed(error.to_string()))?;
        let answer = self.call(Method::PUT, "/v1/cluster_config", body).await?;
        Ok(decode::<ConfigVersion>(&answer)?.config_version)
    }

    /// How far each member has applied the configuration, in the order of their IDs.
    pub async fn config_status(&self) -> Result<Vec<ConfigStatus>, Error> {
        let mut statuses: Vec<ConfigStatus> = self.get("/v1/cluster_config/status").await?;
        statuses.sort_by_key(|status| status.node_id);
        Ok(statuses)
    }

    /// Any other call. Returns the body of a successful answer.
    pub async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<bytes::Bytes, Error> {
        let exchange = self.transport.exchange(method, path, body.into());
        let (status, body) =
            tokio::time::timeout(self.deadline, exchange).await.map_err(|_| Error::Timeout)??;
        if status.is_success() { Ok(body) } else { Err(Error::from_answer(status.as_u16(), &body)) }
    }

    fn for_health(&self) -> Self {
        self.within(self.deadline.max(HEALTH_DEADLINE))
    }

    async fn change(&self, method: Method, id: NodeId, what: &str) -> Result<(), Error> {
        self.call(method, &format!("/v1/brokers/{id}/{what}"), Vec::new()).await.map(drop)
    }

    async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T, Error> {
        decode(&self.call(Method::GET, path, Vec::new()).await?)
    }
}

fn decode<T: DeserializeOwned>(body: &[u8]) -> Result<T, Error> {
    serde_json::from_slice(body).map_err(|error| Error::Malformed(error::shorten(&error.to_string())))
}

fn optional<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::NoSuchRoute) => Ok(None),
        other => other.map(Some),
    }
}
