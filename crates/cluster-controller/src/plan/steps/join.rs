//! Asking etcd to change its membership.

use quorate_core::Reason;
use quorate_etcd::Peer;

use crate::plan::{
    facts::Facts,
    step::{Call, Step},
};

/// Longer than etcd makes a new member wait after any change.
const LEADER_ONLY_SECONDS: i64 = 10;

/// The member that gets the call refuses it by its own record of its connections, which can stay wrong while every
/// voter serves. So once this step has tried the leader for a while, it tries each remaining voter in turn.
pub fn ask_any_voter(facts: &Facts, step: Reason, call: Call, leaving: Option<&str>) -> Option<Step> {
    let Some(waited) = facts.seconds_in(step).filter(|waited| *waited >= LEADER_ONLY_SECONDS) else {
        return facts.ask_leader(call);
    };
    let serving: Vec<_> = facts.voters().filter(|it| it.is_serving() && Some(it.name()) != leaving).collect();
    let index = usize::try_from(waited).ok()?.checked_rem(serving.len())?;
    Some(Step::Etcd { via: serving.get(index)?.via()?, call })
}

/// `--initial-cluster` for a new member. etcd checks it against its list, where a member has no name until it starts.
pub fn initial_cluster(facts: &Facts, member_list: &[Peer]) -> String {
    let entries = member_list.iter().flat_map(|peer| {
        let member = facts.members.iter().find(|member| member.peer == Some(peer));
        let name = member.map_or_else(|| peer.id.to_string(), |member| member.name().into());
        peer.urls.iter().map(move |url| format!("{name}={url}"))
    });
    entries.collect::<Vec<_>>().join(",")
}
