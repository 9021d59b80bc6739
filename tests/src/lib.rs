//! What the end-to-end tests and the benchmarks share. All of it runs inside a lab.

pub mod admission;
pub mod brokers;
mod cluster;
mod controllers;
mod disks;
pub mod large;
pub mod migrate;
mod namespace;
mod no_retry_client;
mod process;
mod recovery;
pub mod remote;
pub mod s3;
mod snapshots;
mod sync;
mod timeline;
pub mod tls;
mod wait;
mod writer;

pub use cluster::{Cluster, address, etcd_at};
pub use controllers::{Controller, http_get};
pub use namespace::Namespace;
pub use no_retry_client::NoRetryClient;
pub use process::Process;
pub use sync::lock;
pub use timeline::Timeline;
pub use wait::{eventually, start_measuring, within};
pub use writer::{Writer, Written};
