//! `status --watch`. Clusters and snapshots are watched. Controllers are polled, since a dead one sends no event.

use std::io::{IsTerminal, Write, stdout};
use std::{pin::pin, time::Duration};

use anyhow::Result;
use futures::{Stream, StreamExt, stream};
use kube::api::DynamicObject;
use kube_runtime::watcher::{self, DefaultBackoff, Event, watcher};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep, timeout};

use super::args::{Args, Format};
use super::observed::{Kind, Observed};
use super::read::{self, Source};
use super::{assess, report::Report};
use crate::client::{Client, code};
use crate::text;

/// A busy fleet is redrawn at most this often.
const FRAME: Duration = Duration::from_millis(500);
const POLL_INTERVAL: Duration = Duration::from_secs(3);
/// A watch on a dead connection looks like a quiet one, so each is renewed after this many seconds.
const WATCH_SECONDS: u32 = 3;
/// How long the API server may be silent before the report counts as stale, whatever `--request-timeout` is.
const MAX_SILENCE: Duration = Duration::from_secs(5);
/// kube's watcher has no timeout for its lists.
const MAX_LIST_TIME: Duration = Duration::from_secs(30);
/// Somebody is waiting for the screen to recover.
const MAX_BACKOFF: Duration = Duration::from_secs(3);

struct Screen<'a> {
    args: &'a Args,
    client: &'a Client,
    last: Option<Report>,
}

/// A watcher does not report that it has recovered from an error. So after one, the report stays stale until
/// everything has been listed again.
pub async fn run(args: &Args, client: &Client, first: (Observed, Vec<Source>)) -> Result<()> {
    let (mut observed, mut sources) = first;
    let (mut screen, mut backoff) = (Screen { args, client, last: None }, DefaultBackoff::default());
    loop {
        screen.draw(&observed)?;
        if observed.outage.is_none() {
            observed.outage = Some(screen.watch_until_outage(&mut observed, &sources).await?);
            continue;
        }
        sleep(backoff.next().unwrap_or(MAX_BACKOFF).min(MAX_BACKOFF)).await;
        match read::all(args, client).await {
            Ok(fresh) => (observed, sources) = fresh,
            Err(error) => observed.outage = Some(format!("{error:#}")),
        }
    }
}

fn events(sources: &[Source]) -> impl Stream<Item = (Kind, watcher::Result<Event<DynamicObject>>)> {
    stream::select_all(sources.iter().map(|Source { kind, api, params }| {
        let (label_selector, field_selector) = (params.label_selector.clone(), params.field_selector.clone());
        let config = watcher::Config { label_selector, field_selector, ..Default::default() };
        watcher(api.clone(), config.timeout(WATCH_SECONDS)).map(|event| (*kind, event)).boxed()
    }))
}

/// Fails if the user may not watch, since trying again would not help.
fn describe(client: &Client, error: watcher::Error) -> Result<String> {
    use watcher::Error::{InitialListFailed, WatchFailed, WatchStartFailed};
    let error = match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => client.explain(error),
        other => other.into(),
    };
    let error = error.context("cannot watch");
    if code(&error) == Some(403) { Err(error) } else { Ok(format!("{error:#}")) }
}

impl Screen<'_> {
    /// Returns the cause of the outage.
    async fn watch_until_outage(&mut self, observed: &mut Observed, sources: &[Source]) -> Result<String> {
        let mut events = pin!(events(sources));
        // The lists that are in progress, each with its start and the objects so far.
        let mut lists = Vec::<(Kind, Instant, Vec<DynamicObject>)>::new();
        let (mut frame, mut polled, mut has_changed) =
            (interval(FRAME), (Instant::now(), observed.clusters.len()), false);
        frame.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            tokio::select! {
                Some((kind, event)) = events.next() => {
                    let list = lists.iter().position(|(its_kind, ..)| *its_kind == kind);
                    match (event, list) {
                        (Ok(Event::Init), _) => lists.push((kind, Instant::now(), Vec::new())),
                        (Ok(Event::InitApply(object)), Some(list)) => lists[list].2.push(object),
                        (Ok(Event::InitDone), Some(list)) => observed.replace(kind, &lists.remove(list).2),
                        (Ok(Event::InitApply(_) | Event::InitDone), None) => {}
                        (Ok(Event::Apply(object)), _) => observed.insert(kind, &object),
                        (Ok(Event::Delete(object)), _) => observed.remove(kind, &object),
                        // The resourceVersion has expired, and the watcher lists again.
                        (Err(watcher::Error::WatchError(status)), _) if status.code == 410 => {}
                        (Err(error), _) => return describe(self.client, error),
                    }
                    has_changed = true;
                }
                _ = frame.tick() => {
                    // A new cluster may be served by controllers that have not been looked up yet.
                    if polled.0.elapsed() >= POLL_INTERVAL || observed.clusters.len() > polled.1 {
                        // The poll hides the errors of its requests, so it must time out before they do.
                        let limit = MAX_SILENCE.min(self.client.timeout.mul_f32(0.9));
                        if timeout(limit, read::controllers_and_pods(self.client, observed)).await.is_err() {
                            return Ok(format!("the API server has not answered in {limit:.1?}"));
                        }
                        if lists.iter().any(|(_, started, _)| started.elapsed() > MAX_LIST_TIME) {
                            return Ok(format!("the API server has not finished a list in {MAX_LIST_TIME:?}"));
                        }
                        (polled, has_changed) = ((Instant::now(), observed.clusters.len()), true);
                    }
                    if std::mem::take(&mut has_changed) {
                        self.draw(observed)?;
                    }
                }
            }
        }
    }

    fn draw(&mut self, observed: &Observed) -> Result<()> {
        let report = assess::report(observed, &self.client.shell);
        let is_text = matches!(self.args.output, None | Some(Format::Wide));
        if is_text && stdout().is_terminal() {
            // Redraw even an unchanged report, because its ages have changed.
            write!(stdout(), "\x1b[H\x1b[2J")?;
        } else if self.last.as_ref() == Some(&report) {
            return Ok(());
        } else if is_text {
            text::show(format!("--- {}", text::time(self.client.now())))?;
        }
        self.args.show(self.client, &report)?;
        self.last = Some(report);
        Ok(())
    }
}
