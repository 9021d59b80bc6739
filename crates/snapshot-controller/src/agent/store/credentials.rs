//! Credentials: those in the Pod's environment, and where a token may be sent.

use std::sync::Arc;

use object_store::{CredentialProvider, Error};
use reqwest::Url;

use super::error::{StoreError, refused};
use super::{endpoint, response};

/// From the location's Secret, and from `agentPodTemplate`. The author of a location controls neither.
const TRUSTED_ENDPOINTS: [&str; 2] = ["QUORATE_SECRET_ENDPOINTS", "QUORATE_TRUSTED_ENDPOINTS"];

/// Keys are often stored with a newline at the end.
pub fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|it| it.trim().to_owned()).filter(|it| !it.is_empty())
}

/// A variable that goes into a header or a URL.
pub fn key(name: &str) -> Result<Option<String>, StoreError> {
    match variable(name) {
        Some(key) if key.contains(char::is_control) || !key.is_ascii() => {
            Err(refused(format!("{name} has characters that no key has")))
        }
        key => Ok(key),
    }
}

pub type Provider<T> = Arc<dyn CredentialProvider<Credential = T>>;

/// A workload identity's tokens, which object_store renews. Its errors must not be taken for the bucket's.
#[derive(Debug)]
pub struct Identity<T> {
    issuer: &'static str,
    tokens: Provider<T>,
}

impl<T: std::fmt::Debug + Send + Sync + 'static> Identity<T> {
    pub fn provider(issuer: &'static str, tokens: &Provider<T>) -> Provider<T> {
        Arc::new(Self { issuer, tokens: tokens.clone() })
    }
}

#[async_trait::async_trait]
impl<T: std::fmt::Debug + Send + Sync> CredentialProvider for Identity<T> {
    type Credential = T;

    async fn get_credential(&self) -> object_store::Result<Arc<T>> {
        let explain = |error| Box::new(response::of_issuer(self.issuer, &error));
        self.tokens
            .get_credential()
            .await
            .map_err(|error| Error::Generic { store: "identity", source: explain(error) })
    }
}

/// Checks for the token now, because object_store would report its absence as a failed request.
pub fn token_file(path: String) -> Result<String, StoreError> {
    match std::fs::File::open(&path) {
        Ok(_) => Ok(path),
        Err(error) => Err(refused(format!("its ServiceAccount's token {path} cannot be read: {error}"))),
    }
}

/// Whoever receives a bearer token can use it, and anyone who may create an `EtcdSnapshot` chooses an endpoint.
/// So a token goes only to the cloud's own `domains`, or to an endpoint that the credentials' owner has listed.
pub fn check_recipient(url: &Url, domains: &[&str], proxy: Option<&str>) -> Result<(), StoreError> {
    if !may_receive(url, domains, &trusted()) {
        return Err(untrusted("endpoint", url));
    }
    check_proxy(url, proxy)
}

/// A proxy can read a token that is sent over plain HTTP.
pub fn check_proxy(url: &Url, proxy: Option<&str>) -> Result<(), StoreError> {
    let Some(proxy) = proxy.filter(|_| url.scheme() == "http") else { return Ok(()) };
    let proxy = endpoint::parse(proxy, "proxy")?;
    if may_receive(&proxy, &[], &trusted()) { Ok(()) } else { Err(untrusted("proxy", &proxy)) }
}

fn trusted() -> String {
    TRUSTED_ENDPOINTS.map(|name| variable(name).unwrap_or_default()).join(",")
}

fn may_receive(url: &Url, domains: &[&str], trusted: &str) -> bool {
    let is_under =
        |domain: &&str| url.domain().and_then(|host| host.strip_suffix(domain)?.strip_suffix('.')).is_some();
    let mut trusted = trusted.split([',', ' ', '\n']).filter_map(|it| Url::parse(it).ok());
    (url.scheme() == "https" && domains.iter().any(is_under)) || trusted.any(|it| it.origin() == url.origin())
}

fn untrusted(what: &str, url: &Url) -> StoreError {
    refused(format!(
        "the {what} {} could reuse the token that it would get. To allow it, list it in the Secret's trustedEndpoints, \
         or in the variable QUORATE_TRUSTED_ENDPOINTS in spec.agentPodTemplate",
        url.origin().ascii_serialization()
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_goes_only_to_the_cloud_over_tls_or_to_a_listed_origin() {
        for (url, is_allowed) in [
            ("https://storage.cloud.test", true),
            ("https://private.p.cloud.test/path", true),
            ("http://storage.cloud.test", false),
            ("https://notcloud.test", false),
            ("https://storage.cloud.test.other.test", false),
            ("https://other.test/storage.cloud.test", false),
            ("http://emulator:10000/account", true),
            ("http://emulator:10001", false),
            ("https://gateway.test:443", true),
            ("http://gateway.test", false),
        ] {
            let trusted = "http://emulator:10000, https://gateway.test/,";
            assert_eq!(may_receive(&url.parse().unwrap(), &["cloud.test"], trusted), is_allowed, "{url}");
        }
    }
}
