//! The slots that have no cluster object of ours to be in. They share an annotation on the guard's Lease, so one
//! write takes several, a group that goes leaves nothing behind, and the guard needs no right to write elsewhere.

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, ResourceExt, api::PostParams};
use quorate_core::metadata::annotation;
use serde_json::json;
use tracing::info;

use super::{Guard, has_landed};
use crate::rules::{Refusal, slot::Holds};

const HOLDS: &str = "quorate.io/reservations";

pub struct Ledger {
    lease: Lease,
    pub holds: Holds,
}

impl Guard {
    pub(super) async fn ledger(&self) -> Result<Ledger, Refusal> {
        let lease = self.leases().get_opt(&self.replica.lease_name).await?.unwrap_or_default();
        let holds = annotation(&lease.metadata, HOLDS).and_then(|text| serde_json::from_str(text).ok());
        Ok(Ledger { holds: holds.unwrap_or_default(), lease })
    }

    /// Adds holds, unless the ledger has changed since it was read. Returns whether it did.
    pub(super) async fn record(&self, ledger: Ledger, taken: Holds, now: Timestamp) -> Result<bool, Refusal> {
        let (Ledger { mut lease, mut holds }, name) = (ledger, &self.replica.lease_name);
        holds.retain(|_, hold| !hold.is_forgotten(now));
        holds.extend(taken.clone());
        lease.annotations_mut().insert(HOLDS.into(), json!(holds).to_string());
        let has_landed = has_landed(match lease.metadata.name.replace(name.clone()) {
            Some(_) => self.leases().replace(name, &PostParams::default(), &lease).await,
            None => self.leases().create(&PostParams::default(), &lease).await,
        })?;
        for (group, hold) in taken.iter().filter(|_| has_landed) {
            self.metrics.reservations.inc();
            info!("reserved the slot of {group} for {}", hold.name);
        }
        Ok(has_landed)
    }

    fn leases(&self) -> Api<Lease> {
        Api::namespaced(self.replica.client.clone(), &self.replica.lease_namespace)
    }
}
