//! The failures and the totals of a run.

use std::{collections::BTreeMap, fmt};

use super::{Register, events::ClusterEvents};
use crate::history::{Time, seconds};
use crate::schedule::Source;

#[derive(Debug, Default)]
pub struct Verdict {
    pub failures: Vec<String>,
    pub faults: BTreeMap<String, usize>,
    pub skipped: usize,
    pub writes: usize,
    pub lost_in_recoveries: usize,
    pub watched: usize,
    /// For the linearizability checker.
    pub registers: Vec<Register>,
    /// How many there were, and in how many the controllers were killed at each stage.
    pub recoveries: BTreeMap<Source, (usize, BTreeMap<String, usize>)>,
    pub outages: usize,
    /// The outages that began while `Available` was `True`, and lasted past the limit outside any exemption.
    pub tested_outages: usize,
    pub longest_stale_status: Time,
    pub exempt: Time,
    pub restarts: usize,
    pub removals: usize,
}

impl Verdict {
    pub fn fail(&mut self, cluster_events: &ClusterEvents, why: impl fmt::Display) {
        self.failures.push(format!("{}: {why}", cluster_events.cluster));
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kinds: Vec<_> = self.faults.iter().map(|(kind, count)| format!("{kind} {count}")).collect();
        let total: usize = self.faults.values().sum();
        writeln!(f, "Faults and edits: {total}, and {} skipped ({})", self.skipped, kinds.join(", "))?;
        writeln!(
            f,
            "New keys: {}, of which recoveries lost {}, as they said they might",
            self.writes, self.lost_in_recoveries
        )?;
        let requests: usize = self.registers.iter().map(|register| register.operations.len()).sum();
        writeln!(f, "Requests checked for linearizability: {requests}. Watch events: {}", self.watched)?;
        for (source, (count, stages)) in &self.recoveries {
            writeln!(f, "Recoveries from {source:?}: {count}, with the controllers killed in {stages:?}")?;
        }
        writeln!(f, "Outages: {}, of which {} tested the status", self.outages, self.tested_outages)?;
        writeln!(f, "Longest Available=True during an outage: {}", seconds(self.longest_stale_status))?;
        writeln!(f, "Exempt from the status check: {}", seconds(self.exempt))?;
        writeln!(f, "Disruptions by Quorate: {} restarts, {} removals", self.restarts, self.removals)?;
        self.failures.iter().try_for_each(|failure| writeln!(f, "FAILED: {failure}"))
    }
}
