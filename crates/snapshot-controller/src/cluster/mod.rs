//! `EtcdCluster.spec.backup`: takes scheduled snapshots, runs the continuous backup, and verifies the result.

pub mod continuous;
mod metrics;
pub mod pods;
mod poller;
pub mod status;
pub mod verify;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use continuous::{Answer, Heard};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::ResourceExt;
use metrics::{Ages, Series};
use pods::VERIFY_LABEL;
use poller::Poller;
use quorate_core::ConditionType::{BackedUp, BackupVerified};
use quorate_core::metadata::is_paused;
use quorate_core::snapshot::{BACKUP_LABEL, EtcdSnapshot, SCHEDULE_LABEL};
use quorate_core::{EtcdCluster, EtcdClusterStatus, Reason, Write, find_condition};
use quorate_net::Network;
use quorate_runtime::{Assessment, Cache, DeserializeGuard, Failure, Group, Kube, MountFailures};
use quorate_runtime::{Pass, Progress, Reconciler, Waker, Watches, lock};
use serde_json::{Value, json};

use crate::agent_pod::{Flags, Surroundings};
use crate::{progress, schedule};

/// How often an agent that is in trouble has its Pod and its members' addresses checked.
const RECHECK: Duration = Duration::from_secs(5);

type Guarded = DeserializeGuard<EtcdSnapshot>;

pub struct BackupController {
    flags: Flags,
    /// By cluster. One that cannot be decoded is not counted, and is never pruned.
    snapshots: Cache<Guarded>,
    followers: Cache<Pod>,
    verifiers: Cache<Pod>,
    mount_failures: MountFailures,
    ages: Ages,
    network: Network,
}

pub struct Memory {
    series: Series,
    poller: Poller,
    work: Mutex<Work>,
}

/// The three parts act independently, so that one's failure neither stops another nor shows in its status.
#[derive(Clone, Default)]
struct Work {
    schedule: Part,
    follower: Part,
    verify: Part,
    has_backup: bool,
    /// The members' Pods are not cached. So the agent's Pod is checked whenever a summary of the cluster differs
    /// from the one at the last check.
    summary: Value,
    checked: Value,
}

#[derive(Clone, Default)]
struct Part {
    /// The last pass found something to do.
    is_due: bool,
    failure: Option<Failure>,
}

impl Part {
    fn set_due(&mut self, is_due: bool) {
        self.is_due = is_due;
        self.failure.take_if(|_| !is_due);
    }

    fn failure(&self) -> Option<(Reason, &str)> {
        self.failure.as_ref().and_then(Failure::reported)
    }

    async fn act(&self, step: impl Future<Output = Result<bool, Failure>>) -> Result<bool, Failure> {
        if self.is_due { step.await } else { Ok(false) }
    }
}

impl BackupController {
    pub fn new(flags: Flags, watches: &mut Watches, mount_failures: MountFailures) -> Self {
        let cluster = |snapshot: &Guarded| Some(snapshot.0.as_ref().ok()?.spec.cluster_ref.name.clone());
        let [followers, verifiers] = [BACKUP_LABEL, VERIFY_LABEL]
            .map(|label| watches.watch(label, Group::Label(label), |pod: &mut Pod| pod.spec = None));
        let (snapshots, ages) = (watches.watch_by(cluster), Ages::register(watches));
        Self {
            flags,
            snapshots,
            followers,
            verifiers,
            mount_failures,
            ages,
            network: watches.cluster().network.clone(),
        }
    }

    fn plan_verify(
        &self,
        cluster: &EtcdCluster,
        pods: &[Arc<Pod>],
        work: &Work,
        now: Timestamp,
    ) -> verify::Plan {
        let is_running = |pod: &&Arc<Pod>| {
            matches!(progress::of(pod, now), progress::Progress::Running | progress::Progress::Starting(..))
        };
        let is_at_limit = &|| {
            self.verifiers.peek_all().iter().filter(is_running).count()
                >= self.flags.max_concurrent_snapshots.get()
        };
        let failure = work.verify.failure();
        verify::plan(&verify::Observed {
            cluster,
            pods,
            has_backup: work.has_backup,
            is_at_limit,
            failure,
            now,
        })
    }

