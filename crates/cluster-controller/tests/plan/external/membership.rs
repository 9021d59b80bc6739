//! Changes to the list of addresses.

use super::{fixture::learner, *};

#[test]
fn live_members_are_replaced_one_at_a_time_each_after_its_successor_votes() {
    let mut it = three();
    it.list(&[3, 4, 5]).settle();
    assert_eq!((it.join(4), it.join(5), it.behind()), (join("existing", 4), None, 0));
    it.says("Progressing", "Next, on 10.0.0.4");
    it.place(4);
    it.settle().place(5);
    assert_eq!(it.settle().shows("Ready"), "True/QuorumHealthy");
    assert_eq!(it.calls, ["add 4", "promote 4", "remove 2", "add 5", "promote 5", "elect 3", "remove 1"]);
    assert_eq!(it.join(1), None);
}

#[test]
fn a_dead_member_goes_before_its_successor_comes() {
    let mut it = three();
    it.running.remove(&3);
    assert!(it.settle().calls.is_empty(), "it is still listed");
    assert_eq!(it.list(&[1, 2, 4]).settle().calls, ["remove 3", "add 4"]);
}

#[test]
fn a_dead_member_that_comes_back_in_time_goes_after_its_successor_votes() {
    let mut it = three();
    let command_line = it.running.remove(&3).unwrap();
    it.settle().list(&[1, 2, 4]);
    while it.cluster.status.as_ref().unwrap().disruption.is_none() {
        let steps = it.report();
        assert!(!steps.is_empty(), "it is never chosen");
        steps.into_iter().for_each(|step| it.execute(step));
    }
    it.running.insert(3, command_line);
    it.settle().place(4);
    assert_eq!(it.settle().calls, ["add 4", "promote 4", "remove 3"]);
}

#[test]
fn a_member_that_was_never_asked_is_not_taken_for_dead() {
    let mut it = three();
    it.list(&[1, 2, 4]).cluster.status.as_mut().unwrap().members.clear();
    assert!(!it.plan().steps.iter().any(|step| matches!(step, Step::SaveStatus(_))));
}

#[test]
fn a_learner_is_promoted_only_once_it_is_sealed_and_answers() {
    let mut it = three();
    it.list(&[1, 2, 3, 4]).settle().place(4);
    assert!(matches!(*it.report(), [Step::ConfigMap(_)]));
    it.running.remove(&4);
    assert_eq!((it.settle().join(4), &*it.calls), (sealed(), &["add 4".to_owned()][..]));
    it.says("Progressing", "must answer to be promoted");
}

#[test]
fn a_learner_is_added_only_once_the_certificates_name_it() {
    let mut it = three();
    it.objects.secrets.retain(|secret| secret.name_any() != names::peer_ca_secret("db"));
    assert!(it.list(&[1, 2, 3, 4]).settle().calls.is_empty());
    it.says("Progressing", "waiting for the certificates");
}

#[test]
fn a_dropped_learner_is_removed_even_if_no_report_had_it() {
    let mut it = three();
    it.member_list.push(learner(4));
    assert_eq!(it.settle().calls, ["remove 4"]);
}

#[test]
fn a_voter_that_is_not_ours_is_left_alone() {
    let mut it = three();
    it.member_list.push(quorate_etcd::Peer {
        name: "theirs".into(),
        learner: false,
        started: true,
        ..learner(4)
    });
    assert!(it.settle().calls.is_empty());
    assert_eq!(it.shows("Degraded"), "True/UnknownMember");
}

#[test]
fn no_address_is_added_where_another_cluster_answers() {
    let (mut it, mut unknown) = (three(), three().probe(1));
    unknown.status.as_mut().unwrap().cluster = ClusterId(0xd);
    it.probe_overrides.insert(4, unknown);
    assert!(it.list(&[1, 2, 4]).settle().calls.is_empty());
    it.says("Progressing", "of the cluster d");
}

#[test]
fn a_removal_that_would_cost_the_quorum_waits_and_an_edit_is_a_way_out() {
    for (edit, calls) in [(THREE, &[][..]), (&[1], &["remove 3", "remove 2"])] {
        let mut it = three();
        it.running.remove(&3);
        assert!(it.list(&[1, 3]).settle().calls.is_empty());
        it.says("Progressing", "would leave 1 serving voters of the 2 needed");
        assert_eq!(it.list(edit).settle().calls, calls);
        assert_eq!(it.cluster.status.unwrap().disruption, None);
    }
}

#[test]
fn without_a_quorum_a_change_waits_and_says_so() {
    for (edit, expected) in [(&[1][..], "True/ScalingDown"), (&[1, 2, 3, 4], "True/ScalingUp")] {
        let mut it = three();
        it.running.retain(|host, _| *host == 1);
        assert!(it.list(edit).settle().calls.is_empty());
        assert_eq!((&*it.shows("Progressing"), &*it.shows("Available")), (expected, "False/QuorumLost"));
    }
}

#[test]
fn every_change_waits_for_fresh_probes() {
    let mut it = three();
    it.list(&[1, 2, 4]);
    for _ in 0..20 {
        it.freshness = Freshness::Recent;
        assert!(!it.report().iter().any(|step| matches!(step, Step::Etcd { .. })));
        it.freshness = Freshness::Fresh;
        it.report().into_iter().for_each(|step| it.execute(step));
        if it.join(4).is_some() {
            it.place(4);
        }
    }
    assert_eq!(it.calls, ["add 4", "promote 4", "remove 3"]);
}

#[test]
fn a_snapshot_that_is_restored_on_a_new_host_counts_once_its_id_is_given() {
    let mut it = three();
    it.running.clear();
    assert_eq!(it.list(&[1, 4]).settle().join(4), None);
    assert_eq!(it.list(&[4]).settle().join(4), sealed());

    let mut restored = Fixture::formed(&[4], json!({})).probe(4);
    restored.status.as_mut().unwrap().cluster = ClusterId(0xd);
    it.probe_overrides.insert(4, restored);
    assert_eq!(it.settle().shows("Progressing"), "False/ForeignMember");
    let map = std::sync::Arc::make_mut(&mut it.objects.config_maps[0]);
    map.annotations_mut().insert("quorate.io/cluster-id".into(), "d".into());
    assert_eq!(it.settle().shows("Available"), "True/QuorumHealthy");
    assert_eq!((it.join(1), it.join(4)), (None, sealed()));
}
