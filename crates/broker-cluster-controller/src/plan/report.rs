//! The status to publish. Everything measured is computed afresh, whatever the plan was.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quorate_core::{
    ConditionType, Reason, StepTimer, Truth, Verdict,
    broker::{Phase, names},
    broker_cluster::{BrokerClusterStatus, BrokerReport},
    find_condition,
    metadata::is_paused,
    names::PAUSED,
};
use quorate_runtime::Notice;

use super::{
    Activity,
    health::{self, Health},
    seat::Seat,
    view::View,
};

pub fn report(
    view: &View,
    activity: Option<&Activity>,
    is_acting: bool,
) -> (BrokerClusterStatus, Vec<Notice>) {
    let (meta, now) = (&view.world.cluster.metadata, view.world.now);
    let mut status = view.stored.clone();
    status.observed_generation = meta.generation;
    measure(view, &mut status);

    let is_paused = is_paused(meta);
    status.step =
        activity.filter(|activity| !activity.blocked && !is_paused).map(|activity| timer(view, activity));
    let deadline = i64::from(view.spec.progress_deadline_seconds);
    let is_overdue =
        status.step.as_ref().is_some_and(|step| now.duration_since(step.since.0).as_secs() > deadline);

    let work = work(view, activity, is_acting, is_overdue);
    let progressing = match is_paused {
        true => Verdict::new(Truth::False, Reason::Paused, format!("{PAUSED} is set, so nothing is changed")),
        false => work.clone(),
    };
    let health = health::assess(view, activity, &work);
    let ready = ready(view, &health, &work);
    let notices = notices(view, &status, &health, &progressing);

    let ours = [
        (ConditionType::Available, health.available),
        (ConditionType::Progressing, progressing),
        (ConditionType::Degraded, health.degraded),
        (ConditionType::Ready, ready),
    ]
    .map(|(type_, verdict)| verdict.stamp(type_, &view.stored.conditions, meta.generation, now));
    // Other controllers may keep conditions of their own here.
    status.conditions.retain(|condition| ours.iter().all(|ours| ours.type_ != condition.type_));
    status.conditions.splice(0..0, ours);
    (status, notices)
}

fn measure(view: &View, status: &mut BrokerClusterStatus) {
    let pools = view.spec.pools.iter().map(|pool| pool.replicas);
    status.wanted_brokers = pools.chain([view.spec.replicas]).map(u16::from).sum();
    status.ready_brokers =
        view.seats.iter().filter(|seat| seat.complaint().is_none()).count().try_into().unwrap_or(u16::MAX);
    status.selector = Some(names::selector_string(view.name));
    status.leader = view.seats.iter().find(|seat| view.is_leader(seat)).map(|seat| seat.name.clone());
    status.brokers = view.seats.iter().map(broker).collect();
    let numbers =
        |version: &&String| version.split('.').map(|part| part.parse().ok()).collect::<Vec<Option<u32>>>();
    let lowest = status.brokers.iter().filter_map(|broker| broker.version.as_ref()).min_by_key(numbers);
    status.version = lowest.cloned().or(status.version.take());

    if view.witness.is_some() {
        status.cluster_uuid = view.uuid.map(Into::into);
    }
    // Until a Broker is made with them, they are only what the spec of the moment suggests.
    if view.seats.iter().any(|seat| seat.broker.is_some()) {
        status.founders.clone_from(&view.founders);
    }
    status.cluster_domain = Some(view.found_domain().into());
}

fn broker(seat: &Seat) -> BrokerReport {
    let mut report = BrokerReport::default();
    report.name.clone_from(&seat.name);
    // The next broker in this seat must not be taken for one that has left.
    report.node_id = seat.id().filter(|_| seat.phase() != Some(Phase::Decommissioned)).map(|id| id.0);
    report.serving = seat.is_serving();
    (report.since, report.process) = (Some(Time(seat.since())), seat.process());
    let version = seat.member.and_then(|member| member.version.as_ref()?.split(' ').next());
    report.version = version.map(|version| version.trim_start_matches('v').into());
    report.message = seat.complaint().map(Into::into);
    report
}

