//! `/healthz`, `/readyz`, `/metrics` and `/remote-clusters`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use axum::{Json, Router};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;

use crate::metrics::encode;
use crate::remote::{Board, REPORT_PATH};

const PORT: u16 = 8080;

pub async fn bind(address: Option<SocketAddr>) -> anyhow::Result<TcpListener> {
    // The IPv6 wildcard takes both families, but a kernel without IPv6 refuses it.
    let everywhere = [(Ipv6Addr::UNSPECIFIED, PORT).into(), (Ipv4Addr::UNSPECIFIED, PORT).into()];
    let addresses = address.as_ref().map_or(&everywhere[..], std::slice::from_ref);
    TcpListener::bind(addresses).await.with_context(|| format!("cannot listen on {addresses:?}"))
}

/// `unsynced` counts the watches that have yet to deliver their first list.
pub async fn serve(
    listener: TcpListener,
    registry: Registry,
    unsynced: watch::Receiver<usize>,
    board: Board,
) -> std::io::Result<()> {
    let ready = move || async move {
        match *unsynced.borrow() {
            0 => (StatusCode::OK, "ok\n".to_owned()),
            n => (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for {n} watches; see the log\n")),
        }
    };
    let (registry, reported) = (Arc::new(registry), board.clone());
    let report = move || async move { Json(reported.reports()) };
    let metrics = move || async move {
        let remotes = board.observers();
        encode([&*registry].into_iter().chain(remotes.iter().map(|remote| &remote.registry)))
            .map(|body| {
                ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body)
            })
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    // One thread runs everything for the local cluster, so an answer here shows that nothing has blocked it.
    let routes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready));
    axum::serve(listener, routes.route("/metrics", get(metrics)).route(REPORT_PATH, get(report))).await
}
