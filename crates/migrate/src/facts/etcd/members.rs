//! Matches each Pod with its member, its volume and its peer URL.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_core::{ClusterId, EtcdVersion, Layout, MemberId, metadata::is_terminating, names};
use quorate_etcd::Alarm;

use super::observed::{Observed, Probe, ProbeError};
use super::{container::EtcdContainer, flags::Flags};
use crate::model::NAME_LABEL;

pub struct Member<'a> {
    pub etcd: EtcdContainer<'a>,
    pub flags: Flags,
    pub claim: &'a PersistentVolumeClaim,
    pub probe: &'a Probe,
    pub id: MemberId,
    pub cluster: ClusterId,
    pub version: EtcdVersion,
    /// The fields that depend on the certificates are not set yet.
    pub layout: Layout,
}

/// Why a Pod cannot be adopted.
pub enum Problem {
    /// Bitnami's preStop hook removes the member.
    BitnamiHook,
    /// Some other preStop hook removes the member.
    RemovalHook,
    UnreadableConfig(String),
    WalDir,
    ForceNewCluster,
    ClaimDeleted(String),
    UnknownDataDir(String),
    NoClaim(String),
    ClientPort,
    /// The member was not probed, because no usable certificates were found.
    NotProbed,
    AuthFailed(String),
    Learner,
    NoRead(String),
    Alarm(Alarm),
    Version,
    PeerUrls(Vec<String>),
}

pub fn removal_hook(etcd: &EtcdContainer) -> Option<Problem> {
    let hooks = etcd.pod.spec.iter().flat_map(|spec| &spec.containers).filter_map(|it| it.lifecycle.as_ref());
    let commands = hooks.filter_map(|hooks| hooks.pre_stop.as_ref()?.exec.as_ref()?.command.as_ref());
    let words: Vec<_> = commands.flatten().flat_map(|word| word.split_whitespace()).collect();
    // The hook may be a script in a ConfigMap.
    let scripts: Vec<_> = words.iter().filter_map(|word| etcd.sources.text(&etcd.file(word)?)).collect();
    let text = words.into_iter().chain(scripts.iter().flat_map(|it| it.split_whitespace())).join(" ");
    if text.contains("/bitnami/") && text.contains("prestop.sh") {
        Some(Problem::BitnamiHook)
    } else {
        text.contains("member remove").then_some(Problem::RemovalHook)
    }
}

/// The claim that holds the data, and the data directory's path inside it.
fn data_volume<'a>(
    observed: &'a Observed,
    etcd: &EtcdContainer,
    flags: &Flags,
) -> Result<(&'a PersistentVolumeClaim, String), Problem> {
    if let Some(path) = &flags.unreadable {
        return Err(Problem::UnreadableConfig(path.clone()));
    }
    if flags.get("wal-dir").is_some() {
        return Err(Problem::WalDir);
    }
    if flags.is_on("force-new-cluster") {
        return Err(Problem::ForceNewCluster);
    }
    let default = format!("{}.etcd", flags.get("name").unwrap_or("default"));
    let directory = flags.get("data-dir").unwrap_or(&default);
    let claimed = etcd.locate(directory).and_then(|(volume, path)| {
        let name = &volume.persistent_volume_claim.as_ref()?.claim_name;
        Some((observed.objects().claims.iter().find(|claim| claim.name_any() == *name)?, path))
    });
    let (claim, path) = claimed.ok_or_else(|| Problem::NoClaim(directory.into()))?;
    if is_terminating(&claim.metadata) {
        return Err(Problem::ClaimDeleted(claim.name_any()));
    }
    if path.contains('$') || path.split('/').any(|part| part == "..") {
        return Err(Problem::UnknownDataDir(directory.into()));
    }
    Ok((claim, path))
}

pub fn identify_member<'a>(
    observed: &'a Observed,
    etcd: EtcdContainer<'a>,
    flags: Flags,
) -> Result<Member<'a>, Problem> {
    let (pod, name) = (etcd.pod, etcd.pod.name_any());
    let (claim, data_path) = data_volume(observed, &etcd, &flags)?;
    let port = format!(":{}", names::CLIENT_PORT);
    if flags.get("listen-client-urls").is_some_and(|urls| !urls.contains(&port) && !urls.contains('$')) {
        return Err(Problem::ClientPort);
    }
    let probe = match observed.probes.get(&name).ok_or(Problem::NotProbed)? {
        Ok(probe) => probe,
        Err(ProbeError::AuthFailed(why)) => return Err(Problem::AuthFailed(why.clone())),
        // A learner rejects reads, so it only shows up in the other members' lists.
        Err(ProbeError::Other(_)) if observed.probes.values().flatten().any(Probe::lists_learner) => {
            return Err(Problem::Learner);
        }
        Err(ProbeError::Other(why)) => return Err(Problem::NoRead(why.clone())),
    };
    let status = &probe.status;
    if let Some(alarm) = status.alarms.first() {
        return Err(Problem::Alarm(*alarm));
    }
    let version =
        status.version.filter(|version| (4..=7).contains(&version.minor)).ok_or(Problem::Version)?;

    let subdomain = pod.spec.as_ref().and_then(|spec| spec.subdomain.clone()).unwrap_or_default();
    let mut layout = Layout::native(&observed.namespace, &observed.name, &name);
    let urls = probe.members.iter().find(|peer| peer.id == status.member).map_or(&[][..], |peer| &peer.urls);
    layout.peer_url = urls.first().cloned().unwrap_or_default();
    let own = format!("{name}.{subdomain}.{}.svc.", observed.namespace);
    let host = format!("{}.", layout.peer_host());
    let is_own = host.starts_with(&own) || (own.starts_with(&host) && host.matches('.').count() > 1);
    if urls.len() != 1 || !is_own || !layout.peer_url.ends_with(&format!(":{}", names::PEER_PORT)) {
        return Err(Problem::PeerUrls(urls.to_vec()));
    }
    (layout.peer_service, layout.peer_tls_secret, layout.subdomain) = (None, None, subdomain);
    (layout.claim_name, layout.data_path) = (claim.name_any(), data_path);
    layout.run_as_user = run_as_user(&etcd).unwrap_or(0);
    Ok(Member { id: status.member, cluster: status.cluster, etcd, flags, claim, probe, version, layout })
}

/// The user that owns the data files. `None` if only the image sets it; the official images run as root.
pub fn run_as_user(etcd: &EtcdContainer) -> Option<i64> {
    let (pod, container): (&Pod, _) = (etcd.pod, etcd.container);
    let statuses = pod.status.iter().flat_map(|status| status.container_statuses.iter().flatten());
    let mut own = statuses.filter(|it| it.name == container.name);
    let reported = own.find_map(|it| Some(it.user.as_ref()?.linux.as_ref()?.uid));
    (container.security_context.as_ref().and_then(|context| context.run_as_user))
        .or_else(|| pod.spec.as_ref()?.security_context.as_ref()?.run_as_user)
        .or(reported)
        .or_else(|| container.image.as_ref()?.contains("bitnami").then_some(1001))
}

/// The Pod's name label, if the migration has to change it to `etcd`.
pub fn old_name_label(pod: &Pod) -> Option<&String> {
    pod.labels().get(NAME_LABEL).filter(|name| *name != "etcd")
}
