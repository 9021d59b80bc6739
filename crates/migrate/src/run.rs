//! What each command does to one cluster.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail};
use k8s_openapi::api::{apps::v1::StatefulSet, core::v1::Secret};
use kube::{Api, Client, ResourceExt, api::ListParams};
use quorate_core::{EtcdCluster, broker_cluster::BrokerCluster};

use crate::{
    Journal, Options, Phase, Ref, Refusal, Site, Source, Store, Subject,
    etcd::{self, Etcd},
    execute::{SEND_AWAY, execute},
    helm, operator,
    output::Outcome,
    redpanda::Redpanda,
    site::request,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Plan,
    Apply,
    Rollback,
    Status,
    Retire,
}

pub fn api<K: quorate_runtime::Kind>(client: &Client, namespace: Option<&String>) -> Api<K> {
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

/// The clusters that a command applies to, with their namespaces. A journal outlives its source.
pub async fn discover(
    client: &Client,
    namespace: Option<&String>,
    verb: Verb,
) -> Result<Vec<(String, Subject)>> {
    let mut found = BTreeSet::new();
    let journals = request(api::<Secret>(client, namespace).list(&Journal::selector())).await;
    for secret in journals.context("cannot list the journals")? {
        // One that cannot be read is listed too, so that its error is shown.
        let name = secret.name_any().trim_start_matches("quorate-migration-").to_owned();
        let subject = Journal::decode(&secret).map_or(Some(Subject::StatefulSet(name)), |journal| {
            (verb == Verb::Status || journal.phase != Phase::RolledBack).then_some(journal.subject)
        });
        found.extend(subject.map(|subject| (secret.namespace().unwrap_or_default(), subject)));
    }
    if matches!(verb, Verb::Plan | Verb::Apply) {
        let sets = request(api::<StatefulSet>(client, namespace).list(&ListParams::default())).await;
        let sets =
            sets.context("cannot list StatefulSets")?.into_iter().filter(|set| Store::of(set).is_some());
        found.extend(
            sets.map(|set| (set.namespace().unwrap_or_default(), Subject::StatefulSet(set.name_any()))),
        );
        found.extend(etcd::cozystack::discover(client, namespace).await?);
    }
    Ok(found.into_iter().collect())
}

pub async fn run(
    verb: Verb,
    site: &Site,
    subject: &Subject,
    options: &Options,
    say: &mut dyn FnMut(&str),
) -> Result<Outcome> {
    let mut journal = Journal::load(site, subject).await?;
    let starts_afresh = matches!(verb, Verb::Plan | Verb::Apply);
    if let Some(journal) =
        journal.as_mut().filter(|journal| verb != Verb::Rollback && journal.phase == Phase::Applied)
        && site.get::<StatefulSet>(subject.name()).await?.is_some_and(|set| Store::of(&set).is_some())
    {
        let name = subject.name();
        let ours = match journal.store {
            Store::Etcd => Ref::named::<EtcdCluster>(name),
            Store::Redpanda => Ref::named::<BrokerCluster>(name),
        };
        if site.find(&ours).await?.is_some() {
            let problem = format!("StatefulSet {name} has come back, and contends with {ours} for the Pods");
            return Ok(Outcome::Refused(vec![Refusal::new("SourceReturned", problem, SEND_AWAY)]));
        }
        // It is another installation, and the journal is of no more use than after a rollback.
        if starts_afresh {
            journal.phase = Phase::RolledBack;
        }
    }
    let (subject, store) = match &journal {
        Some(journal) if !starts_afresh || journal.phase != Phase::RolledBack => {
            (journal.subject.clone(), journal.store)
        }
        None if !starts_afresh => {
            bail!("{subject} has no journal in this namespace: it has not been migrated")
        }
        _ => identify(site, subject).await?,
    };
    let run = Run { site, options, say, writes: 0 };
    match store {
        Store::Etcd => run.dispatch::<Etcd>(verb, subject, store, journal).await,
        Store::Redpanda => run.dispatch::<Redpanda>(verb, subject, store, journal).await,
    }
}

async fn identify(site: &Site, subject: &Subject) -> Result<(Subject, Store)> {
    let name = subject.name();
    if matches!(subject, Subject::EtcdCluster(_)) && etcd::cozystack::exists(site, name).await? {
        return Ok((subject.clone(), Store::Etcd));
    }
    // The other operators name their StatefulSet after their resource.
    let set = site.get(name).await?;
    let set = set.with_context(|| format!("there is no {subject} in the namespace {}", site.namespace))?;
    let store =
        Store::of(&set).with_context(|| format!("StatefulSet {name} runs neither etcd nor Redpanda"))?;
    Ok((Subject::StatefulSet(name.into()), store))
}

struct Run<'a> {
    site: &'a Site,
    options: &'a Options,
    say: &'a mut dyn FnMut(&str),
    writes: usize,
}

