//! Settings for rustls.

use std::sync::Arc;

use rustls::{ClientConfig, RootCertStore, ServerConfig};
use rustls::{server::WebPkiClientVerifier, sign::SingleCertAndKey};

use crate::{Bundle, Error, Identity, provider::provider};

fn roots(bundle: &Bundle) -> Arc<RootCertStore> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(bundle.certificates().iter().map(|certificate| certificate.der.clone()));
    Arc::new(roots)
}

/// A client that trusts only `servers`, and presents `identity` if asked.
pub fn client_config(servers: &Bundle, identity: Option<&Identity>) -> Result<ClientConfig, Error> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::refused)?
        .with_root_certificates(roots(servers));
    let Some(identity) = identity else { return Ok(builder.with_no_client_auth()) };
    Ok(builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key.clone()))))
}

/// A server that presents `identity`. With `clients`, it requires a client certificate from one of those CAs.
pub fn server_config(identity: &Identity, clients: Option<&Bundle>) -> Result<ServerConfig, Error> {
    let verifier = match clients {
        Some(clients) => WebPkiClientVerifier::builder_with_provider(roots(clients), provider())
            .build()
            .map_err(Error::refused)?,
        None => WebPkiClientVerifier::no_client_auth(),
    };
    Ok(ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .map_err(Error::refused)?
        .with_client_cert_verifier(verifier)
        .with_cert_resolver(Arc::new(SingleCertAndKey::from(identity.key.clone()))))
}
