use k8s_openapi::api::core::v1::Pod;
use quorate_core::{Identity, Layout, PodTls, Reason, Record};
use quorate_runtime::Failure;
use quorate_snapshot_controller::agent_pod::Surroundings;
use quorate_snapshot_controller::snapshot::{names, pod::save};

use crate::*;

pub fn member(name: &str, ip: &str, edit: impl FnOnce(&mut Pod)) -> Pod {
    let metadata = json!({"namespace": "ns", "name": name, "labels": {"quorate.io/member": name}});
    let mut pod: Pod = parse(json!({"metadata": metadata, "status": {"phase": "Running", "podIP": ip}}));
    let mut layout = Layout::native("ns", "db", name);
    (layout.pod_name, layout.subdomain) = ("old-0".into(), "old-headless".into());
    Record::new(name, &Identity::default(), &layout).write(&mut pod.metadata);
    edit(&mut pod);
    pod
}

fn agent(cluster: &EtcdCluster, attempt: u32, members: &[Pod]) -> Result<Value, Failure> {
    let surroundings = Surroundings { members: members.into(), ..Default::default() };
    save(&agent_flags(), &snapshot(), attempt, Some(cluster), &surroundings).map(|pod| json!(pod))
}

fn flags<'a>(pod: &'a Value, name: &str) -> Vec<&'a str> {
    let args = pod["spec"]["containers"][0]["args"].as_array().unwrap();
    args.iter().filter_map(|arg| arg.as_str()?.strip_prefix(name)).collect()
}

#[test]
fn members_use_their_own_layout_and_those_that_serve_nobody_are_left_out() {
    let annotate = |key: &'static str| {
        move |pod: &mut Pod| _ = pod.metadata.annotations.as_mut().unwrap().insert(key.into(), "true".into())
    };
    let mut tls = PodTls::default();
    tls.server_secret = Some("db-quorate-server".into());
    let members = [
        member("db-0", "fd00::1", |pod| tls.write(&mut pod.metadata)),
        member("db-1", "10.0.0.2", annotate("quorate.io/retired")),
        member("db-2", "10.0.0.3", annotate("quorate.io/seed")),
        member("db-3", "10.0.0.4", |pod| pod.status.as_mut().unwrap().phase = Some("Failed".into())),
    ];
    let pod = agent(&cluster(json!({})), 3, &members).unwrap();
    let [member] = flags(&pod, "--member=")[..] else { panic!("{pod}") };
    let expected =
        json!({"name": "db-0", "address": "[fd00::1]:2379", "tlsName": "old-0.old-headless.ns.svc"});
    assert_eq!(member.parse::<Value>().unwrap(), expected);
    assert_eq!(flags(&pod, "--supersedes="), ["one-0123abcd.db", "one-0123abcd-2.db"]);
    let sources = &pod["spec"]["volumes"][0]["projected"]["sources"];
    assert_eq!(sources[0]["secret"]["items"], json!([{"key": "ca.crt", "path": "ca.crt"}]));

    let refusal = agent(&cluster(json!({})), 1, &members[1..]).unwrap_err();
    assert!(matches!(refusal, Failure::Blocked { reason: Reason::Unreachable, .. }), "{refusal:?}");
}

#[test]
fn externally_managed_members_are_dialled_at_their_addresses() {
    let mut cluster = cluster(
        json!({"externallyManagedMemberAddresses": ["10.0.0.1"], "tls": {"client": {"managed": {}}}}),
    );
    cluster.status.as_mut().unwrap().members = parse(json!([{"name": "db-10.0.0.1"}]));
    let member: Value = flags(&agent(&cluster, 1, &[]).unwrap(), "--member=")[0].parse().unwrap();
    assert_eq!(member, json!({"name": "db-10.0.0.1", "address": "10.0.0.1:2379", "tlsName": "10.0.0.1"}));
}

#[test]
fn hosts_use_the_clusters_effective_tls_settings() {
    for (client, by_default, has_tls, may_be_plain) in [
        (json!(null), false, false, false),
        (json!(null), true, true, false),
        (json!({"plaintext": {}}), true, false, false),
        (json!({"allowPlaintext": true}), false, true, true),
    ] {
        let mut cluster =
            cluster(json!({"externallyManagedMemberAddresses": ["10.0.0.1"], "tls": {"client": client}}));
        let defaults =
            json!({"image": "", "autoCompactionRetention": "", "podEdition": 1, "clientTLS": by_default});
        cluster.status =
            parse(json!({"clusterID": "c1", "members": [{"name": "db-10.0.0.1"}], "defaults": defaults}));
        let member: Value = flags(&agent(&cluster, 1, &[]).unwrap(), "--member=")[0].parse().unwrap();
        assert_eq!(
            (member["tlsName"].is_string(), member["allowPlaintext"] == true),
            (has_tls, may_be_plain)
        );
    }
}

#[test]
fn midway_to_tls_each_pod_is_dialled_as_it_serves_and_the_agent_knows_the_members_ids() {
    let mut tls = PodTls::default();
    tls.server_secret = Some("db-quorate-server".into());
    let identify = |pod: &mut Pod| {
        let mut record = Record::read(&pod.metadata).unwrap();
        record.identity.member_id = "a1".parse().ok();
        record.write(&mut pod.metadata);
    };
    let members = [
        member("db-0", "10.0.0.1", |pod| tls.write(&mut pod.metadata)),
        member("db-1", "10.0.0.2", identify),
    ];
    let mut cluster = cluster(json!({"tls": {"client": {"allowPlaintext": true}}}));
    cluster.status.as_mut().unwrap().members = parse(json!([{"name": "db-0", "id": "a0"}]));
    let pod = agent(&cluster, 1, &members).unwrap();
    let has_tls: Vec<_> = flags(&pod, "--member=").iter().map(|it| it.contains("tlsName")).collect();
    assert_eq!((has_tls, flags(&pod, "--member-id=")), (vec![true, false], vec!["a0", "a1"]));
}

#[test]
fn an_agent_is_never_taken_for_a_member_and_a_plain_clusters_gets_no_secret() {
    let labels = json!({"team": "a", "app.kubernetes.io/name": "etcd"});
    let cluster = cluster(json!({"additionalMetadata": {"labels": labels}}));
    let pod = agent(&cluster, 1, &[member("db-0", "10.0.0.1", |_| {})]).unwrap();
    let labels = &pod["metadata"]["labels"];
    assert_eq!(
        [&labels["team"], &labels["app.kubernetes.io/name"], &labels["quorate.io/cluster"]],
        ["a", "quorate-snapshot", "db"]
    );
    assert_eq!(pod["spec"]["readinessGates"], json!([{"conditionType": "quorate.io/never"}]));
    assert!(!pod["spec"]["volumes"].to_string().contains("secret"));
}

#[test]
fn the_longest_name_still_gives_valid_pod_and_file_names() {
    let mut snapshot = snapshot();
    snapshot.metadata.name = Some(format!("{}.{}", "a".repeat(47), "b".repeat(205)));
    assert_eq!(names::prune_pod(&snapshot), format!("{}-0123abcd-prune", "a".repeat(47)));
    assert!(format!(".{}.partial", names::file(&snapshot, 4)).len() <= 255);
}
