//! The plugin's decisions, with no API server.
#![cfg(test)]

mod actions;
mod backups;
mod brokers;
mod controllers;
#[cfg(unix)]
mod etcdctl;
mod fixture;
mod point;
mod remote;
mod rewind;
mod status;
