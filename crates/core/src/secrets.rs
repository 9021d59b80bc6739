//! Reading and writing the keys of Secrets.

use k8s_openapi::{ByteString, api::core::v1::Secret};

/// In a managed CA's Secret: the certificate and key of the CA before this one, which signs until every member trusts
/// its successor.
pub const PREVIOUS: [&str; 2] = ["previous.crt", "previous.key"];

/// An empty value counts as missing.
pub fn field<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    secret.data.as_ref()?.get(key).map(|bytes| &*bytes.0).filter(|bytes| !bytes.is_empty())
}

/// `None` removes the key.
pub fn set_field(secret: &mut Secret, key: &str, value: Option<impl Into<Vec<u8>>>) {
    let data = secret.data.get_or_insert_default();
    match value {
        Some(value) => data.insert(key.into(), ByteString(value.into())),
        None => data.remove(key),
    };
}
