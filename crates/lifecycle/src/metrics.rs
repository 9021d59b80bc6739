//! Each cluster's metrics: one small record per cluster, expanded into series only during a scrape.
//!
//! The labels are `namespace` and `name`, because many Prometheus servers reserve `cluster`.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, ObjectMeta};
use k8s_openapi::jiff::Timestamp;
use prometheus_client::collector;
use prometheus_client::encoding::{DescriptorEncoder, MetricEncoder};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;
use quorate_core::{Database, StepTimer};

/// Other controllers may add conditions, with any text. These bound what that can cost.
const MAX_CONDITIONS: usize = 12;
const MAX_LABEL_LENGTH: usize = 128;

/// The metrics of every cluster of one kind.
#[derive(Clone, Debug)]
pub struct Collector(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    kind: &'static str,
    clusters: Mutex<Vec<Weak<Entry>>>,
    /// A fleet has few distinct types and reasons, so each is kept once.
    labels: Mutex<HashMap<String, Label>>,
}

/// A thin pointer, which takes half the room of an `Arc<str>`.
type Label = Arc<String>;

/// One cluster's series. Dropping this removes them.
pub struct ClusterMetrics {
    collector: Collector,
    entry: Arc<Entry>,
}

struct Entry {
    namespace: Box<str>,
    name: Box<str>,
    record: Mutex<Record>,
}

