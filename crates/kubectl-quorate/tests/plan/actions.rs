use std::time::Duration;

use anyhow::{Result, bail};
use clap::Parser;
use kubectl_quorate::{
    actions::{
        inventory::Inventory,
        location, maintain, replace, restart, snapshot,
        wait::{Progress, WaitFlags},
    },
    cli::{Cli, Command},
    snapshots::Snapshot,
    text::Shell,
};
use serde_json::{Value, json};
use tokio::time::Instant;

use crate::fixture::{at, backed_up, cluster, decode, lost, pod, snapshot};

fn command(line: &str) -> Command {
    Cli::parse_from(format!("quorate {line}").split(' ')).command
}

fn changed(mut object: Value, pointer: &str, key: &str, value: Value) -> Value {
    object.pointer_mut(pointer).unwrap()[key] = value;
    object
}

fn inventory(cluster: Value) -> Inventory {
    let claim = json!({"metadata": {"name": "data-db-0", "labels": {"quorate.io/member": "db-0"}}, "status": {"phase": "Bound"}});
    let retired = json!({"metadata": {"name": "data-db-9", "labels": {"quorate.io/member": "db-9"}, "annotations": {"quorate.io/retired": "true"}}});
    let snapshots = [snapshot("ours", 60, "c1"), snapshot("theirs", 90, "c2")];
    let snapshots = snapshots.map(|it| Snapshot::of(&decode(it)).unwrap()).into();
    Inventory {
        cluster: decode(cluster),
        pods: vec![pod("db-0")],
        claims: vec![decode(claim), decode(retired)],
        snapshots,
        now: at(1000),
    }
}

/// The request and its consequences, or the refusal.
fn recovery(cluster: Value, flags: &str) -> Result<(Value, String), String> {
    let Command::Recover(args) = command(format!("recover db {flags}").trim()) else { panic!() };
    let inventory = inventory(cluster);
    let planned = args
        .source(&inventory)
        .and_then(|from| Ok((args.request(&inventory, &from), inventory.consequences(&from)?)));
    planned.map_err(|error| error.to_string())
}

#[test]
fn a_recovery_follows_the_advice_or_the_flags_and_says_what_it_loses() {
    let (volumes, survivor) = (json!({"volumes": {}}), json!({"survivor": {}}));
    let file = json!({"snapshot": {"source": {"pvc": {"claimName": "b", "subPath": "a/$(x) y.db"}}}});
    for (advice, flags, from, loses) in [
        ("Volumes", "", volumes.clone(), "May be lost: nothing"),
        ("Survivor", "", survivor.clone(), "every acknowledged write that this member lacks"),
        (
            "Snapshot",
            "",
            json!({"snapshot": {"name": "ours"}}),
            "since 1970-01-01T00:01:00Z, at revision 60.",
        ),
        ("Volumes", "--member db-0", json!({"survivor": {"member": "db-0"}}), "the data of db-0"),
        (
            "Survivor",
            "--snapshot theirs",
            json!({"snapshot": {"name": "theirs"}}),
            "from another etcd cluster",
        ),
    ] {
        let (request, said) = recovery(lost("QuorumLost", advice), flags).unwrap();
        let spec = json!({"clusterRef": {"name": "db"}, "clusterToken": "token", "incarnation": 4, "from": from, "force": false});
        assert_eq!(request["spec"], spec);
        assert!(said.contains(loses), "{said}");
    }
    let located = location::S3::default().locate("pvc://b/a/$(x) y.db", &decode(cluster(&[])));
    assert_eq!(json!(located.unwrap()), file["snapshot"]["source"]);
}

