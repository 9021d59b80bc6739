//! Which steps a run takes, and when. The seed alone decides, and a longer run begins like a shorter one.

use std::iter::repeat_n;

use fastrand::Rng;
use xtask::chaos::Flaw;

use super::{
    Action, BadField, Component, ControllerFault, Fault, File, Member, Operation, Schedule, Service, Source,
    Step,
};
use crate::history::Time;

/// A third would leave two cores too busy for status to be on time.
const CLUSTERS: [&str; 2] = ["plain", "secure"];
/// Edits and faults come in rounds, each with one outage at its start and a quiet period at its end.
const ROUND: Time = 60_000;
const QUIET_PERIOD: Time = 12_000;
/// These take too long to be drawn at random, so rounds take them in turn.
const OPERATIONS: [Operation; 5] = [
    Operation::ChangeVersion,
    Operation::RotateCa,
    Operation::ChangeStorageClass,
    Operation::ChangeTls,
    Operation::ChangeVersion,
];
const SOURCES: [Source; 7] = [
    Source::Survivor,
    Source::Snapshot,
    Source::BackupTime,
    Source::Volumes,
    Source::LatestBackup,
    Source::ForcedSnapshot,
    Source::BackupRevision,
];

impl Schedule {
    pub fn random(seed: u64, length: Time) -> Self {
        let brokers = Some(seed).filter(|seed| seed % 4 == 2);
        Self { clusters: &CLUSTERS, steps: steps(seed, length), length, brokers, flaw: None }
    }

    /// The release lacks some operations, so those wait for the upgrade, which comes among the second round's faults.
    pub fn with_upgrade(mut self) -> Self {
        let at = ROUND + 10_000;
        let is_old = |action| !matches!(action, Action::Operate(..) | Action::Recover(..));
        self.steps.retain(|step| step.at >= 2 * ROUND || is_old(step.action));
        let place = self.steps.partition_point(|step| step.at < at);
        self.steps.insert(place, Step { at, action: Action::UpgradeQuorate, lasts: 0 });
        Self { length: self.length.max(2 * ROUND), brokers: None, ..self }
    }

    /// Whether its clusters need a backup, and other releases of etcd.
    pub fn uses_everything(&self) -> bool {
        self.steps.iter().any(|step| matches!(step.action, Action::Operate(..) | Action::Recover(..)))
    }

    pub fn has_upgrade(&self) -> bool {
        self.steps.iter().any(|step| step.action == Action::UpgradeQuorate)
    }

    pub fn with_flaw(flaw: Flaw) -> Self {
        let (action, lasts) = match flaw {
            Flaw::StaleReads => (Action::On("plain", Fault::CutOff(Member::Nth(1))), 8000),
            Flaw::NoRevisionBump => (Action::Recover("plain", Source::ForcedSnapshot), 0),
        };
        let steps = vec![Step { at: 2000, action, lasts }];
        Self { clusters: &CLUSTERS[..1], steps, length: 11_000, brokers: None, flaw: Some(flaw) }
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
        Self { clusters: &CLUSTERS, steps, length: 15_000, brokers: None, flaw: None }
    }
}

/// The steps that begin within `length`, in order.
fn steps(seed: u64, length: Time) -> Vec<Step> {
    let (mut rng, mut steps) = (Rng::with_seed(seed), Vec::new());
    for start in (0..length).step_by(ROUND as usize) {
        let mut cluster = CLUSTERS[rng.usize(..CLUSTERS.len())];
        let outage = if rng.u8(..3) == 0 { Fault::FreezeMajority } else { Fault::Split };
        let mut at = start + rng.i64(1000..=3000);
        steps.push(Step { at, action: Action::On(cluster, outage), lasts: rng.i64(9..=14) * 1000 });
        let round = (start / ROUND + (seed % 64) as Time) as usize;
        let target = CLUSTERS[rng.usize(..CLUSTERS.len())];
        let action = match OPERATIONS[round / 2 % OPERATIONS.len()] {
            _ if round.is_multiple_of(2) => Action::Recover(target, SOURCES[round / 2 % SOURCES.len()]),
            Operation::RotateCa => Action::Operate("secure", Operation::RotateCa),
            Operation::ChangeTls => Action::Operate("plain", Operation::ChangeTls),
            operation => Action::Operate(target, operation),
        };
        at += rng.i64(1000..=3000);
        steps.push(Step { at, action, lasts: 0 });
        let mut has_work = false;
        loop {
            // A step that makes Quorate act is often followed at once by another fault in the same cluster.
            if has_work && rng.u8(..3) != 0 {
                at += rng.i64(100..=3000);
            } else {
                at += rng.i64(1000..=7000);
                cluster = CLUSTERS[rng.usize(..CLUSTERS.len())];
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
    use Fault::{BadEdit, Damage, Decommission, DeleteClaim, Hibernate, Roll, Scale, Wipe};
    matches!(
        fault,
        Scale(_) | Roll(_) | Hibernate | Decommission(_) | BadEdit(_) | Wipe(_) | Damage(..) | DeleteClaim(_)
    )
}

/// A random action, and how many seconds it lasts.
fn draw(rng: &mut Rng, cluster: &'static str) -> (Action, i64) {
    let member = if rng.u8(..3) == 0 { Member::Leader } else { Member::Nth(rng.usize(..5)) };
    let (short, long) = (rng.i64(3..=12), rng.i64(5..=22));
    let replicas = [1, 2, 3, 3, 3, 3, 4, 5, 5][rng.usize(..9)];
    let bad_field = [BadField::Image, BadField::Flag, BadField::Placement][rng.usize(..3)];
    let service = [Service::Client, Service::Headless, Service::Peer(member)][rng.usize(..3)];
    let file = [File::Database, File::Wal][rng.usize(..2)];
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
        (on(Fault::Damage(member, file), 0), 4),
        (on(Fault::FillDisk(member), long), 3),
        ((Action::Operate(cluster, Operation::Fragment), 0), 4),
        ((Action::Operate(cluster, Operation::Snapshot), 0), 3),
        ((Action::Operate("secure", Operation::EditUser(rng.u8(..))), 0), 4),
        ((Action::Operate("secure", Operation::DeleteUser), 0), 1),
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
        assert_eq!(kinds.len(), 34, "{kinds:?}");
        let has_source = |source| {
            steps(1, 3_600_000).iter().any(|it| matches!(it.action, Action::Recover(_, it) if it == source))
        };
        assert!(SOURCES.into_iter().all(has_source));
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
