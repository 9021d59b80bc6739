//! Starting the watches that fill the caches.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use kube::Client;
use kube_runtime::watcher::{self, Config, Event};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::warn;

use crate::cache::store::Store;
use crate::metrics::Metrics;
use crate::namespaces::Terminating;
use crate::watch::{Events, RawObject, events};
use crate::{Cache, Group, Kind, Named, ServedCluster, lock};

/// How often to look for a CRD that need not be installed.
const ABSENT_RETRY: Duration = Duration::from_secs(10);
/// A firewall or load balancer between two sites may drop a connection without telling either end. That looks like a
/// quiet watch, so each is renewed after this many seconds.
const REMOTE_WATCH_SECONDS: u32 = 30;
const SWEEP: Duration = Duration::from_secs(30);

/// Finds an object's group.
type Grouping = Arc<dyn Fn(&RawObject) -> Option<String> + Send + Sync>;

/// What the first pass waits for.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    Required,
    IfInstalled,
    BestEffort,
}

fn group_by<K: Kind>(key: fn(&K) -> Option<String>) -> Grouping {
    Arc::new(move |seen: &RawObject| key(&serde_json::from_str(&seen.json).ok()?))
}

/// Starts watches on the namespaces that the controller serves.
pub struct Watches {
    client: Client,
    cluster: ServedCluster,
    namespaces: Vec<String>,
    metrics: Metrics,
    registry: Registry,
    pub(crate) unsynced: watch::Sender<usize>,
    tasks: JoinSet<()>,
}

impl Watches {
    pub(crate) fn new(
        client: Client,
        cluster: ServedCluster,
        namespaces: Vec<String>,
        metrics: Metrics,
        registry: Registry,
    ) -> Self {
        Self {
            client,
            cluster,
            namespaces,
            metrics,
            registry,
            unsynced: watch::Sender::new(0),
            tasks: JoinSet::new(),
        }
    }

    /// The Kubernetes cluster that is being watched.
    pub fn cluster(&self) -> &ServedCluster {
        &self.cluster
    }

    /// Where a controller registers metrics of its own. Their names get the prefix `quorate_`.
    pub fn registry(&mut self) -> &mut Registry {
        &mut self.registry
    }

    /// Caches the objects of a kind that are asked for by name. That takes `get`, `list` and `watch`.
    pub fn named<K: Kind>(&mut self) -> Named<K> {
        let (named, task) = Named::new(
            self.client.clone(),
            self.namespaces.clone(),
            self.config(),
            self.metrics.watch_errors.clone(),
        );
        self.tasks.spawn(task);
        named
    }

    /// Caches the objects that match a label selector. `trim` is applied to each as it is read.
    ///
    /// An object that cannot be decoded is logged and left out. To see it, watch [`DeserializeGuard<K>`](crate::DeserializeGuard).
    pub fn watch<K: Kind>(&mut self, selector: &str, group: Group, trim: fn(&mut K)) -> Cache<K> {
        self.start(
            self.config().labels(selector),
            Arc::new(move |object| group.of(object)),
            trim,
            Need::Required,
        )
    }

    /// [`watch`](Self::watch) for a kind whose CRD may be absent, which reads as no objects.
    pub fn watch_optional<K: Kind>(&mut self, selector: &str, group: Group, trim: fn(&mut K)) -> Cache<K> {
        self.start(
            self.config().labels(selector),
            Arc::new(move |object| group.of(object)),
            trim,
            Need::IfInstalled,
        )
    }

    /// Caches all objects of a kind whose CRD may be absent, in the groups that `key` gives them.
    pub fn watch_by<K: Kind>(&mut self, key: fn(&K) -> Option<String>) -> Cache<K> {
        self.start(self.config(), group_by(key), |_| {}, Need::IfInstalled)
    }

    /// Caches the objects that match a field selector. Passes start without waiting for them.
    pub(crate) fn watch_fields<K: Kind>(&mut self, fields: &str, key: fn(&K) -> Option<String>) -> Cache<K> {
        self.start(self.config().fields(fields), group_by(key), |_| {}, Need::BestEffort)
    }

