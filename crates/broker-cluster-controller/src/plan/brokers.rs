//! Making the Brokers, and keeping them as the spec says. None of this stops a broker.

use kube::ResourceExt;
use quorate_core::{
    ConditionType, Reason, Write,
    broker::{Broker, BrokerSpec, Phase, names},
    metadata::{annotation, is_terminating},
};

use super::{
    Activity, Step, claims, config, deletion,
    seat::{Seat, set_grant},
    view::View,
};

/// Changes to the Brokers that exist, or what is wrong with the spec.
pub fn updates(view: &View) -> Result<Vec<Step>, String> {
    let mut steps = Vec::new();
    for seat in &view.seats {
        let Some(broker) = seat.broker.filter(|broker| !is_terminating(&broker.metadata)) else { continue };
        if seat.phase() == Some(Phase::Decommissioned) {
            let is_cleaned_up = broker.status.as_ref().is_some_and(|status| status.pod_name.is_none());
            steps.extend(is_cleaned_up.then(|| Step::Broker(Write::delete(broker))));
            continue;
        }
        let wanted = view.keeps(seat).then(|| view.site().broker(seat.pool, seat.index)).transpose()?;
        if let Some(wanted) = &wanted {
            claims::check_size(view, seat, wanted)?;
        }
        steps.extend(seat.edit(|broker| {
            stamp(view, broker);
            broker.spec.admin = crate::render::admin(view.spec);
            if let Some(wanted) = wanted {
                follow(&mut broker.spec, wanted);
            }
            if !view.holds_slot(seat) {
                set_grant(broker, None);
                if let Some(version) = config::restart_version(view, seat).filter(|_| !seat.is_outdated()) {
                    broker.spec.restart_config_version = Some(version);
                }
            }
        }));
    }
    Ok(steps)
}

/// An adopted Broker may have claims of other names, which stay.
fn follow(spec: &mut BrokerSpec, wanted: BrokerSpec) {
    spec.pod_template = wanted.pod_template;
    for claim in wanted.storage.volume_claim_templates {
        let mut templates = spec.storage.volume_claim_templates.iter_mut();
        if let Some(template) = templates.find(|template| template.metadata.name == claim.metadata.name) {
            template.spec = claim.spec;
        }
    }
}

fn stamp(view: &View, broker: &mut Broker) {
    view.stamp(&mut broker.metadata);
    deletion::copy_policy(view, broker);
}

/// Creates the missing Brokers, and waits for new brokers to join.
pub fn growth(view: &View) -> Result<Option<Activity>, String> {
    let missing = view.seats.iter().filter(|seat| seat.broker.is_none());
    let steps = missing.map(|seat| create(view, seat)).collect::<Result<Vec<_>, _>>()?;

    let is_deleted = |seat: &&Seat| match seat.broker {
        Some(broker) if seat.status().is_none() && seat.recorded_id().is_none() => {
            annotation(&broker.metadata, names::NODE_ID).is_some()
        }
        Some(broker) => is_terminating(&broker.metadata) && !seat.is_leaving(),
        None => remembered_id(view, seat).is_some(),
    };
    let is_new = |seat: &&Seat| seat.is_wanted && !seat.is_leaving() && seat.recorded_id().is_none();
    let activity = if view.stored.cluster_uuid.is_none() && view.witness.is_none() {
        let founders = view.founders.join(", ");
        let message =
            format!("Waiting for {founders} to start. {}", super::health::troubles(view.seats.iter()));
        let unused = claims::unused(view).unwrap_or_default();
        Activity::new(Reason::Bootstrapping, format!("{message} {unused}"))
    } else if let Some(seat) = view.seats.iter().find(is_deleted) {
        Activity::new(Reason::RecreatingMember, format!("Making Broker {} again", seat.name)).on(&seat.name)
    } else if let Some(seat) = view.seats.iter().find(is_new) {
        let why = seat.trouble.as_deref().unwrap_or(seat.word(ConditionType::BrokerRegistered));
        let bootstrapping = Reason::Bootstrapping.to_string();
        let was_founding = view.stored.step.as_ref().is_some_and(|step| step.reason == bootstrapping);
        let reason = if was_founding { Reason::Bootstrapping } else { Reason::ScalingUp };
        Activity::new(reason, format!("Waiting for {} to join: {why}", seat.name)).on(&seat.name)
    } else if steps.is_empty() {
        return Ok(None);
    } else {
        Activity::new(Reason::RecreatingMember, "Making a deleted Broker again")
    };
    Ok(Some(activity.doing(steps)))
}

fn create(view: &View, seat: &Seat) -> Result<Step, String> {
    let mut broker = Broker::new(&seat.name, view.site().broker(seat.pool, seat.index)?);
    broker.metadata.namespace = Some(view.namespace.into());
    stamp(view, &mut broker);
    // With it, a claim that has gone too is reported rather than made again empty.
    if let Some(id) = remembered_id(view, seat) {
        broker.annotations_mut().insert(names::NODE_ID.into(), id.to_string());
    }
    Ok(Step::Broker(Write::create(broker)))
}

/// The node that was in this seat, unless it is known to have left the cluster.
fn remembered_id(view: &View, seat: &Seat) -> Option<i32> {
    let is_listed = |id: &i32| view.members().iter().any(|member| member.node_id.0 == *id);
    seat.last?.node_id.filter(|id| view.witness.is_none() || is_listed(id))
}
