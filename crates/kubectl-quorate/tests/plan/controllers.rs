use k8s_openapi::api::coordination::v1::Lease;
use kubectl_quorate::{controllers::*, text::Shell};
use serde_json::{Value, json};

use crate::fixture::{at, decode};

fn controller(component: &str, container: Value, ready: i32, state: LeaseState) -> Controller {
    let deployment = decode(json!({
        "metadata": {"namespace": "ops", "name": "q", "labels": {"app.kubernetes.io/component": component}},
        "spec": {"selector": {}, "template": {"spec": {"containers": [container]}}},
        "status": {"readyReplicas": ready},
    }));
    let mut controller = Controller::of(&deployment).unwrap();
    controller.lease_state = state;
    controller
}

/// One install for every namespace, of which these components are down.
pub fn install(down: &[&str]) -> Controllers {
    let one = |component| {
        let state = if down.contains(&component) {
            LeaseState::Stopped("it is off".into())
        } else {
            LeaseState::Renewed
        };
        controller(component, json!({"name": "controller"}), 1, state)
    };
    Controllers {
        found: [CLUSTER, MEMBER, SNAPSHOT, "broker-cluster-controller", "broker-controller"].map(one).into(),
        list_error: None,
    }
}

pub fn hidden() -> Controllers {
    Controllers { found: Vec::new(), list_error: Some("you may not".into()) }
}

fn verdict(found: &[Controller], namespace: &str) -> Liveness {
    Controllers { found: found.to_vec(), list_error: None }.liveness(CLUSTER, namespace, &Shell::default())
}

#[test]
fn each_namespace_depends_on_the_install_that_serves_it() {
    let listing =
        |list: &str, state| controller(CLUSTER, json!({"name": "controller", "args": [list]}), 1, state);
    let found = [
        listing("--namespaces=a,b", LeaseState::Renewed),
        listing("--namespaces=c", LeaseState::Stopped("it is off".into())),
        controller(MEMBER, json!({"name": "controller"}), 1, LeaseState::Renewed),
    ];
    assert_eq!(verdict(&found, "b"), Liveness::Up);
    let (message, next) =
        ("The cluster controller ops/q is down: it is off", "kubectl describe deployment q -n ops");
    assert_eq!(verdict(&found, "c"), Liveness::Down(message.into(), next.into()));
    assert!(matches!(verdict(&found, "d"), Liveness::Missing));
}

#[test]
fn settings_are_read_as_the_controller_reads_them() {
    let read = |container| controller(CLUSTER, container, 1, LeaseState::Renewed);
    let plain = read(json!({"name": "any"}));
    assert_eq!((plain.lease, plain.serves.len()), (("ops".into(), "quorate-cluster-controller".into()), 0));
    let given = read(json!({
        "name": "controller",
        "args": ["--lease-name", "mine", "--namespaces=a, b", "--namespaces", "c"],
        "env": [{"name": "QUORATE_LEASE_NAMESPACE", "value": "locks"}, {"name": "QUORATE_NAMESPACES", "value": "x"}],
    }));
    assert_eq!((given.lease, given.serves.join("+")), (("locks".into(), "mine".into()), "a+b+c".into()));
}

#[test]
fn what_cannot_be_read_never_counts_as_running() {
    let unread =
        |ready| [controller(CLUSTER, json!({"name": "controller"}), ready, LeaseState::Unknown("no".into()))];
    assert!(matches!(verdict(&unread(1), "a"), Liveness::CannotTell(_)));
    assert!(matches!(verdict(&unread(0), "a"), Liveness::Down(..)));
    assert!(matches!(hidden().liveness(CLUSTER, "a", &Shell::default()), Liveness::CannotTell(_)));
}

#[test]
fn a_lease_is_timed_by_the_api_servers_clock_alone() {
    let lease = |holder: Option<&str>, own_clock: i64| -> Lease {
        let entry = |second, fields| json!({"time": at(second), "fieldsV1": fields});
        decode(json!({
            "metadata": {"managedFields": [
                entry(1000, json!({"f:spec": {"f:renewTime": {}}})),
                entry(2000, json!({"f:metadata": {"f:labels": {}}})),
            ]},
            "spec": {"holderIdentity": holder, "leaseDurationSeconds": 15, "renewTime": at(own_clock)},
        }))
    };
    let stopped = |state, words: &str| matches!(state, LeaseState::Stopped(why) if why.contains(words));
    for own_clock in [0, 1000, 9000] {
        let held = lease(Some("a"), own_clock);
        assert_eq!(lease_state(Some(&held), Some(at(1015))), LeaseState::Renewed);
        assert!(stopped(lease_state(Some(&held), Some(at(1016))), "last renewed"));
        assert!(matches!(lease_state(Some(&held), None), LeaseState::Unknown(_)));
    }
    assert!(stopped(lease_state(Some(&lease(None, 1000)), Some(at(1000))), "released"));
    assert!(stopped(lease_state(None, Some(at(1000))), "never taken"));
}

#[test]
fn the_agent_runs_as_the_snapshot_controller_of_the_namespace_would_run_it() {
    let with = |component, args: Value| {
        controller(component, json!({"name": "controller", "args": args}), 1, LeaseState::Renewed)
    };
    let resources = r#"--agent-resources={"limits":{"memory":"1Gi"}}"#;
    let found = vec![
        with(MEMBER, json!(["--agent-image=members"])),
        with(
            SNAPSHOT,
            json!(["--namespaces=a", "--agent-image=own", "--agent-pull-policy=Never", resources]),
        ),
    ];
    let resources = Some(decode(json!({"limits": {"memory": "1Gi"}})));
    let expected = AgentSettings { image: "own".into(), pull_policy: Some("Never".into()), resources };
    assert_eq!(choose_agent(found.clone(), "a"), Some(expected));
    assert_eq!(choose_agent(found, "b").unwrap().image, "members");
}
