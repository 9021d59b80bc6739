use quorate_core::recovery::{EtcdRecovery, RecoveryPhase, RecoveryStage};

use super::*;

impl Fixture {
    /// Three members with claims, which answer without a quorum and are at these revisions.
    fn without_quorum(revisions: [i64; 3]) -> Self {
        let mut fixture = Self::new(3).with_claims("1Gi");
        for (probe, revision) in fixture.results.probes.values_mut().zip(revisions) {
            *probe =
                Probe { contact: Contact::Stalled, metrics_revision: Some(revision), ..Probe::default() };
        }
        assert_eq!(fixture.publish("Available"), "False/QuorumLost");
        fixture
    }

    fn ask(&mut self, from: Value) -> &mut EtcdRecovery {
        let metadata =
            json!({"name": "r", "uid": "r", "generation": 1, "creationTimestamp": "1970-01-01T00:00:00Z"});
        let spec = json!({"clusterRef": {"name": "db"}, "clusterToken": "t", "incarnation": 0, "from": from});
        self.objects.requests =
            vec![Arc::new(from_value(json!({"metadata": metadata, "spec": spec})).unwrap())];
        Arc::make_mut(&mut self.objects.requests[0])
    }

    fn answer(&self) -> Option<(RecoveryPhase, String)> {
        self.plan().steps.into_iter().find_map(|step| match step {
            Step::RecoveryStatus { status, .. } => Some((status.phase, status.message)),
            _ => None,
        })
    }

    fn refusal(&self) -> String {
        let (phase, message) = self.answer().unwrap();
        assert_eq!((phase, self.recorded()), (RecoveryPhase::Refused, None));
        message
    }

    fn recorded(&self) -> Option<EtcdClusterStatus> {
        self.plan().steps.into_iter().find_map(|step| match step {
            Step::SaveStatus(status) => Some(*status),
            _ => None,
        })
    }

    fn survivor(&self) -> Option<String> {
        self.recorded()?.recovery?.member
    }

    /// Lands writes to status and members until there are none, with the member controller saying `reason`.
    fn run(&mut self, reason: &str) -> RecoveryStage {
        let said = json!({"conditions": [{"type": "Provisioned", "status": "False", "reason": reason, "message": "", "lastTransitionTime": "1970-01-01T00:00:00Z"}]});
        for _ in 0..20 {
            for step in self.plan().steps {
                match step {
                    Step::SaveStatus(status) => self.cluster.status = Some(*status),
                    Step::Member(Write::Create(mut member) | Write::Update { after: mut member, .. }) => {
                        member.status = from_value(said.clone()).unwrap();
                        self.objects.members.retain(|other| other.metadata.name != member.metadata.name);
                        self.objects.members.push(member.into());
                    }
                    _ => {}
                }
            }
        }
        self.cluster.status.clone().unwrap().recovery.unwrap().stage
    }

    fn intents(&self) -> Vec<(Intent, bool)> {
        let mut members = self.objects.members.clone();
        members.sort_by_key(|member| member.metadata.name.clone());
        members.iter().map(|member| (member.spec.intent, member.spec.seed.is_some())).collect()
    }

    fn disowned(&self) -> Vec<String> {
        let name = |step| match step {
            Step::Pod(Write::Update { after, .. }) => after.metadata.name,
            _ => None,
        };
        self.plan().steps.into_iter().filter_map(name).collect()
    }
}

fn snapshot() -> Value {
    json!({"snapshot": {"source": {"pvc": {"claimName": "backups", "subPath": "a.db"}}}})
}

#[test]
fn a_cluster_that_may_have_a_quorum_is_recovered_only_by_force() {
    let mut fixture = Fixture::without_quorum([1, 1, 1]);
    fixture.ask(json!({"survivor": {}}));
    fixture.probe("db-1").served_lately = true;
    assert!(fixture.refusal().contains("has a quorum"), "though the last report says otherwise");

    fixture.results.probes.values_mut().for_each(|probe| *probe = Probe::default());
    assert_eq!(fixture.publish("Available"), "Unknown/Unreachable");
    for from in [json!({"survivor": {"member": "db-2"}}), snapshot()] {
        fixture.ask(from.clone());
        assert!(fixture.refusal().contains("may have a quorum"));
        fixture.ask(from).spec.force = true;
        assert!(fixture.survivor().is_some());
    }

    fixture.objects.members.clear();
    assert_eq!(fixture.publish("Available"), "False/AllMembersLost");
    fixture.ask(snapshot());
    assert!(fixture.refusal().contains("Pods are ready"));
}

