//! The planner's branches, from the Broker `rp-1` of a healthy cluster of three.
#![cfg(test)]

mod adoption;
mod decommission;
mod deletion;
mod identity;
mod replace;
mod restart;

use std::{sync::Arc, time::Duration};

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim as Claim, Pod},
    jiff::{SignedDuration, Timestamp},
};
use kube::ResourceExt;
use quorate_broker_controller::{
    observations::{ClusterAnswer, Objects, Observations, OwnAnswer, ProbeError, ProbeResults},
    plan::{Plan, Step, plan},
};
use quorate_core::{
    Write,
    broker::{Broker, BrokerStatus, Grant, Need, NodeId, Phase, names},
};
use quorate_redpanda::{self as redpanda, Membership};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, from_value, json};

const START: &str = "2030-01-01T00:00:00Z";
const NOTHING: [&str; 0] = [];

fn member(id: i32, address: &str) -> redpanda::Broker {
    redpanda::Broker {
        node_id: NodeId(id),
        membership_status: Membership::Active,
        is_alive: Some(true),
        internal_rpc_address: address.into(),
        ..Default::default()
    }
}

fn host(index: i32) -> String {
    format!("rp-{index}.rp.prod.svc.cluster.local.")
}

fn merge(into: &mut Value, patch: Value) {
    let Value::Object(fields) = patch else { return *into = patch };
    for (key, value) in fields {
        match value {
            Value::Null => drop(into.as_object_mut().map(|into| into.remove(&key))),
            value => merge(&mut into[key], value),
        }
    }
}

fn patched<K: Serialize + DeserializeOwned>(object: &K, patch: Value) -> K {
    let mut value = json!(object);
    merge(&mut value, patch);
    from_value(value).unwrap()
}

fn terminating() -> Value {
    json!({"metadata": {"deletionTimestamp": START}})
}

#[derive(Clone)]
struct Case {
    broker: Broker,
    objects: Objects,
    probes: ProbeResults,
    is_forwarded: bool,
    now: Timestamp,
    uids: u32,
}

impl Case {
    /// A Broker that has only just been created, beside two that run.
    fn new() -> Self {
        let claim =
            json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": "1Gi"}}}});
        let broker = json!({
            "metadata": {"namespace": "prod", "name": "rp-1", "uid": "broker", "creationTimestamp": START},
            "spec": {
                "clusterRef": {"name": "rp"}, "networkIndex": 1, "storage": {"volumeClaimTemplates": [claim]},
                "podTemplate": {"spec": {"containers": [{"name": "redpanda", "image": "redpanda:1"}]}},
            },
        });
        let peer =
            |name| json!({"metadata": {"namespace": "prod", "name": name}, "spec": {"subdomain": "rp"}});
        let peers = ["rp-0", "rp-2"].map(|name| Arc::new(from_value(peer(name)).unwrap())).into();
        let health = redpanda::Health { controller_id: Some(NodeId(0)), ..Default::default() };
        let members = vec![member(0, &host(0)), member(2, &host(2))];
        Self {
            broker: from_value(broker).unwrap(),
            objects: Objects { peers, ..Objects::default() },
            is_forwarded: false,
            probes: ProbeResults {
                cluster: Ok(ClusterAnswer {
                    uuid: Some("ours".into()),
                    members,
                    health: Some(health),
                    decommission: None,
                    partitions: Some(Vec::new()),
                }),
                ..ProbeResults::default()
            },
            now: START.parse().unwrap(),
            uids: 0,
        }
    }

    fn stable() -> Self {
        let mut case = Self::new();
        case.settle();
        case.start(1).settle();
        case.says("Stable=True/Reconciled", "");
        case
    }

    /// The Pod runs, and its broker joins as this node.
    fn start(&mut self, id: i32) -> &mut Self {
        if !self.cluster().members.iter().any(|member| member.node_id.0 == id) {
            self.cluster().members.push(member(id, &host(1)));
        }
        self.probes.pod_uid = self.objects.pod.as_ref().unwrap().uid();
        self.probes.own = Ok(OwnAnswer {
            id: NodeId(id),
            cluster_uuid: Some("ours".into()),
            is_ready: true,
            knows_leader: true,
            is_drained: false,
        });
        self.claim(json!({"spec": {"volumeName": format!("volume-{id}")}, "status": {"phase": "Bound"}}));
        self.kubelet(json!({"running": {}}), "True")
    }

    fn crash(&mut self) -> &mut Self {
        self.probes.own = Err(ProbeError::unreachable("connection refused"));
        self.kubelet(json!({"terminated": {"exitCode": 1}}), "False")
    }

