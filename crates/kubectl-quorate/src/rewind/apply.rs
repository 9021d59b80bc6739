//! Commits the transactions in order, stops at the first that fails, and says what was done.

use anyhow::{Result, bail};
use itertools::Itertools;
use quorate_etcd::{Error, kv::Write};

use super::difference::Change;
use super::render::{amount, key};

#[derive(Debug, Default, PartialEq)]
pub struct Outcome {
    /// The revision of each transaction that was committed.
    pub revisions: Vec<i64>,
    pub stop: Option<Stop>,
}

/// Why the next transaction is not known to be committed.
#[derive(Debug, PartialEq)]
pub enum Stop {
    /// One of its keys is no longer as it was shown.
    Conflict,
    Interrupted,
    /// etcd reports some timeouts as errors, so after any error the transaction may still be committed.
    Failed(Error),
}

pub async fn apply(
    batches: &[&[Change]],
    mut commit: impl AsyncFnMut(&[Write]) -> Result<Option<i64>, Error>,
    is_interrupted: impl Fn() -> bool,
) -> Outcome {
    let mut revisions = Vec::new();
    for batch in batches {
        if is_interrupted() {
            return Outcome { revisions, stop: Some(Stop::Interrupted) };
        }
        match commit(&batch.iter().map(Change::write).collect_vec()).await {
            Ok(Some(revision)) => revisions.push(revision),
            Ok(None) => return Outcome { revisions, stop: Some(Stop::Conflict) },
            Err(error) => return Outcome { revisions, stop: Some(Stop::Failed(error)) },
        }
    }
    Outcome { revisions, stop: None }
}

/// The revisions that were compared.
#[derive(Clone, Copy)]
pub struct Compared {
    pub then: i64,
    pub now: i64,
}

impl Outcome {
    /// `command` writes the command that rewinds the prefix to a revision. A duration would mean another time
    /// when it is run again.
    pub fn report(
        &self,
        batches: &[&[Change]],
        compared: Compared,
        command: impl Fn(i64) -> String,
    ) -> Result<String> {
        let (done, left) = batches.split_at(self.revisions.len().min(batches.len()));
        let keys = |batches: &[&[Change]]| amount(batches.iter().map(|it| it.len()).sum(), "key");
        // Undoing to the revision that was shown would also undo what clients wrote while the user read it.
        let before = self.revisions.first().map_or(compared.now, |first| first - 1);
        let undo = format!("To undo it, rewind to revision {before}:\n  {}", command(before));
        let Some(stop) = &self.stop else {
            let how = amount(done.len(), "transaction");
            return Ok(format!("Rewound {} to revision {}, in {how}. {undo}", keys(done), compared.then));
        };
        let why = match stop {
            Stop::Conflict => {
                "a key was written after the difference was read, and is not overwritten".into()
            }
            Stop::Interrupted => "interrupted".into(),
            Stop::Failed(error) => {
                format!("a transaction failed, and may or may not have been committed: {error}")
            }
        };
        let go_on = format!("To see the difference as it is now, and go on:\n  {}", command(compared.then));
        if done.is_empty() && !matches!(stop, Stop::Failed(_)) {
            bail!("{why}. Nothing was changed. {go_on}");
        }
        let next = left.iter().copied().flatten().next().map(|it| key(&it.key)).unwrap_or_default();
        bail!("{why}\nRewound: {}. Left: {}, from {next} on.\n{go_on}\n{undo}", keys(done), keys(left))
    }
}
