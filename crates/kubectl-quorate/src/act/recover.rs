//! `recover`: an EtcdRecovery, made only once a person has seen what it may lose.

use std::io::{IsTerminal, stdin};

use anyhow::{Context, Result, bail, ensure};
use kube::{Resource, ResourceExt};
use quorate_core::{
    ConditionType,
    recovery::{EtcdRecovery, FromSnapshot, FromSurvivor, FromVolumes, RecoveryPhase, RecoverySource},
};
use serde_json::{Value, json};

use super::{Progress, Waiting, condition, is_changeable, location::S3, require, said, survey::Survey};
use crate::{
    controllers,
    site::{self, Site},
    status::advice::{is_disk_full, offer},
    text::{self, note},
};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster
    #[arg(value_parser = site::object)]
    cluster: String,

    /// What to recover from [default: what its status advises]
    #[arg(long, value_name = "SOURCE")]
    from: Option<Source>,

    /// The survivor [default: the one with the most data]
    #[arg(long, value_parser = site::object, conflicts_with = "snapshot")]
    member: Option<String>,

    /// An EtcdSnapshot, or a file as pvc://CLAIM/PATH or s3://BUCKET/KEY [default: the cluster's last]
    #[arg(long)]
    snapshot: Option<String>,

    /// Go ahead even if the cluster has a quorum, or may have one
    #[arg(long)]
    force: bool,

    /// Do not ask
    #[arg(short, long)]
    yes: bool,

    /// Show all that, print the EtcdRecovery, and change nothing
    #[arg(long, value_name = "client", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client", "true"], hide_possible_values = true)]
    dry_run: Option<String>,

    #[command(flatten)]
    waiting: Waiting,

    #[command(flatten)]
    s3: S3,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Source {
    /// The Pods and claims, when the EtcdMembers are gone. Loses nothing
    Volumes,
    /// One member's data. Loses the writes that it lacks
    Survivor,
    /// Loses every write since it was taken
    Snapshot,
}

impl Args {
    pub async fn run(&self, site: &Site) -> Result<()> {
        let cluster = site.etcd_cluster(&self.cluster).await?;
        ensure!(
            !cluster.spec.is_external(),
            "another tool runs the members of {}, so Quorate cannot stop or start them. Recover it on its hosts, as the \
             manual's page on externally managed members says",
            self.cluster
        );
        is_changeable(&cluster, &site.shell)?;
        // Without the controller, what is shown would be stale too.
        require(site, &[controllers::CLUSTER, controllers::MEMBER]).await?;
        let survey = Survey::read(site, cluster).await?;
        note(survey.survivors() + "\n");
        let from = self.source(&survey)?;
        note(survey.consequences(&from)?);
        if let Some(remark) = self.remark(&survey, &from) {
            note(remark);
        }
        let request = self.request(&survey, &from);
        if self.dry_run.is_some() {
            return Ok(text::show(serde_saphyr::to_string(&request)?.trim_end())?);
        }
        if !self.yes {
            self.ask().await?;
        }

        let name = &site.create::<EtcdRecovery>(&request).await?.name_any();
        text::show(format!("etcdrecovery.quorate.io/{name} created"))?;
        let [get, delete] = ["get", "delete"]
            .map(|verb| site.shell.kubectl(&site.namespace, &format!("{verb} etcdrecovery {name}")));
        let stands = format!("The request stands. To see it, or to call it off:\n  {get}\n  {delete}");
        self.waiting.follow(&stands, || async move { Ok(progress(site.get(name).await?)) }).await
    }

    async fn ask(&self) -> Result<()> {
        ensure!(
            stdin().is_terminal(),
            "there is no terminal to ask on, so nothing was changed. To go ahead unasked, add --yes"
        );
        note(format!("\nRecover {}? Type yes to go ahead.", self.cluster));
        let answer = tokio::task::spawn_blocking(|| stdin().lines().next()).await?;
        ensure!(
            is_yes(&answer.transpose()?.unwrap_or_default()),
            "the answer was not yes, so nothing was changed"
        );
        Ok(())
    }

