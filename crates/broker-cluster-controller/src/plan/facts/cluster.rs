//! Everything that is known about the cluster as a whole.

use std::sync::{Arc, LazyLock};

use itertools::Itertools;
use k8s_openapi::api::core::v1::Secret;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use kube::{Resource, ResourceExt};
use quorate_core::broker::{Broker, names};
use quorate_core::broker_cluster::{BrokerClusterSpec, BrokerClusterStatus, Disruption, Effective};
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::{named, pods, quorum};
use quorate_lifecycle::Window;
use quorate_pki::Security;
use quorate_pods::{FOUNDERS, RenderContext};
use quorate_redpanda::{self as redpanda, ConfigStatus, Health, Location, Settings};

use super::exposure;
use super::member::{self, Member};
use crate::messages::{Blocker, Uuids};
use crate::observations::{Answer, Observations, has_data};
use crate::plan::step::Step;

static NO_STATUS: LazyLock<BrokerClusterStatus> = LazyLock::new(BrokerClusterStatus::default);

pub struct Facts<'a> {
    pub observed: &'a Observations<'a>,
    pub name: &'a str,
    pub namespace: &'a str,
    /// With its defaults.
    pub spec: &'a BrokerClusterSpec,
    pub effective: &'a Effective,
    pub stored: &'a BrokerClusterStatus,
    /// Sorted by pool and index.
    pub members: Vec<Member<'a>>,
    /// A Broker of an earlier cluster with this name.
    pub leftover: Option<&'a str>,
    /// The stored UUID, or else the one that every answering broker reports.
    pub uuid: Option<&'a str>,
    pub is_formed: bool,
    pub founders: Vec<String>,
    /// The answer that the member list and health are taken from, and its Pod's UID. `None` without a leader.
    pub source: Option<(&'a str, &'a Answer)>,
    pub window: Window,
    pub security: Security,
}

impl<'a> Facts<'a> {
    pub fn new(observed: &'a Observations<'a>, effective: &'a Effective) -> Self {
        let Observations { cluster, objects, .. } = observed;
        let (meta, stored) = (&cluster.metadata, cluster.status.as_ref().unwrap_or(&NO_STATUS));
        let is_leftover = |broker: &&Arc<Broker>| {
            cluster_owner(&broker.metadata).is_some_and(|owner| Some(&owner.uid) != meta.uid.as_ref())
        };
        let leftover = objects.brokers.iter().find(is_leftover).and_then(|it| it.metadata.name.as_deref());
        let mut members = if leftover.is_some() { Vec::new() } else { member::members(observed, stored) };

        let reported = members.iter().filter_map(|it| it.answer()?.cluster_uuid.as_deref()).collect_vec();
        let uuid = stored.cluster_uuid.as_deref().or(reported.iter().copied().all_equal_value().ok());
        let source = source(&members, uuid);
        let list = source.and_then(|(_, answer)| answer.members.as_deref()).unwrap_or_default();
        let is_cut_off = observed.is_forwarded
            && source.is_none()
            && !members.iter().filter_map(Member::answer).any(shows_no_quorum);
        for member in &mut members {
            let pod = member.pod.filter(|pod| !is_terminating(&pod.metadata));
            member.is_cut_off = is_cut_off && pod.is_some_and(pods::was_reported_ready);
            member.listed = list.iter().find(|node| Some(node.node_id) == member.id());
            member.problem = member.diagnose(uuid, source.is_some());
            member.external =
                effective.spec.expose.as_ref().and_then(|it| exposure::advertised(it, objects, member));
        }
        // An unwanted member with no Broker matters only while Redpanda may still list it.
        let may_be_listed = |it: &Member| {
            it.listed.is_some()
                || (source.is_none() && (it.pod.is_some() || it.claims.iter().any(|claim| has_data(claim))))
        };
        members.retain(|it| it.is_wanted || it.broker.is_some() || may_be_listed(it));
        let lacks_probes =
            members.iter().filter_map(Member::release).any(|release| !release.has_restart_probes());
        members.iter_mut().for_each(|member| member.lacks_restart_probes = lacks_probes);

        let has_run =
            |it: &Member| it.recorded_id().is_some() || it.claims.iter().any(|claim| has_data(claim));
        let is_formed = uuid.is_some() || !reported.is_empty() || members.iter().any(has_run);
        let founders = is_formed.then(|| past_founders(stored, &members)).flatten().unwrap_or_else(|| {
            members.iter().filter(|it| it.is_wanted).take(FOUNDERS).map(|it| it.name.clone()).collect()
        });
        let [name, namespace] = [&meta.name, &meta.namespace].map(|it| it.as_deref().unwrap_or_default());
        let windows = effective.spec.maintenance.as_ref().map_or(&[][..], |it| &it.windows);
        Self {
            observed,
            name,
            namespace,
            spec: &effective.spec,
            effective,
            window: Window::at(observed.now, windows, meta),
            security: Security::default(),
            stored,
            members,
            leftover,
            uuid,
            is_formed,
            founders,
            source,
        }
    }

