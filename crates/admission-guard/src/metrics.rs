use prometheus_client::{
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

#[derive(Clone)]
pub struct Metrics {
    /// Every label's values are fixed in the code.
    pub reviews: Family<[(&'static str, String); 3], Counter>,
    pub review_seconds: Histogram,
    pub reservations: Counter,
    pub certificate_expiry: Gauge,
}

impl Metrics {
    pub fn new(registry: &mut Registry) -> Self {
        let metrics = Self {
            reviews: Family::default(),
            review_seconds: Histogram::new(exponential_buckets(0.000_25, 4.0, 8)),
            reservations: Counter::default(),
            certificate_expiry: Gauge::default(),
        };
        let registry = registry.sub_registry_with_prefix("guard");
        registry.register("reviews", "Reviews, by rule, verdict and cause", metrics.reviews.clone());
        registry.register("review_seconds", "How long they took", metrics.review_seconds.clone());
        registry.register("reservations", "Slots that this replica reserved", metrics.reservations.clone());
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "When the serving certificate expires",
            metrics.certificate_expiry.clone(),
        );
        metrics
    }
}
