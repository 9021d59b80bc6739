//! The webhook that refuses deletions which would destroy a quorum.
//!
//! [`rules`] makes every decision, and `check` does their I/O. The exemptions, and the rules that need no live
//! state, are in the chart. The API server applies those by itself, even while the guard is down.

mod certificate;
mod check;
mod flags;
mod metrics;
mod review;
pub mod rules;
mod server;

use std::sync::Arc;

pub use flags::Flags;
use quorate_runtime::{Life, Replica, Watches};
use tokio::sync::watch;

use crate::{
    certificate::Renewer,
    check::{client::Client, pods::PodGuard},
    metrics::Metrics,
    review::Guard,
};

pub fn start(
    flags: Flags,
    replica: Replica,
    watches: &mut Watches,
    life: Life,
) -> impl Future<Output = anyhow::Result<()>> + use<> {
    let metrics = Metrics::new(watches.registry());
    let client = Client { replica: replica.clone(), metrics: metrics.clone() };
    let guard = Guard { client, pods: PodGuard::new(watches), pools: flags.pools.clone() };
    let routes = review::routes(Arc::new(guard), flags.warn_only);
    async move {
        let (listener, (tls, acceptor)) = (server::bind(flags.port).await?, watch::channel(None));
        let renewer = Renewer::new(&flags, &replica, tls, metrics.certificate_expiry);
        tokio::select! {
            outcome = renewer.run(life.ready) => outcome,
            () = server::run(listener, acceptor, routes, life.stopping) => Ok(()),
        }
    }
}
