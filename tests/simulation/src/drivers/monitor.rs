//! The cluster controller's background probes.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::api::core::v1::Pod;
use quorate_cluster_controller::world::{Contact, Freshness, Probe, Survey};
use quorate_core::metadata::is_terminating;

use crate::{check::WINDOW, model::api::uid};

#[derive(Clone, Default)]
pub struct Monitor {
    /// What has been heard of each Pod that is followed. A read stands for [`WINDOW`] seconds.
    pub recent: Survey,
    last_reads: BTreeMap<String, i64>,
    warming_until: i64,
    /// Counts changes of `recent`.
    pub changes: u64,
}

impl Monitor {
    pub fn new(is_formed: bool, now: i64) -> Self {
        let mut monitor = Self { warming_until: now + WINDOW, ..Self::default() };
        if is_formed {
            monitor.recent.freshness = Freshness::Warming;
        }
        monitor
    }

    /// Returns whether there is a new Pod to probe.
    pub fn follow(&mut self, pods: &[Arc<Pod>]) -> bool {
        let has_address = |pod: &&Arc<Pod>| {
            !is_terminating(&pod.metadata)
                && pod.status.as_ref().is_some_and(|status| status.pod_ip.is_some())
        };
        let wanted = || pods.iter().filter(has_address).map(|pod| uid(&**pod));
        let probes = &mut self.recent.probes;
        probes.retain(|known, _| wanted().any(|uid| uid == known));
        let known = probes.len();
        for uid in wanted() {
            if !probes.contains_key(uid) {
                probes.insert(uid.into(), Probe::default());
            }
        }
        probes.len() > known
    }

    pub fn warm(&mut self, now: i64) {
        let is_warm =
            now >= self.warming_until || self.recent.probes.values().all(|probe| probe.served_lately);
        if self.recent.freshness == Freshness::Warming && is_warm {
            (self.recent.freshness, self.changes) = (Freshness::Recent, self.changes + 1);
        }
    }

    pub fn poll(&mut self, now: i64, ask: impl Fn(&str) -> Probe) {
        for (uid, shown) in &mut self.recent.probes {
            let mut probe = ask(uid);
            if matches!(probe.contact, Contact::Reads(_)) {
                probe.served_lately = true;
                self.last_reads.insert(uid.clone(), now);
            } else if shown.served_lately && self.last_reads.get(uid).is_some_and(|at| now < at + WINDOW) {
                continue;
            }
            if *shown != probe {
                (*shown, self.changes) = (probe, self.changes + 1);
            }
        }
        self.warm(now);
    }

    pub fn fresh(&mut self, now: i64, ask: impl Fn(&str) -> Probe) -> Survey {
        self.poll(now, &ask);
        let answer = |(uid, shown): (&String, &Probe)| {
            (uid.clone(), Probe { served_lately: shown.served_lately, ..ask(uid) })
        };
        Survey {
            probes: self.recent.probes.iter().map(answer).collect(),
            freshness: Freshness::Fresh,
            ..Survey::default()
        }
    }
}
