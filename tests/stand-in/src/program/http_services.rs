//! Schema Registry and HTTP Proxy. Each answers any request with an empty list, once it has reached Kafka.

use anyhow::{Context, Result};
use hyper::{HeaderMap, StatusCode};
use quorate_redpanda::Endpoint;
use serde::Deserialize;

use crate::kafka::{Call, Client};
use crate::settings::{Listener, Settings};
use crate::{admin, node::Node, tls::Tls};

#[derive(Clone)]
pub struct Service {
    pub listener: Listener,
    pub tls: Option<Tls>,
    client: KafkaClient,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct KafkaClient {
    brokers: Vec<Endpoint>,
    broker_tls: Tls,
}

/// A service runs whenever its section exists.
pub fn all(settings: &Settings) -> Result<Vec<Service>> {
    let mut services = Vec::new();
    for (name, port) in [("schema_registry", 8081), ("pandaproxy", 8082)] {
        let Some(section) = settings.file.get(name) else { continue };
        let listeners = Option::deserialize(&section[format!("{name}_api")])?;
        let tls: Vec<_> = Option::deserialize(&section[format!("{name}_api_tls")])?.unwrap_or_default();
        let client: KafkaClient =
            Option::deserialize(&settings.file[format!("{name}_client")])?.unwrap_or_default();
        let listeners: Vec<Listener> = listeners.unwrap_or_else(|| vec![Listener::new("0.0.0.0", port)]);
        let service =
            |listener: Listener| Service { tls: listener.tls(&tls), listener, client: client.clone() };
        services.extend(listeners.into_iter().map(service));
    }
    Ok(services)
}

impl Service {
    pub async fn answer(&self, node: &Node, headers: &HeaderMap) -> (StatusCode, String) {
        let cluster = node.state().log.cluster.clone();
        let user = admin::credentials(headers)
            .ok()
            .flatten()
            .filter(|(name, password)| cluster.users.get(name) == Some(password));
        if user.is_none() && self.listener.authentication_method.as_deref() == Some("http_basic") {
            return (StatusCode::UNAUTHORIZED, String::new());
        }
        // Redpanda gives the service credentials of its own.
        let user = cluster.users.clone().pop_first().filter(|_| cluster.flag("enable_sasl"));
        match self.reach_kafka(user).await {
            Ok(()) => (StatusCode::OK, "[]".into()),
            Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{error:#}")),
        }
    }

    async fn reach_kafka(&self, user: Option<(String, String)>) -> Result<()> {
        let KafkaClient { brokers, broker_tls } = self.client.clone();
        let seed = brokers.into_iter().next().unwrap_or(Endpoint { address: "127.0.0.1".into(), port: 9092 });
        let client = Client { seed, tls: Some(broker_tls).filter(|tls| tls.enabled), user };
        client.call(Call::Metadata).await.map(drop).context("cannot reach Kafka")
    }
}
