//! `list`: the backups in a location, from the store alone.

use std::{fmt::Write, path::Path};

use comfy_table::{Table, presets::NOTHING};
use futures::{StreamExt, TryStreamExt, stream};
use quorate_core::snapshot::Location;
use serde_json::{Value, json};

use super::backup::catalog::{Backup, Catalog, Snapshot};
use super::backup::scan;
use super::{report::Fault, store::Store};

#[derive(clap::Args)]
pub struct Args {
    /// The destination, or one cluster's folder in it, as JSON
    #[arg(long, value_parser = crate::json::<Location>)]
    location: Location,

    /// Only this cluster's: <namespace>/<name>, or its UID
    #[arg(long)]
    cluster: Option<String>,

    /// Print JSON instead of tables
    #[arg(long)]
    json: bool,
}

pub async fn run(args: &Args, mount: &Path) -> Result<String, Fault> {
    let store = &Store::open(&args.location, mount)?;
    let mut catalog = scan::catalog(store).await?;
    catalog.backups.retain(|backup| args.cluster.as_ref().is_none_or(|it| backup.owner.is(it)));
    for backup in &mut catalog.backups {
        let Some(folder) = &backup.folder else { continue };
        backup.histories = scan::histories(store, folder).await?;
        scan::cover(store, &mut backup.histories).await?;
        let snapshots = stream::iter(backup.histories.iter_mut().flat_map(|history| &mut history.snapshots));
        let describe = async |snapshot: &mut Snapshot| {
            snapshot.description = scan::describe(store, &snapshot.name).await?;
            Ok(())
        };
        snapshots.map(Ok).try_for_each_concurrent(scan::CONCURRENCY, describe).await?;
        // A folder's name has only the start of the UID, and a copy's may have nothing.
        let described = all_snapshots(backup).into_iter().find_map(|it| it.description.clone());
        backup.owner = described.map_or(backup.owner.clone(), |description| description.owner);
    }
    Ok(if args.json { format!("{:#}\n", as_json(store, &catalog)) } else { as_tables(store, &catalog) })
}

/// Oldest first.
fn all_snapshots(backup: &Backup) -> Vec<&Snapshot> {
    let mut all: Vec<_> =
        backup.histories.iter().flat_map(|it| &it.snapshots).chain(&backup.snapshots).collect();
    all.sort_by_key(|snapshot| snapshot.point);
    all
}

fn as_json(store: &Store, catalog: &Catalog) -> Value {
    let snapshot = |it: &Snapshot| {
        let mut fields = it.description.as_ref().map_or(json!(it.point), |description| json!(description));
        (fields["uri"], fields["sizeBytes"]) = (store.uri(&it.name).into(), it.size.into());
        fields
    };
    let backup = |backup: &Backup| {
        let mut fields = json!(backup.owner);
        fields["folder"] = json!(backup.folder.as_ref().map(|folder| store.uri(folder)));
        fields["ranges"] = json!(backup.ranges());
        fields["snapshots"] = all_snapshots(backup).into_iter().map(snapshot).collect();
        fields
    };
    let other = |(name, size): &(String, u64)| json!({"uri": store.uri(name), "sizeBytes": size});
    json!({
        "backups": catalog.backups.iter().map(backup).collect::<Value>(),
        "otherFiles": catalog.undescribed.iter().map(other).collect::<Value>(),
    })
}

fn as_tables(store: &Store, catalog: &Catalog) -> String {
    let (uri, mut text) = (store.location().uri(), String::new());
    for backup in &catalog.backups {
        _ = writeln!(text, "{}, in {uri}", backup.owner);
        for range in backup.ranges() {
            _ = writeln!(text, "  Restorable from {} to {}", range.from, range.to);
        }
        for history in &backup.histories {
            for pair in history.covered.windows(2) {
                _ = writeln!(
                    text,
                    "  WARNING: the changes from {} to {} are missing",
                    pair[0].to, pair[1].from
                );
            }
        }
        let row = |it: &Snapshot| {
            let description = it.description.as_ref();
            let note = if description.is_some_and(|it| it.without_quorum) {
                " (taken without a quorum)"
            } else {
                ""
            };
            vec![
                it.point.time.to_string(),
                it.point.revision.to_string(),
                description.and_then(|it| it.etcd_version).map_or("-".into(), |version| version.to_string()),
                description.map_or("-".into(), |it| it.cluster_id.to_string()),
                it.size.to_string(),
                format!("{}{note}", it.name),
            ]
        };
        text += &table(
            &["TIME", "REVISION", "ETCD", "CLUSTER ID", "BYTES", "FILE"],
            all_snapshots(backup).into_iter().map(row),
        );
    }
    if !catalog.undescribed.is_empty() {
        _ = writeln!(text, "Files with no description, in {uri}. To restore one, name the file itself");
        text += &table(
            &["BYTES", "FILE"],
            catalog.undescribed.iter().map(|(name, size)| vec![size.to_string(), name.clone()]),
        );
    }
    if text.is_empty() {
        return format!("There is no backup in {uri}\n");
    }
    // Anybody who can write to the store chooses these names.
    text.replace(|it: char| it.is_control() && it != '\n', "?").trim_end().to_owned() + "\n"
}

fn table(header: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(NOTHING).set_header(header).add_rows(rows);
    table.lines().map(|line| format!(" {}\n", line.trim_end())).collect::<String>() + "\n"
}
