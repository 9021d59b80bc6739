//! What the members themselves say.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use quorate_core::{MemberId, names::CLIENT_PORT};
use quorate_etcd::{Client, Password, Peer, Read, Status, Tls, http};
use quorate_tls::{Bundle, Identity};
use serde::{Deserialize, Serialize};

use super::{
    files::{Place, Vault},
    tasks::Copy,
};
use crate::Site;

const DEADLINE: Duration = Duration::from_secs(10);

/// What it takes to be let in as root.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Access {
    /// A name in the members' certificate, and its CA.
    pub server: Option<(String, Place)>,
    /// A client's certificate and key.
    pub identity: Option<(Place, Place)>,
    pub password: Option<Place>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub status: Status,
    pub roster: Vec<Peer>,
    pub has_auth: bool,
    /// As the process was really started.
    pub command_line: Option<Vec<String>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Silence {
    /// Authentication is on, and we cannot be root.
    LockedOut(String),
    Other(String),
}

impl std::fmt::Display for Silence {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (Self::LockedOut(why) | Self::Other(why)) = self;
        f.write_str(why)
    }
}

impl std::error::Error for Silence {}

/// An [`Access`] with its values read.
pub struct Keys {
    server: Option<(String, Bundle)>,
    identity: Option<Identity>,
    password: Option<Password>,
}

impl Access {
    /// Goes by a value's copy once there is one: the original may have been uninstalled.
    pub async fn fetch(&self, site: &Site, copies: &[Copy]) -> Result<Keys> {
        let (mut access, mut vault) = (self.clone(), Vault::default());
        let identity = access.identity.iter_mut().flat_map(|(certificate, key)| [certificate, key]);
        for place in access.server.iter_mut().map(|(_, ca)| ca).chain(identity).chain(&mut access.password) {
            let copy = copies.iter().find_map(|copy| {
                Some(Place::secret(&copy.name, copy.keys.iter().find(|(_, from)| from.contains(place))?.0))
            });
            vault.fetch(site, copy.iter().chain([&*place])).await?;
            if let Some(copy) = copy.filter(|copy| vault.read(copy).is_some()) {
                *place = copy;
            }
        }
        access.open(&vault)
    }

    pub fn open(&self, vault: &Vault) -> Result<Keys> {
        let read = |place: &Place| vault.read(place).with_context(|| format!("{place:?} is gone"));
        let server = |(name, ca): &(String, Place)| anyhow::Ok((name.clone(), Bundle::parse(&read(ca)?)?));
        let identity =
            |(chain, key): &(Place, Place)| anyhow::Ok(Identity::parse(&read(chain)?, &read(key)?)?);
        Ok(Keys {
            server: self.server.as_ref().map(server).transpose()?,
            identity: self.identity.as_ref().map(identity).transpose()?,
            password: self
                .password
                .as_ref()
                .and_then(|place| vault.text(place))
                .map(|text| Password::new(&text)),
        })
    }
}

impl Keys {
    /// A client that is root, once the member has served a linearizable read. Also says whether that took credentials.
    /// `member` is the one that the Pod is known to run.
    pub async fn connect(&self, site: &Site, pod: &Pod, member: Option<MemberId>) -> Result<(Client, bool)> {
        let address = site.dial(pod, CLIENT_PORT).await?;
        let client = match self.tls()? {
            Some(tls) => Client::secure(address, &tls, DEADLINE)?,
            None => Client::new(address, DEADLINE)?,
        };
        if client.read().await? == Read::Served {
            return Ok((client, false));
        }
        // Under TLS, the certificate has shown who is there.
        if let Some(member) = member.filter(|_| self.server.is_none()) {
            check_member(address, member).await?;
        }
        let is_root = self.identity.as_ref().is_some_and(|identity| identity.leaf().common_name == "root");
        match &self.password {
            Some(password) => match client.sign_in(password).await {
                Err(error) if error.is_wrong_password() => {
                    bail!(Silence::LockedOut("it refuses root's password".into()))
                }
                token => Ok((client.with(Some(token?)), true)),
            },
            None if is_root && client.check_token().await.is_ok() => Ok((client, true)),
            None => bail!(Silence::LockedOut(
                "neither root's password nor a certificate for root was found".into()
            )),
        }
    }

    /// A member that is not known yet is also asked how it was started.
    pub async fn ask(&self, site: &Site, pod: &Pod, member: Option<MemberId>) -> Result<Answer, Silence> {
        let ask = async {
            let (client, has_auth) = self.connect(site, pod, member).await?;
            let (status, roster) = tokio::try_join!(client.status(), client.members())?;
            let mut answer = Answer { status, roster, has_auth, command_line: None };
            if member.is_none() {
                let (address, tls) = (site.dial(pod, CLIENT_PORT).await?, self.tls()?);
                let line = tokio::time::timeout(DEADLINE, http::command_line(address, tls.as_ref())).await;
                answer.command_line = line.ok().flatten().and_then(|line| serde_json::from_str(&line).ok());
            }
            anyhow::Ok(answer)
        };
        ask.await
            .map_err(|error| error.downcast().unwrap_or_else(|other| Silence::Other(format!("{other:#}"))))
    }

    fn tls(&self) -> Result<Option<Tls>> {
        Ok(self.server.as_ref().map(|(name, ca)| Tls::new(name, ca, self.identity.as_ref())).transpose()?)
    }
}

/// etcd gives its member ID in its metrics, without credentials. With `--listen-client-http-urls` the client
/// port has no metrics, and the Pod's address is all that there is to go by.
async fn check_member(address: SocketAddr, expected: MemberId) -> Result<()> {
    let metrics = tokio::time::timeout(DEADLINE, http::metrics(address)).await;
    if let Some(found) = metrics.context("it does not say which member it is")?.id {
        ensure!(
            found == expected,
            "the member {found} answers in place of {expected}, and was sent no password"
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
    async fn another_member_at_the_address_is_noticed() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                _ = stream.read(&mut [0; 256]).await;
                _ = stream.write_all(b"HTTP/1.0 200 OK\r\n\r\netcd_server_id{server_id=\"a1\"} 1\n").await;
            }
        });
        check_member(address, MemberId(0xa1)).await.unwrap();
        let refusal = check_member(address, MemberId(0xb2)).await.unwrap_err().to_string();
        assert!(refusal.contains("was sent no password"), "{refusal}");
    }
}
