//! TLS to an address, under a name that the address need not resolve from.

use std::{io, sync::Arc};

use quorate_net::{Address, Stream};
use quorate_tls::rustls::{ClientConfig, client::Resumption, pki_types::ServerName};
use quorate_tls::{Bundle, Certificate, Identity};
use tokio_rustls::{TlsConnector, client::TlsStream};

use crate::Error;

#[derive(Clone, Debug)]
pub struct Tls {
    config: Arc<ClientConfig>,
    name: ServerName<'static>,
}

impl Tls {
    /// Expects a certificate for `name` from one of `servers`, and shows `identity` if asked.
    pub fn new(name: &str, servers: &Bundle, identity: Option<&Identity>) -> Result<Self, Error> {
        let mut config = quorate_tls::client_config(servers, identity)
            .map_err(|error| Error::Transport(format!("the certificate {error}")))?;
        config.alpn_protocols = vec![b"h2".into()];
        // A resumed session would say nothing of the certificate that the server has now.
        config.resumption = Resumption::disabled();
        let name =
            ServerName::try_from(name.to_owned()).map_err(|error| Error::Transport(error.to_string()))?;
        Ok(Self { config: Arc::new(config), name })
    }

    fn without_http2(&self) -> Self {
        let mut config = ClientConfig::clone(&self.config);
        config.alpn_protocols.clear();
        Self { config: Arc::new(config), name: self.name.clone() }
    }

    async fn connect(&self, address: &Address) -> io::Result<TlsStream<Box<dyn Stream>>> {
        TlsConnector::from(self.config.clone()).connect(self.name.clone(), address.connect().await?).await
    }

    /// Whether a new connection is met with this very certificate.
    pub async fn is_shown(&self, address: &Address, certificate: &Certificate) -> bool {
        self.connect(address).await.is_ok_and(|stream| {
            stream.get_ref().1.peer_certificates().and_then(<[_]>::first) == Some(&certificate.der)
        })
    }
}

/// A new connection, with TLS or without.
pub(crate) async fn open(address: &Address, tls: Option<&Tls>) -> io::Result<Box<dyn Stream>> {
    match tls {
        Some(tls) => Ok(Box::new(tls.connect(address).await?)),
        None => address.connect().await,
    }
}

/// [`open`] for HTTP/1.
pub(crate) async fn open_http(address: &Address, tls: Option<&Tls>) -> Option<Box<dyn Stream>> {
    open(address, tls.map(Tls::without_http2).as_ref()).await.ok()
}
