use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use quorate_core::Reason;
use quorate_snapshot_controller::agent::{Cause, Fault, Report};
use quorate_snapshot_controller::cluster::pods::{damaged_at, verifier};
use quorate_snapshot_controller::cluster::status::{Parts, combine};
use quorate_snapshot_controller::cluster::verify::{Observed, Step, plan};

use crate::*;

struct Fixture {
    cluster: EtcdCluster,
    pods: Vec<Arc<Pod>>,
    has_backup: bool,
    is_at_limit: bool,
    failure: Option<(Reason, &'static str)>,
}

impl Fixture {
    fn new() -> Self {
        let backup =
            json!({"continuous": {}, "destination": destination(), "verify": {"schedule": "@hourly"}});
        let cluster = cluster(json!({"backup": backup}));
        Self { cluster, pods: Vec::new(), has_backup: true, is_at_limit: false, failure: None }
    }

    /// Stores the status, and returns the condition and the step.
    fn pass(&mut self, time: &str) -> String {
        let Self { cluster, pods, has_backup, is_at_limit, failure } = self;
        let (has_backup, failure, now) = (*has_backup, *failure, at(time));
        let plan = plan(&Observed { cluster, pods, has_backup, is_at_limit: &|| *is_at_limit, failure, now });
        let condition = plan.condition.clone().unwrap();
        let parts = Parts {
            schedule: None,
            continuous: None,
            verified: plan.condition,
            verification: plan.verification,
            has_pods: false,
        };
        cluster.status = Some(combine(cluster, parts, now).0);
        let step = match plan.step {
            Some(Step::Start) => " start",
            Some(Step::DeletePod(_)) => pods.drain(..).next().map_or("", |_| " delete"),
            None => "",
        };
        format!("{}/{}{step}", condition.status, condition.reason)
    }

    fn run(&mut self, time: &str, report: Report) {
        let backup = self.cluster.spec.backup.as_ref().unwrap();
        let spec = (backup, backup.verify.as_ref().unwrap());
        let mut pod = verifier(&agent_flags(), &self.cluster, spec, &Default::default()).unwrap();
        let state = json!({"terminated": {"exitCode": 0, "message": json!(report).to_string()}});
        let container = json!({"name": "agent", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state});
        (pod.status, pod.metadata.creation_timestamp) =
            (parse(json!({"containerStatuses": [container]})), parse(json!(at(time))));
        self.pods.push(Arc::new(pod));
    }
}

#[test]
fn it_runs_on_its_schedule_and_retries_a_failure_and_its_pod_goes_only_once_the_result_is_stored() {
    let mut fixture = Fixture { has_backup: false, ..Fixture::new() };
    assert_eq!(fixture.pass("01:10:00"), "Unknown/NotVerifiedYet");
    (fixture.has_backup, fixture.is_at_limit) = (true, true);
    assert_eq!(fixture.pass("01:10:00"), "Unknown/NotVerifiedYet");
    fixture.is_at_limit = false;
    assert_eq!(fixture.pass("01:10:00"), "Unknown/NotVerifiedYet start");
    fixture.run("01:10:00", Report::Verified(point("01:09:00", 5)));
    let passes = ["01:11:00", "01:11:00", "01:59:59", "02:00:00"].map(|time| fixture.pass(time));
    assert_eq!(passes, ["True/Verified", "True/Verified delete", "True/Verified", "True/Verified start"]);

    fixture.run("02:00:00", Report::Failed(Fault::new(Cause::Invalid, "It is damaged")));
    let passes = ["02:01:00", "02:01:00", "02:14:59", "02:15:00"].map(|time| fixture.pass(time));
    assert_eq!(damaged_at(&fixture.cluster), Some(at("02:01:00")));
    assert_eq!(passes, ["", " delete", "", " start"].map(|step| format!("False/SnapshotInvalid{step}")));
}

#[test]
fn a_pass_does_not_hold_for_another_destination_nor_while_its_pod_is_refused() {
    let passed = || {
        let mut fixture = Fixture::new();
        fixture.run("01:10:00", Report::Verified(point("01:09:00", 5)));
        assert_eq!([(); 2].map(|()| fixture.pass("01:11:00"))[1], "True/Verified delete");
        fixture
    };
    let mut moved = passed();
    moved.cluster.spec.backup.as_mut().unwrap().destination = parse(json!({"pvc": {"claimName": "other"}}));
    assert_eq!(moved.pass("01:12:00"), "Unknown/NotVerifiedYet start");

    let mut refused = Fixture { failure: Some((Reason::RequestFailed, "exceeded quota")), ..passed() };
    assert_eq!([(); 2].map(|()| refused.pass("02:00:00")), ["False/RequestFailed start"; 2]);
}
