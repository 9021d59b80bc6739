//! Asks a member every second how far the cluster is, and at each flush for what a watch does not show.

use std::time::Duration;

use futures::stream::{self, Stream};
use quorate_core::snapshot::RestorePoint as Point;
use quorate_etcd::{Error, Read};
use quorate_net::Address;
use tokio::time::{MissedTickBehavior, interval};

use super::{journal::Checkpoint, plan::Unwatched};
use crate::agent::{backup::description::AuthState, source::Source};
use crate::time::now;

pub enum Polled {
    /// The cluster's revision, and a time just before it was read.
    Head(Point),
    Full {
        checkpoint: Checkpoint,
        unwatched: Unwatched,
        database_bytes: u64,
    },
}

/// Every `flush`th poll is a full one, starting with the first. `compaction` is the last that is known of.
pub fn polls(source: &Source, flush: u32, compaction: i64) -> impl Stream<Item = Result<Polled, Error>> {
    let mut ticks = interval(Duration::from_secs(1));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    stream::try_unfold((ticks, 0, compaction), move |(mut ticks, count, compaction)| async move {
        ticks.tick().await;
        let (polled, compaction) = if count == 0 {
            let (checkpoint, unwatched, database_bytes) = full(source, compaction).await?;
            let compaction = checkpoint.compaction;
            (Polled::Full { checkpoint, unwatched, database_bytes }, compaction)
        } else {
            (Polled::Head(head(source).await?), compaction)
        };
        Ok(Some((polled, (ticks, (count + 1) % flush, compaction))))
    })
}

async fn head(source: &Source) -> Result<Point, Error> {
    let time = now();
    Ok(Point { time, revision: source.client.head().await?.revision })
}

async fn full(source: &Source, known: i64) -> Result<(Checkpoint, Unwatched, u64), Error> {
    let (client, before) = (&source.client, head(source).await?);
    let (leases, compaction, unwatched, status) = tokio::try_join!(
        client.leases(),
        client.compaction_after(known),
        unwatched(source),
        client.status()
    )?;
    let (compaction, head) = (compaction.unwrap_or(known), head(source).await?);
    Ok((
        Checkpoint { before, leases, compaction, auth: unwatched.auth, head },
        unwatched,
        status.store.in_use.unsigned_abs(),
    ))
}

pub async fn unwatched(source: &Source) -> Result<Unwatched, Error> {
    // The read comes first, so that the member has applied every change that was made before it.
    let enabled = source.client.read().await? == Read::Denied;
    let revision = source.client.auth_revision(&Address::direct(source.address), source.tls.as_ref()).await?;
    Ok(Unwatched { auth: AuthState { enabled, revision }, minor: source.status.version.map(|it| it.minor) })
}