impl Run<'_> {
    async fn dispatch<S: Source>(
        mut self,
        verb: Verb,
        subject: Subject,
        store: Store,
        journal: Option<Journal>,
    ) -> Result<Outcome> {
        let phase = journal.as_ref().map(|journal| journal.phase);
        let refuse = |problem: &str, remedy: &str| {
            Ok(Outcome::Refused(vec![Refusal::new("Unfinished", problem, remedy)]))
        };
        match (verb, phase, journal) {
            (Verb::Plan | Verb::Apply, None | Some(Phase::RolledBack), earlier) => {
                let plan = S::plan(&S::observe(self.site, &subject, self.options).await?, self.options);
                if verb == Verb::Plan || !plan.refusals.is_empty() {
                    return Ok(Outcome::Planned(Box::new(plan)));
                }
                let mut journal = Journal::new(subject, store, plan, earlier.as_ref());
                journal.store(self.site).await?;
                self.count();
                self.follow::<S>(journal).await
            }
            (Verb::Apply, Some(Phase::RollingBack), _) => {
                refuse("A rollback is under way", "Finish it first: run rollback")
            }
            (Verb::Apply, _, Some(journal)) => {
                let refusals = operator::check_again(self.site, &journal, self.options).await;
                if refusals.is_empty() {
                    self.follow::<S>(journal).await
                } else {
                    Ok(Outcome::Refused(refusals))
                }
            }
            (Verb::Rollback, Some(Phase::RollingBack | Phase::RolledBack), Some(journal)) => {
                self.follow::<S>(journal).await
            }
            (Verb::Rollback, _, Some(journal)) => self.roll_back::<S>(journal).await,
            (Verb::Retire, Some(Phase::Applied), Some(journal)) => self.retire::<S>(journal).await,
            (Verb::Retire, ..) => refuse("The cluster has not been migrated", "Run apply first"),
            (_, _, journal) => Ok(Outcome::Journal(Box::new(journal.context("there is no journal")?))),
        }
    }

    async fn roll_back<S: Source>(&mut self, mut journal: Journal) -> Result<Outcome> {
        let reversal = S::reverse(self.site, &journal, self.options).await?;
        if !reversal.refusals.is_empty() {
            return Ok(Outcome::Refused(reversal.refusals));
        }
        journal.reversal = reversal.steps;
        if let Some(release) = &journal.plan.release {
            journal.reversal.extend(helm::reinstate(self.site, release).await?);
        }
        (journal.phase, journal.error) = (Phase::RollingBack, None);
        journal.store(self.site).await?;
        self.count();
        self.follow::<S>(journal).await
    }

    async fn retire<S: Source>(&mut self, mut journal: Journal) -> Result<Outcome> {
        let Some(release) = journal.plan.release.clone() else {
            (self.say)("It was not installed by Helm, so there is nothing to retire");
            return Ok(Outcome::Journal(Box::new(journal)));
        };
        let steps = helm::retire(self.site, &release).await?;
        if !steps.is_empty() {
            journal.plan.steps.extend(steps);
            journal.phase = Phase::Applying;
            journal.store(self.site).await?;
        } else if !helm::is_retired(self.site, &release).await? {
            bail!(
                "no Secret in this namespace records the Helm release {release}; it may have been uninstalled"
            );
        }
        self.follow::<S>(journal).await
    }

    /// Takes the steps that are left.
    async fn follow<S: Source>(&mut self, mut journal: Journal) -> Result<Outcome> {
        loop {
            let (steps, done) = journal.course();
            let Some(step) = steps.get(done.len()) else { return Ok(Outcome::Journal(Box::new(journal))) };
            (self.say)(&format!("[{}/{}] {}", done.len() + 1, steps.len(), step.title));
            match execute::<S>(self.site, &journal, &step.action, self.options).await {
                Ok(result) => {
                    self.count();
                    result.iter().for_each(|result| (self.say)(&format!("      {result}")));
                    journal.record(result);
                    journal.store(self.site).await?;
                }
                Err(error) => {
                    let error = error.context(format!("step {} ({})", done.len() + 1, step.title));
                    journal.error = Some(format!("{error:#}"));
                    _ = journal.store(self.site).await;
                    return Err(error);
                }
            }
        }
    }

    fn count(&mut self) {
        self.writes += 1;
        if self.options.crash_after == Some(self.writes) {
            // What a shell reports for SIGKILL. Nothing is unwound or flushed.
            std::process::exit(137);
        }
    }
}