#[test]
fn a_request_runs_only_for_its_own_incarnation_and_on_a_fresh_look() {
    let mut fixture = Fixture::without_quorum([1, 1, 1]);
    fixture.ask(snapshot()).spec.incarnation = 1;
    assert!(fixture.refusal().contains("runs once"));
    fixture.ask(snapshot()).spec.cluster_token = "of an earlier cluster of this name".into();
    assert!(fixture.refusal().contains("runs once"));
    fixture.ask(json!({"snapshot": {"name": "gone"}}));
    assert!(fixture.refusal().contains("gone does not exist"));

    // As a backup tool restores one that was under way.
    fixture.ask(snapshot()).status = from_value(json!({"phase": "Running"})).unwrap();
    assert_eq!((fixture.answer().unwrap().0, fixture.recorded()), (RecoveryPhase::Failed, None));
    fixture.ask(snapshot()).status =
        from_value(json!({"phase": "Refused", "observedGeneration": 1})).unwrap();
    assert_eq!(fixture.plan().steps, [], "a refusal stands when the quorum is lost later");

    fixture.ask(snapshot());
    fixture.results.freshness = Freshness::Recent;
    assert_eq!(fixture.plan().steps, [Step::ProbeAgain]);
}

#[test]
fn the_survivor_is_the_voter_with_the_most_data() {
    let mut fixture = Fixture::without_quorum([5, 9, 7]);
    fixture.ask(json!({"survivor": {}}));
    assert_eq!(fixture.survivor().unwrap(), "db-1");

    fixture.probe("db-1").metrics_revision = None;
    assert_eq!(fixture.survivor(), None, "its port is open, so it may yet say");
    fixture.now = 10;
    assert_eq!(fixture.survivor().unwrap(), "db-2");

    fixture.probe("db-2").metrics_id = Some(MemberId(99));
    assert_eq!(fixture.survivor().unwrap(), "db-0", "another cluster's data is not a survivor's");
    fixture.probe("db-0").metrics_revision = None;
    assert!(fixture.refusal().contains("Name one"));
    fixture.objects.claims.remove(0);
    fixture.ask(json!({"survivor": {"member": "db-0"}}));
    assert!(fixture.refusal().ends_with("These are: db-1"));
}

#[test]
fn nothing_is_forced_while_an_old_member_can_answer() {
    let mut fixture = Fixture::without_quorum([9, 1, 1]);
    fixture.ask(json!({"survivor": {}}));
    assert_eq!(fixture.run("Dormant"), RecoveryStage::Stopping);
    assert_eq!(fixture.publish("Available"), "False/Recovering");

    for pod in &mut fixture.objects.pods {
        Arc::make_mut(pod).metadata.deletion_timestamp = from_value(json!("1970-01-01T00:00:10Z")).unwrap();
    }
    fixture.now = 15;
    fixture.results.probes.values_mut().for_each(|probe| *probe = Probe::default());
    assert!(fixture.disowned().is_empty(), "the survivor's Pod must really end");
    fixture.objects.pods.remove(0);
    fixture.probe("db-2").contact = Contact::Stalled;
    assert!(fixture.disowned().is_empty() && fixture.answer().unwrap().1.contains("db-2 still answers"));
    *fixture.probe("db-2") = Probe::default();
    fixture.environment.is_forwarded = true;
    assert!(
        fixture.disowned().is_empty()
            && fixture.answer().unwrap().1.contains("-n ns delete pod db-1 --force")
    );
    fixture.environment.is_forwarded = false;
    assert_eq!(fixture.disowned(), ["db-1", "db-2"]);

    // The others only sleep until the survivor has proved good, so that another can still be chosen.
    fixture.objects.pods.clear();
    assert_eq!(fixture.run("Seeding"), RecoveryStage::Seeding);
    assert_eq!(fixture.intents(), [(Intent::Run, true), (Intent::Sleep, false), (Intent::Sleep, false)]);
    fixture.objects.requests.clear();
    assert_eq!(fixture.run("Seeding"), RecoveryStage::Seeding, "its data may have been forced already");
    fixture.ask(json!({"survivor": {"member": "db-1"}})).metadata.uid = Some("second".into());
    assert_eq!(fixture.survivor().unwrap(), "db-1");
}

