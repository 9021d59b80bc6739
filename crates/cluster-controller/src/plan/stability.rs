//! A roll goes on to the next member only once the last has shown that its new template works.

use k8s_openapi::api::core::v1::Pod;
use quorate_core::pods;

use super::{seat::Seat, view::View};

/// How long a member must run after a crash to count as stable.
const STABLE_SECONDS: i64 = 120;

/// Why `next`, which serves, may not be stopped for a new template yet.
pub fn hold(view: &View, next: &Seat) -> Option<String> {
    view.voters().filter(|other| other.name() != next.name()).find_map(|other| {
        let name = other.name();
        if is_unstable(view, other) && !view.is_outdated(other) {
            return Some(format!(
                "{name} has crashed on the new template. The roll goes on once it has run for two minutes, or the \
                 template changes"
            ));
        }
        // The kubelet's times are in whole seconds, so one more must pass.
        let wanted = i64::from(view.spec.min_ready_seconds);
        let is_early = wanted > 0 && other.is_serving() && seconds_serving(view, other.live_pod()?)? <= wanted;
        is_early.then(|| format!("waiting until {name} has served for {wanted} s (minReadySeconds)"))
    })
}

/// Its container has restarted lately, or is about to.
pub fn is_unstable(view: &View, seat: &Seat) -> bool {
    let Some(pod) = seat.live_pod() else { return false };
    let is_recent = || seconds_running(view, pod).is_some_and(|it| it < STABLE_SECONDS);
    pods::last_exit(pod).is_some()
        || (pods::container(pod).is_some_and(|it| it.restart_count > 0) && is_recent())
}

fn seconds_running(view: &View, pod: &Pod) -> Option<i64> {
    let started = pods::container(pod)?.state.as_ref()?.running.as_ref()?.started_at.as_ref()?;
    Some(view.seconds_since(started.0))
}

fn seconds_serving(view: &View, pod: &Pod) -> Option<i64> {
    let changed = pods::condition(pod, "Ready").and_then(|ready| ready.last_transition_time.as_ref());
    changed.map(|time| view.seconds_since(time.0)).into_iter().chain(seconds_running(view, pod)).min()
}
