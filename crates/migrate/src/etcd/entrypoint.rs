//! Whether a Pod's start-up script can delete its member's data while membership stays as it is.
//!
//! Such a Pod is not safe to keep, so it is adopted as out of date, and the cluster controller rolls it.

use std::fmt;

use k8s_openapi::api::core::v1::Container;
use quorate_core::EtcdVersion;

use super::{files::Inside, members::Member};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Hazard {
    DisasterRecovery,
    /// Bitnami's script since chart 11.
    MembershipTrial,
    Script {
        container: String,
        command: &'static str,
    },
}

impl fmt::Display for Hazard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::DisasterRecovery => f.write_str(
                "with disaster recovery on, Bitnami's entrypoint deletes the data and restores an old snapshot \
                 if too few of the other members answer when a container starts",
            ),
            Self::MembershipTrial => f.write_str(
                "Bitnami's entrypoint starts etcd once on trial, and if that fails it deletes the data and adds \
                 itself to the cluster as a new voter",
            ),
            Self::Script { container, command } => {
                write!(f, "the script of the container {container} has `{command}`, which may replace the data")
            }
        }
    }
}

pub fn hazard(members: &[Member]) -> Option<Hazard> {
    members.iter().find_map(|member| bitnami(member).or_else(|| script(&member.inside)))
}

/// The script is in the image, so it is known by what the chart sets for it.
fn bitnami(member: &Member) -> Option<Hazard> {
    let inside = &member.inside;
    let variable = |name: &str| inside.variables.get(name).map(|it| it.value.to_lowercase());
    let is_on = |name| variable(name).is_some_and(|value| ["yes", "true", "1"].contains(&value.as_str()));
    let is_their_image = inside.container.image.as_ref().is_some_and(|image| image.contains("bitnami"));
    let program = inside.container.command.iter().flatten().next();
    let runs_script = (is_their_image || is_on("ETCD_ON_K8S"))
        && program.is_none_or(|program| program.rsplit('/').next() != Some("etcd"));
    // With one initial member, the script leaves existing data alone.
    let has_peers = member.answer.roster.len() > 1
        || variable("ETCD_INITIAL_CLUSTER").is_some_and(|members| members.contains([',', ';']));
    if !runs_script || !has_peers {
        return None;
    }
    if is_on("ETCD_DISASTER_RECOVERY") {
        return Some(Hazard::DisasterRecovery);
    }
    // The older script needs to be told the state. An older chart may run a newer image, though.
    let EtcdVersion { minor, patch, .. } = member.version;
    let is_newer =
        variable("ETCD_INITIAL_CLUSTER_STATE").is_none() || (is_their_image && (minor, patch) >= (5, 17));
    is_newer.then_some(Hazard::MembershipTrial)
}

/// Init containers count, because they run again when a node restarts.
fn script(inside: &Inside) -> Option<Hazard> {
    let init = inside.pod.spec.iter().flat_map(|spec| spec.init_containers.iter().flatten());
    [inside.container].into_iter().chain(init).find_map(|container: &Container| {
        let words = container.command.iter().chain(&container.args).flatten();
        let line = words.map(|word| without_comments(word)).collect::<Vec<_>>().join(" ");
        // The script may be in a ConfigMap.
        let its_own = Inside { container, variables: Default::default(), ..*inside };
        let files = line.split_whitespace().filter_map(|word| inside.vault.text(&its_own.file(word)?));
        let command = files
            .map(|text| without_comments(&text))
            .chain([line.clone()])
            .find_map(|text| destructive(&text))?;
        Some(Hazard::Script { container: container.name.clone(), command })
    })
}

fn without_comments(script: &str) -> String {
    script.lines().filter(|line| !line.trim_start().starts_with('#')).collect::<Vec<_>>().join("\n")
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