    async fn act_on_schedule(kube: &Kube, namespace: &str, name: &str) -> Result<bool, Failure> {
        let snapshots = kube.list::<Guarded>(namespace, &format!("{SCHEDULE_LABEL}={name}")).await?;
        let snapshots: Vec<_> = snapshots.into_iter().map(Arc::new).collect();
        let cluster = kube.get::<EtcdCluster>(namespace, name).await?.ok_or(Failure::Outdated)?;
        write(kube, schedule::plan::plan(&cluster, &readable(&snapshots), None, Timestamp::now()).step).await
    }

    async fn act_on_follower(&self, kube: &Kube, namespace: &str, name: &str) -> Result<bool, Failure> {
        let surroundings = Surroundings::read(kube, namespace, name).await?;
        let cluster = kube.get::<EtcdCluster>(namespace, name).await?.ok_or(Failure::Outdated)?;
        write(kube, pods::follower_step(&self.flags, &cluster, &surroundings, Timestamp::now())?).await
    }

    async fn act_on_verify(
        &self,
        kube: &Kube,
        namespace: &str,
        name: &str,
        work: &Work,
    ) -> Result<bool, Failure> {
        // Read the Pods first. A Pod is deleted only after its result is stored, so no verification is repeated.
        let pods = kube.list(namespace, &format!("{VERIFY_LABEL}={name}")).await?;
        let pods: Vec<_> = pods.into_iter().map(Arc::new).collect();
        let cluster = kube.get::<EtcdCluster>(namespace, name).await?.ok_or(Failure::Outdated)?;
        let spec = cluster.spec.backup.as_ref().and_then(|backup| Some((backup, backup.verify.as_ref()?)));
        match (self.plan_verify(&cluster, &pods, work, Timestamp::now()).step, spec) {
            (Some(verify::Step::Start), Some(spec)) => {
                let surroundings = Surroundings::read(kube, namespace, name).await?;
                write(kube, Some(Write::create(pods::verifier(&self.flags, &cluster, spec, &surroundings)?)))
                    .await
            }
            (Some(verify::Step::DeletePod(pod)), _) => kube.delete(&*pod, None).await.map(|()| true),
            _ => Ok(false),
        }
    }
}

/// Whether there was anything to write.
async fn write<K: quorate_runtime::Kind + serde::Serialize>(
    kube: &Kube,
    step: Option<Write<K>>,
) -> Result<bool, Failure> {
    let Some(write) = step else { return Ok(false) };
    kube.write(&write).await.map(|()| true)
}

fn readable(snapshots: &[Arc<Guarded>]) -> Vec<&EtcdSnapshot> {
    snapshots.iter().filter_map(|snapshot| snapshot.0.as_ref().ok()).collect()
}

/// Everything that shows that the agent's Pod, or its list of members, may be out of date.
fn summary(cluster: &EtcdCluster, agents: &[Arc<Pod>], is_in_trouble: bool, now: Timestamp) -> Value {
    let status = cluster.status.as_ref().map(|status| {
        let members: Vec<_> =
            status.members.iter().map(|member| (&member.name, member.id, member.serving)).collect();
        json!([status.cluster_id, status.ready_members, status.recovery.as_ref().map(|it| it.stage), members])
    });
    let agents: Vec<_> = agents.iter().map(|pod| pod.resource_version()).collect();
    let period = is_in_trouble.then(|| now.as_second() / RECHECK.as_secs() as i64);
    json!([
        cluster.metadata.generation,
        is_paused(&cluster.metadata),
        pods::damaged_at(cluster),
        status,
        agents,
        period
    ])
}

fn is_in_trouble(heard: &Heard) -> bool {
    !matches!(&heard.answer, Answer::Report(report) if report.fault.is_none())
}

impl Reconciler for BackupController {
    type Object = EtcdCluster;
    type Status = EtcdClusterStatus;
    type Memory = Memory;

    fn is_concerned(&self, cluster: &EtcdCluster) -> bool {
        let has_ours = |status: &EtcdClusterStatus| {
            status.backup.is_some()
                || [BackedUp, BackupVerified]
                    .into_iter()
                    .any(|it| find_condition(&status.conditions, it).is_some())
        };
        cluster.spec.backup.is_some() || cluster.status.as_ref().is_some_and(has_ours)
    }

