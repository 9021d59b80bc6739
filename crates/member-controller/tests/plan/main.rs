//! The member controller's planner.
#![cfg(test)]

use k8s_openapi::{
    api::core::v1::{PersistentVolumeClaim, Pod, Service},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time},
    jiff::Timestamp,
};
use kube::{Resource, ResourceExt};
use quorate_core::{
    EtcdMember, EtcdMemberSpec, Intent, Join, Layout, MemberId, Reason, Record, Write, names,
};
use quorate_member_controller::plan::*;

/// A member and its objects, on an API server where every write lands.
struct Fixture {
    member: EtcdMember,
    cluster: Option<ObjectMeta>,
    pod: Option<Pod>,
    claim: Option<PersistentVolumeClaim>,
    service: Option<Service>,
}

impl Fixture {
    fn founder() -> Self {
        let mut spec = EtcdMemberSpec::default();
        spec.cluster_ref.name = "db".into();
        spec.layout = Layout::native("ns", "db", "db-0");
        spec.join = Some(Join { initial_cluster: "everyone".into(), founding: true, apart_from: vec![] });
        spec.voter = true;
        let mut member = EtcdMember::new("db-0", spec);
        member.metadata.namespace = Some("ns".into());
        let (api_version, kind) = ("quorate.io/v1alpha1".into(), "EtcdCluster".into());
        member.owner_references_mut().push(OwnerReference {
            api_version,
            kind,
            uid: "1".into(),
            ..Default::default()
        });
        let cluster = Some(ObjectMeta { uid: Some("1".into()), ..ObjectMeta::default() });
        Self { member, cluster, pod: None, claim: None, service: None }
    }

    fn sealed() -> Self {
        let mut fixture = Self::founder();
        fixture.settle();
        fixture.claim.as_mut().unwrap().spec.as_mut().unwrap().volume_name = Some("volume".into());
        fixture.seal();
        fixture.settle();
        fixture
    }

    fn seal(&mut self) {
        (self.member.spec.join, self.member.spec.identity.member_id) = (None, Some(MemberId(7)));
    }

    fn plan(&self) -> Plan {
        let Self { member, cluster, pod, claim, service } = self;
        plan(&Observed {
            member,
            cluster: cluster.as_ref(),
            pod: pod.as_ref(),
            claim: claim.as_ref(),
            service: service.as_ref(),
            policy: &Default::default(),
            agent_image: "agent",
        })
    }

    fn step(&mut self) {
        fn apply<K>(object: &mut Option<K>, write: Write<K>) {
            *object = match write {
                Write::Create(after) | Write::Update { after, .. } => Some(*after),
                Write::Delete(_) => None,
            };
        }
        for step in self.plan().steps {
            match step {
                Step::Pod(write) => apply(&mut self.pod, write),
                Step::RemovePod(_) => self.pod = None,
                Step::Claim(write) => apply(&mut self.claim, write),
                Step::Service(write) => apply(&mut self.service, write),
                Step::DryRun { .. } => {}
            }
        }
    }

    fn settle(&mut self) {
        (0..5).for_each(|_| self.step());
        assert_eq!(self.plan().steps, []);
    }

    fn pod_state(&self) -> (&str, bool) {
        let pod = self.pod.as_ref().unwrap();
        (&pod.annotations()[names::INITIAL_CLUSTER_STATE], pod.labels().contains_key(names::VOTER_LABEL))
    }
}

#[test]
fn the_service_comes_before_the_pod() {
    let mut fixture = Fixture::founder();
    fixture.step();
    fixture.service = None;
    assert!(matches!(fixture.plan().steps[..], [Step::Service(Write::Create(_))]));
}

#[test]
fn the_claim_learns_the_id_and_then_the_pod_is_sealed_and_offered_at_once() {
    let mut fixture = Fixture::founder();
    fixture.settle();
    fixture.seal();
    fixture.step();
    assert_eq!(
        Record::read(fixture.claim.as_ref().unwrap().meta()).unwrap().identity.member_id,
        Some(MemberId(7))
    );
    assert_eq!(fixture.pod_state(), ("new", false));
    fixture.step();
    assert_eq!(fixture.pod_state(), ("existing", true));
}

#[test]
fn an_old_copy_of_the_member_cannot_unseal_it() {
    let mut fixture = Fixture { member: Fixture::founder().member, pod: None, ..Fixture::sealed() };
    fixture.settle();
    assert_eq!(fixture.pod_state(), ("existing", true));
}

#[test]
fn a_sealed_member_gets_no_empty_claim() {
    let plan = Fixture { pod: None, claim: None, ..Fixture::sealed() }.plan();
    assert_eq!((plan.steps, plan.verdict.reason), (vec![], Reason::ClaimMissing));
}

#[test]
fn the_claim_is_safe_from_the_garbage_collector_and_from_pruning() {
    let mut fixture = Fixture::sealed();
    fixture.claim.as_mut().unwrap().metadata.owner_references =
        fixture.member.metadata.owner_references.clone();
    fixture.settle();
    let claim = fixture.claim.unwrap();
    assert!(
        claim.owner_references().is_empty() && !claim.labels().contains_key("app.kubernetes.io/instance")
    );
    assert_eq!(claim.annotations()["helm.sh/resource-policy"], "keep");
}

