//! Ways of installing. Each changes the whole lab's install, so all are in `ipv6` modules, which run one at a time
//! on the second lab.

mod components;
mod manifests;
mod upgrade;

use tokio::task::block_in_place;
use xtask::workspace;

use crate::prelude::*;

/// The Helm release `quorate` in a namespace.
pub struct Release<'a> {
    pub lab: &'a xtask::lab::Lab,
    pub home: &'a str,
}

impl Release<'_> {
    pub fn helm(&self, args: &[&str]) -> Result<String> {
        block_in_place(|| self.lab.command("helm").args(args).args(["--namespace", self.home]).read())
    }

    /// Installs or upgrades this checkout's chart.
    pub fn upgrade(&self, args: &[&str]) -> Result<String> {
        self.upgrade_to(&workspace::root().join("deploy/helm/quorate"), args)
    }

    fn upgrade_to(&self, chart: &std::path::Path, args: &[&str]) -> Result<String> {
        let chart = chart.to_string_lossy();
        self.helm(&[&["upgrade", "--install", "quorate", &chart, "--wait", "--timeout=3m"], args].concat())
    }

    pub fn uninstall(&self) -> Result<String> {
        self.helm(&["uninstall", "quorate", "--wait"])
    }
}

/// The lines of a controller's metrics that are about a cluster in this namespace.
pub async fn series_of(controller: &Pod, ns: &Namespace) -> Result<Vec<String>> {
    let (metrics, label) =
        (http_get(controller, 8080, "/metrics").await?, format!(r#"namespace="{}""#, ns.name));
    ensure!(metrics.contains("\nquorate_leader "), "{metrics}");
    Ok(metrics.lines().filter(|line| line.contains(&label)).map(Into::into).collect())
}
