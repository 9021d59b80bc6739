//! Reading certificates from Secrets.

use k8s_openapi::{api::core::v1::Secret, jiff::Timestamp};
pub use quorate_core::secrets::{PREVIOUS, field, set_field};
use quorate_tls::{Bundle, Certificate, Identity, Usage};

/// When a Secret's certificate was last replaced.
pub const RENEWED_AT: &str = "quorate.io/renewed-at";
/// When it was last replaced by one from another CA.
pub const ROTATED_AT: &str = "quorate.io/rotated-at";
/// In a CA's Secret: this CA, signed by the one before it.
pub const CROSS: &str = "cross.crt";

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
