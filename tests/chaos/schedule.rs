//! Which steps a run takes, and when. The seed alone decides, and a longer run begins like a shorter one.

use std::{fmt, iter::repeat_n};

use fastrand::Rng;

use crate::history::Time;

/// Every run has the first two.
const CLUSTERS: [&str; 3] = ["plain", "secure", "older"];
/// Edits and faults come in rounds, each with one outage at its start and a quiet period at its end.
const ROUND: Time = 60_000;
const QUIET_PERIOD: Time = 12_000;

pub struct Schedule {
    pub clusters: &'static [&'static str],
    /// In order of time.
    pub steps: Vec<Step>,
    pub length: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Step {
    pub at: Time,
    pub action: Action,
    /// How long until it is undone, for actions that can be undone.
    pub lasts: Time,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    On(&'static str, Fault),
    Controller(Component, ControllerFault),
    /// This many nodes, beginning with that one.
    PowerCut {
        count: usize,
        first: usize,
    },
    RestartApiServer,
}

/// An edit or a fault that affects one cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Scale(u8),
    Roll(u32),
    Hibernate,
    Pause,
    Decommission(Member),
    BadEdit(BadField),
    /// No member reaches any other.
    Split,
    CutOff(Member),
    /// Between this member and the next.
    CutLink(Member),
    /// Also from clients and the controller.
    Isolate(Member),
    /// Between the cluster controller and every member.
    CutController,
    FreezeMajority,
    Kill(Member),
    Wipe(Member),
    DeletePod(Member),
    DeleteMember(Member),
    DeleteClaim(Member),
    DeleteService(Service),
}

