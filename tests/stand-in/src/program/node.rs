//! A running member: heartbeats, elections and changes.
//!
//! This is much less than Raft. The leader changes the whole state and waits until a majority has it, and a
//! broker takes over only while it hears from a majority, whose newest state it therefore has.

use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use anyhow::{Result, ensure};
use quorate_redpanda::NodeId;
use quorate_redpanda_stand_in::{Cluster, Command, HealthCache, Process, Refusal, Report, View};
use tokio::{sync::Notify, task::JoinSet, time::sleep, time::timeout};

use crate::{
    disk::{Disk, Log, Stamp},
    join::BAD_REJOIN,
    now,
    rpc::{self, Heartbeat, Reply, Request},
    settings::Settings,
};

const HEARTBEAT: Duration = Duration::from_millis(500);

pub struct Node {
    pub id: NodeId,
    pub settings: Arc<Settings>,
    pub disk: Disk,
    state: Mutex<State>,
    /// Brings the next round of heartbeats forward.
    wake: Notify,
}

pub struct State {
    id: NodeId,
    pub log: Log,
    pub health: HealthCache,
    pub is_ready: bool,
    process: Process,
    peers: BTreeMap<NodeId, Peer>,
    /// When the wait for a silent member's health report ends.
    refresh_ends: Option<i64>,
}

#[derive(Default)]
struct Peer {
    /// Where it answered last, unless it has failed to since.
    socket: Option<SocketAddr>,
    heard: Option<(i64, Report)>,
    stamp: Option<Stamp>,
    is_being_called: bool,
    /// The last call got neither an answer nor a refusal.
    is_silent: bool,
}

impl State {
    fn up(&self) -> BTreeSet<NodeId> {
        let peers = self.peers.iter().filter(|(_, peer)| peer.socket.is_some());
        peers.map(|(id, _)| *id).chain([self.id]).collect()
    }

    fn leader(&self) -> Option<NodeId> {
        let (Log { stamp, cluster }, up) = (&self.log, self.up());
        let leads = cluster.elect(None, &up).is_some() && up.contains(&stamp.leader);
        (leads && !cluster.was_removed(self.id)).then_some(stamp.leader)
    }

    pub fn report(&mut self) -> Report {
        self.process.report(self.id, &self.log.cluster, self.leader().is_some(), now())
    }

    pub fn view(&mut self) -> View {
        let (now, own) = (now(), self.report());
        let heard =
            |id| if id == self.id { Some((now, own.clone())) } else { self.peers.get(&id)?.heard.clone() };
        View::new(&self.log.cluster, self.leader(), now, heard)
    }
}

