//! TLS for listeners and for clients. Files are read for each connection, because Redpanda notices a renewed one.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, bail, ensure};
use quorate_tls::{Bundle, Identity, rustls::ServerConfig};
use serde::Deserialize;
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    net::TcpStream,
};
use tokio_rustls::{TlsAcceptor, TlsConnector};

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}
pub type Stream = Box<dyn Duplex>;

/// A listener's settings, or a client's.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Tls {
    pub name: String,
    pub enabled: bool,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    #[serde(alias = "ca_file")]
    pub truststore_file: Option<PathBuf>,
    require_client_auth: bool,
}

impl Tls {
    pub fn identity(&self) -> Result<Option<Identity>> {
        let files = self.cert_file.as_ref().zip(self.key_file.as_ref());
        files.map(|(chain, key)| Ok(Identity::parse(&read(chain)?, &read(key)?)?)).transpose()
    }

    pub fn for_server(&self) -> Result<ServerConfig> {
        let identity = self.identity()?.context("a listener needs cert_file and key_file")?;
        let trusted = self.trusted()?;
        ensure!(
            trusted.is_some() || !self.require_client_auth,
            "require_client_auth needs a truststore_file"
        );
        Ok(quorate_tls::server_config(&identity, trusted.as_ref().filter(|_| self.require_client_auth))?)
    }

    fn trusted(&self) -> Result<Option<Bundle>> {
        self.truststore_file.as_deref().map(|path| Ok(Bundle::parse(&read(path)?)?)).transpose()
    }
}

pub async fn accept(stream: TcpStream, tls: Option<&Tls>) -> Result<Stream> {
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    match TlsAcceptor::from(Arc::new(tls.for_server()?)).accept(stream).into_fallible().await {
        Ok(stream) => Ok(Box::new(stream)),
        // Closing with a request unread would reset the connection, and the alert could be lost.
        Err((error, mut stream)) => {
            stream.shutdown().await?;
            tokio::io::copy(&mut stream, &mut tokio::io::sink()).await?;
            bail!(error)
        }
    }
}

/// With TLS, the server's certificate must be valid for `name`.
pub async fn connect(socket: SocketAddr, name: &str, tls: Option<&Tls>) -> Result<Stream> {
    let stream = TcpStream::connect(socket).await.with_context(|| format!("cannot connect to {socket}"))?;
    stream.set_nodelay(true)?;
    let Some(tls) = tls else { return Ok(Box::new(stream)) };
    let trusted = tls.trusted()?.context("the certificate is signed by an unknown authority")?;
    let config = quorate_tls::client_config(&trusted, tls.identity()?.as_ref())?;
    let name = name.trim_end_matches('.').to_owned().try_into()?;
    Ok(Box::new(TlsConnector::from(Arc::new(config)).connect(name, stream).await?))
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
