//! Carries etcdctl's gRPC from a local socket to one member.

use std::{cell::RefCell, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use http::{Request, Uri, uri::Scheme};
use hyper::client::conn::http2::{self as client, SendRequest};
use hyper::{body::Incoming, server::conn::http2 as server, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use quorate_etcd::targets::Target;
use quorate_tls::rustls::ClientConfig;
use tokio::net::UnixListener;

use crate::client::Client;
use crate::members::dial::dial;

pub struct Relay<'a> {
    client: &'a Client,
    target: Target,
    tls: Option<Arc<ClientConfig>>,
    /// One connection to the member carries all of etcdctl's requests.
    upstream: RefCell<Option<(SendRequest<Incoming>, Scheme)>>,
}

impl<'a> Relay<'a> {
    pub fn new(client: &'a Client, target: Target, tls: Option<Arc<ClientConfig>>) -> Self {
        Self { client, target, tls, upstream: RefCell::default() }
    }

    pub fn member(&self) -> &str {
        &self.target.member
    }

    pub fn is_open(&self) -> bool {
        self.upstream.borrow().as_ref().is_some_and(|(upstream, _)| !upstream.is_closed())
    }

    /// Called before etcdctl starts, so that the plugin can report the cause of a failure.
    pub async fn open(&self) -> Result<()> {
        let (stream, scheme) = dial(self.client, &self.target, self.tls.as_ref()).await?;
        let shaken = client::handshake(TokioExecutor::new(), TokioIo::new(stream)).await;
        let (sender, connection) = shaken.with_context(|| format!("cannot reach {}", self.member()))?;
        tokio::spawn(connection);
        self.upstream.replace(Some((sender, scheme)));
        Ok(())
    }

    /// A failure closes the connection. etcdctl then makes another, and the member is dialled again.
    pub async fn serve(&self, listener: UnixListener) {
        while let Ok((socket, _)) = listener.accept().await {
            if !self.is_open() && self.open().await.is_err() {
                continue;
            }
            let Some((upstream, scheme)) = self.upstream.borrow().clone() else { continue };
            let watched = upstream.clone();
            let forward = service_fn(move |mut request: Request<Incoming>| {
                // etcd looks at a client's certificate only in a request that says https.
                let origin = Uri::builder().scheme(scheme.clone()).authority("etcd");
                if let Ok(uri) = origin.path_and_query(request.uri().path()).build() {
                    *request.uri_mut() = uri;
                }
                let mut upstream = upstream.clone();
                async move { upstream.send_request(request).await }
            });
            let connection =
                server::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(socket), forward);
            tokio::spawn(async move {
                let closed = async {
                    while !watched.is_closed() {
                        tokio::time::sleep(Duration::from_millis(200)).await;
                    }
                };
                tokio::select! { _ = connection => {}, () = closed => {} }
            });
        }
    }
}
