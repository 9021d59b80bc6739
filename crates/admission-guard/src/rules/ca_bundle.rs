//! The webhooks' `caBundle`. Each replica has its own CA, so no key leaves a process.

use k8s_openapi::jiff::Timestamp;
use quorate_tls::Bundle;

/// A deleted Pod leaves its CA behind until that expires. Above this many, the oldest are dropped.
pub const LIMIT: usize = 64;
const END: &str = "-----END CERTIFICATE-----\n";

/// Adds a replica's `own` CAs to `bundle`. Removes expired CAs, and the replica's earlier ones, which have its
/// `common_name`.
pub fn merge(bundle: &str, common_name: &str, own: &[&str], now: Timestamp) -> String {
    let is_of_other_replica = |block: &str| {
        Bundle::parse(block.as_bytes()).is_ok_and(|parsed| {
            parsed.certificates().iter().all(|ca| ca.common_name != common_name && ca.validity.until > now)
        })
    };
    let mut blocks: Vec<_> = bundle
        .split_inclusive(END)
        .filter(|block| own.contains(block) || (block.ends_with(END) && is_of_other_replica(block)))
        .collect();
    let missing: Vec<_> = own.iter().filter(|block| !blocks.contains(block)).collect();
    blocks.extend(missing);
    blocks.split_off(blocks.len().saturating_sub(LIMIT)).concat()
}
