//! Prints results as Markdown tables, ready for `docs/performance.md`.

use comfy_table::{Row, Table, presets::ASCII_MARKDOWN};

pub fn print_table(header: &[&str], rows: impl IntoIterator<Item = impl Into<Row>>) {
    println!("\n{}", Table::new().load_style(ASCII_MARKDOWN).set_header(header).add_rows(rows));
}

/// Such as `5 s, met`.
pub fn with_verdict(figure: impl std::fmt::Display, is_met: bool) -> String {
    format!("{figure}, {}", if is_met { "met" } else { "MISSED" })
}
