//! Getting a node ID: from the disk, by joining, or by founding a cluster.

use std::{env, time::Duration};

use anyhow::{Context, Result, ensure};
use quorate_redpanda::{Endpoint, NodeId};
use quorate_redpanda_stand_in::{Cluster, Command};
use tokio::time::sleep;

use crate::{
    disk::{Disk, Log, Stamp, new_uuid},
    rpc::{self, Reply, Request},
    settings::Settings,
};

const RETRY: Duration = Duration::from_millis(250);
pub const BAD_REJOIN: &str =
    "bad_rejoin: this node was removed from the cluster; erase its data to join again";

pub async fn identify(settings: &Settings, disk: &Disk) -> Result<(NodeId, Log)> {
    let mut found = disk.log()?;
    let log = loop {
        match found {
            Some(log) => break log,
            None => found = discover(settings, disk).await?,
        }
        if found.is_none() {
            sleep(RETRY).await;
        }
    };
    disk.store(&log)?;
    let id = log.cluster.id_of(&disk.uuid).context("the controller log is another node's")?;
    ensure!(
        settings.node_id.is_none_or(|own| own == id),
        "the configured node_id is not the stored one, {id}"
    );
    ensure!(!log.cluster.was_removed(id), BAD_REJOIN);
    Ok((id, log))
}

/// Asks each seed once. The first seed founds the cluster for all, and the others then join it.
async fn discover(settings: &Settings, disk: &Disk) -> Result<Option<Log>> {
    let (seeds, own) = (settings.seeds(), settings.advertised());
    if seeds.is_empty() {
        return found(settings, vec![(disk.uuid.clone(), own)]).map(Some);
    }
    let is_founder = !settings.empty_seed_starts_cluster && seeds.contains(&own);
    let join = Command::Join { disk: disk.uuid.clone(), rpc: own.clone(), id: settings.node_id };
    let join = Request::Change { command: join, is_forwarded: false };
    let mut founders = Vec::new();
    for seed in &seeds {
        if *seed == own {
            founders.push((disk.uuid.clone(), own.clone()));
            continue;
        }
        for socket in rpc::resolve(seed).await {
            match rpc::call(settings, socket, &join).await {
                Ok(Reply::Changed(Ok(log))) => return Ok(Some(log)),
                Ok(Reply::Changed(Err(refusal))) => ensure!(!refusal.body.contains("bad_rejoin"), BAD_REJOIN),
                Ok(Reply::Empty { disk, advertised, seeds: theirs }) if is_founder && advertised == *seed => {
                    ensure!(theirs == seeds, "{} has other seed_servers than this founder", seed.address);
                    founders.push((disk, advertised));
                    break;
                }
                _ => {}
            }
        }
    }
    let founds = is_founder && founders.len() == seeds.len() && seeds.first() == Some(&own);
    founds.then(|| found(settings, founders)).transpose()
}

fn found(settings: &Settings, founders: Vec<(String, Endpoint)>) -> Result<Log> {
    let mut cluster = Cluster::found(new_uuid()?, founders, settings.bootstrap.clone());
    if let Ok(user) = env::var("RP_BOOTSTRAP_USER") {
        let mut parts = user.split(':');
        let (name, password) = parts.next().zip(parts.next()).context("RP_BOOTSTRAP_USER has no password")?;
        cluster.users.insert(name.into(), password.into());
    }
    Ok(Log { stamp: Stamp::default(), cluster })
}
