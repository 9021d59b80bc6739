//! Chooses the members to connect to, and the credentials.

use anyhow::{Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{ConditionType, EtcdCluster};
use quorate_etcd::targets::{self, Route, Target, Transport};

use crate::actions::checks::ensure_members;
use crate::conditions::condition;

#[derive(Debug)]
pub struct Access {
    /// In order of preference.
    pub targets: Vec<Target>,
    pub has_tls: bool,
    pub is_mutual: bool,
    pub signs_in: bool,
}

impl Access {
    pub fn new(cluster: &EtcdCluster, pods: &[Pod], wanted: &[String]) -> Result<Self> {
        let (name, status) = (cluster.name_any(), cluster.status.clone().unwrap_or_default());
        let serves = |member: &str| status.members.iter().any(|it| it.name == member && it.serving);
        let mut targets = targets::all(cluster, pods);
        ensure_members(&name, &Vec::from_iter(targets.iter().map(|it| it.member.as_str())), wanted)?;
        targets.retain(|it| wanted.is_empty() || wanted.contains(&it.member));
        ensure!(!targets.is_empty(), "no member of {name} is running");
        // Checking a password takes a quorum. Without one, only a certificate gets an answer.
        let is_lost = condition(cluster, ConditionType::Available).is_some_and(quorate_core::says_no_quorum);
        targets.sort_by_key(|it| {
            let follows = status.leader.as_ref() != Some(&it.member);
            (it.route == Route::None, is_lost && !it.is_mutual, follows, !serves(&it.member))
        });

        let has_tls = targets.iter().any(|it| it.transport != Transport::Plain);
        let is_mutual = targets.iter().any(|it| it.is_mutual);
        let mut signs_in = status.auth_enabled == Some(true) && !(is_lost && is_mutual);
        // A host that the controller has not just found serving may be another cluster. Dialling checks the rest.
        if signs_in && cluster.spec.is_external() && !has_tls {
            signs_in = targets.iter().any(|it| serves(&it.member));
            let unverified = targets.iter_mut().filter(|it| signs_in && !serves(&it.member));
            unverified.for_each(|it| it.route = Route::None);
        }
        Ok(Self { targets, has_tls, is_mutual, signs_in })
    }
}
