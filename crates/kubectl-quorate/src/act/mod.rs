//! Commands that ask a controller for something, and follow it. The request is stored, so it outlives the plugin.

mod location;
pub mod recover;
pub mod replace;
pub mod restart;
pub mod snapshot;
mod survey;
#[cfg(test)]
mod tests;

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::ResourceExt;
use quorate_core::{
    ConditionType, EtcdCluster, find_condition,
    metadata::{is_paused, is_terminating},
    names,
};
use tokio::time::{Instant, sleep, timeout_at};

use crate::{
    controllers::{Controllers, Liveness},
    site::{Site, code},
    status::advice::prose,
    text::{self, Shell, note},
};

const PACE: Duration = Duration::from_millis(500);
/// Status may still be of the time before the request, so a standstill has to last.
const GRACE: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Waiting {
    /// Follow it to its end
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    #[arg(default_value = "true", default_missing_value = "true")]
    wait: bool,

    /// How long to follow it; 0 is for ever. It goes on after that
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = text::duration)]
    timeout: Duration,
}

#[derive(Debug, PartialEq)]
enum Progress {
    Going(String),
    /// The controller will do no more until a person changes something.
    Stuck(String),
    Done(String),
    Failed(String),
}

impl Waiting {
    /// `stands` says what becomes of the request if this gives up.
    async fn follow<F: Future<Output = Result<Progress>>>(
        &self,
        stands: &str,
        look: impl Fn() -> F,
    ) -> Result<()> {
        if !self.wait {
            return Ok(());
        }
        let started = Instant::now();
        let (deadline, mut moving, mut last) = (started + self.timeout, started, "No answer yet".to_owned());
        while let Ok(seen) = timeout_at(deadline, look()).await {
            let (now, is_stuck) = match seen {
                Ok(Progress::Done(result)) => return Ok(text::show(result)?),
                Ok(Progress::Failed(why)) => bail!(why),
                Ok(Progress::Stuck(why)) if moving.elapsed() > GRACE => bail!("{}\n{stands}", why),
                Ok(Progress::Stuck(why)) => (why, true),
                Ok(Progress::Going(step)) => (step, false),
                Err(error) if matches!(code(&error), Some(401 | 403)) => bail!("{error:#}\n{stands}"),
                // The API server may be restarting, perhaps on this very etcd.
                Err(error) => (format!("{error:#}"), false),
            };
            moving = if is_stuck { moving } else { Instant::now() };
            if now != last {
                note(format!("{:>4}s  {now}", started.elapsed().as_secs()));
                last = now;
            }
            if timeout_at(deadline, sleep(PACE)).await.is_err() {
                break;
            }
        }
        bail!("timed out after {:?}. {last}\n{stands}", self.timeout)
    }
}

/// A request that nobody takes up now would run whenever the controller is back, with nobody watching.
async fn require(site: &Site, components: &[&str]) -> Result<()> {
    let controllers = Controllers::read(site, &[site.namespace.as_str()].into()).await;
    for component in components {
        match controllers.liveness(component, &site.namespace, &site.shell) {
            Liveness::Up => {}
            Liveness::Down(why, next) => bail!("{why}. Nothing was changed. See why:\n  {next}"),
            Liveness::CannotTell(why) if components.first() == Some(component) => {
                note(format!("warning: {why}"))
            }
            Liveness::CannotTell(_) => {}
            Liveness::Missing => {
                note(format!("warning: no {} is installed for this namespace", component.replace('-', " ")))
            }
        }
    }
    Ok(())
}

fn condition(cluster: &EtcdCluster, type_: ConditionType) -> Option<&Condition> {
    find_condition(&cluster.status.as_ref()?.conditions, type_)
}

fn said(condition: &Condition) -> String {
    format!("{}: {}", condition.reason, prose(&condition.message))
}

/// It has formed, and is meant to have members running.
pub fn is_awake(cluster: &EtcdCluster, shell: &Shell) -> Result<()> {
    let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
    ensure!(!is_terminating(&cluster.metadata), "{name} is being deleted");
    let wake = shell.kubectl(&namespace, &format!("scale etcdcluster {name} --replicas=3"));
    ensure!(cluster.spec.replicas > 0, "{name} is dormant, so no member runs. To wake it:\n  {wake}");
    let state = condition(cluster, ConditionType::Ready).map_or("It has no status".into(), said);
    ensure!(
        cluster.status.as_ref().is_some_and(|it| it.cluster_id.is_some()),
        "{name} has not formed yet. {state}"
    );
    Ok(())
}

fn is_changeable(cluster: &EtcdCluster, shell: &Shell) -> Result<()> {
    is_awake(cluster, shell)?;
    let (name, namespace) = (cluster.name_any(), cluster.namespace().unwrap_or_default());
    let resume = shell.kubectl(&namespace, &format!("annotate etcdcluster {name} {}-", names::PAUSED));
    ensure!(
        !is_paused(&cluster.metadata),
        "{name} is paused, so its controllers change nothing. To resume it:\n  {resume}"
    );
    Ok(())
}

/// Members come and go only with a quorum, and a request made without one would wait for it unseen.
fn has_quorum(cluster: &EtcdCluster) -> Result<()> {
    let state = condition(cluster, ConditionType::Available).map(said).unwrap_or_default();
    let serves = cluster.status.as_ref().is_some_and(|status| status.ready_members > 0);
    ensure!(serves, "no member of {} serves, so nothing was changed. {state}", cluster.name_any());
    Ok(())
}

/// Where the cluster controller has got to, with a request that is not done yet.
fn under_way(cluster: &EtcdCluster) -> Progress {
    // During an outage, Progressing has Available's reason. These two often pass by themselves.
    let may_pass =
        |step: &Condition| matches!(step.reason.as_str(), "QuorumLost" | "OutOfMemory" | "Unreachable");
    match condition(cluster, ConditionType::Progressing) {
        Some(step) if step.status == "True" || may_pass(step) => Progress::Going(said(step)),
        Some(step) if step.reason != "Reconciled" => Progress::Stuck(said(step)),
        _ => match condition(cluster, ConditionType::Ready).filter(|ready| ready.status != "True") {
            Some(ready) => Progress::Going(said(ready)),
            None => Progress::Going("Waiting for the cluster controller".into()),
        },
    }
}

/// The cluster as it is now, unless it has gone.
async fn again(site: &Site, cluster: &EtcdCluster) -> Result<Result<EtcdCluster, Progress>> {
    let now = site.get::<EtcdCluster>(&cluster.name_any()).await?.filter(|now| now.uid() == cluster.uid());
    Ok(match now {
        Some(now) if now.spec.replicas == 0 => {
            Err(Progress::Failed(format!("{} was scaled to zero", now.name_any())))
        }
        Some(now) => Ok(now),
        None => Err(Progress::Failed(format!("{} was deleted", cluster.name_any()))),
    })
}

fn going_on(site: &Site, cluster: &str) -> String {
    format!(
        "The request stands. To follow it:\n  {}",
        site.shell.kubectl(&site.namespace, &format!("quorate status {cluster} --watch"))
    )
}
