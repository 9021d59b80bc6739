//! Creates the Brokers and keeps their specs up to date. None of this stops a broker.

use k8s_openapi::api::core::v1::PersistentVolumeClaimSpec;
use kube::ResourceExt;
use quorate_core::broker::{Broker, BrokerSpec, Phase, Revision, hash, names};
use quorate_core::metadata::{annotation, is_terminating};
use quorate_core::{Amount, ConditionType, Reason, Write, named, names::external_service, volumes};
use quorate_pods::DATA_VOLUME;
use quorate_redpanda::Properties;

use super::facts::template::{awaits_rollback, render};
use super::facts::{Facts, Member, problems, set_grant};
use super::step::{Activity, Step};
use crate::messages::{Blocker, Problem, SpecError, Work};

/// Changes to the Brokers that exist.
pub fn updates(facts: &Facts, properties: &Properties) -> Result<Vec<Step>, SpecError> {
    let mut steps = Vec::new();
    for member in &facts.members {
        let Some(broker) = member.broker.filter(|broker| !is_terminating(&broker.metadata)) else { continue };
        if member.phase() == Some(Phase::Decommissioned) {
            let is_cleaned_up = broker.status.as_ref().is_some_and(|status| status.pod_name.is_none());
            steps.extend(is_cleaned_up.then(|| Step::Broker(Write::delete(broker))));
            continue;
        }
        let wanted = facts.follows_spec(member).then(|| render(facts, member)).transpose()?;
        if let Some(error) = wanted.as_ref().and_then(|wanted| check_size(facts, member, wanted)) {
            return Err(error);
        }
        steps.extend(member.edit(|broker| {
            facts.set_ownership(&mut broker.metadata);
            facts.copy_deletion_policy(broker);
            broker.spec.admin = quorate_pods::admin(facts.spec);
            if let Some(wanted) = wanted.filter(|wanted| !awaits_rollback(facts, member, wanted)) {
                update_templates(&mut broker.spec, wanted);
                broker.spec.config_checksum =
                    bootstrap_checksum(facts, properties).or(broker.spec.config_checksum.take());
            }
            if facts.stored.disruption.as_ref().is_none_or(|slot| slot.broker != member.name) {
                set_grant(broker, None);
                let pending = facts
                    .config_status(member)
                    .filter(|status| status.restart && all_have(facts, status.config_version));
                if let Some(status) = pending.filter(|_| member.is_serving() && !member.is_outdated()) {
                    broker.spec.restart_config_version = Some(status.config_version);
                }
            }
        }));
    }
    Ok(steps)
}

/// The leader is the first to apply a config version. It would also be the first to restart, if the roll did not wait
/// to hear from the others.
fn all_have(facts: &Facts, version: i64) -> bool {
    let mut serving = facts.members.iter().filter(|member| member.is_serving());
    serving.all(|member| facts.config_status(member).is_none_or(|status| status.config_version >= version))
}

/// A Pod copies `.bootstrap.yaml` once, and a mistake in it keeps the cluster from forming. So until it has formed, a
/// correction must replace the Pods.
fn bootstrap_checksum(facts: &Facts, properties: &Properties) -> Option<String> {
    (!facts.is_formed && facts.effective.is_closed_by_default())
        .then(|| hash(facts.bootstrap(properties).into()))
}

/// An adopted Broker may have claim templates with other names. Those are kept.
fn update_templates(spec: &mut BrokerSpec, wanted: BrokerSpec) {
    spec.pod_template = wanted.pod_template;
    for claim in wanted.storage.volume_claim_templates {
        let mut templates = spec.storage.volume_claim_templates.iter_mut();
        if let Some(template) = templates.find(|template| template.metadata.name == claim.metadata.name) {
            template.spec = claim.spec;
        }
    }
}

/// Refuses a size that is lowered below the volume's. An increase that never took effect can be undone.
fn check_size(facts: &Facts, member: &Member, wanted: &BrokerSpec) -> Option<SpecError> {
    let request = |spec: &PersistentVolumeClaimSpec| {
        Some(Amount(spec.resources.as_ref()?.requests.as_ref()?.get("storage")?.clone()))
    };
    let size = |spec: &BrokerSpec| {
        let mut templates = spec.storage.volume_claim_templates.iter();
        request(&templates.find(|template| template.metadata.name == DATA_VOLUME)?.spec.parse().ok()?)
    };
    let claim = named(&facts.observed.objects.claims, &names::claim(DATA_VOLUME, &member.name))?;
    let (capacity, wanted, before) = (volumes::capacity(claim)?, size(wanted)?, size(&member.broker?.spec)?);
    let shrinks =
        [&before, &request(claim.spec.as_ref()?)?, &capacity].iter().all(|it| it.value() > wanted.value());
    shrinks.then(|| SpecError::Shrinks { claim: claim.name_any(), wanted: wanted.0.0, before: before.0.0 })
}

