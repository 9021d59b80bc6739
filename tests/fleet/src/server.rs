//! The client port of every simulated member, which are told apart by the address that was dialled.

use std::{convert::Infallible, net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyExt, Full, combinators::BoxBody};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use quorate_core::names::CLIENT_PORT;
use quorate_tls::rustls::{
    NamedGroup, RootCertStore, ServerConfig,
    crypto::ring,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};
use tokio::net::{TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;

use crate::etcd::{Fleet, Member};

/// etcd takes the key share that a client offers. rustls would refuse it for P-384, at several times the cost.
pub fn tls(chain: &[u8], key: &[u8], client_ca: Option<&str>) -> Result<ServerConfig> {
    #[expect(deprecated, reason = "it is the provider that the controllers use")]
    let mut provider = ring::default_provider();
    provider.kx_groups.retain(|group| group.name() != NamedGroup::secp384r1);
    let provider = Arc::new(provider);
    let certificates = |pem| CertificateDer::pem_slice_iter(pem).collect::<Result<Vec<_>, _>>();
    let verifier = match client_ca {
        Some(pem) => {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(certificates(pem.as_bytes())?);
            WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build()?
        }
        None => WebPkiClientVerifier::no_client_auth(),
    };
    let mut config = ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(verifier)
        .with_single_cert(certificates(chain)?, PrivateKeyDer::from_pem_slice(key)?)?;
    config.alpn_protocols = vec![b"h2".into()];
    Ok(config)
}

pub async fn run(fleet: Arc<Fleet>) -> Result<()> {
    let socket = TcpSocket::new_v4()?;
    socket.set_reuseaddr(true)?;
    socket.bind((Ipv4Addr::UNSPECIFIED, CLIENT_PORT).into())?;
    let listener = socket.listen(4096)?;
    loop {
        tokio::spawn(serve(listener.accept().await?.0, fleet.clone()));
    }
}

async fn serve(stream: TcpStream, fleet: Arc<Fleet>) -> Result<()> {
    stream.set_nodelay(true)?;
    let member = fleet.member(stream.local_addr()?.ip()).context("no member has that address")?;
    let stream = TlsAcceptor::from(member.tls.clone()).accept(stream).await?;
    if stream.get_ref().1.alpn_protocol().is_some() {
        let service = service_fn(|request| grpc(member.clone(), request));
        Ok(http2::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await?)
    } else {
        let service = service_fn(|request| http_get(member.clone(), request));
        Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
    }
}

/// Of these paths, only `/health` needs a quorum. No Pod here has a volume monitor, so nobody asks for `/volume`.
async fn http_get(member: Arc<Member>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>> {
    let body = match request.uri().path() {
        "/health" => {
            member.read().await;
            r#"{"health":"true","reason":""}"#.into()
        }
        "/metrics" => member.metrics().into(),
        "/debug/vars" => r#"{"cmdline":["etcd"]}"#.into(),
        _ => return Ok(Response::builder().status(StatusCode::NOT_FOUND).body(Full::default())?),
    };
    Ok(Response::new(body))
}

async fn grpc(
    member: Arc<Member>,
    request: Request<Incoming>,
) -> Result<Response<BoxBody<Bytes, Infallible>>> {
    let (head, body) = request.into_parts();
    body.collect().await?;
    let method = head.uri.path().rsplit('/').next().unwrap_or_default();
    let (frame, code, error) = match member.call(method, head.headers.contains_key("token")).await {
        Ok(message) => ([&[0][..], &u32::try_from(message.len())?.to_be_bytes(), &message].concat(), "0", ""),
        Err(error) => (Vec::new(), "3", error),
    };
    let trailer = |(name, value)| (HeaderName::from_static(name), HeaderValue::from_static(value));
    let trailers = HeaderMap::from_iter([("grpc-status", code), ("grpc-message", error)].map(trailer));
    let body = Full::new(frame.into()).with_trailers(std::future::ready(Some(Ok(trailers))));
    Ok(Response::builder().header("content-type", "application/grpc").body(body.boxed())?)
}
