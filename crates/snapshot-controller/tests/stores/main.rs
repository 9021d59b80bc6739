//! The agent against each kind of store. Every server is on loopback, and is started by the test.
#![cfg(test)]

mod agent;
mod azure;
mod gcs;
mod minio;
mod proxy;
mod s3;
mod server;
mod stub;
