//! A cluster that has no ID yet: it is founded, or resumed from data that outlived an earlier object.

use kube::ResourceExt;
use quorate_core::{
    Intent, Join, Reason, Write,
    metadata::{cluster_owner, is_terminating},
    names, quorum,
};

use super::{
    Activity, Step, defaults, existing, health, infrastructure, membership, restore, seat::Seat, upkeep,
    view::View,
};

pub fn next(view: &View) -> Option<Activity> {
    let mut activity = match &view.stored.cluster_token {
        None => match begin(view)? {
            waiting if waiting.steps.is_empty() => return Some(waiting),
            activity => activity,
        },
        Some(_) if view.stored.founders.is_empty() => resume(view),
        Some(_) if view.stored.restored_from.is_some() => restore::next(view)?,
        Some(_) => found(view)?,
    };
    // A Pod that starts before its certificate or Service exists waits out a backoff, or a cached DNS denial.
    if let Some(shared) = infrastructure::next(view) {
        // Pods that already run need their members even so, because hibernating is their way out.
        let is_stuck = shared.blocked && !view.world.objects.pods.is_empty();
        activity.steps.retain(|step| !matches!(step, Step::Member(Write::Create(_))) || is_stuck);
        if view.world.security.is_unfit && view.world.security.problem.is_some() {
            return Some(shared.doing(activity.steps));
        }
        activity.steps.extend(shared.steps);
    }
    Some(activity)
}

pub fn await_cleanup(view: &View) -> Option<Activity> {
    let uid = view.world.cluster.uid();
    let is_doomed = |meta: &&_| {
        !is_terminating(meta) && cluster_owner(meta).is_some_and(|o| Some(&o.uid) != uid.as_ref())
    };
    let name = view.metas().find(is_doomed)?.name.as_ref()?;
    let message = format!("Waiting for {name}, of an earlier cluster of this name, to be deleted");
    Some(Activity::new(Reason::WaitingForCleanup, message))
}

/// Settles whose data the cluster starts on.
fn begin(view: &View) -> Option<Activity> {
    if let Some(waiting) = await_cleanup(view) {
        return Some(waiting);
    }
    match existing::data(view) {
        Err(doubt) => Some(Activity::blocked(
            Reason::ExistingDataFound,
            format!(
                "{doubt}. Annotate each claim that should not be used with quorate.io/retired=true, which keeps \
                 its data, or delete it, or give the cluster another name"
            ),
        )),
        Ok(Some(identity)) => {
            Some(Activity::new(Reason::Resuming, "Found the data of an earlier cluster of this name").doing(
                view.record(|status| {
                    status.cluster_token = Some(identity.cluster_token);
                    status.incarnation = Some(identity.incarnation);
                    status.defaults = Some(defaults::initial(view));
                }),
            ))
        }
        Ok(None) if view.spec.replicas == 0 => {
            let steps = upkeep::steps(view);
            (!steps.is_empty())
                .then(|| Activity::new(Reason::Hibernating, "Stopping any earlier founders").doing(steps))
        }
        Ok(None) => {
            if let Err(refusal) = &view.target {
                return Some(Activity::refused(refusal));
            }
            Some(Activity::new(Reason::Bootstrapping, "Choosing the founders").doing(choose_founders(view)))
        }
    }
}

pub fn choose_founders(view: &View) -> Option<Step> {
    let latest =
        view.records().map(|record| record.identity.incarnation).chain(view.stored.incarnation).max();
    let incarnation = latest.unwrap_or(0).saturating_add(1);
    let source = view.spec.restore_source();
    let count = if source.is_some() { 1 } else { view.spec.replicas };
    let serials = view.next_serial()..view.next_serial().saturating_add(count.into());
    view.record(|status| {
        status.cluster_token =
            Some(format!("{}-{incarnation}", view.world.cluster.uid().unwrap_or_default()));
        status.incarnation = Some(incarnation);
        status.next_serial = Some(serials.end);
        status.restored_from = source.map(|source| source.uri());
        status.founders = serials.map(|serial| names::member(view.name, serial)).collect();
        status.defaults = Some(defaults::for_founders(view));
    })
}

fn resume(view: &View) -> Activity {
    let Some(id) = view.cluster_id() else {
        let forget = view.record(|status| (status.cluster_token, status.defaults) = (None, None));
        return Activity::new(Reason::Resuming, "The data that was found is gone").doing(forget);
    };
    let claims: Vec<_> = view.seats.iter().map(|seat| seat.record.layout.claim_name.as_str()).collect();
    let resuming = Activity::new(
        Reason::Resuming,
        format!("Starting cluster {id} on its data in {}", claims.join(", ")),
    );
    let missing: Vec<_> = view.seats.iter().filter(|seat| seat.member.is_none()).collect();
    if !missing.is_empty() {
        return match &view.target {
            Ok(_) => resuming.doing(missing.into_iter().filter_map(|seat| membership::recreate(view, seat))),
            Err(refusal) => Activity::refused(refusal),
        };
    }
    // The ID comes after the members, or the cluster would pass through `AllMembersLost`.
    if view.seats.iter().all(|seat| seat.provisioned().is_none()) {
        return Activity {
            message: format!("{}. {}", resuming.message, health::troubles(view.seats.iter())),
            ..resuming
        };
    }
    resuming.doing(formed(view))
}

