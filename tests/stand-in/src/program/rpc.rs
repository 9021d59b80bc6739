//! How stand-ins talk to each other: a connection for each request, and JSON each way.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result};
use quorate_redpanda::{Endpoint, NodeId};
use quorate_redpanda_stand_in::{Command, Refusal, Report};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::lookup_host,
    time::timeout,
};

use crate::disk::{Log, Records, Stamp};
use crate::settings::Settings;
use crate::tls::{self, Stream};

pub const DEADLINE: Duration = Duration::from_secs(3);
const MESSAGE_LIMIT: u64 = 4 << 20;

#[derive(Serialize, Deserialize)]
#[expect(clippy::large_enum_variant, reason = "each connection has one")]
pub enum Request {
    Heartbeat(Heartbeat),
    Change { command: Command, is_forwarded: bool },
}

#[derive(Serialize, Deserialize)]
pub enum Reply {
    /// The answer to anything, from a node that is in no cluster yet.
    Empty {
        disk: String,
        advertised: Endpoint,
        seeds: Vec<Endpoint>,
    },
    /// `None` if the heartbeat was meant for somebody else.
    Heartbeat(Option<Heartbeat>),
    Changed(Result<Log, Refusal>),
}

#[derive(Serialize, Deserialize)]
pub struct Heartbeat {
    pub cluster: String,
    pub from: NodeId,
    pub to: NodeId,
    pub listens: SocketAddr,
    pub report: Report,
    pub stamp: Stamp,
    /// Only if the receiver may not have it.
    pub log: Option<Log>,
    pub records: Records,
}

/// Empty if the name is not known yet.
pub async fn resolve(endpoint: &Endpoint) -> Vec<SocketAddr> {
    let found = timeout(DEADLINE, lookup_host((endpoint.address.as_str(), endpoint.port))).await;
    found.into_iter().flatten().flatten().collect()
}

pub async fn call(settings: &Settings, socket: SocketAddr, request: &Request) -> Result<Reply> {
    let exchange = async {
        // Redpanda checks a peer's CA, and not its name. Any name in the brokers' own certificate will do.
        let own = settings.rpc_tls().map(|tls| tls.identity()).transpose()?.flatten();
        let name =
            own.and_then(|own| Some(own.leaf().names.first()?.replace('*', "any"))).unwrap_or_default();
        let mut stream = tls::connect(socket, &name, settings.rpc_tls()).await?;
        send(&mut stream, request).await?;
        receive(&mut stream).await
    };
    timeout(DEADLINE, exchange).await.context("no answer in time")?
}

pub async fn send(stream: &mut Stream, message: &impl Serialize) -> Result<()> {
    stream.write_all(&serde_json::to_vec(message)?).await?;
    Ok(stream.shutdown().await?)
}

pub async fn receive<T: DeserializeOwned>(stream: &mut Stream) -> Result<T> {
    let mut bytes = Vec::new();
    stream.take(MESSAGE_LIMIT).read_to_end(&mut bytes).await?;
    Ok(serde_json::from_slice(&bytes)?)
}
