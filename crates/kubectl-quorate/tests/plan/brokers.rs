//! `restart` and `replace` for brokers.

use k8s_openapi::api::core::v1::Pod;
use kubectl_quorate::actions::{brokers, wait::Progress};
use quorate_core::broker_cluster::BrokerCluster;
use serde_json::{Value, from_value, json};

fn cluster(ids: &[i32], disruption: Value) -> BrokerCluster {
    let brokers = ids
        .iter()
        .enumerate()
        .map(|(index, id)| json!({"name": format!("rp-{index}"), "nodeID": id, "serving": true}));
    let status = json!({"readyBrokers": 2, "brokers": brokers.collect::<Value>(), "disruption": disruption});
    from_value(json!({"metadata": {"name": "rp"}, "spec": {"replicas": 2}, "status": status})).unwrap()
}

#[test]
fn a_replacement_is_done_when_a_new_node_serves_and_any_spare_has_left() {
    let before = cluster(&[0, 1], Value::Null);
    let slot = json!({"broker": "rp-1", "kind": "Replace", "since": "2027-01-01T00:00:00Z"});
    for unfinished in [before.clone(), cluster(&[0, 3], slot), cluster(&[0, 3, 2], Value::Null)] {
        assert!(matches!(brokers::replace_progress(&before, &unfinished, "rp-1"), Progress::Running(_)));
    }
    let done = brokers::replace_progress(&before, &cluster(&[0, 3], Value::Null), "rp-1");
    assert_eq!(done, Progress::Done("rp-1 serves on a new volume, as node 3".into()));
}

#[test]
fn only_pods_that_a_broker_holds_are_marked_and_waited_for() {
    let pod = |name, annotations| {
        from_value::<Pod>(json!({"metadata": {"name": name, "uid": name, "annotations": annotations}}))
            .unwrap()
    };
    let (ours, cluster) = (json!({"quorate.io/revision": "1"}), cluster(&[0, 1], Value::Null));
    let pods = vec![pod("rp-0", ours.clone()), pod("rp-1", json!({})), pod("rp-7", ours)];
    assert!(brokers::choose(&cluster, pods.clone(), &["rp-1".into()]).is_err());
    let chosen = brokers::choose(&cluster, pods.clone(), &[]).unwrap();
    assert_eq!(chosen, pods[..1]);
    assert!(matches!(brokers::restart_progress(&cluster, &chosen, &pods), Progress::Running(_)));
    assert!(matches!(brokers::restart_progress(&cluster, &chosen, &pods[1..]), Progress::Done(_)));
}
