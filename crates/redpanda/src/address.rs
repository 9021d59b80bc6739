//! Matches a member's advertised address to a Pod.

use std::net::{IpAddr, SocketAddr};

/// Where a broker's Pod can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The Pod's full DNS name.
    pub host: &'a str,
    pub ips: &'a [IpAddr],
}

impl Location<'_> {
    /// Whether `address` is one of the Pod's IPs, its name, or the first labels of its name. A port, a final
    /// dot and letter case make no difference.
    pub fn has(&self, address: &str) -> bool {
        let ip = address.parse::<SocketAddr>().map(|socket| socket.ip());
        if let Ok(ip) = ip.or_else(|_| address.trim_start_matches('[').trim_end_matches(']').parse()) {
            return self.ips.contains(&ip);
        }
        let name = address.split_once(':').map_or(address, |(name, _port)| name).trim_end_matches('.');
        let mut own = self.host.trim_end_matches('.').split('.');
        !name.is_empty()
            && name.split('.').all(|label| own.next().is_some_and(|own| own.eq_ignore_ascii_case(label)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOST: &str = "rp-1.rp.prod.svc.cluster.local.";

    #[test]
    fn a_pod_has_its_own_addresses_however_they_are_spelled() {
        let ips = ["10.0.0.7".parse().unwrap(), "fd00::7".parse().unwrap()];
        let pod = Location { host: HOST, ips: &ips };
        let names = [HOST, "RP-1.rp.prod.svc.cluster.local", "rp-1.rp.prod.svc.cluster.local.:33145", "rp-1"];
        let ips = ["10.0.0.7", "10.0.0.7:33145", "fd00:0::7", "[fd00::7]", "[fd00::7]:33145"];
        for own in names.into_iter().chain(ips) {
            assert!(pod.has(own), "{own}");
        }
        for other in ["", ":33145", "rp", "rp-10", "rp-1.rp.test.svc.cluster.local.", "10.0.0.70"] {
            assert!(!pod.has(other), "{other}");
        }
    }
}
