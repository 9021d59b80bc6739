//! Decodes the keys that the agent reads from a backup. A key that went missing here would be deleted, so
//! anything unexpected is an error.

use anyhow::{Context, Result, anyhow, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use quorate_core::snapshot::RestorePoint;
use quorate_etcd::kv::Value;
use serde::Deserialize;

use super::difference::Past;

#[derive(Deserialize)]
#[serde(untagged)]
enum Line {
    Key { key: String, value: String, lease: i64 },
    First(RestorePoint),
    Last { keys: usize },
}

#[derive(Default)]
pub struct Exported<'a> {
    prefix: &'a [u8],
    /// The line that is still arriving.
    line: Vec<u8>,
    point: Option<RestorePoint>,
    keys: Past,
    count: Option<usize>,
}

impl<'a> Exported<'a> {
    pub fn new(prefix: &'a [u8]) -> Self {
        Self { prefix, ..Self::default() }
    }

    pub fn read(&mut self, bytes: &[u8]) -> Result<()> {
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") {
                self.end_line()?;
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<(RestorePoint, Past)> {
        if !self.line.is_empty() {
            self.end_line()?;
        }
        let point = self.point.filter(|_| self.count == Some(self.keys.len()));
        Ok((point.context("the agent's list of keys is incomplete")?, self.keys))
    }

    fn end_line(&mut self) -> Result<()> {
        // The parser's error could quote a value.
        let line = serde_json::from_slice(&std::mem::take(&mut self.line));
        let line = line.map_err(|_| anyhow!("the agent printed a line that this plugin cannot decode"))?;
        match (line, self.point, self.count) {
            (Line::First(point), None, _) => self.point = Some(point),
            (Line::Key { key, value, lease }, Some(_), None) => {
                let (key, bytes) = (BASE64_STANDARD.decode(key)?, BASE64_STANDARD.decode(value)?);
                ensure!(key.starts_with(self.prefix), "the agent listed a key outside the prefix");
                self.keys.insert(key, Value { bytes, lease });
            }
            (Line::Last { keys }, Some(_), None) => self.count = Some(keys),
            _ => bail!("the agent printed its lines in an unexpected order"),
        }
        Ok(())
    }
}
