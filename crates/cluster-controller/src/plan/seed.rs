//! Seeing a first member's volume prepared, for a restore at creation or for a recovery.

use k8s_openapi::api::core::v1::Pod;
use quorate_core::{EtcdMember, Intent, PodTemplate, Reason, Record, Write, pods, recovery::Seed};

use super::{
    Activity, Step, membership,
    seat::{Seat, provisioned},
    upkeep,
    view::View,
};
use crate::world::{Login, named};

const RETRY_SECONDS: i64 = 10;
/// Somebody may yet replace a bad file, but each try downloads all of it.
const RETRY_INVALID_SECONDS: i64 = 120;
/// More writes than a member that does not answer can be ahead by.
const CLOCK_BEHIND_MARGIN: i64 = 1_000_000_000;

/// Asks for the volume to be prepared. `None` once it is.
pub fn prepare(view: &View, record: &Record, seed: &Seed, doing: Activity) -> Option<Activity> {
    let template = match &view.target {
        Ok(template) => template,
        Err(refusal) => return Some(Activity::refused(refusal)),
    };
    let member = named(&view.world.objects.members, &record.member);
    let seed = &mut seed.clone();
    if seed.snapshot.is_some() {
        let chosen = member.and_then(|member| member.spec.seed.as_ref()?.revision);
        seed.revision = Some(chosen.unwrap_or_else(|| first_revision(view)));
    }
    let Some(member) = member else {
        let mut member = view.new_member(record, template);
        member.spec.seed = Some(seed.clone());
        return Some(doing.doing([Step::Member(Write::create(member))]));
    };
    if let Some(write) = Write::update(member, |member| brief(view, member, record, seed, template)) {
        return Some(doing.doing([Step::Member(write)]));
    }
    let Some(said) = provisioned(member) else {
        return Some(doing.adding("Waiting for the member controller"));
    };
    if said.reason == Reason::Seeded.to_string() {
        return None;
    }
    let failures = [(Reason::SnapshotInvalid, RETRY_INVALID_SECONDS), (Reason::RestoreFailed, RETRY_SECONDS)];
    let failure = failures.into_iter().find(|(reason, _)| said.reason == reason.to_string());
    let pause = failure.map_or(RETRY_SECONDS, |(_, pause)| pause);
    let pod = named(&view.world.objects.pods, &record.layout.pod_name);
    let retry = pod.filter(|pod| pods::has_ended(pod) && seconds_since_end(view, pod) >= pause);
    let doing = doing.adding(&said.message).doing(retry.map(|pod| Step::Restart(Box::new(pod.clone()))));
    Some(match failure {
        Some((reason, _)) => Activity { reason, blocked: true, ..doing },
        None => doing,
    })
}

/// A revision above all that the cluster, or any before it, has served: the time in microseconds. No etcd takes a
/// million writes a second, so that needs no record of what was served, which a disaster could destroy.
pub fn first_revision(view: &View) -> i64 {
    let (now, seen) = (view.world.now.as_microsecond(), view.seats.iter().filter_map(Seat::revision).max());
    seen.filter(|seen| *seen >= now).map_or(now, |seen| seen.saturating_add(CLOCK_BEHIND_MARGIN))
}

fn brief(view: &View, member: &mut EtcdMember, record: &Record, seed: &Seed, template: &PodTemplate) {
    let spec = &mut member.spec;
    (spec.seed, spec.intent) = (Some(seed.clone()), Intent::Run);
    spec.identity.clone_from(&record.identity);
    spec.template.clone_from(template);
    // A volume that is too small for the snapshot, or too full for the survivor, is cured by growing it.
    spec.storage.size = view.spec.storage.size.clone();
}

fn seconds_since_end(view: &View, pod: &Pod) -> i64 {
    let ends =
        pods::containers(pod).filter_map(|it| it.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref());
    ends.chain(&pod.metadata.creation_timestamp).map(|time| view.seconds_since(time.0)).min().unwrap_or(0)
}

/// Starts the member on its prepared volume. `None` once it serves.
pub fn start(view: &View, seat: &Seat, doing: Activity) -> Option<Activity> {
    if seat.member.is_none() {
        return Some(doing.doing(membership::recreate(view, seat)));
    }
    // This takes the seed off the member, and records its ID once it has one.
    let steps = upkeep::steps(view);
    if !steps.is_empty() {
        return Some(doing.doing(steps));
    }
    if seat.is_serving() && view.cluster_id().is_some() {
        return None;
    }
    let may_get_in = !view.world.security.passwords.is_empty()
        && !matches!(view.world.survey.login, Login::Rejected { .. });
    // It has no clients yet, and the new template may be what lets Quorate in.
    Some(if view.is_outdated(seat) && !view.world.security.is_unfit {
        doing.once_confirmed(view, membership::correct(view, seat))
    } else if view.is_locked_out() && may_get_in {
        doing.adding("Signing in to etcd")
    } else if view.is_locked_out() {
        let message = "The restored data has authentication on. Quorate needs the password that root had when the \
                       snapshot was taken, in spec.auth.rootCredentialsSecretRef";
        Activity::blocked(Reason::AuthRequired, message)
    } else {
        doing.adding(&seat.trouble())
    })
}
