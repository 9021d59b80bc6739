//! Carries etcdctl's gRPC from a local socket to one member.

use std::{cell::RefCell, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use http::{Request, Uri, uri::Scheme};
use hyper::client::conn::http2::{self as client, SendRequest};
use hyper::{body::Incoming, server::conn::http2 as server, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo};
use k8s_openapi::api::core::v1::Pod;
use quorate_core::names::CLIENT_PORT;
use quorate_tls::rustls::{ClientConfig, pki_types::ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, UnixListener};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use super::plan::{Route, Target, Transport};
use crate::client::Client;

/// A Pod on a dead node still appears to be running, so give up and try the next member.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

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
        let late = |_| Err(anyhow!("no answer in {DIAL_TIMEOUT:?}"));
        let dialled = timeout(DIAL_TIMEOUT, self.dial()).await.unwrap_or_else(late);
        self.upstream.replace(Some(dialled.with_context(|| format!("cannot reach {}", self.member()))?));
        Ok(())
    }

    async fn dial(&self) -> Result<(SendRequest<Incoming>, Scheme)> {
        let (stream, scheme) = match self.target.transport {
            Transport::Plain => (self.plain().await?, Scheme::HTTP),
            Transport::Tls => (self.secure().await?, Scheme::HTTPS),
            Transport::TlsOrPlain => match self.secure().await {
                Ok(stream) => (stream, Scheme::HTTPS),
                Err(error) => {
                    (self.plain().await.with_context(|| format!("{error:#}; and without TLS"))?, Scheme::HTTP)
                }
            },
        };
        let (sender, connection) = client::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        Ok((sender, scheme))
    }

    /// A port-forward reaches the right Pod. An address may belong to another etcd, which must not get the password.
    async fn plain(&self) -> Result<Box<dyn Stream>> {
        let stream = self.connect().await?;
        if let Route::Host(host) = self.target.route {
            let address = SocketAddr::from((host, CLIENT_PORT));
            let checked =
                self.target.expected.check(&quorate_etcd::Client::new(address, DIAL_TIMEOUT)?, address).await;
            checked.map_err(|why| anyhow!("the etcd at {address} {why}"))?;
        }
        Ok(stream)
    }

    async fn secure(&self) -> Result<Box<dyn Stream>> {
        let connector = TlsConnector::from(self.tls.clone().context("there is no CA to check it with")?);
        let name = ServerName::try_from(self.target.tls_name.clone())?;
        Ok(Box::new(connector.connect(name, self.connect().await?).await.context("TLS failed")?))
    }

    async fn connect(&self) -> Result<Box<dyn Stream>> {
        Ok(match &self.target.route {
            Route::None => bail!("it is not running"),
            Route::Host(address) => {
                let stream = TcpStream::connect((*address, CLIENT_PORT)).await;
                Box::new(stream.context("an externally managed member is dialled at its address, from here")?)
            }
            Route::Pod(pod) => {
                let pods = self.client.api::<Pod>();
                let forwarder = self.client.call(pods.portforward(pod, &[CLIENT_PORT])).await;
                let mut forwarder = forwarder
                    .context("cannot forward its port, which needs get and create on pods/portforward")?;
                let stream =
                    forwarder.take_stream(CLIENT_PORT).context("the API server forwards no such port")?;
                tokio::spawn(forwarder.join());
                Box::new(stream)
            }
        })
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
