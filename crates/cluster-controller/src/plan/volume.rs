//! How full the members' volumes are.
//!
//! etcd does not say, so a Pod gets a volume monitor once its database has data, or its etcd keeps failing.

use quorate_core::{
    Amount, DisruptionKind, VolumeUse,
    budget::{self, MIB, WAL_FILE},
    metadata::annotation,
    names::{self, VOLUME_PORT},
    pods,
};

use super::{Step, seat::Seat, view::View};
use crate::ephemeral;

/// A smaller database cannot have filled a volume.
const MONITORED_FROM: i64 = 4 * MIB;
/// How long a monitor may take to start and to answer.
pub const MONITOR_SECONDS: i64 = 30;
const RETRY_SECONDS: i64 = 300;
const WARNING_PERCENT: i64 = 85;

pub fn monitors<'v>(view: &'v View) -> impl Iterator<Item = Step> + 'v {
    view.seats.iter().filter(|seat| needs_monitor(view, seat)).filter_map(|seat| {
        let pod = seat.live_pod().filter(|pod| annotation(&pod.metadata, names::SEED).is_none())?;
        if refusal(view, seat).is_some_and(|(seconds, _)| seconds < RETRY_SECONDS) {
            return None;
        }
        let container = ephemeral::volume_monitor(pod, &seat.record.layout, &view.world.site.agent_image)?;
        Some(Step::Attach { pod: Box::new(pod.clone()), container: Box::new(container) })
    })
}

fn needs_monitor(view: &View, seat: &Seat) -> bool {
    let slot = view.stored.disruption.as_ref().filter(|slot| slot.member == seat.name());
    seat.keeps_failing()
        || seat.status().is_some_and(|status| status.store.size >= MONITORED_FROM)
        || slot.is_some_and(|slot| slot.kind == DisruptionKind::Defragment)
}

/// How many seconds ago the API server refused this member's Pod a monitor, and why.
fn refusal<'a>(view: &View<'a>, seat: &Seat) -> Option<(i64, &'a str)> {
    let (at, why) = view.world.survey.chores.refused.get(seat.live_pod()?.metadata.uid.as_ref()?)?;
    Some((view.seconds_since(*at), why))
}

/// A member that panics is judged by the clock too.
pub fn is_timed(view: &View) -> bool {
    view.seats.iter().any(Seat::keeps_failing)
}

/// Why a member has no monitor, if waiting will not bring one.
pub fn unmonitored(view: &View, seat: &Seat) -> Option<String> {
    let pod = seat.live_pod().filter(|_| seat.volume().is_none())?;
    let status = ephemeral::volume_monitor_status(pod);
    let started = status.and_then(|it| it.state.as_ref()?.running.as_ref()?.started_at.as_ref());
    let why = if let Some(status) = status.filter(|status| pods::cannot_pull(status)) {
        format!("cannot pull the image {}", status.image)
    } else if let Some(started) = started {
        let is_silent = view.seconds_since(started.0) >= MONITOR_SECONDS;
        is_silent.then(|| format!("its volume monitor does not answer on port {VOLUME_PORT}"))?
    } else if ephemeral::has_spent_its_monitors(pod) {
        "its volume monitor keeps ending. Delete the Pod to try again".into()
    } else {
        refusal(view, seat)?.1.into()
    };
    Some(format!("The volume of {} cannot be measured or checked: {why}", seat.name()))
}

/// What the monitor says, or else an estimate that takes the log to be as large as its flags allow.
pub fn usage(seat: &Seat) -> Option<VolumeUse> {
    let mut usage = VolumeUse::default();
    if let Some(report) = seat.volume() {
        (usage.capacity_bytes, usage.measured) = (report.capacity_bytes, true);
        usage.used_bytes = report.capacity_bytes - report.available_bytes;
        return Some(usage);
    }
    let (template, size) = (&seat.member?.spec.template, seat.status()?.store.size);
    let claimed = || Some(Amount(seat.claim?.status.as_ref()?.capacity.as_ref()?.get("storage")?.clone()));
    usage.capacity_bytes = template.memory_volume.clone().or_else(claimed)?.bytes();
    // A log that has never been written to takes its first file and the next.
    let log = if size < MONITORED_FROM {
        2 * WAL_FILE
    } else {
        budget::wal_size(template.wal_bytes.unwrap_or(2 * WAL_FILE))
    };
    usage.used_bytes = (size + log).min(usage.capacity_bytes);
    Some(usage)
}

pub fn percent(usage: VolumeUse) -> i64 {
    usage.used_bytes.saturating_mul(100) / usage.capacity_bytes.max(1)
}

pub fn is_nearly_full(usage: VolumeUse) -> bool {
    usage.measured && percent(usage) >= WARNING_PERCENT
}

/// Whether a second copy of the database fits, and the log's next file beside it.
pub fn has_room_to_defragment(seat: &Seat) -> bool {
    let needed = seat.status().map_or(0, |status| status.store.in_use) + WAL_FILE;
    usage(seat).is_none_or(|usage| usage.capacity_bytes - usage.used_bytes >= needed)
}

/// Whether the database can grow to its quota, with each write in the log as well.
pub fn has_room_to_fill(seat: &Seat, quota: i64) -> bool {
    let growth = quota - seat.status().map_or(0, |status| status.store.size);
    seat.volume()
        .is_none_or(|volume| volume.available_bytes >= growth.saturating_mul(2).saturating_add(2 * WAL_FILE))
}

/// What to publish. It stays as it is until it has moved noticeably, so that traffic does not rewrite status.
pub fn fullest(view: &View) -> Option<VolumeUse> {
    let now = view.seats.iter().filter_map(usage).max_by_key(|usage| (usage.measured, percent(*usage)))?;
    let is_as_good = |last: &VolumeUse| {
        (last.capacity_bytes, last.measured) == (now.capacity_bytes, now.measured)
            && (last.used_bytes - now.used_bytes).abs() < now.capacity_bytes / 50
    };
    Some(view.stored.volume.filter(is_as_good).unwrap_or(now))
}

/// Names the members whose volumes are full, if there are any.
pub fn full<'v, 'a: 'v>(seats: impl Iterator<Item = &'v Seat<'a>>) -> Option<String> {
    let full: Vec<_> = seats.filter(|seat| seat.is_disk_full()).map(Seat::name).collect();
    (!full.is_empty()).then(|| {
        format!(
            "These members' volumes are full: {}. Raise spec.storage.size; no data is lost",
            full.join(", ")
        )
    })
}
