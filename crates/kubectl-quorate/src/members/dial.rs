//! Opens a stream to one member's client port.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use http::uri::Scheme;
use k8s_openapi::api::core::v1::Pod;
use quorate_core::names::CLIENT_PORT;
use quorate_etcd::targets::{Route, Target, Transport};
use quorate_tls::rustls::{ClientConfig, pki_types::ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::{net::TcpStream, time::timeout};
use tokio_rustls::TlsConnector;

use crate::client::Client;

/// A Pod on a dead node still appears to be running, so give up and try the next member.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

pub trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

/// The scheme says whether the stream has TLS.
pub async fn dial(
    client: &Client,
    target: &Target,
    tls: Option<&Arc<ClientConfig>>,
) -> Result<(Box<dyn Stream>, Scheme)> {
    let plain = async || anyhow::Ok((plain(client, target).await?, Scheme::HTTP));
    let secure = async || anyhow::Ok((secure(client, target, tls).await?, Scheme::HTTPS));
    let dialled = async {
        match target.transport {
            Transport::Plain => plain().await,
            Transport::Tls => secure().await,
            Transport::TlsOrPlain => match secure().await {
                Err(error) => plain().await.with_context(|| format!("{error:#}; and without TLS")),
                stream => stream,
            },
        }
    };
    let late = |_| Err(anyhow!("no answer in {DIAL_TIMEOUT:?}"));
    let dialled = timeout(DIAL_TIMEOUT, dialled).await.unwrap_or_else(late);
    dialled.with_context(|| format!("cannot reach {}", target.member))
}

/// A port-forward reaches the right Pod. An address may belong to another etcd, which must not get the password.
async fn plain(client: &Client, target: &Target) -> Result<Box<dyn Stream>> {
    let stream = connect(client, &target.route).await?;
    if let Route::Host(host) = target.route {
        let address = SocketAddr::from((host, CLIENT_PORT));
        let checked =
            target.expected.check(&quorate_etcd::Client::new(address, DIAL_TIMEOUT)?, address).await;
        checked.map_err(|why| anyhow!("the etcd at {address} {why}"))?;
    }
    Ok(stream)
}

async fn secure(
    client: &Client,
    target: &Target,
    tls: Option<&Arc<ClientConfig>>,
) -> Result<Box<dyn Stream>> {
    let connector = TlsConnector::from(tls.cloned().context("there is no CA to check it with")?);
    let name = ServerName::try_from(target.tls_name.clone())?;
    Ok(Box::new(connector.connect(name, connect(client, &target.route).await?).await.context("TLS failed")?))
}

async fn connect(client: &Client, route: &Route) -> Result<Box<dyn Stream>> {
    Ok(match route {
        Route::None => bail!("it is not running"),
        Route::Host(address) => {
            let stream = TcpStream::connect((*address, CLIENT_PORT)).await;
            Box::new(stream.context("an externally managed member is dialled at its address, from here")?)
        }
        Route::Pod(pod) => {
            let forwarder = client.call(client.api::<Pod>().portforward(pod, &[CLIENT_PORT])).await;
            let mut forwarder = forwarder
                .context("cannot forward its port, which needs get and create on pods/portforward")?;
            let stream =
                forwarder.take_stream(CLIENT_PORT).context("the API server forwards no such port")?;
            tokio::spawn(forwarder.join());
            Box::new(stream)
        }
    })
}
