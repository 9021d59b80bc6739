//! Snapshots: the agent as a plain process, and the controller with its Pods.

mod fetch;
mod save;
mod support;
