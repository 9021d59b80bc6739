//! What is published, and what status says of the hosts.

mod fixture;
mod membership;
mod unknown_members;

use fixture::{CLUSTER, Fixture};
use kube::ResourceExt;
use quorate_core::{ClusterId, EtcdVersion, MemberId, external, names};
use quorate_etcd::Read;
use quorate_tls::{Bundle, Identity, Usage};
use serde_json::{from_value, json};

use quorate_cluster_controller::{
    observations::{Contact, Probe},
    plan::Step,
};
use quorate_core::named;
use quorate_lifecycle::Freshness;

const THREE: &[u8] = &[1, 2, 3];

fn three() -> Fixture {
    Fixture::formed(THREE, json!({}))
}

fn join(state: &str, members: usize) -> Option<(String, usize)> {
    Some((state.into(), members))
}

fn sealed() -> Option<(String, usize)> {
    join("existing", 1)
}

#[test]
fn only_a_cluster_that_has_never_formed_can_be_founded() {
    let mut it = Fixture::applied(THREE, json!({}));
    assert_eq!(it.settle().join(3), join("new", 3));
    it.place(1);
    it.place(2);
    assert_eq!([1, 3].map(|host| it.settle().join(host)), [sealed(), join("existing", 3)]);
    assert_eq!(it.shows("Progressing"), "True/AwaitingHosts");
    it.says("Progressing", "Next, on 10.0.0.3");

    it.running.clear();
    assert_eq!(it.settle().join(3), sealed(), "with no list, it is not known to be unstarted");
    assert_eq!(it.shows("Available"), "False/QuorumLost");
}

#[test]
fn sealing_changes_no_manifest() {
    let mut it = Fixture::applied(&[1], json!({}));
    let before = it.settle().published(1, external::manifest_key);
    it.place(1);
    assert_eq!((it.settle().join(1), it.published(1, external::manifest_key)), (sealed(), before));
}

#[test]
fn a_founding_configuration_waits_for_a_fresh_look_at_the_hosts() {
    let mut it = Fixture::applied(THREE, json!({}));
    it.settle().objects.config_maps.clear();
    it.freshness = Freshness::Recent;
    assert_eq!(it.plan().steps, [Step::ProbeAgain]);
}

#[test]
fn the_object_and_the_config_map_each_remember_the_cluster() {
    let mut it = three();
    it.running.clear();
    assert!(it.objects.config_maps[0].owner_references().is_empty());
    (it.cluster.status, it.cluster.metadata.uid) = (None, Some("another".into()));
    assert_eq!(it.settle().join(1), sealed());
    assert_eq!(it.shows("Available"), "False/QuorumLost");
    it.says("Progressing", "not running: db-10.0.0.1, db-10.0.0.2, db-10.0.0.3");
    assert_eq!(it.cluster.status.as_ref().unwrap().cluster_token.as_deref(), Some("u-1"));

    it.objects.config_maps.clear();
    assert_eq!(it.settle().join(1), sealed());
}

#[test]
fn under_delete_the_config_map_and_secrets_go_unless_the_cluster_was_orphaned() {
    for is_orphaned in [true, false] {
        let mut it = Fixture::formed(THREE, json!({"deletionPolicy": "Delete"}));
        it.cluster.metadata.deletion_timestamp =
            serde_json::from_value(json!("1970-01-01T00:00:00Z")).unwrap();
        for map in it.objects.config_maps.iter_mut().filter(|_| is_orphaned) {
            std::sync::Arc::make_mut(map).metadata.owner_references = None;
        }
        it.settle();
        let has_config = it.objects.config_maps.iter().any(|map| map.name_any() == "db-config");
        assert_eq!((has_config, it.objects.secrets.is_empty()), (is_orphaned, !is_orphaned));
        assert!(it.cluster.finalizers().is_empty());
    }
}

#[test]
fn another_cluster_is_never_taken_for_a_founder() {
    let (mut it, mut unknown) = (Fixture::applied(&[1], json!({})), three().probe(1));
    unknown.status.as_mut().unwrap().member = MemberId(9);
    unknown.member_list.as_mut().unwrap()[0].id = MemberId(9);
    it.probe_overrides.insert(1, unknown);
    assert_eq!(it.plan().status.ready_members, 0, "before there is a token");
    assert_eq!(it.settle().shows("Available"), "False/ForeignMember");
    assert_eq!(it.cluster.status.unwrap().cluster_id, None);
}

