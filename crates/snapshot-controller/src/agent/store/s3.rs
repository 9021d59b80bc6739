//! A bucket on S3 or an S3-compatible server.

use std::sync::Arc;

use http::{HeaderValue, Method, StatusCode, header::AUTHORIZATION, header::IF_NONE_MATCH};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key, AwsAuthorizer, AwsCredential};
use object_store::client::{HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::{ObjectStore, StaticCredentialProvider, multipart::MultipartStore};
use quorate_core::snapshot::{Location, S3Location};

use super::bucket::{Bucket, Service};
use super::client::{self, Connector, add_checksum, retries, unsent};
use super::credentials::{Identity, Provider, check_proxy, key, token_file, variable};
use super::endpoint;
use super::error::{StoreError, refused};

const ENCRYPTION: [&str; 2] = ["x-amz-server-side-encryption", "x-amz-server-side-encryption-aws-kms-key-id"];

pub fn open(location: &S3Location) -> Result<Bucket, StoreError> {
    let (url, is_virtual) = endpoint::of_s3(location)?;
    let (region, http) = (endpoint::region(location, &url)?, client::remote(location.proxy.as_deref())?);
    // With no credentials, object_store would ask the node's metadata service for the node's own.
    let credentials = match location.service_account_name {
        Some(_) => identity(location, region, &http)?,
        None => keys()?,
    };
    let mut builder = AmazonS3Builder::new()
        .with_credentials(credentials.clone())
        .with_bucket_name(&location.bucket)
        .with_region(region)
        .with_endpoint(url.as_str().trim_end_matches('/'))
        .with_virtual_hosted_style_request(is_virtual)
        .with_disable_bulk_delete(true)
        .with_retry(retries())
        .with_http_connector(Connector(Requests { http, credentials, region: region.into() }));
    if let Some(id) = location.kms_key_id.as_deref().map(str::trim) {
        if !id.chars().all(|c| c.is_ascii_graphic()) {
            return Err(refused("its kmsKeyID is not valid"));
        }
        builder = builder.with_sse_kms_encryption(id);
    }
    Ok(Bucket::new(build(builder)?))
}

fn build(builder: AmazonS3Builder) -> Result<AmazonS3, StoreError> {
    builder.build().map_err(|error| refused(error.to_string()))
}

fn keys() -> Result<Provider<AwsCredential>, StoreError> {
    let required = |name| key(name)?.ok_or_else(|| refused(format!("its Secret has no {name}")));
    Ok(Arc::new(StaticCredentialProvider::new(AwsCredential {
        key_id: required("AWS_ACCESS_KEY_ID")?,
        secret_key: required("AWS_SECRET_ACCESS_KEY")?,
        token: key("AWS_SESSION_TOKEN")?,
    })))
}

/// The location's own role, or else what EKS's webhook has given the Pod for IRSA or for Pod Identity.
fn identity(
    location: &S3Location,
    region: &str,
    http: &reqwest::Client,
) -> Result<Provider<AwsCredential>, StoreError> {
    let builder = AmazonS3Builder::new().with_bucket_name(&location.bucket).with_retry(retries());
    let irsa = variable("AWS_ROLE_ARN").zip(variable("AWS_WEB_IDENTITY_TOKEN_FILE"));
    let agent = variable("AWS_CONTAINER_CREDENTIALS_FULL_URI")
        .zip(variable("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE"));
    let (role, token, sts) = match (&location.role_arn, irsa, agent) {
        (Some(role), ..) => (
            role.clone(),
            format!("{}/{}", Location::TOKEN_MOUNT, Location::TOKEN_FILE),
            location.sts_endpoint.clone(),
        ),
        // This token is good at AWS, so the location has no say in where it goes.
        (None, Some((role, token)), _) => (role, token, None),
        (None, None, Some((url, token))) => {
            let builder = builder
                .with_config(Key::ContainerCredentialsFullUri, endpoint::parse(&url, "Pod Identity agent")?)
                .with_config(Key::ContainerAuthorizationTokenFile, token_file(token)?)
                .with_http_connector(Connector(client::local()?));
            return Ok(Identity::provider("the EKS Pod Identity agent", build(builder)?.credentials()));
        }
        (None, None, None) => {
            return Err(refused(
                "its ServiceAccount has no AWS identity. Set up IRSA or EKS Pod Identity for it, or set roleARN",
            ));
        }
    };
    let sts = match sts.or_else(|| variable("AWS_ENDPOINT_URL_STS")) {
        Some(url) => endpoint::parse(&url, "stsEndpoint")?,
        None => endpoint::of_sts(region)?,
    };
    check_proxy(&sts, location.proxy.as_deref())?;
    let builder = builder
        .with_config(Key::RoleArn, role)
        .with_config(Key::RoleSessionName, "quorate")
        .with_config(Key::WebIdentityTokenFile, token_file(token)?)
        .with_config(Key::StsEndpoint, sts)
        .with_http_connector(Connector(http.clone()));
    Ok(Identity::provider("STS", build(builder)?.credentials()))
}

impl Service for AmazonS3 {
    fn objects(&self) -> &dyn ObjectStore {
        self
    }

    fn uploads(&self) -> &dyn MultipartStore {
        self
    }
}

/// Adds what object_store cannot: a checksum that every server takes, and a condition on the end of a multipart
/// upload. It sees the bucket's requests, and not those for credentials.
#[derive(Clone, Debug)]
struct Requests {
    http: reqwest::Client,
    credentials: Provider<AwsCredential>,
    region: String,
}

impl Requests {
    async fn sign_again(&self, request: &mut HttpRequest) -> Result<(), HttpError> {
        let credential = self.credentials.get_credential().await.map_err(unsent)?;
        let hex =
            request.headers().get("x-amz-content-sha256").and_then(|it| it.to_str().ok()).unwrap_or_default();
        let byte = |index: usize| u8::from_str_radix(hex.get(2 * index..2 * index + 2)?, 16).ok();
        let digest: Option<Vec<_>> = (0..32).map(byte).collect();
        request.headers_mut().remove(AUTHORIZATION);
        let authorizer = AwsAuthorizer::new(&credential, "s3", &self.region);
        authorizer.try_authorize(request, digest.as_deref()).map_err(unsent)
    }
}

#[async_trait::async_trait]
impl HttpService for Requests {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let query = request.uri().query().unwrap_or_default();
        let publishes = match *request.method() {
            Method::PUT => query.is_empty(),
            Method::POST => query.starts_with("uploadId="),
            _ => false,
        };
        if request.method() == Method::PUT {
            add_checksum(&mut request).await?;
            self.sign_again(&mut request).await?;
        } else if request.method() == Method::DELETE && request.headers().contains_key(ENCRYPTION[0]) {
            // object_store asks for encryption even when it aborts an upload, which takes no such headers.
            ENCRYPTION.iter().for_each(|name| drop(request.headers_mut().remove(*name)));
            self.sign_again(&mut request).await?;
        }
        if publishes {
            let mut conditional = request.clone();
            conditional.headers_mut().insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
            let response = self.http.call(conditional).await?;
            // Without conditional writes, only the HEAD request before the upload protects the file.
            if response.status() != StatusCode::NOT_IMPLEMENTED {
                return Ok(response);
            }
        }
        self.http.call(request).await
    }
}
