//! Finding an object by name.

use std::sync::Arc;

use kube::Resource;

/// The answer of a cache that fetches objects on demand.
#[derive(Clone, Debug, PartialEq)]
pub enum Lookup<K> {
    /// The API server has not answered yet.
    Pending,
    Missing,
    Found(Arc<K>),
}

pub fn named<'a, K: Resource>(objects: &'a [Arc<K>], name: &str) -> Option<&'a K> {
    objects.iter().map(Arc::as_ref).find(|object| object.meta().name.as_deref() == Some(name))
}
