use std::ffi::OsString;

use anyhow::Result;
use kube::ResourceExt;
use kubectl_quorate::{etcdctl::plan::*, members::access::*};
use quorate_core::{PodTls, names};
use quorate_etcd::Expected;
use quorate_etcd::targets::*;
use serde_json::json;

use crate::fixture::{cluster, decode, lost, pod};

fn call(line: &str) -> Result<Call> {
    Call::new(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
}

#[test]
fn nothing_may_send_roots_password_elsewhere() {
    for line in [
        "get a --endpoints=b:2379",
        "--endpoints b:2379 get a",
        "get a -d example.com",
        "get a -dexample.com",
    ] {
        assert!(call(line).unwrap_err().to_string().contains("cannot be given"), "{line}");
    }
    let ours = ["ETCDCTL_DISCOVERY_SRV", "ETCDCTL_USER", "ETCDCTL_WRITE_OUT", "USER"]
        .map(|it| is_overridden(it.as_ref()));
    assert_eq!(ours, [true, true, false, false]);
}

#[test]
fn nothing_may_print_roots_password() {
    let needs = |line, signs_in| {
        let access = Access { targets: Vec::new(), has_tls: false, is_mutual: false, signs_in };
        call(line).unwrap().needs_password(&access).ok()
    };
    assert_eq!(needs("get a --debug", true), None);
    assert_eq!(needs("get a --debug=false", true), Some(true));
    assert_eq!([needs("get a --debug", false), needs("get a --debug --user=app", true)], [Some(false); 2]);
    assert!(is_overridden("ETCDCTL_DEBUG".as_ref()));
}

#[test]
fn only_flags_are_read_and_text_stays_text() {
    let text = call("put -- --endpoints --cluster").unwrap();
    assert_eq!((text.args.len(), text.wants_all), (4, false));
    assert_eq!(
        call("defrag --cluster").unwrap(),
        Call { args: vec!["defrag".into()], wants_all: true, ..Call::default() }
    );
    assert!(
        call("-w table endpoint status").unwrap().wants_all
            && !call("get endpoint --keys-only").unwrap().wants_all
    );
    assert!(call("--user=app:secret get a").unwrap().has_credentials);
}

#[test]
fn signing_in_gets_more_time_unless_the_user_says_how_much() {
    let call = call("get a --dial-timeout=1s").unwrap();
    assert_eq!(call.line(true, false), ["--dial-timeout=10s", "get", "a", "--dial-timeout=1s"]);
    assert_eq!([call.line(true, true), call.line(false, false)], [call.args.as_slice(); 2]);
}

#[test]
fn the_leader_is_asked_first_and_a_member_with_no_pod_last() {
    let pods = ["db-1", "db-2"].map(pod);
    let access = Access::new(&decode(cluster(&[])), &pods, &[]).unwrap();
    let routes: Vec<_> = access.targets.into_iter().map(|it| it.route).collect();
    assert_eq!(routes, [Route::Pod("db-1".into()), Route::Pod("db-2".into()), Route::None]);
    let refusal = Access::new(&decode(cluster(&[])), &pods, &["db-7".into()]).unwrap_err();
    assert!(refusal.to_string().contains("not a member"));
}

#[test]
fn without_a_quorum_the_certificate_replaces_the_password() {
    let mut pods = [pod("db-0")];
    pods[0].annotations_mut().insert(names::CLIENT_CA.into(), "pem".into());
    let signs_in = |mut object: serde_json::Value| {
        object["status"]["authEnabled"] = true.into();
        Access::new(&decode(object), &pods, &[]).unwrap().signs_in
    };
    assert!(signs_in(cluster(&[])));
    for reason in ["QuorumLost", "DiskFull", "OutOfMemory"] {
        assert!(!signs_in(lost(reason, "Survivor")), "{reason}");
    }
}

#[test]
fn each_pod_is_dialled_with_its_own_tls_settings_whatever_the_spec_says() {
    let mut pods = ["db-0", "db-1", "db-2"].map(pod);
    let mut tls = PodTls::default();
    (tls.server_secret, tls.client_ca) = (Some("db-quorate-server".into()), Some("pem".into()));
    tls.write(&mut pods[2].metadata);
    for client in [json!({"allowPlaintext": true}), json!({"plaintext": {}}), json!(null)] {
        let mut object = cluster(&[]);
        object["spec"]["tls"] = json!({"client": client});
        let access = Access::new(&decode(object.clone()), &pods, &[]).unwrap();
        let transports: Vec<_> = access.targets.iter().map(|it| it.transport).collect();
        assert_eq!(transports, [Transport::Plain, Transport::Plain, Transport::Tls]);
        assert!(access.has_tls && access.is_mutual);
        assert!(!Access::new(&decode(object), &pods, &["db-0".into()]).unwrap().has_tls);
    }
}

#[test]
fn hosts_use_the_clusters_effective_tls_settings() {
    for (client, by_default, transport) in [
        (json!(null), false, Transport::Plain),
        (json!(null), true, Transport::Tls),
        (json!({"plaintext": {}}), true, Transport::Plain),
        (json!({"allowPlaintext": true}), false, Transport::TlsOrPlain),
    ] {
        let mut object = cluster(&[]);
        object["spec"] = json!({"externallyManagedMemberAddresses": ["10.0.0.1"], "tls": {"client": client}});
        object["status"]["members"] = json!([{"name": "db-10.0.0.1", "id": "a0", "serving": true}]);
        object["status"]["defaults"] =
            json!({"image": "", "autoCompactionRetention": "", "podEdition": 1, "clientTLS": by_default});
        let access = Access::new(&decode(object), &[], &[]).unwrap();
        let expected = Expected { cluster: "c1".parse().ok(), members: vec!["a0".parse().unwrap()] };
        assert_eq!((access.targets[0].transport, &access.targets[0].expected), (transport, &expected));
        assert_eq!(access.is_mutual, transport != Transport::Plain);
    }
}

#[test]
fn a_host_that_may_belong_to_another_cluster_is_sent_no_password() {
    let mut object = cluster(&[]);
    object["spec"]["externallyManagedMemberAddresses"] = json!(["10.0.0.1", "10.0.0.2"]);
    object["status"]["authEnabled"] = true.into();
    object["status"]["members"] = json!([{"name": "db-10.0.0.1"}, {"name": "db-10.0.0.2", "serving": true}]);
    let access = Access::new(&decode(object.clone()), &[], &[]).unwrap();
    let routes: Vec<_> = access.targets.into_iter().map(|it| it.route).collect();
    assert_eq!((routes, access.signs_in), (vec![Route::Host([10, 0, 0, 2].into()), Route::None], true));
    assert!(!Access::new(&decode(object), &[], &["db-10.0.0.1".into()]).unwrap().signs_in);
}
