use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// An etcd 3 release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct EtcdVersion {
    pub minor: u16,
    pub patch: u16,
}

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an etcd version such as 3.6.4 or v3.6.4")]
pub struct InvalidVersion(String);

impl EtcdVersion {
    /// Release `3.minor.patch`.
    pub const fn v3(minor: u16, patch: u16) -> Self {
        Self { minor, patch }
    }

    /// The liveness and readiness paths. The first depends on neither quorum nor alarms.
    pub fn health_paths(self) -> (&'static str, &'static str) {
        if self.has_since(29, 11) { ("/livez", "/readyz") } else { ("/metrics", "/health?exclude=NOSPACE") }
    }

    fn has_since(self, patch_of_3_4: u16, patch_of_3_5: u16) -> bool {
        self >= Self::v3(5, patch_of_3_5) || (self.minor == 4 && self.patch >= patch_of_3_4)
    }
}

impl FromStr for EtcdVersion {
    type Err = InvalidVersion;

    /// Vendors' builds report suffixes such as `-eks.1`, which say nothing about behaviour.
    fn from_str(text: &str) -> Result<Self, InvalidVersion> {
        let parse = || {
            let release = text.strip_prefix('v').unwrap_or(text).split(['-', '+']).next()?;
            let (minor, patch) = release.strip_prefix("3.")?.split_once('.')?;
            Some(Self::v3(minor.parse().ok()?, patch.parse().ok()?))
        };
        parse().ok_or_else(|| InvalidVersion(text.into()))
    }
}

impl fmt::Display for EtcdVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "3.{}.{}", self.minor, self.patch)
    }
}

impl TryFrom<String> for EtcdVersion {
    type Error = InvalidVersion;
    fn try_from(text: String) -> Result<Self, InvalidVersion> {
        text.parse()
    }
}

impl From<EtcdVersion> for String {
    fn from(version: EtcdVersion) -> String {
        version.to_string()
    }
}

impl JsonSchema for EtcdVersion {
    fn schema_name() -> Cow<'static, str> {
        "EtcdVersion".into()
    }
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 32})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ordinary_spellings_parse() {
        for text in ["3.6.4", "v3.6.4", "3.6.4-eks.1"] {
            assert_eq!(text.parse::<EtcdVersion>().unwrap(), EtcdVersion::v3(6, 4), "{text}");
        }
        for text in ["", "3.6", "4.0.0", "latest", "3.6.99999"] {
            assert!(text.parse::<EtcdVersion>().is_err(), "{text}");
        }
    }

    #[test]
    fn patches_order_as_numbers() {
        assert!(EtcdVersion::v3(5, 9) < EtcdVersion::v3(5, 30));
        assert!(EtcdVersion::v3(5, 30) < EtcdVersion::v3(6, 0));
    }
}
