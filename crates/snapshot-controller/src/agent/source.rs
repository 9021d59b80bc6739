//! Chooses the member to take a snapshot from, and signs in as root.

use std::{fs, net::SocketAddr, path::Path, time::Duration};

use futures::{StreamExt, stream::FuturesUnordered};
use quorate_etcd::{Client, Error, Expected, Password, Read, Refusal, Status, Tls};
use quorate_net::Address;
use quorate_tls::{Bundle, Identity};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep, timeout_at};

use super::report::{Cause, Fault};

/// Longer than an election.
const READ_DEADLINE: Duration = Duration::from_secs(5);
const REDIALS: usize = 3;
/// How much longer a follower is waited for, once the leader has answered.
const FOLLOWER_GRACE: Duration = Duration::from_millis(200);
/// For signing in, and for each message of the stream.
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Member {
    pub name: String,
    pub address: SocketAddr,
    /// The name in its certificate, if it speaks TLS.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tls_name: Option<String>,
    /// It may not have TLS yet, so fall back to plain HTTP.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub allow_plaintext: bool,
}

pub struct Source {
    pub member: String,
    pub client: Client,
    pub address: SocketAddr,
    pub tls: Option<Tls>,
    /// It served a linearizable read, so it has every write that was acknowledged before.
    pub has_quorum: bool,
    /// From after that read, and before the snapshot.
    pub status: Status,
}

/// Prefers a follower with quorum, to keep load off the leader. Next comes the leader, and then the member with
/// the most data.
pub async fn choose(members: &[Member], expected: &Expected, dir: Option<&Path>) -> Result<Source, Fault> {
    let credentials = Credentials::read(dir)?;
    let mut probes: FuturesUnordered<_> =
        members.iter().map(|it| probe(it, expected, &credentials)).collect();
    let (mut sources, mut faults) = (Vec::new(), Vec::new());
    let mut deadline = Instant::now() + 4 * DEADLINE;
    while let Ok(Some(probe)) = timeout_at(deadline, probes.next()).await {
        match probe {
            Ok(source) => {
                let is_leader = source.status.leader == Some(source.status.member);
                if source.has_quorum && !is_leader {
                    return Ok(source);
                } else if source.has_quorum {
                    deadline = Instant::now() + FOLLOWER_GRACE;
                }
                sources.push(source);
            }
            Err(fault) => faults.push(fault),
        }
    }
    let best = sources.into_iter().max_by_key(|source| (source.has_quorum, source.status.store.revision));
    best.ok_or_else(|| {
        let is_denied = faults.iter().any(|fault| fault.cause == Cause::Denied);
        let mut messages: Vec<_> = faults.into_iter().map(|fault| fault.message).collect();
        messages.sort();
        Fault::new(if is_denied { Cause::Denied } else { Cause::Unreachable }, messages.join(". "))
    })
}

