//! A controller, as it runs for one Kubernetes cluster: sync, lead, stand by, stop.
//!
//! Instances share nothing. Each has its own client, caches, Lease, limits, metrics and reconcilers.

use std::{sync::Arc, time::Duration};

use futures::future::{LocalBoxFuture, select_all};
use kube::Api;
use prometheus_client::registry::Registry;
use tokio::sync::{RwLock, watch};
use tokio::time::timeout;

use crate::lease::{Election, Fence, LastError};
use crate::limiter::Limits;
use crate::metrics::Metrics;
use crate::worker::{Shared, supervise};
use crate::{Group, Kube, Reconciler, Replica, ServedCluster, Watches};

/// How long a stop waits for actions in flight. Any of them can be cut short and resumed safely.
const DRAIN: Duration = Duration::from_secs(5);

/// Runs one reconciler's workers, for one term as the leader.
pub type Supervisor = Box<dyn Fn() -> LocalBoxFuture<'static, anyhow::Error>>;

type Build<F> = dyn Fn(F, &mut Watches, &Context) -> Vec<Supervisor> + Send + Sync;

/// What every instance is made from. `F` is the controller's own flags.
pub struct Program<F> {
    pub name: &'static str,
    pub build: Box<Build<F>>,
}

/// What the reconcilers of one instance have in common.
pub struct Context {
    kube: Kube,
    metrics: Metrics,
    limits: Arc<Limits>,
    acting: Arc<RwLock<()>>,
}

impl Context {
    pub fn add<R: Reconciler>(&self, reconciler: R, watches: &mut Watches) -> Supervisor {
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

pub struct Instance {
    context: Context,
    watches: Watches,
    supervisors: Vec<Supervisor>,
    election: Election,
}

/// What the endpoints show of an instance.
pub struct Observer {
    pub registry: Registry,
    pub metrics: Metrics,
    /// Counts the watches that have yet to deliver their first list.
    pub unsynced: watch::Receiver<usize>,
    pub lease_error: LastError,
}

impl<F> Program<F> {
    /// Starts the watches, and builds the reconcilers.
    pub fn start(&self, flags: F, replica: Replica, cluster: ServedCluster) -> (Instance, Observer) {
        let Replica { client, identity, namespaces, lease_namespace, lease_name } = replica;
        let (fence, (metrics, registry)) = (Fence::default(), Metrics::new(cluster.name.as_deref()));
        let kube = Kube::new(client.clone(), cluster.clone(), self.name, &identity, fence.clone());
        let mut watches = Watches::new(client.clone(), cluster, namespaces, metrics.clone(), registry);
        watches.follow_namespaces(&kube.terminating);
        let context =
            Context { kube, metrics: metrics.clone(), limits: Arc::default(), acting: Arc::default() };
        let supervisors = (self.build)(flags, &mut watches, &context);
        let election = Election::new(Api::namespaced(client, &lease_namespace), lease_name, identity, fence);
        let observer = Observer {
            registry: std::mem::take(watches.registry()),
            metrics,
            unsynced: watches.unsynced.subscribe(),
            lease_error: election.last_error.clone(),
        };
        (Instance { context, watches, supervisors, election }, observer)
    }
}

impl Instance {
    /// Runs until `stop` ends. Actions in flight may then finish, unless `hurry` ends first.
    /// It fails only if a worker panics.
    pub async fn run(self, stop: impl Future, hurry: impl Future) -> anyhow::Result<()> {
        let Self { context: Context { metrics, acting, .. }, watches, supervisors, mut election } = self;
        let lead = async {
            // An empty cache would read as objects that are gone.
            _ = watches.unsynced.subscribe().wait_for(|count| *count == 0).await;
            loop {
                election.stand_by().await;
                let term = async {
                    if election.win().await {
                        metrics.leader.set(1);
                        election.hold().await;
                    }
                };
                let work = select_all(supervisors.iter().map(|supervise| supervise()));
                tokio::select! { biased; () = term => {}, (panic, ..) = work => return panic }
                metrics.leader.set(0);
                metrics.objects.set(0);
            }
        };
        let drain = async {
            stop.await;
            tokio::select! { permit = timeout(DRAIN, acting.write()) => permit.ok(), _ = hurry => None }
        };
        let _no_more_actions = tokio::select! { panic = lead => return Err(panic), permit = drain => permit };
        election.resign().await;
        Ok(())
    }
}
