//! Decides from Deployments and Leases whether a controller is running.

use k8s_openapi::api::core::v1::{ConfigMap, Container, ResourceRequirements};
use k8s_openapi::api::{apps::v1::Deployment, coordination::v1::Lease};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::ObjectMeta};
use quorate_core::metadata::label;
use quorate_runtime::remote::{SUFFIX, controller_flags};

use crate::text::{self, Shell};

pub const CLUSTER: &str = "cluster-controller";
pub const MEMBER: &str = "member-controller";
pub const SNAPSHOT: &str = "snapshot-controller";

/// One controller of one install.
#[derive(Clone, Debug)]
pub struct Controller {
    pub component: String,
    namespace: String,
    name: String,
    /// The namespaces that it serves. Empty means all.
    pub serves: Vec<String>,
    /// The namespace and name of its Lease.
    pub lease: (String, String),
    /// `None` if it runs in a management cluster.
    has_ready_pod: Option<bool>,
    pub lease_state: LeaseState,
    /// `None` if it names no agent's image.
    pub agent: Option<AgentSettings>,
}

/// How a controller runs the agent's Pods.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct AgentSettings {
    pub image: String,
    pub pull_policy: Option<String>,
    pub resources: Option<ResourceRequirements>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum LeaseState {
    Renewed,
    Stopped(String),
    Unknown(String),
}

#[derive(Clone, Debug, PartialEq)]
pub enum Liveness {
    Up,
    /// A message, and a command that shows why.
    Down(String, String),
    /// Every Deployment could be seen, and none serves the namespace.
    Missing,
    CannotTell(String),
}

#[derive(Clone, Debug, Default)]
pub struct Controllers {
    pub found: Vec<Controller>,
    /// Why `found` may be incomplete.
    pub list_error: Option<String>,
}

impl Controllers {
    /// Whether a management cluster serves the namespace.
    pub fn is_remote(&self, namespace: &str) -> bool {
        self.found.iter().any(|it| it.has_ready_pod.is_none() && it.serves(namespace))
    }

    pub fn liveness(&self, component: &str, namespace: &str, shell: &Shell) -> Liveness {
        let what = component.replace('-', " ");
        let serving = self.found.iter().filter(|it| it.component == component && it.serves(namespace));
        let cannot_tell = |who: &str, why: &str| {
            Liveness::CannotTell(format!("Cannot tell whether the {who} is running: {why}"))
        };
        let check = |it: &Controller| {
            let (who, next) = match it.has_ready_pod {
                Some(_) => (
                    format!("{what} {}/{}", it.namespace, it.name),
                    shell.kubectl(&it.namespace, &format!("describe deployment {}", it.name)),
                ),
                None => (
                    format!("management cluster's {what}"),
                    "kubectl quorate remote list --context=MANAGEMENT_CLUSTER".into(),
                ),
            };
            let down = |why: &str| (2, Liveness::Down(format!("The {who} is down: {why}"), next));
            match &it.lease_state {
                LeaseState::Renewed => (0, Liveness::Up),
                // A Pod stays ready for a while on a dead node, so that proves nothing.
                LeaseState::Unknown(why) if it.has_ready_pod != Some(false) => (1, cannot_tell(&who, why)),
                LeaseState::Unknown(_) => down("it has no ready Pod"),
                LeaseState::Stopped(why) => down(why),
            }
        };
        match (serving.map(check).min_by_key(|(rank, _)| *rank), &self.list_error) {
            (Some((_, best)), _) => best,
            (None, Some(why)) => cannot_tell(&what, why),
            (None, None) => Liveness::Missing,
        }
    }
}

/// The snapshot controller's settings for a namespace. Without it, the other controllers know the image too.
pub fn choose_agent(found: Vec<Controller>, namespace: &str) -> Option<AgentSettings> {
    let serving = found.into_iter().filter(|it| it.serves(namespace) && it.agent.is_some());
    serving.min_by_key(|it| it.component != SNAPSHOT)?.agent
}

impl Controller {
    pub fn of(deployment: &Deployment) -> Option<Self> {
        let component = label(&deployment.metadata, "app.kubernetes.io/component")?;
        let containers = &deployment.spec.as_ref()?.template.spec.as_ref()?.containers;
        let container = containers.iter().find(|it| it.name == "controller").or(containers.first())?;
        let has_ready_pod = deployment.status.as_ref().is_some_and(|it| it.ready_replicas > Some(0));
        Some(Self {
            has_ready_pod: Some(has_ready_pod),
            ..Self::new(&deployment.metadata, component, container)?
        })
    }

