//! `raise-revision`: keeps a recovered cluster's revision from going backwards.

use std::path::PathBuf;

use quorate_etcd_storage::{DataDir, raise_member_revision};

use super::report::{Cause, Fault};

#[derive(clap::Args)]
pub struct Args {
    /// The data directory of a stopped member that is alone in its cluster
    #[arg(long)]
    data_dir: PathBuf,

    /// The revision at which etcd is to start
    #[arg(long, value_parser = clap::value_parser!(i64).range(1..))]
    to: i64,
}

pub fn run(args: &Args) -> Result<(), Fault> {
    let dir = args.data_dir.display();
    let revision = raise_member_revision(&DataDir(args.data_dir.clone()), args.to).map_err(|error| {
        Fault::new(Cause::Refused, format!("Cannot raise the revision in {dir}: {error}"))
    })?;
    eprintln!("etcd will start at revision {revision}");
    Ok(())
}