async fn probe(member: &Member, expected: &Expected, credentials: &Credentials) -> Result<Source, Fault> {
    let failed = |error| fault(&member.name, "cannot be used", &error);
    let unsuitable = |why: &str| Fault::new(Cause::Unreachable, format!("The member {} {why}", member.name));
    let mut tls = match (&member.tls_name, &credentials.servers) {
        (None, _) => None,
        (Some(_), None) => return Err(unsuitable("speaks TLS, and there is no CA to check it with")),
        (Some(name), Some(servers)) => {
            Some(Tls::new(name, servers, credentials.identity.as_ref()).map_err(failed)?)
        }
    };
    let address = Address::direct(member.address);
    let connect = |tls: &Option<Tls>| match tls {
        Some(tls) => Client::secure(address.clone(), tls, READ_DEADLINE).map_err(failed),
        None => Client::new(address.clone(), READ_DEADLINE).map_err(failed),
    };
    let mut client = connect(&tls)?;
    let mut read = client.read().await;
    // A NetworkPolicy admits a new Pod only after a moment.
    for _ in 0..REDIALS {
        if matches!(read, Err(Error::Transport(_))) {
            sleep(Duration::from_secs(1)).await;
            read = client.read().await;
        }
    }
    if member.allow_plaintext && matches!(read, Err(Error::Transport(_))) {
        (client, tls) = (connect(&None)?, None);
        read = client.read().await;
    }
    if read == Ok(Read::Denied) {
        // With TLS, its certificate has shown who it is.
        if tls.is_none() && !credentials.passwords.is_empty() {
            let checked = expected.check(&client, &address).await;
            checked.map_err(|why| unsuitable(&format!("is sent no password, because it {why}")))?;
        }
        client = credentials.sign_in(&client.within(DEADLINE)).await.map_err(failed)?;
    }
    let status = client.status().await.map_err(failed)?;
    match expected.cluster {
        Some(cluster) if cluster != status.cluster => {
            Err(unsuitable(&format!("belongs to the cluster {}, not {cluster}", status.cluster)))
        }
        _ if status.learner => Err(unsuitable("is a learner, which may have none of the data yet")),
        _ if status.corrupt_members.contains(&status.member) => Err(unsuitable("has a CORRUPT alarm")),
        _ => {
            let (address, client) = (member.address, client.within(DEADLINE));
            Ok(Source { member: member.name.clone(), client, address, tls, has_quorum: read.is_ok(), status })
        }
    }
}

/// `what` reads on from the member's name.
pub fn fault(member: &str, what: &str, error: &Error) -> Fault {
    if error.is(Refusal::WrongPassword) {
        Fault::new(Cause::Denied, format!("The member {member} refuses root's password"))
    } else if error.is(Refusal::NeedsCredentials) {
        let message = format!(
            "The member {member} wants root ({error}), which takes a password and a quorum to check it, \
             or a client certificate named root"
        );
        Fault::new(Cause::Denied, message)
    } else {
        Fault::new(Cause::Unreachable, format!("The member {member} {what}: {error}"))
    }
}

#[derive(Default)]
struct Credentials {
    servers: Option<Bundle>,
    identity: Option<Identity>,
    /// Candidates for root's password, the most likely first.
    passwords: Vec<Password>,
}

impl Credentials {
    fn read(dir: Option<&Path>) -> Result<Self, Fault> {
        let Some(dir) = dir else { return Ok(Self::default()) };
        let file = |name: &str| fs::read(dir.join(name)).ok().filter(|bytes| !bytes.is_empty());
        let unusable = |error| Fault::new(Cause::Denied, format!("A certificate for etcd {error}"));
        let identity = file("tls.crt").zip(file("tls.key")).map(|(chain, key)| Identity::parse(&chain, &key));
        let mut names: Vec<_> = (fs::read_dir(dir).into_iter().flatten().flatten())
            .filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|name| name.starts_with("password"))
            .collect();
        names.sort();
        let passwords = names.iter().filter_map(|name| String::from_utf8(file(name)?).ok());
        let mut passwords: Vec<_> = passwords.map(|text| Password::new(&text)).collect();
        passwords.dedup();
        Ok(Self {
            servers: file("ca.crt").map(|pem| Bundle::parse(&pem)).transpose().map_err(unusable)?,
            identity: identity.transpose().map_err(unusable)?,
            passwords,
        })
    }

    async fn sign_in(&self, client: &Client) -> Result<Client, Error> {
        // A certificate named root needs no token, and spares etcd a slow check of the password.
        let is_root = self.identity.as_ref().is_some_and(|identity| identity.leaf().common_name == "root");
        if is_root && client.check_token().await.is_ok() {
            return Ok(client.clone());
        }
        let mut outcome = Ok(client.clone());
        for password in &self.passwords {
            outcome = client.sign_in(password).await.map(|token| client.with(Some(token)));
            if !outcome.as_ref().is_err_and(|error| error.is(Refusal::WrongPassword)) {
                break;
            }
        }
        outcome
    }
}
