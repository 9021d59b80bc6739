//! `status`: one cluster in detail, or the fleet. The cost is a few lists, however many clusters there are.

pub mod advice;
mod judge;
mod pods;
mod render;
pub mod report;
#[cfg(test)]
mod tests;
mod watch;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::Resource;
use quorate_core::{EtcdCluster, broker_cluster::BrokerCluster, snapshot::EtcdSnapshot};
use report::Report;
use serde_json::Value;

use crate::{
    controllers::Controllers,
    site::{self, Query, Site, code},
    text,
};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster or a BrokerCluster, to show in detail [default: all, as a table]
    #[arg(value_parser = Named::parse, value_name = "NAME")]
    cluster: Option<Named>,

    /// Look in every namespace
    #[arg(short = 'A', long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", hide_default_value = true, action = clap::ArgAction::Set)]
    all_namespaces: bool,

    /// Only clusters with these labels, such as team=a,tier!=test
    #[arg(short = 'l', long)]
    selector: Option<String>,

    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,

    /// Show it again whenever it changes
    #[arg(short, long, value_name = "BOOL", num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "false", default_missing_value = "true", hide_default_value = true, action = clap::ArgAction::Set)]
    watch: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Json,
    Yaml,
    /// Every cluster in detail
    Wide,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    Etcd,
    Broker,
    Snapshot,
}

/// A cluster's name, with its kind if that was given as `kubectl get -o name` prints it.
#[derive(Clone)]
struct Named {
    kind: Option<Kind>,
    name: String,
}

impl Named {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (kind, name) = match text.split_once('/') {
            None => (None, text),
            Some((kind, name)) if kind.starts_with("etcdcluster") => (Some(Kind::Etcd), name),
            Some((kind, name)) if kind.starts_with("brokercluster") => (Some(Kind::Broker), name),
            Some(_) => return Err("the kind must be etcdcluster or brokercluster"),
        };
        Ok(Self { kind, name: site::object(name)? })
    }

    fn may_be(&self, kind: Kind) -> bool {
        self.kind.is_none_or(|own| own == kind)
    }
}

/// What was read, by namespace and name.
#[derive(Default)]
struct Seen {
    clusters: BTreeMap<pods::Key, Value>,
    /// Of some of the clusters that have a member down.
    pods: BTreeMap<pods::Key, Vec<Pod>>,
    snapshots: BTreeMap<(String, String), report::Taken>,
    controllers: Controllers,
    /// Kinds that could not be listed.
    gaps: Vec<String>,
    has_no_snapshot_list: bool,
    /// Why nothing here is being kept up to date.
    outage: Option<String>,
    /// The API server's clock, less this machine's.
    skew: k8s_openapi::jiff::SignedDuration,
}

/// A list that was made, and the version to watch it from.
type Source = (Kind, Query, String);

impl Seen {
    /// `exists` is false for an object that was deleted.
    fn take(&mut self, kind: Kind, mut object: Value, exists: bool) {
        let [namespace, name] =
            ["namespace", "name"].map(|key| object["metadata"][key].as_str().unwrap_or_default().to_owned());
        if kind == Kind::Snapshot {
            let taken = serde_json::from_value(object).ok().filter(|_| exists);
            match taken.as_ref().and_then(report::Taken::of) {
                Some(taken) => self.snapshots.insert((namespace, name), taken),
                None => self.snapshots.remove(&(namespace, name)),
            };
        } else if exists {
            object
                .get_mut("metadata")
                .and_then(Value::as_object_mut)
                .map(|meta| meta.remove("managedFields"));
            self.clusters.insert((namespace, name, kind), object);
        } else {
            self.clusters.remove(&(namespace, name, kind));
        }
    }

    /// Reads what is not watched: the controllers, and Pods.
    async fn poll(&mut self, site: &Site) {
        let namespaces: BTreeSet<_> =
            self.clusters.keys().map(|(namespace, ..)| namespace.as_str()).collect();
        if !namespaces.is_empty() {
            (self.controllers, self.pods) =
                futures::join!(Controllers::read(site, &namespaces), pods::read(site, &self.clusters));
        }
    }

