//! What the clients have in common: a file in `deploy/examples`, an EtcdUser, and Pods that mount its Secret.

use std::fs;

use kube::api::ListParams;
use xtask::workspace::root;

use crate::prelude::*;

pub fn example(file: &str) -> Result<String> {
    Ok(fs::read_to_string(root().join("deploy/examples").join(file))?)
}

pub struct Workload {
    db: Cluster,
    /// The EtcdUser's name, and the Pods' `app` label.
    pub name: String,
    pub pods: Vec<Pod>,
}

impl Workload {
    /// Applies the manifests, and waits until `replicas` Pods are ready.
    pub async fn start(db: &Cluster, name: &str, manifests: &str, replicas: usize) -> Result<Self> {
        db.ns.kubectl_with("apply --filename=-", manifests)?;
        let mut workload = Self { db: db.clone(), name: name.into(), pods: Vec::new() };
        workload.pods = eventually(&format!("{name} to be ready"), async || {
            let pods = workload.current_pods().await?;
            ensure!(pods.len() == replicas && pods.iter().all(is_ready), "some Pod is not");
            Ok(pods)
        })
        .await?;
        Ok(workload)
    }

    pub fn secret(&self) -> String {
        format!("{}-etcd", self.name)
    }

    /// Runs etcdctl with nothing but what the published Secret holds.
    pub async fn etcdctl(&self, args: &[&str]) -> Result<String> {
        let (secret, dir) = (self.db.ns.secret(&self.secret()).await?, tempfile::tempdir()?);
        let mut etcdctl = self.db.ns.lab.command("etcdctl");
        etcdctl.args(["--endpoints", &secret["endpoints"]]);
        for (flag, file) in [("--cacert", "ca.crt"), ("--cert", "tls.crt"), ("--key", "tls.key")] {
            fs::write(dir.path().join(file), &secret[file])?;
            etcdctl.arg(flag).arg(dir.path().join(file));
        }
        if let Some(password) = secret.get("password").filter(|it| !it.is_empty()) {
            etcdctl.args(["--user", &secret["username"]]).arg(format!("--password={password}"));
        }
        tokio::task::block_in_place(|| etcdctl.args(args).read())
    }

    /// Waits until the kubelets have copied the Secret's current certificate into the Pods.
    pub async fn has_mounted_its_certificate(&self) -> Result<()> {
        eventually(&format!("{} to get its certificate", self.name), async || {
            let published = self.db.ns.files(&self.secret()).await?.certificate;
            for pod in self.pods.iter().map(Pod::name_any) {
                let mounted = self.db.ns.kubectl(&format!("exec {pod} -- cat /etc/etcd/tls.crt"))?;
                ensure!(mounted == published.trim(), "{pod} has another");
            }
            Ok(())
        })
        .await
    }

    /// Requires the Pods that were started to be ready, and never to have restarted.
    pub async fn assert_never_restarted(&self) -> Result<()> {
        let pods = eventually(&format!("{} to be ready", self.name), async || {
            let pods = self.current_pods().await?;
            pods.iter().all(is_ready).then_some(pods).context("some Pod is not")
        })
        .await?;
        let uids = |pods: &[Pod]| Vec::from_iter(pods.iter().map(Pod::uid));
        ensure!(uids(&pods) == uids(&self.pods), "a Pod of {} was replaced", self.name);
        for pod in pods {
            let restarts = &json!(pod.status)["containerStatuses"][0]["restartCount"];
            ensure!(restarts == 0, "{} has restarted {restarts} times", pod.name_any());
        }
        Ok(())
    }

    /// The lines of the Pods' logs that contain `words`.
    pub fn logged(&self, words: &str) -> Result<Vec<String>> {
        let log = self.db.ns.kubectl(&format!("logs --selector=app={} --tail=-1 --prefix", self.name))?;
        Ok(log.lines().filter(|line| line.contains(words)).map(Into::into).collect())
    }

    async fn current_pods(&self) -> Result<Vec<Pod>> {
        let params = ListParams::default().labels(&format!("app={}", self.name));
        Ok(self.db.ns.api::<Pod>().list(&params).await?.items)
    }
}

impl Drop for Workload {
    fn drop(&mut self) {
        // The test harness shows this only if the test has failed.
        let log = self.db.ns.kubectl(&format!("logs --selector=app={} --tail=40 --prefix", self.name));
        println!("The end of {}'s log:\n{}", self.name, log.unwrap_or_default());
    }
}

fn is_ready(pod: &Pod) -> bool {
    json!(pod.status)["containerStatuses"][0]["ready"] == true
}
