//! Follows a stored request until it ends.

use std::time::Duration;

use anyhow::{Result, bail};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use quorate_core::{ConditionExt, ConditionType, Reason};
use quorate_lifecycle::QuorumCluster;
use quorate_runtime::Kind;
use tokio::time::{Instant, sleep, timeout_at};

use crate::client::{Client, code};
use crate::conditions::{condition, summary};
use crate::text::{self, note};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// Status may predate the request, so the plugin gives up only after being stuck for this long.
const GRACE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct WaitFlags {
    /// Wait until it ends
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    #[arg(default_value = "true", default_missing_value = "true")]
    pub wait: bool,

    /// How long to wait; 0 means no limit. The request continues after that
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = text::duration)]
    pub timeout: Duration,
}

#[derive(Debug, PartialEq)]
pub enum Progress {
    Running(String),
    /// The controller will do no more until a person changes something.
    Stuck(String),
    Done(String),
    Failed(String),
}

impl WaitFlags {
    /// `hint` tells the user how to follow the request if this gives up.
    pub async fn follow(&self, hint: &str, poll: impl AsyncFn() -> Result<Progress>) -> Result<()> {
        if !self.wait {
            return Ok(());
        }
        let started = Instant::now();
        let (deadline, mut last_progress, mut last) =
            (started + self.timeout, started, "No answer yet".to_owned());
        while let Ok(seen) = timeout_at(deadline, poll()).await {
            let (now, is_stuck) = match seen {
                Ok(Progress::Done(result)) => return Ok(text::show(result)?),
                Ok(Progress::Failed(why)) => bail!(why),
                Ok(Progress::Stuck(why)) if last_progress.elapsed() > GRACE => bail!("{why}\n{hint}"),
                Ok(Progress::Stuck(why)) => (why, true),
                Ok(Progress::Running(step)) => (step, false),
                Err(error) if matches!(code(&error), Some(401 | 403)) => bail!("{error:#}\n{hint}"),
                // The API server may be restarting, perhaps because it uses this etcd cluster.
                Err(error) => (format!("{error:#}"), false),
            };
            last_progress = if is_stuck { last_progress } else { Instant::now() };
            if now != last {
                note(format!("{:>4}s  {now}", started.elapsed().as_secs()));
                last = now;
            }
            if timeout_at(deadline, sleep(POLL_INTERVAL)).await.is_err() {
                break;
            }
        }
        bail!("timed out after {:?}. {last}\n{hint}", self.timeout)
    }
}

/// What the cluster controller is doing about an unfinished request.
pub fn cluster_progress(cluster: &impl QuorumCluster) -> Progress {
    // During an outage, Progressing has Available's reason. These outages often end by themselves.
    let is_transient = |step: &Condition| {
        matches!(step.reason(), Some(Reason::QuorumLost | Reason::OutOfMemory | Reason::Unreachable))
    };
    match condition(cluster, ConditionType::Progressing) {
        Some(step) if step.is_true() || is_transient(step) || step.has_reason(Reason::RollQueued) => {
            Progress::Running(summary(step))
        }
        Some(step) if !step.has_reason(Reason::Reconciled) => Progress::Stuck(summary(step)),
        _ => match condition(cluster, ConditionType::Ready).filter(|ready| !ready.is_true()) {
            Some(ready) => Progress::Running(summary(ready)),
            None => Progress::Running("Waiting for the cluster controller".into()),
        },
    }
}

/// Reads the cluster again and gives it to `progress`, unless it was deleted or scaled to zero.
pub async fn check_cluster<K: QuorumCluster + Kind>(
    client: &Client,
    before: &K,
    progress: impl FnOnce(&K) -> Progress,
) -> Result<Progress> {
    let name = before.name_any();
    Ok(match client.get::<K>(&name).await?.filter(|now| now.uid() == before.uid()) {
        Some(now) if now.wanted_members() == 0 => Progress::Failed(format!("{name} was scaled to zero")),
        Some(now) => progress(&now),
        None => Progress::Failed(format!("{name} was deleted")),
    })
}

pub fn status_hint(client: &Client, cluster: &str) -> String {
    let status = client.kubectl(&format!("quorate status {cluster} --watch"));
    format!("The request is still active. To follow it:\n  {status}")
}
