//! Fetches the credentials, connects to the etcd members as root and probes them.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::Pod;
use quorate_core::{MemberId, names::CLIENT_PORT};
use quorate_etcd::{Client, Password, Read, Refusal, Tls, http};
use quorate_net::Address;
use quorate_tls::{Bundle, Identity};

use crate::client::NamespaceClient;
use crate::facts::etcd::{Probe, ProbeError, ValueSources};
use crate::model::etcd::{Access, Baseline, Location, SecretCopy};

/// Reads the objects that hold these values, where they exist.
pub async fn fetch_values<'a>(
    sources: &mut ValueSources,
    ns: &NamespaceClient,
    locations: impl IntoIterator<Item = &'a Location>,
) -> Result<()> {
    for location in locations {
        match location {
            Location::Secret { name, .. } if !sources.secrets.contains_key(name) => {
                sources.secrets.extend(ns.get(name).await?.map(|secret| (name.clone(), secret)));
            }
            Location::ConfigMap { name, .. } if !sources.config_maps.contains_key(name) => {
                sources.config_maps.extend(ns.get(name).await?.map(|map| (name.clone(), map)));
            }
            Location::Variable { pod, .. } if !sources.pods.contains_key(pod) => {
                sources.pods.extend(ns.get(pod).await?.map(|found| (pod.clone(), found)));
            }
            Location::Secret { .. } | Location::ConfigMap { .. } | Location::Variable { .. } => {}
        }
    }
    Ok(())
}

const DEADLINE: Duration = Duration::from_secs(10);

/// Connects with the credentials that an [`Access`] points to.
pub struct Connector<'a> {
    ns: &'a NamespaceClient,
    server: Option<(String, Bundle)>,
    identity: Option<Identity>,
    password: Option<Password>,
}

impl<'a> Connector<'a> {
    /// Prefers the copy of each value, if it exists, because the original may have been uninstalled.
    pub async fn fetch(access: &Access, ns: &'a NamespaceClient, copies: &[SecretCopy]) -> Result<Self> {
        let (mut access, mut sources) = (access.clone(), ValueSources::default());
        let identity = access.identity.iter_mut().flat_map(|(certificate, key)| [certificate, key]);
        for location in access.server.iter_mut().map(|(_, ca)| ca).chain(identity).chain(&mut access.password)
        {
            let copy = copies.iter().find_map(|copy| {
                let (key, _) = copy.keys.iter().find(|(_, from)| from.contains(location))?;
                Some(Location::secret(&copy.name, key))
            });
            fetch_values(&mut sources, ns, copy.iter().chain([&*location])).await?;
            if let Some(copy) = copy.filter(|copy| sources.read(copy).is_some()) {
                *location = copy;
            }
        }
        Self::read(&access, ns, &sources)
    }

    pub fn read(access: &Access, ns: &'a NamespaceClient, sources: &ValueSources) -> Result<Self> {
        let read = |location: &Location| sources.require(location);
        let server = |(name, ca): &(String, Location)| anyhow::Ok((name.clone(), Bundle::parse(&read(ca)?)?));
        let identity =
            |(chain, key): &(Location, Location)| anyhow::Ok(Identity::parse(&read(chain)?, &read(key)?)?);
        Ok(Self {
            ns,
            server: access.server.as_ref().map(server).transpose()?,
            identity: access.identity.as_ref().map(identity).transpose()?,
            password: access.password.as_ref().and_then(|it| Some(Password::new(&sources.text(it)?))),
        })
    }

    /// Checks that the member serves a linearizable read, then returns a root client and whether authentication is
    /// on. `member` is the ID that the Pod is expected to have.
    pub async fn connect(&self, pod: &Pod, member: Option<MemberId>) -> Result<(Client, bool)> {
        let address = self.ns.address_of(pod, CLIENT_PORT).await?;
        let client = match self.tls()? {
            Some(tls) => Client::secure(address.clone(), &tls, DEADLINE)?,
            None => Client::new(address.clone(), DEADLINE)?,
        };
        if client.read().await? == Read::Served {
            return Ok((client, false));
        }
        // With TLS, the certificate has already identified the server.
        if let Some(member) = member.filter(|_| self.server.is_none()) {
            check_member(&address, member).await?;
        }
        let is_root = self.identity.as_ref().is_some_and(|identity| identity.leaf().common_name == "root");
        match &self.password {
            Some(password) => match client.sign_in(password).await {
                Err(error) if error.is(Refusal::WrongPassword) => {
                    bail!(ProbeError::AuthFailed("it rejected root's password".into()))
                }
                token => Ok((client.with(Some(token?)), true)),
            },
            None if is_root && client.check_token().await.is_ok() => Ok((client, true)),
            None => bail!(ProbeError::AuthFailed(
                "neither root's password nor a certificate for root was found".into()
            )),
        }
    }

    /// If the member's ID is not known yet, this also reads its command line.
    pub async fn probe(&self, pod: &Pod, member: Option<MemberId>) -> Result<Probe, ProbeError> {
        let probe = async {
            let (client, has_auth) = self.connect(pod, member).await?;
            let (status, members) = tokio::try_join!(client.status(), client.members())?;
            let mut probe = Probe { status, members, has_auth, command_line: None };
            if member.is_none() {
                let (address, tls) = (self.ns.address_of(pod, CLIENT_PORT).await?, self.tls()?);
                let line = tokio::time::timeout(DEADLINE, http::command_line(&address, tls.as_ref())).await;
                probe.command_line = line.ok().flatten();
            }
            anyhow::Ok(probe)
        };
        let other = |error: anyhow::Error| ProbeError::Other(format!("{error:#}"));
        probe.await.map_err(|error| error.downcast().unwrap_or_else(other))
    }

    fn tls(&self) -> Result<Option<Tls>> {
        Ok(self.server.as_ref().map(|(name, ca)| Tls::new(name, ca, self.identity.as_ref())).transpose()?)
    }
}

/// Probes every member in the baseline, in the order of their Pod names.
pub async fn probe_members(ns: &NamespaceClient, baseline: &Baseline) -> Result<Vec<Result<Probe>>> {
    let connector = &Connector::fetch(&baseline.access, ns, &baseline.copies).await?;
    let probe = async |(name, id): (&String, &MemberId)| {
        let pod = ns.pod(name).await?;
        connector.probe(&pod, Some(*id)).await.with_context(|| format!("Pod {name} cannot serve reads"))
    };
    Ok(join_all(baseline.members.iter().map(probe)).await)
}

/// Checks the member ID in etcd's metrics, which need no credentials. With `--listen-client-http-urls` the client
/// port has no metrics, so the Pod's address has to be trusted.
async fn check_member(address: &Address, expected: MemberId) -> Result<()> {
    let metrics = tokio::time::timeout(DEADLINE, http::metrics(address)).await;
    if let Some(found) = metrics.context("timed out reading its member ID")?.id {
        ensure!(
            found == expected,
            "member {found} answered instead of {expected}, so it was sent no password"
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    #[tokio::test]
    async fn a_different_member_at_the_address_is_rejected() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = Address::direct(listener.local_addr().unwrap());
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                _ = stream.read(&mut [0; 256]).await;
                _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\netcd_server_id{server_id=\"a1\"} 1\n").await;
            }
        });
        check_member(&address, MemberId(0xa1)).await.unwrap();
        let refusal = check_member(&address, MemberId(0xb2)).await.unwrap_err().to_string();
        assert!(refusal.contains("was sent no password"), "{refusal}");
    }
}
