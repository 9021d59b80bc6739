//! The metric that says when each certificate in use expires.

use std::{collections::BTreeMap, sync::Mutex};

use k8s_openapi::jiff::Timestamp;
use prometheus_client::metrics::{family::Family, gauge::Gauge};
use quorate_runtime::{Watches, lock};

type Labels = [(&'static str, String); 3];

#[derive(Clone)]
pub struct Expiries(Family<Labels, Gauge>);

impl Expiries {
    pub fn register(watches: &mut Watches) -> Self {
        let family = Family::default();
        let help = "When a certificate that is in use expires";
        watches.registry().register("certificate_expiry_timestamp_seconds", help, family.clone());
        Self(family)
    }

    pub fn of(&self, namespace: String, cluster: String) -> Series {
        Series { family: self.0.clone(), namespace, cluster, shown: Mutex::default() }
    }
}

/// One cluster's series, which go when this does.
pub struct Series {
    family: Family<Labels, Gauge>,
    namespace: String,
    cluster: String,
    shown: Mutex<BTreeMap<&'static str, Timestamp>>,
}

impl Series {
    pub fn show(&self, expiries: &BTreeMap<&'static str, Timestamp>) {
        let labels = |certificate: &str| {
            [("namespace", &*self.namespace), ("cluster", &self.cluster), ("certificate", certificate)]
                .map(|(name, value)| (name, value.to_owned()))
        };
        let mut shown = lock(&self.shown);
        if *shown != *expiries {
            shown.keys().for_each(|certificate| _ = self.family.remove(&labels(certificate)));
            for (certificate, time) in expiries {
                self.family.get_or_create(&labels(certificate)).set(time.as_second());
            }
            shown.clone_from(expiries);
        }
    }
}

impl Drop for Series {
    fn drop(&mut self) {
        self.show(&BTreeMap::new());
    }
}