#[test]
fn a_restored_member_starts_only_after_the_old_ones_and_not_if_they_came_back() {
    let mut fixture = Fixture::without_quorum([1, 1, 1]);
    fixture.ask(snapshot());
    assert_eq!(fixture.run("Seeding"), RecoveryStage::Seeding);
    let seeded = Arc::make_mut(fixture.objects.members.last_mut().unwrap());
    seeded.status.as_mut().unwrap().conditions[0].reason = "Seeded".into();

    fixture.probe("db-1").served_lately = true;
    assert_eq!((fixture.answer().unwrap().0, fixture.recorded()), (RecoveryPhase::Failed, None));
    fixture.probe("db-1").served_lately = false;

    assert_eq!(fixture.run("Retired"), RecoveryStage::Starting);
    assert_eq!(
        fixture.intents(),
        [(Intent::Retire, false), (Intent::Retire, false), (Intent::Retire, false), (Intent::Run, true)]
    );
    fixture.objects.pods.clear();
    fixture.objects.budgets.clear();
    for step in fixture.plan().steps {
        if let Step::Budget(Write::Create(budget)) = step {
            fixture.objects.budgets.push(budget.into());
        }
    }
    fixture.run("Retired");
    assert_eq!(fixture.intents()[3], (Intent::Run, false));
}

#[test]
fn the_request_in_a_message_survives_any_amount_of_trouble() {
    let mut fixture = Fixture::without_quorum([1, 1, 1]);
    for member in &mut fixture.objects.members {
        let said = &mut Arc::make_mut(member).status.as_mut().unwrap().conditions[0];
        (said.status, said.message) = ("False".into(), "é\n".repeat(2000));
    }
    let message = &fixture.plan().status.conditions[0].message;
    let request: EtcdRecovery = serde_json::from_str(message.lines().last().unwrap()).unwrap();
    fixture.objects.requests.push(request.into());
    fixture.now = 10;
    assert_eq!(fixture.survivor().unwrap(), "db-0");
}

#[test]
fn a_takeover_that_is_called_off_hands_back_and_never_founds_an_empty_cluster() {
    for (from, said, stage) in [
        (snapshot(), "Seeded", RecoveryStage::Starting),
        (json!({"survivor": {}}), "Dormant", RecoveryStage::Seeding),
    ] {
        let mut fixture = Fixture::without_quorum([9, 1, 1]);
        fixture.ask(from);
        fixture.objects.pods.clear();
        fixture.objects.claims.truncate(1);
        assert_eq!(fixture.run(said), stage);
        fixture.publish("Available");
        let before = fixture.cluster.status.clone().unwrap();

        let second = fixture.ask(snapshot());
        second.metadata.uid = Some("second".into());
        (second.spec.cluster_token, second.spec.incarnation) =
            (before.cluster_token.unwrap(), before.incarnation.unwrap_or(0));
        assert_eq!(fixture.run("RestoreFailed"), RecoveryStage::Seeding);
        assert_eq!(
            (fixture.publish("Available"), fixture.answer().unwrap().0),
            ("False/Recovering".into(), RecoveryPhase::Running)
        );

        fixture.objects.requests.clear();
        fixture.objects.members.pop();
        let after = fixture.recorded().unwrap().recovery.unwrap();
        assert_eq!((after.stage, after.member), (stage, before.recovery.unwrap().member));
    }
}

#[test]
fn an_unfinished_restore_is_not_taken_for_no_data() {
    let mut fixture = Fixture::new(1).with_claims("1Gi");
    let marks = Arc::make_mut(&mut fixture.objects.claims[0]).metadata.annotations.as_mut().unwrap();
    marks.retain(|key, _| !key.ends_with("-id"));
    marks.insert(names::RESTORED_FROM.into(), "s3://a/b".into());
    (fixture.cluster.status, fixture.objects.members, fixture.objects.pods) = Default::default();
    assert_eq!(
        (fixture.plan().steps, fixture.publish("Available")),
        (vec![], "False/ExistingDataFound".into())
    );
}

