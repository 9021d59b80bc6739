//! The agent's settings, and its connections.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};

use k8s_openapi::jiff::Timestamp;
use quorate_core::snapshot::{Location, Retention};
use quorate_core::{ClusterId, MemberId};
use quorate_etcd::Expected;
use quorate_runtime::lock;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;

use super::state::State;
use crate::agent::backup::description::Owner;
use crate::agent::report::{Cause, Fault};
use crate::agent::source::{self, Member, Source};
use crate::{agent::store::Store, json};

#[derive(Clone, clap::Args)]
pub struct Args {
    /// The prefix or folder, as JSON
    #[arg(long, value_parser = json::<Location>)]
    pub destination: Location,

    /// The EtcdCluster, as JSON: `namespace`, `cluster` and `uid`
    #[arg(long, value_parser = json::<Owner>)]
    pub owner: Owner,

    /// The ID of the cluster that the members must belong to
    #[arg(long)]
    pub cluster_id: ClusterId,

    /// A file that is read again whenever it is needed, as JSON: `members`, `memberIDs`, `retention` and so on
    #[arg(long)]
    pub settings: PathBuf,

    /// A directory with whichever of ca.crt, tls.crt, tls.key and password* the cluster asks for
    #[arg(long)]
    pub credentials: Option<PathBuf>,

    /// How often changes are written
    #[arg(long, default_value = "5", value_name = "SECONDS", value_parser = clap::value_parser!(u32).range(1..))]
    pub interval: u32,

    /// A directory for changes that have yet to be uploaded, and for working copies of snapshots
    #[arg(long)]
    pub scratch: PathBuf,

    /// The port on which to answer `GET /backup`
    #[arg(long)]
    pub port: u16,
}

/// What changes while the agent runs. The controller keeps it in an annotation of the Pod.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Settings {
    pub members: Vec<Member>,
    /// Over plain HTTP, only these are sent a password.
    #[serde(rename = "memberIDs")]
    pub member_ids: Vec<MemberId>,
    /// It is no argument, because a restart would lose the changes that wait for room in a full store.
    pub retention: Option<Retention>,
    pub may_prune: bool,
    /// A verification found the backup damaged at this time, so it needs a later snapshot of the cluster.
    pub damaged_at: Option<Timestamp>,
}

pub struct Context {
    pub args: Args,
    /// The cluster's own folder in the destination. Nothing outside it is read, written or removed.
    pub store: Store,
    pub state: Mutex<State>,
    /// Asks for the store to be listed again.
    pub rescan: Notify,
}

impl Context {
    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn settings(&self) -> Settings {
        std::fs::read_to_string(&self.args.settings)
            .ok()
            .and_then(|text| json(&text).ok())
            .unwrap_or_default()
    }

    /// A member that has every write which was acknowledged before this call: this one, or any.
    pub async fn connect(&self, member: Option<&str>) -> Result<Source, Fault> {
        let Settings { mut members, member_ids, .. } = self.settings();
        members.retain(|it| member.is_none_or(|name| name == it.name));
        if members.is_empty() {
            return Err(Fault::new(Cause::Unreachable, "No member is running"));
        }
        let expected = Expected { cluster: Some(self.args.cluster_id), members: member_ids };
        let source = source::choose(&members, &expected, self.args.credentials.as_deref()).await?;
        source
            .has_quorum
            .then_some(source)
            .ok_or_else(|| Fault::new(Cause::Unreachable, "No member has a quorum"))
    }

    /// A file's name, with the extensions of the destination's compression and encryption.
    pub fn file_name(&self, history: &str, name: &str) -> String {
        format!("{history}/{name}{}", self.args.destination.extension())
    }

    pub fn scratch_fault(&self, error: impl std::fmt::Display) -> Fault {
        Fault::new(Cause::Interrupted, format!("Cannot use the agent's own disk space: {error}"))
    }
}
