//! The Secrets, ConfigMaps and Pods that etcd's settings and credentials are read from.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::{ConfigMap, Container, KeyToPath, Pod, Secret, Volume};

use crate::model::etcd::Location;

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
pub fn referenced_objects(pod: &Pod) -> Vec<Location> {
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
    for (is_secret, name, _) in spec.volumes.iter().flatten().flat_map(volume_sources) {
        (if is_secret { &mut secrets } else { &mut maps }).insert(name.into());
    }
    maps.remove("kube-root-ca.crt");
    let maps = maps.into_iter().map(|name| Location::ConfigMap { name, key: String::new() });
    secrets.iter().map(|name| Location::secret(name, "")).chain(maps).collect()
}

/// For each source of a volume: whether it is a Secret (or else a ConfigMap), its name, and its `items`.
pub fn volume_sources(volume: &Volume) -> Vec<(bool, &str, Option<&Vec<KeyToPath>>)> {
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
