//! Resolves a cluster's spec into the template for its members' Pods.

use k8s_openapi::api::core::v1::TopologySpreadConstraint;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use crate::{
    Amount, CompactionMode, Defaults, EtcdClusterSpec, EtcdVersion, PodTemplate, Reason, Resources, budget,
    names,
};

/// From this edition on, members have default requests and flags that keep the log within the volume. They also sign
/// their tokens, and advertise their own Services.
pub const POD_EDITION: u32 = 2;
/// Enough for an idle member. Without requests it would be BestEffort, and evicted first.
pub const DEFAULT_REQUESTS: [(&str, &str); 2] = [("cpu", "50m"), ("memory", "128Mi")];
/// Earlier patches can lose acknowledged writes in a crash. These are etcd's own minimums for production.
const FIRST_SAFE: [EtcdVersion; 2] = [EtcdVersion::v3(4, 22), EtcdVersion::v3(5, 6)];
const DEFAULT_VERSION: EtcdVersion = EtcdVersion::v3(6, 17);
/// For each minor version, the lowest patch that may upgrade to the next, from etcd's upgrade guides. They now name
/// 3.5.32, but the last fix is in 3.5.26: the rest is tooling for v2 data, which our members never serve. A
/// downgrade goes no lower either, so that it can be reverted.
const LAST_STOPS: [EtcdVersion; 2] = [EtcdVersion::v3(5, 26), EtcdVersion::v3(6, 11)];

/// Why a spec's template is not rolled out.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
}

impl Refusal {
    pub fn of_version(message: String) -> Self {
        Self { reason: Reason::VersionRefused, message }
    }
}

/// The defaults of a cluster that has no Pods created by Quorate yet. A new cluster starts from these too.
pub fn defaults() -> Defaults {
    Defaults {
        image: "gcr.io/etcd-development/etcd".into(),
        auto_compaction_retention: "1h".into(),
        quota_backend_bytes: None,
        pod_edition: 1,
        wal_bytes: None,
        client_tls: false,
        founded_on: None,
    }
}

pub fn resolve(
    cluster: &str,
    spec: &EtcdClusterSpec,
    defaults: &Defaults,
    running: Option<EtcdVersion>,
) -> Result<PodTemplate, Refusal> {
    let version = version(spec, running);
    running.map_or(Ok(()), |running| check_step(running, version)).map_err(Refusal::of_version)?;
    check_release(running, version).map_err(Refusal::of_version)?;
    let is_current = defaults.pod_edition >= POD_EDITION;
    let volume = if is_current { budget::volume_size(&spec.storage.size) } else { spec.storage.size.clone() };

    Ok(PodTemplate {
        edition: defaults.pod_edition,
        version,
        image: image(spec.image.as_deref().unwrap_or(&defaults.image), version),
        args: args(spec, defaults),
        resources: if is_current { with_requests(&spec.resources) } else { spec.resources.clone() },
        wal_bytes: defaults.wal_bytes,
        auth_token_secret: spec.options.auth_token_secret_ref.as_ref().map(|it| it.name.clone()),
        memory_volume: spec.storage.in_memory().then_some(volume),
        ..pod_settings(cluster, spec)
    })
}

/// A template with only the settings that do not concern etcd. Helper Pods follow these too.
pub fn pod_settings(cluster: &str, spec: &EtcdClusterSpec) -> PodTemplate {
    PodTemplate {
        image_pull_secrets: spec.image_pull_secrets.clone(),
        affinity: spec.affinity.clone(),
        topology_spread_constraints: spec
            .topology_spread_constraints
            .clone()
            .unwrap_or_else(|| spread(cluster)),
        tolerations: spec.tolerations.clone(),
        node_selector: spec.node_selector.clone(),
        priority_class_name: spec.priority_class_name.clone(),
        pod_template: spec.pod_template.to_text(),
        ..PodTemplate::default()
    }
}

/// The release that a spec asks for.
pub fn version(spec: &EtcdClusterSpec, running: Option<EtcdVersion>) -> EtcdVersion {
    spec.version.or(running).unwrap_or(DEFAULT_VERSION)
}

/// Refuses a release that can lose writes, unless the cluster already runs it.
fn check_release(running: Option<EtcdVersion>, wanted: EtcdVersion) -> Result<(), String> {
    match FIRST_SAFE.iter().find(|safe| safe.minor == wanted.minor && wanted < **safe) {
        Some(safe) if running != Some(wanted) => {
            Err(format!("etcd {wanted} can lose acknowledged writes; use {safe} or a later release"))
        }
        _ => Ok(()),
    }
}