    fn now(&self) -> Timestamp {
        Timestamp::now().checked_add(self.skew).unwrap_or_else(|_| Timestamp::now())
    }
}

impl Args {
    pub async fn run(&self, site: &Site) -> Result<()> {
        let (seen, sources) = self.read(site).await?;
        if let Some(Named { name, .. }) = self.cluster.as_ref().filter(|_| seen.clusters.is_empty()) {
            let gaps: String = seen.gaps.iter().map(|gap| format!(". {gap}")).collect();
            bail!("there is no cluster {name} in {}{gaps}", self.scope(site));
        }
        let shown = match self.watch {
            true => watch::follow(self, site, seen, sources).await,
            false => self.show(site, &judge::report(&seen, &site.shell), seen.now()),
        };
        // A reader such as `head` has had enough.
        let is_cut = |error: &anyhow::Error| {
            error
                .downcast_ref::<std::io::Error>()
                .is_some_and(|it| it.kind() == std::io::ErrorKind::BrokenPipe)
        };
        shown.or_else(|error| if is_cut(&error) { Ok(()) } else { Err(error) })
    }

    fn scope(&self, site: &Site) -> String {
        let labels = self.selector.as_ref().map(|it| format!(" with the labels {it}")).unwrap_or_default();
        if self.all_namespaces {
            format!("any namespace{labels}")
        } else {
            format!("the namespace {}{labels}", site.namespace)
        }
    }

    async fn read(&self, site: &Site) -> Result<(Seen, Vec<Source>)> {
        let namespace = Some(site.namespace.as_str()).filter(|_| !self.all_namespaces);
        let name = self.cluster.as_ref().map(|it| it.name.as_str());
        let narrow = |query: Query| query.labelled(self.selector.as_deref()).named(name);
        let installed = site.kinds().await?;
        let mut wanted = vec![
            (Kind::Etcd, EtcdCluster::plural(&()), narrow(Query::of::<EtcdCluster>(namespace))),
            (Kind::Broker, BrokerCluster::plural(&()), narrow(Query::of::<BrokerCluster>(namespace))),
            (Kind::Snapshot, EtcdSnapshot::plural(&()), Query::of::<EtcdSnapshot>(namespace)),
        ];
        wanted.retain(|(_, plural, _)| installed.iter().any(|it| it == plural));
        ensure!(
            wanted.iter().any(|(kind, ..)| *kind != Kind::Snapshot),
            "Quorate's CRDs are not installed on this API server"
        );
        wanted.retain(|(kind, ..)| *kind == Kind::Snapshot || self.cluster.iter().all(|it| it.may_be(*kind)));

        let (mut seen, mut sources) = (Seen::default(), Vec::new());
        for (kind, plural, query) in wanted {
            match site.list(&query).await {
                Ok(listing) => {
                    seen.skew = listing.date.map_or(seen.skew, |date| date.duration_since(Timestamp::now()));
                    listing.items.into_iter().for_each(|item| seen.take(kind, item, true));
                    sources.push((kind, query, listing.version));
                }
                Err(error) if code(&error) == Some(403) => {
                    seen.has_no_snapshot_list |= kind == Kind::Snapshot;
                    seen.gaps.push(format!(
                        "You may not list {plural} in {}, so they are left out",
                        self.scope(site)
                    ));
                }
                Err(error) => return Err(error),
            }
        }
        if !seen.gaps.is_empty() && sources.iter().all(|(kind, ..)| *kind == Kind::Snapshot) {
            bail!("listing clusters in {} is forbidden to you", self.scope(site));
        }
        seen.poll(site).await;
        Ok((seen, sources))
    }

    fn show(&self, site: &Site, report: &Report, now: Timestamp) -> Result<()> {
        let text = match self.output {
            Some(Format::Json) if self.watch => serde_json::to_string(report)?,
            Some(Format::Json) => serde_json::to_string_pretty(report)?,
            Some(Format::Yaml) => format!("---\n{}", serde_saphyr::to_string(report)?.trim_end()),
            _ if report.clusters.is_empty() => render::nothing(report, &self.scope(site)),
            None if self.cluster.is_none() => render::fleet(report, self.all_namespaces, now),
            _ => render::details(report, now),
        };
        Ok(text::show(text)?)
    }
}
