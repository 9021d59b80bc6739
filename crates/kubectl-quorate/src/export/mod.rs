//! `export`: writes a member's files to a folder. Everything is read before anything is written.

mod disk;
mod old_configs;

use std::io::{Write, stdout};
use std::{collections::BTreeMap, net::Ipv4Addr, path::PathBuf};

use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::api::ObjectMeta;
use quorate_core::external::{self, HostFile};
use quorate_core::{ConditionType, EtcdCluster, metadata::label, names};
use serde::Deserialize;

use crate::{client::Client, conditions::condition};

#[derive(clap::Args)]
pub struct Args {
    /// An EtcdCluster with spec.externallyManagedMemberAddresses
    #[arg(value_parser = crate::names::name)]
    cluster: String,

    /// The member's address
    #[arg(long, value_name = "ADDRESS")]
    member: Ipv4Addr,

    /// The host's root, such as /. The files go in DIR/var/lib/quorate/NAMESPACE/CLUSTER
    #[arg(long, value_name = "DIR")]
    root: PathBuf,

    /// Then put the static Pod in this folder, which is not under --root. If it has changed, the kubelet restarts the member
    #[arg(long, value_name = "DIR")]
    manifests: Option<PathBuf>,
}

impl Args {
    pub async fn run(&self, client: &Client) -> Result<()> {
        if let Some(folder) = &self.manifests {
            ensure!(folder.is_dir(), "--manifests: {} is not a folder", folder.display());
        }
        let member = external::member(&self.cluster, self.member);
        let published = self.published(client, &member).await?;
        let entry = |key: &str| {
            let map = external::config_map(&self.cluster);
            published.get(key).with_context(|| format!("the ConfigMap {map} has no {key}"))
        };
        let list = external::files_key(&member);
        let list: Vec<HostFile> =
            serde_json::from_str(entry(&list)?).with_context(|| format!("cannot read {list}"))?;

        let directory = external::directory(&client.namespace, &self.cluster);
        let folder = self.root.join(directory.trim_start_matches('/'));
        let (secrets, mut files) = (self.secrets(client, &list).await?, Vec::new());
        for HostFile { path, secret, key, .. } in &list {
            let content = match secret {
                None => entry(key)?.as_bytes(),
                Some(name) => {
                    let bytes = secrets.get(name).and_then(|secret| secret.data.as_ref()?.get(key));
                    &bytes.with_context(|| format!("the Secret {name} has no {key}"))?.0
                }
            };
            files.push((disk::inside(&folder, path)?, content));
        }
        let configuration = entry(&external::config_key(&member))?;
        let older = old_configs::resealed(&folder, configuration, &list)?;
        files.extend(older.iter().map(|(path, content)| (path.clone(), content.as_bytes())));
        if let Some(manifests) = &self.manifests {
            let key = external::manifest_key(&member);
            files.push((manifests.join(&key), entry(&key)?.as_bytes()));
        }

        for ((path, _), has_changed) in files.iter().zip(disk::write(&folder, &files)?) {
            let outcome = if has_changed { "written" } else { "unchanged" };
            // The files are written, so a closed standard output is no error.
            _ = writeln!(stdout(), "{} {outcome}", path.display());
        }
        if !is_sealed(configuration) {
            eprintln!(
                "{member} has not joined yet, so these files let it start with no data. Export them again once it \
                 has joined, which restarts nothing."
            );
        }
        Ok(())
    }

    /// The ConfigMap's data. Fails unless it has this member's files.
    async fn published(&self, client: &Client, member: &str) -> Result<BTreeMap<String, String>> {
        let Self { cluster: name, member: address, .. } = self;
        let missing = || format!("there is no EtcdCluster {name} in the namespace {}", client.namespace);
        let cluster = client.get::<EtcdCluster>(name).await?.with_context(missing)?;
        let Some(addresses) = &cluster.spec.externally_managed_member_addresses else {
            bail!("{name} has no spec.externallyManagedMemberAddresses, so Quorate runs its members itself");
        };
        let map = client.get::<ConfigMap>(&external::config_map(name)).await?;
        let data = map.filter(|map| self.owns(&map.metadata)).and_then(|map| map.data);
        if let Some(data) = data.filter(|data| data.contains_key(&external::files_key(member))) {
            return Ok(data);
        }
        let all = addresses.iter().join(", ");
        ensure!(
            addresses.contains(address),
            "{address} is not a member of {name}, whose addresses are {all}"
        );
        let state = condition(&cluster, ConditionType::Progressing).map_or_else(
            || "It has no status; is the cluster controller running?".into(),
            |it| format!("Its status is {}: {}", it.reason, it.message),
        );
        bail!("{name} has published nothing for {address} yet. {state}")
    }

    /// Each is read once, so that a certificate and its key belong together.
    async fn secrets(&self, client: &Client, list: &[HostFile]) -> Result<BTreeMap<String, Secret>> {
        let mut secrets = BTreeMap::new();
        for name in list.iter().filter_map(|file| file.secret.as_ref()).unique() {
            let secret = client.get::<Secret>(name).await?.filter(|secret| self.owns(&secret.metadata));
            let missing = || format!("{} has no Secret {name}; see its Secured condition", self.cluster);
            secrets.insert(name.clone(), secret.with_context(missing)?);
        }
        Ok(secrets)
    }

    fn owns(&self, object: &ObjectMeta) -> bool {
        label(object, names::CLUSTER_LABEL) == Some(&self.cluster)
    }
}

/// A sealed configuration is `existing` and lists only the member itself, so etcd cannot start without data.
fn is_sealed(configuration: &str) -> bool {
    #[derive(Deserialize)]
    #[serde(rename_all = "kebab-case")]
    struct Join {
        initial_cluster: String,
        initial_cluster_state: String,
    }
    serde_saphyr::from_str::<Join>(configuration)
        .is_ok_and(|join| join.initial_cluster_state == "existing" && !join.initial_cluster.contains(','))
}
