//! Causes a disaster, and recovers from it as a person would. The controllers are killed in every stage.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{api::core::v1::PersistentVolumeClaim, jiff::Timestamp};
use kube::ResourceExt;
use kube::api::PostParams;
use quorate_core::recovery::{EtcdRecovery, EtcdRecoveryStatus, RecoveryPhase, RecoveryStage};
use quorate_core::snapshot::{EtcdSnapshot, SnapshotPhase};
use quorate_core::{ConditionType, Truth, metadata::is_paused, truth_of};
use quorate_tests::{eventually, lock, within};
use serde_json::{Value, from_value, json};
use tokio::time::{sleep, timeout};

use crate::history::{Event, Keeps, Recorder};
use crate::{client::ClusterClient, executor::Executor, inject::Injector, operate, schedule::Source};

/// Other faults go on meanwhile, and the kubelet may wait five minutes to restart a container.
const TIMEOUT: Duration = Duration::from_secs(600);
const SNAPSHOT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the backup may take to receive a write, as a request for a time says.
const DATING_MILLIS: i64 = 5000;

/// Makes sure that there is something to recover from, and returns the request's `from`.
pub async fn prepare(client: &ClusterClient, source: Source) -> Result<Value> {
    // A lower version cannot open a snapshot from before a downgrade.
    operate::ensure_one_version(&client.cluster().await?)?;
    let status = client.db.status().await?;
    ensure!(truth_of(&status.conditions, ConditionType::Available) == Truth::True, "it is not available");
    let latest = || {
        ensure!(truth_of(&status.conditions, ConditionType::BackedUp) == Truth::True, "its backup is behind");
        status.backup.as_ref().and_then(|it| it.ranges.last()).context("there is no backup")
    };
    Ok(match source {
        Source::Volumes => json!({"volumes": {}}),
        Source::Survivor => json!({"survivor": {}}),
        Source::Snapshot | Source::ForcedSnapshot => {
            let name = operate::snapshot(client).await?;
            within(SNAPSHOT_TIMEOUT, "the snapshot", async || {
                let status = client.db.ns.api::<EtcdSnapshot>().get(&name).await?.status;
                status.filter(|it| it.phase == SnapshotPhase::Complete).context("it is not complete")
            })
            .await?;
            json!({"snapshot": {"name": name}})
        }
        Source::LatestBackup => latest().map(|_| json!({"backup": {}}))?,
        Source::BackupTime => json!({"backup": {"time": latest()?.to.time}}),
        Source::BackupRevision => json!({"backup": {"revision": latest()?.to.revision}}),
    })
}

/// Fails, with nothing destroyed, if the cluster could not be recovered from this disaster right now.
pub async fn cause_disaster(injector: &mut Injector, source: Source) -> Result<()> {
    let (cluster, membership) = (injector.client.cluster().await?, injector.membership().await?);
    let spec = &cluster.spec;
    let has_bad_edit =
        spec.image.is_some() || !spec.node_selector.is_empty() || !spec.options.extra_args.is_empty();
    ensure!(
        spec.replicas > 0 && !is_paused(&cluster.metadata) && !has_bad_edit,
        "an edit is yet to be reverted"
    );
    operate::ensure_one_version(&cluster)?;
    let mut lost: Vec<_> = injector.objects().await?.iter().map(ResourceExt::name_any).collect();
    match source {
        Source::Survivor => {
            let survivor = membership.survivor()?;
            lost.retain(|member| member != survivor);
        }
        Source::Volumes => ensure!(membership.is_whole(), "a member has lost its data"),
        Source::Snapshot | Source::LatestBackup => {}
        Source::ForcedSnapshot | Source::BackupTime | Source::BackupRevision => lost.clear(),
    }
    injector.is_recovering = true;
    for member in lost {
        // A member that is joining or leaving may have nothing to lose.
        _ = match source {
            Source::Volumes => {
                within(TIMEOUT, "a deletion", async || injector.delete_member(&member).await).await
            }
            _ => injector.wipe(&member).await,
        };
    }
    Ok(())
}

pub struct Recovery<'a> {
    pub executor: &'a Executor,
    pub client: Arc<ClusterClient>,
    pub source: Source,
    pub from: Value,
}

