//! The waits that a new member is spared.

use super::*;

#[test]
fn a_learner_is_added_through_the_voter_that_has_just_started_only_if_etcd_needs_that_one() {
    for (size, now, expected) in [(3, 2, "db-2"), (3, 60, "db-0"), (4, 2, "db-0")] {
        let mut fixture = Fixture::new(size);
        fixture.kubelet_says(2, true, json!({"running": {"startedAt": Timestamp::UNIX_EPOCH}}));
        fixture.edit(json!({"replicas": size + 1}));
        let mut member = fixture.created().unwrap();
        let reserved = json!({"type": "Provisioned", "status": "False", "reason": "Reserved", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
        member.status = from_value(json!({"conditions": [reserved]})).unwrap();
        fixture.objects.members.push(member.into());
        fixture.apply();
        fixture.now = now;
        let steps = fixture.plan().steps;
        let is_expected =
            matches!(&steps[..], [Step::Etcd { via, call: Call::AddLearner { .. } }] if via == expected);
        assert!(is_expected, "{steps:?}");
    }
}
