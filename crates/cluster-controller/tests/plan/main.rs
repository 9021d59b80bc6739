//! The fixture for cases that the simulation's model leaves out, and that are hard to stage on a real cluster.
#![cfg(test)]

mod adopted;
mod defaults;
mod deletion;
mod expose;
mod external;
mod joining;
mod membership;
mod new_pods;
mod pacing;
mod recovery;
mod remote;
mod resize;
mod rolls;
mod slot;
mod space;
mod status;
mod storage;
mod versions;

use std::sync::Arc;

use k8s_openapi::{api::core::v1::Service, jiff::Timestamp};
use quorate_core::{
    ClusterId, DisruptionKind, DryRun, EtcdCluster, EtcdClusterStatus, EtcdMember, Identity, Intent, Layout,
    MemberId, Reason, Record, Truth, Verdict, Write, names, template,
    volumes::{DataState, VolumeReport},
};
use quorate_etcd::{Alarm, Password, Peer, Read, Status};
use serde_json::{Value, from_value, json};

use quorate_cluster_controller::{messages::Outcome, observations::*, plan::*};
use quorate_lifecycle::{Freshness, TICK};
use quorate_pki::{self as pki, Login, Security};

/// A settled cluster whose first member leads. Member `n` is `db-n`, has the ID `n + 1`, and is on node `n`.
struct Fixture {
    cluster: EtcdCluster,
    objects: Objects,
    results: ProbeResults,
    maintenance: MaintenanceLog,
    refusals: Refusals,
    security: Security,
    environment: Environment,
    placement: Placement,
    volume_reach: Option<VolumeReach>,
    roll_permit: RollPermit,
    /// The member controller has already passed a dry run for each member that needs one.
    passes_dry_runs: bool,
    failure: Option<(Reason, &'static str)>,
    is_namespace_terminating: bool,
    now: i64,
}

impl Fixture {
    fn new(size: u32) -> Self {
        let mut defaults = template::defaults();
        (defaults.pod_edition, defaults.founded_on) = (template::POD_EDITION, "3.6.0".parse().ok());
        Self::with(json!({"replicas": size}), json!(defaults))
    }

