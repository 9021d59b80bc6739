//! The objects of one kind, as compressed JSON. `docs/performance.md` shows how much memory that saves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use lz4_flex::block::{compress_prepend_size_with_dict, decompress_size_prepended_with_dict};
use tokio::sync::mpsc;

use crate::watch::RawObject;
use crate::{Subscribers, Waker};

/// A namespace, and a group in it.
pub type Key = (String, String);

/// Each write hashes the dictionary, so one outsized object must not become it.
const DICTIONARY_LIMIT: usize = 16 << 10;

pub struct Packed {
    /// No other object in the store has had it, nor another version of this one.
    pub serial: u64,
    /// Its namespace, name, UID and version, with slashes between them.
    id: Box<str>,
    bytes: Box<[u8]>,
    dictionary: Arc<[u8]>,
}

impl Packed {
    pub fn name(&self) -> &str {
        self.part(1)
    }

    pub fn uid(&self) -> &str {
        self.part(2)
    }

    pub fn json(&self) -> String {
        let bytes = decompress_size_prepended_with_dict(&self.bytes, &self.dictionary).unwrap_or_default();
        String::from_utf8(bytes).unwrap_or_default()
    }

    fn namespace(&self) -> &str {
        self.part(0)
    }

    fn part(&self, index: usize) -> &str {
        self.id.split('/').nth(index).unwrap_or_default()
    }
}

#[derive(Default)]
struct Entry {
    /// By name.
    objects: Vec<Packed>,
    readers: Subscribers,
}

impl Entry {
    fn wake_readers(&mut self) {
        std::mem::take(&mut self.readers).wake();
    }
}

/// Readers of a group in every namespace subscribe under this one, which no object has.
pub const ANY_NAMESPACE: &str = "";

/// A namespace and a name or group, in one allocation.
type Path = Box<str>;

fn path(namespace: &str, name: &str) -> Path {
    [namespace, name].join("/").into()
}

#[derive(Default)]
pub struct Store {
    groups: HashMap<Path, Entry>,
    /// Each object's group, which a change of label moves it out of.
    places: HashMap<Path, Box<str>>,
    follower: Option<mpsc::UnboundedSender<Key>>,
    /// One of the largest objects so far. Objects of a kind are similar, so only their differences take memory.
    dictionary: Arc<[u8]>,
    serial: u64,
}

impl Store {
    pub fn group(&self, namespace: &str, group: &str) -> &[Packed] {
        self.groups.get(&path(namespace, group)).map_or(&[], |entry| &entry.objects)
    }

    /// The objects of the groups with this name, in every namespace.
    pub fn group_across(&self, group: &str) -> impl Iterator<Item = &Packed> {
        let has_name = move |path: &Path| path.split_once('/').is_some_and(|(_, name)| name == group);
        self.groups.iter().filter(move |(path, _)| has_name(path)).flat_map(|(_, entry)| &entry.objects)
    }

    pub fn all(&self) -> impl Iterator<Item = &Packed> {
        self.groups.values().flat_map(|entry| &entry.objects)
    }

    pub fn find(&self, namespace: &str, name: &str) -> Option<&Packed> {
        let group = self.places.get(&path(namespace, name))?;
        self.group(namespace, group).iter().find(|packed| packed.name() == name)
    }

    pub fn subscribe(&mut self, namespace: &str, group: &str, waker: &Waker) {
        self.groups.entry(path(namespace, group)).or_default().readers.add(waker);
    }

    pub fn follow(&mut self) -> mpsc::UnboundedReceiver<Key> {
        let (sender, receiver) = mpsc::unbounded_channel();
        for (namespace, group) in self.groups.keys().filter_map(|path| path.split_once('/')) {
            _ = sender.send((namespace.into(), group.into()));
        }
        self.follower = Some(sender);
        receiver
    }

    pub fn pack(&mut self, seen: &RawObject) -> Packed {
        let json = seen.json.as_bytes();
        if (self.dictionary.len() * 9 / 8..=DICTIONARY_LIMIT).contains(&json.len()) {
            self.dictionary = json.into();
        }
        self.serial += 1;
        let [uid, version] =
            [&seen.meta.uid, &seen.meta.resource_version].map(|it| it.as_deref().unwrap_or_default());
        Packed {
            serial: self.serial,
            id: [seen.namespace(), seen.name(), uid, version].join("/").into(),
            // A copy, because shrinking in place would leave a hole after each.
            bytes: compress_prepend_size_with_dict(json, &self.dictionary).as_slice().into(),
            dictionary: self.dictionary.clone(),
        }
    }

    /// An object in no group is not kept.
    pub fn put(&mut self, group: Option<&str>, packed: Packed) {
        let (namespace, name) = (packed.namespace(), packed.name());
        // A fresh list is mostly what is known already, and must not cause a pass over everything.
        if self.find(namespace, name).is_some_and(|known| known.id == packed.id) {
            return;
        }
        self.remove(namespace, name);
        let Some(group) = group else { return };
        self.places.insert(path(namespace, name), group.into());
        let objects = &mut self.touch(namespace, group).objects;
        let place = objects.partition_point(|other| other.name() < name);
        objects.reserve_exact(1);
        objects.insert(place, packed);
    }

    pub fn remove(&mut self, namespace: &str, name: &str) {
        if let Some(group) = self.places.remove(&path(namespace, name)) {
            self.touch(namespace, &group).objects.retain(|packed| packed.name() != name);
        }
    }

    /// Swaps in a fresh list of one namespace, or of all.
    pub fn replace(&mut self, scope: Option<&str>, listed: Vec<(Option<String>, Packed)>) {
        let kept: HashSet<_> = listed.iter().map(|(_, it)| path(it.namespace(), it.name())).collect();
        let missing: Vec<_> = self.places.keys().filter(|path| !kept.contains(*path)).cloned().collect();
        for (namespace, name) in missing.iter().filter_map(|path| path.split_once('/')) {
            if scope.is_none_or(|scope| scope == namespace) {
                self.remove(namespace, name);
            }
        }
        listed.into_iter().for_each(|(group, packed)| self.put(group.as_deref(), packed));
    }

    /// Forgets the groups that are empty and that nobody reads, and says how many are left.
    pub fn sweep(&mut self) -> usize {
        self.groups.retain(|_, entry| entry.readers.sweep() || !entry.objects.is_empty());
        self.groups.len()
    }

    fn touch(&mut self, namespace: &str, group: &str) -> &mut Entry {
        self.follower.take_if(|follower| follower.send((namespace.into(), group.into())).is_err());
        if let Some(across) = self.groups.get_mut(&path(ANY_NAMESPACE, group)) {
            across.wake_readers();
        }
        let entry = self.groups.entry(path(namespace, group)).or_default();
        entry.wake_readers();
        entry
    }
}