#[test]
fn a_recovery_from_a_backup_names_its_point_and_what_it_loses() {
    let down = backed_up(lost("AllMembersLost", "Backup"));
    let other = json!({"cluster": "a/b", "source": {"pvc": {"claimName": "old", "subPath": "x"}}});
    for (flags, from, loses) in [
        ("", json!({}), "It has at least every write up to 1970-01-01T00:15:00Z (revision 90)"),
        ("--from backup --to 40", json!({"revision": 40}), "every write after revision 40."),
        ("--to 10m", json!({"time": "1970-01-01T00:06:40Z"}), "every write after 1970-01-01T00:06:40Z."),
        ("--backup pvc://old/x --of a/b", other, "all of this one's keys may be lost"),
    ] {
        let (request, said) = recovery(down.clone(), flags).unwrap();
        assert_eq!(request["spec"]["from"], json!({"backup": from}));
        assert!(said.contains(loses), "{said}");
    }
    let (request, _) = recovery(down.clone(), "--decryption-secret key").unwrap();
    assert_eq!(request["spec"]["decryptionSecretRef"], json!({"name": "key"}));
    let (request, _) = recovery(down.clone(), "--snapshot pvc://old/db --skip-hash-check").unwrap();
    assert_eq!(request["spec"]["from"]["snapshot"]["skipHashCheck"], true);

    let (own, shown) = (decode(json!({"backup": {}})), inventory(down.clone()).survivors());
    assert!(
        shown.ends_with("from 1970-01-01T00:05:00Z (revision 30) to 1970-01-01T00:15:00Z (revision 90)"),
        "{shown}"
    );
    assert!(!inventory(down.clone()).is_encrypted(&own));
    assert!(
        inventory(changed(down, "/spec/backup/destination", "encryption", json!({"recipients": []})))
            .is_encrypted(&own)
    );
}

#[test]
fn a_suggested_snapshot_is_used_when_the_cluster_has_none_of_its_own() {
    let unknown = changed(lost("AllMembersLost", "Snapshot"), "/status", "clusterID", "c9".into());
    assert!(recovery(unknown.clone(), "").unwrap_err().contains("there is no snapshot of db"));
    let named = changed(unknown, "/status/suggestedRecovery", "snapshot", "theirs".into());
    assert_eq!(recovery(named, "").unwrap().0["spec"]["from"], json!({"snapshot": {"name": "theirs"}}));
}

#[test]
fn no_recovery_is_guessed() {
    for (flags, why) in [
        ("", "advises no recovery"),
        ("--force", "advises no recovery"),
        ("--from volumes --member db-0", "--member goes with --from survivor"),
        ("--from snapshot --to 5", "with --from backup"),
        ("--from backup", "has no spec.backup"),
        ("--from survivor --decryption-secret key", "--decryption-secret goes with"),
        ("--member db-9", "no claim of this cluster holds a member db-9"),
        ("--snapshot missing", "no complete EtcdSnapshot missing"),
        ("--snapshot s3://bucket/key", "needs --s3-endpoint"),
        ("--snapshot ftp://a/b", "neither pvc://"),
    ] {
        let refusal = recovery(cluster(&[]), flags).unwrap_err();
        assert!(refusal.contains(why), "{flags}: {refusal}");
    }
    assert_eq!(
        ["yes", " Y\n", "", "no", "yes?"].map(kubectl_quorate::prompt::is_yes),
        [true, true, false, false, false]
    );
}

#[test]
fn a_full_disk_is_recovered_from_only_on_request() {
    let full = lost("DiskFull", "Survivor");
    assert!(recovery(full.clone(), "").unwrap_err().contains("Raise spec.storage.size"));
    assert!(recovery(full, "--from survivor").unwrap().1.contains("The revision is raised"));
}

#[test]
fn the_plan_warns_of_a_claim_that_is_deleted_with_its_pod() {
    let mut inventory = inventory(lost("QuorumLost", "Survivor"));
    let plan = |inventory: &Inventory, from: Value| inventory.consequences(&decode(from));
    let sources = [json!({"survivor": {}}), json!({"snapshot": {"name": "ours"}})];
    assert!(
        sources.iter().all(|from| plan(&inventory, from.clone()).unwrap().contains("claims are kept.\n"))
    );
    inventory.claims[0].metadata.deletion_timestamp = Some(decode(json!("2020-01-01T00:00:00Z")));
    for from in sources {
        assert!(plan(&inventory, from).unwrap().contains("except data-db-0: already deleted, and DESTROYED"));
    }
    assert!(plan(&inventory, json!({"survivor": {"member": "db-0"}})).is_err());
}

