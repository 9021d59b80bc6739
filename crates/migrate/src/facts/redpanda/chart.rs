//! Reads the Pod template and the `redpanda.yaml` that Redpanda's Helm chart creates, and finds the Secrets and
//! ConfigMaps that a spec refers to.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::core::v1::{ConfigMap, Container, PodSpec, Secret};
use quorate_pods::{CONTAINER, LISTENER};
use quorate_redpanda::{ADMIN_PORT, Properties};
use serde_json::Value;

use crate::facts::workload::pod_spec;
use crate::model::redpanda::{Login, SecretKey, StringSource, User};
use crate::model::{Options, Reason, Ref, Refusal};

pub const START: [&str; 3] = ["rpk", "redpanda", "start"];
pub const BASE_CONFIG: &str = "base-config";
/// Where the chart keeps its cluster properties: since 5.9.23 and 5.10.3, and before.
const BOOTSTRAP_KEYS: [&str; 3] = [".bootstrap.json.in", "bootstrap.yaml", ".bootstrap.yaml"];

pub fn redpanda_container(set: &StatefulSet) -> Option<&Container> {
    pod_spec(set)?.containers.iter().find(|container| container.name == CONTAINER)
}

pub fn command_line(container: &Container) -> Vec<&str> {
    container.command.iter().chain(&container.args).flatten().map(String::as_str).collect()
}

pub fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub struct Chart<'a> {
    pub spec: &'a PodSpec,
    pub container: &'a Container,
    /// `redpanda.yaml`, before an init container has filled in each broker's addresses.
    pub file: Value,
    /// The names of the cluster properties that the release sets. `None` if it has no file of them.
    pub properties: Option<BTreeSet<String>>,
}

/// The TLS settings of a listener that Quorate configures itself.
pub struct ListenerTls {
    pub secret: String,
    pub is_mutual: bool,
}

impl<'a> Chart<'a> {
    pub fn read(set: &'a StatefulSet, config_maps: &BTreeMap<String, ConfigMap>) -> Result<Self, Refusal> {
        let remedy = "Only StatefulSets laid out like Redpanda's Helm chart can be migrated. For any other, \
            write Brokers by hand";
        let unsupported = |problem: String| Refusal::new(Reason::Unsupported, problem, remedy);
        let found = pod_spec(set).zip(redpanda_container(set));
        let (spec, container) =
            found.ok_or_else(|| unsupported(format!("There is no container {CONTAINER}")))?;
        if !command_line(container).starts_with(&START) {
            return Err(unsupported(format!("The container {CONTAINER} does not run `{}`", START.join(" "))));
        }
        let volume = spec.volumes.iter().flatten().find(|volume| volume.name == BASE_CONFIG);
        let data =
            volume.and_then(|volume| config_maps.get(&volume.config_map.as_ref()?.name)?.data.as_ref());
        let text = data.and_then(|data| data.get("redpanda.yaml"));
        let text = text.ok_or_else(|| {
            unsupported(format!("The volume {BASE_CONFIG} is not a ConfigMap with a redpanda.yaml"))
        })?;
        // The parser's message would quote the file, which may hold a password.
        let file = serde_saphyr::from_str::<Value>(text).ok().filter(|file| file["redpanda"].is_object());
        let file =
            file.ok_or_else(|| unsupported("redpanda.yaml is not YAML with a section `redpanda`".into()))?;
        let properties = data.and_then(property_names).transpose().map_err(unsupported)?;
        Ok(Self { spec, container, file, properties })
    }

    pub fn node(&self) -> &Value {
        &self.file["redpanda"]
    }

    /// The Admin API's listener on Quorate's port.
    pub fn admin(&self) -> Option<&Value> {
        list(&self.node()["admin"]).iter().find(|listener| listener["port"] == ADMIN_PORT)
    }

    pub fn kafka(&self) -> Option<&Value> {
        list(&self.node()["kafka_api"]).iter().find(|listener| listener["name"] == LISTENER)
    }

    /// A listener's entry in a list such as `admin_api_tls`.
    pub fn tls_of(&self, property: &str, listener: Option<&Value>) -> Option<&Value> {
        let name = &listener?["name"];
        list(&self.node()[property]).iter().find(|tls| tls["name"] == *name && tls["enabled"] == true)
    }

    fn admin_tls(&self) -> Result<Option<ListenerTls>, Refusal> {
        let tls = self.tls_of("admin_api_tls", self.admin());
        tls.map(|tls| self.listener_tls("Admin API", tls, tls["require_client_auth"] == true)).transpose()
    }

    pub fn rpc_tls(&self) -> Result<Option<ListenerTls>, Refusal> {
        let tls = Some(&self.node()["rpc_server_tls"]).filter(|tls| tls["enabled"] == true);
        tls.map(|tls| self.listener_tls("RPC", tls, true)).transpose()
    }