    /// The controllers that a management cluster runs for this one, from the ConfigMap with their flags.
    pub fn of_management_cluster(map: &ConfigMap) -> impl Iterator<Item = Self> {
        controller_flags(map).filter_map(|(component, flags)| {
            let lease = format!("--lease-name={}-{component}", map.name_any().strip_suffix(SUFFIX)?);
            let args = Some(flags.ok()?.into_iter().chain([lease]).collect());
            Self::new(&map.metadata, component, &Container { args, ..Container::default() })
        })
    }

    fn new(meta: &ObjectMeta, component: &str, container: &Container) -> Option<Self> {
        let words: Vec<_> = container.command.iter().chain(&container.args).flatten().collect();
        // As the controller reads them: flags in either spelling, or else its environment.
        let setting = |flag: &str, variable: &str| {
            let joined = words.iter().filter_map(|word| word.strip_prefix(flag)?.strip_prefix('='));
            let apart = words.windows(2).filter(|pair| pair[0] == flag).map(|pair| pair[1].as_str());
            let given: Vec<_> = joined.chain(apart).collect();
            let from_env = || container.env.iter().flatten().find(|it| it.name == variable)?.value.clone();
            if given.is_empty() { from_env() } else { Some(given.join(",")) }
        };
        let (namespace, serves) = (meta.namespace.clone()?, setting("--namespaces", "QUORATE_NAMESPACES"));
        let lease_namespace = setting("--lease-namespace", "QUORATE_LEASE_NAMESPACE");
        let lease_name =
            setting("--lease-name", "QUORATE_LEASE_NAME").unwrap_or(format!("quorate-{component}"));
        let own_image = container.image.clone().filter(|_| component == SNAPSHOT);
        let agent =
            setting("--agent-image", "QUORATE_AGENT_IMAGE").or(own_image).map(|image| AgentSettings {
                image,
                pull_policy: setting("--agent-pull-policy", ""),
                resources: setting("--agent-resources", "").and_then(|json| serde_json::from_str(&json).ok()),
            });
        Some(Self {
            agent,
            component: component.into(),
            name: meta.name.clone()?,
            serves: serves.iter().flat_map(|list| list.split(',')).map(|it| it.trim().into()).collect(),
            lease: (lease_namespace.unwrap_or(namespace.clone()), lease_name),
            namespace,
            has_ready_pod: None,
            lease_state: LeaseState::Unknown("its Lease was not read".into()),
        })
    }

    pub fn serves(&self, namespace: &str) -> bool {
        self.serves.is_empty() || self.serves.iter().any(|it| it == namespace)
    }
}

/// Uses only the API server's clock, for `now` and for the time of the last renewal in `managedFields`. This
/// machine's clock and the controller's may both be wrong.
pub fn lease_state(lease: Option<&Lease>, now: Option<Timestamp>) -> LeaseState {
    let Some((lease, spec)) = lease.and_then(|lease| Some((lease, lease.spec.as_ref()?))) else {
        return LeaseState::Stopped("it has never taken its Lease".into());
    };
    if spec.holder_identity.as_deref().is_none_or(str::is_empty) {
        return LeaseState::Stopped("it has released its Lease".into());
    }
    let renewals = lease.managed_fields().iter().filter(|entry| {
        entry.fields_v1.as_ref().is_some_and(|fields| fields.0.pointer("/f:spec/f:renewTime").is_some())
    });
    let stamped = renewals.filter_map(|entry| Some(entry.time.as_ref()?.0)).max();
    let Some(renewed) = stamped.or(spec.renew_time.as_ref().map(|time| time.0)) else {
        return LeaseState::Stopped("it has never renewed its Lease".into());
    };
    let Some(now) = now else {
        return LeaseState::Unknown("the API server does not say what time it is".into());
    };
    if now.duration_since(renewed).as_secs() > spec.lease_duration_seconds.unwrap_or(15).into() {
        return LeaseState::Stopped(format!("it last renewed its Lease at {}", text::time(renewed)));
    }
    LeaseState::Renewed
}
