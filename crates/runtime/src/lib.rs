//! What every Quorate controller shares: flags, logs, leader election, probes, metrics, caches, Events,
//! status publishing, remote clusters and shutdown. It knows nothing about any data store.
//!
//! A controller implements [`Reconciler`] and calls [`main`]. A process that answers requests calls [`serve`].

mod api;
mod args;
mod attempts;
mod cache;
mod clock;
mod diff;
mod dns;
mod endpoints;
mod events;
mod failure;
mod heap;
mod instance;
mod kube_client;
pub mod kubeconfig;
mod lease;
mod limiter;
mod metrics;
mod mounts;
mod named;
mod namespaces;
mod no_proxy;
mod policy;
#[cfg(unix)]
mod process;
mod reconcile;
pub mod remote;
mod replica;
mod request;
mod resync;
mod served;
#[cfg(unix)]
mod server;
mod waker;
mod watch;
mod watches;
mod worker;

pub use api::{Api, Decoded, Kind};
pub use attempts::Attempts;
pub use cache::{Cache, Group};
pub use clock::{Clock, SystemClock};
pub use failure::{Cause, Failure, Progress};
pub use kube::core::DeserializeGuard;
pub use kube_client::Kube;
pub use mounts::MountFailures;
pub use named::Named;
pub use policy::read_policy;
#[cfg(unix)]
pub use process::{NoFlags, main, main_with, main_with_two};
pub use quorate_core::{Lookup, Notice};
pub use reconcile::{Assessment, Pass, Reconciler};
pub use replica::Replica;
pub use served::ServedCluster;
#[cfg(unix)]
pub use server::{Signals, serve};
pub use waker::{Subscribers, Waker};
pub use watches::Watches;

/// Locks a mutex, even if it is poisoned. No holder leaves its data half changed.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
