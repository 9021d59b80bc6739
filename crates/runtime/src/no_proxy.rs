//! `NO_PROXY`, as kubectl reads it.
//!
//! kube's own parser misses subdomains, ports and loopback addresses, and fails on a stray comma.

use std::net::IpAddr;

use axum::http::Uri;

/// Whether kubectl would connect to `server` directly although `HTTPS_PROXY` is set.
pub fn is_exempt(server: &Uri, no_proxy: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let (address, port) = (host.parse::<IpAddr>().ok(), server.port_u16().unwrap_or(443));
    let covers = |entry: &str| {
        if let Some((network, length)) = entry.split_once('/') {
            return is_within(address, network, length).unwrap_or(false);
        }
        let name = entry.strip_suffix(&format!(":{port}")).filter(|_| entry.parse::<IpAddr>().is_err());
        let name = name.unwrap_or(entry).trim_matches(['[', ']']);
        match (address, name.strip_prefix("*.").or(name.strip_prefix('.'))) {
            _ if entry == "*" => true,
            (Some(address), _) => name.parse() == Ok(address),
            (None, Some(domain)) => host.ends_with(&format!(".{domain}")),
            (None, None) => !name.is_empty() && (host == name || host.ends_with(&format!(".{name}"))),
        }
    };
    host == "localhost"
        || address.is_some_and(|it| it.to_canonical().is_loopback())
        || no_proxy.to_lowercase().split(',').map(str::trim).any(covers)
}

fn is_within(address: Option<IpAddr>, network: &str, length: &str) -> Option<bool> {
    let shared = match (address?, network.parse().ok()?) {
        (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
        _ => return None,
    };
    Some(shared >= length.parse::<u32>().ok()?)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        for (host, exempting, other) in [
            (
                "api.example.com",
                "* example.com .example.com *.example.com a,API.example.com:443",
                "ample.com , api.example.com:80",
            ),
            ("example.com:6443", "example.com example.com:6443", ".example.com example.com:443"),
            ("192.0.2.7:6443", "192.0.2.7 192.0.2.0/29 0.0.0.0/0", "2.7 192.0.2.0/30 ::/0 192.0.2.7/x"),
            ("[2001:db8::1]:6443", "2001:db8::1 [2001:db8::1]:6443 2001:db8::/32", "2001:db9::/32"),
            ("127.0.0.1:6443", ", other", ""),
        ] {
            let is_exempt = |list| super::is_exempt(&format!("https://{host}").parse().unwrap(), list);
            exempting.split_whitespace().for_each(|list| assert!(is_exempt(list), "{host} {list}"));
            other.split_whitespace().for_each(|list| assert!(!is_exempt(list), "{host} {list}"));
        }
    }
}
