//! How old each cluster's last good snapshot is, as of each scrape.

use std::sync::{Arc, Mutex};
use std::{collections::BTreeMap, fmt};

use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use prometheus_client::{collector::Collector, encoding::DescriptorEncoder, metrics::MetricType};
use quorate_core::EtcdCluster;
use quorate_runtime::{Watches, lock};

/// A namespace and a name. The UID keeps a cluster from removing the series of its successor.
type Key = (String, String, Option<String>);

#[derive(Clone, Debug, Default)]
pub struct Ages(Arc<Mutex<BTreeMap<Key, Timestamp>>>);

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
            created: cluster.creation_timestamp().map(|time| time.0).unwrap_or_default(),
        }
    }
}

impl Collector for Ages {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let help = "The age of a cluster's last good snapshot, or of the cluster if it has none";
        let mut family = encoder.encode_descriptor("snapshot_age_seconds", help, None, MetricType::Gauge)?;
        let now = Timestamp::now();
        for ((namespace, cluster, _), since) in lock(&self.0).iter() {
            let labels = [("namespace", namespace.as_str()), ("cluster", cluster.as_str())];
            family.encode_family(&labels)?.encode_gauge(&now.duration_since(*since).as_secs().max(0))?;
        }
        Ok(())
    }
}

/// One cluster's series, which is removed on drop.
pub struct Series {
    ages: Ages,
    key: Key,
    created: Timestamp,
}

impl Series {
    pub fn show(&self, has_schedule: bool, last_good: Option<Timestamp>) {
        let mut ages = lock(&self.ages.0);
        if has_schedule {
            ages.insert(self.key.clone(), last_good.unwrap_or(self.created));
        } else {
            ages.remove(&self.key);
        }
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.show(false, None);
    }
}
