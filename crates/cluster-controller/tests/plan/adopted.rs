//! Clusters and Pods that came from a migration.

use k8s_openapi::api::core::v1::ServicePort;
use kube::ResourceExt;
use quorate_core::Disruption;

use super::*;

impl Fixture {
    /// Makes a Pod an adopted one, whose container is called `main` and has been in this state since time 0.
    fn adopt(&mut self, serial: usize, state: Value) {
        let is_running = state.get("running").is_some();
        let mut status = pod_status(is_running, state);
        status["containerStatuses"][0]["name"] = "main".into();
        status["conditions"][0]["lastTransitionTime"] = "1970-01-01T00:00:00Z".into();
        let pod = Arc::make_mut(&mut self.objects.pods[serial]);
        pod.status = from_value(status).unwrap();
        pod.annotations_mut().insert(names::ADOPTED.into(), "main".into());
        if !is_running {
            *self.probe(&names::member("db", serial as u32)) = Probe::default();
        }
    }

    fn new_service(&self, name: &str) -> Option<Service> {
        self.plan().steps.into_iter().find_map(|step| match step {
            Step::Service(Write::Create(service)) if service.name_any() == name => Some(*service),
            _ => None,
        })
    }
}

#[test]
fn a_cluster_is_neither_judged_nor_changed_during_a_migration() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.annotations_mut().insert(names::ADOPTING.into(), "true".into());
    fixture.objects.services.clear();
    fixture.results.probes.clear();
    for _ in 0..2 {
        assert_eq!(
            (fixture.publish("Available").as_str(), fixture.plan().steps),
            ("Unknown/Adopting", vec![])
        );
        fixture.objects.members.clear();
    }
}

#[test]
fn an_adopted_pod_is_replaced_only_if_it_cannot_start() {
    let choice = |state: Value, now| {
        let mut fixture = Fixture::new(3);
        fixture.adopt(2, state);
        fixture.now = now;
        (fixture.choice().map(|(member, kind, _)| (member, kind)), fixture.plan().again_in.is_some())
    };
    let (restart, exited) =
        (Some(("db-2".into(), DisruptionKind::Restart)), json!({"terminated": {"exitCode": 137}}));
    assert_eq!(choice(json!({"running": {}}), 600), (None, false));
    assert_eq!(choice(exited.clone(), 5), (None, true));
    assert_eq!(choice(exited, 60).0, restart);
    assert_eq!(choice(json!({"waiting": {"reason": "CreateContainerConfigError"}}), 0).0, restart);
}

#[test]
fn an_adopted_pod_is_stopped_before_its_member_is_removed() {
    let mut fixture = Fixture::new(3);
    fixture.adopt(2, json!({"running": {}}));
    fixture.cluster.spec.replicas = 2;
    let slot = Disruption::new("db-2", DisruptionKind::ScaleDown, Some(Intent::Discard));
    fixture.cluster.status.as_mut().unwrap().disruption = Some(slot);
    fixture.apply();
    fixture.drain();
    let steps = fixture.plan().steps;
    assert!(matches!(&steps[..], [Step::StopPod(pod)] if pod.name_any() == "db-2"), "{steps:?}");

    fixture.objects.pods.pop();
    let steps = fixture.plan().steps;
    assert!(matches!(steps[..], [Step::Etcd { call: Call::Remove(MemberId(3)), .. }]), "{steps:?}");
}

#[test]
fn a_client_service_comes_back_at_its_old_address_unless_that_stays_taken() {
    let mut fixture = Fixture::new(1);
    fixture.cluster.spec.services = from_value(json!({"headless": "hl", "client": "db"})).unwrap();
    fixture.cluster.annotations_mut().insert(names::CLIENT_ADDRESS.into(), "10.0.0.5".into());
    fixture.objects.services.clear();
    let address = |fixture: &Fixture, name| fixture.new_service(name).unwrap().spec.unwrap().cluster_ip;
    assert_eq!(
        [address(&fixture, "hl"), address(&fixture, "db")],
        [Some("None".into()), Some("10.0.0.5".into())]
    );

    fixture.failure = Some((Reason::RequestFailed, "failed to allocate IP 10.0.0.5"));
    fixture.refusals.client_address = true;
    fixture.publish("Progressing");
    assert!(address(&fixture, "db").is_some());
    fixture.now = 5;
    assert_eq!(address(&fixture, "db"), None);
}

#[test]
fn an_adopted_services_ports_keep_their_names() {
    let mut service: Service =
        from_value(json!({"spec": {"ports": [{"name": "etcd-client", "port": 2379}]}})).unwrap();
    let ports = [quorate_core::services::CLIENT, quorate_core::services::PEER];
    let shaped = quorate_core::services::shape(&mut service, names::selector("db"), &ports);
    let name = |port: &ServicePort| port.name.clone().unwrap();
    assert_eq!(shaped.ports.iter().flatten().map(name).collect::<Vec<_>>(), ["etcd-client", "peer"]);
}

#[test]
fn adopted_pods_are_restarted_before_the_membership_changes() {
    let adopted = || {
        let mut fixture = Fixture::new(3);
        (0..3).for_each(|serial| fixture.adopt(serial, json!({"running": {}})));
        fixture.now = 100;
        fixture
    };
    assert!(adopted().plan().steps.is_empty() && adopted().message("Ready").contains("db-0, db-1, db-2"));
    let changes: [fn(&mut Fixture); 3] = [
        |it| it.cluster.spec.replicas = 5,
        |it| it.cluster.spec.replicas = 1,
        |it| Arc::make_mut(&mut it.objects.members[2]).spec.decommission = true,
    ];
    for change in changes {
        let mut fixture = adopted();
        change(&mut fixture);
        assert!(fixture.apply().is_empty());
        assert_eq!(fixture.choice(), Some(("db-1".into(), DisruptionKind::Restart, None)));
        fixture.apply();
        fixture.drain();
        assert!(matches!(&fixture.apply()[..], [Step::StopPod(pod)] if pod.name_any() == "db-1"));
    }
}
