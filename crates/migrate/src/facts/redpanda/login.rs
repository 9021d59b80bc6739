//! Reads the Admin API credentials out of their Secrets.

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};
use k8s_openapi::api::core::v1::Secret;
use quorate_redpanda::{Access, secret_value};

use crate::model::redpanda::{Login, SecretKey, StringSource, User};

pub type Secrets = BTreeMap<String, Secret>;

pub fn read_key<'a>(key: &SecretKey, secrets: &'a Secrets) -> Result<&'a [u8]> {
    secret_value(&key.secret, secrets.get(&key.secret), &key.key).map_err(|(_, why)| anyhow!(why))
}

/// The user's name and password.
pub fn read_user<'a>(user: &'a User, secrets: &'a Secrets) -> Result<[&'a [u8]; 2]> {
    let name = match &user.name {
        StringSource::Plain(name) => name.as_bytes(),
        StringSource::Secret(key) => read_key(key, secrets)?,
    };
    Ok([name, read_key(&user.password, secrets)?])
}

pub fn admin_access(login: &Login, secrets: &Secrets) -> Result<Access> {
    let mut access = Access::default();
    if let Some(ca) = &login.ca {
        let read = |secret, key| read_key(&SecretKey::new(secret, key), secrets);
        let client =
            login.client.as_ref().map(|name| anyhow::Ok((read(name, "tls.crt")?, read(name, "tls.key")?)));
        access = access.with_tls(read(ca, "ca.crt")?, client.transpose()?)?;
    }
    if let Some(user) = &login.user {
        let [name, password] = read_user(user, secrets)?;
        access = access.with_user(name, password)?;
    }
    Ok(access)
}
