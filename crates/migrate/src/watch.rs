//! The Deployment: it migrates the StatefulSets that ask for it, one at a time.
//!
//! It needs no leader, because only one run at a time can write a journal.

use std::{collections::BTreeMap, process::ExitCode, time::Duration};

use anyhow::Result;
use futures::{StreamExt, stream::select_all};
use k8s_openapi::{
    api::{apps::v1::StatefulSet, core::v1::Secret},
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
};
use kube::{Client, Resource, ResourceExt, api::ListParams, core::PartialObjectMeta};
use kube_runtime::{
    WatchStreamExt,
    events::{Event, EventType, Recorder},
    watcher,
};
use quorate_core::metadata::annotation;
use quorate_runtime::{Life, Replica};
use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::{
    Journal, Options, Phase, Site, Subject,
    output::Outcome,
    run::{self, Verb, api},
    site::request,
    source::MIGRATE,
    tunnel::Route,
};

const NAME: &str = "quorate-migrate";
/// A refusal may pass with no change to the StatefulSet, as when the old operator is stopped.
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
    quorate_runtime::serve(NAME, |flags, replica, _, life| watch(flags, replica, life))
}

fn asks(meta: &ObjectMeta) -> bool {
    annotation(meta, MIGRATE).is_some_and(|value| value.trim().eq_ignore_ascii_case("true"))
}

async fn watch(flags: Flags, Replica { client, namespaces, .. }: Replica, life: Life) -> Result<()> {
    let Life { ready, mut stopping, .. } = life;
    let scopes: Vec<_> =
        if namespaces.is_empty() { vec![None] } else { namespaces.iter().map(Some).collect() };
    let changes = scopes.iter().map(|scope| {
        let sets =
            watcher(api::<PartialObjectMeta<StatefulSet>>(&client, *scope), watcher::Config::default());
        sets.default_backoff().applied_objects().boxed()
    });
    let mut requests =
        select_all(changes).filter(|set| std::future::ready(set.as_ref().is_ok_and(|set| asks(set.meta()))));
    let (recorder, mut ready) = (Recorder::new(client.clone(), NAME.into()), Some(ready));
    // When each was last tried, and at which version.
    let mut tried = BTreeMap::<_, (Instant, _)>::new();
    let work = async {
        loop {
            for scope in &scopes {
                let found = wanted(&client, *scope).await.inspect_err(|error| warn!("{error:#}"));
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
    // Any step can be cut short.
    tokio::select! { never = work => never, _ = stopping.wait_for(|stop| *stop) => Ok(()) }
}

/// Those that are annotated, and those that were when their unfinished migration began.
async fn wanted(client: &Client, namespace: Option<&String>) -> Result<Vec<StatefulSet>> {
    let sets = request(api::<StatefulSet>(client, namespace).list_metadata(&ListParams::default())).await?;
    let secrets = request(api::<Secret>(client, namespace).list(&Journal::selector())).await?;
    let unfinished = secrets.iter().filter_map(|secret| {
        let journal = Journal::decode(secret).ok().filter(|journal| journal.phase == Phase::Applying)?;
        // Whatever the journal says, it is of its own namespace.
        Some(ObjectMeta {
            namespace: secret.namespace(),
            ..journal.plan.saved::<StatefulSet>().pop()?.metadata
        })
    });
    let all = unfinished.chain(sets.into_iter().map(|set| set.metadata)).filter(asks);
    let unique: BTreeMap<_, _> =
        all.map(|meta| ((meta.namespace.clone(), meta.name.clone()), meta)).collect();
    Ok(unique.into_values().map(|metadata| StatefulSet { metadata, ..StatefulSet::default() }).collect())
}

async fn migrate(client: &Client, recorder: &Recorder, flags: &Flags, set: &StatefulSet) {
    let (namespace, subject) = (set.namespace().unwrap_or_default(), Subject::StatefulSet(set.name_any()));
    let site = Site::new(client.clone(), &namespace, flags.connect);
    let outcome = run::run(
        Verb::Apply,
        &site,
        &subject,
        &flags.options,
        &mut |line| info!(namespace, %subject, "{line}"),
    )
    .await;
    let (type_, reason, mut note) = match outcome.unwrap_or_else(Outcome::failed) {
        Outcome::Failed(error) => (EventType::Warning, "MigrationFailed", error),
        Outcome::Journal(_) => {
            (EventType::Normal, "Migrated", format!("See `quorate-migrate status {subject}`"))
        }
        refused => {
            let lines = refused.refusals().iter().map(|it| format!("{}. {}.", it.problem, it.remedy));
            (EventType::Warning, "MigrationRefused", lines.collect::<Vec<_>>().join(" "))
        }
    };
    match type_ {
        EventType::Normal => info!(namespace, %subject, reason, "{note}"),
        EventType::Warning => warn!(namespace, %subject, reason, "{note}"),
    }
    note.truncate(note.floor_char_boundary(1024));
    // The recorder folds Events of one reason and action into the first, whatever their notes.
    let action = note[..note.floor_char_boundary(128)].into();
    let event = Event { type_, reason: reason.into(), action, note: Some(note), secondary: None };
    _ = request(recorder.publish(&event, &set.object_ref(&()))).await;
}
