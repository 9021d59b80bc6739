//! One request and its answer, over a connection that is kept.

use std::io;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;
use http::{Method, Request, StatusCode, header};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use quorate_net::Address;
use quorate_tls::rustls::{self, pki_types::ServerName};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_rustls::TlsConnector;

use crate::{access::Access, error::Error};

/// The longest answer is a decommission's list of moving partitions, at about 200 bytes each.
const BODY_LIMIT: usize = 4 << 20;

type Connection = SendRequest<Full<Bytes>>;
type Answer = (StatusCode, Bytes);

#[derive(Debug)]
pub struct Transport {
    address: Address,
    name: ServerName<'static>,
    access: Access,
    /// A call takes it out, so one that is cancelled halfway closes it.
    idle: Mutex<Option<Connection>>,
}

impl Transport {
    pub fn new(address: Address, name: &str, access: &Access) -> Result<Self, Error> {
        let name = match access.tls {
            Some(_) => ServerName::try_from(name.trim_end_matches('.').to_owned())
                .map_err(|_| Error::Tls(format!("{name:?} is not a name that a certificate can have")))?,
            None => address.socket().ip().into(),
        };
        Ok(Self { address, name, access: access.clone(), idle: Mutex::default() })
    }

    pub async fn exchange(&self, method: Method, path: &str, body: Bytes) -> Result<Answer, Error> {
        let mut request = Request::builder().method(&method).uri(path);
        request = request.header(header::HOST, self.address.socket().to_string());
        if !body.is_empty() {
            request = request.header(header::CONTENT_TYPE, "application/json");
        }
        if let Some(authorization) = &self.access.authorization {
            request = request.header(header::AUTHORIZATION, authorization);
        }
        let request = request.body(Full::new(body)).map_err(|error| failure(&error))?;

        // A kept connection may have died unnoticed. Only a read is safe to send twice, so only reads use it.
        if method == Method::GET
            && let Some(connection) = self.swap(None)
        {
            match self.send(connection, request.clone()).await {
                Err(Error::Unreachable(_)) => {}
                answered => return answered,
            }
        }
        self.send(self.connect().await?, request).await
    }

    async fn send(&self, mut connection: Connection, request: Request<Full<Bytes>>) -> Result<Answer, Error> {
        connection.ready().await.map_err(|error| failure(&error))?;
        let response = connection.send_request(request).await.map_err(|error| failure(&error))?;
        let status = response.status();
        let body = Limited::new(response.into_body(), BODY_LIMIT).collect().await.map_err(|error| {
            if error.is::<LengthLimitError>() {
                Error::Malformed(format!("it is longer than {} MiB", BODY_LIMIT >> 20))
            } else {
                failure(&*error)
            }
        })?;
        self.swap(Some(connection));
        Ok((status, body.to_bytes()))
    }

    fn swap(&self, connection: Option<Connection>) -> Option<Connection> {
        std::mem::replace(&mut self.idle.lock().unwrap_or_else(PoisonError::into_inner), connection)
    }

    async fn connect(&self) -> Result<Connection, Error> {
        let stream = self.address.connect().await.map_err(|error| failure(&error))?;
        let Some(tls) = &self.access.tls else { return handshake(stream).await };
        let stream = TlsConnector::from(tls.clone()).connect(self.name.clone(), stream).await;
        handshake(stream.map_err(|error| failure(&error))?).await
    }
}

async fn handshake(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
) -> Result<Connection, Error> {
    let (sender, connection) =
        http1::handshake(TokioIo::new(stream)).await.map_err(|error| failure(&error))?;
    tokio::spawn(connection);
    Ok(sender)
}

/// Reports the root cause. With TLS 1.3 a refused client certificate shows only at the first read.
fn failure(mut error: &(dyn std::error::Error + 'static)) -> Error {
    loop {
        let inner = error.downcast_ref::<io::Error>().and_then(io::Error::get_ref);
        if let Some(tls) = inner.and_then(|inner| inner.downcast_ref::<rustls::Error>()) {
            return Error::Tls(crate::error::shorten(&tls.to_string()));
        }
        if error.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse) {
            return Error::Tls("the answer is not HTTP; the listener may require TLS".into());
        }
        match error.source() {
            Some(source) => error = source,
            None => return Error::Unreachable(error.to_string()),
        }
    }
}