    fn listener_tls(&self, listener: &str, tls: &Value, checks_peers: bool) -> Result<ListenerTls, Refusal> {
        let secret = self.locate(&tls["cert_file"]).map(|key| key.secret).unwrap_or_default();
        let is_in_secret =
            |(field, key): &(&str, &str)| self.locate(&tls[field]) == Some(SecretKey::new(&secret, key));
        let trust = checks_peers.then_some(("truststore_file", "ca.crt"));
        let mut files = [("cert_file", "tls.crt"), ("key_file", "tls.key")].into_iter().chain(trust);
        match files.find(|it| !is_in_secret(it)) {
            None => Ok(ListenerTls { secret, is_mutual: tls["require_client_auth"] == true }),
            Some((field, key)) => Err(Refusal::new(
                Reason::Unsupported,
                format!(
                    "The {field} of the {listener} listener is not the {key} of the Secret with its certificate"
                ),
                "Put tls.crt, tls.key and ca.crt in one Secret, name it in tls.certs with caEnabled: true, and upgrade the release",
            )),
        }
    }

    /// The Secret and key that a file in the Redpanda container is mounted from.
    pub fn locate(&self, path: &Value) -> Option<SecretKey> {
        let (directory, file) = path.as_str()?.rsplit_once('/')?;
        let mut mounts = self.container.volume_mounts.iter().flatten();
        let mount = mounts
            .find(|mount| mount.mount_path.trim_end_matches('/') == directory && mount.sub_path.is_none())?;
        let source =
            self.spec.volumes.iter().flatten().find(|volume| volume.name == mount.name)?.secret.as_ref()?;
        let renamed = source.items.iter().flatten().find(|item| item.path == file);
        Some(SecretKey::new(source.secret_name.as_ref()?, renamed.map_or(file, |item| &item.key)))
    }

    /// The credentials that the Pods use for the Admin API, unless the options name others.
    pub fn login(&self, options: &Options) -> Result<Login, Refusal> {
        let tls = self.admin_tls()?;
        let own = || Some(self.locate(&self.file["rpk"]["admin_api"]["tls"]["cert_file"])?.secret);
        let is_mutual = tls.as_ref().is_some_and(|tls| tls.is_mutual);
        let client = options.client_secret.clone().or_else(own).filter(|_| is_mutual);
        if is_mutual && client.is_none() {
            let problem = "The Admin API requires a client certificate, and the Pods have none";
            let remedy = "Pass --client-secret with the tls.crt and tls.key of a trusted client";
            return Err(Refusal::new(Reason::NoAccess, problem, remedy));
        }
        let user = options.credentials_secret.as_deref().map(User::in_secret).or_else(|| {
            let StringSource::Secret(password) = self.variable("RPK_PASS")? else { return None };
            Some(User { name: self.variable("RPK_USER")?, password })
        });
        Ok(Login { ca: tls.map(|tls| tls.secret), client, user })
    }

    fn variable(&self, name: &str) -> Option<StringSource> {
        let variable = self.container.env.iter().flatten().find(|variable| variable.name == name)?;
        let reference = variable.value_from.as_ref().and_then(|from| from.secret_key_ref.as_ref());
        let secret = reference.map(|it| StringSource::Secret(SecretKey::new(&it.name, &it.key)));
        secret.or(variable.value.clone().map(StringSource::Plain))
    }
}

/// Reads the chart's ConfigMap. The error does not quote it, because it may hold a password.
fn property_names(data: &BTreeMap<String, String>) -> Option<Result<BTreeSet<String>, String>> {
    let (key, text) = BOOTSTRAP_KEYS.iter().find_map(|key| data.get_key_value(*key))?;
    let properties = serde_saphyr::from_str::<Option<Properties>>(text);
    let names = properties.map(|properties| properties.into_iter().flat_map(Properties::into_keys).collect());
    Some(
        names.map_err(|_| {
            format!("{key} in the ConfigMap of {BASE_CONFIG} is not a map of cluster properties")
        }),
    )
}

/// Calls `visit` with each referenced object, and with its name in the spec, which `visit` may change.
pub fn visit_references(value: &mut Value, visit: &mut dyn FnMut(Ref, &mut String)) {
    if let Value::Array(items) = value {
        return items.iter_mut().for_each(|item| visit_references(item, visit));
    }
    for (key, value) in value.as_object_mut().into_iter().flatten() {
        match key.as_str() {
            "secret" | "secretRef" | "secretKeyRef" | "clientSecretRef" | "imagePullSecrets" => {
                visit_names(value, Ref::named::<Secret>, visit);
            }
            "configMap" | "configMapRef" | "configMapKeyRef" => {
                visit_names(value, Ref::named::<ConfigMap>, visit)
            }
            _ => visit_references(value, visit),
        }
    }
}

fn visit_names(value: &mut Value, named: fn(&str) -> Ref, visit: &mut dyn FnMut(Ref, &mut String)) {
    if let Value::Array(items) = value {
        return items.iter_mut().for_each(|item| visit_names(item, named, visit));
    }
    for key in ["name", "secretName"] {
        if let Some(Value::String(name)) = value.get_mut(key) {
            visit(named(name), name);
        }
    }
}

pub fn all_references(mut value: Value) -> Vec<Ref> {
    let mut found = Vec::new();
    visit_references(&mut value, &mut |object, _| found.push(object));
    found.into_iter().unique().collect()
}
