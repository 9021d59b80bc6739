//! Quorate's API: the kinds, their conditions and the names they share. Nothing here does I/O.

pub mod broker;
pub mod broker_cluster;
pub mod budget;
mod cluster;
mod conditions;
mod disruption;
pub mod external;
mod fields;
mod hash;
mod ids;
mod lookup;
mod member;
pub mod metadata;
pub mod names;
mod namespace;
pub mod pods;
mod quantity;
mod reason;
mod record;
pub mod recovery;
mod reservation;
pub mod secrets;
pub mod services;
pub mod snapshot;
pub mod template;
pub mod user;
mod version;
pub mod volumes;
mod write;

pub use cluster::addresses::*;
pub use cluster::expose::*;
pub use cluster::maintenance::*;
pub use cluster::security::*;
pub use cluster::settings::*;
pub use cluster::spec::*;
pub use cluster::status::*;
pub use conditions::*;
pub use disruption::{Disruption, DisruptionKind};
pub use fields::Fields;
pub use hash::hash;
pub use ids::{ClusterId, InvalidId, MemberId};
pub use lookup::{Lookup, named};
pub use member::*;
pub use namespace::NamespacePolicy;
pub use quantity::Amount;
pub use reason::Reason;
pub use record::Record;
pub use reservation::Reservation;
pub use version::{EtcdVersion, InvalidVersion};
pub use write::Write;

/// How many of `voters` members must agree.
pub const fn quorum(voters: usize) -> usize {
    voters / 2 + 1
}
