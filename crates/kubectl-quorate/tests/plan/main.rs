//! The plugin's decisions, with no API server.
#![cfg(test)]

mod actions;
mod controllers;
#[cfg(unix)]
mod etcdctl;
mod fixture;
mod status;
