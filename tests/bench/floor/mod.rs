//! The floor: each operation done by the shortest script that takes the same steps, with no controller.
//!
//! It polls every 25 ms, stores nothing, and checks nothing that etcd does not check itself.

mod manifests;

use std::{collections::BTreeSet, fs, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::future::try_join_all;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod, Service};
use k8s_openapi::api::discovery::v1::EndpointSlice;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use quorate_core::{MemberId, names, pods};
use quorate_etcd::{Client, Tls};
use quorate_net::Address;
use quorate_tests::{Cluster, Namespace, address, eventually, tls::Ca};
use serde_json::{from_value, json};
use tokio::{task::JoinSet, time::sleep};

use self::manifests::{Manifests, SERVES};

/// What Quorate waits for connections to drain, and gives etcd to stop.
const DRAIN: Duration = Duration::from_secs(2);
const GRACE_SECONDS: u32 = 2;

pub struct Script {
    /// Only for its helpers that go by the names of Pods and claims. There is no `EtcdCluster`.
    pub db: Cluster,
    manifests: Manifests,
    tls: Option<Tls>,
    pub members: Vec<String>,
    next_serial: u32,
}

/// Where a recovery starts from.
pub enum Source {
    Survivor,
    Snapshot(Vec<u8>),
}

impl Script {
    /// Its certificates are ready before any clock starts.
    pub async fn new(has_client_tls: bool) -> Result<Self> {
        let db = Cluster::within(Namespace::new().await?, "db");
        let files = Ca::new("floor")?.issue(&[format!("*.{}.svc", db.ns.name)])?;
        db.ns.put_files(manifests::SECRET, &files)?;
        let tls = has_client_tls.then(|| files.tls(&format!("any.{}.svc", db.ns.name))).transpose()?;
        let manifests = Manifests::new(&db.ns, has_client_tls)?;
        Ok(Self { db, manifests, tls, members: Vec::new(), next_serial: 3 })
    }

    pub async fn create(&mut self) -> Result<()> {
        self.members = (0..3).map(|serial| names::member("db", serial)).collect();
        let mut items = vec![manifests::client_service()];
        for member in &self.members {
            let pod = self.manifests.pod(member, &self.members, &["--initial-cluster-state=new"]);
            items.extend([manifests::service(member), manifests::claim(member), pod]);
        }
        let list = json!({"apiVersion": "v1", "kind": "List", "items": items});
        self.db.ns.kubectl_with("create --filename=-", &list.to_string())?;
        try_join_all(self.members.iter().map(|member| self.serves(member))).await.map(drop)
    }

    /// Writes every 25 ms until it is dropped.
    pub async fn write(&self) -> Result<JoinSet<()>> {
        let service = self.db.ns.api::<Service>().get(manifests::CLIENT_SERVICE).await?;
        let ip: std::net::IpAddr =
            service.spec.and_then(|it| it.cluster_ip).context("no address")?.parse()?;
        let client = Client::new(Address::direct((ip, names::CLIENT_PORT)), Duration::from_millis(400))?;
        Ok(JoinSet::from_iter([async move {
            for serial in 0_u64.. {
                _ = client.put(format!("load/{serial}").as_bytes(), b"").await;
                sleep(Duration::from_millis(25)).await;
            }
        }]))
    }

    pub async fn add(&mut self) -> Result<()> {
        let (ns, name) = (&self.db.ns, names::member("db", self.next_serial));
        let (url, params) = (self.manifests.peer_url(&name), PostParams::default());
        ns.api::<Service>().create(&params, &from_value(manifests::service(&name))?).await?;
        // etcd's check passes soonest on the newest of up to three voters, and on an old one of more.
        let voter = if self.members.len() <= 3 { self.members.last() } else { self.members.first() };
        let voter = self.serves(voter.context("there is no member")?).await?;
        eventually("the learner to be added", async || Ok(voter.add_learner(&url).await?)).await?;
        self.next_serial += 1;
        self.members.push(name.clone());
        ns.api::<PersistentVolumeClaim>().create(&params, &from_value(manifests::claim(&name))?).await?;
        self.start(&name, &[]).await?;
        let status = async || Ok(self.dial(&name).await?.status().await?);
        let id = eventually("the learner to answer", status).await?.member;
        eventually("the promotion", async || Ok(voter.promote(id).await?)).await?;
        self.serves(&name).await.map(drop)
    }

