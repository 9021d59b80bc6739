//! Keeping the cluster properties set.

use quorate_core::{Reason, broker_cluster::AppliedConfig};
use quorate_redpanda::{ConfigPatch, ConfigStatus, Properties};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Activity, Step, seat::Seat, view::View};

pub fn next(view: &View, properties: &Properties) -> Option<Activity> {
    let (via, witness) = view.witness?;
    let applying = |message: String| Activity::new(Reason::ApplyingConfig, message);
    let Some(statuses) = &witness.config else {
        return Some(applying("Waiting for Redpanda to report on its cluster properties".into()));
    };
    let none = AppliedConfig::default();
    let last = view.stored.applied_config.as_ref().unwrap_or(&none);
    let checksum = checksum(properties);
    // Somebody else's change may have been to one of ours. If it was not, setting them again changes nothing.
    let has_moved =
        !properties.is_empty() && statuses.iter().any(|status| status.config_version > last.version);
    if checksum != last.checksum || has_moved {
        let remove = last.properties.iter().filter(|name| !properties.contains_key(*name));
        // Without a list of superusers, Quorate would be locked out.
        let remove =
            remove.filter(|name| *name != "superusers" || view.spec.auth.is_none()).cloned().collect();
        let mut applied = AppliedConfig::default();
        (applied.checksum, applied.properties) = (checksum, properties.keys().cloned().collect());
        let patch = ConfigPatch { upsert: properties.clone(), remove };
        let step = Step::Configure { via: via.into(), patch, applied };
        return Some(applying("Setting the cluster properties".into()).doing([step]));
    }

    view.seats.iter().filter(|seat| seat.is_serving() && !seat.is_leaving()).find_map(|seat| {
        let (name, status) = (&seat.name, status(view, seat));
        let Some(status) = status.filter(|status| status.config_version >= last.version) else {
            return Some(applying(format!("Waiting for {name} to take config version {}", last.version)));
        };
        let mut refused = status.invalid.iter().chain(&status.unknown);
        if let Some(property) = refused.find(|property| properties.contains_key(*property)) {
            let message = format!("{name} does not accept the cluster property {property}");
            return Some(Activity::blocked(Reason::ConfigRejected, message));
        }
        status.restart.then(|| applying(format!("{name} needs a restart for its cluster properties")))
    })
}

/// The config version for which a broker wants a restart.
pub fn restart_version(view: &View, seat: &Seat) -> Option<i64> {
    status(view, seat)
        .filter(|status| status.restart && seat.is_serving())
        .map(|status| status.config_version)
}

fn status<'a>(view: &View<'a>, seat: &Seat) -> Option<&'a ConfigStatus> {
    view.witness?.1.config.as_ref()?.iter().find(|status| Some(status.node_id) == seat.id())
}

/// Empty for no properties, as before any were set.
fn checksum(properties: &Properties) -> String {
    if properties.is_empty() {
        return String::new();
    }
    let mut value = json!(properties);
    value.sort_all_objects();
    Sha256::digest(value.to_string()).iter().take(6).map(|byte| format!("{byte:02x}")).collect()
}