impl Node {
    pub fn new(id: NodeId, log: Log, disk: Disk, settings: Arc<Settings>) -> Arc<Self> {
        let (mut process, health) = (Process::start(&log.cluster, settings.version), HealthCache::default());
        process.rack.clone_from(&settings.rack);
        let state =
            State { id, log, health, is_ready: false, process, peers: BTreeMap::new(), refresh_ends: None };
        let state = Mutex::new(state);
        Arc::new(Self { id, settings, disk, state, wake: Notify::new() })
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tries each member once. A broker becomes ready with or without a quorum.
    pub async fn boot(self: &Arc<Self>) -> Result<()> {
        self.heartbeat_all(true).join_all().await;
        self.tick()?;
        self.state().is_ready = true;
        Ok(())
    }

    pub async fn run(self: &Arc<Self>) -> Result<()> {
        loop {
            self.tick()?;
            self.heartbeat_all(false).detach_all();
            _ = timeout(HEARTBEAT, self.wake.notified()).await;
        }
    }

    /// Health data that is too old is collected from every member, and a silent one is waited for.
    pub async fn await_health(&self) {
        let wait = {
            let State { log: Log { cluster, .. }, health, peers, refresh_ends, .. } = &mut *self.state();
            let is_any_silent =
                peers.iter().any(|(id, peer)| peer.is_silent && cluster.members.contains_key(id));
            let ends = refresh_ends.unwrap_or(now() + cluster.number("health_monitor_max_metadata_age"));
            *refresh_ends = (is_any_silent && health.is_stale(cluster, now())).then_some(ends);
            refresh_ends.and_then(|ends| u64::try_from(ends - now()).ok())
        };
        if let Some(wait) = wait {
            sleep(Duration::from_millis(wait)).await;
        }
    }

    fn tick(&self) -> Result<()> {
        let mut state = self.state();
        state.process.disk = self.disk.space();
        let is_removed = state.log.cluster.was_removed(self.id);
        ensure!(!is_removed || state.process.has_connected(), BAD_REJOIN);
        let (view, up, mut log) = (state.view(), state.up(), state.log.clone());
        let current = log.stamp.leader;
        match log.cluster.elect(Some(current), &up).filter(|_| !is_removed) {
            // A leader that is there hands over by itself, so that none of its changes is lost.
            Some(next)
                if next != current && (current == self.id || !up.contains(&current) && next == self.id) =>
            {
                log.stamp = Stamp { term: log.stamp.term + 1, leader: next, offset: log.stamp.offset };
            }
            Some(_) if current == self.id => {
                log.cluster.advance(&view, now());
                log.stamp.offset += u64::from(log.cluster != state.log.cluster);
            }
            _ => {}
        }
        self.adopt(&mut state, log);
        Ok(())
    }

    fn adopt(&self, state: &mut State, log: Log) {
        if log.stamp > state.log.stamp {
            if let Err(error) = self.disk.store(&log) {
                eprintln!("ERROR {error:#}");
                std::process::exit(1);
            }
            state.log = log;
            self.wake.notify_one();
        }
    }

    /// Each task says whether its member now has what this broker had. Unless `is_urgent`, a member that is
    /// still being called is left out.
    fn heartbeat_all(self: &Arc<Self>, is_urgent: bool) -> JoinSet<bool> {
        let (mut state, mut tasks) = (self.state(), JoinSet::new());
        let State { log, peers, .. } = &mut *state;
        for (&id, member) in log.cluster.members.iter().filter(|(id, _)| **id != self.id) {
            let peer = peers.entry(id).or_default();
            if std::mem::replace(&mut peer.is_being_called, true) && !is_urgent {
                continue;
            }
            let (node, known, address, sent) = (self.clone(), peer.socket, member.rpc.clone(), log.stamp);
            tasks.spawn(async move {
                let socket = match known {
                    None => rpc::resolve(&address).await.first().copied(),
                    known => known,
                };
                let began = now();
                let theirs = async { node.heartbeat(id, socket?).await }.await;
                let mut state = node.state();
                let peer = state.peers.entry(id).or_default();
                peer.is_being_called = false;
                peer.is_silent = theirs.is_none() && now() - began >= rpc::DEADLINE.as_millis() as i64;
                if theirs.is_none() && peer.heard.as_ref().is_none_or(|(at, _)| *at < began) {
                    peer.socket = None;
                }
                theirs.is_some_and(|theirs| theirs >= sent && theirs.offset >= sent.offset)
            });
        }
        tasks
    }

    async fn heartbeat(&self, id: NodeId, socket: SocketAddr) -> Option<Stamp> {
        let request = Request::Heartbeat(self.beat(id)?);
        let Ok(Reply::Heartbeat(Some(beat))) = rpc::call(&self.settings, socket, &request).await else {
            return None;
        };
        let stamp = beat.stamp;
        self.hear(beat, socket.ip()).then_some(stamp)
    }

    pub fn beat(&self, to: NodeId) -> Option<Heartbeat> {
        let mut state = self.state();
        let (report, stamp) = (state.report(), state.log.stamp);
        let is_behind = state.peers.get(&to).and_then(|peer| peer.stamp) < Some(stamp);
        let (listens, log) = (self.settings.rpc_server.socket().ok()?, is_behind.then(|| state.log.clone()));
        Some(Heartbeat {
            cluster: state.log.cluster.uuid.clone(),
            from: self.id,
            to,
            listens,
            report,
            stamp,
            log,
            records: self.disk.records().ok()?,
        })
    }

    /// Returns whether the heartbeat was for this broker. A ghost's reaches its successor.
    pub fn hear(&self, beat: Heartbeat, source: IpAddr) -> bool {
        let mut state = self.state();
        if beat.cluster != state.log.cluster.uuid
            || beat.to != self.id
            || self.disk.add_records(beat.records).is_err()
        {
            return false;
        }
        let ip = if beat.listens.ip().is_unspecified() { source } else { beat.listens.ip() };
        let peer = state.peers.entry(beat.from).or_default();
        if peer.socket.replace((ip, beat.listens.port()).into()).is_none() {
            self.wake.notify_one();
        }
        (peer.heard, peer.stamp) = (Some((now(), beat.report)), Some(beat.stamp));
        peer.is_silent = false;
        if let Some(log) = beat.log {
            self.adopt(&mut state, log);
        }
        true
    }

    /// Has the leader apply a command, and returns the state after it.
    pub async fn change(self: &Arc<Self>, command: Command, is_forwarded: bool) -> Result<Log, Refusal> {
        let (leader, socket, log) = {
            let state = self.state();
            let leader = state.leader();
            (leader, leader.and_then(|id| state.peers.get(&id)?.socket), state.log.clone())
        };
        // The quorum may need the very node that asks.
        if matches!(&command, Command::Join { disk, .. } if is_member(&log.cluster, disk)) {
            return Ok(log);
        }
        if leader.ok_or_else(Refusal::no_leader)? == self.id {
            return self.commit(log, command).await;
        }
        let socket = socket.filter(|_| !is_forwarded).ok_or_else(|| Refusal::new(307, "Not the leader"))?;
        match rpc::call(&self.settings, socket, &Request::Change { command, is_forwarded: true }).await {
            Ok(Reply::Changed(outcome)) => outcome,
            _ => Err(Refusal::new(504, "Timeout: the leader did not answer")),
        }
    }

    async fn commit(self: &Arc<Self>, mut log: Log, command: Command) -> Result<Log, Refusal> {
        let needed = log.cluster.members.len() / 2;
        log.cluster.apply(command, now())?;
        log.stamp.offset += 1;
        self.adopt(&mut self.state(), log.clone());
        self.replicate(needed).await.map(|()| log)
    }

    /// Waits until this many other members have what this broker has.
    pub async fn replicate(self: &Arc<Self>, mut missing: usize) -> Result<(), Refusal> {
        let mut copies = self.heartbeat_all(true);
        while missing > 0 {
            let copied = copies.join_next().await.ok_or_else(|| Refusal::new(504, "Timeout: no majority"))?;
            missing -= usize::from(copied.unwrap_or_default());
        }
        copies.detach_all();
        Ok(())
    }
}

fn is_member(cluster: &Cluster, disk: &str) -> bool {
    cluster.id_of(disk).is_some_and(|id| cluster.members.contains_key(&id))
}
