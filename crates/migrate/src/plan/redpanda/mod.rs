//! Plans for a StatefulSet from Redpanda's Helm chart.

mod adopt;
mod check;
mod config;
mod migration;
mod passwords;
mod pod;
mod rollback;

pub use check::health as check_health;
pub use migration::plan as migration;
pub use rollback::plan as rollback;
