//! The status to publish. Everything measured is computed afresh, whatever the plan was.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use quorate_core::{
    ConditionType, EtcdClusterStatus, MemberReport, Reason, StepTimer, Truth, Verdict, budget,
    find_condition, metadata::is_paused, names,
};
use quorate_etcd::Read;
use quorate_runtime::Notice;

use super::{
    Activity,
    health::{self, Health},
    placement,
    seat::Seat,
    secured, space,
    view::View,
    volume,
};
use crate::world::Contact;

const SILENCE_SECONDS: i64 = 15;

pub fn report(view: &View, activity: Option<&Activity>, is_acting: bool) -> (EtcdClusterStatus, Vec<Notice>) {
    let cluster = view.world.cluster;
    let mut status = view.stored.clone();
    status.observed_generation = cluster.metadata.generation;
    status.selector = Some(names::selector_string(view.name));
    measure(view, &mut status);

    let is_paused = is_paused(&cluster.metadata);
    status.step =
        activity.filter(|activity| !activity.blocked && !is_paused).map(|activity| timer(view, activity));
    let deadline = deadline(view);
    let is_overdue = status.step.as_ref().is_some_and(|step| view.seconds_since(step.since.0) > deadline);

    let work = work(view, activity, is_acting, is_overdue);
    let mut progressing = match is_paused {
        true => Verdict::new(
            Truth::False,
            Reason::Paused,
            format!("{} is set, so nothing is changed", names::PAUSED),
        ),
        false => work.clone(),
    };
    let health = health::assess(view, activity, &progressing, is_overdue);
    let ready = ready(view, &health, &work);
    if progressing.reason == Reason::Reconciled && health.degraded.truth != Truth::False {
        progressing = idle_in_trouble(&health);
    }
    let secured = secured::verdict(view, status.auth_enabled);
    let space = space::verdict(view, status.database, status.volume, &health.available);
    let notices = notices(view, &status, &health, &progressing, &secured, &space);

    let stamp = |(type_, verdict): (_, Verdict)| {
        verdict.stamp(type_, &view.stored.conditions, cluster.metadata.generation, view.world.now)
    };
    let ours = [
        (ConditionType::Available, health.available),
        (ConditionType::Progressing, progressing),
        (ConditionType::Degraded, health.degraded),
        (ConditionType::Ready, ready),
        (ConditionType::Secured, secured),
        (ConditionType::SpaceAvailable, space),
        (ConditionType::FaultTolerant, placement::verdict(view, &status.members)),
    ]
    .map(stamp);
    // Other controllers may keep conditions of their own here.
    status.conditions.retain(|condition| ours.iter().all(|ours| ours.type_ != condition.type_));
    status.conditions.splice(0..0, ours);
    (status, notices)
}

/// A step may copy the whole database. This goes by the reported size, which traffic does not change.
fn deadline(view: &View) -> i64 {
    let copying = budget::time_to_copy(view.stored.database.map_or(0, |it| it.size_bytes));
    i64::from(view.spec.progress_deadline_seconds).saturating_add_unsigned(copying.as_secs())
}

/// `Progressing`, when something is wrong that Quorate has no step for.
fn idle_in_trouble(health: &Health) -> Verdict {
    let (reason, condition) = match health.available.truth {
        Truth::True => (Reason::Reconciled, ConditionType::Degraded),
        Truth::False | Truth::Unknown => (health.available.reason, ConditionType::Available),
    };
    Verdict::new(
        Truth::False,
        reason,
        format!("Quorate has no step to take now. {condition} says what is wrong"),
    )
}

fn measure(view: &View, status: &mut EtcdClusterStatus) {
    if view.has_lost_all_members() {
        (status.ready_members, status.leader, status.members) = (0, None, Vec::new());
        (status.database, status.volume) = (None, None);
        return;
    }
    status.ready_members =
        view.seats.iter().filter(|seat| seat.is_serving()).count().try_into().unwrap_or(u8::MAX);
    status.leader = view.leader().map(|seat| seat.name().into());
    status.members = view.seats.iter().map(|seat| member(view, seat)).collect();
    (status.database, status.volume) = (space::database(view), volume::fullest(view));
    if status.cluster_id.is_some() {
        status.version = view.version();
    }
    let auth = |seat: &Seat| match seat.contact() {
        Contact::Reads(read) => Some(read == Read::Denied),
        _ => None,
    };
    status.auth_enabled = view.seats.iter().filter_map(auth).max().or(status.auth_enabled);
}

fn member(view: &View, seat: &Seat) -> MemberReport {
    let mut report = MemberReport::default();
    report.name = seat.name().into();
    report.id = seat.id();
    report.voter = seat.is_voter();
    report.serving = seat.is_serving();
    report.version = seat.status().and_then(|status| status.version);
    report.behind = seat.is_behind() == Some(true);
    (report.node, report.zone) =
        placement::locate(view, seat).map_or((None, None), |(node, zone)| (Some(node), zone));
    let unchecked = volume::unmonitored(view, seat).map(|why| format!(". {why}")).unwrap_or_default();
    report.message = (!report.serving).then(|| seat.trouble() + &unchecked);
    report
}

/// Each step gets the whole deadline, and gets it again when the spec changes.
fn timer(view: &View, activity: &Activity) -> StepTimer {
    let fresh = StepTimer {
        reason: activity.reason.to_string(),
        member: activity.member.clone(),
        since: Time(view.world.now),
    };
    let same_spec = view.stored.observed_generation == view.world.cluster.metadata.generation;
    let running = view
        .stored
        .step
        .as_ref()
        .filter(|step| same_spec && (&step.reason, &step.member) == (&fresh.reason, &fresh.member));
    running.cloned().unwrap_or(fresh)
}

