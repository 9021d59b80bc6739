//! A cluster whose objects take the planner's steps, and whose brokers do only what a test tells them to.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::{
    api::core::v1::Pod,
    jiff::{SignedDuration, Timestamp},
};
use kube::{Resource, ResourceExt};
use quorate_broker_cluster_controller::plan::{Plan, plan};
use quorate_core::{
    Write,
    broker_cluster::{BrokerCluster, BrokerClusterStatus},
};
use quorate_redpanda::{Broker as Member, ConfigPatch, ConfigStatus, Health, Membership, Risks, Settings};

use crate::prelude::*;

pub type Change = fn(&mut Fixture);

pub const NONE: [&str; 0] = [];

#[derive(Clone)]
pub struct Node {
    pub member: Member,
    pub config: ConfigStatus,
    pub is_up: bool,
    /// Its Pod passes the readiness probe while it is up.
    pub passes_probe: bool,
    pub restarts: u32,
    pub uuid: &'static str,
    /// What it answers instead.
    pub error: Option<Error>,
    pub probes: Option<RestartProbes>,
    /// What its Pod was created from.
    pub revision: Revision,
    pub annotations: BTreeMap<String, String>,
    pub pod_serial: u32,
    /// What its Broker says, where that is not the usual.
    pub status: Value,
}

pub struct Fixture {
    pub cluster: BrokerCluster,
    pub objects: Objects,
    pub nodes: BTreeMap<String, Node>,
    pub dead_nodes: Vec<Member>,
    pub leader: Option<NodeId>,
    pub health: Health,
    pub probes: ProbeResults,
    pub failure: Option<(Reason, &'static str)>,
    pub now: Timestamp,
    pub patches: Vec<ConfigPatch>,
    pub licenses: Vec<String>,
    pub settings: Option<Settings>,
    pub has_broker_controller: bool,
    pub is_namespace_terminating: bool,
    pub is_forwarded: bool,
}

impl Fixture {
    /// A cluster with the first defaults, so that it has no Secrets and no properties of Quorate's.
    pub fn new(spec: Value) -> Self {
        let mut fixture = Self::closed(spec);
        fixture.status().defaults_version = Some(1);
        fixture
    }

    /// A cluster as it is created today.
    pub fn closed(mut spec: Value) -> Self {
        if spec["version"].is_null() {
            spec["version"] = json!("25.2.1");
        }
        let metadata = json!({"name": "rp", "namespace": "ns", "uid": "cluster", "generation": 1});
        Self {
            cluster: serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap(),
            objects: Objects::default(),
            nodes: BTreeMap::new(),
            dead_nodes: Vec::new(),
            leader: Some(NodeId(0)),
            health: Health { is_healthy: true, ..Health::default() },
            probes: ProbeResults::default(),
            failure: None,
            now: Timestamp::from_second(1_800_000_000).unwrap(),
            patches: Vec::new(),
            licenses: Vec::new(),
            settings: None,
            is_namespace_terminating: false,
            is_forwarded: false,
            has_broker_controller: true,
        }
    }

    /// A cluster that has been ready for a while. Node IDs follow the Brokers' names.
    pub fn running(spec: Value) -> Self {
        Self::new(spec).until_ready()
    }

    pub fn until_ready(self) -> Self {
        let mut fixture = self;
        fixture.run();
        fixture.start_all();
        fixture.run();
        fixture.now += SignedDuration::from_secs(60);
        fixture.run();
        assert_eq!(fixture.condition("Ready"), "True/QuorumHealthy", "{}", fixture.message("Ready"));
        fixture
    }

    pub fn start_all(&mut self) {
        for broker in self.objects.brokers.clone() {
            if !self.nodes.contains_key(&broker.name_any()) {
                self.start(&broker.name_any());
            }
        }
    }

