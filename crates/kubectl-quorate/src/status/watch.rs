//! `status --watch`. Clusters are watched. Controllers are asked after, since a dead one sends no event.

use std::{
    io::{IsTerminal, Write, stdout},
    pin::pin,
    time::Duration,
};

use anyhow::Result;
use futures::{StreamExt, stream};
use kube::api::WatchEvent;
use tokio::time::{MissedTickBehavior, interval, sleep, timeout};

use super::{Args, Format, Seen, Source, judge, report::Report};
use crate::{
    site::{Site, code},
    text,
};

/// A busy fleet is drawn no more often than this.
const FRAME: Duration = Duration::from_millis(500);
const PULSE: Duration = Duration::from_secs(3);
/// A watch on a dead connection looks like a quiet one, so none is kept for longer.
const RENEWAL: Duration = Duration::from_secs(5);
/// How long the API server may be silent before what is shown counts as stale, whatever `--request-timeout` is.
const PATIENCE: Duration = Duration::from_secs(5);

struct Screen<'a> {
    args: &'a Args,
    site: &'a Site,
    last: Option<Report>,
}

pub async fn follow(args: &Args, site: &Site, mut seen: Seen, mut sources: Vec<Source>) -> Result<()> {
    let mut screen = Screen { args, site, last: None };
    loop {
        screen.draw(&seen)?;
        while seen.outage.is_none() && mirror(&mut screen, &mut seen, &mut sources).await? {}
        screen.draw(&seen)?;
        sleep(Duration::from_secs(1)).await;
        let mut reading = pin!(args.read(site));
        let read = match timeout(PATIENCE, &mut reading).await {
            Ok(read) => read,
            Err(_) => {
                seen.outage.get_or_insert_with(silence);
                screen.draw(&seen)?;
                reading.await
            }
        };
        match read {
            Ok(fresh) => (seen, sources) = fresh,
            Err(error) => seen.outage = Some(format!("{error:#}")),
        }
    }
}

fn silence() -> String {
    format!("the API server has not answered in {PATIENCE:?}")
}

/// Watches until it is time to renew. Says whether that can go on from `sources`, with no new list.
async fn mirror(screen: &mut Screen<'_>, seen: &mut Seen, sources: &mut [Source]) -> Result<bool> {
    let mut streams = Vec::new();
    for (index, (_, query, version)) in sources.iter().enumerate() {
        match timeout(PATIENCE, screen.site.watch(query, version)).await {
            Ok(Ok(events)) => {
                let ending = events.map(Result::ok).chain(stream::iter([None]));
                streams.push(ending.map(move |event| (index, event)));
            }
            Ok(Err(error)) if code(&error) == Some(403) => return Err(error),
            Ok(Err(_)) => return Ok(false),
            Err(_) => {
                seen.outage = Some(silence());
                return Ok(false);
            }
        }
    }
    let (mut events, mut has_changed, mut has_grown) = (stream::select_all(streams), false, false);
    let (mut frame, mut pulse) = (interval(FRAME), interval(PULSE));
    frame.set_missed_tick_behavior(MissedTickBehavior::Delay);
    pulse.set_missed_tick_behavior(MissedTickBehavior::Delay);
    pulse.reset();
    let mut renewal = pin!(sleep(RENEWAL));
    loop {
        let (looks, renews) = tokio::select! {
            event = events.next() => {
                let Some((index, Some(event))) = event else { return Ok(false) };
                let ((kind, _, version), known) = (&mut sources[index], seen.clusters.len());
                let (object, exists) = match event {
                    WatchEvent::Added(it) | WatchEvent::Modified(it) => (it, true),
                    WatchEvent::Deleted(it) => (it, false),
                    WatchEvent::Bookmark(it) => {
                        *version = it.metadata.resource_version;
                        continue;
                    }
                    WatchEvent::Error(_) => return Ok(false),
                };
                *version = object["metadata"]["resourceVersion"].as_str().unwrap_or(version).to_owned();
                seen.take(*kind, object, exists);
                has_changed = true;
                has_grown |= seen.clusters.len() > known;
                continue;
            }
            _ = pulse.tick() => (true, false),
            () = &mut renewal => (true, true),
            // A new cluster may be another install's, which has not been looked for yet.
            _ = frame.tick(), if has_changed => (has_grown, false),
        };
        if looks && timeout(PATIENCE, seen.poll(screen.site)).await.is_err() {
            seen.outage = Some(silence());
            return Ok(false);
        }
        (has_changed, has_grown) = (false, false);
        screen.draw(seen)?;
        if renews {
            return Ok(true);
        }
    }
}

impl Screen<'_> {
    fn draw(&mut self, seen: &Seen) -> Result<()> {
        let report = judge::report(seen, &self.site.shell);
        let is_text = matches!(self.args.output, None | Some(Format::Wide));
        if is_text && stdout().is_terminal() {
            // Drawn even if nothing has changed, because ages have.
            write!(stdout(), "\x1b[H\x1b[2J")?;
        } else if self.last.as_ref() == Some(&report) {
            return Ok(());
        } else if is_text {
            text::show(format!("--- {}", text::time(seen.now())))?;
        }
        self.args.show(self.site, &report, seen.now())?;
        self.last = Some(report);
        Ok(())
    }
}
