//! Follows the cluster's changes, and hands them to the uploader. It never waits for the store.

use std::{collections::HashSet, convert::Infallible, pin::pin, time::Duration};

use futures::{StreamExt, TryStreamExt, stream};
use quorate_core::snapshot::RestorePoint as Point;
use quorate_etcd::{Client, Error, Refusal, Watched};
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::{Instant, sleep, sleep_until};

use super::context::Context;
use super::journal::{Checkpoint, Gap, Journal, Sealed};
use super::poll::{Polled, polls};
use super::state::{Current, Task};
use crate::agent::backup::{changes::Header, layout, scan};
use crate::agent::report::{Cause, Fault};
use crate::agent::source::{self, Source};
use crate::time::{after, now};

const DEADLINE: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(500);
/// How long a flush waits for its checkpoint. What has been received is stored even if the cluster stops answering.
const CHECKPOINT_GRACE: Duration = Duration::from_millis(500);
const LARGEST_FILE: u64 = 16 << 20;
/// While the store is down, changes wait on the local disk up to this size, and then in etcd's own history.
const MOST_PENDING: u64 = 512 << 20;
/// Messages are taken several at a time, so that their leases can be asked for together.
const BATCH: usize = 16;
const LEASE_REQUESTS: usize = 64;

pub struct Follower<'a> {
    context: &'a Context,
    uploads: UnboundedSender<Sealed>,
    journal: Option<Journal>,
    /// The last raft term seen. A restore by hand starts again from a low one.
    term: u64,
    /// No history starts before this, so that they sort in order even if the clock goes back.
    last_end: Point,
}

enum Interruption {
    Etcd(Error),
    /// The history cannot be continued, for this reason.
    Gap(&'static str),
    Disk(std::io::Error),
}

impl From<Error> for Interruption {
    fn from(error: Error) -> Self {
        Self::Etcd(error)
    }
}

impl From<std::io::Error> for Interruption {
    fn from(error: std::io::Error) -> Self {
        Self::Disk(error)
    }
}

impl<'a> Follower<'a> {
    pub fn new(context: &'a Context, uploads: UnboundedSender<Sealed>) -> Self {
        Self { context, uploads, journal: None, term: 0, last_end: Point::default() }
    }

    /// Returns only if the local disk fails. The next run then resumes from what is in the store.
    pub async fn run(&mut self) -> Result<Infallible, Fault> {
        let context = self.context;
        while let Err(fault) = self.resume().await {
            context.state().note(Task::Follow, Some(fault));
            sleep(2 * RETRY).await;
        }
        loop {
            let fault = match context.connect(None).await {
                Err(fault) => fault,
                Ok(source) => {
                    let source = Source { client: source.client.within(DEADLINE), ..source };
                    let since = Instant::now();
                    let Err(interruption) = self.follow(&source).await;
                    self.flush()?;
                    match interruption {
                        Interruption::Disk(error) => return Err(context.scratch_fault(error)),
                        // A signed token expires, and so does every token when a user or role changes.
                        Interruption::Etcd(error)
                            if error.is(Refusal::InvalidToken) && since.elapsed() > RETRY =>
                        {
                            continue;
                        }
                        Interruption::Etcd(error) => {
                            source::fault(&source.member, "cannot be followed", &error)
                        }
                        Interruption::Gap(why) => {
                            self.last_end =
                                self.journal.take().map_or(self.last_end, |journal| journal.point());
                            Fault::new(Cause::Interrupted, format!("A new history starts, because {why}"))
                        }
                    }
                }
            };
            context.state().note(Task::Follow, Some(fault));
            sleep(RETRY).await;
        }
    }

    /// Continues the last history in the store, from the end of its changes.
    async fn resume(&mut self) -> Result<(), Fault> {
        let (store, cluster_id) = (&self.context.store, self.context.args.cluster_id);
        let Some(history) = scan::histories(store, "").await?.pop() else { return Ok(()) };
        self.last_end =
            history.end().map_or(self.last_end, |end| Point { time: end.time.max(history.start), ..end });
        let from = history.changes_end.or(history.end()).filter(|_| history.cluster_id == cluster_id);
        let Some(from) = from else { return Ok(()) };
        let mut current = Current::new(history.folder, history.start);
        if let Some(snapshot) = history.snapshots.last() {
            current.base = scan::describe(store, &snapshot.name).await?;
        }
        current.stored = Some(from);
        self.begin(current, from);
        Ok(())
    }

    fn begin(&mut self, current: Current, from: Point) {
        let args = &self.context.args;
        let header =
            Header { owner: args.owner.clone(), cluster_id: args.cluster_id, etcd_version: None, from };
        self.journal = Some(Journal::new(current.folder.clone(), header, args.scratch.clone()));
        self.context.state().current = Some(current);
        self.context.rescan.notify_one();
    }

