//! A controller's process: start, sync, lead, stand by, shut down.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context as _;
use clap::{CommandFactory, FromArgMatches};
use futures::future::{LocalBoxFuture, select_all};
use k8s_openapi::jiff::Timestamp;
use kube::{Api, Client};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::RwLock;
use tokio::time::timeout;
use tracing::{error, info};

use crate::args::Args;
use crate::lease::{Election, Fence};
use crate::limiter::Limits;
use crate::metrics::Metrics;
use crate::worker::{Shared, supervise};
use crate::{Group, Kube, Reconciler, Watches, endpoints};

/// How long shutdown waits for actions in flight. Any of them can be cut short and resumed safely.
const DRAIN: Duration = Duration::from_secs(5);

// For a controller that has no flags of its own. A doc comment here would become the program's help.
#[derive(clap::Args)]
pub struct NoFlags;

/// Runs a controller until it is told to stop. `name` is its field manager, Event source and default Lease.
pub fn main<R: Reconciler>(name: &'static str, build: impl FnOnce(&mut Watches) -> R) -> ExitCode {
    main_with(name, |NoFlags, watches| build(watches))
}

/// [`main`] for a controller that has flags of its own.
pub fn main_with<F: clap::Args, R: Reconciler>(
    name: &'static str,
    build: impl FnOnce(F, &mut Watches) -> R,
) -> ExitCode {
    launch(name, |args, flags| {
        run(name, args, |watches, context| {
            let reconciler = build(flags, watches);
            vec![context.add(reconciler, watches)]
        })
    })
}

/// [`main_with`] for a controller of two kinds, under one Lease.
pub fn main_with_two<F: clap::Args, A: Reconciler, B: Reconciler>(
    name: &'static str,
    build: impl FnOnce(F, &mut Watches) -> (A, B),
) -> ExitCode {
    launch(name, |args, flags| {
        run(name, args, |watches, context| {
            let (first, second) = build(flags, watches);
            vec![context.add(first, watches), context.add(second, watches)]
        })
    })
}

/// What the reconcilers of one process have in common.
struct Context {
    kube: Kube,
    metrics: Metrics,
    limits: Arc<Limits>,
    acting: Arc<RwLock<()>>,
}

/// Runs one reconciler's workers, for one term as the leader.
type Supervisor = Box<dyn Fn() -> LocalBoxFuture<'static, anyhow::Error>>;

impl Context {
    fn add<R: Reconciler>(&self, reconciler: R, watches: &mut Watches) -> Supervisor {
        let shared = Arc::new(Shared {
            objects: watches.watch("", Group::Name, |_| {}),
            reconciler,
            kube: self.kube.clone(),
            metrics: self.metrics.clone(),
            limits: self.limits.clone(),
            acting: self.acting.clone(),
        });
        Box::new(move || Box::pin(supervise(shared.clone())))
    }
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
    match runtime.context("cannot start").and_then(|runtime| runtime.block_on(run(args, flags))) {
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

/// This process, as its flags and its Pod describe it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Replica {
    pub client: Client,
    pub identity: String,
    /// Those that it serves. Empty means all.
    pub namespaces: Vec<String>,
    pub lease_namespace: String,
    pub lease_name: String,
}

impl Replica {
    pub(crate) async fn new(name: &str, args: &Args) -> anyhow::Result<Self> {
        let mut config = crate::kubeconfig::find(None, None).await.context("cannot find the API server")?;
        // A write that the client repeats by itself could land long after it was decided on.
        config.default_retry = false;
        let unique = || format!("{name}-{}-{}", std::process::id(), Timestamp::now().subsec_nanosecond());
        Ok(Self {
            identity: args.identity.clone().unwrap_or_else(unique),
            namespaces: args.namespaces(),
            lease_namespace: args.lease_namespace.clone().unwrap_or_else(|| config.default_namespace.clone()),
            lease_name: args.lease_name.clone().unwrap_or_else(|| name.into()),
            client: Client::try_from(config)?,
        })
    }
}

async fn run(
    name: &'static str,
    args: Args,
    build: impl FnOnce(&mut Watches, &Context) -> Vec<Supervisor>,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut stop = async || tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

    let Replica { client, identity, lease_namespace, lease_name, .. } = Replica::new(name, &args).await?;
    let (fence, (metrics, registry)) = (Fence::default(), Metrics::new());

    let mut watches = Watches::new(client.clone(), args.namespaces(), metrics.clone(), registry);
    let kube = Kube::new(client.clone(), name, &identity, fence.clone());
    watches.follow_namespaces(&kube.terminating);
    let context = Context { kube, metrics: metrics.clone(), limits: Arc::default(), acting: Arc::default() };
    let supervisors = build(&mut watches, &context);
    let registry = std::mem::take(watches.registry());
    let mut unsynced = watches.unsynced.subscribe();
    tokio::spawn(endpoints::serve(endpoints::bind(args.listen).await?, registry, unsynced.clone()));
    let mut election = Election::new(Api::namespaced(client, &lease_namespace), lease_name, identity, fence);
    info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?args.namespaces(), "started {name}");

    let lead = async {
        // An empty cache would read as objects that are gone.
        _ = unsynced.wait_for(|count| *count == 0).await;
        loop {
            election.win().await;
            metrics.leader.set(1);
            let work = select_all(supervisors.iter().map(|supervise| supervise()));
            tokio::select! { biased; () = election.hold() => {}, (panic, ..) = work => return panic }
            metrics.leader.set(0);
            metrics.objects.set(0);
        }
    };
    let drain = async {
        stop().await;
        info!("shutting down");
        tokio::select! { permit = timeout(DRAIN, context.acting.write()) => permit.ok(), () = stop() => None }
    };
    let _no_more_actions = tokio::select! { panic = lead => return Err(panic), permit = drain => permit };
    election.resign().await;
    Ok(())
}