impl Recovery<'_> {
    /// Records how it ended.
    pub async fn run(&self, since: i64) {
        let (recorder, mut crashes) = (&self.client.recorder, Vec::new());
        let served = lock(&self.client.served).clone();
        let mut interrupted = self.executor.is_interrupted.subscribe();
        let outcome = tokio::select! {
            outcome = timeout(TIMEOUT, self.request_until_complete()) => outcome.context("it did not end").flatten(),
            _ = interrupted.wait_for(|it| *it) => return,
            never = self.crash_in_every_stage(&mut crashes) => never,
        };
        let event = outcome.and_then(|status| {
            let may_lose = status.may_lose.context("its request does not say what may be lost")?;
            recorder.log(format!("  {} is recovered. May be lost: {may_lose}", self.client.db.name));
            // A survivor that does not say its revision still has every write from before the last read that it served.
            let last_read =
                status.member.and_then(|member| served.get(&member).copied()).map(Keeps::UpToTime);
            let keeps = keeps(&may_lose, recorder).or(last_read);
            let keeps = keeps
                .with_context(|| format!("its request sets no limit on what may be lost: {may_lose}"))?;
            Ok(Event::Recovered { since, source: self.source, keeps, crashes })
        });
        let event =
            event.unwrap_or_else(|error| Event::Stuck(format!("recovery from {:?}: {error:#}", self.source)));
        recorder.record(&self.client.db.name, event);
    }

    /// A request is refused while status does not show the disaster yet, so it is made again.
    async fn request_until_complete(&self) -> Result<EtcdRecoveryStatus> {
        let api = self.client.db.ns.api::<EtcdRecovery>();
        loop {
            let name = within(TIMEOUT, "a request", async || self.request().await).await?;
            let status = within(TIMEOUT, "the request to end", async || {
                let request = api.get(&name).await?;
                request.status.clone().filter(|_| !request.is_open()).context("it is open")
            })
            .await?;
            if status.phase == RecoveryPhase::Complete {
                return self.delete_claims(&status.kept_claims).await.map(|()| status);
            }
            self.client.recorder.log(format!("  {name} is {:?}: {}", status.phase, status.message));
            ensure!(status.phase == RecoveryPhase::Refused, "{name} failed: {}", status.message);
            sleep(Duration::from_secs(5)).await;
        }
    }

    async fn request(&self) -> Result<String> {
        let (db, api) = (&self.client.db, self.client.db.ns.api::<EtcdRecovery>());
        // The last attempt may have been stored, although it seemed to fail.
        let requests = api.list(&Default::default()).await?;
        if let Some(open) = requests.iter().find(|it| it.is_open() && it.spec.cluster_ref.name == db.name) {
            return Ok(open.name_any());
        }
        let is_forced =
            matches!(self.source, Source::ForcedSnapshot | Source::BackupTime | Source::BackupRevision);
        let is_available = truth_of(&db.status().await?.conditions, ConditionType::Available) == Truth::True;
        ensure!(is_forced || !is_available, "status does not show the disaster");
        let name = format!("{}-at-{}", db.name, self.client.recorder.now());
        let request = from_value(db.request(&name, self.from.clone(), is_forced).await?)?;
        api.create(&PostParams::default(), &request).await?;
        Ok(name)
    }

    async fn crash_in_every_stage<T>(&self, crashes: &mut Vec<RecoveryStage>) -> T {
        let stage = || Some(self.client.cached_cluster()?.status.as_ref()?.recovery.as_ref()?.stage);
        loop {
            if let Some(stage) = stage().filter(|stage| !crashes.contains(stage))
                && self.executor.crash_controllers().await
            {
                crashes.push(stage);
            }
            sleep(Duration::from_millis(5)).await;
        }
    }

    /// Quorate keeps them for good, and a long run would fill the disk.
    async fn delete_claims(&self, claims: &[String]) -> Result<()> {
        let (api, name) = (self.client.db.ns.api::<PersistentVolumeClaim>(), &*self.client.db.name);
        for claim in claims {
            eventually("a claim to be deleted", async || match api.get_opt(claim).await? {
                Some(_) => {
                    self.executor.injectors[name].lock().await.delete::<PersistentVolumeClaim>(claim).await
                }
                None => Ok(()),
            })
            .await?;
        }
        Ok(())
    }
}

/// Reads `status.mayLose`, because the check is of what a person is told.
fn keeps(may_lose: &str, recorder: &Recorder) -> Option<Keeps> {
    let word_after = |words| {
        may_lose.split_once(words)?.1.split(' ').next().map(|it| it.trim_end_matches(['.', ',', ')']))
    };
    let revision = [", which is at revision ", ", at revision ", "(revision ", "after revision "]
        .into_iter()
        .find_map(word_after);
    if may_lose.starts_with("Nothing") {
        Some(Keeps::Everything)
    } else if let Some(revision) = revision {
        revision.parse().ok().map(Keeps::UpToRevision)
    } else {
        let time: Timestamp = word_after("after ")?.parse().ok()?;
        Some(Keeps::UpToTime(recorder.time_of(time) - DATING_MILLIS))
    }
}
