//! etcd's 64-bit IDs. They are stored as hex, as etcdctl prints them, because they overflow `int64`.

use std::borrow::Cow;
use std::str::FromStr;

use derive_more::Display;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not an etcd ID: expected up to 16 hex digits")]
pub struct InvalidId(String);

macro_rules! hex_id {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[display("{_0:x}")]
        #[serde(try_from = "String", into = "String")]
        pub struct $name(pub u64);

        impl FromStr for $name {
            type Err = InvalidId;
            fn from_str(text: &str) -> Result<Self, InvalidId> {
                u64::from_str_radix(text, 16).map(Self).map_err(|_| InvalidId(text.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = InvalidId;
            fn try_from(text: String) -> Result<Self, InvalidId> {
                text.parse()
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> String {
                id.to_string()
            }
        }

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }
            fn json_schema(_: &mut SchemaGenerator) -> Schema {
                json_schema!({"type": "string", "pattern": "^[0-9a-fA-F]{1,16}$", "maxLength": 16})
            }
        }
    };
}

hex_id!(
    /// The ID of an etcd cluster.
    ClusterId
);
hex_id!(
    /// The ID of one member of an etcd cluster.
    MemberId
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_past_int64_survive_json() {
        let json = serde_json::to_string(&ClusterId(u64::MAX)).unwrap();
        assert_eq!(json, r#""ffffffffffffffff""#);
        assert_eq!(serde_json::from_str::<ClusterId>(&json).unwrap(), ClusterId(u64::MAX));
        assert!("xyz".parse::<MemberId>().unwrap_err().to_string().contains("hex"));
    }
}