#[derive(Default)]
struct Record {
    /// Type, status and reason, and when the status last flipped.
    conditions: Box<[([Label; 3], i64)]>,
    /// Ready and wanted.
    members: Option<(u16, u16)>,
    database: Option<Database>,
    /// Boxed, because only Redpanda has them.
    partitions: Option<Box<Partitions>>,
    step: Option<(Label, i64)>,
    expiries: Box<[(&'static str, i64)]>,
}

/// What a partitioned store reports about its data.
pub struct Partitions {
    pub leaderless: i64,
    pub under_replicated: i64,
    /// Of the fullest volume.
    pub disk_used_percent: Option<u8>,
}

impl Collector {
    pub fn register(registry: &mut Registry, kind: &'static str) -> Self {
        let collector = Self(Arc::new(Inner { kind, clusters: Mutex::default(), labels: Mutex::default() }));
        registry.register_collector(Box::new(collector.clone()));
        collector
    }

    pub fn add(&self, cluster: &ObjectMeta) -> ClusterMetrics {
        let text = |text: &Option<String>| text.as_deref().unwrap_or_default().into();
        let (namespace, name) = (text(&cluster.namespace), text(&cluster.name));
        let entry = Arc::new(Entry { namespace, name, record: Mutex::default() });
        let mut clusters = lock(&self.0.clusters);
        if clusters.len() == clusters.capacity() {
            clusters.retain(|entry| entry.strong_count() > 0);
        }
        clusters.push(Arc::downgrade(&entry));
        ClusterMetrics { collector: self.clone(), entry }
    }

    /// Labels are written unescaped, so text that would need escaping is refused.
    fn label(&self, text: &str) -> Option<Label> {
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !matches!(byte, b'"' | b'\\');
        if text.len() > MAX_LABEL_LENGTH || !text.bytes().all(is_plain) {
            return None;
        }
        let mut labels = lock(&self.0.labels);
        if !labels.contains_key(text) {
            labels.retain(|_, label| Arc::strong_count(label) > 1);
            labels.insert(text.into(), Arc::new(text.into()));
        }
        labels.get(text).cloned()
    }
}

impl ClusterMetrics {
    pub fn set_status(&self, conditions: &[Condition], step: Option<&StepTimer>, ready: u16, wanted: u16) {
        let label = |text| self.collector.label(text);
        let conditions = conditions.iter().take(MAX_CONDITIONS).filter_map(|it| {
            let labels = [label(&it.type_)?, label(&it.status)?, label(&it.reason)?];
            Some((labels, it.last_transition_time.0.as_second()))
        });
        let mut record = lock(&self.entry.record);
        record.conditions = conditions.collect();
        record.step = step.and_then(|step| Some((label(&step.reason)?, step.since.0.as_second())));
        record.members = Some((ready, wanted));
    }

    pub fn set_database(&self, database: Option<Database>) {
        lock(&self.entry.record).database = database;
    }

    pub fn set_partitions(&self, partitions: Option<Partitions>) {
        lock(&self.entry.record).partitions = partitions.map(Box::new);
    }

    pub fn set_expiries(&self, expiries: &BTreeMap<&'static str, Timestamp>) {
        lock(&self.entry.record).expiries =
            expiries.iter().map(|(what, at)| (*what, at.as_second())).collect();
    }

    /// Removes every series, until they are set again.
    pub fn clear(&self) {
        *lock(&self.entry.record) = Record::default();
    }
}

type Number = fn(&Record) -> Option<i64>;

const NUMBERS: [(&str, &str, Number); 8] = [
    ("cluster_members_ready", "Voters or brokers that serve", |it| Some(it.members?.0.into())),
    ("cluster_members_wanted", "Members or brokers that the spec asks for", |it| Some(it.members?.1.into())),
    ("cluster_database_size_bytes", "The largest member's database", |it| Some(it.database?.size_bytes)),
    ("cluster_database_in_use_bytes", "What defragmenting would leave", |it| Some(it.database?.in_use_bytes)),
    ("cluster_database_quota_bytes", "The size at which writes stop", |it| Some(it.database?.quota_bytes)),
    ("cluster_partitions_leaderless", "Partitions with no leader", |it| {
        Some(it.partitions.as_ref()?.leaderless)
    }),
    ("cluster_partitions_under_replicated", "Partitions with a replica that is down or behind", |it| {
        Some(it.partitions.as_ref()?.under_replicated)
    }),
    ("cluster_disk_used_percent", "How full the fullest broker's volume is. Writes stop at 100", |it| {
        Some(it.partitions.as_ref()?.disk_used_percent?.into())
    }),
];

impl collector::Collector for Collector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let entries: Vec<_> = lock(&self.0.clusters).iter().filter_map(Weak::upgrade).collect();
        // A recreated cluster has two entries for a moment. The later one counts.
        let entries: BTreeMap<_, _> =
            entries.iter().map(|it| ((&*it.namespace, &*it.name), &it.record)).collect();
        let each = || entries.iter().map(|(&(namespace, name), record)| (namespace, name, lock(record)));
        let kind = ("kind", self.0.kind);

        let help = "Each condition of a cluster, and when its status last changed";
        let mut family = gauges(&mut encoder, "cluster_condition_timestamp_seconds", help)?;
        for (namespace, name, record) in each() {
            for ([type_, status, reason], since) in &record.conditions {
                let [type_, status, reason] =
                    [("type", type_.as_str()), ("status", status), ("reason", reason)];
                let labels = [kind, ("namespace", namespace), ("name", name), type_, status, reason];
                family.encode_family(&labels)?.encode_gauge(since)?;
            }
        }
        let mut family =
            gauges(&mut encoder, "cluster_step_timestamp_seconds", "When the step under way began")?;
        for (namespace, name, record) in each() {
            if let Some((reason, since)) = &record.step {
                let labels = [kind, ("namespace", namespace), ("name", name), ("reason", reason)];
                family.encode_family(&labels)?.encode_gauge(since)?;
            }
        }
        for (metric, help, number) in NUMBERS {
            let mut family = gauges(&mut encoder, metric, help)?;
            for (namespace, name, record) in each() {
                if let Some(value) = number(&record) {
                    family
                        .encode_family(&[kind, ("namespace", namespace), ("name", name)])?
                        .encode_gauge(&value)?;
                }
            }
        }
        let help = "When a certificate that is in use expires";
        let mut family = gauges(&mut encoder, "certificate_expiry_timestamp_seconds", help)?;
        for (namespace, name, record) in each() {
            for (certificate, expiry) in &record.expiries {
                let labels = [("namespace", namespace), ("cluster", name), ("certificate", certificate)];
                family.encode_family(&labels)?.encode_gauge(expiry)?;
            }
        }
        Ok(())
    }
}

fn gauges<'a>(
    encoder: &'a mut DescriptorEncoder,
    name: &'a str,
    help: &str,
) -> Result<MetricEncoder<'a>, fmt::Error> {
    encoder.encode_descriptor(name, help, None, MetricType::Gauge)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
