//! `kubectl quorate`. Each subcommand is a module with an `Args` type, which runs on a [`client::Client`].

pub mod actions;
pub mod agent;
pub mod backups;
pub mod cli;
pub mod client;
mod conditions;
pub mod controllers;
#[cfg(unix)]
pub mod etcdctl;
pub mod export;
mod interrupt;
pub mod members;
mod names;
pub mod point;
pub mod prompt;
pub mod remote;
pub mod rewind;
pub mod snapshots;
pub mod status;
pub mod text;
