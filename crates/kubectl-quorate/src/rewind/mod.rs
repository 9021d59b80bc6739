//! `rewind`: puts one prefix back as it was, with ordinary writes to the running cluster.

pub mod apply;
pub mod difference;
pub mod exported;
pub mod render;

use std::ffi::OsString;

use anyhow::{Context, Result, bail, ensure};
use apply::{Compared, Outcome};
use clap::builder::{OsStringValueParser, TypedValueParser};
use difference::{Change, Difference, Limits, Past};
use exported::Exported;
use quorate_core::{EtcdCluster, snapshot::BackupTarget};
use quorate_etcd::{Refusal, kv::Write};
use render::View;

use crate::agent::{self, Agent, Source};
use crate::text::{self, note};
use crate::{actions::checks::ensure_running, client::Client, interrupt::Interrupt, members, names::object};
use crate::{point::Point, prompt};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster
    #[arg(value_parser = object)]
    cluster: String,

    /// The keys to put back: all that start with this. /app also matches /apple
    #[arg(long, value_parser = OsStringValueParser::new().try_map(not_empty))]
    prefix: OsString,

    /// A revision, a time with its zone, or a duration ago such as 10m. A time needs the backup
    #[arg(long, value_name = "TIME|REVISION", value_parser = Point::parse)]
    to: Point,

    /// Put back the keys whose lease is gone too. They get no lease, so they never expire
    #[arg(long)]
    restore_expired: bool,

    /// Do not ask for confirmation
    #[arg(short, long)]
    yes: bool,

    /// Show the difference, and change nothing
    #[arg(long, value_name = "client", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    #[arg(value_parser = ["client", "true"], hide_possible_values = true)]
    dry_run: Option<String>,

    #[command(flatten)]
    view: View,

    #[command(flatten)]
    agent: agent::Flags,
}

/// An unset shell variable must not select every key.
fn not_empty(prefix: OsString) -> Result<OsString, &'static str> {
    let why =
        "it must not be empty. To take a whole cluster back, use `kubectl quorate recover --from backup`";
    Some(prefix).filter(|it| !it.is_empty()).ok_or(why)
}

/// The prefix as it was.
struct Then {
    keys: Past,
    revision: i64,
    /// The point, and where it was read from.
    origin: String,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        let cluster = &client.etcd_cluster(&self.cluster).await?;
        ensure_running(cluster, &client.shell)?;
        let (target, interrupt) = (self.to.target(client.now())?, &Interrupt::catch()?);
        let mut etcd = interrupt.or_stop(members::connect(client, cluster)).await?;
        let Then { keys, revision, origin } =
            match interrupt.or_stop(self.read_history(&etcd, &target)).await? {
                Some(then) => then,
                None => {
                    let then = self.read_backup(client, cluster, interrupt, target).await?;
                    // That may have outlasted the connection.
                    etcd = interrupt.or_stop(members::connect(client, cluster)).await?;
                    then
                }
            };
        let (now, difference) = interrupt.or_stop(self.compare(&etcd, keys)).await?;

