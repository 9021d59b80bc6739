//! Runs the snapshot controller's agent in a short-lived Pod. Claims, in-cluster endpoints and workload identity
//! can be reached only from there, so the plugin never talks to a store itself.

pub mod pod;
mod source;

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use k8s_openapi::api::core::v1::{Event, Namespace, Pod};
use kube::api::{AttachParams, DeleteParams, ListParams, PostParams};
use kube::{Api, ResourceExt};
use pod::{Start, Surroundings};
use quorate_core::{EtcdCluster, NamespacePolicy, snapshot::BACKUP_LABEL};
use quorate_pods::etcd::AWAIT_NETWORK;
pub use source::Source;
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::time::{Instant, sleep};

use crate::client::{Client, code};
use crate::controllers::{self, AgentSettings};
use crate::text::{self, note};
use crate::{interrupt::Interrupt, names::object};

/// The image's entrypoint.
const PROGRAM: &str = "/usr/local/bin/quorate-snapshot-controller";
const POLL_INTERVAL: Duration = Duration::from_millis(300);
const BUFFER: usize = 256 << 10;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Reading the backup, which is done in a Pod")]
pub struct Flags {
    /// A Secret with an age private key, for an encrypted backup
    #[arg(long, value_name = "SECRET", value_parser = object)]
    pub decryption_secret: Option<String>,

    /// The snapshot controller's image [default: from its Deployment]
    #[arg(long, value_name = "IMAGE", env = "QUORATE_AGENT_IMAGE")]
    agent_image: Option<String>,

    /// How long the Pod may take to start; 0 means no limit
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = text::duration)]
    pod_running_timeout: Duration,
}

pub struct Agent<'a> {
    pub client: &'a Client,
    pub flags: &'a Flags,
    pub interrupt: &'a Interrupt,
    /// The Pod gets this cluster's Pod settings.
    pub cluster: Option<&'a EtcdCluster>,
    pub source: &'a Source,
}

impl Agent<'_> {
    /// Runs one command, and gives `output` its standard output, piece by piece. Returns its standard error.
    pub async fn run(&self, args: Vec<String>, output: impl FnMut(&[u8]) -> Result<()>) -> Result<String> {
        let (client, pods) = (self.client, self.client.api::<Pod>());
        let pod = self.interrupt.or_stop(self.render()).await?;
        // This is not interrupted, since the Pod's name is needed to delete it.
        let created = client.call(pods.create(&PostParams::default(), &pod)).await;
        let name = &created.context("cannot create a Pod to read the backup in")?.name_any();
        note(format!("Reading {} in the Pod {name}", self.source.location.uri()));
        let work = async {
            self.await_start(name).await?;
            self.exec(name, args, output).await
        };
        let result = self.interrupt.or_stop(work).await;
        let deleted = client.call(pods.delete(name, &DeleteParams::default().grace_period(1))).await;
        if let Some(error) = deleted.err().filter(|error| code(error) != Some(404)) {
            let delete = client.kubectl(&format!("delete pod {name}"));
            note(format!("warning: the Pod {name} is left behind: {error:#}. To delete it:\n  {delete}"));
        }
        result
    }

    async fn render(&self) -> Result<Pod> {
        let (client, namespace) = (self.client, &*self.client.namespace);
        let settings = match (controllers::agent_settings(client).await, self.flags.agent_image.clone()) {
            (found, Some(image)) => AgentSettings { image, ..found.unwrap_or_default() },
            (found, None) => found?,
        };
        let mut around = Surroundings { namespace, cluster: self.cluster, ..Surroundings::default() };
        if let Some(cluster) = self.cluster {
            around.members = client.list_of_cluster(&cluster.name_any()).await?;
        }
        around.backups = client.list(Some(namespace), BACKUP_LABEL).await?;
        // What cannot be read counts as absent. If it mattered, the API server refuses the Pod and says why.
        let namespaces = Api::<Namespace>::all(client.kube.clone());
        around.policy = NamespacePolicy {
            metadata: client.call(namespaces.get(namespace)).await.unwrap_or_default().metadata,
            limit_ranges: client.list(Some(namespace), "").await.unwrap_or_default(),
            quotas: client.list(Some(namespace), "").await.unwrap_or_default(),
        };
        pod::render(self.source, &settings, &around)
    }

    async fn await_start(&self, name: &str) -> Result<()> {
        let (client, limit, started) = (self.client, self.flags.pod_running_timeout, Instant::now());
        let (events, about_it) = (client.api::<Event>(), format!("involvedObject.name={name}"));
        let mut last = None;
        loop {
            let pod = client.get::<Pod>(name).await?;
            let events = client.list_pages(&events, ListParams::default().fields(&about_it)).await;
            match pod::start(pod.as_ref(), &events.unwrap_or_default()) {
                Start::Running => return Ok(()),
                Start::Failed(why) => bail!("the Pod {name} cannot start: {why}"),
                Start::Waiting(Some(why)) if last.as_ref() != Some(&why) => {
                    note(format!("Waiting for the Pod: {}", last.insert(why)));
                }
                Start::Waiting(_) => {}
            }
            let why = last.as_deref().unwrap_or("no cause is reported; a volume or a Secret may be missing");
            ensure!(started.elapsed() < limit, "the Pod {name} did not start in {limit:?}: {why}");
            sleep(POLL_INTERVAL).await;
        }
    }

    async fn exec(
        &self,
        name: &str,
        args: Vec<String>,
        output: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<String> {
        let command = Vec::from_iter([PROGRAM.into()].into_iter().chain(args).chain([AWAIT_NETWORK.into()]));
        let params = AttachParams::default().container(pod::CONTAINER).max_stdout_buf_size(BUFFER);
        let process = self.client.call(self.client.api::<Pod>().exec(name, command, &params)).await;
        let mut process = process.context("cannot run the agent, which needs get and create on pods/exec")?;
        let (Some(stdout), Some(stderr), Some(status)) =
            (process.stdout(), process.stderr(), process.take_status())
        else {
            bail!("the API server gave no output of the agent");
        };
        let mut said = Vec::new();
        let keep = |bytes: &[u8]| {
            said.extend(bytes.iter().take(BUFFER - said.len()));
            Ok(())
        };
        tokio::try_join!(pass_on(stdout, output), pass_on(stderr, keep))?;
        let said = String::from_utf8_lossy(&said).trim().to_owned();
        match status.await {
            Some(status) if status.status.as_deref() == Some("Success") => Ok(said),
            Some(_) if !said.is_empty() => bail!(said),
            Some(status) => bail!("the agent failed: {}", status.message.unwrap_or_default()),
            None => bail!("the connection to the Pod {name} ended before the agent did"),
        }
    }
}

async fn pass_on(mut from: impl AsyncRead + Unpin, mut to: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
    let mut buffer = vec![0; BUFFER];
    loop {
        match from.read(&mut buffer).await? {
            0 => return Ok(()),
            count => to(&buffer[..count])?,
        }
    }
}
