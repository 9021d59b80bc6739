//! The version of a Broker's spec that a Pod was created from.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use super::names;
use super::spec::BrokerSpec;
use crate::hash::hash;
use crate::metadata::annotation;
use crate::names::REVISION;

/// Everything that can be changed only by recreating the Pod.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revision {
    /// A hash of the Pod template.
    pub template: String,
    pub config_checksum: Option<String>,
    pub config_version: Option<i64>,
}

impl BrokerSpec {
    pub fn revision(&self) -> Revision {
        Revision {
            template: hash(json!(self.pod_template)),
            config_checksum: self.config_checksum.clone(),
            config_version: self.restart_config_version,
        }
    }

    /// What a roll grant must name.
    pub fn checksum(&self) -> String {
        self.revision().checksum()
    }
}

impl Revision {
    pub fn checksum(&self) -> String {
        hash(json!([self.template, self.config_checksum, self.config_version]))
    }

    /// The revision on a Pod. One that has not been adopted yet has none.
    pub fn read(pod: &ObjectMeta) -> Option<Self> {
        Some(Self {
            template: annotation(pod, REVISION)?.into(),
            config_checksum: annotation(pod, names::CONFIG_CHECKSUM).map(Into::into),
            config_version: annotation(pod, names::CONFIG_VERSION).and_then(|version| version.parse().ok()),
        })
    }

    pub fn write(&self, pod: &mut ObjectMeta) {
        let annotations = pod.annotations.get_or_insert_default();
        for (key, value) in [
            (REVISION, Some(self.template.clone())),
            (names::CONFIG_CHECKSUM, self.config_checksum.clone()),
            (names::CONFIG_VERSION, self.config_version.map(|version| version.to_string())),
        ] {
            match value {
                Some(value) => annotations.insert(key.into(), value),
                None => annotations.remove(key),
            };
        }
    }

    /// The first thing in which a Pod of this revision differs from `desired`.
    pub fn difference(&self, desired: &Self) -> Option<&'static str> {
        if self.template != desired.template {
            Some("Pod template")
        } else if self.config_checksum != desired.config_checksum {
            Some("config checksum")
        } else if desired.config_version.is_some() && self.config_version != desired.config_version {
            // Unset is no difference, so that recreating a Broker does not restart its Pod.
            Some("cluster config version")
        } else {
            None
        }
    }
}
