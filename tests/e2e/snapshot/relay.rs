//! Pauses a snapshot halfway, so that a fault comes at a known point.

use std::net::SocketAddr;

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::oneshot,
};

use crate::prelude::*;

/// Past the first part of a multipart upload.
const STOP_AT: usize = 10_000_000;

#[derive(Debug, PartialEq)]
pub enum Then {
    Open,
    /// Changes one byte of one value.
    Corrupt,
}

/// Relays one connection to etcd. Dropping it cuts the connection.
pub struct Relay {
    pub address: SocketAddr,
    reached: oneshot::Receiver<()>,
    order: oneshot::Sender<Then>,
}

impl Relay {
    pub async fn before(etcd: SocketAddr) -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, (tell, reached), (order, ordered)) =
            (listener.local_addr()?, oneshot::channel(), oneshot::channel());
        tokio::spawn(async move {
            let (mut agent, mut etcd) = (listener.accept().await?.0, TcpStream::connect(etcd).await?);
            let ((mut from_agent, mut to_agent), (mut from_etcd, mut to_etcd)) =
                (agent.split(), etcd.split());
            let down = async {
                tokio::io::copy(&mut (&mut from_etcd).take(STOP_AT as u64), &mut to_agent).await?;
                _ = tell.send(());
                if ordered.await? == Then::Corrupt {
                    let mut bytes = vec![0; 100_000];
                    from_etcd.read_exact(&mut bytes).await?;
                    // Values are runs of one byte, and framing is not.
                    let run = bytes.windows(64).position(|run| run.iter().all(|byte| *byte == run[0]));
                    bytes[run.context("no value came")? + 32] ^= 1;
                    to_agent.write_all(&bytes).await?;
                }
                anyhow::Ok(tokio::io::copy(&mut from_etcd, &mut to_agent).await?)
            };
            tokio::select! { done = down => done, done = tokio::io::copy(&mut from_agent, &mut to_etcd) => Ok(done?) }
        });
        Ok(Self { address, reached, order })
    }

    pub async fn reached(&mut self) -> Result<()> {
        tokio::time::timeout(std::time::Duration::from_secs(180), &mut self.reached)
            .await?
            .context("the agent gave up")
    }

    pub fn then(self, order: Then) {
        _ = self.order.send(order);
    }
}
