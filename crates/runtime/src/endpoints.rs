//! `/healthz`, `/readyz` and `/metrics`.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use axum::Router;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use prometheus_client::encoding::text::encode;
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tokio::sync::watch;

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
) -> std::io::Result<()> {
    let ready = move || async move {
        match *unsynced.borrow() {
            0 => (StatusCode::OK, "ok\n".to_owned()),
            n => (StatusCode::SERVICE_UNAVAILABLE, format!("waiting for {n} watches; see the log\n")),
        }
    };
    let registry = Arc::new(registry);
    let metrics = move || async move {
        let mut body = String::new();
        encode(&mut body, &registry)
            .map(|()| ([(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")], body))
            .map_err(|_| StatusCode::INTERNAL_SERVER_ERROR)
    };
    // One thread runs everything, so an answer here shows that nothing has blocked it.
    let routes = Router::new().route("/healthz", get("ok\n")).route("/readyz", get(ready));
    axum::serve(listener, routes.route("/metrics", get(metrics))).await
}
