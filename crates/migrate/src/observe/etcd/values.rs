//! Fetches the objects that settings and credentials are read from.

use anyhow::Result;

use crate::{client::NamespaceClient, facts::etcd::ValueSources, model::etcd::Location};

/// Reads the objects that hold these values, where they exist.
pub async fn fetch<'a>(
    sources: &mut ValueSources,
    ns: &NamespaceClient,
    locations: impl IntoIterator<Item = &'a Location>,
) -> Result<()> {
    for location in locations {
        match location {
            Location::Secret { name, .. } if !sources.secrets.contains_key(name) => {
                sources.secrets.extend(ns.get(name).await?.map(|secret| (name.clone(), secret)));
            }
            Location::ConfigMap { name, .. } if !sources.config_maps.contains_key(name) => {
                sources.config_maps.extend(ns.get(name).await?.map(|map| (name.clone(), map)));
            }
            Location::Variable { pod, .. } if !sources.pods.contains_key(pod) => {
                sources.pods.extend(ns.get(pod).await?.map(|found| (pod.clone(), found)));
            }
            Location::Secret { .. } | Location::ConfigMap { .. } | Location::Variable { .. } => {}
        }
    }
    Ok(())
}
