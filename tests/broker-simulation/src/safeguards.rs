//! Switches a safeguard off, to show that the checks can fail.
//!
//! The controllers have no hooks for this. The model gives them false information instead.

use k8s_openapi::{
    api::core::v1::{Pod, PodCondition},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use kube::ResourceExt;
use quorate_core::{
    broker::{Broker, Grant, names},
    broker_cluster::BrokerCluster,
};
use quorate_simulation_kit::{Server, timestamp};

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
    /// The brokers' releases are not known.
    Versions,
}

#[derive(Clone, Copy)]
pub enum Reader {
    ClusterController,
    BrokerController,
}

pub fn cascade(cluster: &mut ObjectMeta) {
    cluster.annotations.get_or_insert_default().insert(names::DELETION_POLICY.into(), "cascade".into());
}

/// The objects as a controller gets to see them.
pub fn falsified(server: &Server, reader: Reader, without: Option<Safeguard>, now: i64) -> Server {
    let mut server = server.clone();
    match (without, reader) {
        (Some(Safeguard::Grants), Reader::BrokerController) => server.falsify(|broker: &mut Broker| {
            let grant = Grant { checksum: broker.spec.checksum(), deadline: timestamp(now + 60) };
            broker.annotations_mut().insert(names::ROLL_GRANT.into(), grant.to_string());
        }),
        (Some(Safeguard::DeletionPolicy), _) => {
            server.falsify(|it: &mut BrokerCluster| cascade(&mut it.metadata))
        }
        (Some(Safeguard::Settling), Reader::ClusterController) => {
            server.falsify(|cluster: &mut BrokerCluster| {
                let reports = cluster.status.iter_mut().flat_map(|status| &mut status.brokers);
                reports
                    .filter(|report| report.serving)
                    .for_each(|report| report.since = Some(Time(timestamp(0))));
            })
        }
        // Unready Pods would reveal an outage too.
        (Some(Safeguard::AnswersExpire), Reader::ClusterController) => server.falsify(|pod: &mut Pod| {
            let ready = PodCondition { type_: "Ready".into(), status: "True".into(), ..Default::default() };
            pod.status.get_or_insert_default().conditions = Some(vec![ready]);
        }),
        _ => {}
    }
    server
}
