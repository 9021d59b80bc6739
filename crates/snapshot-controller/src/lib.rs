//! Takes `EtcdSnapshot`s, by request and on a schedule, and moves their files.

pub mod agent;
