//! The writes that put a prefix back, and the transactions that they fit in.

use std::collections::{BTreeMap, BTreeSet};

use itertools::{EitherOrBoth, Itertools};
use quorate_core::{EtcdCluster, budget::LARGEST_REQUEST};
use quorate_etcd::kv::{Stored, Value, Write};

/// The default of etcd's `--max-txn-ops`.
const MOST_OPERATIONS: usize = 128;
/// More than protobuf adds to a guard and a put.
const WRITE_OVERHEAD: usize = 64;
/// More than etcd adds to a request before it checks the size.
const REQUEST_OVERHEAD: usize = 1024;

pub type Past = BTreeMap<Vec<u8>, Value>;

#[derive(Debug, PartialEq)]
pub struct Change {
    pub key: Vec<u8>,
    pub now: Option<Stored>,
    /// What it is to be.
    pub then: Option<Value>,
    /// It had a lease, and is put back without one.
    pub loses_lease: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, derive_more::Display)]
pub enum Action {
    #[display("create")]
    Create,
    #[display("change")]
    Change,
    #[display("delete")]
    Delete,
    /// Its lease is gone.
    #[display("skip")]
    Skip,
}

impl Change {
    pub fn action(&self) -> Action {
        match (&self.now, &self.then) {
            (None, _) => Action::Create,
            (_, None) => Action::Delete,
            _ => Action::Change,
        }
    }

    /// It succeeds only if the key is still as it was shown.
    pub fn write(&self) -> Write<'_> {
        let mod_revision = self.now.as_ref().map_or(0, |now| now.mod_revision);
        Write { key: &self.key, mod_revision, value: self.then.as_ref() }
    }
}

/// Both lists are in the order of their keys.
#[derive(Debug, Default, PartialEq)]
pub struct Difference {
    pub changes: Vec<Change>,
    /// Left as they are, because the lease that they had is gone.
    pub skipped: Vec<Change>,
    pub unchanged: usize,
}

impl Difference {
    /// `leases` are those that exist now. A key whose lease is gone would have been deleted with it, and nobody
    /// would renew a new one. So it comes back only with `restores_expired`.
    pub fn new(
        past: Past,
        now: BTreeMap<Vec<u8>, Stored>,
        leases: &BTreeSet<i64>,
        restores_expired: bool,
    ) -> Self {
        let mut difference = Self::default();
        for pair in past.into_iter().merge_join_by(now, |then, now| then.0.cmp(&now.0)) {
            let (key, mut then, now) = match pair {
                EitherOrBoth::Both((key, then), (_, now)) => (key, Some(then), Some(now)),
                EitherOrBoth::Left((key, then)) => (key, Some(then), None),
                EitherOrBoth::Right((key, now)) => (key, None, Some(now)),
            };
            let is_expired = then.as_ref().is_some_and(|it| it.lease != 0 && !leases.contains(&it.lease));
            let is_same = then.as_ref().zip(now.as_ref()).is_some_and(|(then, now)| {
                // Its owner may have written it again under a new lease.
                then.bytes == now.value.bytes && (then.lease == now.value.lease || is_expired)
            });
            if is_same {
                difference.unchanged += 1;
            } else if is_expired && !restores_expired {
                difference.skipped.push(Change { key, now, then, loses_lease: false });
            } else {
                then.iter_mut().filter(|_| is_expired).for_each(|it| it.lease = 0);
                difference.changes.push(Change { key, now, then, loses_lease: is_expired });
            }
        }
        difference
    }

    pub fn of(&self, action: Action) -> impl Iterator<Item = &Change> {
        let all = if action == Action::Skip { &self.skipped } else { &self.changes };
        all.iter().filter(move |it| action == Action::Skip || it.action() == action)
    }

    /// As few transactions as the order allows. A write that may be too large for any goes alone, for etcd to judge.
    pub fn batches(&self, limits: Limits) -> Vec<&[Change]> {
        let (mut batches, mut start, mut bytes) = (Vec::new(), 0, REQUEST_OVERHEAD);
        for (index, change) in self.changes.iter().enumerate() {
            let size =
                2 * change.key.len() + change.then.as_ref().map_or(0, |it| it.bytes.len()) + WRITE_OVERHEAD;
            if index > start && (index - start >= limits.operations || bytes + size > limits.bytes) {
                batches.push(&self.changes[start..index]);
                (start, bytes) = (index, REQUEST_OVERHEAD);
            }
            bytes += size;
        }
        batches.extend(Some(&self.changes[start..]).filter(|rest| !rest.is_empty()));
        batches
    }
}

/// What etcd accepts in one transaction.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Limits {
    pub operations: usize,
    pub bytes: usize,
}

impl Limits {
    pub fn of(cluster: &EtcdCluster) -> Self {
        let flag = |name| cluster.spec.options.extra_arg(name)?.parse().ok();
        Self {
            operations: flag("max-txn-ops").unwrap_or(MOST_OPERATIONS),
            bytes: flag("max-request-bytes").unwrap_or(LARGEST_REQUEST as usize),
        }
    }
}
