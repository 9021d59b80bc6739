//! etcd, in a StatefulSet or in cozystack's Pods.

use anyhow::{Result, bail};
use k8s_openapi::api::apps::v1::StatefulSet;
use serde_json::Value;

use crate::{Journal, Options, Plan, Reversal, Site, Source, Subject};

pub struct Etcd;

impl Source for Etcd {
    type Observed = std::convert::Infallible;

    fn recognises(_: &StatefulSet) -> bool {
        false
    }

    async fn observe(_: &Site, subject: &Subject, _: &Options) -> Result<Self::Observed> {
        bail!("{subject} is not supported")
    }

    fn plan(observed: &Self::Observed, _: &Options) -> Plan {
        match *observed {}
    }

    async fn verify(_: &Site, journal: &Journal) -> Result<()> {
        bail!("{} is not supported", journal.subject)
    }

    async fn perform(_: &Site, _: &Journal, task: &Value, _: &Options) -> Result<Option<String>> {
        bail!("the task {task} is unknown")
    }

    async fn reverse(_: &Site, journal: &Journal, _: &Options) -> Result<Reversal> {
        bail!("{} is not supported", journal.subject)
    }
}

pub(crate) async fn discover(_: &kube::Client, _: Option<&String>) -> Result<Vec<(String, Subject)>> {
    Ok(Vec::new())
}

pub(crate) async fn has_bare_pods(_: &Site, _: &str) -> Result<bool> {
    Ok(false)
}