    /// Gives a broker a new Pod, from its Broker's present spec.
    pub fn start(&mut self, name: &str) {
        let old = self.nodes.get(name);
        let next = || self.nodes.values().map(|node| node.member.node_id.0 + 1).max().unwrap_or(0);
        let node_id = old.map_or_else(|| NodeId(next()), |old| old.member.node_id);
        let config_version = self.nodes.values().map(|node| node.config.config_version).max().unwrap_or(1);
        let image = quorate_pods::image_of(&self.broker(name).spec.pod_template).unwrap();
        let release = Release::of_image(&image).unwrap_or(Release::parse("25.2.1").unwrap());
        let node = Node {
            member: Member {
                node_id,
                membership_status: Membership::Active,
                is_alive: Some(true),
                version: Some(format!("v{release} - 0a1b")),
                ..Member::default()
            },
            config: ConfigStatus { node_id, config_version, ..ConfigStatus::default() },
            is_up: true,
            passes_probe: true,
            restarts: 0,
            uuid: "first",
            error: None,
            probes: Some(RestartProbes { risks: Some(Risks::default()), percent_in_sync: Some(100) }),
            revision: self.broker(name).spec.revision(),
            annotations: self.broker(name).spec.pod_template.metadata.annotations.clone(),
            pod_serial: old.map_or(0, |old| old.pod_serial + 1),
            status: json!({}),
        };
        self.nodes.insert(name.into(), node);
        let template = self.broker(name).spec.storage.volume_claim_templates.first();
        let mut annotations = template.map(|it| it.metadata.annotations.clone()).unwrap_or_default();
        annotations.insert(names::NODE_ID.into(), node_id.to_string());
        let (name, size) = (format!("datadir-{name}"), json!({"storage": self.cluster.spec.storage.size}));
        if !self.objects.claims.iter().any(|claim| claim.name_any() == name) {
            let metadata = json!({"name": name, "annotations": annotations});
            let claim = json!({"metadata": metadata, "spec": {"resources": {"requests": size}}, "status": {"capacity": size}});
            self.objects.claims.push(Arc::new(serde_json::from_value(claim).unwrap()));
        }
    }

    /// Its container fails over and over.
    pub fn crash(&mut self, name: &str) {
        let node = self.node(name);
        (node.is_up, node.restarts, node.member.is_alive) = (false, 3, Some(false));
    }

    pub fn node(&mut self, name: &str) -> &mut Node {
        self.nodes.get_mut(name).unwrap()
    }

    pub fn probes(&mut self, name: &str) -> &mut RestartProbes {
        self.node(name).probes.as_mut().unwrap()
    }

    /// Replaces these fields of the spec.
    pub fn edit(&mut self, fields: Value) {
        let mut spec = json!(self.cluster.spec);
        spec.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        self.cluster.spec = serde_json::from_value(spec).unwrap();
        *self.cluster.metadata.generation.as_mut().unwrap() += 1;
    }

    pub fn annotate(&mut self, key: &str, value: &str) {
        self.cluster.annotations_mut().insert(key.into(), value.into());
    }

    pub fn broker(&self, name: &str) -> &Broker {
        self.objects.brokers.iter().find(|broker| broker.name_any() == name).unwrap()
    }

    pub fn broker_mut(&mut self, name: &str) -> &mut Broker {
        Arc::make_mut(self.objects.brokers.iter_mut().find(|broker| broker.name_any() == name).unwrap())
    }

    /// A broker's `redpanda.yaml`.
    pub fn file(&self, name: &str) -> Value {
        serde_json::from_str(
            &self.broker(name).spec.pod_template.metadata.annotations["quorate.io/node-config"],
        )
        .unwrap()
    }

    pub fn container(&self, name: &str) -> Value {
        json!(self.broker(name).spec.pod_template)["spec"]["containers"][0].take()
    }

    pub fn service(&self, name: &str) -> Value {
        json!(self.objects.services.iter().find(|service| service.name_any() == name))
    }

    pub fn bootstrap(&self) -> Value {
        serde_json::from_str(&self.objects.config_maps[0].data.as_ref().unwrap()["bootstrap.yaml"]).unwrap()
    }

    /// One of Quorate's own Secrets. It is empty if it does not exist.
    pub fn secret(&self, name: &str) -> BTreeMap<String, String> {
        let data = quorate_core::named(&self.objects.secrets, name).and_then(|secret| secret.data.clone());
        data.into_iter().flatten().map(|(key, value)| (key, String::from_utf8(value.0).unwrap())).collect()
    }

    /// Restarts each broker that gets a grant, for this many seconds. Returns their names, in order.
    pub fn roll(&mut self, seconds: i64) -> Vec<String> {
        let mut restarted = Vec::new();
        for _ in 0..seconds / 4 {
            self.run();
            for name in self.granted() {
                if self.broker(&name).status.as_ref().unwrap().needs_grant.is_some() {
                    self.start(&name);
                    restarted.push(name);
                }
            }
            self.now += SignedDuration::from_secs(4);
        }
        self.run();
        restarted
    }

