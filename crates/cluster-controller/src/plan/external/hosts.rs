//! Telling the tool that runs the members what to do next.

use quorate_core::{Reason, external};

use super::publish::is_behind;
use crate::messages::{Export, External};
use crate::plan::facts::{Facts, Member, problems};
use crate::plan::step::Activity;

pub fn await_founders(facts: &Facts, is_published: bool) -> Activity {
    block_on_foreign(facts).unwrap_or_else(|| {
        let next =
            if is_published { External::Start(export(facts, &facts.members)) } else { External::Publishing };
        Activity::new(Reason::Bootstrapping, next)
            .adding(problems(facts.members.iter().filter(|it| !it.reads())))
    })
}

pub fn block_on_foreign(facts: &Facts) -> Option<Activity> {
    let member = facts.members.iter().find(|member| member.is_foreign() && !member.is_dropped())?;
    let found =
        member.probe.and_then(|probe| probe.status.as_ref()).map(|status| (status.member, status.cluster));
    let message = External::Foreign { member: member.name(), found, data: &data_dir(facts) };
    Some(Activity::blocked(Reason::ForeignMember, message))
}

pub fn await_hosts(facts: &Facts) -> Option<Activity> {
    await_stopped(facts).or_else(|| await_first_start(facts)).or_else(|| await_update(facts))
}

fn awaiting(message: External) -> Activity {
    Activity::new(Reason::AwaitingHosts, message)
}

/// A stopped voter cannot say what it runs, which may be an update that has since been reverted.
fn await_stopped(facts: &Facts) -> Option<Activity> {
    let has_stopped = |member: &&Member| {
        !member.is_dropped() && member.is_port_closed() && member.peer.is_none_or(|it| it.started)
    };
    let stopped: Vec<_> = facts.voters().filter(has_stopped).collect();
    let activity = awaiting(External::NotRunning(stopped.iter().map(|it| it.name()).collect()));
    Some(activity.on(stopped.first()?.name()).adding(export(facts, stopped)))
}

fn await_first_start(facts: &Facts) -> Option<Activity> {
    let export = export(facts, facts.members.iter().filter(|it| it.peer.is_some_and(|peer| !peer.started)));
    (!export.hosts.is_empty()).then(|| awaiting(External::Start(export)))
}

/// Names one member at a time, and the leader last.
fn await_update(facts: &Facts) -> Option<Activity> {
    let behind: Vec<_> =
        facts.members.iter().filter(|member| is_behind(facts, member) == Some(true)).collect();
    // The host that was named last may be restarting its member by now.
    let named = facts.stored.step.as_ref().and_then(|step| step.member.as_deref());
    let Some(next) =
        behind.iter().min_by_key(|it| (it.is_serving(), Some(it.name()) != named, facts.is_leader(it)))
    else {
        let is_silent = |member: &&Member| member.is_serving() && is_behind(facts, member).is_none();
        let name = facts.members.iter().find(is_silent)?.name();
        return (!facts.is_locked_out()).then(|| awaiting(External::NoCommandLine(name)).on(name));
    };
    let activity = awaiting(External::Behind(behind.iter().map(|it| it.name()).collect()));
    // Restarting one that does not serve loses nothing.
    Some(match !next.is_serving() || facts.voters().all(Member::is_serving) {
        true => activity.on(next.name()).adding(export(facts, [*next])),
        false => activity.adding(External::DoNotUpdate),
    })
}

pub fn export<'f, 'a: 'f>(
    facts: &Facts<'a>,
    members: impl IntoIterator<Item = &'f Member<'a>>,
) -> Export<'a> {
    let hosts = members.into_iter().filter_map(|member| Some(member.host?.address)).collect();
    Export { cluster: facts.name, namespace: facts.namespace, hosts }
}

pub fn data_dir(facts: &Facts) -> String {
    format!("{}/{}", external::directory(facts.namespace, facts.name), external::DATA)
}
