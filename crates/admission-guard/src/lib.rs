//! The webhook that refuses deletions which would destroy a quorum.
//!
//! [`rules`] makes every choice, and `check` does their I/O. Who is exempt, and the rules that need no live
//! state, are in the chart: the API server applies those by itself, also while the guard is down.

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

use crate::{certificate::Keeper, check::Guard, metrics::Metrics};

pub fn start(
    flags: Flags,
    replica: Replica,
    watches: &mut Watches,
    life: Life,
) -> impl Future<Output = anyhow::Result<()>> + use<> {
    let metrics = Metrics::new(watches.registry());
    let guard = Guard::new(replica.clone(), flags.pools.clone(), watches, metrics.clone());
    let routes = review::routes(Arc::new(guard), flags.warn_only);
    async move {
        let (listener, (tls, acceptor)) = (server::bind(flags.port).await?, watch::channel(None));
        let keeper = Keeper::new(&flags, &replica, tls, metrics.certificate_expiry);
        tokio::select! {
            outcome = keeper.run(life.ready) => outcome,
            () = server::run(listener, acceptor, routes, life.stopping) => Ok(()),
        }
    }
}
