//! What etcd keeps in bbolt, and decodes when it starts.

use serde::de::IgnoredAny;

use crate::bolt::Bolt;
use crate::error::{Result, damaged};
use crate::proto::Kind::{Bytes, Number};
use crate::proto::decode;
use crate::reader::{Reader, Span};

pub const META_BUCKET: &[u8] = b"meta";
pub const FINISHED_COMPACTION: &[u8] = b"finishedCompactRev";
pub const SCHEDULED_COMPACTION: &[u8] = b"scheduledCompactRev";

/// Longer text is not checked.
const MAX_TEXT: u64 = 1 << 20;

/// The default is that of a new database.
#[derive(Default)]
pub struct Database {
    /// The last raft entry that it includes.
    pub consistent_index: u64,
    pub members: u64,
    pub last_key: Option<Revision>,
    pub finished_compaction: Revision,
    pub scheduled_compaction: Revision,
    /// The major and minor version.
    pub cluster_version: Option<(u32, u32)>,
}

#[derive(Clone, Copy, Default)]
pub struct Revision {
    pub main: i64,
    pub sub: i64,
}

impl Revision {
    fn read(reader: &mut Reader, span: &Span) -> Result<Self> {
        // A tombstone's has one more byte.
        if matches!(span.end - span.start, 17 | 18) && reader.array(span.start + 8)? == *b"_" {
            let main = i64::from_be_bytes(reader.array(span.start)?);
            let sub = i64::from_be_bytes(reader.array(span.start + 9)?);
            if main >= 0 && sub >= 0 {
                return Ok(Self { main, sub });
            }
        }
        damaged("a revision is malformed")
    }

    pub fn encode(self) -> Vec<u8> {
        [&self.main.to_be_bytes()[..], b"_", &self.sub.to_be_bytes()].concat()
    }
}

impl Database {
    /// Checks every page and record.
    pub fn read(bolt: &mut Bolt) -> Result<Self> {
        let mut database = Self::default();
        bolt.walk(|reader, bucket, key, value| database.take(reader, bucket, key, value))?;
        Ok(database)
    }

    /// The revision at which etcd would start.
    pub fn revision(&self) -> i64 {
        let last_key = self.last_key.map_or(1, |revision| revision.main);
        last_key.max(self.finished_compaction.main).max(self.scheduled_compaction.main)
    }

    fn take(&mut self, reader: &mut Reader, bucket: &[u8], key: Span, value: Span) -> Result<()> {
        match bucket {
            b"key" => {
                self.last_key = Some(Revision::read(reader, &key)?);
                decode(reader, value, [Bytes, Number, Number, Number, Bytes, Number])?;
            }
            b"lease" => _ = decode(reader, value, [Number; 3])?,
            b"alarm" => _ = decode(reader, key, [Number; 2])?,
            b"authUsers" => _ = decode(reader, value, [Bytes; 4])?,
            b"authRoles" => _ = decode(reader, value, [Bytes; 2])?,
            b"members" => {
                self.members += 1;
                let is_checked = value.end - value.start <= MAX_TEXT;
                if is_checked && serde_json::from_slice::<IgnoredAny>(reader.bytes(value)?).is_err() {
                    return damaged("a record cannot be decoded");
                }
            }
            b"cluster" if reader.bytes(key.clone())? == b"clusterVersion" => {
                let text =
                    String::from_utf8_lossy(reader.bytes(value.start..value.end.min(value.start + 32))?);
                let mut parts = text.split('.').map_while(|part| part.parse().ok());
                self.cluster_version = parts.next().zip(parts.next());
            }
            META_BUCKET => match reader.bytes(key)? {
                b"consistent_index" if value.end - value.start < 8 => {
                    return damaged("the consistent index is malformed");
                }
                b"consistent_index" => self.consistent_index = u64::from_be_bytes(reader.array(value.start)?),
                FINISHED_COMPACTION => self.finished_compaction = Revision::read(reader, &value)?,
                SCHEDULED_COMPACTION => self.scheduled_compaction = Revision::read(reader, &value)?,
                _ => {}
            },
            _ => {}
        }
        Ok(())
    }
}