#[test]
fn an_orphaned_pod_is_not_given_back_to_a_cluster_that_is_going() {
    let going = ObjectMeta {
        deletion_timestamp: Some(Time(Timestamp::UNIX_EPOCH)),
        ..Fixture::sealed().cluster.unwrap()
    };
    let successor = ObjectMeta { uid: Some("2".into()), ..ObjectMeta::default() };
    for cluster in [None, Some(going), Some(successor)] {
        let mut fixture = Fixture { cluster, ..Fixture::sealed() };
        fixture.pod.as_mut().unwrap().metadata.owner_references = None;
        assert_eq!(fixture.plan().steps, []);
    }
}

#[test]
fn only_discarding_deletes_a_claim_that_has_a_volume() {
    for intent in [Intent::Sleep, Intent::Retire, Intent::AwaitReplacement, Intent::Discard] {
        let mut fixture = Fixture::sealed();
        fixture.member.spec.intent = intent;
        fixture.settle();
        assert_eq!(
            (fixture.pod.is_some(), fixture.claim.is_some()),
            (false, intent != Intent::Discard),
            "{intent:?}"
        );
    }
}

#[test]
fn another_incarnations_claim_is_neither_mounted_nor_deleted() {
    let mut fixture = Fixture { pod: None, ..Fixture::sealed() };
    fixture.member.spec.identity.cluster_token = "another".into();
    assert_eq!((fixture.plan().steps, fixture.plan().verdict.reason), (vec![], Reason::NameConflict));
    fixture.member.spec.intent = Intent::Discard;
    fixture.settle();
    assert!(fixture.claim.is_some());
}

#[test]
fn a_copy_in_another_namespace_is_not_started() {
    let mut fixture = Fixture { pod: None, ..Fixture::sealed() };
    fixture.member.metadata.namespace = Some("other".into());
    assert_eq!((fixture.plan().steps, fixture.plan().verdict.reason), (vec![], Reason::InvalidObject));
    fixture.pod = Fixture::sealed().pod;
    assert!(
        matches!(fixture.plan().steps[..], [Step::Pod(Write::Delete(_))]),
        "a copy of its Pod is stopped"
    );
}

#[test]
fn a_member_with_no_service_of_its_own_is_reserved_at_once() {
    let mut fixture = Fixture::founder();
    fixture.member.spec.intent = Intent::Reserve;
    assert_eq!(fixture.plan().verdict.reason, Reason::PodPending);
    fixture.member.spec.layout = Layout::headless("ns", "db", "db-0");
    assert_eq!(fixture.plan().verdict.reason, Reason::Reserved);
}

fn pod_text(fixture: &Fixture) -> String {
    serde_json::json!(fixture.pod).to_string()
}

#[test]
fn a_volume_is_restored_into_once_whatever_the_spec_says_later() {
    let location = serde_json::json!({"snapshot": {"pvc": {"claimName": "backups", "subPath": "$(a).db"}}});
    let (mut fixture, seed) = (Fixture::founder(), serde_json::from_value(location).ok());
    (fixture.member.spec.join, fixture.member.spec.seed) = (None, seed.clone());
    fixture.settle();
    let text = pod_text(&fixture);
    assert!(
        text.contains("etcdutl") && text.contains("$$(a).db") && !text.contains(names::VOTER_LABEL),
        "{text}"
    );

    fixture.member.spec.seed = None;
    fixture.settle();
    assert!(!pod_text(&fixture).contains("etcdutl"));
    assert_eq!(fixture.pod_state().0, "existing", "if the restore left nothing, it must not start empty");
    (fixture.member.spec.seed, fixture.pod) = (seed, None);
    assert_eq!((fixture.plan().steps, fixture.plan().verdict.reason), (vec![], Reason::Seeded));
}

#[test]
fn a_restore_ends_with_its_own_container_whatever_the_sidecars_do() {
    let location = serde_json::json!({"snapshot": {"pvc": {"claimName": "backups", "subPath": "a.db"}}});
    let mut fixture = Fixture::founder();
    (fixture.member.spec.join, fixture.member.spec.seed) = (None, serde_json::from_value(location).ok());
    fixture.settle();
    for (code, reason) in [(0, Reason::Seeded), (1, Reason::RestoreFailed), (3, Reason::SnapshotInvalid)] {
        let state = serde_json::json!({"terminated": {"exitCode": code}});
        let containers = serde_json::json!([{"name": "proxy", "state": {"running": {}}}, {"name": "etcd", "state": state}]);
        let native = serde_json::json!([{"name": "native", "state": {"terminated": {"exitCode": 143}}}]);
        let status = serde_json::json!({"phase": "Running", "containerStatuses": containers, "initContainerStatuses": native});
        fixture.pod.as_mut().unwrap().status = Some(serde_json::from_value(status).unwrap());
        assert_eq!(fixture.plan().verdict.reason, reason);
    }
}

