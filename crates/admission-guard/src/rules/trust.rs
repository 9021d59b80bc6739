//! The CAs that the API server trusts the guard by. Each replica has its own, so no key leaves a process.

use k8s_openapi::jiff::Timestamp;
use quorate_tls::Bundle;

/// Every Pod that has come and gone leaves a CA behind until that expires. The earliest make way.
pub const LIMIT: usize = 64;
const END: &str = "-----END CERTIFICATE-----\n";

/// `bundle` with a replica's `own` CAs, as PEM, and without expired ones or its earlier ones. Those have its
/// `common_name`.
pub fn merge(bundle: &str, common_name: &str, own: &[&str], now: Timestamp) -> String {
    let is_anothers = |block: &str| {
        Bundle::parse(block.as_bytes()).is_ok_and(|parsed| {
            parsed.certificates().iter().all(|ca| ca.common_name != common_name && ca.validity.until > now)
        })
    };
    let mut blocks: Vec<_> = bundle
        .split_inclusive(END)
        .filter(|block| own.contains(block) || (block.ends_with(END) && is_anothers(block)))
        .collect();
    let missing: Vec<_> = own.iter().filter(|block| !blocks.contains(block)).collect();
    blocks.extend(missing);
    blocks.split_off(blocks.len().saturating_sub(LIMIT)).concat()
}
