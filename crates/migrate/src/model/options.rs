//! The commands and their options.

use std::{path::PathBuf, time::Duration};

use clap::Args;
use k8s_openapi::jiff::SignedDuration;

use super::subject::Subject;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Plan,
    Apply,
    Rollback,
    Status,
    Retire,
}

#[derive(Args, Clone, Debug, Default)]
pub struct Options {
    /// Do not take a snapshot of etcd first
    #[arg(long)]
    pub skip_backup: bool,

    /// The directory for the snapshot
    #[arg(long, value_name = "DIR", default_value = ".")]
    pub backup_dir: PathBuf,

    /// Continue even if the old operator is running or cannot be found
    #[arg(long)]
    pub skip_controller_check: bool,

    /// The old operator's Deployment [default: found by its name or image]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = parse_deployment)]
    pub controller: Option<(String, String)>,

    /// A Secret with the `password`, and for Redpanda the `username`, of an administrator [default: found in the Pods]
    #[arg(long, value_name = "NAME")]
    pub credentials_secret: Option<String>,

    /// A Secret with a client certificate, if the cluster requires one [default: found in the Pods]
    #[arg(long, value_name = "NAME")]
    pub client_secret: Option<String>,

    /// Continue even if etcd's Pods have other containers that use a claim or back a Service
    #[arg(long)]
    pub drop_containers: bool,

    /// Do not wait for Quorate's controllers, which may be started afterwards
    #[arg(long)]
    pub no_wait: bool,

    /// How long one step may wait
    #[arg(long, default_value = "2m", value_parser = parse_duration)]
    pub timeout: Duration,

    /// For tests: exit after this many steps, before recording the last. Writing a new journal counts as a step.
    #[arg(long, hide = true)]
    pub crash_after: Option<usize>,
}

pub fn parse_namespace(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_valid = (1..=63).contains(&text.len()) && text.chars().all(allowed);
    is_valid
        .then(|| text.into())
        .ok_or_else(|| "a namespace is 1 to 63 lowercase letters, digits and hyphens".into())
}

fn parse_deployment(text: &str) -> Result<(String, String), String> {
    let (namespace, name) = text.split_once('/').ok_or("expected NAMESPACE/NAME")?;
    Ok((parse_namespace(namespace)?, name.parse::<Subject>()?.name().into()))
}

fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = text.parse().map(SignedDuration::from_secs).or_else(|_| text.parse::<SignedDuration>());
    let parsed = parsed.ok().and_then(|duration| Duration::try_from(duration).ok());
    parsed
        .filter(|duration| duration.as_secs() <= 86_400)
        .ok_or_else(|| "expected a duration of up to 24h, such as 90s or 5m".into())
}
