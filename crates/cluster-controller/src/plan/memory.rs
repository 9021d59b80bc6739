//! Members that are down because they ran out of memory. More memory brings them back with all their data.

use quorate_core::{pods, quorum};

use super::{seat::Seat, stability, view::View};

/// It stays so between restarts too, when its container runs for a moment.
fn is_exhausted(view: &View, seat: &Seat) -> bool {
    !seat.is_serving()
        && seat.live_pod().is_some_and(pods::was_oom_killed)
        && stability::is_unstable(view, seat)
}

/// Names the voters that ran out of memory, if there is a quorum once they are back.
pub fn exhausted(view: &View) -> Option<String> {
    let killed: Vec<_> = view.voters().filter(|seat| is_exhausted(view, seat)).map(Seat::name).collect();
    let would_run = view.voters().filter(|seat| seat.status().is_some() || is_exhausted(view, seat));
    (!killed.is_empty() && would_run.count() >= quorum(view.electorate())).then(|| {
        format!(
            "These members ran out of memory: {}. Raise spec.resources.limits.memory; no data is lost",
            killed.join(", ")
        )
    })
}
