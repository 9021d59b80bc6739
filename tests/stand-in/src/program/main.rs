//! Stands in for the programs of Redpanda's image: `rpk`, and `cp` when it is called by that name.

mod admin;
mod disk;
mod join;
mod listen;
mod node;
mod rpc;
mod settings;

use std::{
    env, fs,
    path::Path,
    process::ExitCode,
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, Result, bail};
use quorate_redpanda_stand_in::Command;
use tokio::signal::unix::{SignalKind, signal};

use crate::{
    disk::Disk,
    node::Node,
    rpc::{Reply, Request},
    settings::{Flags, Settings},
};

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
        [_, "topic", verb @ ("create" | "delete"), name, flags @ ..] => {
            runtime.block_on(topic(verb, name, flags))
        }
        [_, "hook", hook @ ("pre-stop" | "post-start")] => runtime.block_on(maintenance(*hook == "pre-stop")),
        [_, "sidecar", ..] => {
            runtime.block_on(async { Ok(_ = signal(SignalKind::terminate())?.recv().await) })
        }
        [_, "redpanda", "tune", "all"] => Settings::read(&Flags::parse(&[], &[], &[])?).map(drop),
        _ => bail!(
            "the stand-in has only `rpk redpanda start|tune all`, `rpk topic create|delete NAME`, \
             `rpk hook pre-stop|post-start`, `rpk sidecar` and `cp`"
        ),
    };
    // A name lookup may still be under way.
    runtime.shutdown_background();
    outcome
}

async fn start(flags: &[&str]) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let settings = Arc::new(Settings::for_start(flags)?);
    let serve = async {
        let disk = Disk::open(&settings.data_directory)?;
        let joined = Arc::new(OnceLock::new());
        listen::rpc(&settings, &disk.uuid, &joined).await?;
        let (id, log) = join::identify(&settings, &disk).await?;
        println!("INFO node {id} of cluster {}", log.cluster.uuid);
        let node = joined.get_or_init(|| Node::new(id, log, disk, settings.clone()));
        listen::admin(&settings, node).await?;
        node.boot().await?;
        listen::kafka(&settings).await?;
        node.run().await
    };
    tokio::select! {
        outcome = serve => outcome,
        _ = terminate.recv() => Ok(()),
    }
}

/// Asks the broker that runs beside this process.
async fn topic(verb: &str, name: &str, flags: &[&str]) -> Result<()> {
    let flags = Flags::parse(flags, &["config", "partitions", "replicas"], &[])?;
    let number = |flag| flags.get(flag).map(str::parse::<usize>).transpose();
    let command = match verb {
        "create" => Command::CreateTopic {
            name: name.into(),
            partitions: number("partitions")?.unwrap_or(1),
            replicas: number("replicas")?,
        },
        _ => Command::DeleteTopic(name.into()),
    };
    let broker = Settings::read(&flags)?.rpc_server.socket()?;
    match rpc::call(broker, &Request::Change { command, is_forwarded: false }).await? {
        Reply::Changed(Ok(_)) => Ok(()),
        Reply::Changed(Err(refusal)) => bail!("{}", refusal.body),
        _ => bail!("the broker has not joined a cluster"),
    }
}

/// What the Helm chart's hooks do with a shell and `curl`. Like them, it gives up without an error.
async fn maintenance(is_on: bool) -> Result<()> {
    let settings = Settings::read(&Flags::parse(&[], &[], &[])?)?;
    let Some(id) = Disk::node(&settings.data_directory)? else { return Ok(()) };
    let request = Request::Change { command: Command::Maintenance(id, is_on), is_forwarded: false };
    for _ in 0..10 {
        if let Ok(Reply::Changed(Ok(_))) = rpc::call(settings.rpc_server.socket()?, &request).await {
            break;
        }
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
    Ok(())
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
