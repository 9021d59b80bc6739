//! etcd, in a StatefulSet or in cozystack's bare Pods.
//!
//! Nothing here goes by who installed it. The facts come from the Pods and from etcd.

mod adopt;
mod ask;
mod bystanders;
pub(crate) mod cozystack;
mod credentials;
mod differences;
mod entrypoint;
mod files;
mod flags;
mod members;
mod observe;
mod plan;
mod reverse;
mod security;
mod services;
mod spec;
mod tasks;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, bail, ensure};
pub use ask::{Answer, Silence};
pub use cozystack::Cozystack;
pub use files::Vault;
use futures::future::join_all;
use k8s_openapi::api::apps::v1::StatefulSet;
pub(crate) use observe::OPERATOR;
pub use observe::{Form, Observed};
use quorate_core::{ClusterId, MemberId};
pub use reverse::{Present, plan as plan_reversal};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{Journal, Options, Plan, Refusal, Reversal, Site, Source, Subject};

pub struct Etcd;

/// What must be the same after a migration, and how to ask.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Baseline {
    cluster: ClusterId,
    /// By Pod.
    members: BTreeMap<String, MemberId>,
    has_auth: bool,
    access: ask::Access,
    /// The Secrets that the migration makes.
    copies: Vec<tasks::Copy>,
}

impl Baseline {
    fn of(journal: &Journal) -> Result<Self> {
        Self::deserialize(&journal.plan.baseline).context("the journal is damaged")
    }

    async fn ask(&self, site: &Site) -> Result<Vec<Result<Answer>>> {
        let keys = &self.access.fetch(site, &self.copies).await?;
        let ask = |(name, id): (String, MemberId)| async move {
            let pod = site.pod(&name).await?;
            keys.ask(site, &pod, Some(id)).await.with_context(|| format!("Pod {name} serves no read"))
        };
        Ok(join_all(self.members.clone().into_iter().map(ask)).await)
    }

    fn difference(&self, answer: &Answer) -> Option<String> {
        let was: BTreeSet<_> = self.members.values().copied().collect();
        let is: BTreeSet<_> = answer.roster.iter().map(|peer| peer.id).collect();
        let list =
            |ids: &BTreeSet<MemberId>| ids.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
        if answer.status.cluster != self.cluster {
            return Some(format!("The cluster's ID was {}, and is {}", self.cluster, answer.status.cluster));
        }
        (was != is).then(|| {
            format!("Membership has changed: the members were {}, and are {}", list(&was), list(&is))
        })
    }
}

/// Any member that serves a read can tell whether membership has changed.
async fn compare(site: &Site, journal: &Journal) -> Result<Option<Refusal>> {
    let baseline = Baseline::of(journal)?;
    let answer =
        baseline.ask(site).await?.into_iter().reduce(Result::or).context("there are no members")??;
    Ok(baseline
        .difference(&answer)
        .map(|problem| Refusal::new("MembershipChanged", problem, reverse::ONWARD)))
}

impl Source for Etcd {
    type Observed = Observed;

    fn recognises(set: &StatefulSet) -> bool {
        let pod = set.spec.as_ref().and_then(|spec| spec.template.spec.as_ref());
        pod.is_some_and(|pod| files::pick(&pod.containers).is_some())
    }

    async fn observe(site: &Site, subject: &Subject, options: &Options) -> Result<Observed> {
        observe::observe(site, subject, options).await
    }

    fn plan(observed: &Observed, options: &Options) -> Plan {
        plan::plan(observed, options)
    }

    async fn verify(site: &Site, journal: &Journal) -> Result<()> {
        let baseline = Baseline::of(journal)?;
        for ((pod, id), answer) in baseline.members.iter().zip(baseline.ask(site).await?) {
            let answer = answer?;
            if let Some(difference) = baseline.difference(&answer) {
                bail!(difference);
            }
            ensure!(
                answer.status.member == *id,
                "Pod {pod} had the member {id}, and has {}",
                answer.status.member
            );
            ensure!(
                answer.status.alarms.is_empty(),
                "Pod {pod} reports the alarms {:?}",
                answer.status.alarms
            );
            ensure!(answer.has_auth || !baseline.has_auth, "authentication has been turned off");
        }
        Ok(())
    }

    async fn perform(
        site: &Site,
        journal: &Journal,
        task: &Value,
        options: &Options,
    ) -> Result<Option<String>> {
        tasks::Task::deserialize(task)
            .context("the journal is damaged")?
            .perform(site, journal, options)
            .await
    }

    async fn reverse(site: &Site, journal: &Journal, _: &Options) -> Result<Reversal> {
        reverse::plan(journal, &reverse::observe(site, journal).await?)
    }
}
