use quorate_core::{Truth, Verdict};
use quorate_etcd::Digest;

use super::*;
use crate::world::Attempt;

const MIB: i64 = 1 << 20;

impl Fixture {
    fn holding(&mut self, size: i64, in_use: i64, alarms: &[Alarm]) {
        for status in self.survey.probes.values_mut().filter_map(|probe| probe.status.as_mut()) {
            (status.store.size, status.store.in_use, status.alarms) =
                (size * MIB, in_use * MIB, alarms.into());
        }
    }

    fn calls(&self) -> Vec<(String, Call)> {
        let call = |step| match step {
            Step::Etcd { via, call } => Some((via, call)),
            _ => None,
        };
        self.plan().steps.into_iter().filter_map(call).collect()
    }

    fn defragmented(&mut self, ids: &[u64], error: Option<&str>) {
        let chores = &mut self.survey.chores;
        let attempt =
            Attempt { at: Timestamp::UNIX_EPOCH, compacted: chores.compacted, error: error.map(Into::into) };
        chores.defragmented.extend(ids.iter().map(|id| (MemberId(*id), attempt.clone())));
    }

    fn hashes(&mut self, hashes: &[u32]) {
        let digests = hashes.iter().map(|hash| Digest { revision: 0, hash: *hash });
        self.survey.chores.digests = (1..).map(MemberId).zip(digests).collect();
    }

    fn chosen(&self) -> Option<String> {
        self.choice().map(|(member, ..)| member)
    }

    fn give_slot(&mut self, member: &str) {
        let slot = quorate_core::Disruption::new(member, DisruptionKind::Defragment, None);
        self.cluster.status.as_mut().unwrap().disruption = Some(slot);
    }
}

#[test]
fn defragmenting_is_a_disruption_like_any_other() {
    let mut fixture = Fixture::new(3);
    for (size, in_use, is_due) in [(150, 60, false), (1000, 800, false), (300, 100, true), (1700, 1400, true)]
    {
        fixture.holding(size, in_use, &[]);
        assert_eq!(fixture.chosen().as_deref(), is_due.then_some("db-1"), "{size} {in_use}");
    }
    fixture.defragmented(&[2], None);
    fixture.defragmented(&[3], Some("no space left on device"));
    assert_eq!(fixture.chosen().unwrap(), "db-0");
    fixture.now = 100;
    fixture.defragmented(&[2], Some("no space left on device"));
    assert_eq!(fixture.chosen().unwrap(), "db-0", "one that failed is left alone for longer");

    fixture.give_slot("db-0");
    assert_eq!(fixture.calls(), [("db-0".into(), Call::MoveLeader(MemberId(2)))]);
    fixture.survey.chores.defragmented.clear();
    fixture.give_slot("db-1");
    assert_eq!(fixture.calls(), [("db-1".into(), Call::Defragment(MemberId(2)))]);

    *fixture.probe("db-2") = Probe::default();
    let frees = |step: &Step| matches!(step, Step::Record(status) if status.disruption.is_none());
    assert!(fixture.calls().is_empty() && fixture.plan().steps.iter().any(frees));
    fixture.cluster.status.as_mut().unwrap().disruption = None;
    assert_eq!(fixture.chosen(), None);
}

#[test]
fn a_lone_member_that_is_defragmenting_has_not_lost_its_quorum() {
    let mut fixture = Fixture::new(1);
    fixture.give_slot("db-0");
    *fixture.probe("db-0") = Probe { contact: Contact::Stalled, ..Probe::default() };
    assert_eq!(fixture.publish("Available"), "False/Defragmenting");
}

