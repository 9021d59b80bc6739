use anyhow::anyhow;
use k8s_openapi::api::core::v1::Pod;
use kubectl_quorate::{
    controllers::Controller, remote::list::Listing, remote::secret::Connection, remote::secret::Route,
};
use quorate_runtime::remote::{Report, State};
use serde_json::json;

use crate::fixture::decode;

#[test]
fn each_controller_is_listed_by_its_best_replica_and_one_that_does_not_answer_is_named() {
    let pod = |name: &str, component: &str| -> Pod {
        decode(json!({"metadata": {"name": name, "labels": {"app.kubernetes.io/component": component}}}))
    };
    let report = |state, message: Option<&str>| {
        Ok(vec![Report {
            name: "edge".into(),
            state,
            message: message.map(Into::into),
            wanted: ["cluster-controller", "broker-cluster-controller", "rescue"].map(Into::into).into(),
        }])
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
                    WARNING: Cannot ask f: it is not running\n\n\
                    WARNING: edge needs the broker-cluster-controller, which is not installed here or did not answer";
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

#[test]
fn adding_a_cluster_again_keeps_its_route_and_does_not_silently_change_its_server() {
    let route = |server: Option<&str>, proxy: Option<&str>, pod_network: Option<&str>| Route {
        server: server.map(Into::into),
        proxy_url: proxy.map(Into::into),
        pod_network: pod_network.map(Into::into),
    };
    let first = route(Some("https://inside"), Some("http://proxy"), Some("routed"));
    let stored = Connection { route: first.clone(), ..Connection::default() }.secret("ops", "edge").unwrap();
    let none = route(None, None, None);
    assert_eq!(none.clone().complete(Some(&stored), "https://inside").unwrap(), first);
    let error = none.clone().complete(Some(&stored), "https://outside").unwrap_err().to_string();
    assert!(error.contains("https://inside") && error.contains("--remote-server"), "{error}");

    let changed = route(Some("https://new"), Some(""), Some("port-forward"));
    assert_eq!(changed.clone().complete(Some(&stored), "https://outside").unwrap(), changed);
    assert_eq!(none.complete(None, "https://outside").unwrap(), route(Some("https://outside"), None, None));
}
