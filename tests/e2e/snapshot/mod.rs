//! Snapshots: the agent as a plain process, and the controller with its Pods.

mod fetch;
mod object;
mod queue;
mod relay;
mod s3_compatibility;
mod save;
mod schedule;
mod stores;
mod support;
mod validation;