        let batches = difference.batches(Limits::of(cluster));
        let (name, prefix) = (format!("{}/{}", client.namespace, self.cluster), render::key(self.prefix()));
        let mut shown =
            format!("Prefix:  {prefix} in {name}\nNow:     revision {now}\nThen:    {origin}\n\n");
        shown += &self.view.render(&difference);
        if batches.len() > 1 {
            shown += &format!(
                "\nThis takes {} transactions, and clients can see the states between them.",
                batches.len()
            );
        }
        if batches.is_empty() {
            return Ok(text::show(shown + "\nThere is nothing to rewind.")?);
        } else if self.dry_run.is_some() {
            return Ok(text::show(shown)?);
        }
        note(shown);
        if !self.yes {
            interrupt.or_stop(prompt::confirm(&format!("Rewind {prefix} in {name}?"))).await?;
            etcd = interrupt.or_stop(members::connect(client, cluster)).await?;
        }
        let outcome = write(client, cluster, etcd, &batches, interrupt).await;
        let compared = Compared { then: revision, now };
        Ok(text::show(outcome.report(&batches, compared, |to| self.command(client, to))?)?)
    }

    fn prefix(&self) -> &[u8] {
        self.prefix.as_encoded_bytes()
    }

    /// `None` if only the backup can tell: etcd records no times, and compacts old revisions.
    async fn read_history(&self, etcd: &quorate_etcd::Client, target: &BackupTarget) -> Result<Option<Then>> {
        let Some(revision) = target.revision else { return Ok(None) };
        match etcd.read_prefix(self.prefix(), revision).await {
            Ok(keys) => {
                let keys = keys.into_iter().map(|(key, stored)| (key, stored.value)).collect();
                Ok(Some(Then { keys, revision, origin: format!("revision {revision}, from etcd's history") }))
            }
            Err(error) if error.is(Refusal::Compacted) => Ok(None),
            Err(error) if error.is(Refusal::FutureRevision) => {
                let latest = etcd.head().await?.revision;
                bail!("there is no revision {revision} yet; {} is at revision {latest}", self.cluster)
            }
            Err(error) => Err(error).context("cannot read etcd's history"),
        }
    }

    async fn read_backup(
        &self,
        client: &Client,
        cluster: &EtcdCluster,
        interrupt: &Interrupt,
        target: BackupTarget,
    ) -> Result<Then> {
        let wanted = target.revision;
        let why = match wanted {
            Some(revision) => format!("etcd has compacted revision {revision}, so only a backup can have it"),
            None => "etcd's history has no times, so give a revision".into(),
        };
        let decryption_secret = self.agent.decryption_secret.clone();
        let source = &Source { decryption_secret, ..Source::own(cluster).context(why)? };
        let agent = Agent { client, flags: &self.agent, interrupt, cluster: Some(cluster), source };
        let mut exported = Exported::new(self.prefix());
        agent.run(source.export(target, Some(self.prefix())), |bytes| exported.read(bytes)).await?;
        let (point, keys) = exported.finish()?;
        ensure!(wanted.is_none_or(|it| it == point.revision), "the backup has only {point}");
        Ok(Then { keys, revision: point.revision, origin: format!("{point}, from the backup") })
    }

    /// Also returns the revision that the cluster is at.
    async fn compare(&self, etcd: &quorate_etcd::Client, past: Past) -> Result<(i64, Difference)> {
        let failed = "cannot read the keys as they are now";
        let revision = etcd.head().await.context(failed)?.revision;
        let now = etcd.read_prefix(self.prefix(), revision).await.context(failed)?;
        let mut leases = Default::default();
        if past.values().any(|value| value.lease != 0) {
            leases = etcd.leases().await.context("cannot list the leases")?.into_iter().collect();
        }
        Ok((revision, Difference::new(past, now, &leases, self.restore_expired)))
    }

    fn command(&self, client: &Client, revision: i64) -> String {
        let prefix = render::shell_word(self.prefix());
        let mut args = format!("quorate rewind {} --prefix={prefix} --to={revision}", self.cluster);
        args.extend(self.restore_expired.then_some(" --restore-expired"));
        args.extend(self.agent.decryption_secret.iter().map(|name| format!(" --decryption-secret={name}")));
        client.kubectl(&args)
    }
}

async fn write(
    client: &Client,
    cluster: &EtcdCluster,
    mut etcd: quorate_etcd::Client,
    batches: &[&[Change]],
    interrupt: &Interrupt,
) -> Outcome {
    let commit = async |writes: &[Write]| match etcd.write_guarded(writes).await {
        // A token can expire during a long rewind. The guards make a second try safe.
        Err(error) if error.is(Refusal::InvalidToken) => {
            etcd = members::connect(client, cluster).await.map_err(|_| error)?;
            etcd.write_guarded(writes).await
        }
        answer => answer,
    };
    apply::apply(batches, commit, || interrupt.has_come()).await
}
