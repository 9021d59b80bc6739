//! Whose etcd answers on a host, which decides who is given root's credentials.

use super::*;

/// An etcd with authentication on, asked anonymously.
fn locked(id: Option<MemberId>) -> Probe {
    Probe { contact: Contact::Reads(Read::Denied), metrics_id: id, ..Probe::default() }
}

fn is_expected(it: &Fixture, probe: &Probe) -> bool {
    quorate_cluster_controller::observations::ExpectedIds::of_hosts(&it.cluster, &it.objects)
        .unwrap()
        .matches(probe)
}

#[test]
fn whatever_answers_at_a_new_address_is_foreign_and_not_added() {
    for id in [Some(MemberId(9)), None] {
        let mut it = three();
        it.probe_overrides.insert(4, locked(id));
        assert_eq!(it.list(&[1, 2, 3, 4]).settle().shows("Progressing"), "False/ForeignMember");
        assert!(it.calls.is_empty() && !is_expected(&it, &locked(id)));
    }
}

#[test]
fn another_clusters_authentication_is_not_taken_for_ours() {
    let mut it = three();
    it.probe_overrides.insert(4, locked(Some(MemberId(9))));
    it.list(&[1, 2, 3, 4]).cluster.spec.auth = from_value(json!({"enabled": true})).unwrap();
    let enables = (0..10).any(|_| {
        let (auth, rest): (Vec<_>, Vec<_>) =
            it.report().into_iter().partition(|step| matches!(step, Step::Etcd { .. }));
        rest.into_iter().for_each(|step| it.execute(step));
        !auth.is_empty()
    });
    assert!(enables);
}

#[test]
fn an_object_that_is_applied_again_knows_its_members_before_it_signs_in() {
    let mut it = Fixture::applied(&[1], json!({}));
    let founder = locked(Some(it.member_list[0].id));
    assert!(is_expected(it.settle(), &founder));
    it.place(1);
    it.settle().list(&[1, 2]).settle().place(2);
    it.settle().list(&[2]).settle();

    let joiner = locked(Some(MemberId(2)));
    (it.cluster.status, it.cluster.metadata.uid) = (None, Some("another".into()));
    it.probe_overrides.insert(2, joiner.clone());
    assert_eq!(it.settle().shows("Degraded"), "True/AuthRequired");
    assert!(is_expected(&it, &joiner));
    it.probe_overrides.insert(2, locked(Some(MemberId(9))));
    assert_eq!(it.settle().shows("Progressing"), "False/ForeignMember");

    it.objects.config_maps.clear();
    assert!(is_expected(&it, &it.probe(2)), "by the cluster's ID");
}
