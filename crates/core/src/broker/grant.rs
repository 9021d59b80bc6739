//! The roll grant: permission to disrupt one broker.

use std::str::FromStr;

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use super::names::ROLL_GRANT;
use crate::metadata::annotation;

#[derive(Clone, Debug, Display, PartialEq, Eq)]
#[display("{checksum}/{}", deadline.as_second())]
pub struct Grant {
    pub checksum: String,
    pub deadline: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{ROLL_GRANT} must be <checksum>/<deadline in Unix seconds>")]
pub struct InvalidGrant;

impl Grant {
    /// The grant on a `Broker`, if it has the annotation.
    pub fn read(meta: &ObjectMeta) -> Option<Result<Self, InvalidGrant>> {
        annotation(meta, ROLL_GRANT).map(str::parse)
    }

    pub fn permits(&self, checksum: &str, now: Timestamp) -> bool {
        self.checksum == checksum && now < self.deadline
    }
}

impl FromStr for Grant {
    type Err = InvalidGrant;

    fn from_str(text: &str) -> Result<Self, InvalidGrant> {
        let (checksum, deadline) = text.trim().split_once('/').ok_or(InvalidGrant)?;
        let deadline = deadline.parse().ok().and_then(|second| Timestamp::from_second(second).ok());
        let deadline = deadline.filter(|_| !checksum.is_empty()).ok_or(InvalidGrant)?;
        Ok(Self { checksum: checksum.into(), deadline })
    }
}
