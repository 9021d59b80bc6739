//! Everything that is observed about an etcd cluster before it is migrated.

use std::collections::BTreeMap;

use derive_more::Display;
use k8s_openapi::{
    api::{core::v1::Pod, networking::v1::NetworkPolicy},
    jiff::Timestamp,
};
use kube::ResourceExt;
use quorate_etcd::{Peer, Status};
use serde_json::Value;

use super::{container::EtcdContainer, flags::Flags, values::ValueSources};
use crate::{
    facts::{
        operator::Operator,
        workload::{Objects, Workload},
    },
    model::Ref,
};

#[derive(Clone)]
pub struct Observed {
    pub name: String,
    pub namespace: String,
    pub owner: Owner,
    /// The old operator's resource.
    pub resource: Option<Value>,
    pub sources: ValueSources,
    /// The cert-manager Certificates that issue those Secrets.
    pub certificates: Vec<Value>,
    pub policies: Vec<NetworkPolicy>,
    /// The namespace's other Pods.
    pub other_pods: Vec<Pod>,
    /// The namespace's objects of the kinds that Quorate creates. `None` if Quorate's CRDs are not installed.
    pub existing: Option<Vec<Ref>>,
    /// By Pod.
    pub probes: BTreeMap<String, Result<Probe, ProbeError>>,
    pub now: Timestamp,
}

impl Observed {
    pub fn objects(&self) -> &Objects {
        match &self.owner {
            Owner::StatefulSet(workload) => &workload.objects,
            Owner::Cozystack(cozystack) => &cozystack.objects,
        }
    }

    pub fn probe(&self, pod: &Pod) -> Option<&Probe> {
        self.probes.get(&pod.name_any())?.as_ref().ok()
    }

    pub fn etcd_container<'a>(&'a self, pod: &'a Pod) -> Option<(EtcdContainer<'a>, Flags)> {
        let etcd = EtcdContainer::new(pod, &self.sources)?;
        let flags = Flags::read(&etcd, self.probe(pod).and_then(|probe| probe.command_line.as_deref()));
        Some((etcd, flags))
    }

    /// A Secret that the old operator's resource names at a JSON pointer.
    pub fn named_secret(&self, pointer: &str) -> Option<&str> {
        self.resource.as_ref()?.pointer(pointer)?.as_str()
    }
}

/// What owns the Pods.
#[derive(Clone)]
pub enum Owner {
    StatefulSet(Box<Workload>),
    Cozystack(Box<Cozystack>),
}

/// A cluster of cozystack's `v1alpha2` operator. Each member is a bare Pod, owned by a cozystack `EtcdMember`.
#[derive(Clone, Default)]
pub struct Cozystack {
    pub cluster: Value,
    pub members: Vec<Value>,
    pub objects: Objects,
    pub operator: Operator,
}

/// What one member reported.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    pub status: Status,
    pub members: Vec<Peer>,
    pub has_auth: bool,
    /// The arguments of the running process.
    pub command_line: Option<Vec<String>>,
}

#[derive(Clone, Debug, Display, PartialEq)]
pub enum ProbeError {
    /// Authentication is on, and the tool could not sign in as root.
    AuthFailed(String),
    Other(String),
}

impl std::error::Error for ProbeError {}

impl Probe {
    pub fn lists_learner(&self) -> bool {
        self.members.iter().any(|peer| peer.learner)
    }
}
