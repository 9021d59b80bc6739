//! Requests to the API server, with a timeout.

use std::time::Duration;

use anyhow::{Context, Result, bail};

const DEADLINE: Duration = Duration::from_secs(30);

/// An error response from the API server.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

pub async fn request<T>(call: impl Future<Output = kube::Result<T>>) -> Result<T> {
    match in_time(call).await? {
        Err(kube::Error::Api(status)) => bail!(ApiError { code: status.code, message: status.message }),
        response => Ok(response?),
    }
}

pub async fn in_time<T>(call: impl Future<Output = T>) -> Result<T> {
    tokio::time::timeout(DEADLINE, call).await.ok().context("the API server did not answer in time")
}

pub fn has_code(error: &anyhow::Error, code: u16) -> bool {
    error.downcast_ref::<ApiError>().is_some_and(|error| error.code == code)
}