/// A member, chosen among those that exist when the step runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Member {
    Leader,
    Nth(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BadField {
    Image,
    Flag,
    Placement,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Service {
    Client,
    Headless,
    Peer(Member),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Component {
    Cluster,
    Member,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ControllerFault {
    Kill,
    Freeze,
    Isolate,
}

impl Action {
    /// Its name in the totals.
    pub fn kind(self) -> String {
        match self {
            Self::On(_, fault) => {
                format!("{fault:?}").chars().take_while(char::is_ascii_alphabetic).collect()
            }
            Self::Controller(_, kind) => format!("{kind:?}Controller"),
            Self::PowerCut { .. } => "PowerCut".into(),
            Self::RestartApiServer => "RestartApiServer".into(),
        }
    }

    pub fn cluster(self) -> Option<&'static str> {
        if let Self::On(cluster, _) = self { Some(cluster) } else { None }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.action {
            Action::On(cluster, fault) => write!(f, "{cluster}: {fault:?}")?,
            action => write!(f, "{action:?}")?,
        }
        if self.lasts > 0 { write!(f, " for {} s", self.lasts / 1000) } else { Ok(()) }
    }
}

impl Schedule {
    pub fn random(seed: u64, length: Time) -> Self {
        Self { clusters: clusters(seed), steps: steps(seed, length), length }
    }

    /// Splits one cluster and deletes one of its EtcdMembers, while the other rolls. It is written out, because a
    /// random schedule this short may prove nothing, and a new version of fastrand may change what a seed means.
    pub fn smoke_test() -> Self {
        let step = |at, cluster, fault, lasts| Step { at, action: Action::On(cluster, fault), lasts };
        let steps = vec![
            step(2700, "secure", Fault::Split, 13_000),
            step(4800, "secure", Fault::DeleteMember(Member::Nth(3)), 0),
            step(6100, "plain", Fault::Roll(286), 0),
            step(6950, "plain", Fault::Roll(255), 0),
            step(13_050, "secure", Fault::DeleteClaim(Member::Nth(4)), 0),
        ];
        Self { clusters: &CLUSTERS[..2], steps, length: 15_000 }
    }
}

fn clusters(seed: u64) -> &'static [&'static str] {
    if seed.is_multiple_of(2) { &CLUSTERS[..2] } else { &CLUSTERS }
}

/// The steps that begin within `length`, in order.
fn steps(seed: u64, length: Time) -> Vec<Step> {
    let (mut rng, clusters, mut steps) = (Rng::with_seed(seed), clusters(seed), Vec::new());
    for start in (0..length).step_by(ROUND as usize) {
        let mut cluster = clusters[rng.usize(..clusters.len())];
        let outage = if rng.u8(..3) == 0 { Fault::FreezeMajority } else { Fault::Split };
        let mut at = start + rng.i64(1000..=3000);
        steps.push(Step { at, action: Action::On(cluster, outage), lasts: rng.i64(9..=14) * 1000 });
        let mut has_work = false;
        loop {
            // A step that makes Quorate act is often followed at once by another fault in the same cluster.
            if has_work && rng.u8(..3) != 0 {
                at += rng.i64(100..=3000);
            } else {
                at += rng.i64(1000..=7000);
                cluster = clusters[rng.usize(..clusters.len())];
            }
            if at >= start + ROUND - QUIET_PERIOD {
                break;
            }
            let (action, seconds) = draw(&mut rng, cluster);
            has_work = matches!(action, Action::On(_, fault) if makes_quorate_act(fault));
            steps.push(Step { at, action, lasts: seconds * 1000 });
        }
    }
    steps.retain(|step| step.at < length);
    steps
}

fn makes_quorate_act(fault: Fault) -> bool {
    use Fault::{BadEdit, Decommission, DeleteClaim, Hibernate, Roll, Scale, Wipe};
    matches!(fault, Scale(_) | Roll(_) | Hibernate | Decommission(_) | BadEdit(_) | Wipe(_) | DeleteClaim(_))
}

/// A random action, and how many seconds it lasts.
fn draw(rng: &mut Rng, cluster: &'static str) -> (Action, i64) {
    let member = if rng.u8(..3) == 0 { Member::Leader } else { Member::Nth(rng.usize(..5)) };
    let (short, long) = (rng.i64(3..=12), rng.i64(5..=22));
    let replicas = [1, 2, 3, 3, 3, 3, 4, 5, 5][rng.usize(..9)];
    let bad_field = [BadField::Image, BadField::Flag, BadField::Placement][rng.usize(..3)];
    let service = [Service::Client, Service::Headless, Service::Peer(member)][rng.usize(..3)];
    let component = [Component::Cluster, Component::Member][rng.usize(..2)];
    let power_cut = Action::PowerCut { count: [1, 1, 1, 2, 3][rng.usize(..5)], first: rng.usize(..3) };
    // Sometimes long enough for Kubernetes to mark the node NotReady.
    let power_off_seconds = if rng.u8(..8) == 0 { 60 } else { long };
    let on = |fault, seconds| (Action::On(cluster, fault), seconds);
    let choices = [
        (on(Fault::Scale(replicas), 0), 12),
        // Low, so that members who join or fall behind need a snapshot.
        (on(Fault::Roll(rng.u32(100..=2000)), 0), 9),
        (on(Fault::Hibernate, short), 3),
        (on(Fault::Pause, short), 3),
        (on(Fault::Decommission(member), 0), 6),
        (on(Fault::BadEdit(bad_field), long), 5),
        (on(Fault::CutOff(member), long), 4),
        (on(Fault::CutLink(member), long), 4),
        (on(Fault::Isolate(member), short), 3),
        (on(Fault::CutController, short), 2),
        (on(Fault::Split, short), 2),
        (on(Fault::Kill(member), 0), 3),
        (on(Fault::Wipe(member), 0), 7),
        (on(Fault::DeletePod(member), 0), 5),
        (on(Fault::DeleteMember(member), 0), 5),
        (on(Fault::DeleteClaim(member), 0), 5),
        (on(Fault::DeleteService(service), 0), 4),
        ((Action::Controller(component, ControllerFault::Kill), 0), 7),
        ((Action::Controller(component, ControllerFault::Freeze), long), 2),
        ((Action::Controller(component, ControllerFault::Isolate), long), 2),
        ((power_cut, power_off_seconds), 4),
        ((Action::RestartApiServer, if rng.u8(..2) == 0 { 0 } else { long }), 3),
    ];
    let weighted: Vec<_> =
        choices.into_iter().flat_map(|(choice, weight)| repeat_n(choice, weight)).collect();
    weighted[rng.usize(..weighted.len())]
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn a_longer_run_of_a_seed_begins_as_the_shorter_one() {
        let (short, long) = (steps(7, 100_000), steps(7, 600_000));
        assert!(short.len() > 10 && long.starts_with(&short));
        assert!(long.is_sorted_by_key(|step| step.at));
        assert_ne!(steps(9, 100_000), short);
    }

    #[test]
    fn an_hour_has_every_kind_and_every_run_begins_with_an_outage() {
        let kinds: BTreeSet<_> = steps(1, 3_600_000).iter().map(|step| step.action.kind()).collect();
        assert_eq!(kinds.len(), 23, "{kinds:?}");
        assert!(kinds.contains("Roll"), "an invariant check looks for this name");
        for seed in 0..100 {
            let first = &steps(seed, 15_000)[0];
            assert!(
                matches!(first.action, Action::On(_, Fault::Split | Fault::FreezeMajority))
                    && first.lasts > 8000
            );
        }
    }
}
