//! The record of one migration, kept in its namespace.
//!
//! It is a Secret, although it holds no Secret's data: a Pod template may have a password written in it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::{ByteString, api::core::v1::Secret, jiff::Timestamp};
use kube::{
    ResourceExt,
    api::{ObjectMeta, PostParams},
};
use serde::{Deserialize, Serialize};

use crate::{Plan, Site, Step, Store, Subject, pruning, site::request};

const VERSION: u32 = 1;
const KEY: &str = "journal.json";
const TYPE: &str = "quorate.io/migration";
/// The API server's limit for a Secret is 1 MiB. The rest is room for the steps of a rollback.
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
    /// One entry for each of the plan's steps that has been taken. The next may have been taken too.
    pub done: Vec<Entry>,
    #[serde(default)]
    pub reversal: Vec<Step>,
    #[serde(default)]
    pub undone: Vec<Entry>,
    /// Why the last run stopped.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    #[serde(skip)]
    resource_version: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
}

impl Journal {
    /// A journal that takes the place of `earlier`, if there is one.
    pub fn new(subject: Subject, store: Store, plan: Plan, earlier: Option<&Self>) -> Self {
        Self {
            version: VERSION,
            subject,
            store,
            phase: Phase::Applying,
            plan,
            done: Vec::new(),
            reversal: Vec::new(),
            undone: Vec::new(),
            error: None,
            resource_version: earlier.and_then(|earlier| earlier.resource_version.clone()),
        }
    }

    pub fn name(subject: &Subject) -> String {
        format!("quorate-migration-{}", subject.name())
    }

    /// The steps of the direction that it is going in, and the record of those taken.
    pub fn course(&self) -> (&[Step], &[Entry]) {
        match self.phase {
            Phase::Applying | Phase::Applied => (&self.plan.steps, &self.done),
            Phase::RollingBack | Phase::RolledBack => (&self.reversal, &self.undone),
        }
    }

    pub(crate) fn record(&mut self, result: Option<String>) {
        let entry = Entry { at: Timestamp::now(), result };
        let (steps, entries, end) = match self.phase {
            Phase::Applying | Phase::Applied => (&self.plan.steps, &mut self.done, Phase::Applied),
            Phase::RollingBack | Phase::RolledBack => (&self.reversal, &mut self.undone, Phase::RolledBack),
        };
        entries.push(entry);
        if entries.len() >= steps.len() {
            self.phase = end;
        }
        self.error = None;
    }

    pub fn decode(secret: &Secret) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        let name = secret.name_any();
        let data = secret.data.as_ref().and_then(|data| data.get(KEY));
        let Some(ByteString(data)) = data.filter(|_| secret.type_.as_deref() == Some(TYPE)) else {
            bail!("the Secret {name} is in the way: it is not a migration's journal");
        };
        let damaged = || format!("the journal in the Secret {name} is damaged");
        let Versioned { version } = serde_json::from_slice(data).with_context(damaged)?;
        ensure!(
            version == VERSION,
            "the journal in the Secret {name} has format {version}; use the quorate-migrate that wrote it"
        );
        let journal = serde_json::from_slice(data).with_context(damaged)?;
        Ok(Self { resource_version: secret.resource_version(), ..journal })
    }

    pub(crate) async fn load(site: &Site, subject: &Subject) -> Result<Option<Self>> {
        site.get(&Self::name(subject)).await?.as_ref().map(Self::decode).transpose()
    }

    /// Selects the Secrets that hold journals.
    pub(crate) fn selector() -> kube::api::ListParams {
        kube::api::ListParams::default().fields(&format!("type={TYPE}"))
    }

    /// Fails if another run has written the journal since this one read it.
    pub(crate) async fn store(&mut self, site: &Site) -> Result<()> {
        let (name, data) = (Self::name(&self.subject), serde_json::to_vec(self)?);
        let is_new = self.phase == Phase::Applying && self.done.is_empty();
        ensure!(
            !is_new || data.len() <= LIMIT,
            "the original objects are too large for a journal of 800 KiB"
        );
        let secret = Secret {
            metadata: ObjectMeta {
                resource_version: self.resource_version.clone(),
                ..pruning::on_new(&name)
            },
            type_: Some(TYPE.into()),
            data: Some(BTreeMap::from([(KEY.into(), ByteString(data))])),
            ..Secret::default()
        };
        let (api, params) = (site.api::<Secret>(), PostParams::default());
        let stored = match self.resource_version {
            Some(_) => request(api.replace(&name, &params, &secret)).await,
            None => request(api.create(&params, &secret)).await,
        };
        if stored.as_ref().is_err_and(crate::site::is_conflict) {
            bail!("another run of quorate-migrate is working on {}", self.subject);
        }
        self.resource_version = stored.context("cannot write the journal")?.resource_version();
        Ok(())
    }
}