#[test]
fn only_a_seed_whose_containers_have_all_exited_gets_no_grace_period() {
    let (exited, running) =
        (serde_json::json!({"terminated": {"exitCode": 0}}), serde_json::json!({"running": {}}));
    for (was_seed, etcd, sidecar, is_removed) in [
        (true, &exited, &exited, true),
        (true, &running, &exited, false),
        (true, &exited, &running, false),
        (false, &exited, &exited, false),
    ] {
        let (mut fixture, seed) = (Fixture::sealed(), Some(Default::default()));
        fixture.member.spec.identity.incarnation += 1;
        fixture.member.spec.seed = seed.clone().filter(|_| was_seed);
        fixture.settle();
        let containers =
            serde_json::json!([{"name": "proxy", "state": sidecar}, {"name": "etcd", "state": etcd}]);
        fixture.pod.as_mut().unwrap().status =
            serde_json::from_value(serde_json::json!({"containerStatuses": containers})).unwrap();
        fixture.member.spec.identity.incarnation += u32::from(!was_seed);
        fixture.member.spec.seed = seed.filter(|_| !was_seed);
        let is_its_end = |step: &Step| matches!(step, Step::RemovePod(_) | Step::Pod(Write::Delete(_)));
        let end = (0..5).find_map(|_| {
            let end = fixture.plan().steps.into_iter().find(is_its_end);
            fixture.step();
            end
        });
        assert_eq!(matches!(end.unwrap(), Step::RemovePod(_)), is_removed);
    }
}

#[test]
fn a_claim_names_the_snapshot_that_it_was_restored_from() {
    let mut fixture = Fixture::founder();
    fixture.member.spec.join = None;
    let mut origin_after = |file: Option<&str>| {
        let seed = |file| serde_json::json!({"snapshot": {"pvc": {"claimName": "backups", "subPath": file}}});
        fixture.member.spec.seed = file.map(|file| serde_json::from_value(seed(file)).unwrap());
        fixture.settle();
        fixture.claim.as_ref().unwrap().annotations()[names::RESTORED_FROM].clone()
    };
    assert_eq!(origin_after(Some("wrong.db")), "pvc://backups/wrong.db");
    assert_eq!(origin_after(Some("right.db")), "pvc://backups/right.db");
    assert_eq!(origin_after(None), "pvc://backups/right.db");
    assert_eq!(origin_after(Some("late.db")), "pvc://backups/right.db", "the volume is not restored again");
}

#[test]
fn a_survivor_is_forced_once_for_each_incarnation_and_out_of_reach() {
    let (mut fixture, force) = (Fixture::sealed(), Some(Default::default()));
    fixture.member.spec.seed.clone_from(&force);
    assert_eq!(fixture.plan().steps, []);

    (fixture.member.spec.identity.cluster_token, fixture.member.spec.identity.incarnation) =
        ("next".into(), 2);
    fixture.pod = None;
    fixture.step();
    let recorded = Record::read(&fixture.claim.as_ref().unwrap().metadata).unwrap();
    assert_eq!((recorded.identity.incarnation, &fixture.pod), (2, &None), "the claim knows first");
    fixture.settle();
    let text = pod_text(&fixture);
    for words in ["--force-new-cluster", r#""restartPolicy":"Never""#, "127.0.0.1:2379", "127.0.0.1:2380"] {
        assert!(text.contains(words), "{words}");
    }

    fixture.member.spec.seed = None;
    fixture.settle();
    assert!(!pod_text(&fixture).contains("--force-new-cluster"));
    (fixture.member.spec.seed, fixture.pod) = (force, None);
    assert_eq!(fixture.plan().steps, []);
}

#[test]
fn a_failing_init_container_or_sidecar_is_named() {
    let mut fixture = Fixture::sealed();
    let failing = serde_json::json!({"name": "vault", "state": {"terminated": {"exitCode": 2}}});
    for (state, reason) in [("waiting", Reason::PodFailing), ("running", Reason::Running)] {
        let status =
            serde_json::json!({"containerStatuses": [failing, {"name": "etcd", "state": {state: {}}}]});
        fixture.pod.as_mut().unwrap().status = Some(serde_json::from_value(status).unwrap());
        let verdict = fixture.plan().verdict;
        assert!(
            verdict.reason == reason && verdict.message.contains("vault exited with code 2"),
            "{verdict:?}"
        );
    }
}

#[test]
fn a_running_pod_becomes_safe_to_evict_unless_the_user_says_otherwise() {
    const KEY: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";
    let mut fixture = Fixture::sealed();
    fixture.pod.as_mut().unwrap().annotations_mut().remove(KEY);
    fixture.settle();
    assert_eq!(fixture.pod.as_ref().unwrap().annotations()[KEY], "true");
    fixture.member.spec.additional_metadata.annotations.insert(KEY.into(), "false".into());
    fixture.settle();
    assert_eq!(fixture.pod.unwrap().annotations()[KEY], "false");
}
