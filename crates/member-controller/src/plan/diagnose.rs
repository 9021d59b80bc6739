//! Says why a member's Pod is not running, quoting the kubelet, the scheduler or etcd.

use k8s_openapi::api::core::v1::{PersistentVolumeClaim, Pod};
use kube::ResourceExt;
use quorate_core::{Reason, Truth, Verdict, metadata::is_terminating, pods};

pub fn pod(pod: &Pod, claim: Option<&PersistentVolumeClaim>) -> Verdict {
    let no = |reason, message: String| Verdict::new(Truth::False, reason, message);
    if is_terminating(&pod.metadata) {
        return no(Reason::PodTerminating, "The Pod is terminating".into());
    }
    if pods::has_ended(pod) {
        return no(Reason::PodFailing, "The Pod has ended, and is being recreated".into());
    }
    if pods::is_running(pod) {
        return Verdict::new(Truth::True, Reason::Running, "The container is running");
    }
    let container = pods::container(pod);
    if let Some(container) = container.filter(|container| pods::cannot_pull(container)) {
        return no(
            Reason::PodFailing,
            format!("Cannot pull the image {} (ImagePullBackOff)", container.image),
        );
    }
    if let Some(exit) = pods::last_exit(pod) {
        let (code, reason) = (exit.exit_code, exit.reason.as_deref().unwrap_or("Error"));
        let words = exit.message.as_deref().and_then(exit_cause).map(|words| format!(": {words}"));
        return no(
            Reason::PodFailing,
            format!("etcd exited with code {code} ({reason}){}", words.unwrap_or_default()),
        );
    }
    if let Some(waiting) = container.and_then(|container| container.state.as_ref()?.waiting.as_ref())
        && let Some(message) = &waiting.message
    {
        return no(
            Reason::PodFailing,
            format!("{}: {message}", waiting.reason.as_deref().unwrap_or_default()),
        );
    }
    let unbound = claim.filter(|claim| claim.spec.as_ref().is_some_and(|spec| spec.volume_name.is_none()));
    let unbound = unbound.map(|claim| {
        let class = claim.spec.as_ref().and_then(|spec| spec.storage_class_name.as_deref());
        format!(
            "The claim {} has no volume yet (StorageClass {})",
            claim.name_any(),
            class.unwrap_or("unset")
        )
    });
    let unscheduled = pods::unscheduled(pod).and_then(|refusal| refusal.message.as_deref());
    let message = match (unscheduled.map(|why| format!("The Pod is unschedulable: {why}")), unbound) {
        (Some(unscheduled), Some(unbound)) => format!("{unbound}. {unscheduled}"),
        (one, other) => one.or(other).unwrap_or_else(|| "The Pod is starting".into()),
    };
    no(Reason::PodPending, message)
}

/// The line of a log's tail that says why etcd stopped, without the time and stack that differ at each start.
pub fn exit_cause(log: &str) -> Option<String> {
    let structured = |line: &str| {
        let entry: serde_json::Value = serde_json::from_str(line).ok()?;
        let is_fatal = matches!(entry["level"].as_str()?, "fatal" | "panic");
        // A panic while applying the log is raised again, with the first one as its cause.
        let cause = entry["error"].as_str().or(entry["panic"].as_str());
        let cause = cause.map(|cause| format!(": {cause}")).unwrap_or_default();
        (is_fatal || entry["msg"] == "failed to verify flags")
            .then(|| format!("{}{cause}", entry["msg"].as_str().unwrap_or_default()))
    };
    let plain = |line: &str| line.starts_with("panic: ").then(|| line.to_owned());
    // etcd follows a bad flag with its usage text, which pushes the flag itself out of the tail.
    let usage =
        || log.contains("Usage:").then(|| "a flag was refused; see `kubectl logs --previous`".to_owned());
    let refused_flag =
        |line: &str| (line.starts_with("flag ") || line.starts_with("invalid ")).then(|| line.to_owned());
    log.lines()
        .find_map(|line| structured(line).or_else(|| plain(line)).or_else(|| refused_flag(line)))
        .or_else(usage)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exit_cause_are_the_same_at_each_start() {
        let log = concat!(
            r#"cut off"}"#,
            "\n",
            r#"{"level":"info","ts":"1","msg":"closed etcd server"}"#,
            "\n",
            r#"{"level":"fatal","ts":"2","msg":"discovery failed","error":"cannot fetch cluster info","stacktrace":"x"}"#,
        );
        assert_eq!(exit_cause(log).unwrap(), "discovery failed: cannot fetch cluster info");
        assert_eq!(
            exit_cause("flag provided but not defined: -x\nUsage:\n").unwrap(),
            "flag provided but not defined: -x"
        );
        assert_eq!(
            exit_cause(r#"{"level":"panic","msg":"execute job failed","panic":"disallowed v2 WAL"}"#)
                .unwrap(),
            "execute job failed: disallowed v2 WAL"
        );
        assert_eq!(exit_cause(r#"{"level":"info","msg":"fine"}"#), None);
    }
}