    pub(super) fn source(&self, survey: &Survey) -> Result<RecoverySource> {
        let name = &self.cluster;
        let implied = self
            .member
            .as_ref()
            .map(|_| Source::Survivor)
            .or(self.snapshot.as_ref().map(|_| Source::Snapshot));
        ensure!(
            self.from.zip(implied).is_none_or(|(given, implied)| given == implied),
            "--member goes with --from survivor, and --snapshot with --from snapshot"
        );
        let uri = self.snapshot.as_ref().filter(|it| it.contains("://"));
        ensure!(uri.is_some() || !self.s3.is_given(), "the --s3 flags go with --snapshot s3://BUCKET/KEY");
        let available = condition(&survey.cluster, ConditionType::Available);
        let advised = available.and_then(|it| offer(&it.message)).map(|offer| match offer {
            RecoverySource { volumes: Some(_), .. } => Source::Volumes,
            RecoverySource { survivor: Some(_), .. } => Source::Survivor,
            _ => Source::Snapshot,
        });
        let is_full = survey.cluster.status.as_ref().is_some_and(|status| is_disk_full(&status.conditions));
        ensure!(
            !is_full || self.from.or(implied).is_some() || advised == Some(Source::Volumes),
            "a volume of {name} is full, so nothing was changed. Raise spec.storage.size, which loses no data. To \
             recover even so, choose with --from"
        );
        let mut from = RecoverySource::default();
        match self.from.or(implied).or(advised) {
            Some(Source::Volumes) => from.volumes = Some(FromVolumes::default()),
            Some(Source::Survivor) => {
                from.survivor.insert(FromSurvivor::default()).member.clone_from(&self.member)
            }
            Some(Source::Snapshot) => {
                let snapshot = from.snapshot.insert(FromSnapshot::default());
                match (uri, &self.snapshot) {
                    (Some(uri), _) => snapshot.source = Some(self.s3.locate(uri, &survey.cluster)?),
                    (None, Some(given)) => {
                        snapshot.name = Some(site::object(given).map_err(anyhow::Error::msg)?)
                    }
                    (None, None) => {
                        let last = survey.last_snapshot().with_context(|| {
                            format!("there is no snapshot of {name}; name one, or a file, with --snapshot")
                        })?;
                        snapshot.name = Some(last.name.clone());
                    }
                }
            }
            None => bail!(
                "the status of {name} advises no recovery, so nothing was changed. To make one even so, choose with --from. {}",
                available.map(said).unwrap_or_default()
            ),
        }
        Ok(from)
    }

    /// Why this recovery may lose more than it needs to. `--force` silences the controller, so it is said here.
    pub(super) fn remark(&self, survey: &Survey, from: &RecoverySource) -> Option<String> {
        let serves = survey.cluster.status.as_ref().is_some_and(|status| status.ready_members > 0);
        let available = condition(&survey.cluster, ConditionType::Available);
        let is_lost =
            available.is_some_and(|it| ["QuorumLost", "AllMembersLost", "Recovering"].contains(&&*it.reason));
        let state = match available.and_then(|it| offer(&it.message)) {
            _ if from.volumes.is_some() => return None,
            _ if serves => "has a quorum",
            Some(RecoverySource { volumes: Some(_), .. }) => {
                return Some(
                    "WARNING: its Pods may still be serving, and --from volumes would lose nothing.".into(),
                );
            }
            _ if available.is_some_and(quorate_core::says_no_quorum) && !is_lost => {
                "would come back with all its data if it had more memory or disk"
            }
            _ if !is_lost => "may have a quorum",
            _ => return None,
        };
        Some(match self.force {
            true => format!("WARNING: the cluster {state}. With --force, it is stopped all the same."),
            false => format!("The cluster {state}, so the controller will refuse this without --force."),
        })
    }

    /// It names the incarnation that was shown, so it is refused if another recovery has come first.
    pub(super) fn request(&self, survey: &Survey, from: &RecoverySource) -> Value {
        let status = survey.cluster.status.clone().unwrap_or_default();
        json!({
            "apiVersion": EtcdRecovery::api_version(&()),
            "kind": EtcdRecovery::kind(&()),
            "metadata": {"generateName": format!("{}-recovery-", self.cluster), "namespace": survey.cluster.namespace()},
            "spec": {
                "clusterRef": {"name": self.cluster},
                "clusterToken": status.cluster_token,
                "incarnation": status.incarnation.unwrap_or_default(),
                "from": from,
                "force": self.force,
            },
        })
    }
}

pub(super) fn is_yes(answer: &str) -> bool {
    ["y", "yes"].iter().any(|yes| answer.trim().eq_ignore_ascii_case(yes))
}

pub(super) fn progress(request: Option<EtcdRecovery>) -> Progress {
    let Some(request) = request else { return Progress::Failed("the EtcdRecovery was deleted".into()) };
    let status = request.status.unwrap_or_default();
    match status.phase {
        RecoveryPhase::Complete => {
            let lost = status.may_lose.map(|lost| format!("\nMay be lost: {lost}")).unwrap_or_default();
            let kept = match status.kept_claims.as_slice() {
                [] => String::new(),
                claims => format!("\nKept until you delete them: the claims {}", claims.join(", ")),
            };
            Progress::Done(format!("Recovered: {}{lost}{kept}", status.message))
        }
        RecoveryPhase::Refused => {
            Progress::Failed(format!("the controller refused, and changed nothing: {}", status.message))
        }
        RecoveryPhase::Failed => Progress::Failed(format!("the recovery failed: {}", status.message)),
        _ => Progress::Going(status.message),
    }
}
