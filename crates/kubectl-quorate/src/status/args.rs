//! The arguments of `status`, and the output format that they select.

use anyhow::Result;
use k8s_openapi::jiff::Timestamp;

use super::kinds::{ClusterKind, KINDS};
use super::{render, report::Report};
use crate::{client::Client, names, text};

/// The flags that apply to a single context.
const ONE_CONTEXT: [&str; 14] = [
    "watch",
    "context",
    "kube_cluster",
    "user",
    "as_user",
    "as_group",
    "as_uid",
    "server",
    "token",
    "certificate_authority",
    "client_certificate",
    "client_key",
    "tls_server_name",
    "insecure_skip_tls_verify",
];

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster or a BrokerCluster, to show in detail [default: all, as a table]
    #[arg(value_parser = Named::parse, value_name = "NAME")]
    pub(super) cluster: Option<Named>,

    /// Look in every namespace
    #[arg(short = 'A', long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", hide_default_value = true, action = clap::ArgAction::Set)]
    pub(super) all_namespaces: bool,

    /// Look in these kubeconfig contexts, separated by commas
    #[arg(long, value_delimiter = ',', value_name = "NAMES", conflicts_with_all = ONE_CONTEXT)]
    pub(super) contexts: Vec<String>,

    /// Look in every kubeconfig context
    #[arg(long, conflicts_with = "contexts", conflicts_with_all = ONE_CONTEXT)]
    pub(super) all_contexts: bool,

    /// Only clusters with these labels, such as team=a,tier!=test
    #[arg(short = 'l', long)]
    pub(super) selector: Option<String>,

    #[arg(short, long, value_name = "FORMAT")]
    pub(super) output: Option<Format>,

    /// Show it again whenever it changes
    #[arg(short, long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", hide_default_value = true, action = clap::ArgAction::Set)]
    pub(super) watch: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
    /// Every cluster in detail
    Wide,
}

/// A cluster's name, with its kind if that was given as `kubectl get -o name` prints it.
#[derive(Clone)]
pub struct Named {
    pub kind: Option<&'static ClusterKind>,
    pub name: String,
}

impl Named {
    fn parse(text: &str) -> Result<Self, String> {
        let Some((given, name)) = text.split_once('/') else {
            return Ok(Self { kind: None, name: names::object(text)? });
        };
        let kind = KINDS.iter().find(|kind| given.starts_with(&kind.singular()));
        let kinds: Vec<_> = KINDS.iter().map(ClusterKind::singular).collect();
        let kind = kind.ok_or_else(|| format!("the kind must be {}", kinds.join(" or ")))?;
        Ok(Self { kind: Some(kind), name: names::object(name)? })
    }
}

impl Args {
    pub fn is_across_contexts(&self) -> bool {
        self.all_contexts || !self.contexts.is_empty()
    }

    pub(super) fn scope(&self, client: &Client) -> String {
        self.scope_in(&format!("the namespace {}", client.namespace))
    }

    /// `namespace` describes the one that is shown without `--all-namespaces`.
    pub(super) fn scope_in(&self, namespace: &str) -> String {
        let labels = self.selector.as_ref().map(|it| format!(" with the labels {it}")).unwrap_or_default();
        format!("{}{labels}", if self.all_namespaces { "any namespace" } else { namespace })
    }

    pub(super) fn show(&self, client: &Client, report: &Report) -> Result<()> {
        self.print(report, &self.scope(client), client.now())
    }

    pub(super) fn print(&self, report: &Report, scope: &str, now: Timestamp) -> Result<()> {
        let text = match self.output {
            Some(Format::Json) if self.watch => serde_json::to_string(report)?,
            Some(Format::Json) => serde_json::to_string_pretty(report)?,
            Some(Format::Yaml) => format!("---\n{}", serde_saphyr::to_string(report)?.trim_end()),
            _ if report.clusters.is_empty() => render::nothing(report, scope),
            None if self.cluster.is_none() => {
                render::fleet(report, self.all_namespaces || self.is_across_contexts(), now)
            }
            _ => render::details(report, now),
        };
        Ok(text::show(text)?)
    }
}
