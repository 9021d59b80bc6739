//! The ConfigMap that says what each member is to run.

use k8s_openapi::api::core::v1::ConfigMap;
use kube::ResourceExt;
use quorate_core::external::{self, HostFile};
use quorate_core::names::{CLIENT_TLS, CLUSTER_ID, CLUSTER_TOKEN};
use quorate_core::{PodTemplate, Reason, Write, template::POD_EDITION};
use serde_json::json;

use super::{config::Config, manifest};
use crate::messages::External;
use crate::observations::MEMBER_IDS;
use crate::plan::facts::published::{self, TEMPLATE};
use crate::plan::facts::{Facts, Member, defaults};
use crate::plan::step::{Activity, Step};
use crate::plan::steps::members;

fn template(facts: &Facts) -> Option<PodTemplate> {
    facts.target.clone().ok().or_else(|| {
        let mut last = published::template(facts)?;
        last.tls.clone_from(&facts.security.pod_tls);
        Some(last)
    })
}

/// The ConfigMap outlives the object's status, so the identity comes from there if it can.
pub fn record_identity(facts: &Facts) -> Option<Activity> {
    let step = facts.save(|status| {
        status.cluster_token.get_or_insert_with(|| {
            published::read(facts, CLUSTER_TOKEN).map_or_else(|| facts.token_for(1), Into::into)
        });
        status.incarnation.get_or_insert(1);
        let stored = status.defaults.get_or_insert_with(|| {
            let mut defaults = quorate_core::template::defaults();
            defaults.client_tls = published::has_client_tls(facts);
            defaults.pod_edition =
                published::template(facts).map_or(POD_EDITION, |template| template.edition);
            defaults
        });
        defaults::follow_tls(facts, stored);
        status.cluster_id = published::cluster_id(facts).or(status.cluster_id);
    })?;
    Some(Activity::new(Reason::Bootstrapping, External::RecordingIdentity).doing([step]))
}

pub fn publish(facts: &Facts) -> Option<Activity> {
    let (activity, step) = (Activity::new(Reason::Updating, External::Publishing), [config_map(facts)?]);
    // Members may be running already, and must not be given a configuration that founds a cluster.
    Some(match facts.cluster_id() {
        Some(_) => activity.doing(step),
        None => activity.when_fresh(facts.freshness, step),
    })
}

fn config_map(facts: &Facts) -> Option<Step> {
    let mut template = template(facts)?;
    // When every host is gone, a snapshot is restored on a new one, which needs its files before it can be a member.
    let is_moving = facts.member_list.is_none() && facts.voters().all(Member::is_dropped);
    let is_member = |member: &&Member| member.id().is_some() || member.is_voter() || is_moving;
    let members = facts.members.iter().filter(is_member);
    let data: Vec<_> = members.map(|member| entries(facts, &template, member)).collect::<Option<_>>()?;
    let has_tls = std::mem::take(&mut template.tls).server_secret.is_some();
    let (existing, name) = (published::config_map(facts), &external::config_map(facts.name));
    let write = Write::ensure(existing, facts.namespace, name, |map: &mut ConfigMap| {
        // It lives as long as the Secrets, since the members outlive the object too.
        facts.stamp(None).apply_retained(&mut map.metadata);
        let annotations = map.annotations_mut();
        annotations.insert(CLUSTER_TOKEN.into(), facts.identity().cluster_token);
        annotations.insert(CLIENT_TLS.into(), has_tls.to_string());
        annotations.insert(TEMPLATE.into(), json!(template).to_string());
        annotations.extend(facts.cluster_id().map(|id| (CLUSTER_ID.into(), id.into())));
        if let Some(member_list) = facts.member_list {
            let ids: Vec<_> = member_list.iter().map(|peer| peer.id.to_string()).collect();
            annotations.insert(MEMBER_IDS.into(), ids.join(","));
        }
        map.data = Some(data.into_iter().flatten().collect());
    });
    write.map(Step::ConfigMap)
}

fn entries(facts: &Facts, template: &PodTemplate, member: &Member) -> Option<[(String, String); 3]> {
    let (name, address) = (member.name(), member.host?.address);
    let config = Config::new(facts, template, address);
    let (initial_cluster, state) = initial_cluster(facts, member);
    let mut settings = config.settings.clone();
    settings.insert("initial-cluster".into(), initial_cluster.into());
    settings.insert("initial-cluster-state".into(), state.into());
    let file = HostFile::new(config.file_name.clone(), None, &external::config_key(name));
    let files: Vec<_> = config.certificates.iter().chain([&file]).collect();
    let manifest = manifest::render(facts, template, &config, address);
    Some([
        (external::config_key(name), serde_saphyr::to_string(&settings).ok()?),
        (external::manifest_key(name), serde_saphyr::to_string(&manifest).ok()?),
        (external::files_key(name), json!(files).to_string()),
    ])
}

/// The initial cluster and its state. Only a founder gets `new`. A member that has started is sealed: it is listed
/// alone, so it starts on its data or not at all.
fn initial_cluster(facts: &Facts, member: &Member) -> (String, &'static str) {
    let entry = |member: &Member| format!("{}={}", member.name(), member.record.layout.peer_url);
    match facts.member_list.filter(|_| member.peer.is_some_and(|peer| !peer.started)) {
        _ if facts.cluster_id().is_none() => {
            (facts.members.iter().map(entry).collect::<Vec<_>>().join(","), "new")
        }
        Some(member_list) => (members::initial_cluster(facts, member_list), "existing"),
        None => (entry(member), "existing"),
    }
}

/// Whether an externally managed member runs something other than what is published. `None` if it does not say.
pub fn is_behind(facts: &Facts, member: &Member) -> Option<bool> {
    let (address, status, template) = (member.host?.address, member.status()?, &template(facts)?);
    let args = member.probe?.command_line.as_deref()?;
    let file_name = Config::new(facts, template, address).file_name;
    let has_manifest = match args.iter().find(|arg| arg.starts_with("--name=revision-")) {
        // If the image holds another release, the host cannot fix that.
        Some(marker) => *marker == manifest::marker(template),
        // It runs the configuration file without the manifest.
        None => status.version == Some(template.version),
    };
    Some(!has_manifest || !args.iter().any(|arg| arg.ends_with(&file_name)))
}
