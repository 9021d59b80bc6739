//! Switching a safeguard off, to show that the checks can fail.
//!
//! The planners have no hooks for this. The simulated drivers misinform them instead.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use kube::ResourceExt;
use quorate_broker_cluster_controller::world::Answer;
use quorate_broker_controller::world::Objects;
use quorate_core::{
    broker::{Broker, Grant, names},
    broker_cluster::BrokerCluster,
};

use crate::{model::timestamp, schedule::Sim};

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Safeguard {
    /// Every Broker seems to have a grant.
    Grants,
    /// A broker in maintenance is taken to be drained.
    Drain,
    /// Every replica is taken to be in sync.
    Recovery,
    /// A broker that has just started is taken to have served for long, so late health data is believed.
    Settling,
    /// Containers keep the founders as their seeds.
    Seeds,
    /// A stranded volume is not set to `Retain`.
    Retain,
    /// The controllers go by the deletion policy as it was before its last change.
    DeletionPolicy,
    /// The last good answer from a broker stands for ever.
    AnswersExpire,
}

pub fn cascade(cluster: &mut ObjectMeta) {
    cluster.annotations.get_or_insert_default().insert(names::DELETION_POLICY.into(), "cascade".into());
}

impl Sim {
    /// What the planner is given, if not the truth.
    pub fn forge_broker(&self, broker: &Broker) -> Option<Broker> {
        let mut forged = (self.without == Some(Safeguard::Grants)).then(|| broker.clone())?;
        let grant = Grant { checksum: broker.spec.checksum(), deadline: timestamp(self.now + 60) };
        forged.annotations_mut().insert(names::ROLL_GRANT.into(), grant.to_string());
        Some(forged)
    }

    pub fn forge_objects(&self, objects: &Objects) -> Option<Objects> {
        let mut forged = (self.without == Some(Safeguard::DeletionPolicy)).then(|| objects.clone())?;
        forged.cluster.iter_mut().for_each(cascade);
        Some(forged)
    }

    pub fn forge_cluster(&self, cluster: &BrokerCluster) -> Option<BrokerCluster> {
        if self.without == Some(Safeguard::DeletionPolicy) {
            let mut forged = cluster.clone();
            cascade(&mut forged.metadata);
            return Some(forged);
        }
        let mut forged = (self.without == Some(Safeguard::Settling)).then(|| cluster.clone())?;
        let reports = forged.status.iter_mut().flat_map(|status| &mut status.brokers);
        reports.filter(|report| report.serving).for_each(|report| report.since = Some(Time(timestamp(0))));
        Some(forged)
    }

    pub fn forge_answer(&self, answer: &mut Answer) {
        if self.without == Some(Safeguard::Recovery) {
            answer.restart = answer.restart.take().map(|_| Default::default());
            if let Some(health) = &mut answer.health {
                (health.under_replicated_count, health.under_replicated_partitions) = (0, Vec::new());
            }
        }
    }
}
