//! Which backup to read, and the agent's arguments for it.

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::ResourceExt;
use quorate_core::EtcdCluster;
use quorate_core::snapshot::{BackupTarget, Location, RestorePoint};
use quorate_pods::etcd::{IDENTITIES, SCRATCH};
use serde_json::json;

#[derive(Debug, Default)]
pub struct Source {
    pub location: Location,
    /// Whose backup, as [`BackupTarget::cluster`] says it.
    pub cluster: Option<String>,
    /// A point that the backup is known to have reached. With it, the agent notices that the last files are lost.
    pub confirmed: Option<RestorePoint>,
    pub decryption_secret: Option<String>,
}

impl Source {
    /// The UID keeps out an earlier cluster of the same name.
    pub fn own(cluster: &EtcdCluster) -> Result<Self> {
        let backup = cluster.spec.backup.as_ref();
        let backup = backup.with_context(|| format!("{} has no spec.backup", cluster.name_any()))?;
        let status = cluster.status.as_ref().and_then(|status| status.backup.as_ref());
        Ok(Self {
            location: backup.destination.clone(),
            cluster: cluster.uid(),
            confirmed: status.and_then(|it| it.reached_in(&backup.destination, &cluster.metadata)),
            decryption_secret: None,
        })
    }

    pub fn list(&self, is_json: bool) -> Vec<String> {
        let mut args = vec!["list".into(), format!("--location={}", json!(self.location))];
        args.extend(self.cluster.iter().map(|cluster| format!("--cluster={cluster}")));
        args.extend(is_json.then(|| "--json".into()));
        args
    }

    /// The agent prints a snapshot, or with a prefix, the keys under it.
    pub fn export(&self, mut target: BackupTarget, prefix: Option<&[u8]>) -> Vec<String> {
        target.cluster.clone_from(&self.cluster);
        let mut args = vec![
            "export".into(),
            format!("--location={}", json!(self.location)),
            format!("--backup={}", json!(target)),
            format!("--scratch={SCRATCH}"),
        ];
        args.extend(self.confirmed.map(|point| format!("--confirmed={}", json!(point))));
        args.extend(self.decryption_secret.iter().map(|_| format!("--identities={IDENTITIES}")));
        args.extend(prefix.map(|prefix| format!("--prefix={}", BASE64_STANDARD.encode(prefix))));
        args
    }
}
