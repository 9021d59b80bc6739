//! `recover`: creates an EtcdRecovery, after showing what it may lose.

use anyhow::{Context, Result, bail, ensure};
use kube::{Resource, ResourceExt};
use quorate_core::recovery::{EtcdRecovery, FromVolumes, RecoveryPhase, RecoverySource, SourceKind};
use quorate_core::{ConditionExt, ConditionType, Reason};
use quorate_lifecycle::QuorumCluster;
use serde_json::{Value, json};

use super::wait::{Progress, WaitFlags};
use super::{checks, inventory::Inventory, location::S3};
use crate::conditions::{availability, condition, is_disk_full};
use crate::text::{self, note};
use crate::{client::Client, controllers, names::object, point::Point, prompt};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster
    #[arg(value_parser = object)]
    cluster: String,

    /// What to recover from [default: what its status advises]
    #[arg(long, value_name = "SOURCE")]
    from: Option<Source>,

    /// The survivor [default: the one with the most data]
    #[arg(long, value_parser = object, conflicts_with = "snapshot")]
    member: Option<String>,

    /// An EtcdSnapshot, or a file as pvc://CLAIM/PATH or s3://BUCKET/KEY [default: the cluster's last]
    #[arg(long)]
    snapshot: Option<String>,

    /// Accept a file that has no SHA-256 trailer, such as a copy of a member's db
    #[arg(long, requires = "snapshot")]
    skip_hash_check: bool,

    /// The point of the backup: a revision, a time with its zone, or a duration ago such as 10m [default: the latest]
    #[arg(long, value_name = "TIME|REVISION", value_parser = Point::parse, conflicts_with_all = ["member", "snapshot"])]
    to: Option<Point>,

    /// A destination or a backup's folder, such as s3://BUCKET/PREFIX [default: spec.backup.destination]
    #[arg(long, value_name = "URI", conflicts_with_all = ["member", "snapshot"])]
    backup: Option<String>,

    /// Whose backup, as NAMESPACE/NAME or a UID [default: the cluster's own, or the only one in --backup]
    #[arg(long, value_name = "CLUSTER", conflicts_with_all = ["member", "snapshot"])]
    of: Option<String>,

    /// A Secret with an age private key, for an encrypted snapshot or backup
    #[arg(long, value_name = "SECRET", value_parser = object)]
    decryption_secret: Option<String>,

    /// Go ahead even if the cluster has a quorum, or may have one
    #[arg(long)]
    force: bool,

    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,

    /// Show the plan, print the EtcdRecovery, and change nothing
    #[arg(long, value_name = "client", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client", "true"], hide_possible_values = true)]
    dry_run: Option<String>,

    #[command(flatten)]
    waiting: WaitFlags,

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
    /// One point of a backup. Loses every later write
    Backup,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        let cluster = client.etcd_cluster(&self.cluster).await?;
        ensure!(
            !cluster.spec.is_external(),
            "another tool runs the members of {}, so Quorate cannot stop or start them. Recover it on its hosts, as \
             docs/external.md describes",
            self.cluster
        );
        checks::ensure_changeable(&cluster, &client.shell)?;
        // Without the controller, what is shown would be stale too.
        checks::require_controllers(client, &[controllers::CLUSTER, controllers::MEMBER]).await?;
        let inventory = Inventory::read(client, cluster).await?;
        note(inventory.survivors() + "\n");
        let from = self.source(&inventory)?;
        note(inventory.consequences(&from)?);
        if let Some(warning) = self.warning(&inventory, &from) {
            note(warning);
        }
        if self.decryption_secret.is_none() && inventory.is_encrypted(&from) {
            note("WARNING: this is encrypted, so the restore will fail without --decryption-secret.");
        }
        let request = self.request(&inventory, &from);
        if self.dry_run.is_some() {
            return Ok(text::show(serde_saphyr::to_string(&request)?.trim_end())?);
        }
        if !self.yes {
            prompt::confirm(&format!("Recover {}?", self.cluster)).await?;
        }

        let name = &client.create::<EtcdRecovery>(request).await?;
        text::show(format!("etcdrecovery.quorate.io/{name} created"))?;
        let [get, delete] =
            ["get", "delete"].map(|verb| client.kubectl(&format!("{verb} etcdrecovery {name}")));
        let hint = format!("The request is still active. To see it, or to cancel it:\n  {get}\n  {delete}");
        self.waiting.follow(&hint, || async move { Ok(progress(client.get(name).await?)) }).await
    }

    pub fn source(&self, inventory: &Inventory) -> Result<RecoverySource> {
        let name = &self.cluster;
        let implied = self.member.as_ref().map(|_| Source::Survivor);
        let implied = implied.or(self.snapshot.as_ref().map(|_| Source::Snapshot));
        let names_backup = self.to.is_some() || self.backup.is_some() || self.of.is_some();
        let implied = implied.or(names_backup.then_some(Source::Backup));
        ensure!(
            self.from.zip(implied).is_none_or(|(given, implied)| given == implied),
            "--member goes with --from survivor, --snapshot with --from snapshot, and --to, --backup and --of \
             with --from backup"
        );
        let uri = self.snapshot.as_ref().filter(|it| it.contains("://"));
        let has_uri = uri.is_some() || self.backup.is_some();
        ensure!(
            has_uri || !self.s3.is_given(),
            "the flags for a store go with a URI in --snapshot or --backup"
        );
        let suggested = inventory.suggested_recovery();
        let advised = suggested.map(|it| match it.from {
            SourceKind::Volumes => Source::Volumes,
            SourceKind::Survivor => Source::Survivor,
            SourceKind::Snapshot => Source::Snapshot,
            SourceKind::Backup => Source::Backup,
        });
        let is_full = is_disk_full(inventory.cluster.common_status().conditions);
        ensure!(
            !is_full || self.from.or(implied).is_some() || advised == Some(Source::Volumes),
            "a volume of {name} is full, so nothing was changed. Raise spec.storage.size, which loses no data. To \
             recover anyway, choose with --from"
        );
        let mut from = RecoverySource::default();
        match self.from.or(implied).or(advised) {
            Some(Source::Volumes) => from.volumes = Some(FromVolumes::default()),
            Some(Source::Survivor) => from.survivor.get_or_insert_default().member = self.member.clone(),
            Some(Source::Snapshot) => {
                let snapshot = from.snapshot.get_or_insert_default();
                snapshot.skip_hash_check = self.skip_hash_check;
                match (uri, &self.snapshot) {
                    (Some(uri), _) => snapshot.source = Some(self.s3.locate(uri, &inventory.cluster)?),
                    (None, Some(given)) => snapshot.name = Some(object(given).map_err(anyhow::Error::msg)?),
                    (None, None) => {
                        let last = inventory.last_snapshot().map(|it| it.name.clone());
                        let last = last.or_else(|| suggested?.snapshot.clone());
                        snapshot.name = Some(last.with_context(|| {
                            format!("there is no snapshot of {name}; name one, or a file, with --snapshot")
                        })?);
                    }
                }
            }
            Some(Source::Backup) => {
                let backup = from.backup.get_or_insert_default();
                backup.target = Point::target_or_latest(self.to, inventory.now)?;
                backup.target.cluster = self.of.clone();
                backup.source =
                    self.backup.as_ref().map(|uri| self.s3.locate(uri, &inventory.cluster)).transpose()?;
            }
            None => bail!(
                "the status of {name} advises no recovery, so nothing was changed. To recover anyway, choose with --from. {}",
                availability(&inventory.cluster)
            ),
        }
        ensure!(
            self.decryption_secret.is_none() || from.snapshot.is_some() || from.backup.is_some(),
            "--decryption-secret goes with --from snapshot or --from backup"
        );
        Ok(from)
    }

    /// Why this recovery may lose more than it needs to. With `--force` the controller does not object, so
    /// the plugin warns.
    pub fn warning(&self, inventory: &Inventory, from: &RecoverySource) -> Option<String> {
        let serves = inventory.cluster.common_status().ready_members > 0;
        let available = condition(&inventory.cluster, ConditionType::Available);
        let reason = available.and_then(|it| it.reason());
        let is_lost =
            matches!(reason, Some(Reason::QuorumLost | Reason::AllMembersLost | Reason::Recovering));
        let state = match inventory.suggested_recovery().map(|it| it.from) {
            _ if from.volumes.is_some() => return None,
            _ if serves => "has a quorum",
            Some(SourceKind::Volumes) => {
                let warning =
                    "WARNING: its Pods may still be serving, and --from volumes would lose nothing.";
                return Some(warning.into());
            }
            _ if available.is_some_and(quorate_core::says_no_quorum) && !is_lost => {
                "would come back with all its data if it had more memory or disk"
            }
            _ if !is_lost => "may have a quorum",
            _ => return None,
        };
        Some(match self.force {
            true => format!("WARNING: the cluster {state}. With --force, it is stopped anyway."),
            false => format!("The cluster {state}, so the controller will refuse this without --force."),
        })
    }

    /// It names the incarnation that was shown, so it is refused if another recovery has come first.
    pub fn request(&self, inventory: &Inventory, from: &RecoverySource) -> Value {
        let status = inventory.cluster.status.clone().unwrap_or_default();
        let mut request = json!({
            "apiVersion": EtcdRecovery::api_version(&()),
            "kind": EtcdRecovery::kind(&()),
            "metadata": {"generateName": format!("{}-recovery-", self.cluster), "namespace": inventory.cluster.namespace()},
            "spec": {
                "clusterRef": {"name": self.cluster},
                "clusterToken": status.cluster_token,
                "incarnation": status.incarnation.unwrap_or_default(),
                "from": from,
                "force": self.force,
            },
        });
        if let Some(name) = &self.decryption_secret {
            request["spec"]["decryptionSecretRef"] = json!({"name": name});
        }
        request
    }
}

pub fn progress(request: Option<EtcdRecovery>) -> Progress {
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
        RecoveryPhase::Pending | RecoveryPhase::Running => Progress::Running(status.message),
    }
}
