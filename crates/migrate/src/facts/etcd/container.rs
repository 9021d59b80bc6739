//! The variables and mounted files that a Pod's etcd container sees.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{Container, EnvVar, Pod, Volume, VolumeMount};
use kube::ResourceExt;

use super::values::{ValueSources, etcd_container, volume_sources};
use crate::model::etcd::Location;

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
                let keys =
                    sources.secrets.get(&it.name).into_iter().flat_map(|secret| secret.data.iter().flatten());
                keys.map(|(key, _)| (key, Location::secret(&it.name, key)))
            });
            let map = source.config_map_ref.iter().flat_map(|it| {
                let keys =
                    sources.config_maps.get(&it.name).into_iter().flat_map(|map| map.data.iter().flatten());
                keys.map(|(key, _)| (key, Location::ConfigMap { name: it.name.clone(), key: key.clone() }))
            });
            for (key, location) in secret.chain(map) {
                let variable =
                    Variable { value: sources.text(&location).unwrap_or_default(), location: Some(location) };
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
            return Variable {
                value: self.expand(variable.value.as_deref().unwrap_or("")),
                location: Some(location),
            };
        };
        let secret = source.secret_key_ref.as_ref().map(|it| Location::secret(&it.name, &it.key));
        let map = source.config_map_key_ref.as_ref();
        let location =
            secret.or(map.map(|it| Location::ConfigMap { name: it.name.clone(), key: it.key.clone() }));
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
        let part = |part: &str| {
            let expand = |text: String, (name, it): (&String, &Variable)| {
                text.replace(&format!("$({name})"), &it.value)
            };
            self.variables.iter().fold(part.to_owned(), expand)
        };
        text.split("$$").map(part).collect::<Vec<_>>().join("$")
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
        let volumes = self.pod.spec.as_ref()?.volumes.as_ref()?;
        Some((volumes.iter().find(|volume| volume.name == mount.name)?, within.join("/")))
    }

    /// Where a file comes from, if that is a Secret or a ConfigMap.
    pub fn file(&self, path: &str) -> Option<Location> {
        let (volume, path) = self.locate(path)?;
        volume_sources(volume).into_iter().find_map(|(is_secret, name, items)| {
            let key = match items.filter(|items| !items.is_empty()) {
                Some(items) => items.iter().find(|item| item.path == path)?.key.clone(),
                None => path.clone(),
            };
            let location = if is_secret {
                Location::secret(name, &key)
            } else {
                Location::ConfigMap { name: name.into(), key }
            };
            self.sources.read(&location).map(|_| location)
        })
    }
}
