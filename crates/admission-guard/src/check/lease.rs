//! Reservations for groups that have no cluster object. They share one annotation on the guard's Lease. So one
//! write can reserve several, a deleted group leaves nothing behind, and the guard needs no other write access.

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, ResourceExt, api::PostParams};
use quorate_core::metadata::annotation;
use serde_json::json;
use tracing::info;

use super::client::{Client, was_stored};
use crate::rules::{refusal::Result, reservation::Reservations};

const ANNOTATION: &str = "quorate.io/reservations";

pub struct ReservationLease {
    lease: Lease,
    pub reservations: Reservations,
}

impl ReservationLease {
    pub async fn read(client: &Client) -> Result<Self> {
        let lease = api(client).get_opt(&client.replica.lease_name).await?.unwrap_or_default();
        let stored = annotation(&lease.metadata, ANNOTATION).and_then(|text| serde_json::from_str(text).ok());
        Ok(Self { reservations: stored.unwrap_or_default(), lease })
    }

    /// Returns false if the Lease has changed since it was read.
    pub async fn add(self, client: &Client, new: Reservations, now: Timestamp) -> Result<bool> {
        let (Self { mut lease, mut reservations }, name) = (self, &client.replica.lease_name);
        reservations.retain(|_, reservation| !reservation.can_be_dropped(now));
        reservations.extend(new.clone());
        lease.annotations_mut().insert(ANNOTATION.into(), json!(reservations).to_string());
        let was_stored = was_stored(match lease.metadata.name.replace(name.clone()) {
            Some(_) => api(client).replace(name, &PostParams::default(), &lease).await,
            None => api(client).create(&PostParams::default(), &lease).await,
        })?;
        for (group, reservation) in new.iter().filter(|_| was_stored) {
            client.metrics.reservations.inc();
            info!("reserved the slot of {group} for {}", reservation.name);
        }
        Ok(was_stored)
    }
}

fn api(client: &Client) -> Api<Lease> {
    client.namespaced(&client.replica.lease_namespace)
}
