//! Adopts running etcd and Redpanda clusters in place.
//!
//! A [`Source`] observes a cluster and makes a [`Plan`], in a pure function. The plan's steps are data: they
//! are stored in a [`Journal`] before the first is taken, so a run can resume whatever has become of the source.

mod cli;
pub mod etcd;
mod execute;
pub mod helm;
mod journal;
pub mod operator;
mod output;
mod plan;
mod pruning;
pub mod redpanda;
mod run;
mod site;
mod source;
pub mod statefulset;
mod step;
mod tunnel;
mod watch;

pub use cli::{Options, main};
pub use journal::{Journal, Phase};
pub use plan::{Dropped, Plan, Refusal, Reversal};
pub use site::Site;
pub use source::{Source, Store, Subject};
pub use step::{Action, Ref, Step};
