//! Keeps each `EtcdUser`'s user and role in etcd, and publishes its credentials.
//!
//! There is no finalizer. A role in etcd marks each user that this controller made, so it can find and delete those
//! whose objects are gone, whenever they went.

mod audit;
mod clusters;
mod connection;
pub mod plan;
mod users;

use quorate_runtime::Watches;

pub use crate::{audit::Audit, users::Users};

pub fn reconcilers(watches: &mut Watches) -> (Users, Audit) {
    let clusters = clusters::Clusters::default();
    (Users::new(watches, clusters.clone()), Audit::new(watches, clusters))
}
