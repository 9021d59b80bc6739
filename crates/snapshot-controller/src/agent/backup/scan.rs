//! Reads a [`Catalog`] from a store.

use std::collections::BTreeMap;

use futures::stream::{self, Stream, StreamExt, TryStreamExt};

use super::catalog::{Backup, Catalog, ChangeFile, History, Snapshot};
use super::description::{Description, Owner, SUFFIX};
use super::layout;
use crate::agent::report::{Cause, Fault};
use crate::agent::{files::read_json, store::Store};

/// How many requests are sent at a time.
pub const CONCURRENCY: usize = 8;

fn join(folder: &str, name: &str) -> String {
    format!("{folder}/{name}").trim_start_matches('/').into()
}

/// Finds whose backups there are, and their `EtcdSnapshot`s' files. The location may be a destination, or one
/// cluster's folder in it.
pub async fn catalog(store: &Store) -> Result<Catalog, Fault> {
    let (listing, mut backups) = (store.list("").await?, BTreeMap::<String, Backup>::new());
    let mut folders: Vec<_> =
        listing.folders.iter().filter_map(|name| Some((Owner::of_folder(name)?, name.clone()))).collect();
    if listing.folders.iter().any(|name| layout::parse_history(name).is_some()) {
        let path = store.location().path();
        folders.push((path.rsplit('/').next().and_then(Owner::of_folder).unwrap_or_default(), String::new()));
    }
    for (owner, folder) in folders {
        backups.insert(owner.folder(), Backup { owner, folder: Some(folder), ..Backup::default() });
    }

    let is_listed =
        |name: &str| listing.files.binary_search_by(|(listed, _)| listed.as_str().cmp(name)).is_ok();
    let files = listing.files.iter().filter(|(name, _)| !name.ends_with(SUFFIX) && !name.starts_with('.'));
    let described = stream::iter(files.cloned()).map(async |(name, size)| {
        let description =
            if is_listed(&format!("{name}{SUFFIX}")) { describe(store, &name).await } else { Ok(None) };
        match description {
            Err(fault) if fault.cause != Cause::Refused => Err(fault),
            description => Ok((name, size, description)),
        }
    });
    let (mut undescribed, mut unreadable) = (Vec::new(), None);
    for (name, size, description) in described.buffered(CONCURRENCY).try_collect::<Vec<_>>().await? {
        let description = description.map_err(|fault| unreadable = Some(fault)).ok().flatten();
        let Some(description) = description else {
            undescribed.push((name, size));
            continue;
        };
        let backup = backups.entry(description.owner.folder()).or_default();
        backup.owner = description.owner.clone();
        backup.snapshots.push(Snapshot {
            name,
            point: description.point(),
            size,
            description: Some(description),
        });
    }
    backups.values_mut().for_each(|backup| backup.snapshots.sort_by_key(|snapshot| snapshot.point));
    Ok(Catalog { backups: backups.into_values().collect(), undescribed, unreadable })
}

pub async fn describe(store: &Store, snapshot: &str) -> Result<Option<Description>, Fault> {
    read_json(store, &format!("{snapshot}{SUFFIX}")).await
}

/// The histories in a cluster's folder, with their snapshots and their ends.
pub async fn histories(store: &Store, folder: &str) -> Result<Vec<History>, Fault> {
    let names = store.list(folder).await?.folders;
    let histories = stream::iter(names).map(async |name| history(store, folder, &name).await);
    let histories: Vec<_> = histories.buffered(CONCURRENCY).try_collect().await?;
    Ok(histories.into_iter().flatten().filter(|history| history.end().is_some()).collect())
}

async fn history(store: &Store, parent: &str, name: &str) -> Result<Option<History>, Fault> {
    let Some((start, cluster_id)) = layout::parse_history(name) else { return Ok(None) };
    let folder = join(parent, name);
    let listing = store.list(&folder).await?;
    let snapshot = |(name, size): (String, u64)| {
        Some(Snapshot {
            point: layout::parse_snapshot(&name)?,
            name: join(&folder, &name),
            size,
            description: None,
        })
    };
    let mut snapshots: Vec<_> = listing.files.into_iter().filter_map(snapshot).collect();
    snapshots.sort_by_key(|snapshot| snapshot.point);
    let hours: Vec<_> = listing.folders.into_iter().filter(|name| layout::is_hour(name)).collect();
    let mut changes_end = None;
    for hour in hours.iter().rev() {
        changes_end =
            changes_of(store, &folder, hour).await?.iter().map(|it| it.range.to).reduce(layout::furthest);
        if changes_end.is_some() {
            break;
        }
    }
    let (covered, first_changes_end, unfolded_bytes) = (Vec::new(), None, 0);
    Ok(Some(History {
        folder,
        start,
        cluster_id,
        snapshots,
        hours,
        changes_end,
        covered,
        first_changes_end,
        unfolded_bytes,
    }))
}

pub async fn changes_of(store: &Store, history: &str, hour: &str) -> Result<Vec<ChangeFile>, Fault> {
    let folder = join(history, hour);
    let file = |(name, size): (String, u64)| {
        Some(ChangeFile { range: layout::parse_changes(&name)?, name: join(&folder, &name), size })
    };
    let mut files: Vec<_> = store.list(&folder).await?.files.into_iter().filter_map(file).collect();
    files.sort_by_key(|file| (file.range.from, file.range.to));
    Ok(files)
}

/// The files of changes in these hours of a history, in order.
pub fn changes<'a>(
    store: &'a Store,
    history: &'a str,
    hours: &'a [String],
) -> impl Stream<Item = Result<ChangeFile, Fault>> + 'a {
    let listings =
        stream::iter(hours).map(move |hour| changes_of(store, history, hour)).buffered(CONCURRENCY);
    listings.map_ok(|files| stream::iter(files).map(Ok)).try_flatten()
}

/// Lists every file of changes, to find what they cover.
pub async fn cover(store: &Store, histories: &mut [History]) -> Result<(), Fault> {
    for history in histories {
        let (folder, hours) = (history.folder.clone(), history.hours.clone());
        let mut files = std::pin::pin!(changes(store, &folder, &hours));
        while let Some(file) = files.try_next().await? {
            history.cover(&file);
        }
    }
    Ok(())
}
