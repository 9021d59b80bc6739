//! `fetch`: a verified local copy of a snapshot, for a restore.

use std::path::{Path, PathBuf};
use std::{fs, io, os::unix::fs::MetadataExt, os::unix::process::CommandExt, process::Command};

use quorate_core::snapshot::Location;
use quorate_etcd_storage::{Error, if_present, raise_snapshot_revision};

use super::files::{Identities, Source, in_background};
use super::report::{Cause, Fault};
use super::space::{Space, nearest, occupied};
use super::store::{Spool, Store};
use crate::json;

const MIB: u64 = 1 << 20;
/// etcd preallocates the log file that it writes, and the next.
const WAL_FILES: u64 = 2 * 64_000_000;

#[derive(Clone, clap::Args)]
pub struct Args {
    /// The file, as JSON
    #[arg(long, value_parser = json::<Location>)]
    location: Location,

    /// Where to put the copy
    #[arg(long)]
    to: PathBuf,

    /// What the whole file's checksum must be, as `sha256:HEX`
    #[arg(long)]
    checksum: Option<String>,

    /// A directory to remove once the copy has passed its checks
    #[arg(long)]
    clear: Option<PathBuf>,

    /// The revision at which the restored cluster is to start. The copy then has no SHA-256 trailer
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
    raise_revision: Option<i64>,

    /// The size of the largest file to accept, in bytes
    #[arg(long)]
    max_size: Option<u64>,

    /// A command that takes this program's place once the copy is there
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(args: &Args, mount: &Path) -> Result<(), Fault> {
    let (owned, mount) = (args.clone(), mount.to_owned());
    in_background(move |runtime| fetch(runtime, &owned, &mount)).await?;
    let Some((program, rest)) = args.command.split_first() else { return Ok(()) };
    let error = Command::new(program).args(rest).exec();
    Err(Fault::new(
        Cause::Refused,
        format!("Cannot run {program}, which must be on the image's PATH: {error}"),
    ))
}

fn fetch(runtime: &tokio::runtime::Handle, args: &Args, mount: &Path) -> Result<(), Fault> {
    let ((store, name), uri) = (Store::of_file(&args.location, mount)?, args.location.uri());
    let local = |error: io::Error| {
        Fault::new(Cause::Refused, format!("Cannot copy {uri} to {}: {error}", args.to.display()))
    };
    let mut copy = Spool::create(&args.to).map_err(local)?;
    // A copy from an earlier attempt would take up the room for this one.
    _ = fs::remove_file(&args.to);
    let mut source = Source::new(runtime, uri.clone(), runtime.block_on(store.read(&name))?);
    let (summary, _) = source.read_with_checksum(&Identities::read(None)?, |content, size| {
        let mut bytes = Vec::new();
        content.read_to_end(&mut bytes)?;
        let mut verifier = quorate_etcd::Verifier::default();
        let summary = verifier.update(&bytes).and_then(|()| verifier.finish());
        let summary = summary.map_err(|flaw| Fault::new(Cause::Invalid, format!("The file {uri} {flaw}")));
        Ok(check_size(args, &uri, size.unwrap_or(0))
            .and_then(|()| copy.write(&bytes).map_err(local))
            .and(summary))
    })?;
    let digits = |checksum: &str| checksum.trim().to_lowercase().trim_start_matches("sha256:").to_owned();
    if let Some(expected) = args.checksum.as_ref().filter(|it| digits(it) != digits(&summary.checksum)) {
        let message = format!("The file {uri} has the checksum {}, not {expected}", summary.checksum);
        return Err(Fault::new(Cause::Invalid, message));
    }
    copy.replace().map_err(local)?;
    if let Some(Err(error)) = args.raise_revision.map(|revision| raise_snapshot_revision(&args.to, revision))
    {
        _ = fs::remove_file(&args.to);
        let cause = if matches!(error, Error::Damaged(_)) { Cause::Invalid } else { Cause::Refused };
        return Err(Fault::new(cause, format!("Cannot raise the revision of {uri}: {error}")));
    }

    let Some(dir) = &args.clear else { return Ok(()) };
    if_present(fs::remove_dir_all(dir)).map(drop).map_err(|error| {
        Fault::new(Cause::Refused, format!("Cannot clear {} for {uri}: {error}", dir.display()))
    })
}

/// Refuses a file that the cluster could not hold, before it is downloaded and before any data is cleared.
fn check_size(args: &Args, uri: &str, size: u64) -> Result<(), Fault> {
    if let Some(limit) = args.max_size.filter(|limit| size > *limit) {
        let (size, limit) = (size.div_ceil(MIB), limit / MIB);
        let message = format!(
            "The file {uri} is {size} MiB, and this cluster can hold {limit} MiB. \
             Raise spec.options.quotaBackendBytes and spec.storage.size"
        );
        return Err(Fault::new(Cause::Invalid, message));
    }

    let scratch = nearest(args.to.parent().unwrap_or(&args.to));
    require_room(uri, scratch, size, 0, "Free some space there")?;
    let Some(dir) = &args.clear else { return Ok(()) };
    let volume = nearest(dir);
    let device = |path: &Path| path.metadata().map(|metadata| metadata.dev()).ok();
    let copies = if device(volume) == device(scratch) { 2 } else { 1 };
    let needed = size.saturating_mul(copies).saturating_add(WAL_FILES);
    require_room(uri, volume, needed, occupied(dir), "Raise spec.storage.size")
}

fn require_room(uri: &str, folder: &Path, needed: u64, freed: u64, advice: &str) -> Result<(), Fault> {
    // A file system that does not state its size is assumed to have room.
    let space = Space::of(folder).ok().filter(|space| space.capacity > 0);
    let room = space.map(|space| space.available.saturating_add(freed));
    let Some(room) = room.filter(|room| *room < needed) else { return Ok(()) };
    let (folder, needed, room) = (folder.display(), needed.div_ceil(MIB), room / MIB);
    let message =
        format!("Restoring {uri} needs {needed} MiB in {folder}, which has room for {room} MiB. {advice}");
    Err(Fault::new(Cause::Full, message))
}
