use std::net::SocketAddr;

use clap::{Parser, ValueEnum};
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;

/// A Quorate controller. It finds the API server as kubectl does, or from its Pod.
#[derive(Debug, Parser)]
#[command(version)]
pub struct Args {
    /// Namespaces to serve, separated by commas [default: all]
    #[arg(long, env = "QUORATE_NAMESPACES", value_delimiter = ',', value_parser = namespace)]
    namespaces: Vec<String>,

    /// Where to serve /healthz, /readyz and /metrics [default: port 8080 on every address]
    #[arg(long, env = "QUORATE_LISTEN")]
    pub listen: Option<SocketAddr>,

    /// The leader election Lease's name [default: the controller's]
    #[arg(long, env = "QUORATE_LEASE_NAME")]
    pub lease_name: Option<String>,

    /// The Lease's namespace [default: the Pod's, or the kubeconfig's]
    #[arg(long, env = "QUORATE_LEASE_NAMESPACE", value_parser = namespace)]
    pub lease_namespace: Option<String>,

    /// This replica's name in the Lease; no two running replicas may share one [default: a unique one]
    #[arg(long, env = "POD_NAME")]
    pub identity: Option<String>,

    #[arg(long, env = "QUORATE_LOG_FORMAT", default_value = "text")]
    log_format: LogFormat,

    /// A level such as `debug`, or levels by module such as `warn,quorate_runtime=debug`
    #[arg(long, env = "QUORATE_LOG_LEVEL", default_value = "info")]
    log_level: Targets,
}

// A doc comment here would become the program's help.
#[derive(clap::Args)]
pub struct ControllerFlags<F: clap::Args> {
    /// Also serve the Kubernetes cluster of each Secret in this namespace that has the label quorate.io/remote-cluster
    #[arg(long, env = "QUORATE_REMOTE_CLUSTERS_NAMESPACE", value_name = "NAMESPACE", value_parser = namespace)]
    pub remote_clusters_namespace: Option<String>,

    #[command(flatten)]
    pub own: F,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

pub fn namespace(text: &str) -> Result<String, String> {
    let name = text.trim();
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=63).contains(&name.len()) && name.chars().all(allowed) {
        Ok(name.into())
    } else {
        Err("a namespace is 1 to 63 lowercase letters, digits and hyphens".into())
    }
}

impl Args {
    /// Empty means all.
    pub fn namespaces(&self) -> Vec<String> {
        let mut namespaces = self.namespaces.clone();
        namespaces.sort();
        namespaces.dedup();
        namespaces
    }

    pub fn start_logging(&self) {
        let registry = tracing_subscriber::registry().with(self.log_level.clone());
        let layer = tracing_subscriber::fmt::layer().with_writer(std::io::stderr);
        match self.log_format {
            LogFormat::Text => registry.with(layer).init(),
            LogFormat::Json => registry.with(layer.json().flatten_event(true).with_span_list(false)).init(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn namespaces(list: &str) -> Result<Vec<String>, clap::Error> {
        Args::try_parse_from(["controller", "--namespaces", list]).map(|args| args.namespaces())
    }

    #[test]
    fn a_list_may_have_spaces_and_repeats() {
        assert_eq!(namespaces("b, a,b").unwrap(), ["a", "b"]);
    }

    #[test]
    fn a_bad_entry_is_refused_rather_than_read_as_all_namespaces() {
        for list in ["", "a,,b", "Team_A", "a/../b"] {
            assert!(namespaces(list).unwrap_err().to_string().contains("lowercase letters"), "{list:?}");
        }
    }
}
