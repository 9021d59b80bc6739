//! Machines that another controller runs: in each group one leaves at a time, and the last one stays.

use std::str::FromStr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use kube::core::{Selector, SelectorExt};
use quorate_core::metadata::{annotation, is_terminating, label};
use serde::{Deserialize, Deserializer, de::Error};

use super::refusal::{Cause, Result, is_released};
use super::reservation::{self, Reservation, Reservations};

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Pool {
    pub name: String,
    #[serde(default)]
    pub api_group: String,
    pub resource: String,
    #[serde(default, deserialize_with = "selector")]
    pub selector: Selector,
    /// Machines in one namespace with the same value of this label form a group.
    pub group_label: String,
    pub owner: Option<Owner>,
    /// A machine that has one of these, with any value, may always be deleted.
    #[serde(default)]
    pub exempt_annotations: Vec<String>,
}

/// The resource whose object has the group's name.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Owner {
    #[serde(default)]
    pub api_group: String,
    pub resource: String,
    /// Defaults to the machine's version.
    pub version: Option<String>,
}

fn selector<'de, D: Deserializer<'de>>(input: D) -> std::result::Result<Selector, D::Error> {
    LabelSelector::deserialize(input)?.try_into().map_err(D::Error::custom)
}

impl FromStr for Pool {
    type Err = serde_json::Error;

    fn from_str(text: &str) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

impl Pool {
    /// The group that guards a machine, if one of this pool does.
    pub fn group_of<'a>(&self, machine: &'a ObjectMeta) -> Option<&'a str> {
        let is_exempt = self.exempt_annotations.iter().any(|key| annotation(machine, key).is_some());
        let is_guarded =
            self.selector.matches(machine.labels.as_ref()?) && !is_exempt && !is_released(machine);
        label(machine, &self.group_label).filter(|_| is_guarded)
    }
}

/// One group, as it was read.
#[derive(Clone, Debug)]
pub struct Group<'a> {
    pub pool: &'a str,
    pub name: &'a str,
    pub machines: Vec<ObjectMeta>,
    /// Its owner or its namespace is being deleted, or is gone.
    pub is_deleted: bool,
}

/// The reservations to store before `target` may be deleted: for all its groups, or for none.
/// `now` is from before the groups were read.
pub fn decide(
    target: &ObjectMeta,
    groups: &[Group],
    reservations: &Reservations,
    now: Timestamp,
) -> Result<Reservations> {
    let name = target.name.as_deref().unwrap_or_default();
    let mut taken = Reservations::new();
    for group in groups.iter().filter(|group| !group.is_deleted) {
        let (own, others): (Vec<_>, Vec<_>) =
            group.machines.iter().partition(|other| other.uid == target.uid);
        if own.into_iter().all(is_terminating) {
            continue;
        }
        let subject = format!("the {} group {}", group.pool, group.name);
        if let Some(leaving) = others.iter().find(|other| is_terminating(other)) {
            return Err(Cause::Overlap.refuse(format!(
                "{} is still being deleted, and losing {name} with it could cost {subject} its quorum",
                leaving.name.as_deref().unwrap_or_default()
            )));
        }
        if others.is_empty() {
            return Err(Cause::LastMachine
                .refuse(format!("{name} is the last machine of {subject}, whose data would go with it")));
        }
        let key =
            format!("{}/{}/{}", group.pool, target.namespace.as_deref().unwrap_or_default(), group.name);
        let is_gone = |held: &Reservation| others.iter().all(|other| other.uid.as_ref() != Some(&held.uid));
        if let Some(new) = reservation::take(reservations.get(&key), is_gone, target, now)? {
            taken.insert(key, new);
        }
    }
    Ok(taken)
}
