//! A controller's process: flags, signals, and one instance for each Kubernetes cluster that it serves.

use std::process::ExitCode;

use anyhow::Context as _;
use clap::{CommandFactory, FromArgMatches};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing::{error, info};

use crate::args::{Args, ControllerFlags};
use crate::instance::{Context, Program, Supervisor};
use crate::remote::{Board, Follower};
use crate::{Reconciler, Replica, ServedCluster, Watches, endpoints, heap};

// For a controller that has no flags of its own. A doc comment here would become the program's help.
#[derive(clap::Args)]
pub struct NoFlags;

/// Runs a controller until it is told to stop. `name` is its field manager, Event source and default Lease.
///
/// `build` is called for each Kubernetes cluster that the controller serves, and again when it reconnects to one.
pub fn main<R: Reconciler>(
    name: &'static str,
    build: impl Fn(&mut Watches) -> R + Send + Sync + 'static,
) -> ExitCode {
    main_with(name, move |NoFlags, watches| build(watches))
}

/// [`main`] for a controller that has flags of its own. A remote cluster sets them for itself.
pub fn main_with<F: clap::Args + 'static, R: Reconciler>(
    name: &'static str,
    build: impl Fn(F, &mut Watches) -> R + Send + Sync + 'static,
) -> ExitCode {
    launch_controller(name, move |flags, watches, context| {
        let reconciler = build(flags, watches);
        vec![context.add(reconciler, watches)]
    })
}

/// [`main_with`] for a controller of two kinds, under one Lease.
pub fn main_with_two<F: clap::Args + 'static, A: Reconciler, B: Reconciler>(
    name: &'static str,
    build: impl Fn(F, &mut Watches) -> (A, B) + Send + Sync + 'static,
) -> ExitCode {
    launch_controller(name, move |flags, watches, context| {
        let (first, second) = build(flags, watches);
        vec![context.add(first, watches), context.add(second, watches)]
    })
}

fn launch_controller<F: clap::Args + 'static>(
    name: &'static str,
    build: impl Fn(F, &mut Watches, &Context) -> Vec<Supervisor> + Send + Sync + 'static,
) -> ExitCode {
    launch(name, |args, flags| run(Program { name, build: Box::new(build) }, args, flags))
}

/// Reads the flags, starts the log, and runs a process to its end.
pub(crate) fn launch<F: clap::Args, Run: Future<Output = anyhow::Result<()>>>(
    name: &'static str,
    run: impl FnOnce(Args, F) -> Run,
) -> ExitCode {
    let matches = F::augment_args(Args::command().name(name)).get_matches();
    let args = Args::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    let flags = F::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    args.start_logging();
    allow_many_connections();
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let run = async {
        tokio::spawn(heap::trim_periodically());
        run(args, flags).await
    };
    match runtime.context("cannot start").and_then(|runtime| runtime.block_on(run)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            error!("{cause:#}");
            ExitCode::FAILURE
        }
    }
}

/// Each member takes a connection, and some container runtimes start a process with room for 1,024.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Counts SIGTERM and SIGINT.
pub(crate) fn count_signals() -> anyhow::Result<watch::Receiver<u8>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (sender, count) = watch::channel(0_u8);
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
            info!("shutting down");
            sender.send_modify(|count| *count = count.saturating_add(1));
        }
    });
    Ok(count)
}

/// Returns once there have been this many signals.
pub(crate) async fn signalled(signals: &watch::Receiver<u8>, times: u8) {
    _ = signals.clone().wait_for(|count| *count >= times).await;
}

async fn run<F: clap::Args + 'static>(
    program: Program<F>,
    args: Args,
    flags: ControllerFlags<F>,
) -> anyhow::Result<()> {
    let (name, signals) = (program.name, &count_signals()?);
    let replica = Replica::new(name, &args).await?;
    let (local, mut observer) = program.start(flags.own, replica.clone(), ServedCluster::local());
    let board = Board::register(&mut observer.registry);
    let follower = (flags.remote_clusters_namespace)
        .map(|namespace| Follower::new(program, replica, namespace, &observer.metrics, board.clone()));
    let listener = endpoints::bind(args.listen).await?;
    tokio::spawn(endpoints::serve(listener, observer.registry, observer.unsynced, board));
    info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?args.namespaces(), "started {name}");

    let remote = async {
        if let Some(follower) = follower {
            tokio::select! { () = follower.run(signalled(signals, 1)) => {}, () = signalled(signals, 2) => {} }
        }
        Ok(())
    };
    tokio::try_join!(local.run(signalled(signals, 1), signalled(signals, 2)), remote).map(drop)
}