#[test]
fn a_restore_asks_for_a_password_only_when_it_has_none_to_try() {
    let mut fixture = Fixture::new(1);
    let source = json!({"restore": {"source": {"pvc": {"claimName": "backups", "subPath": "a.db"}}}});
    fixture.cluster.spec.bootstrap = from_value(source).unwrap();
    let status = fixture.cluster.status.as_mut().unwrap();
    (status.cluster_id, status.founders) = (None, vec!["db-0".into()]);
    status.restored_from = fixture.cluster.spec.restore().map(|source| source.source.uri());
    let identity = &mut Arc::make_mut(&mut fixture.objects.members[0]).spec.identity;
    (identity.cluster_id, identity.member_id) = (None, None);
    *fixture.probe("db-0") = Probe { contact: Contact::Reads(Read::Denied), ..Probe::default() };
    assert_eq!(fixture.publish("Available"), "False/AuthRequired");
    fixture.security.passwords.push(Password::new("old"));
    assert_eq!(fixture.publish("Available"), "False/Restoring");
    fixture.results.login = Login::Accepted(Password::new("old"));
    assert_eq!(fixture.publish("Available"), "False/Restoring");
    fixture.results.login = Login::Rejected { after_reset: false };
    assert_eq!(fixture.publish("Available"), "False/AuthRequired");
}

#[test]
fn old_members_make_room_for_a_restore_and_a_fetch_does_not_fail_for_ever() {
    let mut fixture = Fixture::without_quorum([1, 1, 1]);
    fixture.ask(snapshot()).status = from_value(json!({"startedAt": "1970-01-01T00:00:00Z"})).unwrap();
    fixture.run("PodPending");
    fixture.publish("Available");
    let name = fixture.objects.members.last().unwrap().metadata.name.clone();
    let mut says = |reason: &str, message: &str, now| {
        let said = &mut Arc::make_mut(fixture.objects.members.last_mut().unwrap())
            .status
            .as_mut()
            .unwrap()
            .conditions[0];
        (said.reason, fixture.now) = (reason.into(), now);
        let unscheduled =
            json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": message});
        let pod = json!({"metadata": {"name": name}, "status": {"conditions": [unscheduled]}});
        fixture.objects.pods.retain(|pod| pod.metadata.name != name);
        fixture.objects.pods.push(from_value(pod).unwrap());
        let sleeps = |step: &Step| matches!(step, Step::Member(Write::Update { after, .. }) if after.spec.intent == Intent::Sleep);
        (fixture.plan().steps.iter().filter(|step| sleeps(step)).count(), fixture.answer().unwrap().0)
    };
    assert_eq!(
        says("PodPending", "persistentvolumeclaim \"backups\" not found", 60),
        (0, RecoveryPhase::Running)
    );
    assert_eq!(
        says("PodPending", "3 node(s) didn't match pod anti-affinity rules", 60),
        (3, RecoveryPhase::Running)
    );
    assert_eq!(says("PodQuotaExceeded", "", 60), (3, RecoveryPhase::Running));
    assert_eq!(says("RestoreFailed", "no such file", 600).1, RecoveryPhase::Running);
    assert_eq!(says("RestoreFailed", "no such file", 601).1, RecoveryPhase::Failed);
}

#[test]
fn a_failed_restore_pod_is_deleted_once_and_after_a_pause() {
    let mut fixture = Fixture::without_quorum([1, 1, 1]);
    fixture.ask(snapshot());
    fixture.run("RestoreFailed");
    let name = fixture.objects.members.last().unwrap().metadata.name.clone();
    let metadata = json!({"name": name, "creationTimestamp": "1970-01-01T00:00:00Z"});
    fixture
        .objects
        .pods
        .push(from_value(json!({"metadata": metadata, "status": {"phase": "Failed"}})).unwrap());
    let stops = |fixture: &Fixture| {
        fixture.plan().steps.iter().filter(|step| matches!(step, Step::StopPod(_))).count()
    };
    fixture.now = 9;
    assert_eq!(stops(&fixture), 0);
    fixture.now = 10;
    assert_eq!(stops(&fixture), 1);

    // Its kubelet is silent, so the Pod stays.
    let pod = Arc::make_mut(fixture.objects.pods.last_mut().unwrap());
    pod.metadata.deletion_timestamp = from_value(json!("1970-01-01T00:00:10Z")).unwrap();
    assert_eq!(stops(&fixture), 0);
}

