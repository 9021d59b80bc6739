//! A broker's requests and limits, and the cores and memory that Redpanda gets from them.

use quorate_core::broker_cluster::Pool;
use quorate_core::{Amount, Resources};

use super::context::{Edition, RenderContext};
use super::overlays::Overlays;

/// 90% of this memory is 2 GiB. A small CPU request still lets three brokers fit on a laptop.
const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "250m"), ("memory", "2276Mi")];
pub const MIB: f64 = 1_048_576.0;

pub struct Sizing {
    /// For the containers.
    pub resources: Resources,
    pub whole_cpus: f64,
    pub heap_mib: f64,
    /// Redpanda may pin its threads and busy-poll only on dedicated cores.
    pub has_dedicated_cores: bool,
}

impl Sizing {
    pub fn of(context: &RenderContext, pool: Option<&Pool>, overlays: &Overlays) -> Self {
        let mut resources =
            pool.and_then(|pool| pool.resources.as_ref()).unwrap_or(&context.spec().resources).clone();
        let (in_template, is_current) =
            (&overlays.container()["resources"], context.edition == Edition::Current);
        let value = |amount: Option<&Amount>| amount.and_then(Amount::value);
        let amount = |name| {
            let limit =
                serde_json::from_value(in_template["limits"][name].clone()).ok().filter(|_| is_current);
            value(limit.as_ref().or(resources.limits.get(name)).or(resources.requests.get(name)))
        };
        let whole_cpus = amount("cpu").map_or(1.0, |cpu| cpu.floor().max(1.0));
        // The rest is for what the process allocates outside Redpanda's own heap.
        let heap_mib = amount("memory").map_or(2048.0, |bytes| (bytes * 0.9 / MIB).floor());
        let limit = value(resources.limits.get("cpu"));
        let request = value(resources.requests.get("cpu")).or(limit);
        let has_dedicated_cores =
            limit.is_some_and(|limit| limit >= 1.0 && limit.fract() == 0.0 && request == Some(limit));

        for (name, default) in DEFAULT_REQUESTS.into_iter().filter(|_| is_current) {
            // A default request could be above a limit that the user set.
            let is_in_template = ["requests", "limits"].iter().any(|kind| !in_template[kind][name].is_null());
            if !is_in_template && !resources.limits.contains_key(name) {
                resources.requests.entry(name.into()).or_insert_with(|| Amount::new(default));
            }
        }
        Self { resources, whole_cpus, heap_mib, has_dedicated_cores }
    }
}
