//! Keeps one Pod, one claim and one peer Service for each `EtcdMember`. It never connects to etcd.

mod controller;
pub mod driver;
pub mod plan;
mod render;

pub use controller::MemberController;
