//! Upgrades, and going back from one.

use crate::prelude::*;

fn images(fixture: &Fixture) -> Vec<String> {
    let tag = |name| fixture.container(name)["image"].as_str().unwrap().split_once(":v").unwrap().1.into();
    ["rp-0", "rp-1", "rp-2"].map(tag).into()
}

#[test]
fn an_upgrade_to_25_1_waits_for_partitions_while_the_probes_fail() {
    let mut fixture = Fixture::running(json!({"version": "24.3.5"}));
    fixture.edit(json!({"version": "25.1.1"}));
    assert_eq!(fixture.roll(4), ["rp-2"]);
    fixture.node("rp-2").probes = None;
    fixture.health.under_replicated_count = 1;
    assert_eq!(fixture.roll(60), NONE);
    fixture.health.under_replicated_count = 0;
    assert_eq!(fixture.roll(60), ["rp-1", "rp-0"]);
    // With every broker on 25.1, the probes count again.
    fixture.edit(json!({"version": "25.1.2"}));
    fixture.nodes.values_mut().for_each(|node| node.probes = None);
    assert_eq!(fixture.roll(60), NONE);
}

#[test]
fn a_skipped_release_or_a_downgrade_reaches_no_broker() {
    let template = json!({"spec": {"containers": [{"name": "redpanda", "image": "redpanda:v26.2.1"}]}});
    for (fields, refusal) in [
        (json!({"version": "25.3.1"}), None),
        (json!({"version": "25.2.0"}), None),
        (json!({"version": "26.1.1"}), Some("Upgrade every broker to 25.3 before 26.1.1")),
        (json!({"podTemplate": template}), Some("before 26.2.1")),
        (json!({"version": "25.1.9"}), Some("cannot go back to 25.1.9")),
        (json!({"version": "26.1.1", "config": {"node": {"upgrade_override_checks": true}}}), None),
    ] {
        let mut fixture = Fixture::running(json!({}));
        fixture.edit(fields);
        assert_eq!(fixture.roll(4).len(), usize::from(refusal.is_none()));
        refusal.iter().for_each(|words| fixture.says("Ready", "False/VersionRefused", words));
    }
}

#[test]
fn a_broker_that_is_down_still_counts_with_its_last_release() {
    let mut fixture = Fixture::running(json!({"version": "25.2.1"}));
    fixture.edit(json!({"version": "25.3.1"}));
    assert_eq!(fixture.roll(20), ["rp-2", "rp-1"]);
    fixture.crash("rp-0");
    fixture.node("rp-0").member.version = None;
    fixture.edit(json!({"version": "26.1.1"}));
    fixture.run();
    fixture.says("Ready", "False/VersionRefused", "a broker runs 25.2.1");
}

#[test]
fn an_unfinished_upgrade_is_undone_only_once_an_old_broker_is_seen_to_run() {
    let mut fixture = Fixture::running(json!({}));
    fixture.edit(json!({"version": "25.3.1"}));
    assert_eq!(fixture.roll(20), ["rp-2", "rp-1"]);
    fixture.crash("rp-0");
    fixture.edit(json!({"version": "25.2.1"}));
    fixture.run();
    assert_eq!(images(&fixture), ["25.2.1", "25.3.1", "25.3.1"]);

    fixture.start("rp-0");
    assert_eq!(fixture.roll(90).len(), 2);
    assert_eq!(images(&fixture), ["25.2.1"; 3]);
}