/// Creates the missing Brokers, and waits for new brokers to join.
pub fn growth(facts: &Facts, properties: &Properties) -> Result<Option<Activity>, SpecError> {
    // A new broker waits for its outside address, to spare it a restart.
    let awaits_address = |member: &&Member| {
        facts.spec.expose.is_some()
            && member.external.is_none()
            && member.broker.is_none()
            && member.claims.is_empty()
    };
    let missing = facts.members.iter().filter(|member| member.broker.is_none() && !awaits_address(member));
    let steps = missing.map(|member| create(facts, member, properties)).collect::<Result<Vec<_>, _>>()?;

    let was_deleted = |member: &&Member| match member.broker {
        Some(broker) if member.status().is_none() && member.recorded_id().is_none() => {
            annotation(&broker.metadata, names::NODE_ID).is_some()
        }
        Some(broker) => is_terminating(&broker.metadata) && !member.is_leaving(),
        None => remembered_id(facts, member).is_some(),
    };
    let is_new =
        |member: &&Member| member.is_wanted && !member.is_leaving() && member.recorded_id().is_none();
    let activity = if let Some(member) = facts.members.iter().find(awaits_address) {
        let reason = if facts.is_formed { Reason::ScalingUp } else { Reason::Bootstrapping };
        Activity::new(reason, Work::AwaitingAddress(&external_service(&member.name))).on(&member.name)
    } else if facts.awaits_first_leader() {
        Activity::new(Reason::Bootstrapping, Work::Bootstrapping(&facts.founders, problems(&facts.members)))
    } else if let Some(Member { name, .. }) = facts.members.iter().find(was_deleted) {
        Activity::new(Reason::RecreatingMember, Work::Recreating(name)).on(name)
    } else if let Some(member) = facts.members.iter().find(is_new) {
        let problem =
            member.problem.unwrap_or(Problem::Reported(member.message(ConditionType::BrokerRegistered)));
        let is_bootstrapping = facts.stored.step.as_ref().is_some_and(|step| step.is(Reason::Bootstrapping));
        let reason = if is_bootstrapping { Reason::Bootstrapping } else { Reason::ScalingUp };
        Activity::new(reason, Work::Joining(&member.name, problem)).on(&member.name)
    } else if steps.is_empty() {
        return Ok(None);
    } else {
        Activity::new(Reason::RecreatingMember, Work::RecreatingAny)
    };
    Ok(Some(activity.doing(steps)))
}

fn create(facts: &Facts, member: &Member, properties: &Properties) -> Result<Step, SpecError> {
    let mut broker = Broker::new(&member.name, render(facts, member)?);
    let in_pod = || Revision::read(&member.pod?.metadata)?.config_checksum;
    broker.spec.config_checksum = bootstrap_checksum(facts, properties).or_else(in_pod);
    broker.metadata.namespace = Some(facts.namespace.into());
    facts.set_ownership(&mut broker.metadata);
    facts.copy_deletion_policy(&mut broker);
    // With the ID, the broker controller reports a missing claim instead of creating an empty one.
    if let Some(id) = remembered_id(facts, member) {
        broker.annotations_mut().insert(names::NODE_ID.into(), id.to_string());
    }
    Ok(Step::Broker(Write::create(broker)))
}

/// The member's last node ID, unless that node is known to have left the cluster.
fn remembered_id(facts: &Facts, member: &Member) -> Option<i32> {
    let is_listed = |id: &i32| facts.nodes().iter().any(|node| node.node_id.0 == *id);
    member.last?.node_id.filter(|id| facts.source.is_none() || is_listed(id))
}

/// Set if the spec asks for racks, and a broker runs without one. With the default, nodes need no labels.
pub fn missing_rack(facts: &Facts) -> Option<Activity> {
    let label = facts.effective.rack_label.as_ref().filter(|_| facts.spec.rack_awareness.is_some())?;
    let member = facts
        .members
        .iter()
        .find(|it| it.is_serving() && it.listed.is_some_and(|node| node.rack.is_none()))?;
    Some(Activity::blocked(Reason::ConfigRejected, Blocker::NoRack(&member.name, label)))
}
