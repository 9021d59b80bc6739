//! What every Quorate controller shares: flags, logs, leader election, probes, metrics, caches, Events,
//! status publishing and shutdown.
//!
//! A controller implements [`Reconciler`] and calls [`main`]. A process that answers requests calls [`serve`].

mod api;
mod args;
mod board;
mod cache;
mod diff;
mod endpoints;
mod events;
mod lease;
mod lenient;
mod metrics;
mod named;
mod namespaces;
mod pace;
mod process;
mod reconcile;
mod request;
mod server;
mod worker;

pub use api::{Kind, Kube};
pub use board::{Board, Row};
pub use cache::{Cache, Group, Waker, Watches};
pub use lenient::Lenient;
pub use named::{Lookup, Named};
pub use process::{Replica, main, main_with, main_with_two};
pub use reconcile::{Assessment, Failure, Notice, Pass, Progress, Reconciler};
pub use server::{Life, serve};

/// Locks a mutex whose data every holder leaves whole.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
