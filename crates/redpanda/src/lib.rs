//! A small client for Redpanda's Admin API.

mod access;
mod address;
mod api;
mod client;
mod error;
mod keys;
mod transport;
mod types;

pub use access::{Access, AccessError};
pub use address::Location;
pub use api::{AdminApi, Http};
pub use client::Client;
pub use error::Error;
pub use http::Method;
pub use keys::{Keys, SecretError, secret_value};
pub use quorate_core::broker::NodeId;
pub use quorate_core::broker::names::{ADMIN_PORT, RPC_PORT};
pub use types::*;