    /// This cluster object has never seen a leader.
    pub fn awaits_first_leader(&self) -> bool {
        self.stored.cluster_uuid.is_none() && self.source.is_none()
    }

    pub fn detected_domain(&self) -> &'a str {
        self.stored.cluster_domain.as_deref().unwrap_or(self.observed.domain)
    }

    pub fn superuser(&self) -> Option<&'a str> {
        Some(&self.observed.probes.superuser.as_ref()?.name)
    }

    pub fn render_context(&self) -> RenderContext<'_> {
        let service = named(&self.observed.objects.services, self.name);
        let family = service.and_then(|service| service.spec.as_ref()?.ip_families.as_ref()?.first());
        let domain = self.spec.cluster_domain.as_deref().unwrap_or(self.detected_domain());
        RenderContext {
            is_ipv6: family.is_some_and(|family| family == "IPv6"),
            founders: &self.founders,
            peer_ca: self.security.pod_tls.peer_ca.as_deref(),
            client_ca: self.security.pod_tls.client_ca.as_deref(),
            ..RenderContext::new(self.name, self.namespace, self.effective, domain)
        }
    }

    pub fn managed_secrets(&self) -> Vec<Arc<Secret>> {
        let all = self.observed.objects.secrets.iter();
        all.filter(|secret| names::is_managed_secret(self.name, &secret.name_any())).cloned().collect()
    }

    /// `.bootstrap.yaml`.
    pub fn bootstrap(&self, properties: &redpanda::Properties) -> String {
        quorate_pods::bootstrap(self.spec, properties, self.superuser(), self.founders.len(), self.is_formed)
    }

    pub fn others(&self, member: &Member) -> impl Iterator<Item = &Member<'a>> {
        self.members.iter().filter(|other| other.name != member.name)
    }

    /// Redpanda's member list.
    pub fn nodes(&self) -> &'a [redpanda::Broker] {
        self.source.and_then(|(_, answer)| answer.members.as_deref()).unwrap_or_default()
    }

    /// Whether a broker gets spec changes. An unwanted one still does while it is down and there is no leader:
    /// decommissioning it needs a leader, and electing one may need this broker.
    pub fn follows_spec(&self, member: &Member) -> bool {
        let has_pool = member.pool.is_none_or(|name| self.spec.pools.iter().any(|pool| pool.name == name));
        member.is_wanted || (self.is_formed && self.source.is_none() && member.is_down() && has_pool)
    }

    /// The nodes that belong to no member. A member whose ID is not known yet is matched by its address.
    pub fn unknown_nodes(&self) -> impl Iterator<Item = &'a redpanda::Broker> {
        let context = self.render_context();
        let matches = move |node: &redpanda::Broker, member: &Member| match member.id() {
            Some(id) => id == node.node_id,
            None => Location { host: &context.host(&member.name), ips: &[] }.has(&node.internal_rpc_address),
        };
        self.nodes().iter().filter(move |node| !self.members.iter().any(|member| matches(node, member)))
    }

    pub fn health(&self) -> Option<&'a Health> {
        self.source?.1.health.as_ref()
    }

    pub fn settings(&self) -> Option<&'a Settings> {
        self.source?.1.settings.as_ref()
    }

    /// How full a broker's volume is, as a percentage of what Redpanda lets writes use.
    pub fn disk_used(&self, node: &redpanda::Broker) -> Option<u8> {
        let (disk, reserved) = (node.disk_space.first()?, self.settings()?.storage_min_free_bytes);
        let (used, usable) = (disk.total.saturating_sub(disk.free), disk.total.saturating_sub(reserved));
        if used >= usable { Some(100) } else { used.saturating_mul(100).checked_div(usable)?.try_into().ok() }
    }

    pub fn config_status(&self, member: &Member) -> Option<&'a ConfigStatus> {
        self.source?.1.config.as_ref()?.iter().find(|status| Some(status.node_id) == member.id())
    }

    pub fn is_leader(&self, member: &Member) -> bool {
        self.source.is_some_and(|(_, answer)| answer.leader == member.id())
    }

    /// Set if a broker belongs to another Redpanda cluster.
    pub fn uuid_mismatch(&self) -> Option<Blocker<'_>> {
        let reported =
            self.members.iter().filter_map(|it| Some((&*it.name, it.answer()?.cluster_uuid.as_deref()?)));
        let others = Uuids(reported.filter(|(_, uuid)| Some(*uuid) != self.uuid).collect());
        (!others.0.is_empty()).then_some(match self.uuid {
            Some(uuid) => Blocker::UuidChanged { uuid, others, namespace: self.namespace, name: self.name },
            None => Blocker::MixedUuids(others),
        })
    }

    /// Set if some claims hold a broker's data, and no member would use them.
    pub fn unused_claims(&self) -> Option<Blocker<'a>> {
        let used = || self.members.iter().flat_map(|member| &member.claims);
        let with_data = self.observed.objects.claims.iter().filter(|claim| has_data(claim));
        let unused = with_data.filter(|claim| used().all(|it| it.metadata.name != claim.metadata.name));
        let names = unused.filter_map(|claim| claim.metadata.name.as_deref()).sorted().collect_vec();
        (!names.is_empty()).then_some(Blocker::UnusedClaims(names))
    }

    /// Set if so many claims are gone that no leader can ever be elected.
    pub fn lost_claims(&self) -> Option<Blocker<'_>> {
        let joined = || self.members.iter().filter(|member| member.recorded_id().is_some());
        let lost: Vec<_> = joined().filter(|it| it.is_down() && it.lacks_claim).map(|it| &*it.name).collect();
        let (all, is_any_lost) = (joined().count(), !lost.is_empty());
        (self.source.is_none() && is_any_lost && all - lost.len() < quorum(all))
            .then_some(Blocker::ClaimsLost(lost))
    }

    pub fn save_slot(&self, slot: Option<Disruption>) -> Step {
        let mut status = Box::new(self.stored.clone());
        status.disruption = slot;
        Step::SaveStatus(status)
    }

    /// Sets the cluster's labels and owner reference on an object. Other labels and owners are kept.
    pub fn set_ownership(&self, meta: &mut ObjectMeta) {
        let labels = meta.labels.get_or_insert_default();
        labels.extend(names::selector(self.name));
        // On an adopted Service this names the Helm release, and ServiceMonitors select by it.
        labels.entry("app.kubernetes.io/instance".into()).or_insert_with(|| self.name.into());
        labels.insert("app.kubernetes.io/managed-by".into(), "quorate".into());
        if !self.owns(meta) {
            let owners = meta.owner_references.get_or_insert_default();
            owners.retain(|owner| !names::is_cluster(owner));
            owners.extend(self.observed.cluster.controller_owner_ref(&()));
        }
    }

    pub fn owns(&self, meta: &ObjectMeta) -> bool {
        cluster_owner(meta)
            .is_some_and(|owner| Some(&owner.uid) == self.observed.cluster.metadata.uid.as_ref())
    }

    pub fn copy_deletion_policy(&self, broker: &mut Broker) {
        let policy = annotation(&self.observed.cluster.metadata, names::DELETION_POLICY).unwrap_or("retain");
        broker.annotations_mut().insert(names::DELETION_POLICY.into(), policy.into());
    }
}

