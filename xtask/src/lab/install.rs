//! Installing Quorate from this checkout.

use anyhow::{Context, Result};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Config, EtcdRelease, Lab};
use crate::{
    images::Built,
    shell::{Run, progress},
    workspace,
};

/// Where the controllers run.
pub const NAMESPACE: &str = "quorate-system";

impl Lab {
    /// Runs `work` on a fresh lab with Quorate installed for tests, and removes the lab however that ends.
    pub fn scratch(
        config: Config,
        images: &[Built],
        helm_args: &[&str],
        work: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        if Self::names()?.contains(&config.name) {
            Self::remove(&config.name)?;
        }
        let lab = Self::start(config)?;
        let outcome = lab.load_all(images).and_then(|()| lab.install(helm_args)).and_then(|()| work(&lab));
        if outcome.is_err() {
            progress("The controllers' last warnings");
            let logs = [
                "logs",
                "--namespace",
                NAMESPACE,
                "--selector=app.kubernetes.io/name=quorate",
                "--tail=2000",
            ];
            let logs = lab.command("kubectl").args(logs).read().unwrap_or_default();
            logs.lines().filter(|line| line.contains("WARN")).for_each(|line| eprintln!("{line}"));
        }
        outcome.and(lab.down())
    }

    /// Installs or upgrades the chart with its default values, and restarts the Pods if any image has changed.
    pub fn deploy(&self, images: &[Built], helm_args: &[&str]) -> Result<()> {
        self.load_all(images)?;
        // The tags stay the same when the code changes, so this is what restarts the Pods.
        let build = images.iter().fold(Sha256::new(), |build, image| build.chain_update(&image.digest));
        let build = format!(r"--set-string=podAnnotations.lab\.quorate\.io/build={:.16x}", build.finalize());
        self.helm(&[&[&*build], helm_args].concat())
    }

    /// Installs or upgrades the chart with the tests' values, from images that are already loaded.
    pub fn install(&self, helm_args: &[&str]) -> Result<()> {
        let values = format!("--values={}", workspace::root().join("tests/values.yaml").display());
        self.helm(&[&[&*values], helm_args].concat())
    }

    fn load_all(&self, images: &[Built]) -> Result<()> {
        self.load_etcd(EtcdRelease::DEFAULT)?;
        images.iter().try_for_each(|image| {
            progress(format_args!("Loading {}", image.tag));
            self.load(&image.archive)
        })
    }

    fn helm(&self, args: &[&str]) -> Result<()> {
        progress("Installing the chart");
        let namespace = json!({
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": NAMESPACE, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}},
        });
        self.command("kubectl").args(["apply", "--filename=-"]).feed(&namespace.to_string())?;
        self.command("helm")
            .args(["upgrade", "--install", "quorate"])
            .arg(workspace::root().join("deploy/helm/quorate"))
            .args(["--namespace", NAMESPACE, "--wait", "--timeout=3m"])
            .args(args)
            .read()
            .map(drop)
            .with_context(|| format!("the chart did not install; see the Pods and Events in {NAMESPACE}"))
    }
}
