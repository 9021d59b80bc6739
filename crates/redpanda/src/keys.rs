//! Reads the Secrets that a Broker's `admin` names. No message quotes their contents.

use futures::TryFutureExt;
use k8s_openapi::api::core::v1::Secret;
use quorate_core::{Reason, broker::Admin, broker::NameRef};

use crate::access::Access;

/// A reason, and a message that starts in lower case.
pub type SecretError = (Reason, String);

/// The contents of the Secrets, which are compared to see whether to reconnect.
#[derive(Clone, Default, PartialEq)]
pub struct Keys {
    ca: Option<Vec<u8>>,
    client: Option<[Vec<u8>; 2]>,
    user: Option<[Vec<u8>; 2]>,
}

/// A value of the Secret called `name`. An empty one counts as missing.
pub fn secret_value<'a>(name: &str, secret: Option<&'a Secret>, key: &str) -> Result<&'a [u8], SecretError> {
    let missing = |what: &str| (Reason::SecretMissing, format!("the Secret {name} {what}"));
    let data = secret.ok_or_else(|| missing("does not exist"))?.data.as_ref();
    let value = data.and_then(|data| data.get(key)).filter(|value| !value.0.is_empty());
    Ok(&value.ok_or_else(|| missing(&format!("has no {key}")))?.0)
}

impl Keys {
    /// `get` reads a Secret by its name, so that no right to list them is needed.
    pub async fn read<'a, F, E>(admin: &'a Admin, get: impl Fn(&'a str) -> F) -> Result<Self, SecretError>
    where
        F: Future<Output = Result<Option<Secret>, E>>,
        E: std::fmt::Display,
    {
        let read = |name: &'a str| get(name).map_err(|error| (Reason::RequestFailed, error.to_string()));
        let pair = |name, secret: Option<Secret>, first, second| -> Result<_, SecretError> {
            let value = |key| secret_value(name, secret.as_ref(), key).map(Vec::from);
            Ok(Some([value(first)?, value(second)?]))
        };
        let mut keys = Self::default();
        if let Some(tls) = &admin.tls {
            let name = &tls.ca_secret_ref.name;
            keys.ca = Some(secret_value(name, read(name).await?.as_ref(), "ca.crt")?.into());
            if let Some(NameRef { name, .. }) = &tls.client_secret_ref {
                keys.client = pair(name, read(name).await?, "tls.crt", "tls.key")?;
            }
        }
        if let Some(NameRef { name, .. }) = &admin.credentials_secret_ref {
            keys.user = pair(name, read(name).await?, "username", "password")?;
        }
        Ok(keys)
    }

    pub fn access(&self) -> Result<Access, SecretError> {
        let mut access = Access::default();
        if let Some(ca) = &self.ca {
            let client = self.client.as_ref().map(|[chain, key]| (&chain[..], &key[..]));
            access = (access.with_tls(ca, client)).map_err(|error| {
                (Reason::CertificateInvalid, format!("in the Admin API's TLS Secrets, {error}"))
            })?;
        }
        if let Some([name, password]) = &self.user {
            access = (access.with_user(name, password)).map_err(|error| {
                (Reason::CredentialsInvalid, format!("in the superuser's Secret, {error}"))
            })?;
        }
        Ok(access)
    }

    /// The name and the password.
    pub fn user(&self) -> Option<&[Vec<u8>; 2]> {
        self.user.as_ref()
    }
}