pub fn formed(view: &View) -> Option<Step> {
    view.record(|status| {
        status.cluster_id = view.cluster_id();
        status.version = view.version().or(view.template().map(|template| template.version));
        status.founders.clear();
    })
}

fn found(view: &View) -> Option<Activity> {
    let founders = &view.stored.founders;
    let serving = view.seats.iter().filter(|seat| seat.is_serving()).count();
    let waiting = health::troubles(view.seats.iter().filter(|seat| !seat.is_serving()));
    let activity = Activity::new(
        Reason::Bootstrapping,
        format!("{serving} of {} founders serve. {waiting}", founders.len()),
    );
    // Only this step can give a founder its first start, so it does not end while one is missing.
    let missing: Vec<_> = founders
        .iter()
        .filter(|name| view.seat_named(name).is_none_or(|seat| seat.member.is_none()))
        .collect();
    let has_begun = view.cluster_id().is_some()
        || view.seats.iter().any(|seat| seat.status().is_some() || seat.looks_alive());
    // Once the cluster has formed, the API server would refuse the way back.
    if let Some(seat) =
        view.seats.iter().find(|seat| has_begun && view.has_other_peer_trust(&seat.record.layout))
    {
        let message = format!(
            "The founders have started {}; set spec.tls.peer back",
            existing::peer_trust(&seat.record.layout)
        );
        return Some(Activity::blocked(Reason::BootstrapFailed, message));
    }
    if has_begun && view.spec.restore_source().is_some() {
        let message = "The founders had started with no data before spec.bootstrap.restore was set. Remove it, and \
                       restore with an EtcdRecovery";
        return Some(Activity::blocked(Reason::BootstrapFailed, message));
    }
    // A quorum of sealed founders leaves too few unsealed ones to found the cluster a second time.
    if view.seats.iter().filter(|seat| seat.is_sealed()).count() >= quorum(founders.len())
        && view.cluster_id().is_some()
        && missing.is_empty()
    {
        return Some(activity.doing(formed(view)));
    }
    if view.spec.replicas == 0 {
        // A Pod is stopped through its member.
        let unattended = view.seats.iter().filter(|seat| seat.member.is_none() && seat.live_pod().is_some());
        let mut steps = upkeep::steps(view);
        steps.extend(unattended.filter_map(|seat| create_founder(view, seat.name())));
        return (!steps.is_empty())
            .then(|| Activity::new(Reason::Hibernating, "Stopping the founders").doing(steps));
    }
    if let Some(refusal) = view.target.as_ref().err().filter(|_| !has_begun) {
        return Some(Activity::refused(refusal));
    }
    if !has_begun
        && (founders.len() != usize::from(view.spec.replicas)
            || view.spec.restore_source().is_some()
            || view.seats.iter().any(|seat| is_misfit(view, seat)))
    {
        return Some(activity.once_confirmed(view, choose_founders(view)));
    }

    let mut steps: Vec<_> = missing.into_iter().filter_map(|name| create_founder(view, name)).collect();
    steps.extend(upkeep::steps(view));
    if !steps.is_empty() {
        return Some(activity.doing(steps));
    }
    // Nobody has been told that the cluster is available, so a corrected spec reaches all founders at once.
    let outdated = view.seats.iter().filter(|seat| seat.is_down() && view.is_outdated(seat));
    let corrections: Vec<_> = outdated.filter_map(|seat| membership::correct(view, seat)).collect();
    Some(if corrections.is_empty() { activity } else { activity.once_confirmed(view, corrections) })
}

/// The spec has changed in a way that a founder's claim, or what etcd may have written to it, cannot follow.
pub fn is_misfit(view: &View, seat: &Seat) -> bool {
    let minor = view.template().map(|template| template.version.minor);
    seat.member.is_some_and(|member| {
        member.spec.storage != view.spec.storage
            || view.has_other_peer_trust(&member.spec.layout)
            || Some(member.spec.template.version.minor) != minor
    })
}

fn create_founder(view: &View, name: &str) -> Option<Step> {
    let record = view.seat_named(name).map_or_else(|| view.new_record(name), |seat| seat.record.clone());
    let mut member = view.new_member(&record, view.template()?);
    let entry = |name: &String| format!("{name}={}", view.new_record(name).layout.peer_url);
    let initial_cluster = view.stored.founders.iter().map(entry).collect::<Vec<_>>().join(",");
    member.spec.join =
        record.identity.member_id.is_none().then_some(Join { initial_cluster, founding: true });
    member.spec.intent = Intent::Run;
    member.spec.voter = true;
    Some(Step::Member(Write::create(member)))
}
