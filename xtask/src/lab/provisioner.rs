//! Dynamic volumes: a file system for each claim, pinned to the node that the scheduler chose.

use std::{io, path::Path, sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::{
    core::v1::{PersistentVolume, PersistentVolumeClaim},
    storage::v1::StorageClass,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, Patch, PatchParams, PostParams, Preconditions},
};
use kube_runtime::{Controller, controller::Action, watcher};
use quorate_core::Amount;
use serde_json::json;

use super::Lab;

/// The default StorageClass, whose volumes are deleted with their claims.
pub const DEFAULT_CLASS: &str = "local";
/// A StorageClass whose volumes outlive their claims.
pub const RETAIN_CLASS: &str = "local-retain";

const NAME: &str = "lab.quorate.io/local";
const WANTED_PROVISIONER: &str = "volume.kubernetes.io/storage-provisioner";
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const PROVISIONED_BY: &str = "pv.kubernetes.io/provisioned-by";

/// The hidden subcommand that the control plane runs.
pub fn run(dir: &Path) -> Result<()> {
    let lab = Lab::read(dir)?;
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(async {
        let client = lab.client_as("provisioner").await?;
        let this = Arc::new(Provisioner { volumes: Api::all(client.clone()), client: client.clone(), lab });
        let claims = Controller::new(Api::all(client), watcher::Config::default()).run(
            |claim, this| async move { outcome(this.serve(&claim).await) },
            again,
            this.clone(),
        );
        let volumes = Controller::new(this.volumes.clone(), watcher::Config::default()).run(
            |volume, this| async move { outcome(this.reclaim(&volume).await) },
            again,
            this,
        );
        futures::join!(claims.count(), volumes.count());
        Ok(())
    })
}

fn outcome(result: Result<()>) -> io::Result<Action> {
    result.map(|()| Action::await_change()).map_err(|error| io::Error::other(format!("{error:#}")))
}

fn again<K: Resource>(object: Arc<K>, error: &io::Error, _: Arc<Provisioner>) -> Action {
    eprintln!("{}: {error}", object.name_any());
    Action::requeue(Duration::from_secs(1))
}

fn annotation<'a>(object: &'a impl Resource, key: &str) -> Option<&'a str> {
    object.annotations().get(key).map(String::as_str)
}

struct Provisioner {
    lab: Lab,
    client: Client,
    volumes: Api<PersistentVolume>,
}

impl Provisioner {
    async fn serve(&self, claim: &PersistentVolumeClaim) -> Result<()> {
        if claim.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let bound_to = claim.spec.as_ref().and_then(|spec| spec.volume_name.as_deref());
        match (bound_to, annotation(claim, WANTED_PROVISIONER), annotation(claim, SELECTED_NODE)) {
            (Some(volume), ..) => self.expand(claim, volume).await,
            (None, Some(NAME), Some(node)) => self.provision(claim, node).await,
            _ => Ok(()),
        }
    }

