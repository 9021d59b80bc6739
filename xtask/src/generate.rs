//! `cargo xtask gen`: the files that are derived from other files, and checked in.

use std::{collections::BTreeMap, fs, path::PathBuf, process::Command};

use anyhow::{Context, Result, ensure};
use kube::CustomResourceExt;
use quorate_core::{
    EtcdCluster, EtcdMember, broker::Broker, broker_cluster::BrokerCluster, recovery::EtcdRecovery,
    snapshot::EtcdSnapshot, user::EtcdUser,
};
use serde_json::Value;

use crate::{argocd, chart, shell::Run, workspace};

const NOTICE: &str = "Written by `cargo xtask gen`. Do not edit.";
/// Fields of Kubernetes' own types. Their nested descriptions would make each CRD several times larger.
const KUBERNETES_FIELDS: [&str; 7] = [
    "affinity",
    "clients",
    "conditions",
    "imagePullSecrets",
    "scrapers",
    "tolerations",
    "topologySpreadConstraints",
];

type Files = BTreeMap<PathBuf, String>;

pub fn run() -> Result<()> {
    write(from_sources()?)?;
    // The chart includes the CRDs that were just written.
    write(from_the_chart()?)
}

fn write(files: Files) -> Result<()> {
    for (path, content) in files {
        fs::create_dir_all(path.parent().context("a generated file has no folder")?)?;
        fs::write(&path, content).with_context(|| format!("cannot write {}", path.display()))?;
    }
    Ok(())
}

/// Fails unless each file on disk has this content.
pub fn ensure_current(files: Files) -> Result<()> {
    for (path, content) in files {
        let is_current = fs::read_to_string(&path).is_ok_and(|stored| stored == content);
        ensure!(is_current, "{} is out of date; run `cargo xtask gen`", path.display());
    }
    Ok(())
}

/// The plain manifests. Rendering them needs Helm.
pub fn from_the_chart() -> Result<Files> {
    let path = |name| workspace::root().join(format!("deploy/manifests/{name}.yaml"));
    Ok(chart::manifests()?
        .into_iter()
        .map(|(name, text)| (path(name), format!("# {NOTICE}\n{text}")))
        .collect())
}

/// The files that need no tool but rustfmt.
fn from_sources() -> Result<Files> {
    let root = workspace::root();
    let mut files = BTreeMap::from([(root.join("crates/etcd/src/generated/etcdserverpb.rs"), protobuf()?)]);
    files.insert(root.join(crate::reference::PATH), crate::reference::page()?);
    let mut kinds = BTreeMap::new();
    for crd in [
        EtcdCluster::crd(),
        EtcdMember::crd(),
        EtcdUser::crd(),
        EtcdSnapshot::crd(),
        EtcdRecovery::crd(),
        Broker::crd(),
        BrokerCluster::crd(),
    ] {
        let path = root.join(format!("deploy/helm/quorate/definitions/{}.yaml", crd.spec.names.plural));
        kinds.insert(crd.spec.names.plural.clone(), crd.spec.names.kind.clone());
        let mut crd = serde_json::to_value(crd)?;
        drop_descriptions(&mut crd, false);
        files.insert(path, format!("# {NOTICE}\n{}", serde_saphyr::to_string(&crd)?));
    }
    let patch = argocd::patch(&Vec::from_iter(kinds.into_values()))?;
    files.insert(root.join(argocd::PATCH), format!("# {NOTICE}\n{patch}"));
    Ok(files)
}

fn drop_descriptions(value: &mut Value, is_kubernetes_type: bool) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| drop_descriptions(item, is_kubernetes_type)),
        Value::Object(fields) => {
            fields.retain(|key, value| !(is_kubernetes_type && key == "description" && value.is_string()));
            for (key, value) in fields {
                match value.as_object_mut().filter(|_| KUBERNETES_FIELDS.contains(&key.as_str())) {
                    Some(schema) => schema.values_mut().for_each(|inner| drop_descriptions(inner, true)),
                    None => drop_descriptions(value, is_kubernetes_type),
                }
            }
        }
        _ => {}
    }
}

fn protobuf() -> Result<String> {
    let descriptors = protox::compile(["etcd.proto"], [workspace::root().join("crates/etcd/proto")])?;
    let out = tempfile::tempdir()?;
    tonic_prost_build::configure()
        .build_server(false)
        .build_transport(false)
        .emit_rerun_if_changed(false)
        .out_dir(out.path())
        .compile_fds(descriptors)?;
    let code = fs::read_to_string(out.path().join("etcdserverpb.rs"))?;
    let code = Command::new("rustfmt").current_dir(workspace::root()).arg("--edition=2024").feed(&code)?;
    Ok(format!("// {NOTICE}\n{code}\n"))
}

#[cfg(test)]
mod tests {
    use crate::workspace::{VERSION, root};

    #[test]
    fn the_chart_and_the_readme_match_their_sources() {
        let read = |path: &str| std::fs::read_to_string(root().join(path)).unwrap();
        assert!(read("deploy/helm/quorate/Chart.yaml").contains(&format!("appVersion: {VERSION}\n")));
        assert!(read("README.md").contains(&read("deploy/examples/etcd.yaml")));
    }

    #[test]
    fn generated_files_are_current() {
        super::ensure_current(super::from_sources().unwrap()).unwrap();
    }
}
