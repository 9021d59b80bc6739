//! The Pod that prepares a member's volume. It has the name of the member's own Pod, so the two never run at once.

use k8s_openapi::api::core::v1::{Container, Pod, PodSpec};
use kube::ResourceExt;
use quorate_core::{
    EtcdMember, EtcdVersion, Fields, budget, names, pods, recovery::Seed, snapshot::Location,
};
use serde_json::json;

use super::access::{IDENTITIES, SCRATCH, add_location, add_scratch, add_secret, with_service_account};
use super::agent::{AWAIT_NETWORK, run_in_image};
use super::member::DATA;
use super::protected::{self, AGENT_CONTAINER};

const ROOT: &str = "/root-password";

/// What a member's Pod must be annotated with. It changes with everything that the outcome depends on.
pub fn seed_mark(member: &EtcdMember) -> Option<String> {
    let seed = member.spec.seed.as_ref()?;
    Some(format!("{} {}", member.spec.template.revision(), json!(seed)))
}

/// Turns the member's own Pod into the one that prepares its volume, if that is what its spec asks for.
pub fn seed_pod(mut pod: Pod, member: &EtcdMember, agent_image: &str) -> Result<Pod, String> {
    pod.annotations_mut().extend(seed_mark(member).map(|mark| (names::SEED.into(), mark)));
    let Some((seed, spec)) = member.spec.seed.as_ref().zip(pod.spec.as_mut()) else { return Ok(pod) };
    spec.restart_policy = Some("Never".into());
    // The member's sidecars expect a running etcd.
    spec.containers.truncate(1);
    let Some(etcd) = spec.containers.first_mut() else { return Ok(pod) };
    match (&seed.snapshot, seed.revision) {
        (None, None) => force(etcd),
        (None, Some(revision)) => raise_revision(etcd, member, revision, agent_image),
        (Some(location), _) => {
            restore(etcd, member, seed, location);
            add_scratch(spec);
            add_location(spec, location, true);
            for (secret, path) in [(&seed.decryption_secret, IDENTITIES), (&seed.root_secret, ROOT)] {
                secret.iter().for_each(|secret| add_secret(spec, secret, path));
            }
            run_in_image(spec, agent_image);
        }
    }
    apply_agent_template(pod, &Fields::from_text(seed.agent_pod_template.as_deref())?)
        .map(|pod| with_service_account(pod, seed.snapshot.as_ref()))
}

/// The Pod keeps the member's placement, because the volume is bound where it runs. It also keeps the member's
/// resources, because it opens the whole database.
fn apply_agent_template(mut pod: Pod, fields: &Fields) -> Result<Pod, String> {
    let member = pod.spec.clone().unwrap_or_default();
    pod.spec
        .iter_mut()
        .flat_map(|spec| &mut spec.containers)
        .for_each(|main| main.name = AGENT_CONTAINER.into());
    let mut pod = protected::apply("spec.agentPodTemplate", pod, fields)?;
    let mut spec = pod.spec.unwrap_or_default();
    for (main, etcd) in spec.containers.iter_mut().zip(member.containers) {
        (main.name, main.resources) = (etcd.name, etcd.resources);
    }
    let PodSpec { node_selector, affinity, topology_spread_constraints, tolerations, .. } = member;
    pod.spec = Some(PodSpec { node_selector, affinity, topology_spread_constraints, tolerations, ..spec });
    Ok(pod)
}

/// The flag acts on every start, so it is never given to a Pod that restarts, or that anybody can reach.
fn force(etcd: &mut Container) {
    let args = etcd.args.get_or_insert_default();
    for arg in
        args.iter_mut().filter(|arg| arg.starts_with("--listen-") && !arg.starts_with("--listen-metrics"))
    {
        *arg = arg.replace("0.0.0.0", "127.0.0.1");
    }
    // After a raft snapshot, new members get a copy of the database, raised revision included, and not the log.
    args.extend(["--force-new-cluster", "--snapshot-count=1"].map(Into::into));
    // It is the only voter, so it has no reason to wait a second before it elects itself.
    args.extend(["--heartbeat-interval=10", "--election-timeout=100"].map(Into::into));
    // The old cluster's alarms are in the data, and are dealt with once the member runs.
    if let Some(ask) = etcd.readiness_probe.as_mut().and_then(|probe| probe.http_get.as_mut()) {
        ask.path = Some("/health?exclude=NOSPACE&exclude=CORRUPT".into());
    }
}

fn raise_revision(etcd: &mut Container, member: &EtcdMember, revision: i64, image: &str) {
    let args =
        ["raise-revision".into(), format!("--data-dir={}", data_dir(member)), format!("--to={revision}")];
    (etcd.image, etcd.command, etcd.env) = (Some(image.into()), None, None);
    run_once(etcd, &args);
}

fn run_once(container: &mut Container, args: &[String]) {
    container.args = Some(pods::literal(args));
    (container.startup_probe, container.liveness_probe, container.readiness_probe) = (None, None, None);
    (container.ports, container.lifecycle) = (None, None);
}

fn restore(etcd: &mut Container, member: &EtcdMember, seed: &Seed, location: &Location) {
    let (spec, name) = (&member.spec, member.name_any());
    let (quota, peer_url) = (spec.template.quota().unwrap_or(budget::ETCD_QUOTA), &spec.layout.peer_url);
    let mut args = vec![
        "fetch".into(),
        AWAIT_NETWORK.into(),
        format!("--location={}", json!(location)),
        format!("--to={SCRATCH}/db"),
        format!("--clear={}", data_dir(member)),
        format!("--max-size={}", budget::largest_restore(quota)),
    ];
    args.extend(seed.revision.map(|revision| format!("--raise-revision={revision}")));
    args.extend(seed.checksum.as_ref().map(|checksum| format!("--checksum={checksum}")));
    args.extend(seed.backup.as_ref().map(|target| format!("--backup={}", json!(target))));
    args.extend(seed.confirmed.map(|point| format!("--confirmed={}", json!(point))));
    args.extend(seed.decryption_secret.as_ref().map(|_| format!("--identities={IDENTITIES}")));
    args.extend(seed.root_secret.as_ref().map(|_| format!("--root-password={ROOT}/password")));
    args.extend(seed.skip_hash_check.then(|| "--skip-hash-check".into()));
    args.extend([
        "--".into(),
        restore_tool(spec.template.version).into(),
        "snapshot".into(),
        "restore".into(),
        format!("{SCRATCH}/db"),
        format!("--data-dir={}", data_dir(member)),
        format!("--name={name}"),
        format!("--initial-cluster={name}={peer_url}"),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--initial-cluster-token={}", spec.identity.cluster_token),
        // The agent has checked the hash, and has since changed the file's revision.
        "--skip-hash-check".into(),
    ]);
    run_once(etcd, &args);
}

fn data_dir(member: &EtcdMember) -> String {
    format!("{DATA}/{}", member.spec.layout.data_path)
}

/// The program in etcd's image that has `snapshot restore`.
pub fn restore_tool(version: EtcdVersion) -> &'static str {
    if version.minor < 5 { "etcdctl" } else { "etcdutl" }
}
