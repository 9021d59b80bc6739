//! Watched objects, grouped by the object that they belong to. Reading a group subscribes to it, so a pass
//! runs again whenever anything that it looked at changes.

pub(crate) mod store;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

pub(crate) use store::Key;
use store::{ANY_NAMESPACE, Packed, Store};
use tokio::sync::mpsc;
use tracing::warn;

use crate::watch::RawObject;
use crate::{Kind, Waker, lock};

/// How many objects of a kind stay decoded, so that the passes of a busy cluster do not decode them each time.
const RECENT: usize = 16;

/// What a cache is looked up by.
#[derive(Clone, Copy)]
pub enum Group {
    Name,
    /// The value of this label.
    Label(&'static str),
}

impl Group {
    pub(crate) fn of(self, object: &RawObject) -> Option<String> {
        match self {
            Self::Name => object.meta.name.clone(),
            Self::Label(label) => object.meta.labels.as_ref()?.get(label).cloned(),
        }
    }
}

/// The most recently read last, by [`Packed::serial`].
type Recent<K> = VecDeque<(u64, Arc<K>)>;

#[derive(Clone)]
pub struct Cache<K> {
    pub(crate) store: Arc<Mutex<Store>>,
    recent: Arc<Mutex<Recent<K>>>,
    trim: fn(&mut K),
}

impl<K: Kind> Cache<K> {
    pub(crate) fn new(trim: fn(&mut K)) -> Self {
        Self { store: Arc::default(), recent: Arc::default(), trim }
    }

    /// A group's objects, by name. `waker` is woken when the group next changes.
    pub fn read(&self, namespace: &str, group: &str, waker: &Waker) -> Vec<Arc<K>> {
        lock(&self.store).subscribe(namespace, group, waker);
        self.peek(namespace, group)
    }

    /// [`read`](Self::read) in every namespace, in no order, for objects that refer to one in another namespace.
    pub fn read_across(&self, group: &str, waker: &Waker) -> Vec<Arc<K>> {
        let mut store = lock(&self.store);
        store.subscribe(ANY_NAMESPACE, group, waker);
        store.group_across(group).filter_map(|packed| self.decode(packed)).collect()
    }

    /// A group's objects, for a reader that does not come back when they change.
    pub fn peek(&self, namespace: &str, group: &str) -> Vec<Arc<K>> {
        lock(&self.store).group(namespace, group).iter().filter_map(|packed| self.decode(packed)).collect()
    }

    /// Every object in every namespace, for a cache that holds few.
    pub fn peek_all(&self) -> Vec<Arc<K>> {
        lock(&self.store).all().filter_map(|packed| self.decode(packed)).collect()
    }

    /// Visits every object, without holding them all in memory. `visit` must not read this cache.
    pub fn for_each(&self, visit: impl FnMut(Arc<K>)) {
        lock(&self.store).all().filter_map(|packed| self.decode(packed)).for_each(visit);
    }

    /// An object by its name, whatever its group.
    pub fn find(&self, namespace: &str, name: &str) -> Option<Arc<K>> {
        self.decode(lock(&self.store).find(namespace, name)?)
    }

    /// The UID of an object, which takes no decoding.
    pub(crate) fn uid(&self, (namespace, name): &Key) -> Option<String> {
        Some(lock(&self.store).find(namespace, name)?.uid().into())
    }

    /// Yields every group there is, and then each one that changes.
    pub(crate) fn follow(&self) -> mpsc::UnboundedReceiver<Key> {
        lock(&self.store).follow()
    }

    /// Frees what is no longer in use.
    pub(crate) fn sweep(&self) {
        lock(&self.store).sweep();
        lock(&self.recent).clear();
    }

    fn decode(&self, packed: &Packed) -> Option<Arc<K>> {
        let mut recent = lock(&self.recent);
        let place = recent.iter().position(|(serial, _)| *serial == packed.serial);
        let object = match place.and_then(|place| recent.remove(place)) {
            Some((_, object)) => object,
            None => {
                let mut object = serde_json::from_str(&packed.json())
                    .inspect_err(|error| warn!("cannot read {} {}: {error}", K::kind(&()), packed.name()))
                    .ok()?;
                (self.trim)(&mut object);
                Arc::new(object)
            }
        };
        if recent.len() == RECENT {
            recent.pop_front();
        }
        recent.push_back((packed.serial, object.clone()));
        Some(object)
    }
}

#[cfg(test)]
mod tests;
