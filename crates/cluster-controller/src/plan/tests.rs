//! Cases that the simulation's model leaves out, and that are hard to stage on a real cluster.

mod adopted;
mod defaults;
mod deletion;
mod recovery;
mod rolls;
mod slot;
mod space;
mod status;

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use quorate_core::{
    ClusterId, DisruptionKind, EtcdCluster, Identity, Intent, Layout, Record, Truth, Verdict, names,
    volumes::{DataState, VolumeReport},
};
use quorate_etcd::{Alarm, Peer, Read, Status};
use serde_json::{Value, from_value, json};

use super::*;
use crate::{
    secure::Security,
    world::{Contact, Objects, Placement, Probe, Site, Survey},
};

/// A settled cluster whose first member leads. Member `n` is `db-n`, has the ID `n + 1`, and is on node `n`.
struct Fixture {
    cluster: EtcdCluster,
    objects: Objects,
    survey: Survey,
    security: Security,
    placement: Placement,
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
        let (mut objects, survey) = (Objects::default(), Survey::default());
        let world = World {
            cluster: &cluster,
            objects: &Objects::default(),
            survey: &survey,
            security: &Security::default(),
            site: &Site::default(),
            placement: None,
            failure: None,
            is_namespace_terminating: false,
            now: Timestamp::UNIX_EPOCH,
        };
        let view = View::new(&world);
        let (template, mut roster) = (view.template().unwrap(), Vec::new());

