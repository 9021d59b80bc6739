//! The format of a file of changes. It is a stored format.
//!
//! A line that names the format, a line of JSON, and then records. Each record is a protobuf message after its length
//! in four big-endian bytes. A length of zero ends them, and the SHA-256 of everything so far follows.

use std::io::{self, BufRead, Read, Write};

use prost::{Message, Oneof};
use quorate_core::{ClusterId, EtcdVersion, snapshot::RestorePoint};
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::description::{AuthState, Owner};

const FORMAT: &[u8] = b"quorate-changes 1\n";
const MAX_HEADER: u64 = 4096;
/// A damaged length must not make the reader take a whole file into memory. This is 85 times etcd's default limit
/// on a request.
const MAX_RECORD: u32 = 128 << 20;
/// Ends the records.
pub const END: [u8; 4] = [0; 4];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Header {
    #[serde(flatten)]
    pub owner: Owner,
    #[serde(rename = "clusterID")]
    pub cluster_id: ClusterId,
    pub etcd_version: Option<EtcdVersion>,
    pub from: RestorePoint,
}

/// Times are in milliseconds since 1970.
#[derive(Clone, PartialEq, Oneof)]
pub enum Record {
    /// Starts a revision. Its events follow, in order.
    #[prost(message, tag = "1")]
    Revision(Revision),
    /// A `KeyValue`, as etcd stores it.
    #[prost(bytes, tag = "2")]
    Put(Vec<u8>),
    #[prost(bytes, tag = "3")]
    Delete(Vec<u8>),
    /// Each file declares a lease before the first put that uses it.
    #[prost(message, tag = "4")]
    Lease(Lease),
    #[prost(int64, tag = "5")]
    Revoked(i64),
    /// No other lease exists.
    #[prost(message, tag = "6")]
    AllLeases(AllLeases),
    #[prost(int64, tag = "7")]
    Compacted(i64),
    /// The time of the records that follow, which belong to no revision.
    #[prost(int64, tag = "8")]
    Time(i64),
    #[prost(message, tag = "9")]
    AuthChanged(AuthChanged),
    /// What the agent has just seen. The users and roles themselves are only in the next snapshot.
    #[prost(message, tag = "10")]
    Auth(AuthState),
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Revision {
    #[prost(int64, tag = "1")]
    pub revision: i64,
    /// It was committed after this time, and before the agent saw it.
    #[prost(int64, tag = "2")]
    pub after: i64,
    #[prost(int64, tag = "3")]
    pub seen: i64,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Lease {
    #[prost(int64, tag = "1")]
    pub id: i64,
    /// Unset if the lease had ended before the agent could ask.
    #[prost(int64, optional, tag = "2")]
    pub ttl: Option<i64>,
}

#[derive(Clone, PartialEq, Message)]
pub struct AllLeases {
    #[prost(int64, repeated, tag = "1")]
    pub ids: Vec<i64>,
}

/// Users or roles changed, and only the snapshot that was then taken has them.
#[derive(Clone, Copy, PartialEq, Message)]
pub struct AuthChanged {
    #[prost(int64, tag = "1")]
    pub snapshot_time: i64,
    #[prost(int64, tag = "2")]
    pub snapshot_revision: i64,
}

#[derive(Message)]
struct Envelope {
    #[prost(oneof = "Record", tags = "1, 2, 3, 4, 5, 6, 7, 8, 9, 10")]
    record: Option<Record>,
}

impl Header {
    pub fn write(&self, file: &mut impl Write) -> io::Result<()> {
        file.write_all(FORMAT)?;
        writeln!(file, "{}", serde_json::json!(self))
    }
}

impl Record {
    pub fn write(self, file: &mut impl Write) -> io::Result<()> {
        let bytes = Envelope { record: Some(self) }.encode_to_vec();
        let length = u32::try_from(bytes.len()).ok().filter(|length| *length <= MAX_RECORD);
        file.write_all(&length.ok_or_else(too_large)?.to_be_bytes())?;
        file.write_all(&bytes)
    }
}

pub struct Reader<'a> {
    pub header: Header,
    file: &'a mut dyn BufRead,
    digest: Context,
    buffer: Vec<u8>,
}

pub fn invalid(why: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, why.into())
}

fn too_large() -> io::Error {
    invalid(format!("a record is over the limit of {} MiB", MAX_RECORD >> 20))
}

impl<'a> Reader<'a> {
    pub fn new(file: &'a mut dyn BufRead) -> io::Result<Self> {
        let (mut buffer, mut digest) = (Vec::new(), Context::new(&SHA256));
        let mut head = file.take(MAX_HEADER);
        head.read_until(b'\n', &mut buffer)?;
        if buffer != FORMAT {
            return Err(invalid("it does not start as a file of changes does"));
        }
        head.read_until(b'\n', &mut buffer)?;
        digest.update(&buffer);
        let header = serde_json::from_slice(&buffer[FORMAT.len()..]);
        Ok(Self {
            header: header.map_err(|_| invalid("its header cannot be decoded"))?,
            file,
            digest,
            buffer,
        })
    }

    /// `None` once the whole file has matched its checksum. Until then, nothing that was read can be relied on.
    pub fn record(&mut self) -> io::Result<Option<Record>> {
        let length = self.bytes(4)?.first_chunk().copied().map_or(0, u32::from_be_bytes);
        if length > MAX_RECORD {
            return Err(too_large());
        } else if length > 0 {
            let record =
                Envelope::decode(self.bytes(length.into())?).ok().and_then(|envelope| envelope.record);
            return record.map(Some).ok_or_else(|| invalid("a record cannot be decoded"));
        }
        let expected = self.digest.clone().finish();
        if self.bytes(32)? != expected.as_ref() || !self.file.fill_buf()?.is_empty() {
            return Err(invalid("its content does not match its checksum"));
        }
        Ok(None)
    }

    fn bytes(&mut self, length: u64) -> io::Result<&[u8]> {
        self.buffer.clear();
        if self.file.take(length).read_to_end(&mut self.buffer)? as u64 != length {
            return Err(invalid("it is cut short"));
        }
        self.digest.update(&self.buffer);
        Ok(&self.buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_over_the_limit_is_refused_before_anything_is_read() {
        let header = r#"{"namespace":"","cluster":"","uid":"","clusterID":"1","from":{"time":"2030-01-01T00:00:00Z","revision":1}}"#;
        let head = [FORMAT, header.as_bytes(), b"\n", &(MAX_RECORD + 1).to_be_bytes()].concat();
        let mut endless = io::BufReader::new(head.as_slice().chain(io::repeat(0)));
        let error = Reader::new(&mut endless).unwrap().record().err().unwrap();
        assert_eq!(error.to_string(), "a record is over the limit of 128 MiB");
    }
}
