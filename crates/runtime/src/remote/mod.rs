//! Serving other Kubernetes clusters from this one.
//!
//! A Secret here says how to reach a remote cluster. A ConfigMap there, which the chart writes, says which controllers
//! it wants and with which flags. Each controller impersonates its own account there, so it has the same permissions
//! and takes the same Lease as it would in a local install.

mod board;
mod follower;
mod secret;
mod session;
mod settings;

pub(crate) use board::Board;
pub use board::{Report, State};
pub(crate) use follower::Follower;
pub use secret::{
    DEFAULT_NAMESPACE, KUBECONFIG_KEY, LABEL, NAMESPACE_KEY, POD_NETWORK_KEY, RELEASE_KEY, Remote, SELECTOR,
};
pub use settings::{SUFFIX, controller_flags};

/// Where a controller serves its [`Report`]s, as JSON.
pub const REPORT_PATH: &str = "/remote-clusters";
