//! How far behind each cluster's backup is, as of each scrape.

use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, fmt};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use quorate_core::EtcdCluster;
use quorate_runtime::{Watches, lock};

/// A namespace and a name. The UID keeps a cluster from removing the series of its successor.
type Key = (String, String, Option<String>);

const METRICS: [(&str, &str); 2] = [
    ("snapshot_age_seconds", "The age of a cluster's last good snapshot, or of the cluster if it has none"),
    (
        "backup_lag_seconds",
        "The time since a continuous backup last had every change, or the cluster's age if it never has",
    ),
];

/// For each metric, the time that it counts from.
#[derive(Clone, Debug, Default)]
pub struct Ages(Arc<Mutex<BTreeMap<Key, [Option<Timestamp>; 2]>>>);

impl Ages {
    pub fn register(watches: &mut Watches) -> Self {
        let ages = Self::default();
        watches.registry().register_collector(Box::new(ages.clone()));
        ages
    }

    pub fn of(&self, cluster: &EtcdCluster) -> Series {
        Series {
            ages: self.clone(),
            key: (cluster.namespace().unwrap_or_default(), cluster.name_any(), cluster.uid()),
        }
    }
}

impl Collector for Ages {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let (now, ages) = (Timestamp::now(), lock(&self.0));
        for (index, (name, help)) in METRICS.into_iter().enumerate() {
            let mut family = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for ((namespace, cluster, _), since) in
                ages.iter().filter_map(|(key, times)| Some((key, times[index]?)))
            {
                let labels = [("namespace", namespace.as_str()), ("cluster", cluster.as_str())];
                family.encode_family(&labels)?.encode_gauge(&now.duration_since(since).as_secs().max(0))?;
            }
        }
        Ok(())
    }
}

/// One cluster's series, which are removed on drop.
pub struct Series {
    ages: Ages,
    key: Key,
}

impl Series {
    pub fn show(&self, last_snapshot: Option<Timestamp>, backed_up_at: Option<Timestamp>) {
        lock(&self.ages.0).insert(self.key.clone(), [last_snapshot, backed_up_at]);
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        lock(&self.ages.0).remove(&self.key);
    }
}
