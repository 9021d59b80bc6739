//! What a container sees: its variables, and its files from Secrets and ConfigMaps.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use k8s_openapi::api::core::v1::{ConfigMap, Container, EnvVar, KeyToPath, Pod, Secret, Volume, VolumeMount};
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::Site;

/// Where a value is kept. A journal holds these in place of keys and passwords.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "in", rename_all = "camelCase")]
pub enum Place {
    Secret {
        name: String,
        key: String,
    },
    ConfigMap {
        name: String,
        key: String,
    },
    /// Written out in a Pod's spec.
    Variable {
        pod: String,
        name: String,
    },
}

impl Place {
    pub fn secret(name: &str, key: &str) -> Self {
        Self::Secret { name: name.into(), key: key.into() }
    }

    /// Its Secret, if it is under this key of one.
    pub fn secret_with(&self, wanted: &str) -> Option<&str> {
        match self {
            Self::Secret { name, key } if key == wanted => Some(name),
            _ => None,
        }
    }

    /// Another key of the same Secret.
    pub fn beside(&self, key: &str) -> Option<Self> {
        let Self::Secret { name, .. } = self else { return None };
        Some(Self::secret(name, key))
    }
}

/// The objects that values are read from, by name.
#[derive(Clone, Default)]
pub struct Vault {
    pub secrets: BTreeMap<String, Secret>,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub pods: BTreeMap<String, Pod>,
}

impl Vault {
    pub fn read(&self, place: &Place) -> Option<Vec<u8>> {
        match place {
            Place::Secret { name, key } => Some(self.secrets.get(name)?.data.as_ref()?.get(key)?.0.clone()),
            Place::ConfigMap { name, key } => {
                Some(self.config_maps.get(name)?.data.as_ref()?.get(key)?.clone().into())
            }
            Place::Variable { pod, name } => {
                let variables = container(self.pods.get(pod)?)?.env.as_ref()?;
                Some(variables.iter().rfind(|variable| variable.name == *name)?.value.clone()?.into())
            }
        }
    }

    pub fn text(&self, place: &Place) -> Option<String> {
        String::from_utf8(self.read(place)?).ok()
    }

