//! Founding a new cluster. All of its first members start together.

use quorate_core::{Intent, Join, Reason, Write, names, quorum};

use crate::{
    messages::Bootstrap,
    plan::{
        facts::{Facts, Member, defaults, problems},
        step::{Activity, Step, refused},
        steps::{in_place, members::apply_template},
    },
};

/// Starts a new incarnation with new names, so that any earlier founders are retired.
pub fn choose(facts: &Facts) -> Option<Step> {
    let latest =
        facts.records().map(|record| record.identity.incarnation).chain(facts.stored.incarnation).max();
    let incarnation = latest.unwrap_or(0).saturating_add(1);
    let source = facts.spec.restore_source();
    let count = if source.is_some() { 1 } else { facts.spec.replicas };
    let serials = facts.next_serial()..facts.next_serial().saturating_add(count.into());
    facts.save(|status| {
        status.cluster_token = Some(facts.token_for(incarnation));
        status.incarnation = Some(incarnation);
        status.next_serial = Some(serials.end);
        status.restored_from = source.map(|source| source.uri());
        status.founders = serials.map(|serial| names::member(facts.name, serial)).collect();
        status.defaults = Some(defaults::for_founders(facts));
    })
}

/// Ends the bootstrap.
pub fn save_id(facts: &Facts) -> Option<Step> {
    facts.save(|status| {
        status.cluster_id = facts.cluster_id();
        status.version = facts.version().or(facts.template().map(|template| template.version));
        status.founders.clear();
    })
}

pub fn stop(steps: Vec<Step>) -> Option<Activity> {
    (!steps.is_empty()).then(|| Activity::new(Reason::Hibernating, Bootstrap::StoppingFounders).doing(steps))
}

pub fn next(facts: &Facts) -> Option<Activity> {
    let (founders, members) = (&facts.stored.founders, &facts.members);
    let serving = members.iter().filter(|member| member.is_serving()).count();
    let message = Bootstrap::Founding { serving, founders: founders.len(), problems: problems(members) };
    let activity = Activity::new(Reason::Bootstrapping, message);
    let has_started =
        facts.cluster_id().is_some() || members.iter().any(|it| it.status().is_some() || it.is_pod_ready());
    if let Some(late_edit) = late_edit(facts).filter(|_| has_started) {
        return Some(Activity::blocked(Reason::BootstrapFailed, late_edit));
    }
    // Only this step can give a founder its first start, so it does not end while one is missing.
    let missing: Vec<_> =
        founders.iter().filter(|name| facts.member(name).is_none_or(|it| it.object.is_none())).collect();
    // With a quorum sealed, too few unsealed founders are left to found the cluster a second time.
    let is_quorum_sealed =
        members.iter().filter(|member| member.is_sealed()).count() >= quorum(founders.len());
    if is_quorum_sealed && facts.cluster_id().is_some() && missing.is_empty() {
        return Some(activity.doing(save_id(facts)));
    }
    if facts.replicas() == 0 {
        // A Pod can be stopped only through its member object.
        let unmanaged =
            members.iter().filter(|member| member.object.is_none() && member.live_pod().is_some());
        return stop(
            in_place::steps(facts)
                .into_iter()
                .chain(unmanaged.filter_map(|it| create(facts, it.name())))
                .collect(),
        );
    }
    if !has_started {
        if let Err(refusal) = &facts.target {
            return Some(refused(refusal));
        }
        let has_other_size = founders.len() != facts.replicas();
        if has_other_size
            || facts.spec.restore_source().is_some()
            || members.iter().any(|it| cannot_follow_spec(facts, it))
        {
            return Some(activity.when_fresh(facts.freshness, choose(facts)));
        }
    }

    let mut steps: Vec<_> = missing.into_iter().filter_map(|name| create(facts, name)).collect();
    steps.extend(in_place::steps(facts));
    if !steps.is_empty() {
        return Some(activity.doing(steps));
    }
    // The cluster has never been reported as available, so a corrected spec reaches all founders at once.
    let fixes: Vec<_> = members
        .iter()
        .filter(|it| it.is_down() && facts.is_outdated(it))
        .filter_map(|it| apply_template(facts, it))
        .collect();
    Some(if fixes.is_empty() { activity } else { activity.when_fresh(facts.freshness, fixes) })
}

/// An edit that cannot apply once the founders have started. After the bootstrap, the API server would refuse to
/// revert it.
fn late_edit<'f>(facts: &Facts) -> Option<Bootstrap<'f>> {
    let mut layouts = facts.members.iter().map(|member| &member.record.layout);
    let peer_tls = layouts
        .find(|layout| facts.has_other_peer_tls(layout))
        .map(|it| Bootstrap::PeerTlsChanged(it.into()));
    peer_tls.or(facts.spec.restore_source().map(|_| Bootstrap::RestoreTooLate))
}

/// The spec has changed in a way that a founder's claim, or what etcd may have written to it, cannot follow.
pub fn cannot_follow_spec(facts: &Facts, member: &Member) -> bool {
    let minor = facts.template().map(|template| template.version.minor);
    member.object.map(|object| &object.spec).is_some_and(|spec| {
        spec.storage != facts.spec.storage
            || facts.has_other_peer_tls(&spec.layout)
            || Some(spec.template.version.minor) != minor
    })
}

fn create(facts: &Facts, name: &str) -> Option<Step> {
    let record = facts.member(name).map_or_else(|| facts.new_record(name), |member| member.record.clone());
    let mut object = facts.new_member(&record, facts.template()?);
    let entry = |name: &String| format!("{name}={}", facts.layout(name).peer_url);
    let initial_cluster = facts.stored.founders.iter().map(entry).collect::<Vec<_>>().join(",");
    object.spec.join =
        record.identity.member_id.is_none().then_some(Join { initial_cluster, founding: true });
    (object.spec.intent, object.spec.voter) = (Intent::Run, true);
    Some(Step::Member(Write::create(object)))
}
