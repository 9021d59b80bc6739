//! Keeping the database within its quota: defragmenting, and getting out of NOSPACE.

use quorate_core::{Amount, ConditionType, Database, DisruptionKind, Reason, Truth, Verdict, find_condition};
use quorate_etcd::{Alarm, Store};

use super::{Activity, Call, choose, disrupt, seat::Seat, view::View};
use crate::world::Attempt;

const MIB: i64 = 1 << 20;
const ETCD_QUOTA: i64 = 2048 * MIB;
/// The most that etcd recommends.
const LARGEST_DEFAULT_QUOTA: i64 = 8192 * MIB;
const MIN_RECLAIMABLE: i64 = 100 * MIB;
const MIN_RECLAIMABLE_PERCENT: u8 = 30;
const WARNING_PERCENT: i64 = 80;
/// etcd's largest request, by default.
const LARGEST_WRITE: i64 = 3 * MIB / 2;
/// How long a member is left alone after being defragmented, and after that has failed.
const REST_SECONDS: i64 = 60;
const REST_AFTER_FAILURE_SECONDS: i64 = 600;
const REST_UNDER_ALARM_SECONDS: i64 = 10;

/// The volume must also hold the log, and a second copy of the database while that is defragmented.
pub fn default_quota(volume: &Amount) -> Option<i64> {
    Some(((volume.value()? / 8.0 * 3.0) as i64).min(LARGEST_DEFAULT_QUOTA))
}

/// The default quota for volumes that have grown, once the old one is nearly used up.
pub fn raised_quota(view: &View) -> Option<i64> {
    find_condition(&view.stored.conditions, ConditionType::SpaceAvailable)
        .filter(|it| it.status == "False")?;
    let capacities =
        view.seats.iter().filter_map(|seat| seat.claim?.status.as_ref()?.capacity.as_ref()?.get("storage"));
    let sizes = capacities.map(|size| Amount(size.clone())).chain([view.spec.storage.size.clone()]);
    let now = view.defaults().quota_backend_bytes.unwrap_or(ETCD_QUOTA);
    sizes.filter_map(|size| default_quota(&size)).min().filter(|raised| *raised > now)
}

fn quota(view: &View, seat: &Seat) -> i64 {
    let configured = || seat.member.map(|member| &member.spec.template).or(view.template())?.quota();
    store(seat).and_then(|store| store.quota).or_else(configured).unwrap_or(ETCD_QUOTA)
}

fn store(seat: &Seat) -> Option<Store> {
    seat.status().map(|status| status.store)
}

fn attempt<'a>(view: &View<'a>, seat: &Seat) -> Option<&'a Attempt> {
    view.world.survey.chores.defragmented.get(&seat.id()?)
}

/// With less room than this, the alarm would be back with the next few writes.
fn fits(view: &View, seat: &Seat) -> bool {
    let quota = quota(view, seat);
    store(seat).is_none_or(|store| store.size <= quota - (quota / 10).max(LARGEST_WRITE.min(quota / 2)))
}

fn is_reclaiming(view: &View) -> bool {
    view.has_alarm(Alarm::NoSpace)
        && view.spec.maintenance.as_ref().and_then(|it| it.recover_space) != Some(false)
}

/// Under the alarm, a member's rest is short, and writes wait for its end.
pub fn is_timed(view: &View) -> bool {
    view.has_alarm(Alarm::NoSpace)
}

/// It was defragmented so lately that time alone may make it due again.
pub fn is_resting(view: &View, seat: &Seat) -> bool {
    attempt(view, seat).is_some_and(|last| view.seconds_since(last.at) < REST_AFTER_FAILURE_SECONDS)
}

/// Whether defragmenting this member is worth stopping it for.
pub fn is_due(view: &View, seat: &Seat) -> bool {
    let Some(Store { size, in_use, .. }) = store(seat) else { return false };
    let (quota, spare, last) = (quota(view, seat), size - in_use, attempt(view, seat));
    let has_rested = |seconds| last.is_none_or(|last| view.seconds_since(last.at) >= seconds);
    let has_failed = last.is_some_and(|last| last.error.is_some());
    if is_reclaiming(view) {
        // The size in use lags behind a compaction, so each is followed by one round whatever that says.
        let compacted = view.world.survey.chores.compacted;
        let is_new_round = last.is_none_or(|last| last.compacted != compacted);
        let rest = if has_failed { REST_SECONDS } else { REST_UNDER_ALARM_SECONDS };
        return compacted.is_some()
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
    let ask = |message, call| {
        Activity::new(Reason::ReclaimingSpace, message).once_confirmed(view, view.ask_leader(call))
    };
    if view.voters().all(|seat| fits(view, seat)) {
        return Some(ask("There is room again; disarming the NOSPACE alarm", Call::Disarm(Alarm::NoSpace)));
    }
    defragment(view).or_else(|| {
        let revision = store(leader)?.revision;
        (view.world.survey.chores.compacted != Some(revision))
            .then(|| ask("Dropping the history of keys, to make room", Call::Compact(revision)))
    })
}

pub fn no_space(view: &View) -> String {
    let next = if is_reclaiming(view) {
        "Quorate compacts, defragments and disarms the alarm when that frees enough, which takes every voter. If this \
         lasts, delete keys or raise the quota"
    } else {
        "Delete keys, compact and defragment, or raise spec.options.quotaBackendBytes; then run `etcdctl alarm disarm`"
    };
    format!("etcd has reached its quota and refuses writes; reads and deletes work. {next}{}", failure(view))
}

fn failure(view: &View) -> String {
    let failed = |seat: &Seat| {
        Some(format!(". Defragmenting {} failed: {}", seat.name(), attempt(view, seat)?.error.as_ref()?))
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
pub fn verdict(view: &View, database: Option<Database>, available: &Verdict) -> Verdict {
    let Some(Database { size_bytes, in_use_bytes, quota_bytes, .. }) = database else {
        return Verdict::new(Truth::Unknown, available.reason, "No voter says how large its database is");
    };
    let percent = |bytes: i64| bytes.saturating_mul(100) / quota_bytes.max(1);
    let usage = format!(
        "The database takes {}% of its quota of {} MiB, and would take {}% if defragmented",
        percent(size_bytes),
        quota_bytes / MIB,
        percent(in_use_bytes)
    );
    if view.has_alarm(Alarm::NoSpace) {
        Verdict::new(Truth::False, Reason::NoSpace, usage + &failure(view))
    } else if percent(size_bytes) >= WARNING_PERCENT {
        let advice = "Delete keys, keep less history, or raise spec.options.quotaBackendBytes";
        Verdict::new(Truth::False, Reason::QuotaNearlyFull, format!("{usage}. {advice}{}", failure(view)))
    } else {
        Verdict::new(Truth::True, Reason::WithinQuota, usage + &failure(view))
    }
}
