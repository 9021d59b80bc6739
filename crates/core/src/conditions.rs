//! Writing and reading conditions.

use derive_more::Display;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use k8s_openapi::jiff::Timestamp;

use crate::Reason;

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
#[non_exhaustive]
pub enum ConditionType {
    Available,
    Progressing,
    Degraded,
    Ready,
    /// Of an `EtcdMember`: its objects exist and its container runs. It says nothing about health.
    Provisioned,
    /// Of an `EtcdCluster`: every connection uses TLS, and its certificates and credentials are valid.
    Secured,
    /// Of an `EtcdCluster`: its database is well within its quota, and its volumes have room.
    SpaceAvailable,
    /// Of an `EtcdCluster`: it keeps its quorum if any one node or zone is lost.
    FaultTolerant,
    /// Of an `EtcdCluster` with `spec.backup`: its backup is as recent as the schedule and the interval say.
    BackedUp,
    /// Of an `EtcdCluster` with `spec.backup.verify`: the last trial restore of its backup succeeded.
    BackupVerified,
    // A `Broker`'s.
    PodScheduled,
    StorageBound,
    BrokerRegistered,
    ConfigSynced,
    Quiesced,
    Stable,
    /// A condition type of your own controller's.
    Custom(&'static str),
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
pub enum Truth {
    True,
    False,
    Unknown,
}

/// A condition before it has a type and a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Verdict {
    pub truth: Truth,
    pub reason: Reason,
    pub message: String,
}

/// Messages quote other programs, whose output can be long.
const MESSAGE_LIMIT: usize = 4096;

impl Verdict {
    pub fn new(truth: Truth, reason: Reason, message: impl Into<String>) -> Self {
        let mut message = message.into();
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self { truth, reason, message }
    }

    /// An Event with this reason and message.
    pub fn notice(&self, warning: bool) -> Notice {
        Notice { warning, reason: self.reason, note: self.message.clone() }
    }

    /// The condition to publish. Its transition time moves only when its status flips.
    pub fn stamp(
        self,
        type_: ConditionType,
        previous: &[Condition],
        generation: Option<i64>,
        now: Timestamp,
    ) -> Condition {
        let status = self.truth.to_string();
        let unflipped = find_condition(previous, type_).filter(|previous| previous.status == status);
        Condition {
            type_: type_.to_string(),
            last_transition_time: unflipped.map_or(Time(now), |same| same.last_transition_time.clone()),
            status,
            reason: self.reason.to_string(),
            message: self.message,
            observed_generation: generation,
        }
    }
}

pub fn find_condition(conditions: &[Condition], type_: ConditionType) -> Option<&Condition> {
    let type_ = type_.to_string();
    conditions.iter().find(|condition| condition.type_ == type_)
}

/// The reason of the condition of this type, if there is one and the reason is Quorate's.
pub fn reason_of(conditions: &[Condition], type_: ConditionType) -> Option<Reason> {
    find_condition(conditions, type_)?.reason()
}

/// The status of the condition of this type. A missing condition is `Unknown`.
pub fn truth_of(conditions: &[Condition], type_: ConditionType) -> Truth {
    find_condition(conditions, type_).map_or(Truth::Unknown, Condition::truth)
}

/// Typed access to a stored condition.
pub trait ConditionExt {
    fn truth(&self) -> Truth;

    /// `None` for a reason that is not Quorate's.
    fn reason(&self) -> Option<Reason>;

    /// Also works for [`Reason::Custom`].
    fn has_reason(&self, reason: Reason) -> bool;

    fn is_true(&self) -> bool {
        self.truth() == Truth::True
    }

    fn is_false(&self) -> bool {
        self.truth() == Truth::False
    }
}

impl ConditionExt for Condition {
    fn truth(&self) -> Truth {
        match &*self.status {
            "True" => Truth::True,
            "False" => Truth::False,
            _ => Truth::Unknown,
        }
    }

    fn reason(&self) -> Option<Reason> {
        Reason::parse(&self.reason)
    }

    fn has_reason(&self, reason: Reason) -> bool {
        self.reason == reason.to_string()
    }
}

/// Whether an `Available` condition says that no member can serve a read, whatever the cause.
pub fn says_no_quorum(available: &Condition) -> bool {
    available.is_false() && available.reason().is_some_and(Reason::is_loss_of_quorum)
}

/// Something to log and to record as an Event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Notice {
    pub warning: bool,
    pub reason: Reason,
    pub note: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_transition_time_moves_only_on_a_flip() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let stamp = |truth, reason, previous: &[Condition], second| {
            Verdict::new(truth, reason, "").stamp(ConditionType::Available, previous, Some(1), at(second))
        };
        let first = [stamp(Truth::True, Reason::QuorumHealthy, &[], 1)];
        assert_eq!(stamp(Truth::True, Reason::QuorumAvailable, &first, 2).last_transition_time.0, at(1));
        assert_eq!(stamp(Truth::False, Reason::QuorumLost, &first, 3).last_transition_time.0, at(3));
    }

    #[test]
    fn long_messages_are_cut_between_characters() {
        let verdict = Verdict::new(Truth::False, Reason::PodFailing, "€".repeat(MESSAGE_LIMIT));
        assert_eq!(verdict.message.len(), MESSAGE_LIMIT - MESSAGE_LIMIT % 3);
    }
}
