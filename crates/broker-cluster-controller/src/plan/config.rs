//! Keeps the cluster properties set, and the licence loaded.

use quorate_core::broker_cluster::{AppliedConfig, REQUIRE_AUTH, SecretKey};
use quorate_core::{Reason, broker::hash};
use quorate_pods::{MIN_FREE, SUPERUSERS, is_on};
use quorate_redpanda::{ConfigPatch, MIN_FREE_BYTES, Properties, secret_value};
use serde_json::json;

use super::facts::{Facts, Member, pacing};
use super::step::{Activity, License, Step};
use crate::messages::{Blocker, Work};

fn applying(work: Work) -> Activity {
    Activity::new(Reason::ApplyingConfig, work)
}

pub fn next(facts: &Facts, written: &Properties) -> Option<Activity> {
    let (via, answer) = facts.source?;
    let Some(statuses) = &answer.config else { return Some(applying(Work::NoConfigStatus)) };
    let (mut properties, mut hashed) = (written.clone(), written.clone());
    for (name, key) in &facts.spec.config.cluster_secrets {
        match read(facts, name, key) {
            Ok((value, version)) => {
                properties.insert(name.clone(), value.into());
                hashed.insert(name.clone(), version.into());
            }
            Err(wait) => return Some(wait),
        }
    }
    let last = facts.stored.applied_config.clone().unwrap_or_default();
    let configure = |patch, applied| {
        applying(Work::Configuring).doing([Step::Configure { via: via.into(), patch, applied }])
    };
    // Empty for no properties, like the status of a cluster that never had any.
    let checksum = if properties.is_empty() { String::new() } else { hash(json!(hashed)) };
    // Somebody else may have changed one of our properties. If they did not, setting ours again changes
    // nothing.
    let was_changed = !properties.is_empty() && statuses.iter().any(|it| it.config_version > last.version);
    if checksum != last.checksum || was_changed {
        if let Some(user) = locked_out_user(facts, &properties) {
            return Some(Activity::blocked(Reason::ConfigRejected, Blocker::NotSuperuser(user)));
        }
        let dropped = last.properties.iter().filter(|name| !properties.contains_key(*name));
        // Without a list of superusers, Quorate would be locked out.
        let remove = dropped.filter(|name| *name != SUPERUSERS || facts.spec.superuser_secret().is_none());
        let mut applied = last.clone();
        (applied.checksum, applied.properties) = (checksum, properties.keys().cloned().collect());
        return Some(configure(
            ConfigPatch { upsert: properties.clone(), remove: remove.cloned().collect() },
            applied,
        ));
    }

    let is_measured =
        statuses.iter().any(|it| Some(it.node_id) == answer.node_id && it.config_version >= last.version);
    if let Some(bytes) =
        min_free_bytes(facts, &last).filter(|_| is_measured && !properties.contains_key(MIN_FREE))
    {
        let mut applied = last.clone();
        applied.min_free_bytes = Some(bytes);
        return Some(configure(
            ConfigPatch { upsert: [(MIN_FREE.into(), json!(bytes))].into(), remove: Vec::new() },
            applied,
        ));
    }
    let mut members = facts.members.iter().filter(|member| member.is_serving() && !member.is_leaving());
    members.find_map(|member| await_member(facts, member, &properties, last.version))
}

/// Quorate's user, if these properties would make the Admin API refuse it.
fn locked_out_user<'a>(facts: &Facts<'a>, properties: &Properties) -> Option<&'a str> {
    let (settings, user) = facts.settings().zip(facts.superuser())?;
    let closes = !settings.admin_api_require_auth && properties.get(REQUIRE_AUTH).is_some_and(is_on);
    // A list in the spec has Quorate's user added to it.
    let is_listed =
        properties.contains_key(SUPERUSERS) || settings.superusers.iter().any(|name| name == user);
    (closes && !is_listed).then_some(user)
}

/// The `storage_min_free_bytes` to set or to record, unless somebody else has chosen one.
fn min_free_bytes(facts: &Facts, last: &AppliedConfig) -> Option<i64> {
    let (current, wanted) =
        (facts.settings()?.storage_min_free_bytes, quorate_pods::min_free_bytes(facts.spec));
    let is_ours = [MIN_FREE_BYTES, wanted].contains(&current) || last.min_free_bytes == Some(current);
    (is_ours && (current != wanted || last.min_free_bytes != Some(wanted))).then_some(wanted)
}

fn await_member(facts: &Facts, member: &Member, properties: &Properties, version: i64) -> Option<Activity> {
    let Some(status) = facts.config_status(member).filter(|it| it.config_version >= version) else {
        return Some(applying(Work::ConfigPending(&member.name, version)));
    };
    let mut rejected = status.invalid.iter().chain(&status.unknown);
    if let Some(property) = rejected.find(|property| properties.contains_key(*property)) {
        return Some(Activity::blocked(
            Reason::ConfigRejected,
            Blocker::PropertyRejected(&member.name, property),
        ));
    }
    let is_deferred = member.is_outdated() && pacing::waits_for_window(facts, member);
    (status.restart && !is_deferred).then(|| applying(Work::ConfigNeedsRestart(&member.name)))
}

pub fn license(facts: &Facts) -> Option<Activity> {
    let (key, (via, _)) = facts.spec.license_secret_ref.as_ref().zip(facts.source)?;
    let (license, version) = match read(facts, "the licence", key) {
        Ok((license, version)) => (License(license.into()), hash(json!([version, facts.uuid]))),
        Err(wait) => return Some(wait),
    };
    let is_loaded = facts.stored.applied_license.as_ref() == Some(&version);
    (!is_loaded).then(|| {
        applying(Work::LoadingLicense).doing([Step::LoadLicense { via: via.into(), license, version }])
    })
}

/// A Secret's value for `purpose`, and text that changes with it but does not give it away.
fn read<'a>(facts: &Facts<'a>, purpose: &str, key: &SecretKey) -> Result<(&'a str, String), Activity> {
    let (secrets, SecretKey { name, key, .. }) = (&facts.observed.probes.secrets, key);
    let blocked = |reason, why: &str| Activity::blocked(reason, Blocker::SecretValue(purpose, why));
    let secret = secrets.0.get(name).ok_or_else(|| applying(Work::ReadingSecret(name)))?;
    let bytes = secret_value(name, secret.as_deref(), key).map_err(|(reason, why)| blocked(reason, &why))?;
    let text = std::str::from_utf8(bytes).map_err(|_| {
        blocked(Reason::ConfigRejected, &format!("{key} in the Secret {name} is not UTF-8 text"))
    })?;
    // A file usually ends with a newline, and may start with a byte order mark.
    Ok((
        text.trim_start_matches('\u{feff}').trim(),
        format!("{}/{key}", secrets.version(name).unwrap_or_default()),
    ))
}
