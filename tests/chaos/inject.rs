//! Injects edits and faults into one cluster.

use std::{collections::BTreeSet, fmt::Debug, fs, os::unix::fs::FileExt, path::PathBuf, sync::Arc};

use anyhow::{Context, Result, ensure};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{self as core, PersistentVolumeClaim, Pod},
};
use kube::{
    Resource, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use quorate_core::{DisruptionKind, EtcdMember, metadata::is_terminating, names};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::task::block_in_place;
use xtask::lab::Fault as FaultGuard;

use crate::{
    client::ClusterClient,
    operate,
    safety::Membership,
    schedule::{BadField, Fault, File, Member, Service},
};

/// Faults for one cluster lock this in turn, so that two faults never both pass the safety check.
pub struct Injector {
    pub client: Arc<ClusterClient>,
    /// The replicas to restore after hibernation.
    replicas: u8,
    wiped: BTreeSet<String>,
    claim_deleted: BTreeSet<String>,
    /// The file that fills a disk.
    filler: Option<PathBuf>,
    pub is_recovering: bool,
}

/// The name of what the fault affected, and the guards that keep the fault active.
pub type Injected = (String, Vec<FaultGuard>);

impl Injector {
    pub fn new(client: Arc<ClusterClient>, replicas: u8) -> Self {
        Self {
            client,
            replicas,
            wiped: BTreeSet::new(),
            claim_deleted: BTreeSet::new(),
            filler: None,
            is_recovering: false,
        }
    }

    /// Fails if the fault is not possible or not safe right now.
    pub async fn inject(&mut self, fault: Fault, controllers: &[Arc<Pod>]) -> Result<Injected> {
        let client = self.client.clone();
        let db = &client.db;
        ensure!(!self.is_recovering || may_come_during_recovery(fault), "a recovery is under way");
        let name = match fault {
            Fault::Decommission(member)
            | Fault::CutOff(member)
            | Fault::CutLink(member)
            | Fault::Isolate(member)
            | Fault::Kill(member)
            | Fault::Wipe(member)
            | Fault::Damage(member, _)
            | Fault::FillDisk(member)
            | Fault::DeletePod(member)
            | Fault::DeleteMember(member)
            | Fault::DeleteClaim(member)
            | Fault::DeleteService(Service::Peer(member)) => self.find(member).await?,
            _ => String::new(),
        };
        match fault {
            Fault::Scale(replicas) => {
                if replicas < 3 {
                    self.check_scale_down()?;
                }
                self.replicas = replicas;
                client.scale(replicas).await?;
            }
            Fault::Roll(count) => db.edit(json!({"options": {"snapshotCount": count}})).await?,
            Fault::Hibernate => client.scale(0).await?,
            Fault::Pause => db.pause(true).await?,
            Fault::BadEdit(BadField::Image) => db.edit(json!({"image": "lab.test/absent"})).await?,
            Fault::BadEdit(BadField::Flag) => {
                db.edit(json!({"options": {"extraArgs": ["--no-such-flag"]}})).await?
            }
            Fault::BadEdit(BadField::Placement) => {
                db.edit(json!({"nodeSelector": {"no-such": "node"}})).await?
            }
            Fault::Decommission(_) => {
                self.check_scale_down()?;
                self.patch::<EtcdMember>(&name, json!({"spec": {"decommission": true}})).await?;
            }
            Fault::Wipe(_) => {
                self.membership().await?.may_lose(&name)?;
                self.wipe(&name).await?;
            }
            Fault::Damage(_, file) => {
                self.membership().await?.may_lose(&name)?;
                self.damage(&name, file).await?;
            }
            Fault::FillDisk(_) => {
                self.filler = Some(db.data_dir(&name).await?.with_file_name("filler"));
                db.fill_volume(&name, 64 << 10).await?;
                // etcd notices only when its database grows.
                _ = operate::fragment(&client).await;
            }
            Fault::DeleteClaim(_) => {
                self.membership().await?.may_lose(&name)?;
                self.delete::<PersistentVolumeClaim>(&names::claim(&name)).await?;
                self.claim_deleted.insert(name.clone());
            }
            Fault::DeleteMember(_) => {
                let stays =
                    |it: &&EtcdMember| it.name_any() != name && it.spec.voter && !it.spec.intent.has_left();
                ensure!(
                    self.objects().await?.iter().filter(stays).count() >= 2,
                    "fewer than two voting EtcdMembers would remain"
                );
                self.delete::<EtcdMember>(&name).await?;
            }
            Fault::DeletePod(_) => self.delete::<Pod>(&name).await?,
            Fault::DeleteService(Service::Peer(_)) => self.delete::<core::Service>(&name).await?,
            Fault::DeleteService(Service::Headless) => self.delete::<core::Service>(&db.name).await?,
            Fault::DeleteService(Service::Client) => {
                self.delete::<core::Service>(&names::client_service(&db.name)).await?;
            }
            _ => return block_in_place(|| self.inject_process_fault(fault, name, controllers)),
        }
        Ok((name, Vec::new()))
    }

    pub async fn wipe(&mut self, member: &str) -> Result<()> {
        let dir = self.client.db.data_dir(member).await?;
        // One rename, so that etcd never starts on half of it.
        let aside = dir.with_file_name("wiped");
        fs::rename(&dir, &aside).context("its volume is empty")?;
        self.mark_and_kill(member);
        _ = fs::remove_dir_all(aside);
        Ok(())
    }

    /// Overwrites the start of a file, where etcd cannot fail to notice.
    async fn damage(&mut self, member: &str, file: File) -> Result<()> {
        let (db, pods) = (&self.client.db, self.client.pods());
        let dir = db.data_dir(member).await?.join("member");
        let pod = pods.iter().find(|pod| pod.name_any() == member).context("it has no Pod")?;
        let _frozen = block_in_place(|| db.ns.lab.freeze(pod))?;
        let paths = match file {
            File::Database => vec![dir.join("snap/db")],
            File::Wal => fs::read_dir(dir.join("wal"))?.flatten().map(|entry| entry.path()).collect(),
        };
        for path in paths {
            fs::OpenOptions::new().write(true).open(path)?.write_all_at(&[0xAB; 16384], 0)?;
        }
        self.mark_and_kill(member);
        Ok(())
    }

    fn mark_and_kill(&mut self, member: &str) {
        self.wiped.insert(member.into());
        // Its node may be off.
        for pod in self.client.pods().iter().filter(|pod| pod.name_any() == member) {
            _ = block_in_place(|| self.client.db.ns.lab.kill(pod));
        }
    }

    fn inject_process_fault(&self, fault: Fault, name: String, controllers: &[Arc<Pod>]) -> Result<Injected> {
        let (lab, all) = (&self.client.db.ns.lab, self.client.pods());
        let running: Vec<&Pod> =
            all.iter().map(|pod| &**pod).filter(|pod| lab.program(pod).is_ok()).collect();
        ensure!(!running.is_empty(), "no member runs");
        let (affected, mut others): (Vec<&Pod>, Vec<&Pod>) =
            running.iter().partition(|pod| pod.name_any() == name);
        let pod = || affected.first().with_context(|| format!("{name} is not running"));
        let faults = match fault {
            Fault::Kill(_) => lab.kill(pod()?).map(|()| Vec::new())?,
            Fault::Isolate(_) => vec![lab.isolate(pod()?)?],
            Fault::CutOff(_) => vec![lab.partition(&[pod()?], &others)?],
            Fault::CutLink(_) => {
                others.sort_by_key(|other| other.name_any() < name);
                vec![lab.partition(&[pod()?], &[others.first().context("no other member runs")?])?]
            }
            Fault::CutController => {
                vec![lab.partition(&Vec::from_iter(controllers.iter().map(|pod| &**pod)), &running)?]
            }
            Fault::Split if running.len() > 1 => {
                let cut = |at| lab.partition(&running[..at], &running[at..=at]);
                (1..running.len()).map(cut).collect::<Result<_>>()?
            }
            _ => running
                .iter()
                .take(running.len() / 2 + 1)
                .map(|pod| lab.freeze(pod))
                .collect::<Result<_>>()?,
        };
        Ok((name, faults))
    }

    /// Reverts a fault that was an edit. It is safe to call even if the edit was never made.
    pub async fn revert(&mut self, fault: Fault) -> Result<()> {
        let db = &self.client.db;
        match fault {
            Fault::Hibernate => self.client.scale(self.replicas).await,
            Fault::Pause => db.pause(false).await,
            Fault::FillDisk(_) => {
                // The volume may be gone.
                self.filler.take().map(fs::remove_file);
                Ok(())
            }
            Fault::BadEdit(_) => {
                db.edit(json!({"image": null, "nodeSelector": null, "options": {"extraArgs": null}})).await
            }
            _ => Ok(()),
        }
    }

    async fn find(&self, member: Member) -> Result<String> {
        let pods = self.client.pods();
        match member {
            Member::Leader => {
                self.client.cluster().await?.status.and_then(|it| it.leader).context("there is no leader")
            }
            Member::Nth(nth) => Ok(pods.get(nth % pods.len().max(1)).context("there is no Pod")?.name_any()),
        }
    }

    /// A member whose claim is deleted keeps serving, so a scale-down could leave it as one of the last two.
    fn check_scale_down(&mut self) -> Result<()> {
        if let Ok(members) = self.client.members() {
            self.claim_deleted.retain(|name| members.contains_key(name));
        }
        ensure!(self.claim_deleted.is_empty(), "a member is about to lose its claim");
        Ok(())
    }

    pub async fn membership(&self) -> Result<Membership> {
        let (cluster, objects) = (self.client.cluster().await?, self.objects().await?);
        let slot = cluster.status.and_then(|status| status.disruption);
        let removed = slot.filter(|slot| slot.kind != DisruptionKind::Restart).map(|slot| slot.member);
        let marked = objects.iter().filter(|it| it.spec.decommission || it.spec.intent.has_left());
        Ok(Membership {
            replicas: cluster.spec.replicas,
            members: self.client.members()?,
            damaged: &self.wiped | &self.claim_deleted,
            leaving: marked.map(ResourceExt::name_any).chain(removed).collect(),
        })
    }

    pub async fn objects(&self) -> Result<Vec<EtcdMember>> {
        let params = ListParams::default().labels(&names::selector_string(&self.client.db.name));
        let members = self.client.db.ns.api::<EtcdMember>().list(&params).await?;
        Ok(members.into_iter().filter(|member| !is_terminating(&member.metadata)).collect())
    }

    pub async fn delete_member(&self, name: &str) -> Result<()> {
        match self.client.db.ns.api::<EtcdMember>().get_opt(name).await? {
            Some(_) => self.delete::<EtcdMember>(name).await,
            None => Ok(()),
        }
    }

    async fn patch<K: Object>(&self, name: &str, patch: Value) -> Result<()> {
        self.client.db.ns.api::<K>().patch(name, &PatchParams::default(), &Patch::Merge(patch)).await?;
        Ok(())
    }

    /// Overrides the admission guard if it refuses, because the controllers must cope without it.
    pub async fn delete<K: Object>(&self, name: &str) -> Result<()> {
        let (api, params) = (self.client.db.ns.api::<K>(), DeleteParams::default());
        if api.delete(name, &params).await.is_err() {
            self.patch::<K>(name, json!({"metadata": {"annotations": {names::ALLOW_DELETION: "true"}}}))
                .await?;
            api.delete(name, &params).await?;
        }
        Ok(())
    }
}

/// The others would leave too little to recover from, or make the request be refused.
fn may_come_during_recovery(fault: Fault) -> bool {
    use Fault::{BadEdit, Damage, Decommission, DeleteClaim, DeleteMember, Hibernate, Pause, Scale, Wipe};
    let loses_data =
        matches!(fault, Wipe(_) | Damage(..) | DeleteClaim(_) | DeleteMember(_) | Decommission(_));
    !loses_data && !matches!(fault, Scale(_) | Hibernate | Pause | BadEdit(_))
}

pub trait Object:
    Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned
{
}
impl<K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + DeserializeOwned> Object
    for K
{
}
