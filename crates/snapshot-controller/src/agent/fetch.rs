//! `fetch`: a verified local copy of a snapshot, for a restore.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use quorate_core::snapshot::Location;

use super::{
    Cause, Fault, json,
    store::{Spool, Store},
};

#[derive(clap::Args)]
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
}

pub async fn run(args: &Args, mount: &Path) -> Result<(), Fault> {
    let (store, uri) = (Store::open(&args.location, mount)?, args.location.uri());
    let local = |error: io::Error| {
        Fault::new(Cause::Refused, format!("Cannot copy {uri} to {}: {error}", args.to.display()))
    };
    let mut copy = Spool::create(&args.to).map_err(local)?;
    let summary = store.verify(|bytes| copy.write(bytes).map_err(local)).await?;
    let digits = |checksum: &str| checksum.trim().to_lowercase().trim_start_matches("sha256:").to_owned();
    if let Some(expected) = args.checksum.as_ref().filter(|it| digits(it) != digits(&summary.checksum)) {
        let message = format!("The file {uri} has the checksum {}, not {expected}", summary.checksum);
        return Err(Fault::new(Cause::Invalid, message));
    }
    copy.replace().map_err(local)?;

    let Some(dir) = &args.clear else { return Ok(()) };
    match fs::remove_dir_all(dir) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            Err(Fault::new(Cause::Refused, format!("Cannot clear {} for {uri}: {error}", dir.display())))
        }
        _ => Ok(()),
    }
}
