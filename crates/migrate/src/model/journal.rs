//! The record of one migration, stored in the cluster's namespace.
//!
//! It never contains a Secret's data. It is still stored as a Secret, because a Pod template may contain a password.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret, jiff::Timestamp};
use kube::{ResourceExt, api::ObjectMeta};
use serde::{Deserialize, Serialize};

use super::command::{Store, Subject};
use super::{object::new_metadata, plan::Plan, step::Step};

const VERSION: u32 = 1;
const KEY: &str = "journal.json";
/// The type of the Secrets that hold journals.
pub const JOURNAL_TYPE: &str = "quorate.io/migration";
/// The API server limits a Secret to 1 MiB. This leaves room for the steps of a rollback.
const LIMIT: usize = 800 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Phase {
    Applying,
    Applied,
    RollingBack,
    RolledBack,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    pub version: u32,
    pub subject: Subject,
    pub store: Store,
    pub phase: Phase,
    pub plan: Plan,
    /// One entry for each finished step. The next step may also have run, without being recorded.
    pub done: Vec<Entry>,
    #[serde(default, rename = "reversal")]
    pub rollback_steps: Vec<Step>,
    #[serde(default)]
    pub undone: Vec<Entry>,
    /// Why the last run stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// The replaced Pods that made the last run stop. Running the command again accepts exactly these.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub replaced_pods: Vec<String>,
    #[serde(skip)]
    pub(crate) resource_version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
}

impl Journal {
    /// A new journal. Saving it replaces `earlier`, if there is one.
    pub fn new(subject: Subject, store: Store, plan: Plan, earlier: Option<&Self>) -> Self {
        Self {
            version: VERSION,
            subject,
            store,
            phase: Phase::Applying,
            plan,
            done: Vec::new(),
            rollback_steps: Vec::new(),
            undone: Vec::new(),
            error: None,
            replaced_pods: Vec::new(),
            resource_version: earlier.and_then(|earlier| earlier.resource_version.clone()),
        }
    }

    pub fn name(subject: &Subject) -> String {
        format!("quorate-migration-{}", subject.name())
    }

    /// The steps of the migration or rollback in progress, and the entries for those that are finished.
    pub fn progress(&self) -> (&[Step], &[Entry]) {
        match self.phase {
            Phase::Applying | Phase::Applied => (&self.plan.steps, &self.done),
            Phase::RollingBack | Phase::RolledBack => (&self.rollback_steps, &self.undone),
        }
    }

    pub(crate) fn record(&mut self, entry: Entry) {
        let (entries, end) = match self.phase {
            Phase::Applying | Phase::Applied => (&mut self.done, Phase::Applied),
            Phase::RollingBack | Phase::RolledBack => (&mut self.undone, Phase::RolledBack),
        };
        entries.push(entry);
        if entries.len() >= self.progress().0.len() {
            self.phase = end;
        }
        (self.error, self.replaced_pods) = (None, Vec::new());
    }

    pub(crate) fn begin_rollback(&mut self, steps: Vec<Step>) {
        (self.phase, self.rollback_steps) = (Phase::RollingBack, steps);
        (self.error, self.replaced_pods) = (None, Vec::new());
    }

    pub fn decode(secret: &Secret) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let name = secret.name_any();
        let data = secret.data.as_ref().and_then(|data| data.get(KEY));
        let Some(ByteString(data)) = data.filter(|_| secret.type_.as_deref() == Some(JOURNAL_TYPE)) else {
            bail!("the Secret {name} exists, but it is not a migration's journal");
        };
        let damaged = || format!("the journal in the Secret {name} is damaged");
        let Versioned { version } = serde_json::from_slice(data).with_context(damaged)?;
        ensure!(
            version == VERSION,
            "the journal in the Secret {name} has format {version}; use the quorate-migrate that wrote it"
        );
        let journal: Self = serde_json::from_slice(data).with_context(damaged)?;
        let is_consistent = journal.done.len() <= journal.plan.steps.len()
            && journal.undone.len() <= journal.rollback_steps.len();
        ensure!(is_consistent, "{}: it has finished more steps than it has", damaged());
        Ok(Self { resource_version: secret.resource_version(), ..journal })
    }

    pub fn encode(&self) -> Result<Secret> {
        let (name, data) = (Self::name(&self.subject), serde_json::to_vec(self)?);
        let is_new = self.phase == Phase::Applying && self.done.is_empty();
        let fits = !is_new || data.len() <= LIMIT;
        ensure!(fits, "the original objects are too large for a journal of 800 KiB");
        Ok(Secret {
            metadata: ObjectMeta { resource_version: self.resource_version.clone(), ..new_metadata(&name) },
            type_: Some(JOURNAL_TYPE.into()),
            data: Some(BTreeMap::from([(KEY.into(), ByteString(data))])),
            ..Secret::default()
        })
    }
}
