//! The plans for the release that the end-to-end test installs, and for changes to it.

mod refusals;
mod rollback;
mod settings;

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate_migrate::{
    facts::redpanda::{Observed, Probe},
    model::{Options, Plan, Ref},
    plan::redpanda::migration,
};
use quorate_tls::{Authority, Request, Usage, Validity};
use serde_json::{Value, json};

use crate::{Installation, position, push, typed};

const RELEASE: &str = include_str!("../../../../../tests/e2e/migrate/redpanda/release.yaml");
const FILE: &str = include_str!("../../../../../tests/e2e/migrate/redpanda/redpanda.json");
const PASSWORD: &str = "the-password";
const PODS: [&str; 2] = ["rp-0", "rp-1"];

type Change<T> = fn(&mut T);

fn certificate(names: &[&str]) -> Value {
    let validity = Validity::starting(Timestamp::now(), SignedDuration::from_hours(1));
    let ca = Authority::generate("ca", validity).unwrap();
    let names = names.iter().map(|name| name.to_string()).collect();
    let request = Request { common_name: "rp".into(), names, usages: vec![Usage::Server], validity };
    let leaf =
        Authority::load(ca.certificate.as_bytes(), ca.key.as_bytes()).unwrap().issue(&request).unwrap();
    json!({"ca.crt": ca.certificate, "tls.crt": leaf.certificate, "tls.key": leaf.key})
}

fn by_helm(name: &str) -> Value {
    json!({"name": name, "namespace": "ns", "uid": name, "annotations": {"meta.helm.sh/release-name": "stream"}})
}

/// What is observed, as JSON that a test can change first.
struct Fixture {
    set: Value,
    services: Vec<Value>,
    budget: Value,
    account: Value,
    file: Value,
    bootstrap: Value,
    /// Each Secret's data, as text.
    secrets: Value,
    /// Each broker's properties.
    nodes: [Value; 2],
    members: Value,
    health: Value,
    properties: Value,
    options: Options,
    /// Edits the observation after it is built from the other fields.
    then: fn(&mut Observed),
}

impl Fixture {
    fn new() -> Self {
        let fill = |text: &str| text.replace("NAMESPACE", "ns").replace("IMAGE", "redpanda:v25.2.1");
        let mut objects: Vec<Value> = serde_saphyr::from_multiple(&fill(RELEASE)).unwrap();
        for object in &mut objects {
            let marks = by_helm(object["metadata"]["name"].as_str().unwrap());
            object["metadata"].as_object_mut().unwrap().extend(marks.as_object().unwrap().clone());
        }
        let (set, budget, account) = (objects.pop().unwrap(), objects.pop().unwrap(), objects.remove(0));
        let host = |id| format!("rp-{id}.rp.ns.svc.corp.example.");
        let node = |id| {
            let outside =
                json!({"name": "default", "address": format!("rp-{id}.example.com"), "port": 31092});
            json!({"node_id": id, "advertised_kafka_api": [{"name": "internal", "address": host(id), "port": 9093}, outside]})
        };
        let member = |id| json!({"node_id": id, "membership_status": "active", "is_alive": true, "internal_rpc_address": host(id)});
        let files = certificate(&["*.rp.ns.svc", "*.rp.ns.svc.corp.example"]);
        Self {
            set,
            services: objects,
            budget,
            account,
            file: serde_json::from_str(&fill(FILE)).unwrap(),
            bootstrap: json!({}),
            secrets: json!({"rp-default-cert": files, "rp-external-cert": files, "rp-bootstrap-user": {"password": PASSWORD}}),
            nodes: [0, 1].map(node),
            members: json!([member(0), member(1)]),
            health: json!({"is_healthy": true}),
            properties: json!({}),
            options: Options::default(),
            then: |_| {},
        }
    }

    fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut fixture = Self::new();
        change(&mut fixture);
        fixture
    }

    fn pod_spec(&mut self) -> &mut Value {
        &mut self.set["spec"]["template"]["spec"]
    }

    fn observed(&self) -> Observed {
        let mut observed =
            Observed { has_definitions: true, account: typed(&self.account), ..Observed::default() };
        observed.workload.set = typed(&self.set);
        observed.workload.set.status = typed(&json!({"replicas": 2, "updateRevision": "1"}));
        let objects = &mut observed.workload.objects;
        (objects.services, objects.budgets) = (typed(&json!(self.services)), vec![typed(&self.budget)]);
        for (name, node) in PODS.into_iter().zip(&self.nodes) {
            let (mut pod, claim) = (self.set["spec"]["template"].clone(), format!("datadir-{name}"));
            (pod["metadata"]["name"], pod["metadata"]["labels"]["controller-revision-hash"]) =
                (json!(name), json!("1"));
            pod["status"] = json!({"conditions": [{"type": "Ready", "status": "True"}]});
            if let Some(template) = self.set["spec"]["volumeClaimTemplates"].get(0) {
                pod["spec"]["volumes"][2]["persistentVolumeClaim"]["claimName"] = json!(claim);
                objects.claims.push(typed(&json!({"metadata": {"name": claim}, "spec": template["spec"]})));
            }
            objects.pods.push(typed(&pod));
            let probe = Probe {
                node: typed(node),
                cluster_uuid: "uuid".into(),
                members: typed(&self.members),
                health: typed(&self.health),
                properties: typed(&self.properties),
                config: Vec::new(),
            };
            observed.probes.insert(name.into(), Ok(probe));
        }
        for (name, data) in self.secrets.as_object().unwrap() {
            let bytes = |(key, text): (&String, &Value)| {
                (key.clone(), k8s_openapi::ByteString(text.as_str().unwrap().into()))
            };
            let data: std::collections::BTreeMap<_, _> =
                data.as_object().unwrap().iter().map(bytes).collect();
            let issued = json!({"name": name, "annotations": {"cert-manager.io/certificate-name": name}});
            let metadata = if name == "rp-default-cert" { issued } else { by_helm(name) };
            observed.secrets.insert(name.clone(), typed(&json!({"metadata": metadata, "data": data})));
        }
        let mut template = self.bootstrap.clone();
        template
            .as_object_mut()
            .into_iter()
            .flatten()
            .for_each(|(_, value)| *value = json!(value.to_string()));
        let data = json!({
            "redpanda.yaml": self.file.to_string(), ".bootstrap.json.in": template.to_string(), "bootstrap.yaml.fixups": "[]",
        });
        observed.config_maps.insert("rp".into(), typed(&json!({"metadata": by_helm("rp"), "data": data})));
        (self.then)(&mut observed);
        observed
    }
}

impl Installation for Fixture {
    fn plan(&self) -> Plan {
        migration(&self.observed(), &self.options)
    }
}

/// The manifest that a step creates.
fn created(plan: &Plan, words: &str) -> Value {
    json!(plan.steps[position(&plan.steps, words)])["manifest"].take()
}

#[test]
fn the_statefulset_is_deleted_only_after_shadow_mode() {
    let plan = Fixture::new().accepted();
    let order = [
        "Label Pod rp-1",
        "Label Service rp ",
        "paused",
        "Broker rp-1",
        "Unpause",
        "shadow",
        "Delete StatefulSet",
        "is not recreated",
    ];
    assert!(order.map(|words| position(&plan.steps, words)).is_sorted());
    assert_eq!(created(&plan, "paused")["metadata"]["annotations"]["quorate.io/paused"], "true");
    assert_eq!(plan.manifests[0]["metadata"], json!({"name": "rp", "namespace": "ns"}));

    let broker = &created(&plan, "Broker rp-1")["metadata"];
    assert_eq!(broker["ownerReferences"][0]["kind"], "BrokerCluster");
    assert_eq!(
        broker["annotations"],
        json!({"quorate.io/node-id": "1", "quorate.io/broker-deletion-policy": "retain"})
    );
}

#[test]
fn objects_are_detached_from_the_operators_resource() {
    let mut fixture = Fixture::new();
    let owners = json!([{"apiVersion": "cluster.redpanda.com/v1alpha2", "kind": "Redpanda", "name": "rp", "uid": "cr"}]);
    for object in [&mut fixture.set, &mut fixture.budget, &mut fixture.account, &mut fixture.services[0]] {
        object["metadata"]["ownerReferences"] = owners.clone();
    }
    let plan = fixture.accepted();
    for object in ["Service rp", "PodDisruptionBudget rp", "ServiceAccount rp"] {
        assert!(
            position(&plan.steps, &format!("Remove the old owner from {object}"))
                < position(&plan.steps, "paused")
        );
    }
}
