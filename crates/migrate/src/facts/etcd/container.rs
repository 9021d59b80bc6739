//! The variables and mounted files that a Pod's etcd container sees, and the Secrets, ConfigMaps and Pods that they
//! are read from.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{ConfigMap, Container, EnvVar, KeyToPath, Pod, Secret, Volume, VolumeMount};
use kube::ResourceExt;

use crate::{facts::workload::volumes, model::etcd::Location};

/// The objects that values are read from, by name.
#[derive(Clone, Default)]
pub struct ValueSources {
    pub secrets: BTreeMap<String, Secret>,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub pods: BTreeMap<String, Pod>,
}

impl ValueSources {
    pub fn read(&self, location: &Location) -> Option<Vec<u8>> {
        match location {
            Location::Secret { name, key } => {
                Some(self.secrets.get(name)?.data.as_ref()?.get(key)?.0.clone())
            }
            Location::ConfigMap { name, key } => {
                Some(self.config_maps.get(name)?.data.as_ref()?.get(key)?.clone().into())
            }
            Location::Variable { pod, name } => {
                let variables = etcd_container(self.pods.get(pod)?)?.env.as_ref()?;
                Some(variables.iter().rfind(|variable| variable.name == *name)?.value.clone()?.into())
            }
        }
    }

    pub fn text(&self, location: &Location) -> Option<String> {
        String::from_utf8(self.read(location)?).ok()
    }

    pub fn require(&self, location: &Location) -> Result<Vec<u8>> {
        self.read(location).with_context(|| format!("{location:?} no longer exists"))
    }
}

/// The container that runs etcd. Other containers may use the same image.
pub fn etcd_container(pod: &Pod) -> Option<&Container> {
    find_etcd(&pod.spec.as_ref()?.containers)
}

pub fn find_etcd(containers: &[Container]) -> Option<&Container> {
    let is_etcd =
        |text: &str| text.rsplit('/').next().and_then(|name| name.split([':', '@']).next()) == Some("etcd");
    let runs_it =
        |it: &&Container| it.command.iter().flatten().next().is_some_and(|program| is_etcd(program));
    let has_port = |it: &&Container| it.ports.iter().flatten().any(|port| port.container_port == 2380);
    (containers.iter().find(|it| it.name == "etcd"))
        .or_else(|| containers.iter().find(runs_it))
        .or_else(|| containers.iter().find(has_port))
        .or_else(|| containers.iter().find(|it| it.image.as_deref().is_some_and(is_etcd)))
}

/// The Secrets and ConfigMaps that a Pod refers to, each with an empty key.
pub fn referenced_objects(pod: &Pod) -> BTreeSet<Location> {
    let Some(spec) = &pod.spec else { return BTreeSet::new() };
    let secret = |name: &str| Location::secret(name, "");
    let config_map = |name: &str| Location::config_map(name, "");
    let mut found: BTreeSet<_> =
        spec.image_pull_secrets.iter().flatten().map(|it| secret(&it.name)).collect();
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        for source in container.env_from.iter().flatten() {
            found.extend(source.secret_ref.as_ref().map(|it| secret(&it.name)));
            found.extend(source.config_map_ref.as_ref().map(|it| config_map(&it.name)));
        }
        for source in container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref()) {
            found.extend(source.secret_key_ref.as_ref().map(|it| secret(&it.name)));
            found.extend(source.config_map_key_ref.as_ref().map(|it| config_map(&it.name)));
        }
    }
    found.extend(volumes(pod).flat_map(volume_sources).map(|(location_of, name, _)| location_of(name, "")));
    found.remove(&config_map("kube-root-ca.crt"));
    found
}

/// [`Location::secret`] or [`Location::config_map`].
type LocationOf = fn(&str, &str) -> Location;

/// For each source of a volume: whether it is a Secret or a ConfigMap, its name, and its `items`.
pub fn volume_sources(volume: &Volume) -> Vec<(LocationOf, &str, Option<&Vec<KeyToPath>>)> {
    let (secret, map): (LocationOf, LocationOf) = (Location::secret, Location::config_map);
    let mut found = Vec::new();
    found.extend(
        volume.secret.iter().filter_map(|it| Some((secret, it.secret_name.as_deref()?, it.items.as_ref()))),
    );
    found.extend(volume.config_map.as_ref().map(|it| (map, &*it.name, it.items.as_ref())));
    for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
        found.extend(source.secret.as_ref().map(|it| (secret, &*it.name, it.items.as_ref())));
        found.extend(source.config_map.as_ref().map(|it| (map, &*it.name, it.items.as_ref())));
    }
    found
}

