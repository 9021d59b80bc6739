//! The data that every layer shares, including the stored format of a journal.

mod command;
pub mod etcd;
mod journal;
mod object;
mod outcome;
mod plan;
pub mod redpanda;
mod step;

pub use command::*;
pub use journal::*;
pub use object::*;
pub use outcome::*;
pub use plan::*;
pub use step::*;
