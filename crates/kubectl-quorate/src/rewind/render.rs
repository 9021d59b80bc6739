//! Shows a difference. Keys and values are arbitrary bytes, so all but printable ASCII is escaped.

use itertools::{Itertools, chain};
use quorate_etcd::kv::Value;

use super::difference::{Action, Change, Difference};
use crate::text::{self, table};

const LONGEST_KEY: usize = 200;
const LONGEST_VALUE: usize = 60;
/// How much of a long value is shown before its first changed byte.
const CONTEXT: usize = 20;
const ACTIONS: [Action; 4] = [Action::Create, Action::Change, Action::Delete, Action::Skip];

#[derive(clap::Args, Clone, Copy)]
pub struct View {
    /// Show values, which may be secret, and not only their sizes
    #[arg(long)]
    pub show_values: bool,

    /// How many keys to show for each action; 0 shows all
    #[arg(long, value_name = "COUNT", default_value = "20")]
    pub max_shown: usize,
}

impl View {
    pub fn render(self, difference: &Difference) -> String {
        let most = if self.max_shown == 0 { usize::MAX } else { self.max_shown };
        let rows = ACTIONS.map(|action| difference.of(action).take(most).map(move |it| self.row(action, it)));
        let rows = rows.into_iter().flatten().collect_vec();
        let hidden = difference.changes.len() + difference.skipped.len() - rows.len();
        let keys = (!rows.is_empty()).then(|| table(["ACTION", "KEY", "NOW", "THEN"], rows));
        let more = (hidden > 0).then(|| format!("... and {hidden} more. To see all, add --max-shown=0"));

        let [create, change, delete, skip] = ACTIONS.map(|action| difference.of(action).count());
        let unchanged = difference.unchanged;
        let counts =
            format!("\n{create} to create, {change} to change, {delete} to delete, {unchanged} unchanged.");
        let count = |test: fn(&Change) -> bool| difference.changes.iter().filter(|it| test(it)).count();
        let notes = [
            (skip, "Skipped", "whose lease is gone. --restore-expired puts such keys back with no lease"),
            (count(|it| it.loses_lease), "WARNING: this makes permanent", "whose lease is gone"),
            (
                count(|it| it.now.as_ref().is_some_and(|now| now.value.lease != 0)),
                "WARNING: this changes or deletes",
                "with a live lease, such as a lock that a client still holds",
            ),
        ];
        let notes = notes.into_iter().filter(|(count, ..)| *count > 0);
        let notes = notes.map(|(count, before, after)| format!("{before} {} {after}.", amount(count, "key")));
        chain!(keys, more, [counts], notes).join("\n")
    }

    fn row(self, action: Action, change: &Change) -> [String; 4] {
        let (now, then) = (change.now.as_ref().map(|it| &it.value), change.then.as_ref());
        let same = |(now, then): (&Value, &Value)| {
            now.bytes.iter().zip(&then.bytes).take_while(|(a, b)| a == b).count()
        };
        let first_change = now.zip(then).map_or(0, same);
        let from = if first_change < LONGEST_VALUE { 0 } else { first_change - CONTEXT };
        let describe = |value: &Value| {
            let size = text::bytes(value.bytes.len() as i64);
            let shown = if self.show_values {
                format!("{} ({size})", excerpt(&value.bytes, from, LONGEST_VALUE))
            } else {
                size
            };
            if value.lease == 0 { shown } else { format!("{shown}, lease {:016x}", value.lease) }
        };
        let [now, then] = [now, then].map(|value| value.map_or("-".into(), describe));
        let then = if change.loses_lease { format!("{then}, made permanent") } else { then };
        [action.to_string(), key(&change.key), now, then]
    }
}

pub fn key(key: &[u8]) -> String {
    excerpt(key, 0, LONGEST_KEY)
}

/// The dots are outside the quotes, so that they cannot be taken for data.
fn excerpt(bytes: &[u8], from: usize, length: usize) -> String {
    let rest = bytes.get(from..).unwrap_or_default();
    let dots = |is_cut| if is_cut { "..." } else { "" };
    format!(
        "{}\"{}\"{}",
        dots(from > 0),
        rest[..length.min(rest.len())].escape_ascii(),
        dots(rest.len() > length)
    )
}

/// A prefix as one word for a shell.
pub fn shell_word(prefix: &[u8]) -> String {
    match str::from_utf8(prefix) {
        Ok(word) if prefix.iter().all(|byte| matches!(byte, b' '..=b'~')) => text::quoted(word),
        _ => format!("$'{}'", prefix.escape_ascii()),
    }
}

pub fn amount(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
