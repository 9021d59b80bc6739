//! A connection to one member, as root.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Pod, Secret};
use kube::ResourceExt;
use quorate_core::{EtcdCluster, names, secrets::field};
use quorate_etcd::targets::{self, Target, Transport};
use quorate_etcd::{Client, Error, Password, Refusal, Tls};
use quorate_net::{Address, Network};
use quorate_runtime::{Failure, Kube};
use quorate_tls::{Bundle, Identity};
use tokio::time::timeout;

const DEADLINE: Duration = Duration::from_secs(5);

pub struct Connection {
    pub client: Client,
    address: Address,
    tls: Option<Tls>,
}

struct Credentials {
    servers: Option<Bundle>,
    identity: Option<Identity>,
    /// What root's password may be, the likeliest first.
    passwords: Vec<Password>,
}

impl Connection {
    /// Connects to the first member that is part of a quorum, and returns its auth revision too.
    pub async fn open(kube: &Kube, cluster: &EtcdCluster) -> Result<(Self, u64), Failure> {
        let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
        let pods: Vec<Pod> = kube.list(&namespace, &names::selector_string(&name)).await?;
        let credentials = Credentials::read(kube, cluster).await?;
        let members = cluster.status.as_ref().map(|status| &*status.members).unwrap_or_default();
        let mut problems = Vec::new();
        for target in targets::all(cluster, &pods) {
            if members.iter().any(|member| member.name == target.member && member.serving) {
                match Self::to(kube.network(), &target, &credentials).await {
                    Ok(opened) => return Ok(opened),
                    Err(error) => problems.push(format!("{}: {error}", target.member)),
                }
            }
        }
        Err(Failure::failed(if problems.is_empty() {
            "no member serves".into()
        } else {
            problems.join("; ")
        }))
    }

    async fn to(network: &Network, target: &Target, credentials: &Credentials) -> Result<(Self, u64), Error> {
        let failed = |why: &dyn std::fmt::Display| Error::Transport(why.to_string());
        let address =
            network.address(target.destination.clone().ok_or_else(|| failed(&"it is not running"))?);
        let (mut client, tls) = if target.transport == Transport::Plain {
            // It must not connect again by itself, because the address may be another cluster's by then.
            let stream = timeout(DEADLINE, address.connect()).await.map_err(|_| Error::Timeout)?;
            let client = Client::over(stream.map_err(|error| failed(&error))?, false, DEADLINE);
            target
                .expected
                .check(&client, &address)
                .await
                .map_err(|why| failed(&format_args!("it {why}")))?;
            (client, None)
        } else {
            let servers =
                credentials.servers.as_ref().ok_or_else(|| failed(&"there is no CA to check it with"))?;
            let tls = Tls::new(&target.tls_name, servers, credentials.identity.as_ref())?;
            (Client::secure(address.clone(), &tls, DEADLINE)?, Some(tls))
        };
        let is_root = credentials.identity.as_ref().is_some_and(|it| it.leaf().common_name == "root");
        if !(is_root && target.is_mutual) {
            client = credentials.sign_in(&client).await?;
        }
        let connection = Self { client, address, tls };
        let revision = connection.auth_revision().await?;
        Ok((connection, revision))
    }

    /// It fails unless the member has a quorum and still accepts our token.
    pub async fn auth_revision(&self) -> Result<u64, Error> {
        match self.client.ask_auth_revision().await {
            Err(error) if error.is(Refusal::Unimplemented) => {
                self.client.head().await?;
                self.client.auth_revision(&self.address, self.tls.as_ref()).await
            }
            answer => answer,
        }
    }
}

impl Credentials {
    async fn read(kube: &Kube, cluster: &EtcdCluster) -> Result<Self, Failure> {
        let (namespace, name) = (cluster.namespace().unwrap_or_default(), cluster.name_any());
        let [server, operator, known] =
            ["server", "operator", "root"].map(|it| names::checked_secret(&name, it));
        let wanted = cluster.spec.root_secret(&name);
        let get = |name| kube.get::<Secret>(&namespace, name);
        let (server, operator, known, wanted) =
            futures::try_join!(get(&server), get(&operator), get(&known), get(&wanted))?;
        let password = |secret: Secret| str::from_utf8(field(&secret, "password")?).ok().map(Password::new);
        let mut passwords: Vec<_> = [known, wanted].into_iter().flatten().filter_map(password).collect();
        passwords.dedup();
        Ok(Self {
            servers: server.and_then(|it| Bundle::parse(field(&it, "ca.crt")?).ok()),
            identity: operator
                .and_then(|it| Identity::parse(field(&it, "tls.crt")?, field(&it, "tls.key")?).ok()),
            passwords,
        })
    }

    async fn sign_in(&self, client: &Client) -> Result<Client, Error> {
        for password in &self.passwords {
            match client.sign_in(password).await {
                Err(error) if error.is(Refusal::WrongPassword) => {}
                token => return Ok(client.with(Some(token?))),
            }
        }
        let message = "no Secret has root's password; see the cluster's Secured condition";
        Err(Error::Refused(Refusal::WrongPassword, message.into()))
    }
}
