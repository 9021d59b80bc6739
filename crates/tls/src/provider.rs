//! The cryptography behind rustls.

use std::sync::Arc;

use rustls::{NamedGroup, crypto::CryptoProvider};

pub(crate) fn provider() -> Arc<CryptoProvider> {
    #[expect(deprecated, reason = "ring lacks post-quantum key exchange, but builds without CMake")]
    let mut provider = rustls::crypto::ring::default_provider();
    // P-384 comes first by default, and takes several times as long as the rest of a handshake.
    provider.kx_groups.sort_by_key(|group| group.name() == NamedGroup::secp384r1);
    Arc::new(provider)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slow_key_exchange_is_offered_last() {
        let groups: Vec<_> = provider().kx_groups.iter().map(|group| group.name()).collect();
        assert_eq!(groups, [NamedGroup::X25519, NamedGroup::secp256r1, NamedGroup::secp384r1]);
    }
}