    pub fn brokers(&self, which: impl Fn(&Broker) -> bool) -> Vec<String> {
        self.objects.brokers.iter().filter(|broker| which(broker)).map(|broker| broker.name_any()).collect()
    }

    /// The Brokers that may act on their grants.
    pub fn granted(&self) -> Vec<String> {
        self.brokers(|broker| {
            Grant::read(&broker.metadata)
                .is_some_and(|grant| grant.unwrap().permits(&broker.spec.checksum(), self.now))
        })
    }

    pub fn leaving(&self) -> Vec<String> {
        self.brokers(|broker| broker.spec.decommission)
    }

    pub fn status(&mut self) -> &mut BrokerClusterStatus {
        self.cluster.status.get_or_insert_default()
    }

    pub fn slot(&self) -> Option<&str> {
        Some(&self.cluster.status.as_ref()?.disruption.as_ref()?.broker)
    }

    pub fn condition(&mut self, type_: &str) -> String {
        let found = self.status().conditions.iter().find(|condition| condition.type_ == type_).unwrap();
        format!("{}/{}", found.status, found.reason)
    }

    pub fn message(&mut self, type_: &str) -> String {
        self.status().conditions.iter().find(|condition| condition.type_ == type_).unwrap().message.clone()
    }

    #[track_caller]
    pub fn says(&mut self, type_: &str, condition: &str, words: &str) {
        let (found, message) = (self.condition(type_), self.message(type_));
        assert!(found == condition && message.contains(words), "{type_} is {found}: {message}");
    }

    pub fn wait(&mut self, seconds: i64) {
        self.run();
        for _ in 0..seconds {
            self.now += SignedDuration::from_secs(1);
            self.run();
        }
    }

    /// Reports and acts until there is nothing more to do at this moment.
    pub fn run(&mut self) {
        for _ in 0..20 {
            self.observe();
            let Plan { mut steps, status, .. } = self.plan(Freshness::Recent);
            let is_same = self.cluster.status.replace(status.clone()) == Some(status);
            if steps.is_empty() && is_same {
                return;
            }
            steps = self.plan(Freshness::Recent).steps;
            if steps.contains(&Step::ProbeAgain) {
                steps = self.plan(Freshness::Fresh).steps;
            }
            steps.into_iter().for_each(|step| self.apply(step));
            let granted = self.granted();
            assert!(
                granted.iter().all(|name| Some(&**name) == self.slot()),
                "{granted:?} is not in the slot"
            );
        }
        panic!("the planner does not settle: {:?}", self.plan(Freshness::Fresh).steps);
    }

    pub fn plan(&self, freshness: Freshness) -> Plan {
        let (cluster, objects, probes) =
            (&self.cluster, &self.objects, &ProbeResults { freshness, ..self.probes.clone() });
        plan(&Observations {
            cluster,
            objects,
            probes,
            domain: "corp.example",
            is_forwarded: self.is_forwarded,
            failure: self.failure,
            now: self.now,
            is_namespace_terminating: self.is_namespace_terminating,
        })
    }

    pub fn apply(&mut self, step: Step) {
        match step {
            Step::ProbeAgain => panic!("fresh probes need no repeat"),
            Step::SaveStatus(status) => self.cluster.status = Some(*status),
            Step::Cluster(Write::Update { after, .. }) => self.cluster.metadata = after.metadata,
            Step::Cluster(write) => panic!("{write:?}"),
            Step::Broker(write) => store(&mut self.objects.brokers, write),
            Step::Service(write) => store(&mut self.objects.services, write),
            Step::Budget(write) => store(&mut self.objects.budgets, write),
            Step::ConfigMap(write) => store(&mut self.objects.config_maps, write),
            Step::Secret(write) => store(&mut self.objects.secrets, write),
            Step::Generate(order) => store(&mut self.objects.secrets, order.run().unwrap().unwrap()),
            Step::LoadLicense { license, version, .. } => {
                self.status().applied_license = Some(version);
                self.licenses.push(license.0);
            }
            Step::Configure { patch, mut applied, .. } => {
                if let Some((settings, bytes)) =
                    self.settings.as_mut().zip(patch.upsert.get("storage_min_free_bytes"))
                {
                    settings.storage_min_free_bytes = bytes.as_i64().unwrap();
                }
                for node in self.nodes.values_mut() {
                    node.config.config_version += 1;
                    node.config.restart |= patch.upsert.contains_key("needs_restart");
                    applied.version = node.config.config_version;
                }
                self.status().applied_config = Some(applied);
                self.patches.push(patch);
            }
        }
    }

