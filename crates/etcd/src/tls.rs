//! TLS to an address, under a name that the address need not resolve from.

use std::{io, net::SocketAddr, sync::Arc};

use quorate_tls::rustls::{ClientConfig, client::Resumption, pki_types::ServerName};
use quorate_tls::{Bundle, Certificate, Identity};
use tokio::net::TcpStream;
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

    pub(crate) fn without_http2(&self) -> Self {
        let mut config = ClientConfig::clone(&self.config);
        config.alpn_protocols.clear();
        Self { config: Arc::new(config), name: self.name.clone() }
    }

    pub(crate) async fn connect(&self, address: SocketAddr) -> io::Result<TlsStream<TcpStream>> {
        let stream = TcpStream::connect(address).await?;
        stream.set_nodelay(true)?;
        TlsConnector::from(self.config.clone()).connect(self.name.clone(), stream).await
    }

    /// Whether a new connection is met with this very certificate.
    pub async fn is_shown(&self, address: SocketAddr, certificate: &Certificate) -> bool {
        self.connect(address).await.is_ok_and(|stream| {
            stream.get_ref().1.peer_certificates().and_then(<[_]>::first) == Some(&certificate.der)
        })
    }
}