/// Adds the default requests. A resource with a limit gets none, because Kubernetes uses the limit as its request.
fn with_requests(given: &Resources) -> Resources {
    let mut resources = given.clone();
    for (name, amount) in DEFAULT_REQUESTS.into_iter().filter(|(name, _)| !given.limits.contains_key(*name)) {
        resources.requests.entry(name.into()).or_insert_with(|| Amount::new(amount));
    }
    resources
}

/// The API server checks the same when `spec.version` changes.
fn check_step(from: EtcdVersion, to: EtcdVersion) -> Result<(), String> {
    let refuse = |why: String| Err(format!("Cannot go from etcd {from} to {to}: {why}"));
    let (lower, higher) = (from.min(to), from.max(to));
    let stop = LAST_STOPS.iter().find(|stop| stop.minor == lower.minor && lower < **stop);
    match (stop.filter(|_| lower.minor < higher.minor), higher.minor - lower.minor) {
        _ if to.minor < from.minor && to.minor < 5 => refuse(format!(
            "etcd cannot downgrade to 3.4; set spec.version back to a 3.{} release",
            from.minor
        )),
        (Some(stop), _) if from < to => {
            refuse(format!("go through {stop} or a later 3.{} first", stop.minor))
        }
        (_, 2..) => {
            let next = if from < to { from.minor + 1 } else { from.minor - 1 };
            refuse(format!("go through 3.{next} first, one minor version at a time"))
        }
        (Some(stop), _) => refuse(format!("downgrade to {stop} or a later 3.{}", stop.minor)),
        (None, _) => Ok(()),
    }
}

fn image(reference: &str, version: EtcdVersion) -> String {
    // A colon before the last slash is a registry's port.
    let is_pinned = reference.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
    if is_pinned { reference.into() } else { format!("{reference}:v{version}") }
}

fn args(spec: &EtcdClusterSpec, defaults: &Defaults) -> Vec<String> {
    let options = &spec.options;
    let mode =
        if options.auto_compaction_mode == Some(CompactionMode::Revision) { "revision" } else { "periodic" };
    let retention = match &options.auto_compaction_retention {
        Some(IntOrString::Int(number)) => number.to_string(),
        Some(IntOrString::String(text)) => text.clone(),
        None => defaults.auto_compaction_retention.clone(),
    };
    let largest_request = options.extra_arg("max-request-bytes").and_then(|bytes| bytes.parse().ok());
    let in_memory =
        spec.resources.limits.get("memory").map_or(i64::MAX, |it| budget::replayed_bytes(it.bytes()));
    let count = |on_disk: i64| {
        budget::snapshot_count(on_disk.min(in_memory), largest_request.unwrap_or(budget::LARGEST_REQUEST))
    };
    let snapshot_count = options.snapshot_count.or(defaults.wal_bytes.map(count));
    let is_tight = defaults.wal_bytes.is_some_and(|bytes| !budget::keeps_old_wal_files(bytes));
    [format!("--auto-compaction-mode={mode}"), format!("--auto-compaction-retention={retention}")]
        .into_iter()
        .chain(
            options
                .quota_backend_bytes
                .or(defaults.quota_backend_bytes)
                .map(|bytes| format!("--quota-backend-bytes={bytes}")),
        )
        .chain(snapshot_count.map(|count| format!("--snapshot-count={count}")))
        .chain(is_tight.then(|| "--max-wals=2".into()))
        .chain(options.extra_args.iter().cloned())
        .collect()
}

