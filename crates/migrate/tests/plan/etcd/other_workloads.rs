use super::*;

const NAME: &str = "app.kubernetes.io/name";

fn shop() -> Fixture {
    Fixture::new().each_pod(|pod| pod["metadata"]["labels"][NAME] = "shop".into())
}

fn service(target: Value) -> Value {
    let spec = json!({"selector": {NAME: "shop"}, "ports": [{"port": 80, "targetPort": target}]});
    json!({"metadata": {"name": "front"}, "spec": spec})
}

#[test]
fn another_workloads_service_is_left_alone_unless_it_also_routes_to_etcd() {
    let fixture = |target: Value, phase: &str| {
        let app = json!({"name": "app", "ports": [{"name": "http", "containerPort": 8080}]});
        let metadata = json!({"name": "app-1", "labels": {NAME: "shop"}});
        shop().with(|fixture| {
            fixture.services.push(service(target));
            fixture.other_pods = vec![
                json!({"metadata": metadata, "spec": {"containers": [app]}, "status": {"phase": phase}}),
            ];
        })
    };
    let is_touched = |fixture: Fixture| {
        let plan = fixture.accepted();
        json!([json!(plan.steps), json!(plan.originals)]).to_string().contains("front")
    };
    assert!(!is_touched(fixture("http".into(), "Running")));
    assert!(!is_touched(fixture(8080.into(), "Running")));
    assert!(!is_touched(fixture("http".into(), "Failed")), "it has no running Pod");
    assert!(is_touched(fixture(2379.into(), "Succeeded")));
    fixture(2379.into(), "Running").refused("SharedService", "Pod app-1");
}

#[test]
fn a_policy_that_would_stop_matching_the_pods_is_refused() {
    let fixture = |spec: Value| {
        shop().with(|fixture| fixture.policies = vec![json!({"metadata": {"name": "p"}, "spec": spec})])
    };
    let by = |name: &str| json!({"podSelector": {"matchLabels": {NAME: name}}});
    for spec in
        [by("shop"), json!({"ingress": [{"from": [by("shop")]}]}), json!({"egress": [{"to": [by("shop")]}]})]
    {
        fixture(spec).refused("NetworkPolicy", "In (shop, etcd)");
    }
    let both = json!([{"key": NAME, "operator": "In", "values": ["shop", "etcd"]}]);
    fixture(json!({"podSelector": {"matchExpressions": both}})).accepted();
    fixture(json!({"ingress": [{"from": [by("shop"), by("etcd")]}]})).accepted();
    fixture(by("other")).accepted();
}

#[test]
fn pods_with_other_working_containers_need_drop_containers() {
    let beside = |app: Value| shop().each_pod(|pod| push(&mut pod["spec"]["containers"], app.clone()));
    let stores = beside(json!({"name": "app", "volumeMounts": [{"name": "data", "mountPath": "/app"}]}));
    stores.refused("OtherContainers", "app mounts the claim data");
    stores.with(|fixture| fixture.options.drop_containers = true).accepted();
    let serves = beside(json!({"name": "app", "ports": [{"name": "http", "containerPort": 8080}]}));
    serves.accepted();
    for target in [json!("http"), json!(8080)] {
        serves
            .clone()
            .with(|fixture| fixture.services.push(service(target)))
            .refused("OtherContainers", "Service front");
    }
}
