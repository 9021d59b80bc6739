//! Keeping the database within its quota: defragmenting, and getting out of NOSPACE.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use quorate_core::{
    Amount, CompactionMode, Database, DisruptionKind, Reason, Truth, Verdict, VolumeUse,
    budget::{ETCD_QUOTA, LARGEST_REQUEST, MIB},
};
use quorate_etcd::{Alarm, Store};

use super::{Activity, Call, Step, choose, disrupt, seat::Seat, view::View, volume};
use crate::world::{Attempt, Job, Outcome, Task};

const MIN_RECLAIMABLE: i64 = 100 * MIB;
const MIN_RECLAIMABLE_PERCENT: u8 = 30;
const WARNING_PERCENT: i64 = 80;
/// How long a member is left alone after being defragmented, and after that has failed.
const REST_SECONDS: i64 = 60;
const REST_AFTER_FAILURE_SECONDS: i64 = 600;
const REST_UNDER_ALARM_SECONDS: i64 = 10;
/// etcd purges its log every 30 s. A fast writer could fill the quota several times between two purges.
const PURGE_SECONDS: i64 = 35;

fn quota(view: &View, seat: &Seat) -> i64 {
    let configured = || seat.member.map(|member| &member.spec.template).or(view.template())?.quota();
    store(seat).and_then(|store| store.quota).or_else(configured).unwrap_or(ETCD_QUOTA)
}

fn store(seat: &Seat) -> Option<Store> {
    seat.status().map(|status| status.store)
}

pub fn attempt<'a>(view: &View<'a>, seat: &Seat) -> Option<&'a Attempt> {
    view.world.survey.chores.defragmented.get(&seat.id()?)
}

/// With less room than this, the alarm would be back with the next few writes.
fn fits(view: &View, seat: &Seat) -> bool {
    let quota = quota(view, seat);
    store(seat).is_none_or(|store| store.size <= quota - (quota / 10).max(LARGEST_REQUEST.min(quota / 2)))
}

pub fn is_reclaiming(view: &View) -> bool {
    view.has_alarm(Alarm::NoSpace)
        && view.spec.maintenance.as_ref().and_then(|it| it.recover_space) != Some(false)
}

/// The revision to compact to under the alarm. History that the spec asks to keep is left to etcd.
fn compaction(view: &View, revision: i64) -> Option<i64> {
    let options = &view.spec.options;
    if options.extra_arg("auto-compaction-retention").is_some() {
        return None;
    }
    let kept = match &options.auto_compaction_retention {
        None => return Some(revision),
        Some(_) if options.auto_compaction_mode != Some(CompactionMode::Revision) => return None,
        Some(IntOrString::Int(count)) => i64::from(*count),
        Some(IntOrString::String(count)) => count.parse().ok()?,
    };
    (kept > 0 && revision > kept).then_some(revision - kept)
}

/// Under the alarm, a member's rest is short, and writes wait for its end.
pub fn is_timed(view: &View) -> bool {
    view.has_alarm(Alarm::NoSpace)
}

/// It was defragmented so lately that time alone may make it due again.
pub fn is_resting(view: &View, seat: &Seat) -> bool {
    attempt(view, seat).is_some_and(|last| view.seconds_since(last.at) < REST_AFTER_FAILURE_SECONDS)
}

/// Whether to defragment this member.
pub fn is_due(view: &View, seat: &Seat) -> bool {
    is_worthwhile(view, seat) && volume::has_room_to_defragment(seat)
}

