//! Runs a process that answers requests. All of its replicas work, so none is elected.

use std::process::ExitCode;

use tokio::sync::{oneshot, watch};
use tracing::info;

use crate::metrics::Metrics;
use crate::process::{count_signals, launch, signalled};
use crate::remote::Board;
use crate::{Replica, ServedCluster, Watches, endpoints};

#[non_exhaustive]
pub struct Signals {
    /// `/readyz` fails until this is sent, and every watch has delivered its first list.
    pub ready: oneshot::Sender<()>,
    /// Turns true at the first signal. The second ends the process.
    pub stopping: watch::Receiver<bool>,
}

/// Runs what `start` returns, with a controller's flags, logs, probes, metrics and caches, until that ends.
pub fn serve<F: clap::Args, Work: Future<Output = anyhow::Result<()>>>(
    name: &'static str,
    start: impl FnOnce(F, Replica, &mut Watches, Signals) -> Work,
) -> ExitCode {
    launch(name, |args, flags| async move {
        let signals = &count_signals()?;
        let (replica, (metrics, registry)) = (Replica::new(name, &args).await?, Metrics::of_server());
        let mut watches = Watches::new(
            replica.client.clone(),
            ServedCluster::local(),
            args.namespaces(),
            metrics,
            registry,
        );
        let ((ready, is_ready), (stop, stopping)) = (oneshot::channel(), watch::channel(false));
        let work = start(flags, replica, &mut watches, Signals { ready, stopping });

        let (registry, unsynced) = (std::mem::take(watches.registry()), watches.unsynced.clone());
        unsynced.send_modify(|count| *count += 1);
        tokio::spawn(endpoints::serve(
            endpoints::bind(args.listen).await?,
            registry,
            unsynced.subscribe(),
            Board::default(),
        ));
        tokio::spawn(async move { is_ready.await.map(|()| unsynced.send_modify(|count| *count -= 1)) });
        info!(version = env!("CARGO_PKG_VERSION"), namespaces = ?args.namespaces(), "started {name}");

        let signals = async {
            signalled(signals, 1).await;
            stop.send_replace(true);
            signalled(signals, 2).await;
        };
        tokio::select! { outcome = work => outcome, () = signals => Ok(()) }
    })
}
