//! Folding, pruning, listing and verifying.

use std::fs;

use quorate_etcd::http;
use quorate_net::Address;
use serde_json::{Value, json};
use xtask::lab::EtcdRelease;

use super::fixture::{Backup, UID, running};
use crate::{etcd::Member, eventually, on_each_release, succeeds};

const RELEASE: EtcdRelease = EtcdRelease::V3_6;

fn snapshots_served(member: &Member) -> String {
    let metrics =
        member.call(async |_| http::get(&Address::direct(member.address()), None, "/metrics").await.unwrap());
    let is_it = |line: &&str| line.starts_with("grpc_server_started_total") && line.contains(r#""Snapshot""#);
    metrics.lines().find(is_it).unwrap().rsplit(' ').next().unwrap().into()
}

#[test]
fn changes_are_folded_without_the_cluster_and_what_pruning_leaves_is_one_range() {
    let (member, other) = (running(RELEASE), running(RELEASE));
    // Another Kubernetes cluster has an EtcdCluster of the same name, and the same destination.
    let (mut backup, mut twin) = (Backup::new(&[&member]), Backup::new(&[&other]));
    (twin.claim, twin.owner["uid"]) = (backup.claim.clone(), json!("fedcba98-0000"));
    other.put("twin");
    twin.start();
    twin.caught_up();
    twin.stop();
    let twins = twin.files();

    backup.set("retention", json!({"age": "3s"}));
    backup.start();
    backup.caught_up();
    let (first, lease) = (backup.ranges()[0].from, member.grant(1000));
    let mut points = Vec::new();
    let mut write = || {
        member.run(&format!("put key-{} value --lease={lease}", points.len()));
        member.compact(member.revision() - 1);
        points.push((backup.caught_up(), member.hash()));
    };
    eventually("two prunings", || {
        write();
        (backup.ranges()[0].from.revision > 4).then_some(())
    });
    backup.set("mayPrune", json!(false));
    write();
    let folds = || backup.log().matches("folded from the backup").count();
    let before = folds();
    eventually("two more folds", || {
        write();
        (folds() >= before + 2).then_some(())
    });
    backup.stop();
    assert_eq!(snapshots_served(&member), "1");
    assert!(twins.iter().all(|file| file.exists()));

    let own = |mut target: Value| {
        target["cluster"] = json!(UID);
        backup.fetch(target)
    };
    let list: Value =
        serde_json::from_str(&succeeds(backup.reading("list").args(["--json", "--cluster", UID]))).unwrap();
    let [range] = &list["backups"][0]["ranges"].as_array().unwrap()[..] else { panic!("{list}") };
    let from = range["from"]["time"].as_str().unwrap().parse().unwrap();
    points.retain(|(time, _)| *time >= from);
    assert!(points.len() > 2);
    for (time, hash) in points.iter().step_by(2) {
        assert_eq!(backup.restore(RELEASE, &mut own(json!({"time": time}))).hash(), *hash);
    }
    assert_eq!(backup.restore(RELEASE, &mut own(json!({}))).state(), member.state());
    assert!(
        backup
            .refusal(&mut own(json!({"time": first.time})))
            .contains("The earliest point that can be restored is")
    );
    let oldest = backup.changes().into_iter().find(|(path, _)| !twins.contains(path)).unwrap().1;
    assert!(oldest.to.time > from, "earlier changes are pruned");

    // A damaged fold is made up for by the snapshot before it.
    let mut folded = backup.snapshots();
    folded.retain(|path| !twins.contains(path));
    assert!(folded.len() > 1);
    fs::write(folded.last().unwrap(), "damaged").unwrap();
    assert_eq!(backup.restore(RELEASE, &mut own(json!({}))).hash(), member.hash());

    for target in [json!({}), json!({"cluster": "ns/db"})] {
        let message = backup.refusal(&mut backup.fetch(target));
        assert!(
            message.contains("several clusters: ns/db (UID 0123abcd), ns/db (UID fedcba98)"),
            "{message}"
        );
    }
    assert!(
        backup
            .refusal(&mut backup.fetch(json!({"cluster": "ns/other"})))
            .contains("has no backup of ns/other")
    );
    twin.destination["pvc"]["subPath"] = json!("ns_db_fedcba98/");
    assert_eq!(twin.keys_at(json!({})), ["twin"]);
}

#[test]
fn a_single_snapshot_describes_itself_and_is_restored_only_as_its_own_point() {
    let member = running(RELEASE);
    let backup = Backup::new(&[&member]);
    member.put("first");
    let save = |file: &str| {
        let mut save = backup.command("save");
        save.args([format!("--destination={}", backup.destination), format!("--owner={}", backup.owner)]);
        succeeds(
            save.args(["--file", file])
                .arg(format!("--member={}", json!({"name": "db-0", "address": member.address()}))),
        );
    };
    // As the first release left it.
    fs::copy(member.save(), backup.claim.join("old.db")).unwrap();
    assert!(backup.refusal(&mut backup.fetch(json!({}))).contains("such as old.db"));
    let before = k8s_openapi::jiff::Timestamp::now().as_millisecond();
    save("one.db");
    member.put("second");
    save("two.db");

    let list: Value = serde_json::from_str(&succeeds(backup.reading("list").arg("--json"))).unwrap();
    let (one, status) =
        (&list["backups"][0]["snapshots"][0], member.call(async |it| it.status().await.unwrap()));
    let fields =
        ["namespace", "cluster", "uid", "clusterID", "etcdVersion", "revision", "uri"].map(|name| &one[name]);
    assert_eq!(
        json!(fields),
        json!(["ns", "db", UID, status.cluster, status.version, 2, "pvc://backups/one.db"])
    );
    assert!(
        one["time"].as_str().unwrap().parse::<k8s_openapi::jiff::Timestamp>().unwrap().as_millisecond()
            >= before
    );
    assert_eq!(list["otherFiles"][0]["uri"], "pvc://backups/old.db");
    let table = succeeds(&mut backup.reading("list"));
    assert!(
        table.starts_with("ns/db (UID 0123abcd), in pvc://backups/") && table.contains("two.db"),
        "{table}"
    );

    assert_eq!(backup.keys_at(json!({})), ["first", "second"]);
    assert_eq!(backup.keys_at(json!({"time": one["time"]})), ["first"]);
    assert!(backup.refusal(&mut backup.fetch(json!({"revision": 4}))).ends_with("(revision 3)\n"));
    // etcd may commit more between saying its revision and sending the snapshot.
    let path = backup.claim.join("two.db.json");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(r#""revision": 3"#, r#""revision": 2"#))
        .unwrap();
    assert_eq!(backup.keys_at(json!({"revision": 2})), ["first"]);

    // A lease that ended meanwhile must come back with its key.
    let lease = member.grant(1000);
    member.run(&format!("put leased value --lease={lease}"));
    member.run(&format!("lease revoke {lease}"));
    save("three.db");
    let path = backup.claim.join("three.db.json");
    fs::write(&path, fs::read_to_string(&path).unwrap().replace(r#""revision": 5"#, r#""revision": 4"#))
        .unwrap();
    let restored = backup.restore(RELEASE, &mut backup.fetch(json!({"revision": 4})));
    assert_eq!((restored.keys().len(), restored.leases().len()), (3, 1));
}

#[test]
fn verify_starts_each_release_on_the_backup_and_reports_damage() {
    on_each_release(|release| {
        let (member, spare) = (running(release), Member::new(release));
        let backup = Backup::of(&member);
        member.fill(20, 10);
        backup.caught_up();
        let verify = || {
            let mut verify = backup.reading("verify");
            verify.args([format!("--tool={}", member.tool()), format!("--listen={}", spare.address())]);
            verify.arg("--scratch").arg(backup.path("credentials")).env("PATH", release.binaries().unwrap());
            verify
        };
        let report: Value = serde_json::from_str(&succeeds(&mut verify())).unwrap();
        assert_eq!(report["verified"]["revision"], 21, "{release:?}");
        fs::write(backup.changes().into_iter().find(|(_, range)| range.to.revision == 21).unwrap().0, "")
            .unwrap();
        assert!(backup.refusal(&mut verify()).contains("is damaged"));
    });
}