    fn memory(&self, cluster: &EtcdCluster, _: &Waker) -> Memory {
        Memory { series: self.ages.of(cluster), poller: Poller::default(), work: Mutex::default() }
    }

    fn assess(&self, pass: Pass<'_, EtcdCluster, Memory>) -> Assessment<EtcdClusterStatus> {
        let (cluster, now, mut work) = (pass.object, pass.now, lock(&pass.memory.work));
        let (namespace, name) = (&cluster.namespace().unwrap_or_default(), &cluster.name_any());
        let [agents, verifiers] = [&self.followers, &self.verifiers].map(|cache| {
            let pods = cache.read(namespace, name, pass.waker).into_iter();
            pods.map(|pod| self.mount_failures.explain(pod, pass.waker)).collect::<Vec<_>>()
        });

        let snapshots = self.snapshots.read(namespace, name, pass.waker);
        let schedule = schedule::plan::plan(cluster, &readable(&snapshots), work.schedule.failure(), now);

        let spec =
            cluster.spec.backup.as_ref().and_then(|backup| Some((backup, backup.continuous.as_ref()?)));
        let folder = spec.map(|(backup, _)| pods::folder(cluster, backup));
        let heard = &pass.memory.poller.follow(
            &self.network,
            folder.clone(),
            agents.iter().find_map(|pod| pods::destination(pod)),
            pass.waker,
        );
        let seen =
            continuous::Observed { cluster, agents: &agents, heard, failure: work.follower.failure(), now };
        let continuous = spec.map(|(backup, continuous)| continuous::status(&seen, backup, continuous));
        let wants_agent = spec.is_some_and(|(backup, _)| pods::wants_follower(cluster, backup));
        let is_in_trouble = wants_agent && is_in_trouble(heard);

        work.has_backup =
            schedule.has_described || continuous.as_ref().is_some_and(|it| !it.ranges.is_empty());
        let verify = self.plan_verify(cluster, &verifiers, &work, now);
        work.summary = summary(cluster, &agents, is_in_trouble, now);
        let must_check = (wants_agent || !agents.is_empty()) && work.summary != work.checked;
        work.schedule.set_due(schedule.step.is_some());
        work.follower.set_due(must_check);
        work.verify.set_due(verify.step.is_some());

        let created = cluster.creation_timestamp().map_or(now, |time| time.0);
        pass.memory.series.show(
            schedule.verdict.as_ref().map(|_| schedule.last_good.unwrap_or(created)),
            continuous
                .as_ref()
                .filter(|_| cluster.spec.replicas > 0)
                .map(|it| it.backed_up_at.unwrap_or(created)),
        );
        let times = [schedule.again_in, verify.again_in, continuous.as_ref().and_then(|it| it.again_in)];
        let parts = status::Parts {
            schedule: schedule.verdict,
            continuous: continuous.zip(folder),
            verified: verify.condition,
            verification: verify.verification,
            has_pods: !agents.is_empty() || !verifiers.is_empty(),
        };
        let (status, notices) = status::combine(cluster, parts, now);
        let mut assessment =
            Assessment::new(status, work.schedule.is_due || must_check || work.verify.is_due);
        assessment.again_in = times.into_iter().flatten().chain(is_in_trouble.then_some(RECHECK)).min();
        assessment.notices = notices;
        assessment
    }

    async fn act(&self, kube: &Kube, cluster: &EtcdCluster, memory: &Memory) -> Result<Progress, Failure> {
        let (namespace, name) = (&cluster.namespace().unwrap_or_default(), &cluster.name_any());
        let work = lock(&memory.work).clone();
        let schedule = work.schedule.act(Self::act_on_schedule(kube, namespace, name)).await;
        let follower = work.follower.act(self.act_on_follower(kube, namespace, name)).await;
        let verify = work.verify.act(self.act_on_verify(kube, namespace, name, &work)).await;

        let mut stored = lock(&memory.work);
        stored.schedule.failure = schedule.clone().err();
        stored.follower.failure = follower.clone().err();
        stored.verify.failure = verify.clone().err();
        if work.follower.is_due && follower == Ok(false) {
            stored.checked = work.summary;
        }
        let outcomes = [schedule, follower, verify].into_iter().filter(|outcome| *outcome != Ok(false));
        Progress::of(outcomes.map(|outcome| outcome.map(drop)).collect())
    }
}
