//! Founding a new cluster, empty or from a snapshot.

use quorate_core::{Intent, Join, Reason, Restore, metadata::annotation, names, quorum};

use crate::messages::Bootstrap;
use crate::plan::facts::{Facts, Member, defaults, problems};
use crate::plan::step::{Activity, Step, refused};
use crate::plan::steps::{in_place, members::apply_template, seed};

/// Starts a new incarnation with new names, so that any earlier founders are retired.
pub fn choose(facts: &Facts) -> Option<Step> {
    let latest =
        facts.records().map(|record| record.identity.incarnation).chain(facts.stored.incarnation).max();
    let incarnation = latest.unwrap_or(0).saturating_add(1);
    let source = facts.spec.restore();
    let count = if source.is_some() { 1 } else { facts.spec.replicas };
    let serials = facts.next_serial()..facts.next_serial().saturating_add(count.into());
    facts.save(|status| {
        status.cluster_token = Some(facts.token_for(incarnation));
        status.incarnation = Some(incarnation);
        status.next_serial = Some(serials.end);
        status.restored_from = source.and_then(|source| source.seed().describe());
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

/// Founds an empty cluster. All of its first members start together.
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
        let unmanaged = members.iter().filter(|it| it.object.is_none() && it.live_pod().is_some());
        let objects = unmanaged.filter_map(|member| create(facts, member.name()));
        return stop(in_place::steps(facts).into_iter().chain(objects).collect());
    }
    if !has_started {
        if let Err(refusal) = &facts.target {
            return Some(refused(refusal));
        }
        let has_other_size = founders.len() != facts.replicas();
        if has_other_size
            || facts.spec.restore().is_some()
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
    let fixable = members.iter().filter(|it| it.is_down() && facts.is_outdated(it));
    let fixes: Vec<_> = fixable.filter_map(|member| apply_template(facts, member)).collect();
    Some(if fixes.is_empty() { activity } else { activity.when_fresh(facts.freshness, fixes) })
}

/// An edit that cannot apply once the founders have started. After the bootstrap, the API server would refuse to
/// revert it.
fn late_edit<'f>(facts: &Facts) -> Option<Bootstrap<'f>> {
    let mut layouts = facts.members.iter().map(|member| &member.record.layout);
    match layouts.find(|layout| facts.has_other_peer_tls(layout)) {
        Some(layout) => Some(Bootstrap::PeerTlsChanged(layout.into())),
        None => facts.spec.restore().map(|_| Bootstrap::RestoreTooLate),
    }
}

/// The spec has changed in a way that a founder's claim, or what etcd may have written to it, cannot follow.
fn cannot_follow_spec(facts: &Facts, member: &Member) -> bool {
    let minor = facts.template().map(|template| template.version.minor);
    member.object.map(|object| &object.spec).is_some_and(|spec| {
        spec.storage != facts.spec.storage
            || facts.has_other_peer_tls(&spec.layout)
            || Some(spec.template.version.minor) != minor
    })
}

fn create(facts: &Facts, name: &str) -> Option<Step> {
    let record = facts.record(name);
    let mut object = facts.new_member(&record, facts.template()?);
    let entry = |name: &String| format!("{name}={}", facts.layout(name).peer_url);
    let initial_cluster = facts.stored.founders.iter().map(entry).collect::<Vec<_>>().join(",");
    object.spec.join = record.identity.member_id.is_none().then_some(Join {
        initial_cluster,
        founding: true,
        apart_from: Vec::new(),
    });
    (object.spec.intent, object.spec.voter) = (Intent::Run, true);
    Some(Step::create(object))
}

/// Founds the cluster from a snapshot. One member is restored, and the rest join it.
pub fn restore(facts: &Facts) -> Option<Activity> {
    let name = facts.stored.founders.first()?;
    let member = facts.member(name);
    let is_prepared = member.is_some_and(is_prepared);
    let restoring = |uri: &str| Activity::new(Reason::Restoring, Bootstrap::Restoring { member: name, uri });
    let (source, stored) = (facts.spec.restore().map(Restore::seed), facts.stored.restored_from.as_deref()?);
    let has_changed =
        source.as_ref().is_none_or(|source| is_prepared && source.describe().as_deref() != Some(stored))
            || member.is_some_and(|member| cannot_follow_spec(facts, member));
    // No client reaches the member before it has an ID, so until then a corrected spec can start over.
    if has_changed && member.is_none_or(|member| !member.has_recorded_id()) {
        return Some(restoring(stored).doing(choose(facts)));
    }
    if let Some(source) = source.filter(|_| !is_prepared) {
        let uri = &source.describe()?;
        if facts.replicas() == 0 {
            let sleep = member?.edit(|spec| spec.intent = Intent::Sleep)?;
            return Some(Activity::new(Reason::Hibernating, Bootstrap::StoppingRestore).doing([sleep]));
        }
        if let Some(step) = facts.save(|status| status.restored_from = Some(uri.clone())) {
            return Some(restoring(uri).doing([step]));
        }
        if let Some(waiting) = seed::prepare(facts, &facts.record(name), &source, restoring(uri)) {
            return Some(waiting);
        }
    }
    seed::start(facts, member?, restoring(stored)).or_else(|| Some(restoring(stored).doing(save_id(facts))))
}

fn is_prepared(member: &Member) -> bool {
    match member.object {
        Some(object) => object.spec.seed.is_none(),
        None => member.claim.is_some_and(|claim| annotation(&claim.metadata, names::SEED).is_none()),
    }
}
