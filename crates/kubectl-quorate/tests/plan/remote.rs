use anyhow::anyhow;
use k8s_openapi::api::core::v1::Pod;
use kubectl_quorate::{controllers::Controller, remote::list::Listing};
use quorate_runtime::remote::{Report, State};
use serde_json::json;

use crate::fixture::decode;

#[test]
fn each_controller_is_listed_by_its_best_replica_and_one_that_does_not_answer_is_named() {
    let pod = |name: &str, component: &str| -> Pod {
        decode(json!({"metadata": {"name": name, "labels": {"app.kubernetes.io/component": component}}}))
    };
    let report = |state, message: Option<&str>| {
        Ok(vec![Report { name: "edge".into(), state, message: message.map(Into::into) }])
    };
    let answers = [
        (pod("a", "cluster-controller"), report(State::Unreachable, Some("no route"))),
        (pod("b", "cluster-controller"), report(State::Leading, None)),
        (pod("c", "member-controller"), report(State::Leading, None)),
        (pod("d", "user-controller"), report(State::Failing, Some("forbidden"))),
        (pod("e", "broker-controller"), report(State::NotEnabled, None)),
        (pod("f", "snapshot-controller"), Err(anyhow!("it is not running"))),
    ];
    let (pods, answers): (Vec<_>, Vec<_>) = answers.into_iter().unzip();
    let shown = Listing::new(pods.iter().zip(answers)).render();
    let expected = "NAME   STATE     CONTROLLERS      MESSAGE\n\
                    edge   Failing   user             forbidden\n\
                    edge   Leading   cluster,member\n\n\
                    WARNING: Cannot ask f: it is not running";
    assert_eq!(shown, expected);
}

#[test]
fn a_management_clusters_controller_has_the_lease_and_the_flags_of_the_remote_release() {
    let flags = json!(["--namespaces=a,b", "--agent-image=edge.example/agent:1"]).to_string();
    let data = json!({"clusterDomain": "edge.example", "cluster-controller.flags": flags});
    let map = decode(json!({"metadata": {"namespace": "ops", "name": "site-remote"}, "data": data}));
    let [found] = &Controller::of_management_cluster(&map).collect::<Vec<_>>()[..] else { panic!() };
    assert_eq!(found.lease, ("ops".into(), "site-cluster-controller".into()));
    assert!(found.serves("b") && !found.serves("c"));
    assert_eq!(found.agent.as_ref().unwrap().image, "edge.example/agent:1");
}