/// `Progressing`, were the cluster not paused.
fn work(view: &View, activity: Option<&Activity>, is_acting: bool, is_overdue: bool) -> Verdict {
    let Some(activity) = activity else {
        return Verdict::new(Truth::False, Reason::Reconciled, "There is nothing to change");
    };
    let failure = view.world.failure.filter(|_| is_acting);
    let conflicted = view.seats.iter().find(|seat| seat.is_reported(Reason::NameConflict)).map(Seat::trouble);
    let conflict =
        failure.filter(|(reason, _)| *reason == Reason::NameConflict).map(|(_, message)| message.into());
    let summary = activity.message.trim_end_matches(['.', ' ']);
    let message = failure
        .map_or_else(|| summary.into(), |(_, cause)| format!("{summary}. The last attempt failed: {cause}"));
    let message = message + ask_for_member_controller(view, is_overdue);
    if activity.blocked {
        Verdict::new(Truth::False, activity.reason, message)
    } else if let Some(conflict) = conflict.or(conflicted) {
        Verdict::new(Truth::False, Reason::NameConflict, conflict)
    } else if is_overdue {
        let reason =
            if view.stored.cluster_id.is_some() { Reason::DeadlineExceeded } else { Reason::BootstrapFailed };
        let seconds = deadline(view);
        Verdict::new(
            Truth::False,
            reason,
            format!("{} has taken over {seconds} s. {message}", activity.reason),
        )
    } else {
        Verdict::new(Truth::True, activity.reason, message)
    }
}

/// The member controller takes a moment over each change, so its silence counts only once it has lasted.
fn ask_for_member_controller(view: &View, is_overdue: bool) -> &'static str {
    let is_ignored = |seat: &Seat| {
        let Some(member) = seat.member.filter(|_| seat.provisioned().is_none()) else { return false };
        let created = member.metadata.creation_timestamp.as_ref().filter(|_| member.status.is_none());
        is_overdue || created.is_some_and(|time| view.seconds_since(time.0) >= SILENCE_SECONDS)
    };
    if view.seats.iter().any(is_ignored) { ". Is the member controller running?" } else { "" }
}

fn ready(view: &View, health: &Health, work: &Verdict) -> Verdict {
    let no = |verdict: &Verdict| Verdict { truth: Truth::False, ..verdict.clone() };
    if health.available.truth != Truth::True {
        return no(&health.available);
    }
    if let Some(problem) = &view.world.security.problem {
        return no(problem);
    }
    if work.reason != Reason::Reconciled {
        return no(work);
    }
    if health.degraded.truth != Truth::False {
        return no(&health.degraded);
    }
    for seat in &view.seats {
        let versions = seat
            .status()
            .and_then(|status| status.version)
            .zip(view.template().map(|template| template.version));
        if let Some((running, wanted)) = versions.filter(|(running, wanted)| running != wanted) {
            let message =
                format!("The image of {} runs etcd {running}, but spec.version is {wanted}", seat.name());
            return Verdict::new(Truth::False, Reason::VersionMismatch, message);
        }
        // Whoever waited for Ready connects next, and the client Service routes only to ready Pods.
        if !seat.looks_alive() && seat.host.is_none() {
            return Verdict::new(
                Truth::False,
                Reason::PodPending,
                format!("Waiting for the Pod of {} to be ready", seat.name()),
            );
        }
    }
    health.available.clone()
}

/// An Event for each change of health, each step begun, and each end of progress.
fn notices(
    view: &View,
    status: &EtcdClusterStatus,
    health: &Health,
    progressing: &Verdict,
    secured: &Verdict,
    space: &Verdict,
) -> Vec<Notice> {
    let is_new = |type_, verdict: &Verdict| {
        find_condition(&view.stored.conditions, type_)
            .is_none_or(|last| last.reason != verdict.reason.to_string())
    };
    let member = |status: &EtcdClusterStatus| status.step.as_ref().and_then(|step| step.member.clone());
    let notice = |verdict: &Verdict, warning| Notice {
        warning,
        reason: verdict.reason,
        note: verdict.message.clone(),
    };
    let mut notices = Vec::new();
    if is_new(ConditionType::Degraded, &health.degraded) {
        // A member that is down because its turn has come is no cause for alarm.
        let is_expected = health.available.truth == Truth::True && progressing.truth == Truth::True;
        notices.push(notice(&health.degraded, health.degraded.truth != Truth::False && !is_expected));
    }
    let has_moved = is_new(ConditionType::Progressing, progressing) || member(status) != member(&view.stored);
    if has_moved && !matches!(progressing.reason, Reason::Reconciled | Reason::Updating) {
        let is_stuck = progressing.truth == Truth::False
            && !matches!(progressing.reason, Reason::Paused | Reason::Terminating);
        notices.push(notice(progressing, is_stuck));
    }
    let is_warning = (secured.truth == Truth::False && secured.reason != Reason::Plaintext)
        || matches!(secured.reason, Reason::CertificateExpiring | Reason::SecretMissing);
    if is_warning && is_new(ConditionType::Secured, secured) {
        notices.push(notice(secured, true));
    }
    let is_short =
        [Reason::QuotaNearlyFull, Reason::VolumeNearlyFull, Reason::DiskFull].contains(&space.reason);
    if is_short && space.truth == Truth::False && is_new(ConditionType::SpaceAvailable, space) {
        notices.push(notice(space, true));
    }
    notices.dedup_by_key(|notice| notice.reason);
    notices
}
