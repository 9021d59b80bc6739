//! The measured fields of status.

use quorate_core::{EtcdClusterStatus, MemberReport};

use super::space;
use crate::plan::external;
use crate::plan::facts::{Facts, Member, placement, volumes};

pub fn measure(facts: &Facts, status: &mut EtcdClusterStatus) {
    if facts.has_lost_all_members() {
        (status.ready_members, status.leader, status.members) = (0, None, Vec::new());
        (status.database, status.volume) = (None, None);
        return;
    }
    status.ready_members =
        facts.members.iter().filter(|member| member.is_serving()).count().try_into().unwrap_or(u8::MAX);
    status.leader = facts.leader().map(|member| member.name().into());
    status.members = facts.members.iter().map(|member| report(facts, member)).collect();
    (status.database, status.volume) = (space::largest_database(facts), space::fullest_volume(facts));
    if status.cluster_id.is_some() {
        status.version = facts.version();
    }
    let reading = facts.members.iter().filter(|member| member.reads());
    status.auth_enabled = reading.map(Member::demands_credentials).max().or(status.auth_enabled);
}

fn report(facts: &Facts, member: &Member) -> MemberReport {
    let mut report = MemberReport::default();
    report.name = member.name().into();
    report.id = member.id();
    report.voter = member.is_voter();
    report.serving = member.is_serving();
    report.version = member.version();
    report.behind = external::is_behind(facts, member) == Some(true);
    if let Some((node, zone)) = placement::node_and_zone(facts, member) {
        (report.node, report.zone) = (Some(node), zone);
    }
    report.message = (!report.serving).then(|| match volumes::unmonitored(facts, member) {
        Some(unmonitored) => format!("{}. {unmonitored}", member.problem()),
        None => member.problem().to_string(),
    });
    report
}
