use std::fs;

use clap::Parser;
use k8s_openapi::api::core::v1::Pod;
use kubectl_quorate::agent::Source;
use kubectl_quorate::agent::pod::{Start, Surroundings, render, start};
use kubectl_quorate::backups::file::SnapshotFile;
use kubectl_quorate::cli::{Cli, Command};
use kubectl_quorate::controllers::AgentSettings;
use quorate_core::EtcdCluster;
use serde_json::{Value, json};

use crate::fixture::{backed_up, cluster, decode};

fn source(flags: &str, cluster: Option<Value>) -> Result<Source, String> {
    let Command::Backups(args) = Cli::parse_from(format!("quorate backups {flags}").split(' ')).command
    else {
        panic!()
    };
    args.source(cluster.map(decode).as_ref()).map_err(|error| format!("{error:#}"))
}

#[test]
fn a_clusters_own_backup_is_chosen_by_its_uid_and_must_reach_the_confirmed_point() {
    let own = backed_up(cluster(&[]));
    let saving = source("db --save=x --decryption-secret=key", Some(own.clone())).unwrap();
    let expected = [
        "export",
        r#"--location={"pvc":{"claimName":"backups"}}"#,
        r#"--backup={"cluster":"0123abcd-uid"}"#,
        "--scratch=/snapshot",
        r#"--confirmed={"revision":90,"time":"1970-01-01T00:15:00Z"}"#,
        "--identities=/identities",
        "--prefix=L2Ev",
    ];
    let decoded = |arg: &str| match arg.split_once("={") {
        Some((flag, json)) => json!([flag, serde_json::from_str::<Value>(&format!("{{{json}")).unwrap()]),
        None => json!(arg),
    };
    let args = saving.export(Default::default(), Some(b"/a/"));
    assert_eq!(Vec::from_iter(args.iter().map(|it| decoded(it))), expected.map(decoded));

    let mut moved = own.clone();
    moved["spec"]["backup"]["destination"]["pvc"]["subPath"] = "new".into();
    let chosen = |flags, cluster| {
        source(flags, cluster).map(|it| (it.location.uri(), it.cluster, it.confirmed)).unwrap()
    };
    assert_eq!(chosen("db", Some(moved)), ("pvc://backups/new".into(), Some("0123abcd-uid".into()), None));
    assert_eq!(chosen("db --of=a/b", Some(own.clone())), ("pvc://backups/".into(), Some("a/b".into()), None));
    assert_eq!(chosen("db --from=pvc://old/x", Some(own.clone())), ("pvc://old/x".into(), None, None));
    assert_eq!(chosen("--from=pvc://old/x", None), ("pvc://old/x".into(), None, None));
    assert_eq!(source("db --decryption-secret=key", Some(own)).unwrap().decryption_secret, None);
    assert!(source("db", Some(cluster(&[]))).unwrap_err().contains("with --from: db has no spec.backup"));
}

#[test]
fn the_pod_only_reads_the_claim_on_the_node_that_has_it() {
    let user = |claim: &str, node: &str, phase: &str| -> Pod {
        let volumes = json!([{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]);
        decode(
            json!({"spec": {"containers": [], "nodeName": node, "volumes": volumes}, "status": {"phase": phase}}),
        )
    };
    let cluster: EtcdCluster = decode(backed_up(cluster(&[])));
    let backups = vec![
        user("other", "n1", "Running"),
        user("backups", "n2", "Failed"),
        user("backups", "n3", "Running"),
    ];
    let around =
        Surroundings { namespace: "ns", cluster: Some(&cluster), backups, ..Surroundings::default() };
    let settings = AgentSettings { image: "agent:1".into(), ..AgentSettings::default() };
    let pod = json!(render(&Source::own(&cluster).unwrap(), &settings, &around).unwrap());
    let required = &pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
    assert_eq!(required["nodeSelectorTerms"][0]["matchFields"][0]["values"], json!(["n3"]));
    assert_eq!(
        pod["spec"]["volumes"][0]["persistentVolumeClaim"],
        json!({"claimName": "backups", "readOnly": true})
    );
    // With either label, a controller would take the Pod for its own.
    let labels = &pod["metadata"]["labels"];
    assert!(labels["quorate.io/backup"].is_null() && labels["quorate.io/snapshot"].is_null(), "{labels}");
}

#[test]
fn a_pod_that_does_not_start_says_why() {
    let of = |status: Value, events: Value| {
        start(Some(&decode(json!({"status": status}))), &decode::<Vec<_>>(events))
    };
    let agent = |state: Value| json!({"containerStatuses": [{"name": "agent", "image": "", "imageID": "", "ready": false, "restartCount": 0, "state": state}]});
    let creating = agent(json!({"waiting": {"reason": "ContainerCreating"}}));
    let warning = json!([{"metadata": {}, "involvedObject": {}, "type": "Warning", "reason": "FailedMount", "message": "no key"}]);
    let unscheduled =
        json!({"conditions": [{"type": "PodScheduled", "status": "False", "message": "no claim"}]});
    assert_eq!(of(creating.clone(), json!([])), Start::Waiting(None));
    assert_eq!(of(creating, warning.clone()), Start::Waiting(Some("FailedMount: no key".into())));
    assert_eq!(of(unscheduled, json!([])), Start::Waiting(Some("no claim".into())));
    assert_eq!(of(agent(json!({"running": {}})), warning), Start::Running);
    for (status, why) in [
        (agent(json!({"waiting": {"reason": "ErrImagePull", "message": "denied"}})), "ErrImagePull: denied"),
        (agent(json!({"terminated": {"exitCode": 2, "message": "no wait"}})), "agent exited with 2: no wait"),
        (json!({"phase": "Failed", "reason": "Evicted"}), "it has ended: Evicted"),
    ] {
        assert_eq!(of(status, json!([])), Start::Failed(why.into()));
    }
    assert_eq!(start(None, &[]), Start::Failed("it was deleted".into()));
}

#[test]
fn a_snapshot_appears_only_when_it_is_whole_and_replaces_nothing() {
    let mut whole = vec![0; 512];
    whole[16..20].copy_from_slice(&0xED0C_DAED_u32.to_le_bytes());
    // From `sha256sum`.
    let hash = "526f45dc84b46ab3358e5cf636be2a2c5347e4bde77ed6dc0512852eba0bd8ad";
    whole.extend((0..32).map(|at| u8::from_str_radix(&hash[2 * at..][..2], 16).unwrap()));
    let folder = tempfile::tempdir().unwrap();
    let (path, count) = (folder.path().join("a.db"), || fs::read_dir(folder.path()).unwrap().count());
    let written = |bytes: &[u8]| {
        let mut file = SnapshotFile::create(&path).unwrap();
        file.write(bytes).unwrap();
        assert!(!path.exists());
        file
    };
    assert!(written(&whole[..530]).finish().unwrap_err().to_string().contains("truncated"));
    assert_eq!(count(), 0);

    let overtaken = written(&whole);
    fs::write(&path, "another's").unwrap();
    assert!(overtaken.finish().is_err() && SnapshotFile::create(&path).is_err());
    assert_eq!((fs::read_to_string(&path).unwrap().as_str(), count()), ("another's", 1));

    fs::remove_file(&path).unwrap();
    written(&whole).finish().unwrap();
    assert_eq!((fs::read(&path).unwrap(), count()), (whole, 1));
    #[cfg(unix)]
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777, 0o600);
}
