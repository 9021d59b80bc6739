//! Installing Quorate from this checkout.

use anyhow::{Context, Result};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Config, EtcdRelease, Lab};
use crate::{
    images::{self, Profile},
    shell::{Run, progress},
    workspace,
};

/// Where the controllers run.
pub const NAMESPACE: &str = "quorate-system";

impl Lab {
    /// Runs `work` on a fresh lab with Quorate installed, and removes the lab however that ends.
    pub fn scratch(config: Config, profile: Profile, work: impl FnOnce(&Self) -> Result<()>) -> Result<()> {
        if Self::names()?.contains(&config.name) {
            Self::remove(&config.name)?;
        }
        let lab = Self::start(config)?;
        let outcome = lab
            .load_etcd(EtcdRelease::DEFAULT)
            .and_then(|_| lab.install(profile, &[]))
            .and_then(|()| work(&lab));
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

    /// Builds and loads the images, then installs or upgrades the chart and waits for it.
    pub fn install(&self, profile: Profile, helm_args: &[&str]) -> Result<()> {
        let mut build = Sha256::new();
        for image in images::build(profile)? {
            progress(format_args!("Loading {}", image.tag));
            self.load(&image.archive)?;
            build.update(&image.digest);
        }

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
            // The tags stay the same when the code changes, so this is what restarts the Pods.
            .arg(format!(r"--set-string=podAnnotations.lab\.quorate\.io/build={:.16x}", build.finalize()))
            .args(helm_args)
            .read()
            .map(drop)
            .with_context(|| format!("the chart did not install; see the Pods and Events in {NAMESPACE}"))
    }
}