    async fn provision(&self, claim: &PersistentVolumeClaim, node: &str) -> Result<()> {
        let spec = claim.spec.as_ref().context("no spec")?;
        ensure!(spec.volume_mode.as_deref() != Some("Block"), "block volumes are not supported");
        ensure!(spec.data_source_ref.is_none(), "data sources are not supported");
        let class = spec.storage_class_name.as_deref().context("no storage class")?;
        let policy = Api::<StorageClass>::all(self.client.clone()).get(class).await?.reclaim_policy;

        let name = format!("pvc-{}", claim.uid().context("no UID")?);
        // Root owns the new volume, as on a real disk, so a Pod without `fsGroup` fails here too.
        let bytes = size(claim)?;
        self.on_disk(&name, move |lab, name| lab.create_volume(name, bytes)).await?;
        let volume = serde_json::from_value(json!({
            "metadata": {"name": name, "annotations": {PROVISIONED_BY: NAME}},
            "spec": {
                "accessModes": spec.access_modes,
                "capacity": {"storage": request(claim)},
                "claimRef": claim.object_ref(&()),
                "local": {"path": self.lab.mount_point(&name)},
                "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [
                    {"key": "kubernetes.io/hostname", "operator": "In", "values": [node]},
                ]}]}},
                "persistentVolumeReclaimPolicy": policy,
                "storageClassName": class,
            },
        }))?;
        match self.volumes.create(&PostParams::default(), &volume).await {
            Err(kube::Error::Api(status)) if status.code == 409 => Ok(()),
            created => Ok(created.map(drop)?),
        }
    }

    /// The claim shows its new capacity only once the file system has it.
    async fn expand(&self, claim: &PersistentVolumeClaim, volume: &str) -> Result<()> {
        let capacity = claim.status.as_ref().and_then(|status| status.capacity.as_ref()?.get("storage"));
        let (Some(wanted), Some(capacity)) = (request(claim), capacity) else { return Ok(()) };
        if bytes(wanted) <= bytes(&capacity.0)
            || annotation(&self.volumes.get(volume).await?, PROVISIONED_BY) != Some(NAME)
        {
            return Ok(());
        }
        let bytes = size(claim)?;
        self.on_disk(volume, move |lab, name| lab.grow_volume(name, bytes)).await?;
        let (params, size) = (PatchParams::default(), json!({"capacity": {"storage": wanted}}));
        self.volumes.patch(volume, &params, &Patch::Merge(json!({"spec": size}))).await?;
        Api::<PersistentVolumeClaim>::namespaced(
            self.client.clone(),
            &claim.namespace().context("no namespace")?,
        )
        .patch_status(&claim.name_any(), &params, &Patch::Merge(json!({"status": size})))
        .await?;
        Ok(())
    }

    async fn reclaim(&self, cached: &PersistentVolume) -> Result<()> {
        if !is_disposable(cached) {
            return Ok(());
        }
        // The cache may predate a change of policy, and this cannot be undone.
        let name = cached.name_any();
        let Some(volume) = self.volumes.get_opt(&name).await?.filter(is_disposable) else { return Ok(()) };
        self.on_disk(&name, Lab::delete_volume).await?;
        if volume.metadata.deletion_timestamp.is_none() {
            let preconditions = Some(Preconditions { uid: volume.uid(), resource_version: None });
            self.volumes.delete(&name, &DeleteParams { preconditions, ..DeleteParams::default() }).await?;
        }
        Ok(())
    }

    /// On a thread of its own, so that one volume does not hold up the others.
    async fn on_disk(
        &self,
        volume: &str,
        work: impl FnOnce(&Lab, &str) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (lab, volume) = (self.lab.clone(), volume.to_owned());
        tokio::task::spawn_blocking(move || work(&lab, &volume)).await?
    }
}

fn size(claim: &PersistentVolumeClaim) -> Result<u64> {
    Ok(request(claim).and_then(bytes).context("the claim asks for no size")? as u64)
}

fn is_disposable(volume: &PersistentVolume) -> bool {
    annotation(volume, PROVISIONED_BY) == Some(NAME)
        && volume.status.as_ref().and_then(|status| status.phase.as_deref()) == Some("Released")
        && volume.spec.as_ref().and_then(|spec| spec.persistent_volume_reclaim_policy.as_deref())
            == Some("Delete")
}

fn request(claim: &PersistentVolumeClaim) -> Option<&str> {
    Some(&claim.spec.as_ref()?.resources.as_ref()?.requests.as_ref()?.get("storage")?.0)
}

fn bytes(quantity: &str) -> Option<f64> {
    Amount::new(quantity).value()
}

#[cfg(test)]
mod tests {
    use super::bytes;

    #[test]
    fn quantities_compare_by_value() {
        assert_eq!(bytes("1Gi"), bytes("1024Mi"));
        assert_eq!(bytes("2e3"), bytes("2k"));
        assert_eq!(bytes("1500m"), Some(1.5));
        assert!(bytes("1G") < bytes("1Gi"));
    }
}
