//! `verify`: restores the latest backup with etcd's own tool, and starts an etcd on it that only this Pod can reach.

use std::path::{Path, PathBuf};
use std::{fs, net::SocketAddr, process::Stdio, time::Duration};

use quorate_core::snapshot::RestorePoint;
use quorate_etcd::{Client, http};
use quorate_net::Address;
use tokio::{process::Command, time::sleep};

use super::backup::copy::local;
use super::fetch::{Input, cannot_run};
use super::files::in_background;
use super::report::{Cause, Fault};

const PAUSE: Duration = Duration::from_millis(200);
/// More than any database, so that etcd raises no alarm.
const QUOTA: i64 = 1 << 40;

#[derive(Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    from: Input,

    /// A directory for the copy and for etcd's data
    #[arg(long)]
    scratch: PathBuf,

    /// The program that has `snapshot restore`
    #[arg(long, default_value = "etcdutl")]
    tool: String,

    /// Where etcd listens for clients. It listens for peers on the next port
    #[arg(long, default_value = "127.0.0.1:2379")]
    listen: SocketAddr,
}

pub async fn run(args: &Args, mount: &Path) -> Result<RestorePoint, Fault> {
    let uri = args.from.location.uri();
    let folder = tempfile::tempdir_in(&args.scratch).map_err(|error| local(&uri, error))?;
    let [copy, data, log] = ["db", "data", "log"].map(|name| folder.path().join(name));
    let file = fs::File::create_new(&copy).map_err(|error| local(&uri, error))?;
    let (owned, mount) = (args.clone(), mount.to_owned());
    let point = in_background(move |runtime| {
        let restored = owned.from.restore(runtime, &mount, &owned.scratch)?;
        restored.replay.write(file).map_err(|error| local(&owned.from.location.uri(), error))?;
        Ok(restored.point)
    })
    .await?;

    let peer = format!("http://{}", SocketAddr::new(args.listen.ip(), args.listen.port().wrapping_add(1)));
    let start = |program: &str, words: &[String]| {
        let output = fs::File::create(&log).map_err(|error| local(&uri, error))?;
        let mut command = Command::new(program);
        command.args(words).arg("--data-dir").arg(&data).arg(format!("--initial-cluster=default={peer}"));
        command.arg(format!("--initial-advertise-peer-urls={peer}")).stdout(Stdio::null()).stderr(output);
        command.kill_on_drop(true).spawn().map_err(|error| cannot_run(program, &error))
    };
    let failed = |what: &str| {
        let text = fs::read_to_string(&log).unwrap_or_default();
        let last =
            text.lines().find(|line| line.starts_with("panic")).or(text.lines().last()).unwrap_or_default();
        Fault::new(Cause::Invalid, format!("{what} the backup in {uri} at {point}: {last}"))
    };
    let restored =
        start(&args.tool, &["snapshot".into(), "restore".into(), copy.display().to_string()])?.wait().await;
    if !restored.is_ok_and(|status| status.success()) {
        return Err(failed(&format!("{} cannot restore", args.tool)));
    }
    _ = fs::remove_file(&copy);

    let flags = [
        format!("--listen-client-urls=http://{}", args.listen),
        format!("--advertise-client-urls=http://{}", args.listen),
        format!("--listen-peer-urls={peer}"),
        format!("--quota-backend-bytes={QUOTA}"),
    ];
    let mut etcd = start("etcd", &flags)?;
    let revision = tokio::select! {
        _ = etcd.wait() => return Err(failed("etcd does not start on")),
        revision = served_revision(args.listen) => revision,
    };
    _ = etcd.kill().await;
    // Leases that expire add revisions.
    if revision < point.revision {
        return Err(Fault::new(
            Cause::Invalid,
            format!("etcd starts at revision {revision} on the backup in {uri} at {point}"),
        ));
    }
    Ok(point)
}

/// Needs no password: a refusal also shows that etcd serves, and the revision is in its metrics.
async fn served_revision(address: SocketAddr) -> i64 {
    loop {
        if let Ok(client) = Client::new(Address::direct(address), Duration::from_secs(5))
            && client.read().await.is_ok()
            && let Some(revision) = http::metrics(&Address::direct(address)).await.revision
        {
            return revision;
        }
        sleep(PAUSE).await;
    }
}
