use std::{
    fs,
    sync::atomic::{AtomicU32, Ordering},
};

use anyhow::{Result, ensure};
use k8s_openapi::{
    NamespaceResourceScope,
    api::core::v1::{self, ServiceAccount},
};
use kube::{
    Api, Client, Resource,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};
use xtask::{lab::Lab, shell::Run};

use crate::eventually;

/// A namespace of one test's own, which enforces the `restricted` Pod Security level. Dropping it deletes it.
pub struct Namespace {
    pub lab: Lab,
    pub client: Client,
    pub name: String,
}

impl Namespace {
    pub async fn new() -> Result<Self> {
        Self::on(&Lab::current()?).await
    }

    /// `lab` is the current one, or the one that it is linked to.
    pub async fn on(lab: &Lab) -> Result<Self> {
        static SERIAL: AtomicU32 = AtomicU32::new(0);
        Self::named_on(
            lab.clone(),
            &format!("t{}-{}", std::process::id(), SERIAL.fetch_add(1, Ordering::Relaxed)),
        )
        .await
    }

    pub async fn named(name: &str) -> Result<Self> {
        Self::named_on(Lab::current()?, name).await
    }

    pub async fn named_on(lab: Lab, name: &str) -> Result<Self> {
        let namespace = Self { client: lab.client().await?, lab, name: name.into() };
        let metadata = json!({"name": name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}});
        let object = Patch::Apply(json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}));
        let all = Api::<v1::Namespace>::all(namespace.client.clone());
        all.patch(name, &PatchParams::apply("quorate-tests").force(), &object).await?;
        eventually("the default account", async || {
            Ok(namespace.api::<ServiceAccount>().get("default").await?)
        })
        .await?;
        Ok(namespace)
    }

    pub fn api<K: Resource<DynamicType = (), Scope = NamespaceResourceScope>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.name)
    }

    /// The names of the objects of a kind, in order.
    pub async fn names<K>(&self) -> Result<Vec<String>>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + std::fmt::Debug,
        K: serde::de::DeserializeOwned,
    {
        let list = self.api::<K>().list_metadata(&ListParams::default()).await?;
        Ok(list.into_iter().filter_map(|object| object.metadata.name).collect())
    }

    /// Waits until the objects of a kind are exactly these.
    pub async fn holds<K>(&self, expected: &[&str]) -> Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + std::fmt::Debug,
        K: serde::de::DeserializeOwned,
    {
        eventually(&format!("the {} to be {expected:?}", K::plural(&())), async || {
            let names = self.names::<K>().await?;
            ensure!(names == expected, "they are {names:?}");
            Ok(())
        })
        .await
    }

    /// Runs kubectl here. Arguments are split at spaces.
    pub fn kubectl(&self, args: &str) -> Result<String> {
        self.kubectl_with(args, "")
    }

    pub fn kubectl_with(&self, args: &str, input: &str) -> Result<String> {
        let mut command = self.lab.command("kubectl");
        tokio::task::block_in_place(|| {
            command.args(["--namespace", &self.name]).args(args.split(' ')).feed(input)
        })
    }

    pub fn apply(&self, object: &Value) -> Result<()> {
        self.kubectl_with("apply --filename=-", &object.to_string()).map(drop)
    }

    /// Deletes the namespace and waits until it is gone, so that its teardown does not slow the next measurement.
    pub fn delete_and_wait(&self) -> Result<()> {
        self.kubectl(&format!("delete namespace {} --timeout=180s", self.name)).map(drop)
    }

    /// Every write that a controller has tried here, from the API server's audit log.
    pub fn writes(&self) -> Result<Vec<String>> {
        let log = fs::read_to_string(self.lab.audit_log())?;
        let entries = log
            .lines()
            .filter(|line| line.contains(&self.name))
            .filter_map(|line| serde_json::from_str(line).ok());
        let ours = entries.filter(|entry: &Value| entry["objectRef"]["namespace"] == *self.name);
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        Ok(ours.map(|entry| format!("{} {}", text(&entry["verb"]), text(&entry["requestURI"]))).collect())
    }

    /// Waits for an Event, and returns its note.
    pub async fn event(&self, reason: &str) -> Result<String> {
        let params = ListParams::default().fields(&format!("reason={reason}"));
        eventually(&format!("a {reason} Event"), async || {
            let events = self.api::<v1::Event>().list(&params).await?;
            anyhow::Context::context(events.into_iter().find_map(|event| event.message), "there is none")
        })
        .await
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // The test harness shows this only if the test has failed.
        if !crate::wait::is_measuring() {
            let state = self.kubectl("get etcdclusters,etcdmembers,pods,pvc --output=wide");
            println!("The namespace {} at the end:\n{}", self.name, state.unwrap_or_default());
        }
        // A namespace loses its Pods first, and a cluster that was still there would spend 50 writes on that.
        _ = self.kubectl("delete etcdclusters.quorate.io --all --wait=false");
        _ = self.kubectl(&format!("delete namespace {} --wait=false", self.name));
    }
}