    fn kubelet(&mut self, state: Value, ready: &str) -> &mut Self {
        let container = json!({"name": "redpanda", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        let conditions = json!([{"type": "Ready", "status": ready}]);
        let status = json!({"podIP": "10.0.0.7", "conditions": conditions, "containerStatuses": [container]});
        self.pod(json!({"spec": {"nodeName": "node1"}, "status": status}))
    }

    fn edit(&mut self, patch: Value) -> &mut Self {
        self.broker = patched(&self.broker, patch);
        self
    }

    fn spec(&mut self, patch: Value) -> &mut Self {
        self.edit(json!({"spec": patch}))
    }

    fn annotate(&mut self, key: &str, value: impl Serialize) -> &mut Self {
        self.edit(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn grant(&mut self) -> &mut Self {
        let deadline = self.now + SignedDuration::from_mins(10);
        self.annotate(
            names::ROLL_GRANT,
            Grant { checksum: self.broker.spec.checksum(), deadline }.to_string(),
        )
    }

    fn pod(&mut self, patch: Value) -> &mut Self {
        self.objects.pod = Some(Arc::new(patched::<Pod>(self.objects.pod.as_ref().unwrap(), patch)));
        self
    }

    fn claim(&mut self, patch: Value) -> &mut Self {
        self.objects.claims[0] = Arc::new(patched::<Claim>(&self.objects.claims[0], patch));
        self
    }

    fn wait(&mut self, seconds: i64) -> &mut Self {
        self.now += SignedDuration::from_secs(seconds);
        self
    }

    fn cluster(&mut self) -> &mut ClusterAnswer {
        self.probes.cluster.as_mut().unwrap()
    }

    fn node(&mut self, id: i32) -> &mut redpanda::Broker {
        self.cluster().members.iter_mut().find(|member| member.node_id.0 == id).unwrap()
    }

    fn forget(&mut self, id: i32) -> &mut Self {
        self.cluster().members.retain(|member| member.node_id.0 != id);
        self
    }

    fn plan(&self) -> Plan {
        let Self { broker, objects, probes, now, .. } = self;
        plan(&Observations {
            broker,
            objects,
            probes,
            failure: None,
            unbind_after: Duration::from_secs(300),
            is_forwarded: self.is_forwarded,
            now: *now,
        })
    }

    fn status(&self) -> BrokerStatus {
        self.plan().status
    }

    #[track_caller]
    fn says(&self, expected: &str, words: &str) -> BrokerStatus {
        let status = self.status();
        let lines =
            status.conditions.iter().map(|c| format!("{}={}/{}: {}", c.type_, c.status, c.reason, c.message));
        let lines: Vec<_> = lines.collect();
        assert!(lines.iter().any(|line| line.starts_with(expected) && line.contains(words)), "{lines:#?}");
        status
    }

    /// Carries out plans until only Redpanda or the kubelet can move, and returns the steps. What is deleted
    /// stays, terminating.
    fn settle(&mut self) -> Vec<String> {
        let mut done = Vec::new();
        for _ in 0..20 {
            self.broker.status = Some(self.status());
            let steps: Vec<_> = self.plan().chains.into_iter().flatten().collect();
            let is_last = steps.is_empty() || steps.iter().any(|step| matches!(step, Step::Admin(..)));
            done.extend(steps.into_iter().map(|step| self.apply(step)));
            if is_last {
                return done;
            }
        }
        panic!("it never settles: {done:?}");
    }

    fn apply(&mut self, step: Step) -> String {
        self.uids += 1;
        let born =
            json!({"metadata": {"uid": self.uids.to_string(), "creationTimestamp": self.now.to_string()}});
        fn written<K: Serialize + DeserializeOwned>(write: Write<K>, born: Value) -> (&'static str, K) {
            match write {
                Write::Create(object) => ("create", patched(&*object, born)),
                Write::Update { after, .. } => ("update", *after),
                Write::Delete(object) => ("delete", patched(&*object, terminating())),
            }
        }
        match step {
            Step::Broker(write) => {
                self.broker = written(write, born).1;
                if self.broker.finalizers().contains(&names::FINALIZER.into()) {
                    "add finalizer"
                } else {
                    "remove finalizer"
                }
                .into()
            }
            Step::SaveStatus(status) => {
                self.broker.status = Some(*status);
                "save status".into()
            }
            Step::Pod(write) => {
                let (verb, pod) = written(write, born);
                self.objects.pod = Some(Arc::new(pod));
                format!("{verb} pod")
            }
            Step::Claim(write) => {
                let (verb, claim) = written(write, born);
                self.objects.claims.retain(|other| other.name_any() != claim.name_any());
                self.objects.claims.insert(0, Arc::new(claim));
                format!("{verb} claim")
            }
            Step::DryRun(_) => "dry run".into(),
            Step::Retain(_) => "retain".into(),
            Step::Admin(call, node) => format!("{call:?} {node}"),
            Step::Announce(notice) => if notice.warning { "warning" } else { "event" }.into(),
        }
    }
}

#[test]
fn a_new_broker_needs_no_grant_and_then_nothing_more_is_written() {
    let mut case = Case::new();
    assert_eq!(case.settle(), ["add finalizer", "save status", "create claim", "create pod"]);
    assert_eq!(case.status().phase, Phase::Provisioning);
    assert_eq!(case.start(1).settle(), ["update claim"]);
    let status = case.says("Stable=True", "");
    assert_eq!((status.phase, status.node_id, status.conditions.len()), (Phase::Running, Some(NodeId(1)), 7));
    assert_eq!(case.wait(3600).settle(), NOTHING);
    assert_eq!(case.status(), status);
}

#[test]
fn a_pod_that_is_gone_or_has_ended_comes_back_without_a_grant() {
    let mut case = Case::stable();
    assert_eq!(case.pod(json!({"status": {"phase": "Failed"}})).settle(), ["delete pod"]);
    case.objects.pod = None;
    assert_eq!(case.settle(), ["create pod"]);
    // The old Pod's answer says nothing of this one.
    case.says("Ready=False/PodPending", "");
}

#[test]
fn an_invalid_template_never_stops_the_running_pod() {
    for (spec, words) in [
        (json!({"containers": [{"name": "redpanda", "image": "a", "arg": []}]}), ".containers[0].arg"),
        (json!({"containers": "redpanda"}), "spec.podTemplate.spec: invalid type"),
        (json!({"containers": []}), "at least one container"),
    ] {
        let mut case = Case::stable();
        assert_eq!(case.spec(json!({"podTemplate": {"spec": spec}})).grant().crash().settle(), NOTHING);
        assert_eq!(case.says("Stable=False/InvalidObject", words).phase, Phase::Stuck);
    }
}

#[test]
fn a_claim_grows_and_never_shrinks() {
    for (size, steps) in [(json!("2Gi"), 1), (json!(1_u64 << 31), 1), (json!("1024Mi"), 0), (json!("1Mi"), 0)]
    {
        let claim =
            json!({"metadata": {"name": "data"}, "spec": {"resources": {"requests": {"storage": size}}}});
        let done = Case::stable().spec(json!({"storage": {"volumeClaimTemplates": [claim]}})).settle();
        assert_eq!(done, vec!["update claim"; steps], "{size}");
    }
}

#[test]
fn a_pod_gets_its_nodes_rack_once() {
    for (labels, expected) in
        [(json!({"zone": "007"}), r#"redpanda.rack="007""#), (json!({}), r#"redpanda.rack="""#)]
    {
        let mut case = Case::stable();
        assert_eq!(
            case.pod(json!({"metadata": {"annotations": {names::RACK_LABEL: "zone"}}})).settle(),
            NOTHING
        );
        case.objects.node_labels = from_value(labels).unwrap();
        assert_eq!(case.settle(), ["update pod"]);
        assert_eq!(case.objects.pod.unwrap().annotations()[names::RACK_SETTING], expected);
    }
}

#[test]
fn an_existing_claim_gets_the_version_of_its_clusters_defaults() {
    let claim =
        json!({"metadata": {"name": "data", "annotations": {names::DEFAULTS_VERSION: "2"}}, "spec": {}});
    let mut case = Case::stable();
    case.spec(json!({"storage": {"volumeClaimTemplates": [claim]}})).settle();
    assert_eq!(case.objects.claims[0].annotations()[names::DEFAULTS_VERSION], "2");
}

#[test]
fn a_pause_stops_every_change() {
    let mut case = Case::stable();
    case.objects.pod = None;
    case.objects.cluster = Some(from_value(json!({"annotations": {"quorate.io/paused": "true"}})).unwrap());
    assert_eq!(case.settle(), NOTHING);
    case.objects.cluster = None;
    assert_eq!(case.annotate("quorate.io/paused", "true").settle(), NOTHING);
    case.says("Quiesced=False/Paused", "");
}

#[test]
fn readiness_is_measured_and_not_taken_from_the_pod() {
    let mut case = Case::stable();
    case.probes.own.as_mut().unwrap().knows_leader = false;
    case.says("Ready=False/QuorumLost", "");
    case.probes.own = Err(ProbeError::unreachable("no answer"));
    case.says("Ready=Unknown/Unreachable", "no answer");
    case.node(1).is_alive = Some(false);
    case.says("Ready=False/Unreachable", "report it as down");
    case.start(1).says("Ready=False/Unreachable", "do not hear from it");
}
