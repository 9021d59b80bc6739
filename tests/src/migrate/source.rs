//! An etcd cluster named `db` that Quorate did not install.

use std::{
    net::{IpAddr, SocketAddr},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::{Pod, Service};
use kube::{ResourceExt, api::ListParams};
use quorate_core::{names::CLIENT_PORT, pods};
use quorate_etcd::{Client, Password, Tls};
use quorate_net::Address;
use serde_json::{Value, json};
use xtask::{
    lab::{EtcdRelease, UNCACHED_PREFIX},
    shell::Run,
};

use crate::{Cluster, Namespace, address, eventually};

/// Long, because no request may fail, however busy the machine is.
const DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub struct Source {
    pub ns: Arc<Namespace>,
    pub image: String,
    /// The Service that clients use. With none, they go to the first Pod.
    pub(super) service: Option<&'static str>,
    pub(super) tls: Option<Tls>,
    pub(super) password: Option<&'static str>,
}

impl Source {
    /// Uses a namespace where etcd may run as root, and whose DNS names are not cached.
    pub(super) async fn new(service: Option<&'static str>) -> Result<Self> {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        let serial = SERIAL.fetch_add(1, Ordering::Relaxed);
        let ns = Namespace::named(&format!("{UNCACHED_PREFIX}m{}-{serial}", std::process::id())).await?;
        ns.kubectl(&format!(
            "label namespace {} --overwrite pod-security.kubernetes.io/enforce=baseline",
            ns.name
        ))?;
        let image = format!("quay.io/coreos/etcd:v{}", ns.lab.load_etcd(EtcdRelease::DEFAULT)?);
        Ok(Self { ns: ns.into(), image, service, tls: None, password: None })
    }

    /// The EtcdCluster that the migration creates.
    pub fn adopted(&self) -> Cluster {
        Cluster::within(self.ns.clone(), "db")
    }

    pub(super) fn create(&self, objects: impl IntoIterator<Item = Value>) -> Result<Value> {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
        let created = self.ns.kubectl_with("create --filename=- --output=json", &list.to_string())?;
        Ok(serde_json::Deserializer::from_str(&created)
            .into_iter()
            .next()
            .context("nothing was created")??)
    }

    pub fn helm(&self, args: &str) -> Result<String> {
        let mut helm = self.ns.lab.command("helm");
        tokio::task::block_in_place(|| helm.args(args.split(' ')).args(["--namespace", &self.ns.name]).read())
    }

    pub async fn pods(&self) -> Result<Vec<Pod>> {
        let pods = self.ns.api::<Pod>().list(&ListParams::default()).await?;
        Ok(pods.into_iter().filter(|pod| pod.name_any().starts_with("db-")).collect())
    }

    /// Each Pod's name, UID and restarts: equal before and after if nothing was restarted.
    pub async fn processes(&self) -> Result<Vec<(String, Option<String>, i32)>> {
        let restarts = |pod: &Pod| {
            pod.status
                .iter()
                .flat_map(|it| it.container_statuses.iter().flatten())
                .map(|it| it.restart_count)
                .sum()
        };
        Ok(self.pods().await?.iter().map(|pod| (pod.name_any(), pod.uid(), restarts(pod))).collect())
    }

    /// Waits until the Pods are ready and clients get through, then turns authentication on if there is a password.
    pub(super) async fn start(mut self, replicas: usize, password: Option<&'static str>) -> Result<Self> {
        eventually("the source's Pods", async || {
            let all = self.pods().await?;
            ensure!(
                all.len() == replicas && all.iter().all(pods::is_ready),
                "{:#}",
                json!(all.first().map(|it| &it.status))
            );
            Ok(self.connect(self.address().await?)?.within(Duration::from_secs(1)).read().await?)
        })
        .await?;
        if let Some(password) = password {
            self.connect(self.address().await?)?.enable_auth(&Password::new(password)).await?;
        }
        self.password = password;
        Ok(self)
    }

    /// Where clients connect.
    pub async fn address(&self) -> Result<IpAddr> {
        let Some(name) = self.service else {
            return address(self.pods().await?.first().context("there is no Pod")?);
        };
        let service = self.ns.api::<Service>().get(name).await?;
        Ok(service.spec.and_then(|spec| spec.cluster_ip).context("it has no address")?.parse()?)
    }

    pub(super) fn connect(&self, ip: IpAddr) -> Result<Client> {
        let address = SocketAddr::new(ip, CLIENT_PORT);
        Ok(match &self.tls {
            Some(tls) => Client::secure(Address::direct(address), tls, DEADLINE)?,
            None => Client::new(Address::direct(address), DEADLINE)?,
        })
    }

    pub async fn root(&self, ip: IpAddr) -> Result<Client> {
        let client = self.connect(ip)?;
        let Some(password) = self.password else { return Ok(client) };
        Ok(client.with(Some(client.sign_in(&Password::new(password)).await?)))
    }

    /// The labels, annotations, owners and specs that a rollback must put back.
    pub fn state(&self, more_kinds: &str) -> Result<Value> {
        let kinds = format!("statefulsets,pods,pvc,services,pdb,configmaps,secrets{more_kinds}");
        let list: Value = serde_json::from_str(&self.ns.kubectl(&format!("get {kinds} --output=json"))?)?;
        let ours = |it: &&Value| {
            it["metadata"]["name"]
                .as_str()
                .is_some_and(|name| name.contains("db") && !name.starts_with("quorate-migration"))
        };
        let describe = |it: &Value| {
            let meta = &it["metadata"];
            let owners: Vec<_> = meta["ownerReferences"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|it| [&it["apiVersion"], &it["kind"], &it["name"]])
                .collect();
            let status = if it["kind"] == "EtcdMember" { &it["status"] } else { &Value::Null };
            (
                format!("{} {}", it["kind"], meta["name"]),
                json!([meta["labels"], meta["annotations"], meta["finalizers"], owners, it["spec"], status]),
            )
        };
        Ok(Value::Object(list["items"].as_array().into_iter().flatten().filter(ours).map(describe).collect()))
    }
}