#[test]
fn force_warns_whenever_the_cluster_may_be_serving() {
    let warning = |cluster: Value| {
        let Command::Recover(args) = command("recover db --from snapshot --force") else { panic!() };
        let inventory = inventory(cluster);
        args.warning(&inventory, &args.source(&inventory).unwrap()).unwrap_or_default()
    };
    let unseen = changed(cluster(&["Available=Unknown/Unreachable"]), "/status", "readyMembers", 0.into());
    assert!(warning(cluster(&[])).starts_with("WARNING: the cluster has a quorum"));
    assert!(warning(unseen).starts_with("WARNING: the cluster may have a quorum"));
    assert!(warning(lost("AllMembersLost", "Volumes")).contains("--from volumes would lose nothing"));
    for cause in ["Available=False/DiskFull", "Available=False/OutOfMemory"] {
        let stopped = changed(cluster(&[cause]), "/status", "readyMembers", 0.into());
        assert!(warning(stopped).starts_with("WARNING: the cluster would come back with all its data"));
    }
    assert_eq!(warning(lost("QuorumLost", "Survivor")), "");
}

#[test]
fn what_survives_leaves_out_retired_claims() {
    let shown = inventory(lost("QuorumLost", "Survivor")).survivors();
    let expected = "\
MEMBER   POD         CLAIM               ETCD
db-0     not ready   data-db-0 (Bound)   does not serve
db-1     none        none                does not serve
db-2     none        none                does not serve
Last snapshot: ours, from 1970-01-01T00:01:00Z";
    assert!(shown.ends_with(expected), "{shown}");
}

#[test]
fn a_snapshot_defaults_to_the_backup_destination_and_sends_its_keys_to_no_other_endpoint() {
    let s3 = json!({"endpoint": "https://a", "bucket": "b", "credentialsSecretRef": {"name": "keys"}});
    let scheduled =
        changed(cluster(&[]), "/spec", "backup", json!({"schedule": "@daily", "destination": {"s3": s3}}));
    let place = |cluster: &Value, flags: &str| {
        let Command::Snapshot(args) = command(&format!("snapshot db{flags}")) else { panic!() };
        let request = args.request(&decode(cluster.clone()), &Shell::default());
        request.map(|it| it["spec"]["destination"]["s3"].clone()).map_err(|error| error.to_string())
    };
    assert_eq!(place(&scheduled, ""), Ok(s3.clone()));
    assert_eq!(place(&scheduled, " --to s3://b/c/d"), Ok(changed(s3, "", "key", "c/d".into())));
    assert!(
        place(&scheduled, " --to s3://b --s3-endpoint https://other")
            .unwrap_err()
            .contains("needs --s3-secret")
    );
    assert!(place(&cluster(&[]), "").unwrap_err().contains("has no spec.backup"));
}

#[test]
fn clusters_that_cannot_be_changed_say_why() {
    let shell = &Shell::default();
    for (object, why) in [
        (
            changed(cluster(&[]), "/metadata", "annotations", json!({"quorate.io/paused": "true"})),
            "quorate.io/paused- -n ns",
        ),
        (changed(cluster(&[]), "/spec", "replicas", 0.into()), "is dormant"),
        (
            changed(cluster(&[]), "/spec", "externallyManagedMemberAddresses", json!(["10.0.0.1"])),
            "another tool runs",
        ),
        (changed(cluster(&[]), "/status", "clusterID", Value::Null), "has not formed"),
        (lost("QuorumLost", "Survivor"), "QuorumLost: It is down"),
    ] {
        let object = &decode(object);
        for refusal in [restart::check(object, shell), replace::check(object, "db-0", shell)] {
            assert!(refusal.unwrap_err().to_string().contains(why), "{why}");
        }
    }
    let healthy = &decode(cluster(&[]));
    assert!(restart::check(healthy, shell).is_ok() && replace::check(healthy, "db-0", shell).is_ok());
    assert!(replace::check(healthy, "other-0", shell).unwrap_err().to_string().contains("db-0, db-1, db-2"));
    assert!(restart::check(&decode(cluster(&["Progressing=False/VersionRefused"])), shell).is_err());
}