    /// Derives the Pods, the probe results and the Brokers' status from the nodes.
    pub fn observe(&mut self) {
        let members = self.nodes.values().map(|node| node.member.clone()).chain(self.dead_nodes.clone());
        let members: Vec<_> = members.collect();
        (self.objects.pods, self.probes.answers) = Default::default();
        if self.secret("rp-redpanda-superuser").contains_key("password") {
            self.probes.superuser = Some(Superuser { name: "admin".into(), password_has_colon: false });
        }
        for (name, node) in &self.nodes {
            let uid = format!("{name}#{}", node.pod_serial);
            let state = if node.is_up || node.restarts == 0 {
                json!({"running": {}})
            } else {
                json!({"waiting": {}})
            };
            let mut pod: Pod = serde_json::from_value(json!({
                "metadata": {"name": name, "uid": uid, "annotations": node.annotations},
                "status": {
                    "phase": "Running",
                    "hostIP": format!("10.0.0.{}", node.member.node_id),
                    "conditions": [{"type": "Ready", "status": if node.is_up && node.passes_probe { "True" } else { "False" }}],
                    "containerStatuses": [{"name": "redpanda", "restartCount": node.restarts, "state": state}],
                },
            }))
            .unwrap();
            node.revision.write(&mut pod.metadata);
            self.objects.pods.push(pod.into());
            let answer = Answer {
                is_ready: true,
                node_id: Some(node.member.node_id),
                cluster_uuid: Some(node.uuid.into()),
                leader: self.leader,
                members: self.leader.map(|_| members.clone()),
                health: self.leader.map(|_| self.health.clone()),
                config: Some(self.nodes.values().map(|node| node.config.clone()).collect()),
                settings: self.settings.clone(),
                restart: node.probes.clone(),
            };
            let error = node.error.clone().or((!node.is_up).then(|| Error::Unreachable("refused".into())));
            self.probes.answers.insert(uid, error.map_or(Ok(answer), Err));
        }
        for broker in self.objects.brokers.iter_mut().filter(|_| self.has_broker_controller) {
            let status = report(broker, self.nodes.get(&broker.name_any()));
            Arc::make_mut(broker).status = Some(status);
        }
    }
}

fn report(broker: &Broker, node: Option<&Node>) -> BrokerStatus {
    let is_outdated = node.is_some_and(|node| node.revision.difference(&broker.spec.revision()).is_some());
    let is_up = node.is_some_and(|node| node.is_up);
    let condition = |type_, holds| {
        let (status, at) = (if holds { "True" } else { "False" }, "2027-01-01T00:00:00Z");
        json!({"type": type_, "status": status, "reason": "Some", "message": "its own words", "lastTransitionTime": at})
    };
    let phase = match (broker.spec.decommission, node) {
        (true, None) => "Decommissioned",
        (true, Some(_)) => "Decommissioning",
        (false, _) => "Running",
    };
    let mut status = json!({
        "observedGeneration": broker.metadata.generation,
        "phase": phase,
        "podName": node.map(|_| broker.name_any()),
        "nodeID": node.map(|node| node.member.node_id),
        "needsGrant": is_outdated.then_some(if is_up { "Outdated" } else { "Broken" }),
        "conditions": [condition("Quiesced", !is_outdated), condition("Stable", is_up && !is_outdated)],
    });
    status
        .as_object_mut()
        .unwrap()
        .extend(node.into_iter().flat_map(|node| node.status.as_object().unwrap().clone()));
    serde_json::from_value(status).unwrap()
}

fn store<K: Resource>(objects: &mut Vec<Arc<K>>, write: Write<K>) {
    let (Write::Create(object) | Write::Update { before: object, .. } | Write::Delete(object)) = &write;
    let (name, generation) = (object.meta().name.clone(), object.meta().generation);
    objects.retain(|known| known.meta().name != name);
    if let Write::Create(mut object) | Write::Update { after: mut object, .. } = write {
        object.meta_mut().generation = Some(generation.unwrap_or_default() + 1);
        objects.push(object.into());
        objects.sort_by_key(|object| object.meta().name.clone());
    }
}