/// Each step gets the whole deadline, and gets it again when the spec changes.
fn timer(view: &View, activity: &Activity) -> StepTimer {
    let (reason, member) = (activity.reason.to_string(), activity.broker.clone());
    let same_spec = view.stored.observed_generation == view.world.cluster.metadata.generation;
    let running =
        view.stored.step.clone().filter(|step| same_spec && step.reason == reason && step.member == member);
    running.unwrap_or(StepTimer { reason, member, since: Time(view.world.now) })
}

/// `Progressing`, were the cluster not paused.
fn work(view: &View, activity: Option<&Activity>, is_acting: bool, is_overdue: bool) -> Verdict {
    let Some(activity) = activity else {
        return Verdict::new(Truth::False, Reason::Reconciled, "There is nothing to change");
    };
    let summary = activity.message.trim_end_matches(['.', ' ']);
    let message = match view.world.failure.filter(|_| is_acting) {
        Some((reason @ (Reason::NameConflict | Reason::ConfigRejected), cause)) => {
            return Verdict::new(Truth::False, reason, cause);
        }
        Some((_, cause)) => format!("{summary}. The last attempt failed: {cause}"),
        None => summary.into(),
    };
    if activity.blocked {
        Verdict::new(Truth::False, activity.reason, message)
    } else if is_overdue {
        let reason = if view.stored.cluster_uuid.is_some() {
            Reason::DeadlineExceeded
        } else {
            Reason::BootstrapFailed
        };
        let seconds = view.spec.progress_deadline_seconds;
        Verdict::new(
            Truth::False,
            reason,
            format!("{} has taken over {seconds} s. {message}", activity.reason),
        )
    } else {
        Verdict::new(Truth::True, activity.reason, message)
    }
}

fn ready(view: &View, health: &Health, work: &Verdict) -> Verdict {
    let no = |verdict: &Verdict| Verdict { truth: Truth::False, ..verdict.clone() };
    if health.available.truth != Truth::True {
        return no(&health.available);
    }
    if work.reason != Reason::Reconciled {
        return no(work);
    }
    if health.degraded.truth != Truth::False {
        return no(&health.degraded);
    }
    for seat in &view.seats {
        // Whoever waited for Ready connects next, and the client Service routes only to ready Pods.
        if !seat.looks_alive() {
            let message = format!("Waiting for the Pod of {} to be ready", seat.name);
            return Verdict::new(Truth::False, Reason::PodPending, message);
        }
        if !seat.holds(ConditionType::Stable) {
            let message = format!("Broker {} is not stable: {}", seat.name, seat.word(ConditionType::Stable));
            return Verdict::new(Truth::False, Reason::MembersUnhealthy, message);
        }
    }
    health.available.clone()
}

/// An Event for each change of health, each step begun, and each end of progress.
fn notices(view: &View, status: &BrokerClusterStatus, health: &Health, progressing: &Verdict) -> Vec<Notice> {
    let is_new = |type_, verdict: &Verdict| {
        find_condition(&view.stored.conditions, type_)
            .is_none_or(|last| last.reason != verdict.reason.to_string())
    };
    let broker = |status: &BrokerClusterStatus| status.step.as_ref().and_then(|step| step.member.clone());
    let notice = |verdict: &Verdict, warning| Notice {
        warning,
        reason: verdict.reason,
        note: verdict.message.clone(),
    };
    let mut notices = Vec::new();
    if is_new(ConditionType::Degraded, &health.degraded) {
        // A broker that is down because its turn has come is no cause for alarm.
        let is_expected = health.available.truth == Truth::True && progressing.truth == Truth::True;
        notices.push(notice(&health.degraded, health.degraded.truth != Truth::False && !is_expected));
    }
    let has_moved = is_new(ConditionType::Progressing, progressing) || broker(status) != broker(view.stored);
    if has_moved && !matches!(progressing.reason, Reason::Reconciled | Reason::Updating) {
        let is_stuck = progressing.truth == Truth::False
            && !matches!(progressing.reason, Reason::Paused | Reason::Terminating);
        notices.push(notice(progressing, is_stuck));
    }
    notices.dedup_by_key(|notice| notice.reason);
    notices
}
