//! Objects that carry no label of ours and are known only by name, such as a user's Secret.
//!
//! One watch sees the metadata of them all go by and keeps none of it, so other people's objects cost no
//! memory. It starts when the first name is asked for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::StreamExt;
use futures::future::join_all;
use futures::stream::select_all;
use kube::core::PartialObjectMeta;
use kube::{Api, Client};
use kube_runtime::watcher::{Config, Event};
use prometheus_client::metrics::counter::Counter;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};
use tracing::warn;

use crate::cache::Key;
use crate::{DeserializeGuard, Kind, Lookup, Subscribers, Waker, lock, watch};

const DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// A new leader asks for a whole fleet's within seconds.
const AT_ONCE: usize = 16;
const SWEEP: Duration = Duration::from_secs(300);

struct Entry<K> {
    value: Lookup<K>,
    readers: Subscribers,
}

type Entries<K> = Arc<Mutex<HashMap<Key, Entry<K>>>>;

pub struct Named<K> {
    entries: Entries<K>,
    fetch: mpsc::UnboundedSender<Key>,
}

impl<K: Kind> Named<K> {
    /// Returns the cache, and the task that fills it.
    pub(crate) fn new(
        client: Client,
        namespaces: Vec<String>,
        config: Config,
        errors: Counter,
    ) -> (Self, impl Future<Output = ()> + use<K>) {
        let (entries, (fetch, mut queue)) = (Entries::default(), mpsc::unbounded_channel());
        let named = Self { entries: entries.clone(), fetch: fetch.clone() };
        let task = async move {
            let Some(first) = queue.recv().await else { return };
            _ = fetch.send(first);
            let fetching = async {
                let mut keys = Vec::new();
                while queue.recv_many(&mut keys, AT_ONCE).await > 0 {
                    // Two reads of one object could land in the wrong order.
                    keys.sort();
                    keys.dedup();
                    let read = join_all(keys.iter().map(|key| refresh(&client, &entries, key))).await;
                    let failed = keys.drain(..).zip(&read).filter(|(_, is_read)| !**is_read);
                    failed.for_each(|(key, _)| drop(fetch.send(key)));
                    if read.contains(&false) {
                        sleep(RETRY).await;
                    }
                }
            };
            tokio::join!(
                fetching,
                follow(&client, &namespaces, &config, &entries, &fetch, &errors),
                sweep(&entries)
            );
        };
        (named, task)
    }

    /// The object as last seen. `waker` is woken when that changes.
    pub fn read(&self, namespace: &str, name: &str, waker: &Waker) -> Lookup<K> {
        let mut entries = lock(&self.entries);
        let entry = entries.entry((namespace.into(), name.into())).or_insert_with_key(|key| {
            _ = self.fetch.send(key.clone());
            Entry { value: Lookup::Pending, readers: Subscribers::default() }
        });
        entry.readers.add(waker);
        entry.value.clone()
    }
}

/// Reads one object, and says whether that worked.
async fn refresh<K: Kind>(client: &Client, entries: &Entries<K>, key: &Key) -> bool {
    let (namespace, name) = key;
    let api = Api::<DeserializeGuard<K>>::namespaced(client.clone(), namespace);
    let value = match timeout(DEADLINE, api.get_opt(name)).await {
        Ok(Ok(Some(DeserializeGuard(Ok(mut object))))) => {
            object.meta_mut().managed_fields = None;
            Lookup::Found(Arc::new(object))
        }
        Ok(Ok(_)) => Lookup::Missing,
        Ok(Err(error)) => {
            warn!(namespace, "cannot read {} {name}: {error}", K::kind(&()));
            return false;
        }
        Err(_) => return false,
    };
    if let Some(entry) = lock(entries).get_mut(key) {
        entry.value = value;
        entry.readers.wake();
    }
    true
}

/// Queues each wanted object that may have changed.
async fn follow<K: Kind>(
    client: &Client,
    namespaces: &[String],
    config: &Config,
    entries: &Entries<K>,
    fetch: &mpsc::UnboundedSender<Key>,
    errors: &Counter,
) {
    let scopes = namespaces.iter().map(|namespace| Some(namespace.as_str()));
    let scopes = scopes.chain(namespaces.is_empty().then_some(None));
    let mut events =
        select_all(scopes.map(|scope| watch::events::<PartialObjectMeta<K>>(client, scope, config.clone())));
    while let Some(event) = events.next().await {
        match event {
            Ok(Event::Apply(object) | Event::Delete(object)) => {
                let key = (object.namespace().into(), object.name().into());
                if lock(entries).contains_key(&key) {
                    _ = fetch.send(key);
                }
            }
            // Anything may have happened before the watch began, or while it was broken.
            Ok(Event::InitDone) => lock(entries).keys().for_each(|key| drop(fetch.send(key.clone()))),
            Ok(Event::Init | Event::InitApply(_)) => {}
            Err(error) => {
                errors.inc();
                warn!("cannot watch {}: {error}", K::plural(&()));
            }
        }
    }
}

async fn sweep<K>(entries: &Entries<K>) {
    loop {
        sleep(SWEEP).await;
        lock(entries).retain(|_, entry| entry.readers.sweep());
    }
}
