use std::{collections::BTreeMap, fmt};

use prometheus_client::encoding::text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

/// Not `cluster`, which many Prometheus servers reserve.
pub const CLUSTER_LABEL: &str = "kubernetes_cluster";

/// Counters by a label whose values are fixed in the code.
type ByResult = Family<[(&'static str, &'static str); 1], Counter>;

#[derive(Clone)]
pub struct Metrics {
    pub leader: Gauge,
    pub objects: Gauge,
    pub passes: Counter,
    pub status_writes: ByResult,
    pub actions: ByResult,
    pub action_seconds: Histogram,
    pub watch_errors: Counter,
}

impl Metrics {
    /// Every series of a remote cluster gets its name as a label.
    pub fn new(remote: Option<&str>) -> (Self, Registry) {
        let metrics = Self {
            leader: Gauge::default(),
            objects: Gauge::default(),
            passes: Counter::default(),
            status_writes: Family::default(),
            actions: Family::default(),
            action_seconds: Histogram::new(exponential_buckets(0.005, 4.0, 7)),
            watch_errors: Counter::default(),
        };
        let label = remote.map(|name| (CLUSTER_LABEL.into(), name.to_owned().into()));
        let mut registry = Registry::with_prefix_and_labels("quorate", label.into_iter());
        registry.register("leader", "Whether this replica holds the Lease", metrics.leader.clone());
        registry.register("objects", "Objects that this replica reconciles", metrics.objects.clone());
        registry.register("passes", "Times that an object's status was computed", metrics.passes.clone());
        registry.register("status_writes", "Status writes, by result", metrics.status_writes.clone());
        registry.register("actions", "Attempts to change something, by result", metrics.actions.clone());
        registry.register("action_seconds", "How long those attempts took", metrics.action_seconds.clone());
        metrics.register_watch_errors(&mut registry);
        (metrics, registry)
    }

    /// For a process that reconciles nothing, and must not look like a controller with no leader.
    pub fn of_server() -> (Self, Registry) {
        let (metrics, mut registry) = (Self::new(None).0, Registry::with_prefix("quorate"));
        metrics.register_watch_errors(&mut registry);
        (metrics, registry)
    }

    fn register_watch_errors(&self, registry: &mut Registry) {
        registry.register("watch_errors", "Failed lists and watches", self.watch_errors.clone());
    }
}

pub fn count(family: &ByResult, result: &'static str) {
    family.get_or_create(&[("result", result)]).inc();
}

/// Encodes several registries as one. OpenMetrics wants each family described once, with all its series together.
pub fn encode<'a>(registries: impl IntoIterator<Item = &'a Registry>) -> Result<String, fmt::Error> {
    let mut families = BTreeMap::<String, String>::new();
    for registry in registries {
        let mut text = "\n".to_owned();
        text::encode_registry(&mut text, registry)?;
        for family in text.split("\n# HELP ").skip(1) {
            let (mut lines, name) = (family.lines(), family.split(' ').next().unwrap_or_default());
            let is_new = !families.contains_key(name);
            let merged = families.entry(name.into()).or_default();
            merged.extend(lines.next().filter(|_| is_new).map(|help| format!("# HELP {help}\n")));
            merged
                .extend(lines.filter(|line| is_new || !line.starts_with('#')).flat_map(|line| [line, "\n"]));
        }
    }
    Ok(families.into_values().collect::<String>() + "# EOF\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_series_of_all_clusters_share_one_family() {
        let ((_, local), (metrics, remote)) = (Metrics::new(None), Metrics::new(Some("edge")));
        metrics.leader.set(1);
        let text = encode([&local, &remote]).unwrap();
        let family = "# HELP quorate_leader Whether this replica holds the Lease.\n# TYPE quorate_leader gauge\n\
                      quorate_leader 0\nquorate_leader{kubernetes_cluster=\"edge\"} 1\n#";
        assert!(text.contains(family) && text.ends_with("\n# EOF\n"), "{text}");
        assert_eq!(text.matches("# TYPE quorate_leader ").count(), 1);
    }
}
