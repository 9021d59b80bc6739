//! Stands in for the programs of Redpanda's image: `rpk`, and `cp` when it is called by that name.

mod admin;
mod checks;
mod disk;
mod flags;
mod http_services;
mod join;
mod kafka;
mod listen;
mod node;
mod rpc;
mod rpk;
mod settings;
mod tls;

use std::{
    collections::BTreeMap,
    env, fs,
    path::Path,
    process::ExitCode,
    sync::{Arc, OnceLock},
    time::{SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, anyhow, bail};
use tokio::signal::unix::{SignalKind, signal};

use crate::{disk::Disk, flags::Flags, node::Node, settings::Settings};

fn main() -> ExitCode {
    let args: Vec<_> = env::args().collect();
    let args: Vec<_> = args.iter().map(String::as_str).collect();
    let Err(error) = run(&args) else { return ExitCode::SUCCESS };
    eprintln!("ERROR {error:#}");
    ExitCode::FAILURE
}

fn run(args: &[&str]) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = match args {
        [program, rest @ ..] if Path::new(program).ends_with("cp") => copy(rest),
        [_, "redpanda", "start", flags @ ..] => runtime.block_on(start(flags)),
        [_, "topic", verb, name, flags @ ..] => runtime.block_on(rpk::topic(verb, name, flags)),
        [_, "cluster", "health", flags @ ..] => runtime.block_on(rpk::health(flags)),
        [_, "hook", hook @ ("pre-stop" | "post-start")] => {
            runtime.block_on(rpk::maintenance(*hook == "pre-stop"))
        }
        [_, "bootstrap", "--in-dir", from, "--out-dir", to] => {
            write_bootstrap(Path::new(from), Path::new(to))
        }
        [_, "sidecar", ..] => {
            runtime.block_on(async { Ok(_ = signal(SignalKind::terminate())?.recv().await) })
        }
        [_, "redpanda", "tune", "all"] => Settings::read(&Flags::default()).map(drop),
        _ => bail!(
            "the stand-in has only `rpk redpanda start|tune all`, `rpk topic create|delete|produce|consume NAME`, \
             `rpk cluster health`, `rpk hook pre-stop|post-start`, `rpk bootstrap`, `rpk sidecar` and `cp`"
        ),
    };
    // A name lookup may still be under way.
    runtime.shutdown_background();
    outcome
}

async fn start(args: &[&str]) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let flags = Flags::for_start(args)?;
    let settings = Arc::new(Settings::for_start(&flags)?);
    checks::before_start(&flags, &settings)?;
    let disk = Disk::open(&settings.data_directory)?;
    checks::count_start(&settings, &disk)?;
    let serve = async {
        settings.load_certificates()?;
        let joined = Arc::new(OnceLock::new());
        listen::rpc(&settings, &disk.uuid, &joined).await?;
        let (id, log) = join::identify(&settings, &disk).await?;
        if !settings.upgrade_override_checks {
            log.cluster.check_start(settings.version).map_err(|why| anyhow!(why))?;
        }
        println!("INFO node {id} of cluster {}", log.cluster.uuid);
        let node = joined.get_or_init(|| Node::new(id, log, disk.clone(), settings.clone()));
        listen::admin(&settings, node).await?;
        node.boot().await?;
        listen::http_services(&settings, node).await?;
        listen::kafka(&settings, node).await?;
        node.run().await
    };
    tokio::select! {
        outcome = serve => outcome,
        _ = terminate.recv() => disk.store_starts(None),
    }
}

/// What the Helm chart's init container does. Each value in its template is JSON in a string.
fn write_bootstrap(from: &Path, to: &Path) -> Result<()> {
    let template: BTreeMap<String, String> =
        serde_json::from_slice(&tls::read(&from.join(".bootstrap.json.in"))?)?;
    let lines: String = template.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
    Ok(fs::write(to.join(".bootstrap.yaml"), lines)?)
}

fn copy(args: &[&str]) -> Result<()> {
    let paths: Vec<_> =
        args.iter().filter(|arg| !matches!(**arg, "-L" | "-f" | "--")).map(Path::new).collect();
    let (target, sources) = paths.split_last().context("cp: missing file operand")?;
    for source in sources {
        let name = source.file_name().filter(|_| target.is_dir());
        let target = name.map_or_else(|| target.to_path_buf(), |name| target.join(name));
        fs::copy(source, target).with_context(|| format!("cp: cannot copy {}", source.display()))?;
    }
    Ok(())
}

/// In milliseconds. A lab's Pods share one clock.
fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as i64
}
