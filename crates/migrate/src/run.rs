//! The driver: runs one command on one cluster by observing, planning and executing.

use anyhow::{Result, bail, ensure};
use k8s_openapi::jiff::Timestamp;

use crate::facts::{SourceState, competing_owner};
use crate::model::{
    Entry, HELM_ACTIVE, HELM_RETIRED, Journal, Options, Outcome, Phase, Plan, Store, Subject, Verb,
};
use crate::observe::{discovery, source};
use crate::plan::{command, command::Next};
use crate::{client::NamespaceClient, execute, observe, plan};

/// `report` receives one line of progress at a time.
pub async fn run(
    verb: Verb,
    ns: &NamespaceClient,
    subject: &Subject,
    options: &Options,
    report: &mut dyn FnMut(&str),
) -> Result<Outcome> {
    let mut run = Run { ns, options, report, writes: 0 };
    let Some(journal) = discovery::journal(ns, subject).await? else {
        ensure!(
            matches!(verb, Verb::Plan | Verb::Apply),
            "{subject} has no journal in this namespace: it has not been migrated"
        );
        return run.start(verb, subject, None).await;
    };
    let state = match verb != Verb::Rollback && journal.phase == Phase::Applied {
        true => source::source_state(ns, &journal).await?,
        false => SourceState::Absent,
    };
    match command::next(verb, &journal, state) {
        Next::NewMigration => run.start(verb, subject, Some(&journal)).await,
        Next::ResumeMigration => run.resume(journal).await,
        Next::StartRollback => run.roll_back(journal).await,
        Next::ResumeRollback => run.finish(journal).await,
        Next::RetireRelease => run.retire(journal).await,
        Next::ShowJournal => Ok(Outcome::Journal(Box::new(journal))),
        Next::Refuse(refusal) => Ok(Outcome::Refused(vec![refusal])),
    }
}

struct Run<'a> {
    ns: &'a NamespaceClient,
    options: &'a Options,
    report: &'a mut dyn FnMut(&str),
    writes: usize,
}

impl Run<'_> {
    async fn start(&mut self, verb: Verb, subject: &Subject, earlier: Option<&Journal>) -> Result<Outcome> {
        let (ns, options) = (self.ns, self.options);
        let (subject, store) = discovery::identify(ns, subject).await?;
        let plan = match store {
            Store::Etcd => {
                plan::etcd::migration(&observe::etcd::cluster(ns, &subject, options).await?, options)
            }
            Store::Redpanda => {
                plan::redpanda::migration(&observe::redpanda::cluster(ns, &subject, options).await?, options)
            }
        };
        if verb == Verb::Plan || !plan.refusals.is_empty() {
            return Ok(Outcome::Planned(Box::new(plan)));
        }
        self.begin(Journal::new(subject, store, plan, earlier)).await
    }

    async fn resume(&mut self, journal: Journal) -> Result<Outcome> {
        // The old operator may have been started again since the last run.
        if let Some(owner) = competing_owner(&journal) {
            let operator = source::operator(self.ns, &owner, journal.store, self.options).await;
            if let Some(refusal) = plan::check_operator(&operator, self.options) {
                return Ok(Outcome::Refused(vec![refusal]));
            }
        }
        self.finish(journal).await
    }

    async fn roll_back(&mut self, mut journal: Journal) -> Result<Outcome> {
        let ns = self.ns;
        let Plan { refusals, mut steps, .. } = match journal.store {
            Store::Etcd => plan::etcd::rollback(&journal, &observe::etcd::current(ns, &journal).await?)?,
            Store::Redpanda => {
                plan::redpanda::rollback(&journal.plan, &observe::redpanda::current(ns, &journal).await?)?
            }
        };
        if !refusals.is_empty() {
            return Ok(Outcome::Refused(refusals));
        }
        if let Some(release) = &journal.plan.release {
            let retired = source::helm_records(ns, release, HELM_RETIRED).await?;
            steps.extend(retired.into_iter().map(plan::helm::reinstate));
        }
        journal.begin_rollback(steps);
        self.begin(journal).await
    }

    async fn retire(&mut self, mut journal: Journal) -> Result<Outcome> {
        let Some(release) = &journal.plan.release else {
            (self.report)("Helm did not install this cluster, so there is nothing to retire");
            return Ok(Outcome::Journal(Box::new(journal)));
        };
        let active = source::helm_records(self.ns, release, HELM_ACTIVE).await?;
        if !active.is_empty() {
            journal.plan.steps.extend(active.into_iter().map(plan::helm::retire));
            journal.phase = Phase::Applying;
            execute::save(self.ns, &mut journal).await?;
        } else if source::helm_records(self.ns, release, HELM_RETIRED).await?.is_empty() {
            bail!("this namespace has no record of the Helm release {release}. It may have been uninstalled");
        }
        self.finish(journal).await
    }

    /// Saves a journal with new steps, then runs them.
    async fn begin(&mut self, mut journal: Journal) -> Result<Outcome> {
        execute::save(self.ns, &mut journal).await?;
        self.count_write();
        self.finish(journal).await
    }

    /// Runs the remaining steps.
    async fn finish(&mut self, mut journal: Journal) -> Result<Outcome> {
        loop {
            let (steps, done) = journal.progress();
            let Some(step) = steps.get(done.len()) else { return Ok(Outcome::Journal(Box::new(journal))) };
            (self.report)(&format!("[{}/{}] {}", done.len() + 1, steps.len(), step.title));
            match execute::execute(self.ns, &journal, &step.action, self.options).await {
                Ok(result) => {
                    self.count_write();
                    result.iter().for_each(|result| (self.report)(&format!("      {result}")));
                    journal.record(Entry { at: Timestamp::now(), result });
                    execute::save(self.ns, &mut journal).await?;
                }
                Err(error) => {
                    let error = error.context(format!("step {} ({})", done.len() + 1, step.title));
                    journal.replaced_pods = error
                        .downcast_ref::<execute::PodsReplaced>()
                        .map(|pods| pods.0.clone())
                        .unwrap_or_default();
                    journal.error = Some(format!("{error:#}"));
                    _ = execute::save(self.ns, &mut journal).await;
                    return Err(error);
                }
            }
        }
    }

    fn count_write(&mut self) {
        self.writes += 1;
        if self.options.crash_after == Some(self.writes) {
            // Imitate SIGKILL: the same exit code, with nothing unwound or flushed.
            std::process::exit(137);
        }
    }
}
