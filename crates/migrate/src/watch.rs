//! The `watch` command, which runs as a Deployment and migrates annotated StatefulSets one at a time.
//!
//! It needs no leader election, because only one run at a time can write a journal.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use anyhow::Result;
use futures::{StreamExt, stream::select_all};
use itertools::Itertools;
use k8s_openapi::{api::apps::v1::StatefulSet, apimachinery::pkg::apis::meta::v1::ObjectMeta};
use kube::{Client, Resource, ResourceExt, api::ListParams, core::PartialObjectMeta};
use kube_runtime::events::{Event, EventType, Recorder};
use kube_runtime::{WatchStreamExt, watcher};
use quorate_core::metadata::annotation;
use quorate_runtime::{Replica, Signals};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::client::{NamespaceClient, Route, request, scoped_api};
use crate::model::{Journal, MIGRATE, Options, Outcome, Phase, Subject, Verb};
use crate::{observe, run};

const NAME: &str = "quorate-migrate";
/// The cause of a refusal can go away without the StatefulSet changing, for example when the old operator stops.
const RETRY: Duration = Duration::from_secs(30);

#[derive(clap::Args)]
struct Flags {
    #[arg(value_name = "watch", value_parser = ["watch"], hide_possible_values = true)]
    _command: String,

    /// How to reach the members
    #[arg(long, default_value = "direct")]
    connect: Route,

    #[command(flatten)]
    options: Options,
}

pub fn main() -> ExitCode {
    quorate_runtime::serve(NAME, |flags, replica, _, signals| watch(flags, replica, signals))
}

fn requests_migration(meta: &ObjectMeta) -> bool {
    annotation(meta, MIGRATE).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

async fn watch(flags: Flags, Replica { client, namespaces, .. }: Replica, signals: Signals) -> Result<()> {
    let Signals { ready, mut stopping, .. } = signals;
    let scopes: Vec<_> =
        if namespaces.is_empty() { vec![None] } else { namespaces.iter().map(Some).collect() };
    let changes = scopes.iter().map(|scope| {
        let api = scoped_api::<PartialObjectMeta<StatefulSet>>(&client, *scope);
        watcher(api, watcher::Config::default()).default_backoff().applied_objects().boxed()
    });
    let mut requests = select_all(changes)
        .filter(|set| std::future::ready(set.as_ref().is_ok_and(|set| requests_migration(set.meta()))));
    let (recorder, mut ready) = (Recorder::new(client.clone(), NAME.into()), Some(ready));
    // When each StatefulSet was last tried, and at which resourceVersion.
    let mut tried = BTreeMap::<_, (Instant, _)>::new();
    let work = async {
        loop {
            for scope in &scopes {
                let found = pending(&client, *scope).await.inspect_err(|error| warn!("{error:#}"));
                _ = ready.take_if(|_| found.is_ok()).map(|ready| ready.send(()));
                tried.retain(|_, (at, _)| at.elapsed() < RETRY);
                for set in found.unwrap_or_default() {
                    let key = (set.namespace(), set.name_any());
                    if tried.get(&key).is_none_or(|(_, version)| *version != set.resource_version()) {
                        migrate(&client, &recorder, &flags, &set).await;
                        tried.insert(key, (Instant::now(), set.resource_version()));
                    }
                }
            }
            tokio::select! { _ = requests.next() => {}, () = sleep(RETRY) => {} }
        }
    };
    // It is safe to stop in the middle of any step.
    tokio::select! { never = work => never, _ = stopping.wait_for(|stop| *stop) => Ok(()) }
}

/// The StatefulSets that are annotated, including deleted ones whose migration is unfinished.
async fn pending(client: &Client, namespace: Option<&String>) -> Result<Vec<StatefulSet>> {
    let sets =
        request(scoped_api::<StatefulSet>(client, namespace).list_metadata(&ListParams::default())).await?;
    let secrets = observe::discovery::journals(client, namespace).await?;
    let unfinished = secrets.iter().filter_map(|secret| {
        let journal = Journal::decode(secret).ok().filter(|journal| journal.phase == Phase::Applying)?;
        let set = journal.plan.saved::<StatefulSet>().pop()?;
        // Use the Secret's namespace, so that a journal cannot point at another one.
        Some(ObjectMeta { namespace: secret.namespace(), ..set.metadata })
    });
    let all = unfinished.chain(sets.into_iter().map(|set| set.metadata)).filter(requests_migration);
    let unique: BTreeMap<_, _> =
        all.map(|meta| ((meta.namespace.clone(), meta.name.clone()), meta)).collect();
    Ok(unique.into_values().map(|metadata| StatefulSet { metadata, ..StatefulSet::default() }).collect())
}

async fn migrate(client: &Client, recorder: &Recorder, flags: &Flags, set: &StatefulSet) {
    let (namespace, subject) = (set.namespace().unwrap_or_default(), Subject::StatefulSet(set.name_any()));
    let ns = NamespaceClient::new(client.clone(), &namespace, flags.connect);
    let mut report = |line: &str| info!(namespace, %subject, "{line}");
    let outcome = run::run(Verb::Apply, &ns, &subject, &flags.options, &mut report).await;
    let (type_, reason, mut note) = match outcome.unwrap_or_else(Outcome::failed) {
        Outcome::Failed(error) => (EventType::Warning, "MigrationFailed", error),
        Outcome::Journal(_) => {
            (EventType::Normal, "Migrated", format!("See `quorate-migrate status {subject}`"))
        }
        refused @ (Outcome::Planned(_) | Outcome::Refused(_)) => {
            let mut lines = refused.refusals().iter().map(|it| format!("{}. {}.", it.problem, it.remedy));
            (EventType::Warning, "MigrationRefused", lines.join(" "))
        }
    };
    match type_ {
        EventType::Normal => info!(namespace, %subject, reason, "{note}"),
        EventType::Warning => warn!(namespace, %subject, reason, "{note}"),
    }
    note.truncate(note.floor_char_boundary(1024));
    // The recorder merges Events with the same reason and action, even if their notes differ.
    let action = note[..note.floor_char_boundary(128)].into();
    let event = Event { type_, reason: reason.into(), action, note: Some(note), secondary: None };
    _ = request(recorder.publish(&event, &set.object_ref(&()))).await;
}