#[test]
fn the_advised_snapshot_is_this_clusters_or_is_said_not_to_be() {
    let taken = |name: &str, id: &str, revision: i64| {
        let (location, spec) =
            (json!({"pvc": {"claimName": "a"}}), json!({"clusterRef": {"name": "db"}, "destination": {}}));
        let artifact = json!({"uri": "", "location": location, "sizeBytes": 1, "checksum": "", "revision": revision, "clusterID": id});
        from_value(json!({"metadata": {"name": name}, "spec": spec, "status": {"phase": "Complete", "artifact": artifact}})).unwrap()
    };
    let (mut fixture, all) = (
        Fixture::without_quorum([1, 1, 1]),
        [taken("new", "c", 9), taken("old", "c", 5), taken("other", "d", 99)],
    );
    fixture.objects.claims.clear();
    for (snapshots, words) in [(&all[..], "is new."), (&all[2..], "is other, which is from another")] {
        fixture.objects.last_snapshot = best_snapshot(&fixture.cluster, snapshots.iter());
        assert!(fixture.plan().status.conditions[0].message.contains(words), "{words}");
    }

    // A backup tool has made both objects again, the older one last.
    let mut restored: [quorate_core::snapshot::EtcdSnapshot; 2] =
        [taken("new", "d", 1), taken("old", "d", 1)];
    for (snapshot, [started, created]) in restored.iter_mut().zip([[2, 3], [1, 4]]) {
        let time = |day| from_value(json!(format!("2030-01-0{day}T00:00:00Z"))).unwrap();
        snapshot.status.as_mut().unwrap().started_at = time(started);
        snapshot.metadata.creation_timestamp = time(created);
    }
    assert_eq!(best_snapshot(&fixture.cluster, restored.iter()).unwrap().0, "new");
}

#[test]
fn the_continuous_backup_is_advised_and_its_restore_is_told_how_far_it_had_come() {
    let mut fixture = Fixture::without_quorum([1, 1, 1]);
    fixture.ask(json!({"backup": {}}));
    assert!(fixture.refusal().contains("The cluster has no spec.backup"));

    let end = json!({"time": "2030-01-01T00:00:00Z", "revision": 7});
    let meta = &fixture.cluster.metadata;
    let folder = quorate_core::snapshot::folder_name(
        meta.namespace.as_ref().unwrap(),
        "db",
        meta.uid.as_ref().unwrap(),
    );
    let status = json!({"folder": format!("pvc://a/{folder}"), "ranges": [{"from": end, "to": end}]});
    fixture.cluster.status.as_mut().unwrap().backup = from_value(status).unwrap();
    let mut seed = |claim: &str, from: Value| {
        let backup = json!({"continuous": {}, "destination": {"pvc": {"claimName": claim}}});
        fixture.cluster.spec.backup = from_value(backup).unwrap();
        fixture.ask(json!({"backup": from}));
        let seed = json!(fixture.recorded().unwrap().recovery.unwrap().seed);
        (seed["backup"]["cluster"].is_string(), seed["confirmed"].clone())
    };
    // Status describes neither another destination nor another cluster's backup.
    assert_eq!(seed("b", json!({})), (true, Value::Null));
    assert_eq!(seed("a", json!({"source": {"pvc": {"claimName": "a"}}})), (false, Value::Null));
    assert_eq!(seed("a", json!({"revision": 5})), (true, end));

    fixture.objects.requests.clear();
    fixture.objects.claims.clear();
    let advice = fixture.plan().status.conditions.remove(0).message;
    assert!(
        advice.contains("up to 2030-01-01T00:00:00Z (revision 7)") && advice.contains(r#""backup":{}"#),
        "{advice}"
    );
}

#[test]
fn full_volumes_are_recovered_from_only_by_force_and_can_grow_meanwhile() {
    let mut fixture = Fixture::without_quorum([1, 2, 1]);
    fixture.volume("db-1", 0, None);
    assert_eq!(fixture.publish("Available"), "False/DiskFull");
    fixture.ask(json!({"survivor": {}}));
    assert!(fixture.refusal().contains("raising spec.storage.size would lose nothing"));

    fixture.ask(json!({"survivor": {}})).spec.force = true;
    fixture.apply();
    fixture.objects.pods.clear();
    assert_eq!(fixture.run("Dormant"), RecoveryStage::Seeding);
    fixture.cluster.spec.storage.size = quorate_core::Amount::new("20Gi");
    fixture.run("RestoreFailed");
    let survivor = quorate_core::named(&fixture.objects.members, "db-1").unwrap();
    assert_eq!(survivor.spec.storage.size, fixture.cluster.spec.storage.size);
}
