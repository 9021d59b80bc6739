//! The HTTPS server. Its certificate can change while it runs.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::{pin::pin, time::Duration};

use anyhow::Context;
use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio::{sync::watch, task::JoinSet};
use tokio_rustls::TlsAcceptor;
use tracing::{debug, warn};

use crate::check::client::DEADLINE;

/// Longer than the API server's 90 s, so that it never sends a review on a connection that we are closing.
const IDLE: Duration = Duration::from_secs(120);
/// The Service keeps sending reviews here for a moment after SIGTERM. A review that failed would be admitted.
const LINGER: Duration = Duration::from_secs(2);

pub async fn bind(port: u16) -> anyhow::Result<TcpListener> {
    // The IPv6 wildcard takes both families, but a kernel without IPv6 refuses it.
    let everywhere: [SocketAddr; 2] =
        [(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()];
    TcpListener::bind(&everywhere[..]).await.with_context(|| format!("cannot listen on port {port}"))
}

/// Serves until `stopping`, and then finishes the reviews in flight.
pub async fn run(
    listener: TcpListener,
    acceptor: watch::Receiver<Option<TlsAcceptor>>,
    routes: Router,
    mut stopping: watch::Receiver<bool>,
) {
    let (mut connections, closing) = (JoinSet::new(), watch::Sender::new(false));
    let mut stop = pin!(async {
        _ = stopping.wait_for(|stopping| *stopping).await;
        sleep(LINGER).await;
    });
    loop {
        let accepted = tokio::select! { accepted = listener.accept() => accepted, () = &mut stop => break };
        while let Some(ended) = connections.try_join_next() {
            if let Ok(Err(error)) = ended {
                debug!("a connection failed: {error:#}");
            }
        }
        let acceptor = acceptor.borrow().clone();
        match (accepted, acceptor) {
            (Ok((stream, _)), Some(acceptor)) => {
                connections.spawn(serve(stream, acceptor, routes.clone(), closing.subscribe()));
            }
            (Ok(_), None) => {}
            (Err(error), _) => {
                // With no file descriptor left, the next attempt would fail at once.
                warn!("cannot accept a connection: {error}");
                sleep(Duration::from_millis(100)).await;
            }
        }
    }
    drop(listener);
    closing.send_replace(true);
    _ = timeout(DEADLINE, connections.join_all()).await;
}

async fn serve(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    routes: Router,
    mut closing: watch::Receiver<bool>,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = TokioIo::new(timeout(DEADLINE, acceptor.accept(stream)).await??);
    let mut connection = pin!(
        http1::Builder::new()
            .timer(TokioTimer::new())
            .header_read_timeout(IDLE)
            .serve_connection(stream, TowerToHyperService::new(routes))
    );
    tokio::select! {
        outcome = &mut connection => return Ok(outcome?),
        _ = closing.changed() => connection.as_mut().graceful_shutdown(),
    }
    Ok(connection.await?)
}
