//! The runbook explains every alert.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::{all_rules, read, text};

#[test]
fn the_runbook_has_an_entry_for_exactly_the_alerts_that_exist() -> Result<()> {
    let (runbook, mut linked) = (read("docs/runbook.md"), BTreeSet::new());
    for rule in all_rules()? {
        let alert = text(&rule["alert"]);
        assert_eq!(rule["annotations"]["runbook_url"], format!("docs/runbook.md#{}", alert.to_lowercase()));
        let (_, rest) =
            runbook.split_once(&format!("\n### {alert}\n")).unwrap_or_else(|| panic!("{alert} has none"));
        let entry = rest.split("\n#").next().unwrap();
        let when = format!("*{}, after {}.*", text(&rule["labels"]["severity"]), text(&rule["for"]));
        assert!(entry.to_lowercase().contains(&when), "{alert} does not say {when}");
        assert!(entry.trim().contains("\n\n"), "{alert} needs a meaning, and then what to do");
        linked.insert(alert.to_owned());
    }
    let headings = runbook.lines().filter_map(|line| line.strip_prefix("### "));
    assert_eq!(
        headings.filter(|it| it.starts_with("Quorate")).map(Into::into).collect::<BTreeSet<_>>(),
        linked
    );
    Ok(())
}
