//! The template that members are to get, and the changes that are refused before any member is stopped.

use quorate_core::{
    PodTemplate, Reason,
    budget::{ETCD_QUOTA, MIB},
    template::{self, Refusal},
};

use super::{seat::Seat, view::View};

const SNAPSHOT_AT_ONCE: &str = "--snapshot-count=1";

pub fn resolve(view: &View) -> Result<PodTemplate, Refusal> {
    let mut target = template::resolve(view.name, view.spec, &view.defaults(), view.version())?;
    target.tls.clone_from(&view.world.security.pod_tls);
    check_auth(view, &target)?;
    check_quota(view, &target)?;
    Ok(target)
}

fn check_auth(view: &View, target: &PodTemplate) -> Result<(), Refusal> {
    // Once a member is on 3.5, stopping halfway would be the worst of both.
    let has_begun =
        view.seats.iter().any(|seat| seat.status().and_then(|it| it.version).is_some_and(|it| it.minor > 4));
    let leaves_3_4 = view.version().is_some_and(|running| running.minor == 4) && target.version.minor > 4;
    if leaves_3_4 && !has_begun && view.stored.auth_enabled == Some(true) {
        let message = "etcd does not support a rolling upgrade from 3.4 to 3.5 with authentication on. Set auth.enabled \
                       to false for the upgrade, or restore a snapshot into a new cluster";
        return Err(Refusal::of_version(message.into()));
    }
    Ok(())
}

fn check_quota(view: &View, target: &PodTemplate) -> Result<(), Refusal> {
    let quota = |template: &PodTemplate| template.quota().unwrap_or(ETCD_QUOTA);
    let (wanted, size) = (quota(target), view.database_bytes());
    let is_lowered = templates(view).any(|template| quota(template) > wanted)
        || view.seats.iter().any(|seat| seat.status().and_then(|it| it.store.quota) > Some(wanted));
    if is_lowered && size >= wanted {
        let message = format!(
            "The database takes {} MiB, so a quota of {} MiB would stop all writes. Raise \
             spec.options.quotaBackendBytes, or delete keys and defragment first",
            size / MIB,
            wanted / MIB
        );
        return Err(Refusal { reason: Reason::QuotaRefused, message });
    }
    Ok(())
}

fn templates<'a>(view: &View<'a>) -> impl Iterator<Item = &'a PodTemplate> {
    view.seats.iter().filter_map(|seat| Some(&seat.member?.spec.template))
}

/// The template for one more roll on 3.5, while that is needed on the way to 3.6.
///
/// etcd 3.4 logs each health check as a v2 request, which 3.6 refuses to replay. A raft snapshot puts those out
/// of its reach.
pub fn before_3_6(view: &View, wanted: &PodTemplate) -> Option<PodTemplate> {
    let may_have_run_3_4 = view.defaults().founded_on.is_none_or(|version| version.minor < 5);
    let is_due = may_have_run_3_4
        && wanted.version.minor == 6
        && view.stored.cluster_id.is_some()
        && view.stored.recovery.is_none()
        && templates(view).all(|template| template.version.minor == 5);
    let has_flag = |template: &PodTemplate| template.args.last().is_some_and(|arg| arg == SNAPSHOT_AT_ONCE);
    let members =
        view.voters().filter(|_| is_due).filter_map(|seat| Some((seat, &seat.member?.spec.template)));
    let (_, base) = members.max_by_key(|(seat, template)| (has_flag(template), seat.is_serving()))?;
    let mut first = base.clone();
    first.tls.clone_from(&wanted.tls);
    first.args.extend((!has_flag(base)).then(|| SNAPSHOT_AT_ONCE.into()));
    let revision = first.revision();
    let has_run = |seat: &Seat| seat.is_serving() && seat.pod_revision() == Some(&revision);
    (!view.voters().all(has_run)).then_some(first)
}
