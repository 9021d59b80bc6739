//! Formats output, and parses durations.

use std::io::{self, Write};
use std::time::Duration;

use comfy_table::{ColumnConstraint, Table, presets};
use k8s_openapi::jiff::{Span, SpanRelativeTo, Timestamp};
use serde::Serializer;

/// Writes suggested commands, with the connection flags that the user gave.
#[derive(Clone, Default)]
pub struct Shell(String);

impl Shell {
    pub fn new<'a>(flags: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        Self(flags.into_iter().map(|(flag, value)| format!(" --{flag}={}", quoted(value))).collect())
    }

    /// The flags come last, because kubectl takes none before a plugin's name.
    pub fn kubectl(&self, namespace: &str, args: &str) -> String {
        format!("kubectl {args} -n {namespace}{}", self.0)
    }
}

/// Quoting fails only for a NUL, which no argument can contain.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into()
}

/// Messages quote containers' output, which must not be able to control the terminal.
fn strip_controls(text: &str) -> String {
    text.replace(|c: char| c.is_control() && c != '\n', " ")
}

/// A result, on standard output.
pub fn show(text: impl AsRef<str>) -> io::Result<()> {
    writeln!(io::stdout(), "{}", strip_controls(text.as_ref()))
}

/// Progress, a warning or an error. A closed standard error does not stop the work.
pub fn note(text: impl AsRef<str>) {
    _ = writeln!(io::stderr(), "{}", strip_controls(text.as_ref()));
}

/// A table in kubectl's style. A column with an empty heading is left out.
pub fn table<const N: usize>(head: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut table = Table::new();
    let rows = rows.into_iter().map(|row| row.map(|cell| cell.replace('\n', " ")));
    table.load_style(presets::NOTHING).set_header(head).add_rows(rows);
    for (column, heading) in table.column_iter_mut().zip(head) {
        column.set_padding((0, 3));
        if heading.is_empty() {
            column.set_constraint(ColumnConstraint::Hidden);
        }
    }
    table.trim_fmt()
}

pub fn bytes(count: i64) -> String {
    let (mut amount, mut unit) = (count as f64, "B");
    for larger in ["KiB", "MiB", "GiB", "TiB"] {
        if amount >= 1024.0 {
            (amount, unit) = (amount / 1024.0, larger);
        }
    }
    format!("{} {unit}", format!("{amount:.1}").trim_end_matches(".0"))
}

pub fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}

pub fn serialize_time<S: Serializer>(value: &Timestamp, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&time(*value))
}

pub fn age(then: Timestamp, now: Timestamp) -> String {
    match now.duration_since(then).as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

/// As in kubectl, a bare number means seconds, and zero means no limit.
pub fn duration(text: &str) -> Result<Duration, &'static str> {
    const FOR_EVER: Duration = Duration::from_secs(10 * 365 * 86_400);
    let with_units = || {
        let duration = text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours());
        Duration::try_from(duration.ok()?).ok()
    };
    let duration = text.parse().ok().map(Duration::from_secs).or_else(with_units);
    let duration = duration.ok_or("expected a duration such as 30s, 10m or 1h30m")?;
    Ok(if duration.is_zero() { FOR_EVER } else { duration.min(FOR_EVER) })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_flags_are_quoted_in_a_suggested_command() {
        let shell = Shell::new([("context", "it's $(here)"), ("as", "a@example.com")]);
        assert_eq!(
            shell.kubectl("ns", "get pods"),
            r#"kubectl get pods -n ns --context="it's "'$(here)' --as=a@example.com"#
        );
    }

    #[test]
    fn a_message_cannot_control_the_terminal() {
        assert_eq!(strip_controls("a\x1b[2J\rb\nc"), "a [2J b\nc");
    }

    #[test]
    fn amounts_are_read_and_written_as_usual() {
        assert_eq!(
            [0, 20_480, 402_653_184, 1_610_612_736].map(bytes),
            ["0 B", "20 KiB", "384 MiB", "1.5 GiB"]
        );
        assert_eq!(["90", "90s", "1m30s", "1.5m"].map(duration), [Ok(Duration::from_secs(90)); 4]);
        assert_eq!(duration("1d"), Ok(Duration::from_secs(86_400)));
        assert!(duration("0").unwrap() > Duration::from_secs(86_400));
        assert!(duration("soon").is_err() && duration("-1s").is_err());
    }
}