    /// Reads the objects that hold these values, where they exist.
    pub async fn fetch<'a>(
        &mut self,
        site: &Site,
        places: impl IntoIterator<Item = &'a Place>,
    ) -> Result<()> {
        for place in places {
            match place {
                Place::Secret { name, .. } if !self.secrets.contains_key(name) => {
                    self.secrets.extend(site.get(name).await?.map(|secret| (name.clone(), secret)));
                }
                Place::ConfigMap { name, .. } if !self.config_maps.contains_key(name) => {
                    self.config_maps.extend(site.get(name).await?.map(|map| (name.clone(), map)));
                }
                Place::Variable { pod, .. } if !self.pods.contains_key(pod) => {
                    self.pods.extend(site.get(pod).await?.map(|found| (pod.clone(), found)));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

/// The container that runs etcd, among others that may have etcd's image.
pub fn container(pod: &Pod) -> Option<&Container> {
    pick(&pod.spec.as_ref()?.containers)
}

pub fn pick(containers: &[Container]) -> Option<&Container> {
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

/// The Secrets and ConfigMaps that a Pod refers to. The keys are empty.
pub fn references(pod: &Pod) -> Vec<Place> {
    let Some(spec) = &pod.spec else { return Vec::new() };
    let (mut secrets, mut maps) = (BTreeSet::new(), BTreeSet::new());
    secrets.extend(spec.image_pull_secrets.iter().flatten().map(|secret| secret.name.clone()));
    for container in spec.containers.iter().chain(spec.init_containers.iter().flatten()) {
        for source in container.env_from.iter().flatten() {
            secrets.extend(source.secret_ref.as_ref().map(|it| it.name.clone()));
            maps.extend(source.config_map_ref.as_ref().map(|it| it.name.clone()));
        }
        for source in container.env.iter().flatten().filter_map(|variable| variable.value_from.as_ref()) {
            secrets.extend(source.secret_key_ref.as_ref().map(|it| it.name.clone()));
            maps.extend(source.config_map_key_ref.as_ref().map(|it| it.name.clone()));
        }
    }
    for (is_secret, name, _) in spec.volumes.iter().flatten().flat_map(sources) {
        (if is_secret { &mut secrets } else { &mut maps }).insert(name.into());
    }
    maps.remove("kube-root-ca.crt");
    let maps = maps.into_iter().map(|name| Place::ConfigMap { name, key: String::new() });
    secrets.iter().map(|name| Place::secret(name, "")).chain(maps).collect()
}

/// Whether each is a Secret rather than a ConfigMap, its name, and the keys that it is limited to.
fn sources(volume: &Volume) -> Vec<(bool, &str, Option<&Vec<KeyToPath>>)> {
    let mut found = Vec::new();
    found.extend(
        volume.secret.as_ref().and_then(|it| Some((true, it.secret_name.as_deref()?, it.items.as_ref()))),
    );
    found.extend(volume.config_map.as_ref().map(|it| (false, &*it.name, it.items.as_ref())));
    for source in volume.projected.iter().flat_map(|projected| projected.sources.iter().flatten()) {
        found.extend(source.secret.as_ref().map(|it| (true, &*it.name, it.items.as_ref())));
        found.extend(source.config_map.as_ref().map(|it| (false, &*it.name, it.items.as_ref())));
    }
    found
}

#[derive(Clone)]
pub struct Variable {
    pub value: String,
    /// `None` for one that the kubelet works out, such as the Pod's name.
    pub place: Option<Place>,
}

/// The etcd container of one Pod, from the inside.
pub struct Inside<'a> {
    pub pod: &'a Pod,
    pub container: &'a Container,
    pub vault: &'a Vault,
    pub variables: BTreeMap<String, Variable>,
}

impl<'a> Inside<'a> {
    pub fn new(pod: &'a Pod, vault: &'a Vault) -> Option<Self> {
        let mut inside = Self { pod, container: container(pod)?, vault, variables: BTreeMap::new() };
        for source in inside.container.env_from.iter().flatten() {
            let secret = source.secret_ref.iter().flat_map(|it| {
                let keys =
                    vault.secrets.get(&it.name).into_iter().flat_map(|secret| secret.data.iter().flatten());
                keys.map(|(key, _)| (key, Place::secret(&it.name, key)))
            });
            let map = source.config_map_ref.iter().flat_map(|it| {
                let keys =
                    vault.config_maps.get(&it.name).into_iter().flat_map(|map| map.data.iter().flatten());
                keys.map(|(key, _)| (key, Place::ConfigMap { name: it.name.clone(), key: key.clone() }))
            });
            for (key, place) in secret.chain(map) {
                let variable = Variable { value: vault.text(&place).unwrap_or_default(), place: Some(place) };
                inside.variables.insert(format!("{}{key}", source.prefix.as_deref().unwrap_or("")), variable);
            }
        }
        for variable in inside.container.env.iter().flatten() {
            inside.variables.insert(variable.name.clone(), inside.resolve(variable));
        }
        Some(inside)
    }

    fn resolve(&self, variable: &EnvVar) -> Variable {
        let Some(source) = &variable.value_from else {
            let place = Place::Variable { pod: self.pod.name_any(), name: variable.name.clone() };
            return Variable {
                value: self.expand(variable.value.as_deref().unwrap_or("")),
                place: Some(place),
            };
        };
        let secret = source.secret_key_ref.as_ref().map(|it| Place::secret(&it.name, &it.key));
        let map = source.config_map_key_ref.as_ref();
        let place = secret.or(map.map(|it| Place::ConfigMap { name: it.name.clone(), key: it.key.clone() }));
        let value = match source.field_ref.as_ref().map(|field| field.field_path.as_str()) {
            Some("metadata.name") => self.pod.metadata.name.clone(),
            Some("metadata.namespace") => self.pod.namespace(),
            Some("status.podIP") => self.pod.status.as_ref().and_then(|status| status.pod_ip.clone()),
            _ => place.as_ref().and_then(|place| self.vault.text(place)),
        };
        Variable { value: value.unwrap_or_default(), place }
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
    pub fn file(&self, path: &str) -> Option<Place> {
        let (volume, path) = self.locate(path)?;
        sources(volume).into_iter().find_map(|(is_secret, name, items)| {
            let key = match items.filter(|items| !items.is_empty()) {
                Some(items) => items.iter().find(|item| item.path == path)?.key.clone(),
                None => path.clone(),
            };
            let place = if is_secret {
                Place::secret(name, &key)
            } else {
                Place::ConfigMap { name: name.into(), key }
            };
            self.vault.read(&place).map(|_| place)
        })
    }
}
