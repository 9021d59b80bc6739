//! `save`: streams a snapshot from a member to its destination, with no local copy.

use std::path::{Path, PathBuf};
use std::pin::pin;

use quorate_core::{ClusterId, MemberId, snapshot::Location};
use quorate_etcd::Expected;
use tokio::time::Instant;

use super::backup::description::{Description, Owner, describe, recipients, remove};
use super::files::{Stored, Writer};
use super::network::once_connected;
use super::report::{Fault, Saved};
use super::source::{self, Member, Source};
use super::store::{Parts, Store};
use crate::{json, time::now};

#[derive(clap::Args)]
pub struct Args {
    /// The prefix or folder, as JSON
    #[arg(long, value_parser = json::<Location>)]
    destination: Location,

    /// The file's name there
    #[arg(long)]
    file: String,

    /// The EtcdCluster, as JSON: `namespace`, `cluster` and `uid`. With it, a description is stored beside the file
    #[arg(long, value_parser = json::<Owner>)]
    owner: Option<Owner>,

    /// A name that an earlier attempt at this snapshot used. What it left there is removed
    #[arg(long)]
    supersedes: Vec<String>,

    /// A member to choose from, as JSON: `name`, `address` and, for TLS, `tlsName`
    #[arg(long, required = true, value_parser = json::<Member>)]
    member: Vec<Member>,

    /// The ID of the cluster that the member must belong to
    #[arg(long)]
    cluster_id: Option<ClusterId>,

    /// The ID of one of the cluster's members. Over plain HTTP, only these are sent a password
    #[arg(long)]
    member_id: Vec<MemberId>,

    /// A directory with whichever of ca.crt, tls.crt, tls.key and password* the cluster asks for
    #[arg(long)]
    credentials: Option<PathBuf>,
}

pub async fn run(
    args: &Args,
    mount: &Path,
    network_deadline: Instant,
    stop: impl Future<Output = Fault>,
) -> Result<Saved, Fault> {
    let (store, mut stop) = (Store::open(&args.destination, mount)?, pin!(stop));
    // Free the space that earlier attempts used.
    args.supersedes.iter().for_each(|file| store.remove_partial(file));

    let expected = Expected { cluster: args.cluster_id, members: args.member_id.clone() };
    let prepare = once_connected(network_deadline, async || {
        let writer = Writer::create(&store, &args.file, Parts::FAST).await?.hashed_by_caller();
        Ok((source::choose(&args.member, &expected, args.credentials.as_deref()).await?, writer))
    });
    let (source, mut writer) =
        tokio::select! { ready = prepare => ready?, fault = &mut stop => return Err(fault) };
    let time = now();
    let copied = tokio::select! { copied = copy(&source, &mut writer) => copied, fault = stop => Err(fault) };
    let Stored { size, checksum } = match copied {
        Ok(checksum) => writer.publish(Some(checksum)).await?,
        Err(fault) => {
            writer.abandon().await;
            return Err(fault);
        }
    };
    let Source { member, has_quorum, status, .. } = source;
    let (revision, cluster, version) = (status.store.revision, status.cluster, status.version);
    if let Some(owner) = args.owner.clone() {
        let description = Description {
            owner,
            cluster_id: cluster,
            etcd_version: version,
            time,
            revision,
            size_bytes: size,
            checksum: checksum.clone(),
            without_quorum: !has_quorum,
            recipients: recipients(&args.destination),
            auth: None,
        };
        describe(&store, &args.file, &description).await?;
    }
    for file in &args.supersedes {
        // Write-only credentials cannot remove it. The leftover file is harmless.
        _ = remove(&store, file).await.inspect_err(|fault| eprintln!("{}", fault.message));
    }
    Ok(Saved { size, checksum, member, has_quorum, revision, cluster, version })
}

/// Returns the snapshot's checksum.
async fn copy(source: &Source, writer: &mut Writer) -> Result<String, Fault> {
    let fault = |error| source::fault(&source.member, "gave no snapshot", &error);
    let mut snapshot = source.client.snapshot().await.map_err(fault)?;
    while let Some(bytes) = snapshot.chunk().await.map_err(fault)? {
        writer.write(&bytes).await?;
    }
    Ok(snapshot.summary().map_err(fault)?.checksum)
}
