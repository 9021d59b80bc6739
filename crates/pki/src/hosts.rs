//! Certificates on the hosts of externally managed members, which get there only when somebody copies them.

use std::{collections::BTreeSet, net::Ipv4Addr};

use quorate_core::named;

use crate::inputs::Inputs;
use crate::role::Role;
use crate::secrets::{self, field};

#[derive(Clone, Debug, Default)]
pub struct Hosts {
    pub peer_secret: String,
    /// It changes with the CAs and with each renewal, but not when another member's address is added.
    pub stamp: String,
    /// The addresses that the certificates are good for.
    pub covered: BTreeSet<Ipv4Addr>,
    /// Every member was started with these certificates. `None` until there are members.
    pub are_current: Option<bool>,
}

impl Hosts {
    pub fn read(inputs: &Inputs) -> Self {
        let cluster = inputs.cluster;
        if !cluster.spec.is_external() {
            return Self::default();
        }
        let mut covered = cluster.host_addresses();
        let describe = |role: Role| {
            let secret = named(inputs.secrets, &role.secret(cluster))?;
            let (identity, bundle) = (secrets::identity(secret)?, secrets::bundle(secret)?);
            covered.retain(|address| identity.leaf().covers(&address.to_string()));
            let issuer = secrets::issuing_ca(&identity, &bundle, inputs.now).map(|ca| ca.fingerprint());
            let (until, trust) = (identity.leaf().validity.until, short_hash(field(secret, "ca.crt")?));
            Some(format!("{trust} {} {until}", issuer.unwrap_or_default()))
        };
        let stamp =
            short_hash([Role::Peer, Role::Server].map(describe).map(Option::unwrap_or_default).join(" "));
        let is_current = |address: &Ipv4Addr| {
            (inputs.command_line)(*address).is_some_and(|args| args.iter().any(|arg| arg.contains(&stamp)))
        };
        let has_formed = cluster.status.as_ref().is_some_and(|status| status.cluster_id.is_some());
        let are_current = has_formed.then(|| cluster.host_addresses().iter().all(is_current));
        Self { peer_secret: Role::Peer.secret(cluster), stamp, covered, are_current }
    }
}

pub fn short_hash(bytes: impl AsRef<[u8]>) -> String {
    let digest = ring::digest::digest(&ring::digest::SHA256, bytes.as_ref());
    digest.as_ref().iter().take(5).map(|byte| format!("{byte:02x}")).collect()
}
