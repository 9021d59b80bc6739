//! A component that is installed from `deploy/manifests`, in a namespace of the test's.

use k8s_openapi::api::coordination::v1::Lease;
use quorate_core::pods;
use xtask::{lab::NAMESPACE, workspace};

use crate::prelude::*;

pub fn manifest(home: &Namespace, name: &str) -> Result<String> {
    let text = std::fs::read_to_string(workspace::root().join(format!("deploy/manifests/{name}.yaml")))?;
    Ok(text.replace(NAMESPACE, &home.name))
}

/// Removes the component when dropped.
pub struct Component<'a> {
    home: &'a Namespace,
    manifest: String,
    pub pod: Pod,
}

impl<'a> Component<'a> {
    /// Returns once it is ready and, if it is a controller, leads.
    pub async fn apply(home: &'a Namespace, component: &str) -> Result<Self> {
        let mut installed = Self { home, manifest: manifest(home, component)?, pod: Pod::default() };
        installed.apply_again()?;
        let (name, selector) =
            (format!("quorate-{component}"), format!("app.kubernetes.io/component={component}"));
        let params = kube::api::ListParams::default().labels(&selector);
        installed.pod = eventually(&format!("{component} to be ready, and to lead"), async || {
            let pod = home.api::<Pod>().list(&params).await?.into_iter().find(pods::is_ready);
            let pod = pod.context("no Pod is ready")?;
            if component.ends_with("-controller") {
                let holder = home.api::<Lease>().get(&name).await?.spec.and_then(|spec| spec.holder_identity);
                ensure!(holder == pod.metadata.name, "{holder:?} leads");
            }
            Ok(pod)
        })
        .await?;
        Ok(installed)
    }

    pub fn apply_again(&self) -> Result<String> {
        self.home.kubectl_with("apply --filename=-", &self.manifest)
    }

    /// Checks that its role had every permission that it needed, and waits until it is gone.
    pub async fn remove(self) -> Result<()> {
        let (home, pod) = (self.home, self.pod.name_any());
        let log = home.kubectl(&format!("logs {pod}"))?;
        ensure!(log.contains("started") && !log.to_lowercase().contains("forbidden"), "{log}");
        // While it still has the right to release its Lease.
        let component = &self.pod.labels()["app.kubernetes.io/component"];
        home.kubectl(&format!("delete deployment quorate-{component}"))?;
        eventually("its process to end", async || {
            let pod = home.api::<Pod>().get_opt(&pod).await?;
            let is_running = async |pod| http_get(pod, 8080, "/healthz").await.is_ok();
            let probe = async { Some(is_running(pod.as_ref()?).await) };
            let answer = tokio::time::timeout(std::time::Duration::from_secs(1), probe).await?;
            (answer != Some(true)).then_some(()).context("it still answers")
        })
        .await
    }
}

impl Drop for Component<'_> {
    fn drop(&mut self) {
        _ = self.home.kubectl_with("delete --ignore-not-found --wait=false --filename=-", &self.manifest);
    }
}