        for serial in 0..size {
            let (name, id) = (names::member("db", serial), MemberId((serial + 1).into()));
            let identity =
                Identity { cluster_id: Some(ClusterId(0xc)), member_id: Some(id), ..view.identity() };
            let record = Record::new(&name, &identity, &Layout::native("ns", "db", &name));
            let mut member = view.new_member(&record, template);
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
            roster.push(Peer {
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
                accused: Vec::new(),
                store: Default::default(),
            };
            let (contact, roster) = (Contact::Reads(Read::Served), Some(roster.clone()));
            (
                peer.name.clone(),
                Probe { contact, served_lately: true, status: Some(status), roster, ..Probe::default() },
            )
        };
        let survey = Survey {
            probes: roster.iter().map(probe).collect(),
            freshness: Freshness::Fresh,
            ..Survey::default()
        };
        let mut fixture = Self {
            cluster,
            objects,
            survey,
            security: Security::default(),
            placement: Placement {
                zones: (0..size).map(|node| (node.to_string(), None)).collect(),
                ..Placement::default()
            },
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
        let Self { cluster, objects, survey, security, placement, failure, is_namespace_terminating, now } =
            self;
        plan(&World {
            cluster,
            objects,
            survey,
            security,
            site: &Site::default(),
            placement: Some(placement),
            failure: *failure,
            is_namespace_terminating: *is_namespace_terminating,
            now: Timestamp::from_second(*now).unwrap(),
        })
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
            Step::Record(status) => status.disruption.map(|slot| (slot.member, slot.kind, slot.then)),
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
                Step::Record(status) => self.cluster.status = Some(*status),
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
        self.survey.probes.get_mut(member).unwrap()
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

#[test]
fn ready_pods_never_make_a_cluster_available() {
    for (contact, expected) in
        [(Contact::Stalled, "False/QuorumLost"), (Contact::Unreachable, "Unknown/Unreachable")]
    {
        let mut fixture = Fixture::new(3);
        fixture.survey.probes.values_mut().for_each(|probe| *probe = Probe { contact, ..Probe::default() });
        assert_eq!(fixture.publish("Available"), expected);
    }
}

#[test]
fn a_quorum_that_reads_is_not_lost_for_want_of_labels() {
    for (last, expected) in [
        ("Bootstrapping", "False/Bootstrapping"),
        ("Dormant", "False/Waking"),
        ("QuorumHealthy", "False/PodPending"),
    ] {
        let mut fixture = Fixture::new(3);
        fixture.objects.pods.iter_mut().for_each(|pod| Arc::make_mut(pod).metadata.labels = None);
        fixture.cluster.status.as_mut().unwrap().conditions[0].reason = last.into();
        assert_eq!([fixture.publish("Available"), fixture.publish("Available")], [expected; 2]);
    }
}

#[test]
fn a_failing_and_overdue_step_still_reports_an_outage() {
    let mut fixture = Fixture::new(3);
    fixture.objects.services.clear();
    fixture.failure = Some((Reason::RequestFailed, "refused"));
    assert_eq!(fixture.publish("Progressing"), "True/Updating");
    fixture.now = 601;
    assert_eq!(fixture.publish("Progressing"), "False/DeadlineExceeded");
    fixture.objects.pods.clear();
    assert_eq!(fixture.publish("Available"), "False/QuorumLost");

    fixture.cluster.metadata.generation = Some(2);
    assert_eq!(fixture.publish("Progressing"), "True/Updating", "an edit restarts the clock");
}

#[test]
fn the_moment_between_two_pods_raises_no_doubt() {
    let mut fixture = Fixture::new(3);
    fixture.objects.pods.pop();
    let messages = fixture.plan().status.conditions.into_iter().map(|it| it.message).collect::<String>();
    assert!(messages.contains("member controller") && !messages.contains('?'), "{messages}");
}

#[test]
fn the_member_controller_is_doubted_only_once_its_silence_has_lasted() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.replicas = 4;
    let member = Arc::make_mut(&mut fixture.objects.members[2]);
    (member.status, member.metadata.creation_timestamp) =
        (None, from_value(json!("1970-01-01T00:00:00Z")).unwrap());
    fixture.objects.pods.pop();
    assert!(!json!(fixture.plan().status).to_string().contains('?'));
    fixture.now = 15;
    assert!(fixture.message("Progressing").ends_with(". Is the member controller running?"));
}

#[test]
fn a_new_leader_changes_nothing_until_it_has_looked() {
    let mut fixture = Fixture::new(3);
    fixture.survey = Survey { freshness: Freshness::Warming, ..Survey::default() };
    let plan = fixture.plan();
    assert_eq!((Some(plan.status), plan.steps), (fixture.cluster.status.clone(), vec![]));
    fixture.objects.members.clear();
    assert_eq!(fixture.publish("Available"), "False/AllMembersLost");
}

#[test]
fn an_unreadable_member_is_not_a_lost_one() {
    let mut fixture = Fixture::new(1);
    (fixture.objects.members, fixture.objects.unreadable) = (Vec::new(), vec!["db-0".into()]);
    assert_eq!(
        (fixture.publish("Progressing").as_str(), fixture.plan().steps),
        ("False/InvalidObject", vec![])
    );
}

#[test]
fn an_alarm_on_any_member_is_an_outage() {
    for (alarm, expected) in [(Alarm::NoSpace, "False/NoSpace"), (Alarm::Corrupt, "False/Corrupt")] {
        let mut fixture = Fixture::new(3);
        fixture.probe("db-2").status.as_mut().unwrap().alarms.push(alarm);
        assert_eq!(fixture.publish("Available"), expected);
    }
}

#[test]
fn a_stranger_at_a_pods_old_address_is_no_evidence_against_it() {
    let replaced = Some(("db-1".into(), DisruptionKind::Replace, Some(Intent::Retire)));
    let mut fixture = Fixture::new(3);
    let probe = fixture.probe("db-1");
    probe.status.as_mut().unwrap().cluster = ClusterId(0xbad);
    assert_eq!(fixture.choice(), replaced, "it advertises this Pod's name");

    fixture.probe("db-1").roster.as_mut().unwrap()[1].client_urls =
        vec!["http://db-1.db.other.svc:2379".into()];
    assert_eq!((fixture.choice(), fixture.plan().status.ready_members), (None, 2));

    *fixture.probe("db-1") =
        Probe { contact: Contact::Stalled, metrics_id: Some(MemberId(0xbad)), ..Probe::default() };
    assert_eq!(fixture.choice(), None);
    fixture.kubelet_says(1, false, json!({"running": {}}));
    assert_eq!(fixture.choice(), replaced, "the kubelet finds it unready");
}

#[test]
fn the_volume_decides_whether_a_failing_member_is_replaced_and_its_log_does_not() {
    let damaged = || Some(DataState::Damaged("member/snap/db is truncated".into()));
    for (data, available_mib, is_replaced) in [
        (damaged(), 1000, true),
        (damaged(), 10, false),
        (Some(DataState::Intact), 1000, false),
        (None, 1000, false),
        // The fixture's Pods carry no seal, so this one is still joining.
        (Some(DataState::Empty), 1000, false),
    ] {
        let mut fixture = Fixture::new(3);
        *fixture.probe("db-1") = Probe::default();
        let words = r#"{"level":"fatal","error":"walpb: crc mismatch"}"#;
        fixture.kubelet_says(1, false, json!({"terminated": {"exitCode": 1, "message": words}}));
        assert!(fixture.plan().steps.iter().any(|step| matches!(step, Step::Attach { .. })));
        fixture.volume("db-1", available_mib, data.clone());
        let replaced = ("db-1".into(), DisruptionKind::Replace, Some(Intent::Retire));
        assert_eq!(fixture.choice(), is_replaced.then_some(replaced), "{data:?}");
    }
}

#[test]
fn a_member_with_sound_files_is_replaced_only_if_it_alone_keeps_panicking() {
    for (exit_code, now, others_serve, is_replaced) in
        [(2, 60, true, true), (2, 59, true, false), (137, 60, true, false), (2, 60, false, false)]
    {
        let mut fixture = Fixture::new(5);
        *fixture.probe("db-1") = Probe::default();
        fixture.volume("db-1", 1000, Some(DataState::Intact));
        let mut status = pod_status(false, json!({"terminated": {"exitCode": exit_code}}));
        status["conditions"][0]["lastTransitionTime"] = json!("1970-01-01T00:00:00Z");
        Arc::make_mut(&mut fixture.objects.pods[1]).status = from_value(status).unwrap();
        if !others_serve {
            *fixture.probe("db-2") = Probe::default();
        }
        fixture.now = now;
        assert_eq!(fixture.choice().map(|it| it.2), is_replaced.then_some(Some(Intent::Retire)));
    }
}

#[test]
fn a_victim_comes_from_the_fullest_zone_unless_one_is_broken() {
    let mut fixture = Fixture::new(4);
    fixture.cluster.spec.replicas = 3;
    fixture.placement.zones = ["a", "a", "b", "c"]
        .iter()
        .enumerate()
        .map(|(node, zone)| (node.to_string(), Some(zone.to_string())))
        .collect();
    assert_eq!(fixture.choice().unwrap().0, "db-1");

    *fixture.probe("db-2") = Probe { served_lately: true, ..Probe::default() };
    assert_eq!(fixture.choice().unwrap().0, "db-1", "one slow answer");
    let promoted = fixture.probe("db-3");
    (promoted.contact, promoted.served_lately, promoted.status.as_mut().unwrap().learner) =
        (Contact::Stalled, false, true);
    assert_eq!(fixture.choice().unwrap().0, "db-1", "just promoted");
    fixture.probe("db-2").served_lately = false;
    assert_eq!(fixture.choice().unwrap().0, "db-2");
}

#[test]
fn a_member_removed_by_hand_is_retired_with_its_claim_kept() {
    let mut fixture = Fixture::new(3);
    fixture.survey.probes.values_mut().for_each(|probe| drop(probe.roster.as_mut().unwrap().pop()));
    *fixture.probe("db-2") = Probe::default();
    let [Step::Member(Write::Update { after, .. })] = &fixture.plan().steps[..] else {
        panic!("expected one update")
    };
    assert_eq!((after.metadata.name.as_deref(), after.spec.intent), (Some("db-2"), Intent::Retire));
}

#[test]
fn no_pod_is_stopped_that_would_have_no_certificate_to_start_with() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.options.snapshot_count = Some(1);
    assert_eq!(fixture.choice().unwrap().1, DisruptionKind::Restart);
    fixture.security.problem = Some(Verdict::new(Truth::False, Reason::CertificateInvalid, ""));
    assert_eq!((fixture.publish("Ready").as_str(), fixture.choice()), ("False/CertificateInvalid", None));

    fixture.cluster.spec.replicas = 1;
    assert_eq!(fixture.choice().unwrap().1, DisruptionKind::ScaleDown, "the certificates in use still work");
    fixture.security.is_unfit = true;
    assert_eq!(fixture.choice(), None);
}

#[test]
fn no_disruption_begins_while_the_guard_holds_the_slot() {
    let mut fixture = Fixture::new(3);
    fixture.cluster.spec.options.snapshot_count = Some(1);
    let reservation = quorate_core::Reservation::new("db-2", "db-2", Timestamp::from_second(10).unwrap());
    fixture.cluster.status.as_mut().unwrap().reservation = Some(reservation);
    assert_eq!((fixture.publish("Progressing").as_str(), fixture.choice()), ("True/Rolling", None));
    fixture.now = 10;
    assert_eq!(fixture.choice().unwrap().1, DisruptionKind::Restart);
}

#[test]
fn members_resumed_from_claims_are_offered_to_clients_even_without_roots_password() {
    let mut fixture = Fixture::new(1);
    Arc::make_mut(&mut fixture.objects.members[0]).spec.voter = false;
    Arc::make_mut(&mut fixture.objects.pods[0]).metadata.labels = None;
    *fixture.probe("db-0") = Probe { contact: Contact::Reads(Read::Denied), ..Probe::default() };
    let votes = |step: &Step| matches!(step, Step::Member(Write::Update { after, .. }) if after.spec.voter);
    assert!(fixture.plan().steps.iter().any(votes));
}

#[test]
fn a_learner_that_the_leader_keeps_refusing_is_offered_to_each_voter() {
    let mut fixture = Fixture::new(2);
    fixture.cluster.spec.replicas = 3;
    let Some(Step::Member(Write::Create(mut member))) = fixture.plan().steps.pop() else {
        panic!("none is made")
    };
    let reserved = json!({"type": "Provisioned", "status": "False", "reason": "Reserved", "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"});
    member.status = from_value(json!({"conditions": [reserved]})).unwrap();
    fixture.objects.members.push(member.into());
    fixture.cluster.status.as_mut().unwrap().next_serial = Some(3);
    assert_eq!(fixture.publish("Progressing"), "True/ScalingUp");
    for (now, asked) in [(1, "db-0"), (10, "db-0"), (11, "db-1")] {
        fixture.now = now;
        assert!(matches!(&fixture.plan().steps[..], [Step::Etcd { via, .. }] if via == asked), "at {now}");
    }
}

#[test]
fn a_cluster_that_no_client_can_connect_to_is_not_available() {
    let mut fixture = Fixture::new(1);
    fixture.security.has_expired_server = true;
    assert_eq!(fixture.publish("Available"), "False/CertificateExpired");
}

#[test]
fn a_sleeping_member_wakes_only_with_certificates_and_with_the_current_cas() {
    let mut fixture = Fixture::new(1);
    fixture.objects.pods.clear();
    Arc::make_mut(&mut fixture.objects.members[0]).spec.intent = Intent::Sleep;
    (fixture.security.is_unfit, fixture.security.pod_tls.peer_ca) = (true, Some("new".into()));
    assert_eq!(fixture.plan().steps, []);

    fixture.security.is_unfit = false;
    let [Step::Member(Write::Update { after, .. })] = &fixture.plan().steps[..] else {
        panic!("it sleeps on")
    };
    assert_eq!((after.spec.intent, after.spec.template.tls.peer_ca.as_deref()), (Intent::Run, Some("new")));
}

#[test]
fn a_learner_is_promoted_only_once_it_answers_clients() {
    for answers in [true, false] {
        let mut fixture = Fixture::new(2);
        fixture.cluster.spec.replicas = 3;
        fixture.probe("db-0").roster.as_mut().unwrap()[1].learner = true;
        let (status, metrics_id) =
            (fixture.probe("db-1").status.take().filter(|_| answers), Some(MemberId(2)));
        *fixture.probe("db-1") = Probe { contact: Contact::Stalled, status, metrics_id, ..Probe::default() };
        Arc::make_mut(&mut fixture.objects.members[1]).spec.voter = false;
        let pod = &mut Arc::make_mut(&mut fixture.objects.pods[1]).metadata;
        pod.labels = None;
        let seal = [
            (names::INITIAL_CLUSTER, "db-1=https://db-1.ns.svc:2380"),
            (names::INITIAL_CLUSTER_STATE, "existing"),
        ];
        pod.annotations.as_mut().unwrap().extend(seal.map(|(key, value)| (key.into(), value.into())));

        let promote = Step::Etcd { via: "db-0".into(), call: Call::Promote(MemberId(2)) };
        assert_eq!(fixture.plan().steps.contains(&promote), answers);
    }
}

#[test]
fn a_member_decommissioned_under_a_corrupt_alarm_keeps_its_claim() {
    let mut fixture = Fixture::new(3);
    Arc::make_mut(&mut fixture.objects.members[1]).spec.decommission = true;
    assert_eq!(fixture.choice().unwrap().2, Some(Intent::AwaitReplacement));
    fixture.probe("db-0").status.as_mut().unwrap().alarms.push(Alarm::Corrupt);
    assert_eq!(fixture.choice().unwrap().2, Some(Intent::Retire));
}

#[test]
fn waking_into_a_roll_is_no_outage_until_it_is_overdue() {
    let mut fixture = Fixture::new(3);
    (fixture.cluster.spec.replicas, fixture.objects.pods) = (0, Vec::new());
    assert_eq!(fixture.publish("Available"), "False/Dormant");
    (fixture.cluster.spec.replicas, fixture.cluster.spec.options.snapshot_count) = (3, Some(1));
    assert_eq!(
        (fixture.publish("Progressing"), fixture.publish("Available")),
        ("True/Rolling".into(), "False/Waking".into())
    );
    fixture.now = 601;
    assert_eq!(fixture.publish("Available"), "False/QuorumLost");
}
