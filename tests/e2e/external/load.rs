//! Client load on externally managed members, which records every write that etcd acknowledged.

use std::{collections::BTreeSet, net::Ipv4Addr, time::Duration};

use quorate_core::{external, names};
use quorate_etcd::{Client, Password};
use quorate_net::Address;
use tokio::{sync::watch, task::JoinHandle, time::sleep};

use crate::prelude::*;

/// A new connection, with the managed client certificate and as root if the cluster has those.
pub async fn dial(db: &Cluster, address: Ipv4Addr) -> Result<Client> {
    let (socket, deadline) = (Address::direct((address, names::CLIENT_PORT)), Duration::from_secs(5));
    let Ok(files) = db.ns.files(&names::client_tls_secret(&db.name)).await else {
        return Ok(Client::new(socket, deadline)?);
    };
    let client = Client::secure(socket, &files.tls(&address.to_string())?, deadline)?;
    let password = Password::new(&db.ns.secret(&names::root_secret(&db.name)).await?["password"]);
    Ok(client.with(Some(client.sign_in(&password).await?)))
}

async fn serving(db: &Cluster) -> Result<Vec<Ipv4Addr>> {
    let members = db.status().await?.members.into_iter().filter(|member| member.serving);
    Ok(members.filter_map(|member| external::address(&db.name, &member.name)).collect())
}

pub struct Load {
    db: Cluster,
    acknowledged: watch::Receiver<Vec<String>>,
    task: JoinHandle<()>,
}

impl Load {
    pub async fn start(db: &Cluster) -> Result<Self> {
        let (sender, acknowledged) = watch::channel(Vec::new());
        let load = Self { db: db.clone(), acknowledged, task: tokio::spawn(write(db.clone(), sender)) };
        load.is_writing().await?;
        Ok(load)
    }

    pub async fn is_writing(&self) -> Result<()> {
        let before = self.acknowledged.borrow().len();
        let has_grown = || (self.acknowledged.borrow().len() > before).then_some(());
        eventually("a write", async || has_grown().context("none succeeds")).await
    }

    /// Stops writing, and requires each of these members to hold every acknowledged write.
    pub async fn verify(self, addresses: &[Ipv4Addr]) -> Result<()> {
        self.is_writing().await?;
        self.task.abort();
        let keys = self.acknowledged.borrow().clone();
        for address in addresses {
            let read = async || Ok(dial(&self.db, *address).await?.range(b"load/", b"load0").await?);
            let stored: BTreeSet<_> = eventually("a read", read).await?.into_iter().collect();
            let is_stored = |key: &&String| stored.contains(&(key.as_bytes().into(), key.as_bytes().into()));
            assert_eq!(keys.iter().filter(is_stored).count(), keys.len(), "{address} has lost writes");
        }
        Ok(())
    }
}

async fn write(db: Cluster, acknowledged: watch::Sender<Vec<String>>) {
    for turn in 0_usize.. {
        let members = serving(&db).await.unwrap_or_default();
        if let Some(address) = members.get(turn % members.len().max(1))
            && let Ok(client) = dial(&db, *address).await
        {
            for key in (0_u64..).map(|serial| format!("load/{turn}/{serial}")) {
                if client.within(Duration::from_secs(1)).put(key.as_bytes(), key.as_bytes()).await.is_err() {
                    break;
                }
                acknowledged.send_modify(|keys| keys.push(key));
                sleep(Duration::from_millis(100)).await;
            }
        }
        sleep(Duration::from_millis(400)).await;
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.task.abort();
    }
}