    async fn follow(&mut self, source: &Source) -> Result<Infallible, Interruption> {
        let (context, client) = (self.context, &source.client);
        let (time, head) = (now(), client.head().await?);
        if self.journal.is_none() {
            let (time, cluster_id) =
                (time.max(after(self.last_end.time, Duration::from_millis(1))), context.args.cluster_id);
            let current = Current::new(layout::history(time, cluster_id), time);
            self.begin(current, Point { time, revision: head.revision });
        }
        let (term, journal) = (std::mem::replace(&mut self.term, head.term), self.journal()?);
        if head.revision < journal.point().revision || head.term < term {
            return Err(Interruption::Gap("the cluster has gone back to earlier data"));
        }
        journal.header.etcd_version = source.status.version;
        // From the last revision that it has, not the next. Some releases lose the deletions at a compaction's own
        // revision, and this way such a compaction ends the watch.
        let mut messages = client.watch_all(journal.point().revision).await?.ready_chunks(BATCH);
        let mut polls = pin!(polls(source, context.args.interval, journal.compaction()));
        let period = Duration::from_secs(context.args.interval.into()) + CHECKPOINT_GRACE;
        let (mut checkpoint, mut flush_at) = (None::<Checkpoint>, Instant::now() + period);
        loop {
            let (has_room, is_whole) =
                (context.state().pending_bytes < MOST_PENDING, !self.journal()?.is_incomplete());
            tokio::select! {
                batch = messages.next(), if has_room => {
                    let ended = || Error::Transport("the watch has ended".into());
                    self.receive(client, batch.ok_or_else(ended)?).await?;
                }
                Some(polled) = polls.next() => match polled? {
                    Polled::Head(head) => self.journal()?.observe(head),
                    Polled::Full { checkpoint: next, unwatched, database_bytes } => {
                        self.journal()?.observe(next.before);
                        // One that is waiting for the watch is kept, or a watch that is always behind would get none.
                        if checkpoint.is_none() {
                            let unknown = self.journal()?.unknown_leases(next.leases.iter().copied());
                            self.learn(client, unknown, next.before.revision).await?;
                            checkpoint = Some(next);
                        }
                        let mut state = context.state();
                        state.current.iter_mut().for_each(|current| current.unwatched = Some(unwatched));
                        state.followed = Some(source.member.clone());
                        state.database_bytes = database_bytes;
                        state.note(Task::Follow, None);
                    }
                },
                () = sleep_until(flush_at), if is_whole => {}
            }
            let journal = self.journal()?;
            if let Some(checkpoint) = checkpoint.take_if(|it| journal.is_ready_for(it)) {
                let snapshot =
                    context.state().current.as_mut().and_then(|current| current.new_snapshot.take());
                journal.checkpoint(checkpoint, snapshot)?;
                flush_at = Instant::now();
            }
            if !journal.is_incomplete() && (Instant::now() >= flush_at || journal.size() >= LARGEST_FILE) {
                self.seal()?;
                flush_at = Instant::now() + period;
            }
        }
    }

    fn journal(&mut self) -> Result<&mut Journal, Interruption> {
        self.journal.as_mut().ok_or(Interruption::Gap("none has started"))
    }

    async fn receive(
        &mut self,
        client: &Client,
        batch: Vec<Result<Watched, Error>>,
    ) -> Result<(), Interruption> {
        let seen = now();
        let events = batch.iter().flat_map(|message| match message {
            Ok(Watched::Events { events, .. }) => &events[..],
            _ => &[],
        });
        let unknown = self.journal()?.unknown_leases(events.clone().map(|event| event.lease));
        let last = events.map(|event| event.revision).max().unwrap_or_default();
        // If the cluster has just failed, these may be its last writes. They are kept without their leases' TTLs.
        let learnt = self.learn(client, unknown, last).await;
        for message in batch {
            let Watched::Events { events, is_fragment } = message? else {
                return Err(Interruption::Gap("etcd has compacted changes that the backup lacks"));
            };
            let appended = self.journal()?.append(events, is_fragment, seen)?;
            appended.map_err(|Gap| Interruption::Gap("the watch skipped a revision"))?;
        }
        learnt
    }

    async fn learn(&mut self, client: &Client, leases: HashSet<i64>, since: i64) -> Result<(), Interruption> {
        let ttls = stream::iter(leases).map(async |id| client.granted_ttl(id).await.map(|ttl| (id, ttl)));
        let mut ttls = pin!(ttls.buffer_unordered(LEASE_REQUESTS));
        while let Some((id, ttl)) = ttls.try_next().await? {
            self.journal()?.learn(id, ttl, since);
        }
        Ok(())
    }

    fn seal(&mut self) -> std::io::Result<()> {
        let Some(sealed) = self.journal.as_mut().map(Journal::seal).transpose()? else { return Ok(()) };
        self.context.state().pending_bytes += sealed.file.as_ref().map_or(0, |(.., size)| *size);
        _ = self.uploads.send(sealed);
        Ok(())
    }

    /// Hands over every whole revision that has been received.
    pub fn flush(&mut self) -> Result<(), Fault> {
        self.seal().map_err(|error| self.context.scratch_fault(error))
    }
}