    pub async fn remove(&mut self, member: &str) -> Result<()> {
        self.members.retain(|it| it != member);
        let (voter, url) = (self.serves(&self.members[0]).await?, self.manifests.peer_url(member));
        let peer = voter.members().await?.into_iter().find(|peer| peer.urls.contains(&url));
        let id = peer.context("it is no member")?.id;
        eventually("the removal", async || Ok(voter.remove(id).await?)).await?;
        self.db.ns.api::<Pod>().delete(member, &DeleteParams::default()).await?;
        Ok(())
    }

    /// The leader goes last.
    pub async fn roll(&self) -> Result<()> {
        let (leader, mut order) = (self.leader().await?, self.members.clone());
        order.sort_by_key(|member| *member == leader);
        for member in &order {
            if *member == leader {
                self.serves(member).await?.move_leader(self.id(&order[0]).await?).await?;
            }
            self.drain(member).await?;
            self.stop(member).await?;
            self.start(member, &["--snapshot-count=5000"]).await?;
            let is_ready =
                async || pods::is_ready(&self.db.pod(member).await?).then_some(()).context("not yet");
            eventually("the Pod to be ready", is_ready).await?;
        }
        Ok(())
    }

    /// Stops every member, and returns once the first serves alone, with a raised revision.
    pub async fn recover(&mut self, source: Source) -> Result<()> {
        try_join_all(self.members.iter().map(|member| self.stop(member))).await?;
        self.members.truncate(1);
        let first = &self.members[0];
        let dir = self.db.data_dir(first).await?;
        let file = dir.with_file_name(manifests::SNAPSHOT);
        match source {
            Source::Snapshot(bytes) => fs::write(&file, bytes)?,
            // Its database lacks the end of its log until etcd has applied that.
            Source::Survivor => {
                self.start(first, &["--force-new-cluster"]).await?;
                self.serves(first).await?;
                self.stop(first).await?;
                fs::rename(dir.join("member/snap/db"), &file)?;
            }
        }
        fs::remove_dir_all(dir)?;
        let pod = from_value(self.manifests.restoring_pod(first))?;
        self.db.ns.api::<Pod>().create(&PostParams::default(), &pod).await?;
        self.serves(first).await.map(drop)
    }

    pub async fn leader(&self) -> Result<String> {
        for member in &self.members {
            let status = self.serves(member).await?.status().await?;
            if status.leader == Some(status.member) {
                return Ok(member.clone());
            }
        }
        anyhow::bail!("there is no leader")
    }

    async fn id(&self, member: &str) -> Result<MemberId> {
        Ok(self.serves(member).await?.status().await?.member)
    }

    async fn start(&self, member: &str, flags: &[&str]) -> Result<()> {
        let flags = [&["--initial-cluster-state=existing"], flags].concat();
        let pod = from_value(self.manifests.pod(member, &self.members, &flags))?;
        self.db.ns.api::<Pod>().create(&PostParams::default(), &pod).await?;
        Ok(())
    }

    async fn drain(&self, member: &str) -> Result<()> {
        let (ns, unlabel) = (&self.db.ns, json!({"metadata": {"labels": {SERVES: null}}}));
        ns.api::<Pod>().patch(member, &PatchParams::default(), &Patch::Merge(unlabel)).await?;
        let selector = format!("kubernetes.io/service-name={}", manifests::CLIENT_SERVICE);
        eventually("the endpoint to go", async || {
            let slices = ns.api::<EndpointSlice>().list(&ListParams::default().labels(&selector)).await?;
            let endpoints = slices.into_iter().flat_map(|slice| slice.endpoints);
            let pods: BTreeSet<_> = endpoints.filter_map(|it| it.target_ref?.name).collect();
            ensure!(!pods.contains(member));
            Ok(())
        })
        .await?;
        sleep(DRAIN).await;
        Ok(())
    }

    async fn stop(&self, member: &str) -> Result<()> {
        let api = self.db.ns.api::<Pod>();
        api.delete(member, &DeleteParams::default().grace_period(GRACE_SECONDS)).await?;
        eventually("the Pod to go", async || {
            api.get_opt(member).await?.is_none().then_some(()).context("not yet")
        })
        .await
    }

    async fn dial(&self, member: &str) -> Result<Client> {
        let address = Address::direct((address(&self.db.pod(member).await?)?, names::CLIENT_PORT));
        Ok(match &self.tls {
            Some(tls) => Client::secure(address, tls, Duration::from_secs(1))?,
            None => Client::new(address, Duration::from_secs(1))?,
        })
    }

    /// Waits for a linearizable read.
    pub async fn serves(&self, member: &str) -> Result<Client> {
        eventually("a read", async || {
            let client = self.dial(member).await?;
            Ok(client.read().await.map(|_| client)?)
        })
        .await
    }
}
