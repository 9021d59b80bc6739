//! Members that are reached through port-forwards.

use super::*;

/// Kubernetes has lost contact with these members' kubelets.
fn without_kubelets(serials: &[usize], is_forwarded: bool) -> Fixture {
    let mut fixture = Fixture::new(3);
    fixture.environment.is_forwarded = is_forwarded;
    for &serial in serials {
        *fixture.probe(&format!("db-{serial}")) = Probe::default();
        let mut status = pod_status(true, json!({"running": {}}));
        status["conditions"] = json!([
            {"type": "Ready", "status": "False", "lastTransitionTime": "1970-01-01T00:00:00Z"},
            {"type": "ContainersReady", "status": "True"},
        ]);
        Arc::make_mut(&mut fixture.objects.pods[serial]).status = from_value(status).unwrap();
    }
    fixture
}

#[test]
fn kubelets_that_are_out_of_reach_are_no_lost_quorum_and_no_reason_to_restart_a_member() {
    for (is_forwarded, available) in [(true, "Unknown/Unreachable"), (false, "False/QuorumLost")] {
        let mut fixture = without_kubelets(&[0, 1, 2], is_forwarded);
        fixture.edit(json!({"options": {"snapshotCount": 5000}}));
        assert_eq!(fixture.publish("Available"), available);
        (fixture.now, fixture.results.age) = (3600, std::time::Duration::from_secs(3600));
        assert_eq!(fixture.choice().is_none(), is_forwarded);
    }
}

#[test]
fn a_member_that_answers_without_a_quorum_shows_that_it_is_lost() {
    let mut fixture = without_kubelets(&[1, 2], true);
    let running = fixture.probe("db-0").status.clone();
    let restarted = Probe { contact: Contact::Stalled, metrics_revision: Some(7), ..Probe::default() };
    for survivor in [Probe { contact: Contact::Stalled, status: running, ..Probe::default() }, restarted] {
        *fixture.probe("db-0") = survivor;
        assert_eq!(fixture.publish("Available"), "False/QuorumLost");
    }
}
