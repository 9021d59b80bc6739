//! The data that every layer shares, including the stored format of a journal.

pub mod etcd;
mod journal;
mod metadata;
mod object;
mod options;
mod outcome;
mod plan;
pub mod redpanda;
mod refusal;
mod step;
mod subject;

pub use journal::*;
pub use metadata::*;
pub use object::*;
pub use options::*;
pub use outcome::*;
pub use plan::*;
pub use refusal::*;
pub use step::*;
pub use subject::*;
