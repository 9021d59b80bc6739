//! The ConfigMap that says what each member is to run.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use quorate_core::{
    ClusterId, PodTemplate, Write,
    external::{self, HostFile},
    metadata::annotation,
    names::{CLIENT_TLS, CLUSTER_ID, CLUSTER_TOKEN},
};
use serde_json::json;

use super::{config::Config, manifest, seats::Host};
use crate::{
    endpoint::MEMBER_IDS,
    plan::{Step, grow, seat::Seat, view::View},
    world::named,
};

/// What was published last, which stands while the spec's version is refused.
const TEMPLATE: &str = "quorate.io/template";

fn existing<'a>(view: &View<'a>) -> Option<&'a ConfigMap> {
    named(&view.world.objects.config_maps, &external::config_map(view.name))
}

/// The cluster's token and ID, as far as the ConfigMap records them.
pub fn identity<'a>(view: &View<'a>) -> (Option<&'a str>, Option<ClusterId>) {
    let read = |key| annotation(&existing(view)?.metadata, key);
    (read(CLUSTER_TOKEN), read(CLUSTER_ID).and_then(|id| id.trim().parse().ok()))
}

pub fn last(view: &View) -> Option<PodTemplate> {
    serde_json::from_str(annotation(&existing(view)?.metadata, TEMPLATE)?).ok()
}

/// Whether clients were last served with TLS. A new cluster's are.
pub fn has_client_tls(view: &View) -> bool {
    existing(view).is_none_or(|map| annotation(&map.metadata, CLIENT_TLS) == Some("true"))
}

fn template(view: &View) -> Option<PodTemplate> {
    view.target.clone().ok().or_else(|| {
        let mut last = last(view)?;
        last.tls.clone_from(&view.world.security.pod_tls);
        Some(last)
    })
}

pub fn step(view: &View) -> Option<Step> {
    let mut template = template(view)?;
    // When every host is gone, a snapshot is restored on a new one, which needs its files before it can be a member.
    let is_moving = view.roster.is_none() && view.voters().all(Seat::is_dropped);
    let is_member = |seat: &&Seat| seat.id().is_some() || seat.is_voter() || is_moving;
    let data: Vec<_> = view
        .seats
        .iter()
        .filter(is_member)
        .map(|seat| entries(view, &template, seat))
        .collect::<Option<_>>()?;
    let has_tls = std::mem::take(&mut template.tls).server_secret.is_some();
    let write = Write::ensure(
        existing(view),
        view.namespace,
        &external::config_map(view.name),
        |map: &mut ConfigMap| {
            // It lives as long as the Secrets, since the members outlive the object too.
            view.stamp(None).apply_retained(&mut map.metadata);
            let annotations = map.annotations_mut();
            annotations.insert(CLUSTER_TOKEN.into(), view.identity().cluster_token);
            annotations.insert(CLIENT_TLS.into(), has_tls.to_string());
            annotations.insert(TEMPLATE.into(), json!(template).to_string());
            annotations.extend(view.cluster_id().map(|id| (CLUSTER_ID.into(), id.into())));
            if let Some(roster) = view.roster {
                let ids: Vec<_> = roster.iter().map(|peer| peer.id.to_string()).collect();
                annotations.insert(MEMBER_IDS.into(), ids.join(","));
            }
            map.data = Some(data.into_iter().flatten().collect());
        },
    );
    write.map(Step::ConfigMap)
}

fn entries(view: &View, template: &PodTemplate, seat: &Seat) -> Option<[(String, String); 3]> {
    let (name, address) = (seat.name(), seat.host?.address);
    let config = Config::new(view, template, address);
    let (initial_cluster, state) = join(view, seat);
    let mut settings = config.settings.clone();
    settings.insert("initial-cluster".into(), initial_cluster.into());
    settings.insert("initial-cluster-state".into(), state.into());
    let file = HostFile::new(config.file_name.clone(), None, &external::config_key(name));
    let files: Vec<_> = config.certificates.iter().chain([&file]).collect();
    Some([
        (external::config_key(name), serde_saphyr::to_string(&settings).ok()?),
        (
            external::manifest_key(name),
            serde_saphyr::to_string(&manifest::render(view, template, &config, address)).ok()?,
        ),
        (external::files_key(name), json!(files).to_string()),
    ])
}

/// Only before the cluster has formed can a configuration found one. Alone and `existing`, a member starts on
/// its data or not at all, and that is what it gets unless etcd says that it has yet to start.
fn join(view: &View, seat: &Seat) -> (String, &'static str) {
    let entry = |seat: &Seat| format!("{}={}", seat.name(), seat.record.layout.peer_url);
    match view.roster.filter(|_| seat.peer.is_some_and(|peer| !peer.started)) {
        _ if view.cluster_id().is_none() => {
            (view.seats.iter().map(entry).collect::<Vec<_>>().join(","), "new")
        }
        Some(roster) => (grow::initial_cluster(view, roster), "existing"),
        None => (entry(seat), "existing"),
    }
}

/// Compares what each member runs with what is published.
pub fn compare(view: &mut View) {
    let Some(template) = template(view) else { return };
    let found: Vec<_> = view.seats.iter().map(|seat| is_behind(view, &template, seat)).collect();
    for (seat, is_behind) in view.seats.iter_mut().zip(found) {
        seat.host = seat.host.map(|host| Host { is_behind, ..host });
    }
}

fn is_behind(view: &View, template: &PodTemplate, seat: &Seat) -> Option<bool> {
    let (status, address) = (seat.status()?, seat.host?.address);
    let args = seat.probe?.command_line.as_deref()?;
    let file_name = Config::new(view, template, address).file_name;
    let has_manifest = match args.iter().find(|arg| arg.starts_with("--name=revision-")) {
        // An image that holds another release is not for the host to mend.
        Some(marker) => *marker == manifest::marker(template),
        // It runs the configuration file without the manifest.
        None => status.version == Some(template.version),
    };
    Some(!has_manifest || !args.iter().any(|arg| arg.ends_with(&file_name)))
}