/// A preference, so that clusters with fewer nodes than members, or no zones, still run.
fn spread(cluster: &str) -> Vec<TopologySpreadConstraint> {
    let over = |key: &str| TopologySpreadConstraint {
        topology_key: key.into(),
        max_skew: 1,
        when_unsatisfiable: "ScheduleAnyway".into(),
        label_selector: Some(LabelSelector {
            match_labels: Some(names::selector(cluster)),
            match_expressions: None,
        }),
        ..Default::default()
    };
    vec![over("kubernetes.io/hostname"), over("topology.kubernetes.io/zone")]
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn resolved(
        spec: serde_json::Value,
        stored: Option<&Defaults>,
        running: Option<&str>,
    ) -> Result<PodTemplate, String> {
        let defaults = stored.cloned().unwrap_or_else(defaults);
        resolve("db", &serde_json::from_value(spec).unwrap(), &defaults, running.map(|v| v.parse().unwrap()))
            .map_err(|refusal| refusal.message)
    }

    #[test]
    fn only_a_bare_repository_gets_a_tag() {
        let digest = format!("example.com:5000/etcd@sha256:{}", "a".repeat(64));
        for (given, expected) in [
            ("etcd", "etcd:v3.6.4"),
            ("example.com:5000/team/etcd", "example.com:5000/team/etcd:v3.6.4"),
            ("example.com:5000/etcd:patched", "example.com:5000/etcd:patched"),
            (&digest, &digest),
        ] {
            assert_eq!(
                resolved(json!({"version": "v3.6.4", "image": given}), None, None).unwrap().image,
                expected
            );
        }
    }

    #[test]
    fn upgrades_name_the_version_to_go_through() {
        let go = |from, to: &str| resolved(json!({"version": to}), None, Some(from)).map(drop);
        assert!(go("3.4.23", "3.6.4").unwrap_err().contains("through 3.5 first"));
        assert!(go("3.5.16", "3.6.4").unwrap_err().contains("through 3.5.26"));
        assert!(go("3.5.26", "3.7.4").unwrap_err().contains("through 3.6 first"));
        assert!(go("3.6.10", "3.7.4").unwrap_err().contains("through 3.6.11"));
        assert!(go("3.5.26", "3.4.23").unwrap_err().contains("cannot downgrade to 3.4"));
        assert!(go("3.7.4", "3.5.30").unwrap_err().contains("through 3.6 first"));
        assert!(go("3.6.4", "3.5.16").unwrap_err().contains("downgrade to 3.5.26"));
        let up = [("3.4.23", "3.5.16"), ("3.5.26", "3.6.4"), ("3.6.11", "3.7.4")];
        for (from, to) in up.into_iter().chain([("3.6.4", "3.6.1"), ("3.6.4", "3.5.26"), ("3.7.4", "3.6.11")])
        {
            assert_eq!(go(from, to), Ok(()));
        }
    }

    #[test]
    fn a_release_that_loses_writes_is_refused_unless_it_runs_already() {
        let go = |from, to: &str| resolved(json!({"version": to}), None, from).map(drop);
        for (from, to) in [(None, "3.5.2"), (None, "3.5.5"), (None, "3.4.21"), (Some("3.4.23"), "3.5.0")] {
            assert!(go(from, to).unwrap_err().contains("can lose acknowledged writes"), "{to}");
        }
        for (from, to) in [(None, "3.5.6"), (None, "3.4.22"), (None, "3.6.0"), (Some("3.5.2"), "3.5.2")] {
            assert_eq!(go(from, to), Ok(()));
        }
    }

    #[test]
    fn the_current_edition_bounds_the_log_and_has_requests() {
        let current = Defaults { pod_edition: POD_EDITION, wal_bytes: Some(150 << 20), ..defaults() };
        let with = |spec| resolved(spec, Some(&current), None).unwrap();
        let template = with(json!({}));
        assert_eq!(template.args[2..], ["--snapshot-count=100", "--max-wals=2"]);
        assert_eq!(json!(template.resources), json!({"requests": {"cpu": "50m", "memory": "128Mi"}}));

        let resources = json!({"requests": {"cpu": "1"}, "limits": {"memory": "1Gi"}});
        let options = json!({"extraArgs": ["--max-request-bytes=15728640"]});
        let template = with(json!({"resources": resources, "options": options}));
        assert_eq!((json!(template.resources), &*template.args[2]), (resources, "--snapshot-count=10"));
    }

    #[test]
    fn the_log_that_etcd_replays_fits_a_memory_limit() {
        let spec = json!({"resources": {"limits": {"memory": "256Mi"}}});
        let current = Defaults { pod_edition: POD_EDITION, wal_bytes: Some(1 << 30), ..defaults() };
        assert_eq!(resolved(spec.clone(), Some(&current), None).unwrap().args[2..], ["--snapshot-count=42"]);
        assert_eq!(resolved(spec, None, None).unwrap().args.len(), 2, "an older cluster must not roll");
    }

    /// If this changes, upgrading Quorate restarts every member everywhere.
    #[test]
    fn a_cluster_stored_by_the_first_release_keeps_its_revision() {
        let stored = json!({"image": "example.com/etcd", "autoCompactionRetention": "2h", "podEdition": 1});
        let template =
            resolved(json!({}), Some(&serde_json::from_value(stored).unwrap()), Some("3.5.9")).unwrap();
        assert_eq!(template.image, "example.com/etcd:v3.5.9");
        assert!(template.args.contains(&"--auto-compaction-retention=2h".into()));
        assert_eq!(template.revision(), "c31056322507");
    }
}
