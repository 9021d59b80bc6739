//! Detects start-up scripts that can delete a member's data when its container restarts.
//!
//! Such a Pod is not safe to keep. It is adopted as outdated, so the cluster controller restarts it.

use derive_more::Display;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Container;
use quorate_core::EtcdVersion;

use super::{container::EtcdContainer, members::Member};

#[derive(Display, PartialEq)]
pub enum Hazard {
    #[display(
        "Bitnami's disaster recovery is on. If too few members answer when a container starts, it deletes \
         the data and restores an old snapshot"
    )]
    DisasterRecovery,
    /// Bitnami's script since chart 11.
    #[display(
        "Bitnami's entrypoint does a trial start of etcd. If that fails, it deletes the data and joins \
         the cluster as a new voter"
    )]
    TrialStart,
    #[display("the script in the container {container} runs `{command}`, which may replace the data")]
    Script { container: String, command: &'static str },
}

pub fn find_hazard(members: &[Member]) -> Option<Hazard> {
    members.iter().find_map(|member| bitnami(member).or_else(|| script(&member.etcd)))
}

/// The script is inside the image, so it is recognised by the variables that the chart sets.
fn bitnami(member: &Member) -> Option<Hazard> {
    let etcd = &member.etcd;
    let variable = |name: &str| etcd.variables.get(name).map(|it| it.value.to_lowercase());
    let is_on = |name| variable(name).is_some_and(|value| ["yes", "true", "1"].contains(&value.as_str()));
    let is_bitnami_image = etcd.container.image.as_ref().is_some_and(|image| image.contains("bitnami"));
    let program = etcd.container.command.iter().flatten().next();
    let runs_script = (is_bitnami_image || is_on("ETCD_ON_K8S"))
        && program.is_none_or(|program| program.rsplit('/').next() != Some("etcd"));
    // With one initial member, the script leaves existing data alone.
    let has_peers = member.probe.members.len() > 1
        || variable("ETCD_INITIAL_CLUSTER").is_some_and(|members| members.contains([',', ';']));
    if !runs_script || !has_peers {
        return None;
    }
    if is_on("ETCD_DISASTER_RECOVERY") {
        return Some(Hazard::DisasterRecovery);
    }
    // Only the older script needs ETCD_INITIAL_CLUSTER_STATE. But an older chart may run a newer image.
    let EtcdVersion { minor, patch, .. } = member.version;
    let is_newer =
        variable("ETCD_INITIAL_CLUSTER_STATE").is_none() || (is_bitnami_image && (minor, patch) >= (5, 17));
    is_newer.then_some(Hazard::TrialStart)
}

/// Init containers count, because they run again when a node restarts.
fn script(etcd: &EtcdContainer) -> Option<Hazard> {
    let init = etcd.pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    [etcd.container].into_iter().chain(init).find_map(|container: &Container| {
        let words = container.command.iter().chain(&container.args).flatten();
        let line = words.map(|word| without_comments(word)).join(" ");
        // The script may be in a ConfigMap.
        let view = EtcdContainer { container, variables: Default::default(), ..*etcd };
        let files = line.split_whitespace().filter_map(|word| etcd.sources.text(&view.file(word)?));
        let mut scripts = files.map(|text| without_comments(&text)).chain([line.clone()]);
        let command = scripts.find_map(|text| destructive(&text))?;
        Some(Hazard::Script { container: container.name.clone(), command })
    })
}

fn without_comments(script: &str) -> String {
    script.lines().filter(|line| !line.trim_start().starts_with('#')).join("\n")
}

fn destructive(script: &str) -> Option<&'static str> {
    script.split(['\n', ';', '&', '|']).find_map(|command| {
        let words: Vec<_> = command.split_whitespace().collect();
        let is_recursive = |word: &&str| word.starts_with('-') && word.contains(['r', 'R']);
        let mut removal = words.iter().copied().skip_while(|word| word.rsplit('/').next() != Some("rm"));
        if removal.any(|word| is_recursive(&word)) && !command.contains("lost+found") {
            Some("rm -r")
        } else if words.windows(2).any(|pair| pair == ["snapshot", "restore"]) {
            Some("snapshot restore")
        } else {
            command.contains("--force-new-cluster").then_some("--force-new-cluster")
        }
    })
}
