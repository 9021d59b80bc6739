//! The Pod that prepares a member's volume. It has the name of the member's own Pod, so the two never run at once.

use k8s_openapi::api::core::v1::{
    Container, ContainerStatus, EmptyDirVolumeSource, Pod, Volume, VolumeMount,
};
use kube::ResourceExt;
use quorate_core::{
    ConditionType, EtcdMember, Reason, Truth, Verdict, budget, find_condition, names, pods, recovery::Seed,
    snapshot::Location,
};
use serde_json::json;

use crate::pod::DATA;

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
    let scratch = Volume {
        name: "scratch".into(),
        empty_dir: Some(EmptyDirVolumeSource::default()),
        ..Default::default()
    };
    restore(etcd, member);
    let mut agent = fetch(etcd, member, seed, location, agent_image);
    let source = location.volume(true);
    agent
        .volume_mounts
        .get_or_insert_default()
        .extend(source.iter().map(|it| mount(&it.name, Location::MOUNT)));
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
    let mut args = vec![
        "fetch".into(),
        format!("--location={}", json!(location)),
        format!("--to={SCRATCH}/db"),
        format!("--clear={}", data_dir(member)),
        format!(
            "--max-size={}",
            budget::largest_restore(member.spec.template.quota().unwrap_or(budget::ETCD_QUOTA))
        ),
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

fn mount(name: &str, path: &str) -> VolumeMount {
    VolumeMount { name: name.into(), mount_path: path.into(), ..Default::default() }
}

pub fn done() -> Verdict {
    Verdict::new(Truth::False, Reason::Seeded, "The volume is prepared")
}

/// How the preparation is going. `usual` is what would be said of any other Pod.
pub fn verdict(member: &EtcdMember, seed: &Seed, pod: Option<&Pod>, usual: Verdict) -> Verdict {
    let no = |reason, message: String| Verdict::new(Truth::False, reason, message);
    let has_succeeded =
        |pod: &Pod| pod.status.as_ref().is_some_and(|it| it.phase.as_deref() == Some("Succeeded"));
    let runs_once = seed.snapshot.is_some() || seed.revision.is_some();
    if pod.is_some_and(|pod| if runs_once { has_succeeded(pod) } else { pods::is_ready(pod) }) {
        return done();
    }
    if let Some((reason, message)) = pod.and_then(|pod| pods::containers(pod).find_map(failure)) {
        return no(reason, message);
    }
    // A failure stands while it is tried again, or status would show it only between tries.
    let status = member.status.as_ref().filter(|it| it.observed_generation == member.metadata.generation);
    let last = status.and_then(|status| find_condition(&status.conditions, ConditionType::Provisioned));
    for reason in [Reason::SnapshotInvalid, Reason::RestoreFailed] {
        if let Some(last) = last.filter(|last| last.reason == reason.to_string()) {
            return no(reason, last.message.clone());
        }
    }
    // A restore's container has ended a moment before its Pod says so.
    let has_restored = runs_once && pod.and_then(pods::last_exit).is_some();
    if usual.truth == Truth::True || has_restored {
        return no(Reason::Seeding, "Preparing the volume".into());
    }
    usual
}

fn failure(container: &ContainerStatus) -> Option<(Reason, String)> {
    if pods::cannot_pull(container) {
        return Some((Reason::RestoreFailed, format!("Cannot pull the image {}", container.image)));
    }
    let state = container.state.as_ref()?;
    if let Some(waiting) = state.waiting.as_ref().filter(|waiting| waiting.reason.is_some()) {
        return Some((Reason::RestoreFailed, waiting.message.clone()?));
    }
    let exit = state.terminated.as_ref().filter(|exit| exit.exit_code != 0)?;
    let log = exit.message.as_deref().unwrap_or_default();
    let last_line = || log.lines().rev().find(|line| !line.trim().is_empty()).map(Into::into);
    let words = crate::diagnose::last_words(log).or_else(last_line).or(exit.reason.clone());
    let is_invalid = container.name == "fetch" && exit.exit_code == Location::EXIT_INVALID;
    Some((
        if is_invalid { Reason::SnapshotInvalid } else { Reason::RestoreFailed },
        words.unwrap_or_default(),
    ))
}
