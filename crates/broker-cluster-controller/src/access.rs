//! Turning the spec's Secrets into a way in. They are read by name, so no right to list Secrets is needed.

use k8s_openapi::api::core::v1::Secret;
use quorate_core::{Reason, broker::Admin};
use quorate_redpanda::Access;
use quorate_runtime::{Failure, Kube};

use crate::world::Superuser;

pub type Fault = (Reason, String);

/// The contents of the Secrets, which show whether connections have to be made again.
#[derive(Clone, Default, PartialEq)]
pub struct Keys {
    ca: Option<[Vec<u8>; 1]>,
    client: Option<[Vec<u8>; 2]>,
    user: Option<[Vec<u8>; 2]>,
}

impl Keys {
    pub async fn read(kube: &Kube, namespace: &str, admin: &Admin) -> Result<Self, Fault> {
        let mut keys = Self::default();
        if let Some(tls) = &admin.tls {
            keys.ca = Some(read(kube, namespace, &tls.ca_secret_ref.name, ["ca.crt"]).await?);
            if let Some(client) = &tls.client_secret_ref {
                keys.client = Some(read(kube, namespace, &client.name, ["tls.crt", "tls.key"]).await?);
            }
        }
        if let Some(credentials) = &admin.credentials_secret_ref {
            keys.user = Some(read(kube, namespace, &credentials.name, ["username", "password"]).await?);
        }
        Ok(keys)
    }

    pub fn access(&self) -> Result<Access, Fault> {
        let mut access = Access::default();
        if let Some([ca]) = &self.ca {
            let client = self.client.as_ref().map(|[chain, key]| (&chain[..], &key[..]));
            access = (access.with_tls(ca, client)).map_err(|error| {
                (Reason::CertificateInvalid, format!("In the Secrets of spec.tls.admin, {error}"))
            })?;
        }
        if let Some([name, password]) = &self.user {
            access = (access.with_user(name, password)).map_err(|error| {
                (Reason::CredentialsInvalid, format!("In the Secret of spec.auth, {error}"))
            })?;
        }
        Ok(access)
    }

    pub fn superuser(&self) -> Option<Superuser> {
        let [name, password] = self.user.as_ref()?;
        let name = String::from_utf8_lossy(name).into();
        Some(Superuser { name, password_has_colon: password.contains(&b':') })
    }
}

async fn read<const N: usize>(
    kube: &Kube,
    namespace: &str,
    name: &str,
    keys: [&str; N],
) -> Result<[Vec<u8>; N], Fault> {
    let secret = match kube.get::<Secret>(namespace, name).await {
        Ok(Some(secret)) => secret,
        Ok(None) => return Err((Reason::SecretMissing, format!("The Secret {name} does not exist"))),
        Err(Failure::Blocked { message, .. }) => return Err((Reason::RequestFailed, message)),
        Err(_) => return Err((Reason::RequestFailed, format!("cannot read Secret {name}"))),
    };
    let mut data = secret.data.unwrap_or_default();
    if let Some(key) = keys.iter().find(|key| data.get(**key).is_none_or(|value| value.0.is_empty())) {
        return Err((Reason::SecretMissing, format!("The Secret {name} has no {key}")));
    }
    Ok(keys.map(|key| data.remove(key).unwrap_or_default().0))
}