fn is_worthwhile(view: &View, seat: &Seat) -> bool {
    let Some(Store { size, in_use, revision, .. }) = store(seat) else { return false };
    let (quota, spare, last) = (quota(view, seat), size - in_use, attempt(view, seat));
    let has_rested = |seconds| last.is_none_or(|last| view.seconds_since(last.at) >= seconds);
    let has_failed = last.is_some_and(|last| matches!(last.outcome, Outcome::Failed(_)));
    if is_reclaiming(view) {
        // The size in use lags behind a compaction, so each is followed by one round whatever that says.
        let compacted = view.world.survey.chores.compacted;
        let is_new_round = compacted.is_some() && last.is_none_or(|last| last.compacted != compacted);
        let rest = if has_failed { REST_SECONDS } else { REST_UNDER_ALARM_SECONDS };
        return (compacted.is_some() || compaction(view, revision).is_none())
            && !fits(view, seat)
            && (is_new_round || (spare > quota / 20 && has_rested(rest)));
    }
    let settings = view.spec.maintenance.clone().unwrap_or_default();
    let least =
        settings.min_reclaimable.as_ref().and_then(Amount::value).map_or(MIN_RECLAIMABLE, |it| it as i64);
    let percent = i64::from(settings.min_reclaimable_percent.unwrap_or(MIN_RECLAIMABLE_PERCENT));
    let is_fragmented = spare >= least && spare >= size / 100 * percent;
    let is_pressed = size >= quota / 100 * WARNING_PERCENT && spare >= quota / 10;
    settings.defragment != Some(false)
        && (is_fragmented || is_pressed)
        && has_rested(if has_failed { REST_AFTER_FAILURE_SECONDS } else { REST_SECONDS })
}

/// Takes the slot for the next member that is due, the leader last.
pub fn defragment(view: &View) -> Option<Activity> {
    view.roster.filter(|_| view.voters().all(Seat::is_serving) && !view.has_alarm(Alarm::Corrupt))?;
    let seat =
        view.voters().filter(|seat| is_due(view, seat)).min_by_key(|seat| choose::is_leader(view, seat))?;
    Some(disrupt::begin(view, seat, DisruptionKind::Defragment, None, "its database has space to give back"))
}

/// The next step out of NOSPACE, if there is one that Quorate can take.
pub fn reclaim(view: &View) -> Option<Activity> {
    let leader = view.leader().filter(|_| is_reclaiming(view))?;
    if view.voters().all(|seat| fits(view, seat)) {
        let is_early = view.seconds_in(Reason::ReclaimingSpace).is_none_or(|waited| waited < PURGE_SECONDS);
        if is_early && view.voters().any(|seat| !volume::has_room_to_fill(seat, quota(view, seat))) {
            return Some(Activity::new(
                Reason::ReclaimingSpace,
                "Waiting for etcd to purge its old log files",
            ));
        }
        let disarming =
            Activity::new(Reason::ReclaimingSpace, "There is room again; disarming the NOSPACE alarm");
        return Some(disarming.once_confirmed(view, view.ask_leader(Call::Disarm(Alarm::NoSpace))));
    }
    let (chores, compacting) = (
        &view.world.survey.chores,
        Activity::new(Reason::ReclaimingSpace, "Dropping the history of keys, to make room"),
    );
    if chores.job.is_some_and(|job| matches!(job.task, Task::Compact(_))) {
        // It is left to run, but an edit of the spec does not wait for it.
        return (!view.voters().any(|seat| view.is_outdated(seat))).then_some(compacting);
    }
    defragment(view).or_else(|| {
        let revision =
            compaction(view, store(leader)?.revision).filter(|it| chores.compacted != Some(*it))?;
        let job = Job { member: leader.id()?, task: Task::Compact(revision) };
        Some(compacting.once_confirmed(view, [Step::Start { via: leader.via()?, job }]))
    })
}

/// Stops waiting for a job that nothing needs any more, so that another can start.
pub fn cancel_job(view: &View, activity: Option<&Activity>) -> Option<Step> {
    let Job { member, task } = view.world.survey.chores.job?;
    let seat = view.seats.iter().find(|seat| seat.id() == Some(member));
    let is_needed = seat.is_some_and(|seat| match task {
        Task::Defragment => activity.is_some_and(|it| it.reason == Reason::Defragmenting),
        Task::Compact(_) => !seat.is_broken() && view.has_alarm(Alarm::NoSpace),
        Task::Hash => !seat.is_broken() && view.has_alarm(Alarm::Corrupt),
    });
    (!is_needed).then(|| Step::Cancel("other work came first".into()))
}