#[test]
fn another_cluster_neither_serves_nor_gives_the_member_list() {
    let mut it = three();
    let mut unknown = it.probe(1);
    unknown.status.as_mut().unwrap().cluster = ClusterId(0xd);
    unknown.member_list.as_mut().unwrap().truncate(1);
    let with_auth =
        Probe { contact: Contact::Reads(Read::Denied), metrics_id: Some(MemberId(9)), ..Probe::default() };
    for probe in [unknown, with_auth] {
        it.probe_overrides.insert(1, probe);
        assert_eq!(it.settle().shows("Degraded"), "True/ForeignMember");
        assert_eq!(it.shows("Progressing"), "False/ForeignMember");
        let status = it.cluster.status.as_ref().unwrap();
        assert_eq!((status.ready_members, status.cluster_id, it.calls.len()), (2, Some(CLUSTER), 0));
    }
}

#[test]
fn silence_is_not_taken_for_an_outage_but_a_closed_port_is() {
    let mut it = three();
    it.probe_overrides.extend(THREE.iter().map(|host| (*host, Probe::default())));
    assert_eq!(it.settle().shows("Available"), "Unknown/Unreachable");
    it.probe_overrides.values_mut().for_each(|probe| probe.is_closed = true);
    assert_eq!(it.settle().shows("Available"), "False/QuorumLost");
}

#[test]
fn hosts_are_asked_one_at_a_time_once_it_is_published_and_the_leader_last() {
    let mut it = three();
    it.cluster.spec.options.snapshot_count = Some(7);
    it.report();
    assert_eq!(it.shows("Progressing"), "True/Updating");
    assert_eq!(it.settle().published(1, external::config_key).unwrap()["snapshot-count"], 7);
    assert_eq!((it.behind(), it.shows("Ready")), (3, "False/AwaitingHosts".into()));
    it.says("Ready", "Next, on 10.0.0.2");
    it.leader = 2;
    it.settle().says("Ready", "Next, on 10.0.0.2");
    it.leader = 1;
    it.probe_overrides.insert(2, Probe::default());
    it.settle().says("Progressing", "Update none of them");
    it.probe_overrides.clear();
    it.place(2);
    it.settle().says("Ready", "Next, on 10.0.0.3");
    it.place(3);
    it.place(1);
    assert_eq!(it.settle().shows("Ready"), "True/QuorumHealthy");
}

#[test]
fn only_what_a_host_can_mend_puts_it_behind() {
    for (edit, behind) in [
        (json!({"version": "3.6.18"}), 3),
        (json!({"resources": {"limits": {"cpu": 1}}}), 3),
        (json!({"nodeSelector": {"a": "b"}, "priorityClassName": "c"}), 0),
        (json!({"version": "3.5.30"}), 0),
    ] {
        let mut it = three();
        it.cluster.spec = from_value(edit.clone()).unwrap();
        assert_eq!(it.list(THREE).settle().behind(), behind, "{edit}");
        assert_eq!(it.shows("Ready") == "False/VersionRefused", edit["version"] == "3.5.30");
    }
    let mut it = Fixture::formed(THREE, json!({"version": "3.6.17"}));
    it.version = EtcdVersion::v3(6, 4);
    assert_eq!(it.settle().shows("Ready"), "False/VersionMismatch");
}

#[test]
fn a_member_that_does_not_say_what_it_runs_is_neither_behind_nor_ready() {
    let mut it = three();
    it.running.insert(2, None);
    assert_eq!((it.settle().behind(), it.shows("Ready")), (0, "False/AwaitingHosts".into()));
    it.says("Ready", "to say what it runs");
}