#[derive(Clone)]
pub struct Variable {
    pub value: String,
    /// `None` for a value from the downward API, such as the Pod's name.
    pub location: Option<Location>,
}

/// The etcd container of one Pod, with its environment resolved.
pub struct EtcdContainer<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub sources: &'a ValueSources,
    pub variables: BTreeMap<String, Variable>,
}

impl<'a> EtcdContainer<'a> {
    pub fn new(pod: &'a Pod, sources: &'a ValueSources) -> Option<Self> {
        let mut etcd = Self { pod, container: etcd_container(pod)?, sources, variables: BTreeMap::new() };
        for source in etcd.container.env_from.iter().flatten() {
            let secret = source.secret_ref.iter().flat_map(|it| {
                let data = sources.secrets.get(&it.name).into_iter().flat_map(|secret| &secret.data);
                data.flatten().map(|(key, _)| (key, Location::secret(&it.name, key)))
            });
            let map = source.config_map_ref.iter().flat_map(|it| {
                let data = sources.config_maps.get(&it.name).into_iter().flat_map(|map| &map.data);
                data.flatten().map(|(key, _)| (key, Location::config_map(&it.name, key)))
            });
            for (key, location) in secret.chain(map) {
                let value = sources.text(&location).unwrap_or_default();
                let variable = Variable { value, location: Some(location) };
                etcd.variables.insert(format!("{}{key}", source.prefix.as_deref().unwrap_or("")), variable);
            }
        }
        for variable in etcd.container.env.iter().flatten() {
            etcd.variables.insert(variable.name.clone(), etcd.resolve(variable));
        }
        Some(etcd)
    }

    fn resolve(&self, variable: &EnvVar) -> Variable {
        let Some(source) = &variable.value_from else {
            let location = Location::Variable { pod: self.pod.name_any(), name: variable.name.clone() };
            let value = self.expand(variable.value.as_deref().unwrap_or(""));
            return Variable { value, location: Some(location) };
        };
        let secret = source.secret_key_ref.as_ref().map(|it| Location::secret(&it.name, &it.key));
        let map = source.config_map_key_ref.as_ref().map(|it| Location::config_map(&it.name, &it.key));
        let location = secret.or(map);
        let value = match source.field_ref.as_ref().map(|field| field.field_path.as_str()) {
            Some("metadata.name") => self.pod.metadata.name.clone(),
            Some("metadata.namespace") => self.pod.namespace(),
            Some("status.podIP") => self.pod.status.as_ref().and_then(|status| status.pod_ip.clone()),
            _ => location.as_ref().and_then(|location| self.sources.text(location)),
        };
        Variable { value: value.unwrap_or_default(), location }
    }

    /// Replaces `$(NAME)` as the kubelet does.
    pub fn expand(&self, text: &str) -> String {
        let replace =
            |text: String, (name, it): (&String, &Variable)| text.replace(&format!("$({name})"), &it.value);
        text.split("$$").map(|part| self.variables.iter().fold(part.to_owned(), replace)).join("$")
    }

    /// The volume that a path is in, and the path within that volume.
    pub fn locate(&self, path: &str) -> Option<(&'a Volume, String)> {
        let parts = |path: &str| -> Vec<String> {
            path.split('/').filter(|part| !["", "."].contains(part)).map(Into::into).collect()
        };
        let base = self.container.working_dir.as_deref().filter(|_| !path.starts_with('/'));
        let path = parts(&format!("{}/{path}", base.unwrap_or("")));
        let holds = |mount: &&VolumeMount| path.starts_with(&parts(&mount.mount_path));
        let mounts = self.container.volume_mounts.iter().flatten();
        let mount = mounts.filter(holds).max_by_key(|mount| parts(&mount.mount_path).len())?;
        let expression = mount.sub_path_expr.as_ref().map(|expression| self.expand(expression));
        let mut within = parts(&mount.sub_path.clone().or(expression).unwrap_or_default());
        within.extend(path.into_iter().skip(parts(&mount.mount_path).len()));
        Some((volumes(self.pod).find(|volume| volume.name == mount.name)?, within.join("/")))
    }

    /// Where a file comes from, if that is a Secret or a ConfigMap.
    pub fn file(&self, path: &str) -> Option<Location> {
        let (volume, path) = self.locate(path)?;
        volume_sources(volume).into_iter().find_map(|(location_of, name, items)| {
            let key = match items.filter(|items| !items.is_empty()) {
                Some(items) => items.iter().find(|item| item.path == path)?.key.clone(),
                None => path.clone(),
            };
            let location = location_of(name, &key);
            self.sources.read(&location).map(|_| location)
        })
    }
}