#[test]
fn the_alarm_is_disarmed_only_once_every_member_has_room() {
    let mut fixture = Fixture::new(3);
    fixture.holding(2048, 2048, &[Alarm::NoSpace]);
    assert_eq!(fixture.calls(), [("db-0".into(), Call::Compact(0))]);
    fixture.survey.chores.compacted = Some(0);
    assert_eq!(fixture.chosen().unwrap(), "db-1");
    fixture.defragmented(&[1, 2, 3], None);
    fixture.probe("db-0").status.as_mut().unwrap().store.size = MIB;
    fixture.now = 1000;
    assert_eq!((fixture.plan().steps, fixture.publish("Available")), (vec![], "False/NoSpace".into()));

    fixture.holding(1800, 1800, &[Alarm::NoSpace]);
    assert_eq!(fixture.calls(), [("db-0".into(), Call::Disarm(Alarm::NoSpace))]);
    fixture.cluster.spec.maintenance = from_value(json!({"recoverSpace": false})).unwrap();
    assert_eq!(fixture.calls(), []);
}

#[test]
fn the_default_quota_follows_grown_volumes_once_the_room_is_needed() {
    let raised = |volumes, used| {
        let mut fixture = Fixture::new(3).with_claims(volumes);
        fixture.cluster.spec.storage = from_value(json!({"size": "100Gi"})).unwrap();
        fixture.holding(used, used, &[]);
        fixture.publish("SpaceAvailable");
        fixture.plan().steps.into_iter().find_map(|step| match step {
            Step::Record(status) => status.defaults?.quota_backend_bytes,
            _ => None,
        })
    };
    assert_eq!(raised("8Gi", 1000), None);
    assert_eq!(raised("1Gi", 1700), None);
    assert_eq!(raised("8Gi", 1700), Some(3072 * MIB));
    assert_eq!(raised("100Gi", 1700), Some(8192 * MIB));
}

#[test]
fn a_cluster_is_settled_only_while_all_serve_and_nothing_waits_on_the_clock() {
    let is_settled_after = |change: fn(&mut Fixture)| {
        let mut fixture = Fixture::new(3);
        change(&mut fixture);
        fixture.plan().is_settled
    };
    assert!(is_settled_after(|_| {}));
    assert!(!is_settled_after(|it| *it.probe("db-1") = Probe::default()));
    assert!(!is_settled_after(|it| it.cluster.spec.replicas = 5));
    assert!(!is_settled_after(
        |it| it.security.remark = Some(Verdict::new(Truth::True, Reason::Updating, ""))
    ));
    assert!(!is_settled_after(|it| it.defragmented(&[1], None)));
    assert!(is_settled_after(|it| {
        it.defragmented(&[1], None);
        it.now = 600;
    }));
}

#[test]
fn traffic_alone_rewrites_no_status() {
    let mut fixture = Fixture::new(3);
    fixture.holding(500, 500, &[]);
    assert_eq!(fixture.publish("SpaceAvailable"), "True/WithinQuota");
    fixture.holding(510, 490, &[]);
    assert_eq!(Some(fixture.plan().status), fixture.cluster.status);
    fixture.holding(1700, 1700, &[]);
    assert_eq!(fixture.publish("SpaceAvailable"), "False/QuotaNearlyFull");
    assert_eq!(fixture.publish("Ready"), "True/QuorumHealthy");
}

#[test]
fn hashes_decide_who_is_corrupt_and_nobody_joins_meanwhile() {
    let mut fixture = Fixture::new(3);
    fixture.holding(1, 1, &[Alarm::Corrupt]);
    fixture.probe("db-0").status.as_mut().unwrap().accused = vec![MemberId(2)];
    assert_eq!((fixture.calls().len(), fixture.chosen()), (3, None));
    fixture.hashes(&[7, 7, 7]);
    assert_eq!(fixture.choice(), Some(("db-1".into(), DisruptionKind::Replace, Some(Intent::Retire))));
    fixture.hashes(&[6, 7, 7]);
    assert_eq!(fixture.chosen().unwrap(), "db-0");

    fixture.hashes(&[5, 6, 7]);
    fixture.cluster.spec.replicas = 5;
    assert_eq!((fixture.plan().steps, fixture.publish("Progressing")), (vec![], "False/Corrupt".into()));
}
