//! Keeps one thread running for each Secret.
//!
//! Each thread has its own tokio runtime. So a slow cluster cannot delay another, and dropping the runtime ends every
//! task that was started for a cluster, whoever started it.

use std::collections::BTreeMap;
use std::{pin::pin, sync::Arc, thread};

use futures::future::join_all;
use k8s_openapi::api::core::v1::Secret;
use prometheus_client::registry::Registry;
use tokio::sync::watch;
use tracing::info;

use super::board::{Board, State};
use super::secret::SELECTOR;
use super::session::Session;
use crate::{Group, Replica, ServedCluster, Watches, instance::Program, metrics::Metrics};

/// As much as the main thread has. Only the part that is used takes memory.
const STACK_BYTES: usize = 8 << 20;

pub struct Follower<F> {
    program: Arc<Program<F>>,
    identity: String,
    watches: Watches,
    board: Board,
    /// Each thread ends once it is sent `None`.
    threads: BTreeMap<String, watch::Sender<Option<Arc<Secret>>>>,
}

impl<F: clap::Args + 'static> Follower<F> {
    pub fn new(
        program: Program<F>,
        local: Replica,
        namespace: String,
        metrics: &Metrics,
        board: Board,
    ) -> Self {
        // Not the local cluster's watches, whose passes must not wait for this one.
        let watches = Watches::new(
            local.client,
            ServedCluster::local(),
            vec![namespace],
            metrics.clone(),
            Registry::default(),
        );
        Self { program: program.into(), identity: local.identity, watches, board, threads: BTreeMap::new() }
    }

    /// After `stop`, it waits for every cluster's Lease to be released.
    pub async fn run(mut self, stop: impl Future<Output = ()>) {
        let secrets = self.watches.watch::<Secret>(SELECTOR, Group::Name, |_| {});
        let (mut changes, mut stop) = (secrets.follow(), pin!(stop));
        loop {
            tokio::select! {
                () = &mut stop => break,
                Some((namespace, name)) = changes.recv() => self.update(&name, secrets.find(&namespace, &name)),
            }
        }
        self.threads.values().for_each(|thread| drop(thread.send_replace(None)));
        join_all(self.threads.values().map(watch::Sender::closed)).await;
    }

    fn update(&mut self, name: &str, secret: Option<Arc<Secret>>) {
        // A thread that could not start has no receiver.
        match (self.threads.get(name).filter(|it| secret.is_none() || !it.is_closed()), secret) {
            (None, None) => {}
            (None, Some(secret)) => self.start(name, secret),
            (Some(thread), Some(secret)) => {
                // A new label or annotation is no reason to reconnect.
                let data = secret.data.clone();
                thread.send_if_modified(|known| known.replace(secret).is_none_or(|old| old.data != data));
            }
            (Some(thread), None) => {
                info!(kubernetes_cluster = name, "its Secret is gone, so this cluster is no longer served");
                thread.send_replace(None);
                self.threads.remove(name);
                self.board.remove(name);
            }
        }
    }

    fn start(&mut self, name: &str, secret: Arc<Secret>) {
        let ((sender, secret), status) = (watch::channel(Some(secret)), self.board.add(name));
        let session = Session {
            program: self.program.clone(),
            name: name.into(),
            // Two Secrets may lead to the same cluster, or to this one. Only one of them may then hold the Lease.
            identity: format!("{}_{:08x}", self.identity, fastrand::u32(..)),
            secret,
            status: status.clone(),
        };
        if let Err(error) = thread::Builder::new().stack_size(STACK_BYTES).spawn(|| session.run()) {
            status.set_idle(State::Failing, Some(format!("cannot start a thread for {name}: {error}")));
        }
        self.threads.insert(name.into(), sender);
    }
}
