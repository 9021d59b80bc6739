//! `monitor-volume`: runs beside etcd, and reports the volume's free space and the state of etcd's files.
//! It does nothing between requests.

use std::{convert::Infallible, path::PathBuf, sync::Mutex};

use quorate_core::volumes::VolumeReport;
use quorate_etcd_storage::DataDir;
use quorate_runtime::lock;

use super::{checker::Checker, report::Fault, server::serve, space::Space};

#[derive(clap::Args)]
pub struct Args {
    /// Where the member's volume is mounted
    #[arg(long)]
    volume: PathBuf,

    /// etcd's data directory
    #[arg(long)]
    data_dir: PathBuf,

    /// The port on which to answer `GET /volume`
    #[arg(long)]
    port: u16,
}

/// Returns only if it cannot listen.
pub async fn run(args: &Args) -> Result<Infallible, Fault> {
    let (volume, checker) = (args.volume.clone(), Mutex::new(Checker::new(DataDir(args.data_dir.clone()))));
    let report = move || {
        let space = Space::of(&volume)?;
        let signed = |bytes| i64::try_from(bytes).unwrap_or(i64::MAX);
        Ok(serde_json::json!(VolumeReport {
            capacity_bytes: signed(space.capacity),
            available_bytes: signed(space.available),
            data: lock(&checker).state(),
        }))
    };
    serve(args.port, "/volume", report).await
}
