//! Reading and writing the keys of Secrets.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
use quorate_tls::{Bundle, Certificate, Identity, Usage};

/// When a Secret's certificate was last replaced.
pub const RENEWED_AT: &str = "quorate.io/renewed-at";
/// When it was last replaced by one from another CA.
pub const ROTATED_AT: &str = "quorate.io/rotated-at";
/// In a CA's Secret: the CA before this one, which signs until every member trusts its successor.
pub const PREVIOUS: [&str; 2] = ["previous.crt", "previous.key"];
/// In a CA's Secret: this CA, signed by the one before it.
pub const CROSS: &str = "cross.crt";

pub fn field<'a>(secret: &'a Secret, key: &str) -> Option<&'a [u8]> {
    secret.data.as_ref()?.get(key).map(|bytes| &*bytes.0).filter(|bytes| !bytes.is_empty())
}

pub fn set_field(secret: &mut Secret, key: &str, value: Option<impl Into<Vec<u8>>>) {
    let data = secret.data.get_or_insert_default();
    match value {
        Some(value) => data.insert(key.into(), k8s_openapi::ByteString(value.into())),
        None => data.remove(key),
    };
}

pub fn previous_ca(secret: &Secret) -> Option<Identity> {
    Identity::parse(field(secret, PREVIOUS[0])?, field(secret, PREVIOUS[1])?).ok()
}

pub fn identity(secret: &Secret) -> Option<Identity> {
    Identity::parse(field(secret, "tls.crt")?, field(secret, "tls.key")?).ok()
}

pub fn bundle(secret: &Secret) -> Option<Bundle> {
    Bundle::parse(field(secret, "ca.crt")?).ok()
}

/// The CA in `bundle` that a certificate comes from, even if it has expired.
pub fn issuing_ca<'a>(identity: &Identity, bundle: &'a Bundle, now: Timestamp) -> Option<&'a Certificate> {
    let leaf = identity.leaf();
    let usage = leaf.usages.first().copied().unwrap_or(Usage::Server);
    identity.verify(bundle, usage, now.min(leaf.validity.until).max(leaf.validity.from)).ok()
}
