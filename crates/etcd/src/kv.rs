//! Reading a prefix at one revision, and writing keys only if they have not changed since.

use std::collections::BTreeMap;

use crate::pb::{self, kv_client::KvClient, request_op::Request};
use crate::{Client, Error};

const EQUAL: i32 = 0;
const MOD_REVISION: i32 = 2;
/// etcd limits a page by its keys only, and builds all of it in memory. So pages start small.
const FIRST_PAGE: usize = 16;
const LARGEST_PAGE: usize = 2048;
const PAGE_BYTES: usize = 8 << 20;

/// What a put stores.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Value {
    pub bytes: Vec<u8>,
    /// 0 is none.
    pub lease: i64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Stored {
    pub value: Value,
    pub mod_revision: i64,
}

/// A put or a deletion, with its guard.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Write<'a> {
    pub key: &'a [u8],
    /// The mod revision that the key must have. With 0, it must not exist.
    pub mod_revision: i64,
    /// `None` deletes the key.
    pub value: Option<&'a Value>,
}

impl Client {
    /// Every key that started with `prefix` at a revision. The deadline applies to each page.
    pub async fn read_prefix(
        &self,
        prefix: &[u8],
        revision: i64,
    ) -> Result<BTreeMap<Vec<u8>, Stored>, Error> {
        let mut client = KvClient::new(self.service()).max_decoding_message_size(usize::MAX);
        let (mut keys, mut key, mut limit) = (BTreeMap::new(), prefix.to_vec(), FIRST_PAGE);
        loop {
            let range_end = prefix_end(prefix);
            let request =
                pb::RangeRequest { key, range_end, revision, limit: limit as i64, ..Default::default() };
            let page = self.call(client.range(request)).await?;
            let largest = page.kvs.iter().map(|it| it.key.len() + it.value.len()).max().unwrap_or_default();
            limit = (PAGE_BYTES / largest.max(1)).clamp(1, LARGEST_PAGE.min(limit * 4));
            let next = page.kvs.last().filter(|_| page.more).map(|last| [&last.key[..], &[0]].concat());
            keys.extend(page.kvs.into_iter().map(stored));
            let Some(next) = next else { return Ok(keys) };
            key = next;
        }
    }

    /// One key, and the store's revision. A serializable read needs no quorum, and may be stale.
    pub async fn get(&self, key: &[u8], serializable: bool) -> Result<(Option<Stored>, i64), Error> {
        let request = pb::RangeRequest { key: key.into(), serializable, ..Default::default() };
        let mut answer = self.call(KvClient::new(self.service()).range(request)).await?;
        Ok((answer.kvs.pop().map(|it| stored(it).1), revision(answer.header)?))
    }

    /// Puts a value whatever the key holds, and returns the revision of that.
    pub async fn set(&self, key: &[u8], value: &[u8]) -> Result<i64, Error> {
        let put = Request::RequestPut(pb::PutRequest { key: key.into(), value: value.into(), lease: 0 });
        let request =
            pb::TxnRequest { compare: Vec::new(), success: vec![pb::RequestOp { request: Some(put) }] };
        revision(self.call(KvClient::new(self.service()).txn(request)).await?.header)
    }

    /// One transaction. Returns its revision, or `None` if a guard failed and nothing was written.
    pub async fn write_guarded(&self, writes: &[Write<'_>]) -> Result<Option<i64>, Error> {
        let guard = |write: &Write| pb::Compare {
            result: EQUAL,
            target: MOD_REVISION,
            key: write.key.into(),
            target_union: Some(pb::compare::TargetUnion::ModRevision(write.mod_revision)),
        };
        let operation = |write: &Write| {
            let key = write.key.into();
            let request = match write.value.cloned() {
                Some(Value { bytes, lease }) => {
                    Request::RequestPut(pb::PutRequest { key, value: bytes, lease })
                }
                None => Request::RequestDeleteRange(pb::DeleteRangeRequest { key, range_end: Vec::new() }),
            };
            pb::RequestOp { request: Some(request) }
        };
        let request = pb::TxnRequest {
            compare: writes.iter().map(guard).collect(),
            success: writes.iter().map(operation).collect(),
        };
        let response = self.call(KvClient::new(self.service()).txn(request)).await?;
        response.succeeded.then(|| revision(response.header)).transpose()
    }
}

fn stored(pb::KeyValue { key, value, lease, mod_revision, .. }: pb::KeyValue) -> (Vec<u8>, Stored) {
    (key, Stored { value: Value { bytes: value, lease }, mod_revision })
}

fn revision(header: Option<pb::ResponseHeader>) -> Result<i64, Error> {
    header.map(|header| header.revision).ok_or_else(|| Error::Transport("the answer has no header".into()))
}

/// The first key after all that start with `prefix`. If there is none, etcd takes a zero byte for "to the end".
pub(crate) fn prefix_end(prefix: &[u8]) -> Vec<u8> {
    match prefix.iter().rposition(|byte| *byte < u8::MAX) {
        Some(at) => [&prefix[..at], &[prefix[at] + 1]].concat(),
        None => vec![0],
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prefix_ends_before_the_first_key_that_lacks_it() {
        assert_eq!(prefix_end(b"/app/"), b"/app0");
        assert_eq!(prefix_end(b"a\xff\xff"), b"b");
        assert_eq!(prefix_end(b"\xff"), [0]);
    }
}
