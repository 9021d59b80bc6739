//! Maintenance windows and `minReadySeconds`.

use k8s_openapi::jiff::SignedDuration;
use quorate_core::names::{MAINTENANCE_UNTIL, RESTART_REQUESTED};

use crate::prelude::*;

/// The fixture's clock starts at 08:00.
fn at_noon() -> Value {
    json!({"maintenance": {"windows": [{"schedule": "0 12 * * *", "duration": "1h"}]}})
}

fn waiting() -> Fixture {
    let mut fixture = Fixture::running(at_noon());
    fixture.edit(json!({"version": "25.2.2"}));
    assert_eq!(fixture.roll(20), NONE);
    fixture.says(
        "Progressing",
        "False/WaitingForWindow",
        "rp-0, rp-1, rp-2 waits for the maintenance window at 2027-01-15T12:00:00Z",
    );
    fixture
}

#[test]
fn a_roll_starts_when_its_window_opens_or_is_opened() {
    let mut fixture = waiting();
    fixture.now += fixture.plan(Freshness::Recent).again_in.unwrap();
    assert_eq!(fixture.roll(60).len(), 3);

    let mut fixture = waiting();
    fixture.annotate(MAINTENANCE_UNTIL, "2027-01-15T09:00:00Z");
    assert_eq!(fixture.roll(60).len(), 3);
}

#[test]
fn a_repair_a_requested_restart_and_scaling_do_not_wait() {
    let mut fixture = waiting();
    fixture.crash("rp-0");
    assert_eq!(fixture.roll(40), ["rp-0"]);
    fixture.node("rp-1").revision.template = RESTART_REQUESTED.into();
    assert_eq!(fixture.roll(40), ["rp-1"]);
    fixture.edit(json!({"replicas": 2}));
    fixture.run();
    assert_eq!(fixture.leaving(), ["rp-2"]);
}

#[test]
fn a_restart_for_a_property_waits_without_stalling() {
    let mut fixture = Fixture::running(at_noon());
    fixture.edit(json!({"config": {"cluster": {"needs_restart": 1}}}));
    assert_eq!(fixture.roll(20), NONE);
    fixture.says("Progressing", "False/WaitingForWindow", "");

    fixture.edit(json!({"maintenance": {"windows": [{"schedule": "0 0 31 2 *", "duration": "1h"}]}}));
    assert_eq!(fixture.roll(20), NONE);
    fixture.says("Progressing", "False/ScheduleInvalid", "windows[0]");
}

#[test]
fn a_ca_that_would_expire_first_does_not_wait() {
    let mut spec = at_noon();
    spec["tls"] = json!({"peer": {"managed": {"caDuration": "3h"}}});
    let mut fixture = Fixture::closed(spec).until_ready();
    fixture.now += SignedDuration::from_mins(125);
    assert_eq!(fixture.roll(60).len(), 3);
}

#[test]
fn a_short_lived_certificate_is_no_reason_to_ignore_the_window() {
    let mut spec = at_noon();
    spec["tls"] = json!({"peer": {"managed": {"duration": "3h"}}});
    let mut fixture = Fixture::closed(spec).until_ready();
    fixture.edit(json!({"version": "25.2.2"}));
    assert_eq!(fixture.roll(20), NONE);
}

#[test]
fn the_next_broker_waits_for_min_ready_seconds_which_is_not_a_stall() {
    let mut fixture = Fixture::running(json!({"minReadySeconds": 60, "progressDeadlineSeconds": 30}));
    fixture.edit(json!({"version": "25.2.2"}));
    assert_eq!(fixture.roll(56), ["rp-2"]);
    fixture.says("Progressing", "True/Rolling", "rp-2 has not yet served for spec.minReadySeconds");
    assert_eq!(fixture.roll(12), ["rp-1"]);
}
