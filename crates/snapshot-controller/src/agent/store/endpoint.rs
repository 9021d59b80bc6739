//! A client for a bucket: its URL, its keys, its trusted CAs, and writes that never overwrite.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Method, StatusCode, header::IF_NONE_MATCH};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::{BackoffConfig, ClientOptions, RetryConfig};
use quorate_core::snapshot::S3Location;
use quorate_tls::Bundle;
use reqwest::Url;
use rustls::{ClientConfig, RootCertStore};

const CONNECT_DEADLINE: Duration = Duration::from_secs(10);
/// For each part to be sent and answered, and between the pieces of a download.
const DEADLINE: Duration = Duration::from_secs(120);

pub fn connect(location: &S3Location) -> Result<AmazonS3, String> {
    // Keys are often stored with a newline at the end.
    let variable = |name| std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty());
    let key = |name| match variable(name) {
        Some(key) if key.contains(char::is_control) || !key.is_ascii() => {
            Err(format!("{name} has characters that no key has"))
        }
        key => Ok(key),
    };
    // Without keys, object_store would ask the node's metadata service for the node's own.
    let required = |name| key(name)?.ok_or_else(|| format!("its Secret has no {name}"));
    let (url, is_virtual) = bucket_url(location)?;
    let backoff = BackoffConfig { init_backoff: Duration::from_millis(250), ..Default::default() };
    let mut builder = AmazonS3Builder::new()
        .with_access_key_id(required("AWS_ACCESS_KEY_ID")?)
        .with_secret_access_key(required("AWS_SECRET_ACCESS_KEY")?)
        .with_bucket_name(&location.bucket)
        .with_region(region(location, &url)?)
        .with_endpoint(url.as_str().trim_end_matches('/'))
        .with_virtual_hosted_style_request(is_virtual)
        .with_disable_bulk_delete(true)
        .with_retry(RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_secs(30) })
        .with_http_connector(Http::new(variable("QUORATE_S3_CA"))?);
    if let Some(token) = key("AWS_SESSION_TOKEN")? {
        builder = builder.with_token(token);
    }
    builder.build().map_err(|error| error.to_string())
}

/// The endpoint, and whether its host names the bucket.
fn bucket_url(location: &S3Location) -> Result<(Url, bool), String> {
    let S3Location { endpoint, bucket, force_path_style, .. } = location;
    let text = if endpoint.contains("://") { endpoint.clone() } else { format!("https://{endpoint}") };
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && (url.username(), url.password(), url.query(), url.fragment()) == ("", None, None, None)
            && url.as_str().parse::<http::Uri>().is_ok()
    };
    let mut url =
        Url::parse(&text).ok().filter(is_plain).ok_or("its endpoint is not an http or https URL")?;
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
        return Err("its bucket's name is not valid".into());
    }
    let Some(host) = url.domain().map(str::to_owned) else { return Ok((url, false)) };
    let is_local = url.port().is_some() || !host.contains('.') || host.split('.').any(|part| part == "svc");
    // A dot would put the name outside a wildcard certificate.
    let fits_host = bucket.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-');
    let is_virtual = fits_host && !force_path_style.unwrap_or(is_local);
    if is_virtual {
        url.set_host(Some(&format!("{bucket}.{host}"))).map_err(|error| error.to_string())?;
    }
    Ok((url, is_virtual))
}

fn region<'a>(location: &'a S3Location, url: &'a Url) -> Result<&'a str, String> {
    let of_aws = || url.domain()?.strip_suffix(".amazonaws.com")?.rsplit_once('.').map(|(_, last)| last);
    let given = location.region.as_deref().map(str::trim).filter(|region| !region.is_empty());
    let region = given.or_else(|| of_aws().filter(|last| !last.starts_with("s3"))).unwrap_or("us-east-1");
    region.chars().all(|c| c.is_ascii_graphic()).then_some(region).ok_or("its region is not valid".into())
}

#[derive(Clone, Debug)]
struct Http(reqwest::Client);

impl Http {
    /// Trusts the public CAs, which are built in because the image has no files, and a private one if given.
    fn new(private_ca: Option<String>) -> Result<Self, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(webpki_root_certs::TLS_SERVER_ROOT_CERTS.iter().cloned());
        if let Some(pem) = private_ca {
            let bundle =
                Bundle::parse(pem.as_bytes()).map_err(|error| format!("its Secret's ca.crt {error}"))?;
            roots.add_parsable_certificates(bundle.certificates().iter().map(|it| it.der.clone()));
        }
        #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
        let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::ring::default_provider()))
            .with_safe_default_protocol_versions()
            .map_err(|error| error.to_string())?;
        reqwest::Client::builder()
            .tls_backend_preconfigured(tls.with_root_certificates(roots).with_no_client_auth())
            .user_agent(concat!("quorate/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(CONNECT_DEADLINE)
            .read_timeout(DEADLINE)
            .build()
            .map(Self)
            .map_err(|error| error.to_string())
    }
}

impl HttpConnector for Http {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.clone()))
    }
}

/// object_store cannot make the end of a multipart upload conditional, so the condition is added here.
#[async_trait::async_trait]
impl HttpService for Http {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let publishes = match *request.method() {
            Method::PUT => query.is_empty(),
            Method::POST => query.starts_with("uploadId="),
            _ => false,
        };
        if publishes {
            let mut conditional = request.clone();
            conditional.headers_mut().insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
            let response = self.0.call(conditional).await?;
            // Without conditional writes, only the HEAD request before the upload protects the file.
            if response.status() != StatusCode::NOT_IMPLEMENTED {
                return Ok(response);
            }
        }
        self.0.call(request).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolve(endpoint: &str, bucket: &str, path_style: Option<bool>) -> Result<String, String> {
        let location: S3Location = serde_json::from_value(json!({
            "endpoint": endpoint, "bucket": bucket, "forcePathStyle": path_style, "credentialsSecretRef": {"name": "s3"},
        }))
        .unwrap();
        let (url, _) = bucket_url(&location)?;
        Ok(format!("{url} {}", region(&location, &url)?))
    }

    #[test]
    fn ordinary_spellings_of_an_endpoint_work() {
        for (endpoint, bucket, path_style, expected) in [
            ("s3.eu-west-1.amazonaws.com", "b", None, "https://b.s3.eu-west-1.amazonaws.com/ eu-west-1"),
            ("https://s3.amazonaws.com/", "b", None, "https://b.s3.amazonaws.com/ us-east-1"),
            (
                "https://s3.eu-west-1.amazonaws.com",
                "a.b",
                None,
                "https://s3.eu-west-1.amazonaws.com/ eu-west-1",
            ),
            ("https://s3.example.com", "b", Some(true), "https://s3.example.com/ us-east-1"),
            ("http://minio.storage.svc", "b", None, "http://minio.storage.svc/ us-east-1"),
            ("HTTP://minio.storage:9000", "b", None, "http://minio.storage:9000/ us-east-1"),
            ("http://minio.storage:9000", "b", Some(false), "http://b.minio.storage:9000/ us-east-1"),
            ("http://[fd00::1]:9000", "b", Some(false), "http://[fd00::1]:9000/ us-east-1"),
        ] {
            assert_eq!(resolve(endpoint, bucket, path_style).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn an_endpoint_that_is_no_plain_url_is_refused() {
        for endpoint in ["", "ftp://host", "https://key:secret@host", "https://host?x", "https://a{b"] {
            assert!(resolve(endpoint, "b", None).unwrap_err().contains("endpoint"), "{endpoint:?}");
        }
        assert!(resolve("host", "b/c", None).unwrap_err().contains("bucket"));
    }
}