    fn with(spec: Value, defaults: Value) -> Self {
        let size = u32::try_from(spec["replicas"].as_u64().unwrap()).unwrap();
        let status = json!({"clusterID": "c", "clusterToken": "t", "nextSerial": size, "defaults": defaults});
        let metadata = json!({"name": "db", "namespace": "ns", "uid": "u", "generation": 1});
        let cluster: EtcdCluster =
            from_value(json!({"metadata": metadata, "spec": spec, "status": status})).unwrap();
        let (mut objects, results) = (Objects::default(), ProbeResults::default());
        let world = Observations {
            cluster: &cluster,
            objects: &Objects::default(),
            results: &results,
            security: &Security::default(),
            environment: &Environment::default(),
            maintenance: &MaintenanceLog::default(),
            refusals: &Refusals::default(),
            placement: None,
            volume_reach: None,
            roll_permit: RollPermit::Unlimited,
            failure: None,
            is_namespace_terminating: false,
            now: Timestamp::UNIX_EPOCH,
        };
        let facts = facts::derive(world);
        let (template, mut member_list) = (facts.template().unwrap(), Vec::new());

        for serial in 0..size {
            let (name, id) = (names::member("db", serial), MemberId((serial + 1).into()));
            let identity =
                Identity { cluster_id: Some(ClusterId(0xc)), member_id: Some(id), ..facts.identity() };
            let record = Record::new(&name, &identity, &Layout::native("ns", "db", &name));
            let mut member = facts.new_member(&record, template);
            member.spec.voter = true;
            let running = json!({"type": "Provisioned", "status": "True", "reason": "Running", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
            member.status = from_value(json!({"conditions": [running]})).unwrap();
            objects.members.push(Arc::new(member));
            objects.pods.push(Arc::new(from_value(json!({
                "metadata": {"name": name, "uid": name, "labels": {names::VOTER_LABEL: "true"}, "annotations": {names::REVISION: template.revision()}},
                "spec": {"nodeName": serial.to_string(), "containers": []},
                "status": pod_status(true, json!({"running": {}})),
            })).unwrap()));
            let client_urls = vec![format!("http://{name}.db.ns.svc:2379")];
            member_list.push(Peer {
                id,
                name,
                urls: vec![record.layout.peer_url],
                learner: false,
                started: true,
                client_urls,
            });
        }
        let probe = |peer: &Peer| {
            let (leader, version) = (Some(MemberId(1)), Some(template.version));
            let status = Status {
                cluster: ClusterId(0xc),
                member: peer.id,
                leader,
                learner: false,
                version,
                alarms: Vec::new(),
                corrupt_members: Vec::new(),
                store: Default::default(),
            };
            let (contact, member_list) = (Contact::Reads(Read::Served), Some(member_list.clone()));
            (
                peer.name.clone(),
                Probe { contact, served_lately: true, status: Some(status), member_list, ..Probe::default() },
            )
        };
        let results = ProbeResults {
            probes: member_list.iter().map(probe).collect(),
            freshness: Freshness::Fresh,
            ..ProbeResults::default()
        };
        let mut fixture = Self {
            cluster,
            objects,
            results,
            maintenance: MaintenanceLog::default(),
            refusals: Refusals::default(),
            security: Security::default(),
            environment: Environment::default(),
            placement: Placement {
                zones: (0..size).map(|node| (node.to_string(), None)).collect(),
                ..Placement::default()
            },
            volume_reach: None,
            roll_permit: RollPermit::Unlimited,
            passes_dry_runs: true,
            failure: None,
            is_namespace_terminating: false,
            now: 0,
        };
        for step in fixture.plan().steps {
            match step {
                Step::Service(Write::Create(service)) => fixture.objects.services.push(service.into()),
                Step::Budget(Write::Create(budget)) => fixture.objects.budgets.push(budget.into()),
                other => panic!("the fixture is not settled: {other:?}"),
            }
        }
        assert_eq!(fixture.publish("Ready"), "True/QuorumHealthy");
        fixture
    }

    fn plan(&self) -> Plan {
        let seen = Observations {
            cluster: &self.cluster,
            objects: &self.objects,
            results: &self.results,
            security: &self.security,
            environment: &self.environment,
            maintenance: &self.maintenance,
            refusals: &self.refusals,
            placement: Some(&self.placement),
            volume_reach: self.volume_reach.as_ref(),
            roll_permit: self.roll_permit,
            failure: self.failure,
            is_namespace_terminating: self.is_namespace_terminating,
            now: Timestamp::from_second(self.now).unwrap(),
        };
        let (facts, mut objects) = (facts::derive(seen), self.objects.clone());
        for object in objects.members.iter_mut().filter(|_| self.passes_dry_runs).map(Arc::make_mut) {
            let member = facts.member(object.metadata.name.as_ref().unwrap());
            let is_due =
                facts.preparation.is_some() || member.is_some_and(|member| facts.is_outdated(member));
            let next = facts.target.as_ref().ok().or(facts.wanted());
            object.spec.next_template = next.filter(|_| is_due).cloned();
            let passed = next.map(|next| DryRun { revision: next.revision(), refusal: None });
            object.status.iter_mut().for_each(|status| status.dry_run.clone_from(&passed));
        }
        plan(Observations { objects: &objects, ..seen })
    }

    /// Merges fields into the spec.
    fn edit(&mut self, fields: Value) {
        let mut spec = json!(self.cluster.spec);
        json_patch::merge(&mut spec, &fields);
        self.cluster.spec = from_value(spec).unwrap();
    }

    fn member(&mut self, serial: usize) -> &mut EtcdMember {
        Arc::make_mut(&mut self.objects.members[serial])
    }

    /// Binds each member's claim to a volume of this class and size.
    fn with_volumes(mut self, class: &str, size: &str) -> Self {
        self = self.with_claims(size);
        for claim in &mut self.objects.claims {
            let spec = json!({"volumeName": "pv", "storageClassName": class, "resources": {"requests": {"storage": size}}});
            Arc::make_mut(claim).spec = from_value(spec).unwrap();
        }
        self
    }

    /// The member that the plan creates.
    fn created(&self) -> Option<EtcdMember> {
        self.plan().steps.into_iter().find_map(|step| match step {
            Step::Member(Write::Create(member)) => Some(*member),
            _ => None,
        })
    }

    /// Its etcd has exited, and answers nothing.
    fn crash(&mut self, serial: usize) {
        *self.probe(&format!("db-{serial}")) = Probe::default();
        self.kubelet_says(serial, false, json!({"terminated": {"exitCode": 1}}));
    }

    /// Stores the status, and returns one of its conditions.
    fn publish(&mut self, type_: &str) -> String {
        let status = self.cluster.status.insert(self.plan().status);
        let condition = status.conditions.iter().find(|condition| condition.type_ == type_).unwrap();
        format!("{}/{}", condition.status, condition.reason)
    }

    /// Who the plan gives the disruption slot to, and for what.
    fn choice(&self) -> Option<(String, DisruptionKind, Option<Intent>)> {
        self.plan().steps.into_iter().find_map(|step| match step {
            Step::SaveStatus(status) => status.disruption.map(|slot| (slot.member, slot.kind, slot.then)),
            _ => None,
        })
    }

    /// Gives each member a claim of this capacity, and the claims and Pods their records.
    fn with_claims(mut self, capacity: &str) -> Self {
        for (member, pod) in self.objects.members.iter().zip(&mut self.objects.pods) {
            let (name, meta) = (member.metadata.name.clone().unwrap(), &mut Arc::make_mut(pod).metadata);
            meta.labels.get_or_insert_default().insert(names::MEMBER_LABEL.into(), name.clone());
            Record::new(&name, &member.spec.identity, &member.spec.layout).write(meta);
            let mut meta = meta.clone();
            meta.name = Some(names::claim(&name));
            quorate_core::metadata::prevent_pruning(&mut meta);
            let claim = json!({"metadata": meta, "status": {"capacity": {"storage": capacity}}});
            self.objects.claims.push(Arc::new(from_value(claim).unwrap()));
        }
        self
    }

    /// Carries out the plan's writes to the cluster, its members and its Pods, and returns the other steps.
    fn apply(&mut self) -> Vec<Step> {
        fn put<K: kube::Resource>(all: &mut [Arc<K>], after: K) {
            let place = all.iter().position(|it| it.meta().name == after.meta().name).unwrap();
            all[place] = Arc::new(after);
        }
        let mut rest = Vec::new();
        for step in self.plan().steps {
            match step {
                Step::SaveStatus(status) => self.cluster.status = Some(*status),
                Step::Cluster(Write::Update { after, .. }) => self.cluster = *after,
                Step::Pod(Write::Update { after, .. }) => put(&mut self.objects.pods, *after),
                Step::Member(Write::Update { after, .. }) => put(&mut self.objects.members, *after),
                other => rest.push(other),
            }
        }
        rest
    }

    /// Lets the member in the slot be drained, if the plan does that, and the time for that go by.
    fn drain(&mut self) {
        for _ in 0..2 {
            if self.plan().steps.iter().any(|step| matches!(step, Step::Pod(_))) {
                self.apply();
            }
        }
        self.now += 2;
    }

    fn message(&self, type_: &str) -> String {
        self.plan().status.conditions.into_iter().find(|condition| condition.type_ == type_).unwrap().message
    }

    /// Has the volume monitor of a member report on an 8 GiB volume.
    fn volume(&mut self, member: &str, available_mib: i64, data: Option<DataState>) {
        let report = VolumeReport { capacity_bytes: 8 << 30, available_bytes: available_mib << 20, data };
        self.probe(member).volume = Some(report);
    }

    fn probe(&mut self, member: &str) -> &mut Probe {
        self.results.probes.get_mut(member).unwrap()
    }

    fn kubelet_says(&mut self, serial: usize, ready: bool, state: Value) {
        Arc::make_mut(&mut self.objects.pods[serial]).status = from_value(pod_status(ready, state)).unwrap();
    }
}

fn pod_status(ready: bool, state: Value) -> Value {
    json!({
        "conditions": [{"type": "Ready", "status": if ready { "True" } else { "False" }}],
        "containerStatuses": [{"name": "etcd", "image": "", "imageID": "", "restartCount": if ready { 0 } else { 99 }, "ready": ready, "state": state}],
    })
}
