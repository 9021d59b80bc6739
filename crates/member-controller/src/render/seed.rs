//! The Pod that prepares a member's volume. It has the name of the member's own Pod, so the two never run at once.

use k8s_openapi::api::core::v1::{Container, Pod, Volume};
use kube::ResourceExt;
use quorate_core::{EtcdMember, budget, names, pods, recovery::Seed, snapshot::Location};
use serde_json::json;

use super::pod::{DATA, mount};

const SCRATCH: &str = "/snapshot";

/// What a member's Pod must be annotated with. It changes with everything that the outcome depends on.
pub fn mark(member: &EtcdMember) -> Option<String> {
    let seed = member.spec.seed.as_ref()?;
    Some(format!("{} {}", member.spec.template.revision(), json!(seed)))
}

/// Turns the member's own Pod into the one that prepares its volume, if that is what its spec asks for.
pub fn adapt(mut pod: Pod, member: &EtcdMember, agent_image: &str) -> Pod {
    pod.annotations_mut().extend(mark(member).map(|mark| (names::SEED.into(), mark)));
    let Some((seed, spec)) = member.spec.seed.as_ref().zip(pod.spec.as_mut()) else { return pod };
    spec.restart_policy = Some("Never".into());
    let Some(etcd) = spec.containers.first_mut() else { return pod };
    let Some(location) = &seed.snapshot else {
        match seed.revision {
            None => force(etcd),
            Some(revision) => raise_revision(etcd, member, revision, agent_image),
        }
        return pod;
    };
    let scratch =
        Volume { name: "scratch".into(), empty_dir: Some(Default::default()), ..Default::default() };
    restore(etcd, member);
    let mut agent = fetch(etcd, member, seed, location, agent_image);
    let source = location.volume(true);
    let source_mount = source.iter().map(|it| mount(&it.name, Location::MOUNT));
    agent.volume_mounts.get_or_insert_default().extend(source_mount);
    spec.volumes.get_or_insert_default().extend([scratch].into_iter().chain(source));
    spec.init_containers = Some(vec![agent]);
    pod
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
    container.ports = None;
}

fn restore(etcd: &mut Container, member: &EtcdMember) {
    let (spec, name) = (&member.spec, member.name_any());
    let (version, peer_url) = (spec.template.version, &spec.layout.peer_url);
    let args = [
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
    ];
    etcd.command = Some(vec![if version.minor < 5 { "etcdctl" } else { "etcdutl" }.into()]);
    run_once(etcd, &args);
    etcd.volume_mounts.get_or_insert_default().push(mount("scratch", SCRATCH));
}

fn fetch(etcd: &Container, member: &EtcdMember, seed: &Seed, location: &Location, image: &str) -> Container {
    let quota = member.spec.template.quota().unwrap_or(budget::ETCD_QUOTA);
    let mut args = vec![
        "fetch".into(),
        format!("--location={}", json!(location)),
        format!("--to={SCRATCH}/db"),
        format!("--clear={}", data_dir(member)),
        format!("--max-size={}", budget::largest_restore(quota)),
    ];
    args.extend(seed.revision.map(|revision| format!("--raise-revision={revision}")));
    args.extend(seed.checksum.as_ref().map(|checksum| format!("--checksum={checksum}")));
    Container {
        name: "fetch".into(),
        image: Some(image.into()),
        command: None,
        args: Some(pods::literal(&args)),
        env: Some(location.env()),
        volume_mounts: Some(vec![mount("data", DATA), mount("scratch", SCRATCH)]),
        ..etcd.clone()
    }
}

fn data_dir(member: &EtcdMember) -> String {
    format!("{DATA}/{}", member.spec.layout.data_path)
}
