//! The Admin API's client, against stand-ins on loopback and against the contract's own samples.
#![allow(clippy::unwrap_used, reason = "a failure in a helper is a failed test")]

mod access;
mod identity;
mod lifecycle;
mod local;
mod start;
mod wire;