    /// Keeps `terminating` up to date. No pass runs before the first answer, which may be a refusal.
    pub(crate) fn follow_namespaces(&mut self, terminating: &Terminating) {
        let all = self.namespaces.is_empty().then_some(None);
        for namespace in self.namespaces.iter().cloned().map(Some).chain(all) {
            self.unsynced.send_modify(|count| *count += 1);
            let mut unsynced = Some(self.unsynced.clone());
            let answered =
                move || _ = unsynced.take().inspect(|sender| sender.send_modify(|count| *count -= 1));
            let (terminating, client) = (terminating.clone(), self.client.clone());
            match namespace {
                Some(name) => self.tasks.spawn(terminating.poll(client, name, answered)),
                None => self.tasks.spawn(terminating.watch(client, self.config(), answered)),
            };
        }
    }

    fn config(&self) -> Config {
        Config { timeout: self.cluster.name.as_ref().map(|_| REMOTE_WATCH_SECONDS), ..Config::default() }
    }

    fn start<K: Kind>(
        &mut self,
        selectors: Config,
        grouping: Grouping,
        trim: fn(&mut K),
        need: Need,
    ) -> Cache<K> {
        let cache = Cache::new(trim);
        let all = self.namespaces.is_empty().then_some(None);
        for namespace in self.namespaces.iter().cloned().map(Some).chain(all) {
            let events = events::<K>(&self.client, namespace.as_deref(), selectors.clone());
            let unsynced = (need != Need::BestEffort).then(|| self.unsynced.clone());
            unsynced.iter().for_each(|sender| sender.send_modify(|count| *count += 1));
            let feed = Feed {
                plural: K::plural(&()).into(),
                namespace,
                is_optional: need == Need::IfInstalled,
                grouping: grouping.clone(),
                store: cache.store.clone(),
                errors: self.metrics.watch_errors.clone(),
                unsynced,
            };
            self.tasks.spawn(feed.run(events));
        }
        let swept = cache.clone();
        self.tasks.spawn(async move {
            loop {
                sleep(SWEEP).await;
                swept.sweep();
            }
        });
        cache
    }
}

/// Copies one watch's events into a store.
struct Feed {
    plural: String,
    namespace: Option<String>,
    is_optional: bool,
    grouping: Grouping,
    store: Arc<Mutex<Store>>,
    errors: Counter,
    unsynced: Option<watch::Sender<usize>>,
}

impl Feed {
    async fn run(mut self, mut events: Events) {
        let mut listed = Vec::new();
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Apply(seen)) => {
                    let mut store = lock(&self.store);
                    let packed = store.pack(&seen);
                    store.put((self.grouping)(&seen).as_deref(), packed);
                }
                Ok(Event::Delete(seen)) => lock(&self.store).remove(seen.namespace(), seen.name()),
                Ok(Event::Init) => listed.clear(),
                Ok(Event::InitApply(seen)) => {
                    listed.push(((self.grouping)(&seen), lock(&self.store).pack(&seen)))
                }
                Ok(Event::InitDone) => {
                    lock(&self.store).replace(self.namespace.as_deref(), std::mem::take(&mut listed));
                    self.has_synced();
                }
                Err(error) if self.is_optional && is_unknown_kind(&error) => {
                    lock(&self.store).replace(self.namespace.as_deref(), Vec::new());
                    self.has_synced();
                    sleep(ABSENT_RETRY).await;
                }
                Err(error) => {
                    self.errors.inc();
                    warn!(namespace = self.namespace, "cannot watch {}: {error}", self.plural);
                }
            }
            // A burst of events must not keep the probes waiting.
            tokio::task::coop::consume_budget().await;
        }
    }

    fn has_synced(&mut self) {
        self.unsynced.take().inspect(|sender| sender.send_modify(|count| *count -= 1));
    }
}

fn is_unknown_kind(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::InitialListFailed(kube::Error::Api(status))
        | watcher::Error::WatchStartFailed(kube::Error::Api(status))
        | watcher::Error::WatchError(status) => status.code == 404,
        _ => false,
    }
}