fn cluster_owner(meta: &ObjectMeta) -> Option<&OwnerReference> {
    meta.owner_references.iter().flatten().find(|owner| names::is_cluster(owner))
}

/// The founders are part of every Pod template, so a cluster that has lost its status must find the same ones.
fn past_founders(stored: &BrokerClusterStatus, members: &[Member]) -> Option<Vec<String>> {
    if !stored.founders.is_empty() {
        return Some(stored.founders.clone());
    }
    let templates = members.iter().filter_map(|it| Some(&it.broker?.spec.pod_template.metadata.annotations));
    let pods = members.iter().filter_map(|it| it.pod?.metadata.annotations.as_ref());
    templates.chain(pods).find_map(quorate_pods::founders)
}

/// Prefers the leader's own answer. A broker may name a leader for a while after the quorum is lost, so the
/// quorum is checked too.
fn source<'a>(members: &[Member<'a>], uuid: Option<&str>) -> Option<(&'a str, &'a Answer)> {
    let is_up = |node: &&redpanda::Broker| {
        node.is_live() && !members.iter().any(|it| it.id() == Some(node.node_id) && it.is_down())
    };
    let answers = members.iter().filter_map(|it| Some((it.pod?.metadata.uid.as_deref()?, it.answer()?)));
    let with_quorum = answers.filter(|(_, answer)| {
        let nodes = answer.members.as_deref().unwrap_or_default();
        uuid.is_some()
            && answer.cluster_uuid.as_deref() == uuid
            && answer.leader.is_some()
            && nodes.iter().filter(is_up).count() >= quorum(nodes.len())
    });
    with_quorum.min_by_key(|(_, answer)| answer.leader != answer.node_id)
}

fn shows_no_quorum(answer: &Answer) -> bool {
    let is_minority =
        |nodes: &[redpanda::Broker]| nodes.iter().filter(|node| node.is_live()).count() < quorum(nodes.len());
    answer.leader.is_none() || answer.members.as_deref().is_some_and(is_minority)
}