pub fn no_space(view: &View) -> String {
    let revision = view.voters().filter_map(store).map(|store| store.revision).max().unwrap_or(0);
    let next = if !is_reclaiming(view) {
        "Delete keys, compact and defragment, or raise spec.options.quotaBackendBytes; then run `etcdctl alarm disarm`"
    } else if compaction(view, revision).is_some() {
        "Quorate compacts, defragments and disarms the alarm when that frees enough, which takes every voter. If this \
         lasts, delete keys or raise the quota"
    } else {
        "Quorate keeps the history that autoCompactionRetention asks for. Raise the quota, lower the retention, or run \
         `etcdctl compact`; Quorate then defragments and disarms the alarm"
    };
    format!("etcd has reached its quota and refuses writes; reads and deletes work. {next}{}", failure(view))
}

fn failure(view: &View) -> String {
    let failed = |seat: &Seat| {
        let name = seat.name();
        let unmonitored = volume::unmonitored(view, seat).map(|why| format!(". {why}"));
        match attempt(view, seat).map(|last| &last.outcome) {
            _ if is_worthwhile(view, seat) && !is_due(view, seat) => Some(format!(
                ". {name} is not defragmented, because its volume has no room for a copy; raise spec.storage.size{}",
                unmonitored.unwrap_or_default()
            )),
            Some(Outcome::Failed(error)) => Some(format!(". Defragmenting {name} failed: {error}")),
            Some(Outcome::Cancelled(why)) => Some(format!(". Defragmenting {name} was cancelled: {why}")),
            Some(Outcome::Finished) | None => unmonitored,
        }
    };
    view.seats.iter().find_map(failed).unwrap_or_default()
}

/// What to publish. It stays as it is until it has moved noticeably, so that traffic does not rewrite status.
pub fn database(view: &View) -> Option<Database> {
    let (seat, store) =
        view.voters().filter_map(|seat| Some((seat, store(seat)?))).max_by_key(|(_, store)| store.size)?;
    let mut now = Database::default();
    (now.size_bytes, now.in_use_bytes, now.quota_bytes) = (store.size, store.in_use, quota(view, seat));
    let is_near = |a: i64, b: i64| (a - b).abs() < now.quota_bytes / 100;
    let is_as_good = |last: &Database| {
        last.quota_bytes == now.quota_bytes
            && is_near(last.size_bytes, now.size_bytes)
            && is_near(last.in_use_bytes, now.in_use_bytes)
    };
    Some(view.stored.database.filter(is_as_good).unwrap_or(now))
}

/// `SpaceAvailable`.
pub fn verdict(
    view: &View,
    database: Option<Database>,
    fullest: Option<VolumeUse>,
    available: &Verdict,
) -> Verdict {
    if let Some(full) = volume::full(view.seats.iter()) {
        return Verdict::new(Truth::False, Reason::DiskFull, full);
    }
    let Some(Database { size_bytes, in_use_bytes, quota_bytes, .. }) = database else {
        return Verdict::new(Truth::Unknown, available.reason, "No voter says how large its database is");
    };
    let percent = |bytes: i64| bytes.saturating_mul(100) / quota_bytes.max(1);
    let disk = fullest.map_or(String::new(), |usage| {
        let about = if usage.measured { "" } else { "about " };
        format!(". The fullest volume is {about}{}% full", volume::percent(usage))
    });
    let usage = format!(
        "The database takes {}% of its quota of {} MiB, and would take {}% if defragmented{disk}",
        percent(size_bytes),
        quota_bytes / MIB,
        percent(in_use_bytes)
    );
    if view.has_alarm(Alarm::NoSpace) {
        Verdict::new(Truth::False, Reason::NoSpace, usage + &failure(view))
    } else if fullest.is_some_and(volume::is_nearly_full) {
        let message = format!("{usage}. Raise spec.storage.size{}", failure(view));
        Verdict::new(Truth::False, Reason::VolumeNearlyFull, message)
    } else if percent(size_bytes) >= WARNING_PERCENT {
        let advice = "Delete keys, keep less history, or raise spec.options.quotaBackendBytes";
        Verdict::new(Truth::False, Reason::QuotaNearlyFull, format!("{usage}. {advice}{}", failure(view)))
    } else {
        Verdict::new(Truth::True, Reason::WithinQuota, usage + &failure(view))
    }
}
