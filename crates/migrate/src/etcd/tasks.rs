//! The steps that are more than a write to Kubernetes.

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{Read, Write},
    path::Path,
    time::Duration,
};

use anyhow::{Context, Result};
use k8s_openapi::{ByteString, api::core::v1::Secret, jiff::Timestamp};
use quorate_etcd::{Client, Summary, Verifier};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    Baseline,
    files::{Place, Vault},
};
use crate::{Action, Journal, Options, Site, Step};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Task {
    Snapshot { pod: String },
    Copy(Copy),
}

/// A Secret to make. Each key's values are joined.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Copy {
    pub name: String,
    pub keys: BTreeMap<String, Vec<Place>>,
}

impl Task {
    pub fn step(&self) -> Step {
        let title = match self {
            Self::Snapshot { pod } => format!("Take a snapshot from {pod}, and verify it"),
            Self::Copy(Copy { name, keys }) => {
                format!("Copy {} into the Secret {name}", keys.keys().cloned().collect::<Vec<_>>().join(", "))
            }
        };
        Step::new(title, Action::Task { task: json!(self) })
    }

    pub async fn perform(&self, site: &Site, journal: &Journal, options: &Options) -> Result<Option<String>> {
        match self {
            Self::Snapshot { .. } if options.skip_backup => Ok(Some("skipped".into())),
            Self::Snapshot { pod } => {
                let baseline = Baseline::of(journal)?;
                let (keys, member) =
                    (baseline.access.fetch(site, &[]).await?, baseline.members.get(pod).copied());
                let pod = site.pod(pod).await?;
                let (client, _) = keys.connect(site, &pod, member).await?;
                let name = format!("{}.{}", site.namespace, journal.subject.name());
                snapshot(&client.within(Duration::from_secs(60)), &options.backup_dir, &name).await.map(Some)
            }
            Self::Copy(copy) => copy.make(site).await.map(|()| None),
        }
    }
}

impl Copy {
    async fn make(&self, site: &Site) -> Result<()> {
        let (mut vault, mut data) = (Vault::default(), BTreeMap::new());
        vault.fetch(site, self.keys.values().flatten()).await?;
        for (key, places) in &self.keys {
            let read = |place| vault.read(place).with_context(|| format!("{place:?} is gone"));
            data.insert(
                key.clone(),
                ByteString(places.iter().map(read).collect::<Result<Vec<_>>>()?.join(&b'\n')),
            );
        }
        let metadata = crate::pruning::on_new(&self.name);
        crate::execute::create(site, &json!(Secret { metadata, data: Some(data), ..Secret::default() })).await
    }
}

/// The file gets its name only once it is on disk and has been read back.
async fn snapshot(client: &Client, directory: &Path, name: &str) -> Result<String> {
    let partial = directory.join(format!(".{name}.partial"));
    let cannot =
        || format!("cannot write in {}; pass another --backup-dir, or --skip-backup", directory.display());
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    _ = fs::remove_file(&partial);
    let open =
        fs::create_dir_all(directory).and_then(|()| options.write(true).create_new(true).open(&partial));
    let mut file = open.with_context(cannot)?;
    let save = async {
        let mut snapshot = client.snapshot().await?;
        while let Some(bytes) = snapshot.chunk().await? {
            file.write_all(&bytes).with_context(cannot)?;
        }
        file.sync_all().with_context(cannot)?;
        verify(&partial)
    };
    let Summary { size, checksum } = save.await.inspect_err(|_| drop(fs::remove_file(&partial)))?;
    let path = directory.join(format!("{name}.{}.db", Timestamp::now().strftime("%Y%m%dT%H%M%SZ")));
    fs::rename(&partial, &path).with_context(cannot)?;
    Ok(format!("{}, {size} bytes, {checksum}", std::path::absolute(&path)?.display()))
}

fn verify(path: &Path) -> Result<Summary> {
    let (mut file, mut verifier, mut buffer) = (File::open(path)?, Verifier::default(), vec![0; 1 << 16]);
    loop {
        let verified = match file.read(&mut buffer)? {
            0 => return verifier.finish().context("the snapshot on disk"),
            length => verifier.update(buffer.get(..length).unwrap_or_default()),
        };
        verified.context("the snapshot on disk")?;
    }
}
