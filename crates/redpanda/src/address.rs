//! Telling which member runs in which Pod.

use std::net::{IpAddr, SocketAddr};

use crate::{Broker, Membership, NodeId};

/// Where a broker's Pod can be found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Location<'a> {
    /// The Pod's full DNS name.
    pub host: &'a str,
    pub ips: &'a [IpAddr],
}

/// Which member a [`Location`] stands for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Match {
    /// No member has the address.
    None,
    /// Of those that have it, this one alone is active and alive.
    Live(NodeId),
    /// All that have it are dead or leaving, or are not known to be alive.
    NotLive(Vec<NodeId>),
    /// Several are active and alive, as a ghost seems for a few seconds beside its successor.
    Ambiguous(Vec<NodeId>),
}

impl Location<'_> {
    /// Whether `address` is one of the Pod's IPs, its name, or its name cut short at a dot. A port, a final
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

    /// The members that have this address, ghosts included.
    pub fn entries<'b>(&self, brokers: &'b [Broker]) -> Vec<&'b Broker> {
        brokers.iter().filter(|broker| self.has(&broker.internal_rpc_address)).collect()
    }

    pub fn find(&self, brokers: &[Broker]) -> Match {
        let entries = self.entries(brokers);
        let is_live = |broker: &&&Broker| broker.membership_status == Membership::Active && broker.is_live();
        let live: Vec<_> = entries.iter().filter(is_live).map(|broker| broker.node_id).collect();
        match live[..] {
            [] if entries.is_empty() => Match::None,
            [] => Match::NotLive(entries.iter().map(|broker| broker.node_id).collect()),
            [id] => Match::Live(id),
            _ => Match::Ambiguous(live),
        }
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

    #[test]
    fn only_a_sole_active_and_live_entry_is_a_match() {
        let entry = |id, membership_status, is_alive| Broker {
            node_id: NodeId(id),
            internal_rpc_address: HOST.into(),
            membership_status,
            is_alive,
            ..Broker::default()
        };
        let find = |brokers: &[Broker]| Location { host: HOST, ips: &[] }.find(brokers);
        let live = |id| entry(id, Membership::Active, Some(true));
        assert_eq!(find(&[]), Match::None);
        assert_eq!(find(&[live(1), live(4)]), Match::Ambiguous(vec![NodeId(1), NodeId(4)]));
        for (membership, is_alive) in [
            (Membership::Active, Some(false)),
            (Membership::Active, None),
            (Membership::Draining, Some(true)),
        ] {
            assert_eq!(find(&[entry(1, membership, is_alive)]), Match::NotLive(vec![NodeId(1)]));
            assert_eq!(find(&[entry(1, membership, is_alive), live(4)]), Match::Live(NodeId(4)));
        }
    }
}