#[test]
fn a_restart_is_done_once_the_old_pods_are_gone_and_the_slot_is_free() {
    let (old, healthy) = (["db-0", "db-1", "db-7"].map(pod), decode(cluster(&[])));
    assert_eq!(restart::choose(&healthy, &old, &[]).unwrap().len(), 2);
    assert!(restart::choose(&healthy, &old, &["db-7".into()]).is_err());
    let refusal = restart::choose(&healthy, &old, &["db-1".into(), "db-2".into()]).unwrap_err();
    assert!(refusal.to_string().starts_with("db-2 has no Pod"), "{refusal}");
    let chosen = restart::choose(&healthy, &old, &["db-1".into()]).unwrap();
    assert_eq!(chosen, [&old[1]]);

    assert!(matches!(restart::progress(&healthy, &chosen, &old), Progress::Running(_)));
    assert!(matches!(restart::progress(&healthy, &chosen, &old[..1]), Progress::Done(_)));
    let taken = changed(cluster(&[]), "/status", "disruption", json!({"member": "db-1", "kind": "Restart"}));
    assert!(matches!(restart::progress(&decode(taken), &chosen, &old[..1]), Progress::Running(_)));
    let late = decode(cluster(&["Progressing=False/DeadlineExceeded: No room"]));
    assert_eq!(restart::progress(&late, &chosen, &old), Progress::Stuck("DeadlineExceeded: No room".into()));
    let outage = decode(cluster(&["Available=False/QuorumLost", "Progressing=False/QuorumLost"]));
    assert!(matches!(restart::progress(&outage, &chosen, &old), Progress::Running(_)));
}

#[test]
fn a_replacement_is_done_once_the_new_member_votes_and_serves() {
    let with = |member: Value| {
        let mut now = cluster(&[]);
        now["status"]["members"][0] = member;
        replace::progress(&decode(cluster(&[])), &decode(now), "db-0")
    };
    for (name, voter, serving) in [("db-0", true, true), ("db-3", false, false), ("db-3", true, false)] {
        assert!(matches!(
            with(json!({"name": name, "voter": voter, "serving": serving})),
            Progress::Running(_)
        ));
    }
    assert_eq!(
        with(json!({"name": "db-3", "voter": true, "serving": true})),
        Progress::Done("db-3 serves in place of db-0".into())
    );
}

#[test]
fn a_snapshot_ends_with_its_controllers_message() {
    let ready = json!([{"type": "Ready", "status": "False", "reason": "DestinationFull", "message": "No room", "lastTransitionTime": "2020-01-01T00:00:00Z"}]);
    let failed =
        changed(snapshot("a", 1, "c1"), "", "status", json!({"phase": "Failed", "conditions": ready}));
    assert_eq!(snapshot::progress(Some(decode(failed))), Progress::Failed("DestinationFull: No room".into()));
    let doubtful = changed(snapshot("a", 1, "c1"), "/status/artifact", "withoutQuorum", true.into());
    assert!(
        matches!(snapshot::progress(Some(decode(doubtful))), Progress::Done(said) if said.contains("without a quorum"))
    );
}

#[tokio::test(start_paused = true)]
async fn waiting_outlasts_errors_but_ends_when_stuck_or_timed_out() {
    let end = |look: fn() -> Result<Progress>| async move {
        let (waiting, started) = (WaitFlags { wait: true, timeout: Duration::from_secs(60) }, Instant::now());
        let error = waiting.follow("It stands", || async move { look() }).await.unwrap_err();
        (error.to_string(), started.elapsed().as_secs())
    };
    assert_eq!(end(|| Ok(Progress::Stuck("Paused".into()))).await, ("Paused\nIt stands".into(), 8));
    assert_eq!(end(|| bail!("No route")).await, ("timed out after 60s. No route\nIt stands".into(), 60));
}

#[test]
fn maintain_needs_windows_and_follows_the_work_to_its_end() {
    let (shell, hour) = (&Shell::default(), Duration::from_secs(3600));
    assert!(
        maintain::check(&decode(cluster(&[])), hour, shell)
            .unwrap_err()
            .to_string()
            .contains("no maintenance windows")
    );
    let windows = json!({"windows": [{"schedule": "@daily", "duration": "1h"}]});
    let confined = &decode(changed(cluster(&[]), "/spec", "maintenance", windows));
    assert!(
        maintain::check(confined, hour, shell).is_ok()
            && maintain::check(confined, hour * 169, shell).is_err()
    );

    let is_done = |conditions: &[&str]| {
        matches!(
            maintain::progress(&decode::<quorate_core::EtcdCluster>(cluster(conditions))),
            Progress::Done(_)
        )
    };
    assert!(is_done(&["Progressing=False/Reconciled", "Ready=True/QuorumHealthy"]));
    assert!(!is_done(&["Progressing=False/WaitingForWindow", "Ready=True/QuorumHealthy"]));
}
