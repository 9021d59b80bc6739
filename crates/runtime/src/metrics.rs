use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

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
    pub fn new() -> (Self, Registry) {
        let metrics = Self {
            leader: Gauge::default(),
            objects: Gauge::default(),
            passes: Counter::default(),
            status_writes: Family::default(),
            actions: Family::default(),
            action_seconds: Histogram::new(exponential_buckets(0.005, 4.0, 7)),
            watch_errors: Counter::default(),
        };
        let mut registry = Registry::with_prefix("quorate");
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
        let (metrics, mut registry) = (Self::new().0, Registry::with_prefix("quorate"));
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
