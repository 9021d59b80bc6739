//! One deletion at a time. Admission comes before the deletion, and never learns whether that happened, so
//! whoever passes holds a slot until the outcome must be there for all to see.

use std::collections::BTreeMap;

use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::{SignedDuration, Timestamp},
};
use serde::{Deserialize, Serialize};

use super::{Cause, Refusal};

pub const LIFETIME: SignedDuration = SignedDuration::from_secs(20);
/// A request that passes may yet wait for other webhooks, so it needs this much of the hold to be left.
const MARGIN: SignedDuration = SignedDuration::from_secs(10);
/// After a hold that was not used, others get the first chance.
const PAUSE: SignedDuration = SignedDuration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub name: String,
    pub uid: String,
    pub expires: Timestamp,
}

/// The slots of groups that have no cluster object of ours to keep one in.
pub type Holds = BTreeMap<String, Hold>;

impl Hold {
    pub fn is_forgotten(&self, now: Timestamp) -> bool {
        now.duration_since(self.expires) >= PAUSE
    }
}

/// The hold to store before `target` may go, or none if it has one. `is_spent` says whether the outcome of
/// another's hold can be seen already.
///
/// A hold is never extended. If it were, a drain that a budget refuses every 5 s would keep it for ever.
pub fn take(
    held: Option<&Hold>,
    is_spent: impl FnOnce(&Hold) -> bool,
    target: &ObjectMeta,
    now: Timestamp,
) -> Result<Option<Hold>, Refusal> {
    let (name, uid) = (target.name.clone().unwrap_or_default(), target.uid.clone().unwrap_or_default());
    if let Some(held) = held.filter(|held| !held.is_forgotten(now)) {
        let left = held.expires.duration_since(now);
        if held.uid == uid && left >= MARGIN {
            return Ok(None);
        }
        if held.uid == uid {
            return Err(Cause::Reserved.refuse(format!(
                "An earlier deletion of {name} was admitted but did not happen, and its reservation could now \
                 end before this one does and let a second through. Try again in {} s",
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
    Ok(Some(Hold { name, uid, expires: now.checked_add(LIFETIME).unwrap_or(Timestamp::MAX) }))
}
