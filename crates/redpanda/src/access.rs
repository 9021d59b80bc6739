//! The TLS settings and credentials for the Admin API.

use std::sync::Arc;

use base64::{Engine, engine::general_purpose::STANDARD};
use http::HeaderValue;
use quorate_tls::{Bundle, Identity, rustls::ClientConfig};

/// No message quotes a key or a password.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum AccessError {
    #[error("ca.crt {0}")]
    Authority(quorate_tls::Error),
    #[error("{file} {0}", file = if .0.is_about_key() { "tls.key" } else { "tls.crt" })]
    Identity(quorate_tls::Error),
    #[error("the user name is empty or holds a colon")]
    UserName,
}

/// The default is plain HTTP with no credentials.
#[derive(Clone, Default)]
pub struct Access {
    pub(crate) tls: Option<Arc<ClientConfig>>,
    pub(crate) authorization: Option<HeaderValue>,
}

impl std::fmt::Debug for Access {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (tls, credentials) = (self.tls.is_some(), self.authorization.is_some());
        f.debug_struct("Access").field("tls", &tls).field("credentials", &credentials).finish()
    }
}

impl Access {
    /// Trusts the CAs in `ca` alone, and presents `client`, a certificate chain and its key. All are PEM.
    pub fn with_tls(mut self, ca: &[u8], client: Option<(&[u8], &[u8])>) -> Result<Self, AccessError> {
        let bundle = Bundle::parse(ca).map_err(AccessError::Authority)?;
        let identity = client.map(|(chain, key)| Identity::parse(chain, key));
        let identity = identity.transpose().map_err(AccessError::Identity)?;
        let config =
            quorate_tls::client_config(&bundle, identity.as_ref()).map_err(AccessError::Authority)?;
        self.tls = Some(Arc::new(config));
        Ok(self)
    }

    /// Sends Basic credentials, exactly as given.
    pub fn with_user(mut self, name: &[u8], password: &[u8]) -> Result<Self, AccessError> {
        if name.is_empty() || name.contains(&b':') {
            return Err(AccessError::UserName);
        }
        let encoded = STANDARD.encode([name, b":", password].concat());
        let mut value =
            HeaderValue::try_from(format!("Basic {encoded}")).map_err(|_| AccessError::UserName)?;
        value.set_sensitive(true);
        self.authorization = Some(value);
        Ok(self)
    }
}
