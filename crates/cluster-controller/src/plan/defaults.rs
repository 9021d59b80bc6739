//! `status.defaults`: what stands in for the fields that a spec leaves out.
//!
//! They are stored so that upgrading Quorate changes no Pod, and move only when members restart anyway.

use quorate_core::{
    Amount, ConditionType, Defaults, Record,
    budget::{self, Budget, ETCD_QUOTA},
    find_condition,
    template::{self, POD_EDITION},
};

use super::{flags, view::View};

/// For an object that has none stored. One that finds data keeps to what that data ran with.
pub fn initial(view: &View) -> Defaults {
    let found: Vec<Record> =
        view.records().filter(|record| !record.retired && record.identity.cluster_id.is_some()).collect();
    let newest = found.iter().map(|record| record.identity.incarnation).max();
    let found = || found.iter().filter(|record| Some(record.identity.incarnation) == newest);
    let mut defaults = template::defaults();
    if newest.is_none() {
        defaults.client_tls = view.stored.cluster_id.is_none();
        return defaults;
    }
    defaults.client_tls = found().any(|record| record.client_tls == Some(true));
    defaults.quota_backend_bytes = found().filter_map(|record| record.quota).max();
    // Without Pods, there are none to keep as they are.
    let for_new_pods = || view.world.objects.pods.is_empty().then(|| budget(view).wal_bytes);
    defaults.wal_bytes = found().filter_map(|record| record.wal_bytes).max().or_else(for_new_pods);
    if defaults.wal_bytes.is_some() {
        defaults.pod_edition = POD_EDITION;
    }
    defaults
}

pub fn for_founders(view: &View) -> Defaults {
    let (mut defaults, budget) = (view.defaults(), Budget::of(volume_bytes(view)));
    (defaults.quota_backend_bytes, defaults.wal_bytes) = (Some(budget.quota_bytes), Some(budget.wal_bytes));
    (defaults.pod_edition, defaults.founded_on) = (POD_EDITION, Some(template::version(view.spec, None)));
    follow_tls(view, &mut defaults);
    defaults
}

/// The defaults as they should be stored now.
pub fn next(view: &View) -> Defaults {
    let (mut defaults, budget) = (view.defaults(), budget(view));
    follow_tls(view, &mut defaults);
    let quota = defaults.quota_backend_bytes.unwrap_or(ETCD_QUOTA);
    let is_short_of_space = find_condition(&view.stored.conditions, ConditionType::SpaceAvailable)
        .is_some_and(|it| it.status == "False");
    let follows_volumes =
        is_short_of_space && budget.quota_bytes > quota && view.spec.options.quota_backend_bytes.is_none();
    if follows_volumes || (defaults.pod_edition < POD_EDITION && is_about_to_roll(view)) {
        // A smaller quota only if the data has room to grow under it.
        let fits = view.stored.database.is_some() && view.database_bytes() <= budget.quota_bytes / 2;
        if fits || budget.quota_bytes > quota {
            defaults.quota_backend_bytes = Some(budget.quota_bytes);
        }
        (defaults.pod_edition, defaults.wal_bytes) = (POD_EDITION, Some(budget.wal_bytes));
    }
    defaults
}

pub fn follow_tls(view: &View, defaults: &mut Defaults) {
    defaults.client_tls = view.spec.client_tls(defaults.client_tls).is_some();
}

/// Every member is to restart, and none has begun to.
fn is_about_to_roll(view: &View) -> bool {
    let security = view.world.security;
    // While certificates are in trouble the template may differ for a moment, and nothing rolls.
    !security.is_unfit
        && security.problem.is_none()
        && view.voters().next().is_some()
        && view.stored.disruption.is_none()
        && view.voters().all(|seat| view.is_outdated(seat))
        // An edit that is refused and then reverted must restart nobody.
        && view.voters().filter(|seat| seat.is_serving()).all(|seat| flags::check(view, seat).is_none())
}

fn volume_bytes(view: &View) -> i64 {
    budget::volume_size(&view.spec.storage.size).bytes()
}

/// For the smallest volume that a member has, or that a new one would get.
fn budget(view: &View) -> Budget {
    let claims = view.world.objects.claims.iter().filter(|claim| !Record::is_retired(&claim.metadata));
    let capacities = claims.filter_map(|claim| claim.status.as_ref()?.capacity.as_ref()?.get("storage"));
    Budget::of(capacities.map(|size| Amount(size.clone()).bytes()).fold(volume_bytes(view), i64::min))
}
