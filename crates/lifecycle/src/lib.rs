//! What the controllers of all quorum stores have in common: steps and their deadlines, the disruption slot,
//! schedules, conditions, Events and metrics. Nothing here does I/O.
//!
//! A store implements [`QuorumCluster`], decides on an [`Activity`], measures its [`Health`], and gives both to a
//! [`Report`].
#![warn(clippy::wildcard_enum_match_arm)]

mod activity;
mod cluster;
mod cron;
mod health;
mod metrics;
mod report;
mod slot;
mod stores;
mod window;

pub use activity::{Activity, Freshness, Plan, Step, TICK, sentence};
pub use cluster::{CommonStatus, MemberStatus, MemberSummary, QuorumCluster, QuorumMember};
pub use cron::Schedule;
pub use health::Health;
pub use metrics::{ClusterMetrics, Collector, Partitions};
pub use report::{Conditions, Report};
pub use slot::{Slot, limit_evictions};
pub use window::Window;
