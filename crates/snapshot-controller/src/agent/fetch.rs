//! `fetch`: a verified local copy of a snapshot, or of a point in a backup, for a restore.

use std::path::{Path, PathBuf};
use std::{fs, os::unix::process::CommandExt, process::Command};

use quorate_core::snapshot::{BackupTarget, Location, RestorePoint};
use quorate_etcd_storage::{if_present, raise_snapshot_revision, set_root_password};
use tempfile::{NamedTempFile, TempPath};
use tokio::runtime::Handle;

use super::backup::copy::{Checks, Reading, local};
use super::backup::restore::Restored;
use super::files::{Identities, in_background};
use super::report::{Cause, Fault};
use super::room::Room;
use super::store::{self, Store};
use crate::json;

/// etcd's default.
const BCRYPT_COST: u32 = 10;

/// What to read.
#[derive(Clone, clap::Args)]
pub struct Input {
    /// The file, as JSON. With --backup, it is the destination or the cluster's folder
    #[arg(long, value_parser = json::<Location>)]
    pub location: Location,

    /// The point to restore, as JSON: `{}` for the latest, or with `time` or `revision`, and perhaps `cluster`
    #[arg(long, value_parser = json::<BackupTarget>)]
    pub backup: Option<BackupTarget>,

    /// A point that the backup is known to have reached, as JSON
    #[arg(long, value_parser = json::<RestorePoint>)]
    pub confirmed: Option<RestorePoint>,

    /// A file of age private keys, or a directory of such files
    #[arg(long)]
    pub identities: Option<PathBuf>,
}

impl Input {
    /// Without `--backup`, it restores the latest point.
    pub fn restore(&self, runtime: &Handle, mount: &Path, scratch: &Path) -> Result<Restored, Fault> {
        let (store, identities) =
            (&Store::open(&self.location, mount)?, &Identities::read(self.identities.as_deref())?);
        let target = self.backup.clone().unwrap_or_default();
        let restored = Reading { runtime, store, identities }.restore(&target, self.confirmed, scratch)?;
        eprintln!("Restored {}", restored.point);
        Ok(restored)
    }
}

#[derive(Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    from: Input,

    /// Where to put the copy
    #[arg(long)]
    to: PathBuf,

    /// What the whole file's checksum must be, as `sha256:HEX`
    #[arg(long, conflicts_with = "backup")]
    checksum: Option<String>,

    /// Accept a database that has no SHA-256 trailer
    #[arg(long)]
    skip_hash_check: bool,

    /// A directory to remove once the copy has passed its checks
    #[arg(long)]
    clear: Option<PathBuf>,

    /// The revision at which the restored cluster is to start. The copy then has no SHA-256 trailer
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
    raise_revision: Option<i64>,

    /// A file with the password that root is to have. The copy then has no SHA-256 trailer
    #[arg(long)]
    root_password: Option<PathBuf>,

    /// The size of the largest database to accept, in bytes
    #[arg(long)]
    max_size: Option<u64>,

    /// A command that takes this program's place once the copy is there
    #[arg(last = true)]
    command: Vec<String>,
}

pub async fn run(args: &Args, mount: &Path) -> Result<(), Fault> {
    let uri = args.from.location.uri();
    // A copy from an earlier attempt would take up the room for this one.
    let partial = store::partial(&args.to);
    _ = [&args.to, &partial].map(fs::remove_file);
    let create =
        || Ok(NamedTempFile::from_parts(fs::File::create_new(&partial)?, TempPath::try_from_path(&partial)?));
    let copy = create().map_err(|error: std::io::Error| {
        Fault::new(Cause::Refused, format!("Cannot copy {uri} to {}: {error}", args.to.display()))
    })?;
    let (owned, mount, file) =
        (args.clone(), mount.to_owned(), copy.reopen().map_err(|error| local(&uri, error))?);
    in_background(move |runtime| {
        fetch(runtime, &owned, &mount, file)?;
        prepare(&owned, &partial)
    })
    .await?;
    copy.persist(&args.to).map_err(|error| local(&uri, error.error))?;
    if let Some(dir) = &args.clear {
        if_present(fs::remove_dir_all(dir)).map_err(|error| {
            Fault::new(Cause::Refused, format!("Cannot clear {} for {uri}: {error}", dir.display()))
        })?;
    }
    let Some((program, rest)) = args.command.split_first() else { return Ok(()) };
    Err(cannot_run(program, &Command::new(program).args(rest).exec()))
}

pub fn cannot_run(program: &str, error: &std::io::Error) -> Fault {
    Fault::new(Cause::Refused, format!("Cannot run {program}, which must be on the image's PATH: {error}"))
}

fn fetch(runtime: &Handle, args: &Args, mount: &Path, file: fs::File) -> Result<(), Fault> {
    let (from, uri) = (&args.from, &args.from.location.uri());
    let scratch = args.to.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let room = Room { uri, limit: args.max_size, scratch, volume: args.clear.as_deref() };
    if from.backup.is_some() {
        let size =
            from.restore(runtime, mount, scratch)?.replay.write(file).map_err(|error| local(uri, error))?;
        return room.check_copied(size);
    }
    let ((store, name), identities) =
        (Store::of_file(&from.location, mount)?, &Identities::read(from.identities.as_deref())?);
    let admit =
        |size, is_whole| if is_whole { room.check_before_copying(size) } else { room.check_limit(size) };
    let checks =
        Checks { checksum: args.checksum.as_deref(), allows_raw: args.skip_hash_check, admit: Some(&admit) };
    Reading { runtime, store: &store, identities }.copy(&name, &file, &checks)?;
    room.check_copied(file.metadata().map_err(|error| local(uri, error))?.len())
}

/// Changes the copy for the cluster that is to start from it.
fn prepare(args: &Args, copy: &Path) -> Result<(), Fault> {
    let uri = &args.from.location.uri();
    if let Some(revision) = args.raise_revision {
        raise_snapshot_revision(copy, revision).map_err(|error| local(uri, error))?;
    }
    let Some(path) = &args.root_password else { return Ok(()) };
    let unusable =
        |why: String| Fault::new(Cause::Refused, format!("Cannot use root's password in its Secret: {why}"));
    let password = fs::read(path).map_err(|error| unusable(error.to_string()))?;
    let hash = bcrypt::hash(password, BCRYPT_COST).map_err(|error| unusable(error.to_string()))?;
    set_root_password(copy, &hash).map_err(|error| local(uri, error))
}
