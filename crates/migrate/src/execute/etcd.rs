//! The etcd tasks: taking a snapshot and copying Secrets.

use std::io::{Read, Write};
use std::{collections::BTreeMap, fs, path::Path, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::{ByteString, api::core::v1::Secret, jiff::Timestamp};
use quorate_etcd::{Client, Summary, Verifier};
use serde_json::json;

use super::objects;
use crate::model::etcd::{Baseline, SecretCopy, Task};
use crate::model::{Journal, Options, new_metadata};
use crate::observe::etcd::{Connector, fetch_values};
use crate::{client::NamespaceClient, facts::etcd::ValueSources};

pub async fn perform(
    task: Task,
    ns: &NamespaceClient,
    journal: &Journal,
    options: &Options,
) -> Result<Option<String>> {
    match &task {
        Task::Snapshot { .. } if options.skip_backup => Ok(Some("skipped".into())),
        Task::Snapshot { pod } => {
            let baseline: Baseline = journal.plan.baseline()?;
            let connector = Connector::fetch(&baseline.access, ns, &[]).await?;
            let (client, _) =
                connector.connect(&ns.pod(pod).await?, baseline.members.get(pod).copied()).await?;
            let name = format!("{}.{}", ns.name, journal.subject.name());
            snapshot(&client.within(Duration::from_secs(60)), &options.backup_dir, &name).await.map(Some)
        }
        Task::Copy(copy) => copy_secret(ns, copy).await.map(|()| None),
    }
}

async fn copy_secret(ns: &NamespaceClient, copy: &SecretCopy) -> Result<()> {
    let (mut sources, mut data) = (ValueSources::default(), BTreeMap::new());
    fetch_values(&mut sources, ns, copy.keys.values().flatten()).await?;
    for (key, locations) in &copy.keys {
        let values: Vec<_> = locations.iter().map(|location| sources.require(location)).try_collect()?;
        data.insert(key.clone(), ByteString(values.join(&b'\n')));
    }
    let metadata = new_metadata(&copy.name);
    objects::create(ns, &json!(Secret { metadata, data: Some(data), ..Secret::default() })).await
}

/// The file gets its final name only after it has been synced and verified.
async fn snapshot(client: &Client, directory: &Path, name: &str) -> Result<String> {
    let partial = directory.join(format!(".{name}.partial"));
    let cannot_write =
        || format!("cannot write in {}; pass another --backup-dir, or --skip-backup", directory.display());
    let mut options = fs::File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    _ = fs::remove_file(&partial);
    let open =
        fs::create_dir_all(directory).and_then(|()| options.write(true).create_new(true).open(&partial));
    let mut file = open.with_context(cannot_write)?;
    let save = async {
        let mut snapshot = client.snapshot().await?;
        while let Some(bytes) = snapshot.chunk().await? {
            file.write_all(&bytes).with_context(cannot_write)?;
        }
        file.sync_all().with_context(cannot_write)?;
        verify(&partial).context("the snapshot on disk")
    };
    let Summary { size, checksum } = save.await.inspect_err(|_| drop(fs::remove_file(&partial)))?;
    let path = directory.join(format!("{name}.{}.db", Timestamp::now().strftime("%Y%m%dT%H%M%SZ")));
    fs::rename(&partial, &path).with_context(cannot_write)?;
    Ok(format!("{}, {size} bytes, {checksum}", std::path::absolute(&path)?.display()))
}

fn verify(path: &Path) -> Result<Summary> {
    let (mut file, mut verifier, mut buffer) = (fs::File::open(path)?, Verifier::default(), vec![0; 1 << 16]);
    loop {
        match file.read(&mut buffer)? {
            0 => return Ok(verifier.finish()?),
            length => verifier.update(buffer.get(..length).unwrap_or_default())?,
        }
    }
}
