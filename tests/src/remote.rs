//! A release of the chart that a management cluster serves.

use anyhow::Result;
use tokio::task::block_in_place;
use xtask::{lab::Lab, shell::Run, workspace};

use crate::Namespace;

/// Not the default name, which a mistake could hide behind.
pub const RELEASE: &str = "site";

/// It is for one namespace, which it is also installed in. Dropping it deletes its Secret.
pub struct RemoteRelease {
    management: Lab,
    secret: String,
}

impl Namespace {
    /// Installs or upgrades a release here, and gives the current lab's controllers its Secret.
    pub fn manage_remotely(&self, values: &[&str]) -> Result<RemoteRelease> {
        let management = Lab::current()?;
        let mut helm = self.lab.command("helm");
        helm.args(["upgrade", "--install", RELEASE]).arg(workspace::root().join("deploy/helm/quorate"));
        helm.args(["--namespace", &self.name, &format!("--set=namespaces={}", self.name)]);
        helm.arg("--set=managedRemotely.enabled=true,crds.enabled=false,admissionGuard.enabled=false")
            .args(values);
        let kubeconfig = if self.lab.is_current() {
            self.lab.kubeconfig("admin")
        } else {
            self.lab.kubeconfig_from_outside()
        };
        block_in_place(|| {
            helm.read().and_then(|_| management.add_remote(&self.name, &kubeconfig, &self.name))
        })?;
        Ok(RemoteRelease { management, secret: self.name.clone() })
    }
}

impl Drop for RemoteRelease {
    fn drop(&mut self) {
        let mut kubectl = self.management.command("kubectl");
        _ = kubectl.args(["delete", "secret", &self.secret, "--namespace", xtask::lab::NAMESPACE]).read();
    }
}
