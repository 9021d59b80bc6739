//! The Kafka listeners. They have Kafka's TLS, authentication and advertised addresses, but speak JSON.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use quorate_redpanda::Endpoint;
use quorate_redpanda_stand_in::Command;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use crate::tls::{self, Stream, Tls};
use crate::{node::Node, now, rpc, settings::Listener};

#[derive(Clone, Serialize, Deserialize)]
pub enum Call {
    Metadata,
    Change(Command),
    Produce(String, Vec<String>),
    Consume(String),
}

#[derive(Serialize, Deserialize)]
struct Request {
    user: Option<(String, String)>,
    call: Call,
}

#[derive(Serialize, Deserialize)]
struct Answer {
    advertised: Endpoint,
    records: Vec<String>,
}

pub async fn serve(mut stream: Stream, listener: &Listener, node: &Arc<Node>) -> Result<()> {
    let request = rpc::receive(&mut stream).await?;
    let answer = answer(request, listener, node).await.map_err(|error| error.to_string());
    rpc::send(&mut stream, &answer).await
}

async fn answer(Request { user, call }: Request, listener: &Listener, node: &Arc<Node>) -> Result<Answer> {
    let (cluster, view) = {
        let mut state = node.state();
        (state.log.cluster.clone(), state.view())
    };
    // `kafka_enable_authorization` overrides `enable_sasl`, and then only a listener's own method counts.
    let authorization = cluster.property("kafka_enable_authorization").as_bool();
    let by_property = authorization.is_none() && cluster.flag("enable_sasl");
    let has_sasl = listener.authentication_method.as_ref().map_or(by_property, |method| method == "sasl");
    match &user {
        Some(_) if !has_sasl => bail!("ILLEGAL_SASL_STATE"),
        Some((name, password)) => {
            ensure!(cluster.users.get(name) == Some(password), "SASL_AUTHENTICATION_FAILED")
        }
        None => ensure!(!has_sasl, "the broker closed the connection: is SASL missing?"),
    }
    let is_allowed =
        !authorization.unwrap_or(by_property) || user.is_some_and(|(name, _)| cluster.is_superuser(&name));
    ensure!(is_allowed || matches!(call, Call::Metadata), "TOPIC_AUTHORIZATION_FAILED");

    let records = match call {
        Call::Metadata => Vec::new(),
        Call::Produce(topic, _) | Call::Consume(topic) if !cluster.has_topic(&topic) => {
            bail!("UNKNOWN_TOPIC_OR_PARTITION")
        }
        Call::Consume(topic) => {
            node.disk.records()?.into_iter().filter(|it| it.0 == topic).map(|it| it.2).collect()
        }
        Call::Produce(topic, records) => {
            ensure!(!view.is_out_of_space(&cluster), "BROKER_NOT_AVAILABLE: a broker is out of disk space");
            node.disk.add_records(records.into_iter().map(|text| (topic.clone(), now(), text)).collect())?;
            node.replicate(cluster.members.len() / 2)
                .await
                .map(|()| Vec::new())
                .map_err(|it| anyhow!(it.body))?
        }
        Call::Change(command) => {
            node.change(command, false).await.map(|_| Vec::new()).map_err(|it| anyhow!(it.body))?
        }
    };
    let own =
        node.settings.advertised_kafka_api.iter().find(|it| it.name == listener.name).unwrap_or(listener);
    Ok(Answer { advertised: Endpoint { address: own.address.clone(), port: own.port }, records })
}

pub struct Client {
    pub seed: Endpoint,
    pub tls: Option<Tls>,
    pub user: Option<(String, String)>,
}

impl Client {
    /// Like every Kafka client, it asks the seed only where to go.
    pub async fn call(&self, call: Call) -> Result<Vec<String>> {
        let advertised = self.ask(&self.seed, Call::Metadata).await?.advertised;
        Ok(self.ask(&advertised, call).await?.records)
    }

    async fn ask(&self, broker: &Endpoint, call: Call) -> Result<Answer> {
        let exchange = async {
            let sockets = rpc::resolve(broker).await;
            // A listener on 0.0.0.0 does not answer at ::1.
            let socket = sockets.iter().min_by_key(|socket| socket.is_ipv6()).context("no such host")?;
            let mut stream = tls::connect(*socket, &broker.address, self.tls.as_ref()).await?;
            rpc::send(&mut stream, &Request { user: self.user.clone(), call }).await?;
            rpc::receive::<Result<Answer, String>>(&mut stream).await?.map_err(|why| anyhow!(why))
        };
        let answer = timeout(rpc::DEADLINE * 2, exchange).await.context("no answer in time").flatten();
        answer.with_context(|| format!("{}:{}", broker.address, broker.port))
    }
}
