//! Opens a stream to one member's client port.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use http::uri::Scheme;
use quorate_etcd::targets::{Route, Target, Transport};
use quorate_net::{Address, Network, Stream};
use quorate_tls::rustls::{ClientConfig, pki_types::ServerName};
use tokio::time::timeout;
use tokio_rustls::TlsConnector;

use crate::client::Client;

/// A Pod on a dead node still appears to be running, so give up and try the next member.
const DIAL_TIMEOUT: Duration = Duration::from_secs(10);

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
    let (address, stream) = connect(client, target).await?;
    if !address.is_forwarded() {
        let etcd = quorate_etcd::Client::new(address.clone(), DIAL_TIMEOUT)?;
        let checked = target.expected.check(&etcd, &address).await;
        checked.map_err(|why| anyhow!("the etcd at {} {why}", address.socket()))?;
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
    Ok(Box::new(connector.connect(name, connect(client, target).await?.1).await.context("TLS failed")?))
}

async fn connect(client: &Client, target: &Target) -> Result<(Address, Box<dyn Stream>)> {
    let (network, hint) = match target.route {
        Route::None => bail!("it is not running"),
        Route::Host(_) => {
            (Network::direct(), "an externally managed member is dialled at its address, from here")
        }
        Route::Pod(_) => (
            Network::port_forward(client.kube.clone()),
            "cannot forward its port, which needs get and create on pods/portforward",
        ),
    };
    let address = network.address(target.destination.clone().context("its Pod has no IP address")?);
    let stream = address.connect().await.context(hint)?;
    Ok((address, stream))
}
