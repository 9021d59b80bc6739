//! The HTTP clients: their trusted CAs, proxies, deadlines and retries.

use std::{sync::Arc, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD};
use http::HeaderValue;
use http_body_util::BodyExt;
use md5::{Digest, Md5};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpService};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use quorate_tls::Bundle;
use reqwest::{Client, ClientBuilder, Proxy};
use rustls::{ClientConfig, RootCertStore};

use super::credentials::variable;
use super::endpoint;
use super::error::{StoreError, refused};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// For each part to be sent and answered, and between the pieces of a download.
const DEADLINE: Duration = Duration::from_secs(120);
/// The variables that can hold a private CA, and where a user sets each.
const PRIVATE_CAS: [(&str, &str); 2] =
    [("QUORATE_S3_CA", "its Secret's ca.crt"), ("QUORATE_STORE_CA", "QUORATE_STORE_CA")];

pub fn retries() -> RetryConfig {
    let backoff = BackoffConfig { init_backoff: Duration::from_millis(250), ..Default::default() };
    RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_secs(30) }
}

/// With no `proxy`, it follows `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY`.
pub fn remote(proxy: Option<&str>) -> Result<Client, StoreError> {
    let Some(proxy) = proxy else { return build(Client::builder()) };
    let proxy =
        Proxy::all(endpoint::parse(proxy, "proxy")?).map_err(|_| refused("its proxy is not valid"))?;
    build(Client::builder().proxy(proxy))
}

/// For a source of credentials on the node. A proxy would see them, or would ask its own node.
pub fn local() -> Result<Client, StoreError> {
    build(Client::builder().no_proxy())
}

/// Trusts the public CAs, which are built in because the image has no files, and any private ones.
fn build(builder: ClientBuilder) -> Result<Client, StoreError> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
    for (pem, source) in PRIVATE_CAS.into_iter().filter_map(|(name, source)| Some((variable(name)?, source)))
    {
        let bundle = Bundle::parse(pem.as_bytes()).map_err(|error| refused(format!("{source} {error}")))?;
        roots.add_parsable_certificates(bundle.certificates().iter().map(|it| it.der.clone()));
    }
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
    let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(|error| refused(error.to_string()))?;
    builder
        .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
        .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(CONNECT_DEADLINE)
        .read_timeout(DEADLINE)
        .build()
        .map_err(|error| refused(error.to_string()))
}

/// Makes object_store send all its requests through one service.
#[derive(Debug)]
pub struct Connector<S>(pub S);

impl<S: HttpService + Clone> HttpConnector for Connector<S> {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

/// Object Lock demands a checksum. object_store has only `x-amz-checksum-*`, which many S3-compatible servers
/// refuse. `Content-MD5` is as old as S3, and GCS and Azure check it too.
pub async fn add_checksum(request: &mut HttpRequest) -> Result<(), HttpError> {
    let (mut body, mut md5) = (request.body().clone(), Md5::new());
    while let Some(frame) = body.frame().await {
        let Ok(bytes) = frame?.into_data() else { continue };
        // A part takes long enough to hold up the agent's only thread.
        md5 = tokio::task::spawn_blocking(move || md5.chain_update(bytes)).await.map_err(unsent)?;
    }
    let checksum = HeaderValue::try_from(BASE64_STANDARD.encode(md5.finalize())).map_err(unsent)?;
    request.headers_mut().insert("content-md5", checksum);
    Ok(())
}

/// A failure to prepare a request.
pub fn unsent(error: impl std::error::Error + Send + Sync + 'static) -> HttpError {
    HttpError::new(HttpErrorKind::Unknown, error)
}
