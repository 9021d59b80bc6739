//! A container on Azure Blob Storage.

use std::sync::Arc;

use http::header::{AUTHORIZATION, CONTENT_LENGTH, IF_NONE_MATCH};
use http::{HeaderValue, Method, StatusCode};
use object_store::azure::{
    AzureAccessKey, AzureAuthorizer, AzureCredential, MicrosoftAzure, MicrosoftAzureBuilder, authority_hosts,
    split_sas,
};
use object_store::client::{HttpError, HttpRequest, HttpRequestBody, HttpResponse, HttpService};
use object_store::{ObjectStore, StaticCredentialProvider, multipart::MultipartStore, path::Path};
use quorate_core::snapshot::AzureLocation;
use reqwest::Url;

use super::bucket::{Bucket, Service};
use super::client::{self, Connector, add_checksum, retries, unsent};
use super::credentials::{Identity, Provider, check_proxy, check_recipient, key, token_file};
use super::endpoint;
use super::error::{StoreError, refused};
use super::response::Refusal;

/// The public cloud, its DNS zone endpoints, and the national clouds.
const DOMAINS: [&str; 4] = [
    "blob.core.windows.net",
    "blob.storage.azure.net",
    "blob.core.usgovcloudapi.net",
    "blob.core.chinacloudapi.cn",
];

pub fn open(location: &AzureLocation) -> Result<Bucket, StoreError> {
    let (account, proxy) = (endpoint::name(&location.account, "account")?, location.proxy.as_deref());
    let url = location.endpoint.clone().unwrap_or_else(|| format!("{account}.{}", DOMAINS[0]));
    let (url, http) = (endpoint::parse(url.trim_end_matches('/'), "endpoint")?, client::remote(proxy)?);
    let builder = MicrosoftAzureBuilder::new()
        .with_account(account)
        .with_container_name(endpoint::name(&location.container, "container")?)
        .with_endpoint(url.to_string())
        .with_retry(retries());
    // With no credentials, object_store would ask the node's metadata service for the node's own.
    let credentials = match location.service_account_name {
        Some(_) => {
            check_recipient(&url, &DOMAINS, proxy)?;
            identity(builder.clone().with_http_connector(Connector(http.clone())), proxy)?
        }
        None => Arc::new(StaticCredentialProvider::new(from_secret(&url, proxy)?)),
    };
    let requests = Requests { http, credentials: credentials.clone(), account: account.into() };
    let blobs =
        build(builder.with_credentials(credentials).with_http_connector(Connector(requests.clone())))?;
    Ok(Bucket::new(Container { blobs, requests, url, name: location.container.clone() }))
}

fn build(builder: MicrosoftAzureBuilder) -> Result<MicrosoftAzure, StoreError> {
    builder.build().map_err(|error| refused(error.to_string()))
}

fn from_secret(url: &Url, proxy: Option<&str>) -> Result<AzureCredential, StoreError> {
    // The errors could quote the credentials.
    match (key("AZURE_STORAGE_ACCOUNT_KEY")?, key("AZURE_STORAGE_SAS_TOKEN")?) {
        (Some(key), _) => AzureAccessKey::try_new(&key)
            .map(AzureCredential::AccessKey)
            .map_err(|_| refused("its Secret's AZURE_STORAGE_ACCOUNT_KEY is not base64")),
        (None, Some(token)) => {
            check_recipient(url, &DOMAINS, proxy)?;
            let pairs = split_sas(&token).ok().filter(|pairs| pairs.iter().any(|(name, _)| name == "sig"));
            let invalid = || refused("its Secret's AZURE_STORAGE_SAS_TOKEN is not a SAS token");
            pairs.map(AzureCredential::SASToken).ok_or_else(invalid)
        }
        (None, None) => Err(refused(
            "its Secret does not exist, or has neither AZURE_STORAGE_ACCOUNT_KEY nor AZURE_STORAGE_SAS_TOKEN",
        )),
    }
}

/// What the webhook of Azure Workload Identity has given the Pod.
fn identity(
    builder: MicrosoftAzureBuilder,
    proxy: Option<&str>,
) -> Result<Provider<AzureCredential>, StoreError> {
    let required = |name| {
        let advice = "Turn on workload identity, and annotate it with azure.workload.identity/client-id";
        key(name)?.ok_or_else(|| {
            refused(format!("its ServiceAccount has no Azure identity ({name} is not set). {advice}"))
        })
    };
    let authority =
        key("AZURE_AUTHORITY_HOST")?.unwrap_or_else(|| authority_hosts::AZURE_PUBLIC_CLOUD.into());
    let authority = endpoint::parse(&authority, "AZURE_AUTHORITY_HOST")?;
    check_proxy(&authority, proxy)?;
    let builder = builder
        .with_credential_type("workload_identity")
        .with_client_id(required("AZURE_CLIENT_ID")?)
        .with_tenant_id(endpoint::name(&required("AZURE_TENANT_ID")?, "tenant")?)
        .with_federated_token_file(token_file(required("AZURE_FEDERATED_TOKEN_FILE")?)?)
        .with_authority_host(authority.as_str().trim_end_matches('/'));
    Ok(Identity::provider("Entra ID", build(builder)?.credentials()))
}

struct Container {
    blobs: MicrosoftAzure,
    requests: Requests,
    url: Url,
    name: String,
}

#[async_trait::async_trait]
impl Service for Container {
    fn objects(&self) -> &dyn ObjectStore {
        &self.blobs
    }

    fn uploads(&self) -> &dyn MultipartStore {
        &self.blobs
    }

    /// object_store deletes only through the batch API, and drops the code that says why a blob was not deleted.
    async fn remove(&self, key: &Path) -> Result<(), StoreError> {
        let mut url = self.url.clone();
        url.path_segments_mut()
            .map_err(|()| refused("its endpoint has no path"))?
            .push(&self.name)
            .extend(key.parts());
        let request =
            http::Request::delete(url.as_str()).header(CONTENT_LENGTH, 0).body(HttpRequestBody::empty());
        let mut request = request.map_err(|_| refused("its key does not fit in a URL"))?;
        let credential = self.requests.credentials.get_credential().await?;
        AzureAuthorizer::new(&credential, &self.requests.account).try_authorize(&mut request)?;
        let response = self.requests.call(request).await?;
        let status = response.status();
        if status.is_success() || status == StatusCode::NOT_FOUND {
            return Ok(());
        }
        Err(Refusal::new(Some(status), &String::from_utf8_lossy(&response.into_body().bytes().await?)).into())
    }
}

/// Adds a checksum to each upload, and a condition to those that make a blob visible.
#[derive(Clone, Debug)]
struct Requests {
    http: reqwest::Client,
    credentials: Provider<AzureCredential>,
    account: String,
}

#[async_trait::async_trait]
impl HttpService for Requests {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.method() == Method::PUT {
            add_checksum(&mut request).await?;
            if request.uri().query().unwrap_or_default().split('&').all(|pair| pair != "comp=block") {
                request.headers_mut().insert(IF_NONE_MATCH, HeaderValue::from_static("*"));
            }
            // An account key signs both headers. A token signs none.
            let credential = self.credentials.get_credential().await.map_err(unsent)?;
            if let AzureCredential::AccessKey(_) = *credential {
                request.headers_mut().remove(AUTHORIZATION);
                AzureAuthorizer::new(&credential, &self.account)
                    .try_authorize(&mut request)
                    .map_err(unsent)?;
            }
        }
        self.http.call(request).await
    }
}
