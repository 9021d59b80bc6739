//! Checks the promises by sampling the API server and the brokers themselves.

use std::{collections::BTreeSet, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use k8s_openapi::api::core::v1::PersistentVolumeClaim;
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use quorate_core::broker::{Broker, Grant, names};
use quorate_core::broker_cluster::{BrokerCluster, BrokerClusterStatus};
use quorate_core::{ConditionType, Truth, metadata::is_terminating, truth_of};
use quorate_redpanda::{self as redpanda, Membership};
use quorate_tests::Namespace;
use tokio::time::{Instant, sleep, timeout};

/// How long status may lag: a probe's deadline, the 5 s in which an election is ignored, and a round of probes.
pub const DETECTION: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Checker {
    pub samples: u32,
    pub saw_outage: bool,
    /// Since when status has said `Available` while no broker names a leader.
    wrong_since: Option<Instant>,
}

impl Checker {
    /// Returns only with a broken promise.
    pub async fn watch(&mut self, ns: &Namespace, is_exempt: impl Fn() -> bool) -> String {
        loop {
            self.wrong_since.take_if(|_| is_exempt());
            // A sample that cannot be taken proves nothing.
            if let Ok(Some(violation)) = self.sample(ns).await {
                return violation;
            }
            sleep(Duration::from_millis(500)).await;
        }
    }

    async fn sample(&mut self, ns: &Namespace) -> Result<Option<String>> {
        let brokers = ns.api::<Broker>().list(&Default::default()).await?.items;
        let has_grant = |broker: &&Broker| {
            Grant::read(&broker.metadata)
                .and_then(Result::ok)
                .is_some_and(|it| it.permits(&broker.spec.checksum(), Timestamp::now()))
        };
        let granted: Vec<_> = brokers.iter().filter(has_grant).map(|broker| broker.name_any()).collect();
        if granted.len() > 1 {
            return Ok(Some(format!("{granted:?} all have a roll grant")));
        }

        // Claims are read before members, so a claim that is going must be of a node that had already left.
        let claims = ns.api::<PersistentVolumeClaim>().list(&Default::default()).await?.items;
        let answers = join_all(brokers.iter().map(|broker| members(ns, broker.name_any()))).await;
        let lists: Vec<_> = answers.into_iter().flatten().collect();
        for claim in claims.iter().filter(|claim| is_terminating(&claim.metadata)) {
            let id = claim.annotations().get(names::NODE_ID).and_then(|id| id.parse().ok());
            let has_it = |list: &Vec<redpanda::Broker>| list.iter().any(|member| Some(member.node_id) == id);
            if !lists.is_empty() && lists.iter().all(has_it) {
                return Ok(Some(format!("{} is being deleted with the data of a member", claim.name_any())));
            }
        }

        let status = ns.api::<BrokerCluster>().get("rp").await?.status.unwrap_or_default();
        let is_available = truth_of(&status.conditions, ConditionType::Available) == Truth::True;
        (self.samples, self.saw_outage) = (self.samples + 1, self.saw_outage || !is_available);
        self.wrong_since =
            (is_available && lists.is_empty()).then(|| self.wrong_since.unwrap_or_else(Instant::now));
        let is_late = self.wrong_since.is_some_and(|since| since.elapsed() > DETECTION);
        Ok(is_late.then(|| format!("status has said Available for {DETECTION:?} with no controller leader")))
    }
}

/// The member list of a broker that has a leader.
async fn members(ns: &Namespace, pod: String) -> Option<Vec<redpanda::Broker>> {
    let read = async {
        let admin = ns.admin(&pod).await.ok()?;
        admin.leader().await.ok()??;
        admin.brokers().await.ok()
    };
    timeout(Duration::from_secs(2), read).await.ok()?
}

/// `Ready` must mean that Redpanda has the brokers that the spec asks for, and no others.
pub async fn matches_spec(ns: &Namespace, status: &BrokerClusterStatus) -> Result<()> {
    let members =
        members(ns, "rp-0".into()).await.context("the cluster is Ready, and rp-0 lists no members")?;
    let is_plain = |it: &redpanda::Broker| {
        it.is_live() && !it.in_maintenance() && it.membership_status == Membership::Active
    };
    let ids: BTreeSet<_> = members.iter().filter(|it| is_plain(it)).map(|it| Some(it.node_id.0)).collect();
    let is_whole = members.len() == usize::from(status.wanted_brokers)
        && ids == status.brokers.iter().map(|it| it.node_id).collect();
    ensure!(
        is_whole,
        "the cluster is Ready with {} brokers, but Redpanda lists {members:?}",
        status.wanted_brokers
    );
    Ok(())
}
