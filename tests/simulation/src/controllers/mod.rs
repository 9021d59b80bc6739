//! The controllers' processes. They run the real drivers, on the model's API server, etcd and clock.

pub mod cluster;
pub mod member;
mod members;
mod world;
