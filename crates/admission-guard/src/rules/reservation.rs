//! One deletion at a time. Admission happens before a deletion, and never learns its outcome. So an admitted
//! deletion reserves the slot until its outcome must be visible.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::api::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::refusal::{Cause, Result};

pub const LIFETIME: SignedDuration = SignedDuration::from_secs(20);
/// An admitted request may still wait for other webhooks, so this much of its reservation must be left.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// After an unused reservation, other objects get the first chance for this long.
const PAUSE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reservation {
    pub name: String,
    pub uid: String,
    pub expires: Timestamp,
}

/// By group, for groups that have no cluster object to store one in.
pub type Reservations = BTreeMap<String, Reservation>;

impl Reservation {
    pub fn can_be_dropped(&self, now: Timestamp) -> bool {
        now.duration_since(self.expires) >= PAUSE
    }
}

/// The reservation to store before `target` may be deleted, or `None` if it has one. `is_spent` says whether
/// the outcome of another object's deletion is already visible.
///
/// A reservation is never extended. Otherwise a drain that a budget refuses every 5 s would keep it for ever.
pub fn take(
    held: Option<&Reservation>,
    is_spent: impl FnOnce(&Reservation) -> bool,
    target: &ObjectMeta,
    now: Timestamp,
) -> Result<Option<Reservation>> {
    let (name, uid) = (target.name.clone().unwrap_or_default(), target.uid.clone().unwrap_or_default());
    if let Some(held) = held.filter(|held| !held.can_be_dropped(now)) {
        let left = held.expires.duration_since(now);
        if held.uid == uid && left >= MARGIN {
            return Ok(None);
        }
        if held.uid == uid {
            return Err(Cause::Reserved.refuse(format!(
                "An earlier deletion of {name} was admitted but did not happen. Its reservation could \
                 expire during this deletion, and let a second one through. Try again in {} s",
                (left + PAUSE).as_secs() + 1
            )));
        }
        if left.is_positive() && !is_spent(held) {
            return Err(Cause::Reserved.refuse(format!(
                "The deletion of {} has just been admitted, and losing {name} with it could cost the quorum. \
                 Try again in {} s",
                held.name,
                left.as_secs() + 1
            )));
        }
    }
    Ok(Some(Reservation { name, uid, expires: now.checked_add(LIFETIME).unwrap_or(Timestamp::MAX) }))
}
