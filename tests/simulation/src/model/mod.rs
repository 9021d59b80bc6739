//! What the controllers act on.

pub mod api;
pub mod database;
pub mod etcd;
pub mod kubelet;
mod pod_status;
mod reconfigure;
mod seed;
