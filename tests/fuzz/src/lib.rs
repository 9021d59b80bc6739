//! What must hold for any input to each parser that Quorate has of its own. See `docs/fuzzing.md`.
#![expect(clippy::unwrap_used, reason = "a panic is how a property fails")]

mod bbolt;
mod changes;
mod etcd;
mod journal;
mod snapshot;

use anyhow::Result;
use xtask::fuzz::Parser;

pub struct Target {
    /// Valid inputs, from which others are derived.
    pub seeds: fn() -> Result<Vec<Vec<u8>>>,
    /// Returns whether the input was accepted, and panics if a property does not hold.
    pub check: fn(&[u8]) -> bool,
}

impl Target {
    pub fn of(parser: Parser) -> Self {
        match parser {
            Parser::Snapshot => Self { seeds: snapshot::seeds, check: snapshot::check },
            Parser::Bbolt => Self { seeds: bbolt::seeds, check: bbolt::check },
            Parser::Changes => Self { seeds: changes::seeds, check: changes::check },
            Parser::Journal => Self { seeds: journal::seeds, check: journal::check },
        }
    }
}

fn file_with(bytes: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, bytes).map(|()| file).unwrap()
}