#[test]
fn a_rotation_goes_on_only_when_every_host_has_its_last_stage() {
    let mut it = Fixture::formed(THREE, json!({"tls": {"client": {"managed": {}}}}));
    let files = |it: &Fixture, name: &str| {
        let data = named(&it.objects.secrets, name).unwrap().data.clone().unwrap();
        let identity = Identity::parse(&data["tls.crt"].0, &data["tls.key"].0).unwrap();
        (identity, Bundle::parse(&data["ca.crt"].0).unwrap())
    };
    let held = |it: &Fixture| [files(it, "db-peer-tls"), files(it, "db-quorate-server")];
    let accepts =
        |trust: &Bundle, it: &Identity| it.verify(trust, Usage::Client, it.leaf().validity.from).is_ok();
    let (first, mut hosts) = (held(&it), [held(&it), held(&it), held(&it)]);
    it.cluster.annotations_mut().insert(names::ROTATE_CA.into(), "1".into());
    for (turn, host) in THREE.iter().cycle().take(9).enumerate() {
        assert_eq!(it.settle().behind(), 3 - turn % 3, "turn {turn}");
        it.place(*host);
        hosts[turn % 3] = held(&it);
        let operator = files(it.settle(), "db-quorate-operator").0;
        for [(_, peers), (_, clients)] in &hosts {
            assert!(hosts.iter().all(|[(peer, _), _]| accepts(peers, peer)) && accepts(clients, &operator));
        }
    }
    assert_eq!(it.shows("Ready"), "True/QuorumHealthy");
    assert!(!accepts(&hosts[0][0].1, &first[0].0), "the old peer CA is still trusted");
}

#[test]
fn a_renewal_puts_every_host_behind_and_a_new_address_none() {
    let mut it = three();
    it.days = 1;
    it.list(&[1, 2, 3, 4]).settle().place(4);
    assert_eq!(it.settle().shows("Ready"), "True/QuorumHealthy");
    it.days = 250;
    assert_eq!(it.settle().behind(), 4);
}

#[test]
fn a_member_that_an_update_has_stopped_is_named_first() {
    for is_taken_back in [true, false] {
        let mut it = three();
        it.cluster.spec.options.snapshot_count = Some(7);
        it.settle().running.remove(&3);
        it.cluster.spec.options.snapshot_count.take_if(|_| is_taken_back);
        assert_eq!(it.settle().shows("Progressing"), "True/AwaitingHosts");
        it.says("Progressing", "Next, on 10.0.0.3, run `kubectl quorate export db");
    }
}

#[test]
fn a_forbidden_version_is_refused_whoever_is_silent() {
    let refuses = |it: &mut Fixture| {
        let before = it.published(1, external::manifest_key);
        it.cluster.spec.version = Some(EtcdVersion::v3(4, 45));
        assert_eq!(it.settle().shows("Progressing"), "False/VersionRefused");
        assert_eq!(it.published(1, external::manifest_key), before);
        assert_eq!(it.cluster.status.as_ref().unwrap().version, Some(it.version));
    };
    let mut it = Fixture::applied(THREE, json!({"version": "3.6.17"}));
    it.settle().place(1);
    it.place(2);
    refuses(it.settle());

    for down in [&[3], THREE] {
        let mut it = Fixture::formed(THREE, json!({"version": "3.6.17"}));
        it.running.retain(|host, _| !down.contains(host));
        it.cluster.status = None;
        refuses(&mut it);
    }

    let mut unformed = Fixture::applied(THREE, json!({"version": "3.6.17"}));
    unformed.settle().cluster.spec.version = Some(EtcdVersion::v3(4, 45));
    assert!(unformed.settle().published(1, external::manifest_key).unwrap().to_string().contains("3.4.45"));
}

#[test]
fn lost_certificates_do_not_call_for_scaling_to_zero() {
    let mut it = three();
    it.objects.secrets.clear();
    it.settle().says("Secured", "or restore a snapshot into a new cluster");
}

#[test]
fn a_new_cluster_signs_its_tokens_and_an_older_one_is_left_as_it_was_published() {
    let signs = |it: &Fixture| {
        let [config, files] =
            [external::config_key, external::files_key].map(|key| json!(it.published(1, key)).to_string());
        assert_eq!(config.contains("auth-token"), files.contains("db-quorate-token"));
        config.contains("auth-token")
    };
    let mut it = three();
    assert!(signs(&it));
    it.cluster.status.as_mut().unwrap().defaults.as_mut().unwrap().pod_edition = 1;
    assert!(!signs(it.settle()));
    it.cluster.status = None;
    assert!(!signs(it.settle()));
}
