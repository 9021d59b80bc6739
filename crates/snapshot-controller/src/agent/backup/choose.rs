//! Which backup, and which of its files, a restore starts from. These are pure functions.

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::{BackupTarget, RestorePoint as Point};

use super::catalog::{Backup, Catalog, History, Snapshot};
use super::layout::falls_short;

/// How many clusters an error lists.
const MOST_NAMED: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    Latest,
    Time(Timestamp),
    Revision(i64),
}

impl Target {
    pub fn of(target: &BackupTarget) -> Self {
        target.time.map(Self::Time).or(target.revision.map(Self::Revision)).unwrap_or(Self::Latest)
    }

    /// Whether the point is at or before this target.
    pub fn includes(self, point: Point) -> bool {
        match self {
            Self::Latest => true,
            Self::Time(time) => point.time <= time,
            Self::Revision(revision) => point.revision <= revision,
        }
    }

    /// Whether the point is at or after this target.
    pub fn is_reached_at(self, point: Point) -> bool {
        match self {
            Self::Latest => false,
            Self::Time(time) => point.time >= time,
            Self::Revision(revision) => point.revision >= revision,
        }
    }
}

#[derive(Debug)]
pub enum Start<'a> {
    /// An `EtcdSnapshot`'s file, by itself.
    Snapshot(&'a Snapshot),
    /// One of the history's snapshots, and its changes up to the target.
    History(&'a History, Target),
}

/// Why a target cannot be restored.
#[derive(Debug, PartialEq)]
pub enum Refusal {
    /// No file has it.
    NotCovered,
    /// The time is after the last change, and nothing shows whether the cluster was idle until then.
    AfterEnd,
    /// The backup was seen to reach this point, and its files no longer do.
    EndMissing(Point),
}

/// Never guesses between clusters. An error reads on from the location's URI.
pub fn backup(catalog: Catalog, selector: Option<&str>) -> Result<Backup, String> {
    let (mut chosen, others): (Vec<_>, Vec<_>) =
        catalog.backups.into_iter().partition(|backup| selector.is_none_or(|it| backup.owner.is(it)));
    let names = |backups: &[Backup]| {
        let mut names: Vec<_> =
            backups.iter().take(MOST_NAMED).map(|backup| backup.owner.to_string()).collect();
        names
            .extend((backups.len() > MOST_NAMED).then(|| format!("and {} more", backups.len() - MOST_NAMED)));
        names.join(", ")
    };
    match (chosen.len(), selector, catalog.undescribed.last()) {
        (1, ..) => Ok(chosen.remove(0)),
        (2.., ..) => Err(format!(
            "has the backups of several clusters: {}. Choose one by its UID, in the field `cluster` or the plugin's --of",
            names(&chosen)
        )),
        (_, Some(selector), _) if !others.is_empty() => {
            Err(format!("has no backup of {selector}, only of {}", names(&others)))
        }
        (.., Some((file, _))) => Err(format!(
            "has only files that do not say which cluster they are from, such as {file}. \
             To restore one of those, name the file itself, and not a backup"
        )),
        _ => Err("has no backup. It must be a backup's destination, or one cluster's folder in that".into()),
    }
}

/// `confirmed` is a point that the continuous backup is known to have reached.
pub fn start(backup: &Backup, target: Target, confirmed: Option<Point>) -> Result<Start<'_>, Refusal> {
    let exact = |is_it: &dyn Fn(Point) -> bool| {
        backup.snapshots.iter().rfind(|it| is_it(it.point)).map(Start::Snapshot).ok_or(Refusal::NotCovered)
    };
    let has_base = |history: &&History| history.snapshots.iter().any(|it| target.includes(it.point));
    let reaches = |history: &&History| history.end().is_some_and(|end| target.is_reached_at(end));
    if let Some(history) = backup.histories.iter().filter(has_base).rfind(reaches) {
        return Ok(Start::History(history, target));
    }
    match target {
        Target::Latest => latest(backup, confirmed),
        Target::Revision(revision) => exact(&|point| point.revision == revision),
        Target::Time(time) => {
            // Nothing is written while the cluster is idle, so only `confirmed` shows that nothing happened.
            let was_idle = |history: &&History| {
                let ends = confirmed.zip(history.end());
                ends.is_some_and(|(confirmed, end)| {
                    time <= confirmed.time && end.revision == confirmed.revision
                })
            };
            match backup
                .histories
                .iter()
                .rfind(|history| history.start <= time)
                .filter(has_base)
                .filter(was_idle)
            {
                Some(history) => Ok(Start::History(history, Target::Latest)),
                None => exact(&|point| point.time == time).map_err(|refusal| {
                    let end = backup.histories.last().and_then(History::end);
                    if end.is_some_and(|end| end.time < time) { Refusal::AfterEnd } else { refusal }
                }),
            }
        }
    }
}

/// Whether no other snapshot in the destination could have changed this choice.
pub fn is_certain(start: &Result<Start, Refusal>, target: Target, confirmed: Option<Point>) -> bool {
    match target {
        Target::Latest => matches!(start, Ok(Start::History(..))) && confirmed.is_some(),
        Target::Time(_) | Target::Revision(_) => start.is_ok(),
    }
}

fn latest(backup: &Backup, confirmed: Option<Point>) -> Result<Start<'_>, Refusal> {
    // A member without a quorum may be behind a snapshot that was taken earlier.
    let snapshot = backup.snapshots.iter().reduce(|best, next| {
        let may_be_stale = next.description.as_ref().is_some_and(|it| it.without_quorum);
        if may_be_stale && next.point.revision < best.point.revision { best } else { next }
    });
    let history = backup.histories.last().and_then(|history| Some((history, history.end()?)));
    let (start, end) = match (history, snapshot) {
        (Some((history, end)), Some(it))
            if it.point.time <= end.time || it.point.revision <= end.revision =>
        {
            (Start::History(history, Target::Latest), end)
        }
        (_, Some(snapshot)) => (Start::Snapshot(snapshot), snapshot.point),
        (Some((history, end)), None) => (Start::History(history, Target::Latest), end),
        (None, None) => return Err(confirmed.map_or(Refusal::NotCovered, Refusal::EndMissing)),
    };
    match confirmed.filter(|confirmed| falls_short(end, *confirmed)) {
        Some(confirmed) => Err(Refusal::EndMissing(confirmed)),
        None => Ok(start),
    }
}

/// A sentence that says what can be restored instead of `target`. The backup has been scanned.
pub fn alternative(backup: &Backup, target: Target) -> String {
    let single = backup.snapshots.iter().map(|snapshot| (snapshot.point, snapshot.point));
    let ranges: Vec<_> =
        backup.ranges().into_iter().map(|range| (range.from, range.to)).chain(single).collect();
    if let Target::Time(time) = target
        && ranges.iter().any(|(from, to)| (from.time..to.time).contains(&time))
    {
        return format!("The last good point is {time}");
    }
    let before = ranges.iter().map(|(_, to)| *to).filter(|point| target.includes(*point)).max();
    match (before, ranges.iter().map(|(from, _)| from).min()) {
        (Some(point), _) => format!("The last good point is {point}"),
        (None, Some(first)) => format!("The earliest point that can be restored is {first}"),
        (None, None) => "No point of it can be restored".into(),
    }
}
