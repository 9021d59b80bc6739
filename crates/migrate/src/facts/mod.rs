//! What was observed, and what can be worked out from it. Nothing here does I/O.

pub mod etcd;
mod operator;
pub mod redpanda;
mod store;
mod workload;

pub use operator::*;
pub use store::*;
pub use workload::*;
