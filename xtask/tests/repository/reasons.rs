//! The runbook explains every reason that a condition or an Event can have.

use std::{collections::BTreeSet, fs};

use syn::{Fields, Item};
use xtask::workspace::root;

/// Read from the source, because the type cannot be enumerated. `Custom(..)` is not a reason of Quorate's.
fn reasons() -> BTreeSet<String> {
    let source = fs::read_to_string(root().join("crates/core/src/reason.rs")).unwrap();
    let variants = syn::parse_file(&source).unwrap().items.into_iter().find_map(|item| match item {
        Item::Enum(it) if it.ident == "Reason" => Some(it.variants),
        _ => None,
    });
    let unit = variants.unwrap().into_iter().filter(|variant| matches!(variant.fields, Fields::Unit));
    let reasons: BTreeSet<_> = unit.map(|variant| variant.ident.to_string()).collect();
    assert!(reasons.contains("QuorumLost") && reasons.len() > 100, "{reasons:?}");
    reasons
}

#[test]
fn the_runbook_has_a_meaning_and_a_remedy_for_exactly_the_reasons_that_exist() {
    let (runbook, mut explained) =
        (fs::read_to_string(root().join("docs/runbook.md")).unwrap(), BTreeSet::new());
    for table in runbook.split("| Reason | Meaning | What to do |\n|---|---|---|\n").skip(1) {
        for row in table.lines().take_while(|line| line.starts_with('|')) {
            let cells: Vec<_> = row.trim_matches('|').split(" | ").map(str::trim).collect();
            assert!(cells.len() == 3 && cells.iter().all(|cell| !cell.is_empty()), "{row}");
            explained.extend(cells[0].split(", ").map(|reason| reason.trim_matches('`').to_owned()));
        }
    }
    let reasons = reasons();
    let difference: Vec<_> = reasons.symmetric_difference(&explained).collect();
    assert!(difference.is_empty(), "docs/runbook.md and Reason differ in {difference:?}");
}
