//! A bucket on Google Cloud Storage, through its XML API.

use http::{HeaderValue, Method};
use object_store::client::{HttpError, HttpRequest, HttpResponse, HttpService};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder};
use object_store::{ObjectStore, multipart::MultipartStore};
use quorate_core::snapshot::GcsLocation;

use super::bucket::{Bucket, Service};
use super::client::{self, Connector, add_checksum, retries};
use super::credentials::{Identity, check_recipient, variable};
use super::endpoint;
use super::error::{StoreError, refused};

const ENDPOINT: &str = "https://storage.googleapis.com";

pub fn open(location: &GcsLocation) -> Result<Bucket, StoreError> {
    let url = endpoint::parse(location.endpoint.as_deref().unwrap_or(ENDPOINT), "endpoint")?;
    check_recipient(&url, &["googleapis.com"], location.proxy.as_deref())?;
    let builder = GoogleCloudStorageBuilder::new()
        .with_bucket_name(endpoint::name(&location.bucket, "bucket")?)
        .with_base_url(url.as_str().trim_end_matches('/'))
        .with_retry(retries());
    let requests = Connector(Requests(client::remote(location.proxy.as_deref())?));
    let bucket = if location.service_account_name.is_some() {
        // With no credentials, object_store asks the metadata server, which on GKE answers for the ServiceAccount.
        let metadata = builder.clone().with_http_connector(Connector(client::local()?)).build();
        let tokens = metadata.map(|it| Identity::provider("the GKE metadata server", it.credentials()));
        let bucket = tokens.and_then(|it| builder.with_credentials(it).with_http_connector(requests).build());
        bucket.map_err(|error| refused(error.to_string()))?
    } else {
        let key =
            variable("GOOGLE_SERVICE_ACCOUNT_KEY").ok_or_else(|| refused("its Secret has no key.json"))?;
        let bucket = builder.with_service_account_key(key).with_http_connector(requests).build();
        // The error could quote the key.
        bucket.map_err(|_| refused("its Secret's key.json is not a service account's key"))?
    };
    Ok(Bucket::new(bucket))
}

impl Service for GoogleCloudStorage {
    fn objects(&self) -> &dyn ObjectStore {
        self
    }

    fn uploads(&self) -> &dyn MultipartStore {
        self
    }
}

/// Adds a checksum to each upload, and a condition to those of one part. GCS refuses one on a multipart upload.
#[derive(Clone, Debug)]
struct Requests(reqwest::Client);

#[async_trait::async_trait]
impl HttpService for Requests {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() == Method::PUT {
            add_checksum(&mut request).await?;
            if request.uri().query().is_none() {
                request.headers_mut().insert("x-goog-if-generation-match", HeaderValue::from_static("0"));
            }
        }
        self.0.call(request).await
    }
}
