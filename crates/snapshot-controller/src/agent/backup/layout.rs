//! The names in a continuous backup's folder. They are a stored format.
//!
//! ```text
//! <namespace>_<cluster>_<UID>/
//!   <time>_<cluster ID>/                                  one history, which has no gap
//!     <time>_r<revision>.db                               a full snapshot, with its description in .db.json
//!     <hour>/<time>_r<revision>_<time>_r<revision>.changes   what happened from one point to the next
//! ```
//!
//! A name holds all that is needed to plan a restore or to resume, so neither needs the key of an encrypted backup.

use k8s_openapi::jiff::Timestamp;
use quorate_core::ClusterId;
use quorate_core::snapshot::{RestorableRange as Range, RestorePoint as Point};

/// What may follow a file's own extension.
const ENCODINGS: [&str; 6] = ["", ".zst", ".gz", ".age", ".zst.age", ".gz.age"];

fn time(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%S%.3fZ").to_string()
}

fn point(point: Point) -> String {
    format!("{}_r{}", time(point.time), point.revision)
}

fn parse_point(time: &str, revision: &str) -> Option<Point> {
    Some(Point { time: time.parse().ok()?, revision: revision.strip_prefix('r')?.parse().ok()? })
}

fn fields<'a, const N: usize>(name: &'a str, extension: &str) -> Option<[&'a str; N]> {
    let (stem, _) = name.split_once(extension).filter(|(_, encoding)| ENCODINGS.contains(encoding))?;
    stem.split('_').collect::<Vec<_>>().try_into().ok()
}

pub fn history(start: Timestamp, cluster: ClusterId) -> String {
    format!("{}_{cluster}", time(start))
}

pub fn parse_history(name: &str) -> Option<(Timestamp, ClusterId)> {
    let (start, cluster) = name.split_once('_')?;
    Some((start.parse().ok()?, cluster.parse().ok()?))
}

pub fn snapshot(at: Point) -> String {
    format!("{}.db", point(at))
}

pub fn parse_snapshot(name: &str) -> Option<Point> {
    fields(name, ".db").and_then(|[time, revision]| parse_point(time, revision))
}

/// These sort by time. An hour's changes have a folder of their own, so that no listing is long.
pub fn hour(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H").to_string()
}

pub fn is_hour(name: &str) -> bool {
    name.len() == 11 && format!("{name}0000Z").parse::<Timestamp>().is_ok()
}

/// With its hour's folder.
pub fn changes(range: Range) -> String {
    format!("{}/{}_{}.changes", hour(range.to.time), point(range.from), point(range.to))
}

pub fn parse_changes(name: &str) -> Option<Range> {
    let [from_time, from, to_time, to] = fields(name, ".changes")?;
    Some(Range { from: parse_point(from_time, from)?, to: parse_point(to_time, to)? })
}

/// Whether `point` is at or after `other`, in both time and revision.
pub fn has_reached(point: Point, other: Point) -> bool {
    point.time >= other.time && point.revision >= other.revision
}

/// Whether a backup that now ends at `end` has lost changes that it had at `reached`.
pub fn falls_short(end: Point, reached: Point) -> bool {
    end.revision < reached.revision && end.time <= reached.time
}

pub fn furthest(one: Point, other: Point) -> Point {
    Point { time: one.time.max(other.time), revision: one.revision.max(other.revision) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_keep_their_format_and_other_files_are_ignored() {
        let at = |time: &str, revision| Point { time: time.parse().unwrap(), revision };
        let range = Range { from: at("2027-01-02T15:59:59Z", 7), to: at("2027-01-02T16:00:04.05Z", 12) };
        let file = "20270102T155959.000Z_r7_20270102T160004.050Z_r12.changes";
        assert_eq!(changes(range), format!("20270102T16/{file}"));
        assert_eq!(parse_changes(&format!("{file}.zst.age")), Some(range));
        assert_eq!(snapshot(range.to), "20270102T160004.050Z_r12.db");
        assert_eq!(parse_snapshot(&snapshot(range.to)), Some(range.to));
        assert_eq!(
            history(range.from.time, ClusterId(0xab)),
            format!("20270102T155959.000Z_{}", ClusterId(0xab))
        );
        assert!(is_hour("20270102T16") && !is_hour("lost+found"));
        for other in ["20270102T160004.050Z_r12.db.json", ".20270102T160004.050Z_r12.db.partial", "notes.db"]
        {
            assert_eq!(parse_snapshot(other), None, "{other}");
        }
    }
}
