use super::*;

fn layout(fixture: &Fixture) -> Value {
    fixture.created("EtcdMember")[1]["spec"]["layout"].clone()
}

fn dropped(fixture: &Fixture) -> Vec<String> {
    fixture
        .accepted()
        .dropped
        .into_iter()
        .map(|it| it.setting)
        .filter(|it| !it.starts_with("Probes"))
        .collect()
}

#[test]
fn etcds_own_defaults_are_written_out_because_quorates_differ() {
    let expected = json!({
        "replicas": 3,
        "version": "3.5.21",
        "image": "quay.io/coreos/etcd",
        "storage": {"size": "8Gi"},
        "options": {"quotaBackendBytes": 2_147_483_648_i64, "autoCompactionMode": "periodic", "autoCompactionRetention": "0"},
        "additionalMetadata": {"labels": {"app": "db"}},
        "services": {"headless": "hl", "client": "db"},
        "tls": {"client": {"plaintext": {}}, "peer": {"unverified": "Plain"}},
    });
    let manifests = Fixture::new().accepted().manifests;
    assert_eq!(
        (&manifests[0]["spec"], &manifests[0]["metadata"]),
        (&expected, &json!({"name": "db", "namespace": "ns"}))
    );
    assert_eq!(dropped(&Fixture::new()), [""; 0]);
}

#[test]
fn settings_carry_over_however_they_were_given() {
    let file =
        "data-dir: /data/db\nquota-backend-bytes: 1000\nauto-compaction-retention: 5m\nmax-txn-ops: 9\n";
    let script = "echo --not-this\nexec /bin/etcd --data-dir \"/data/db\" \\\n --quota-backend-bytes ${QUOTA} \\\n \
                  --auto-compaction-retention=5m --max-txn-ops 9";
    let line = [
        "etcd",
        "-data-dir",
        "/data/db",
        "--quota-backend-bytes=1000",
        "--auto-compaction-retention=5m",
        "--max-txn-ops=9",
    ];
    for fixture in [
        Fixture::new()
            .variable("N", "9")
            .flags("--quota-backend-bytes 1000 --auto-compaction-retention=5m --max-txn-ops=$(N)"),
        (Fixture::new().mount("ConfigMap", "vars", &[("QUOTA_BACKEND_BYTES", "1000"), ("MAX_TXN_OPS", "1")]))
            .append("envFrom", json!({"prefix": "ETCD_", "configMapRef": {"name": "vars"}}))
            .variable("ETCD_AUTO_COMPACTION_RETENTION", "5m")
            .variable("ETCD_MAX_TXN_OPS", "9")
            .variable("ETCD_SERVICE_HOST", "no flag"),
        Fixture::new()
            .mount("ConfigMap", "conf", &[("etcd.yaml", file)])
            .flags("--config-file=/conf/etcd.yaml --cors=ignored"),
        Fixture::new()
            .variable("QUOTA", "1000")
            .set_field("command", json!(["/bin/sh", "-ec"]))
            .set_field("args", json!([script])),
        Fixture::new()
            .flags("--max-txn-ops=1")
            .each_probe(|it| it.command_line = Some(line.map(Into::into).into())),
    ] {
        let expected = json!({
            "quotaBackendBytes": 1000, "autoCompactionMode": "periodic", "autoCompactionRetention": "5m", "extraArgs": ["--max-txn-ops=9"],
        });
        assert_eq!(fixture.spec()["options"], expected, "{:#}", fixture.pods[0]);
    }
}

#[test]
fn a_script_is_read_with_the_shells_quoting_and_comments() {
    let script = "exec etcd '--data-dir=/data/db' --max-txn-ops=\"9\" # --pre-vote\n# etcd --cors=x";
    let fixture =
        Fixture::new().set_field("command", json!(["sh", "-c", script])).set_field("args", Value::Null);
    assert_eq!(fixture.spec()["options"]["extraArgs"], json!(["--max-txn-ops=9"]));
}

#[test]
fn a_quote_that_spans_lines_hides_no_flag() {
    let script = "exec su etcd-user -c 'etcd --data-dir=/data/db --max-txn-ops=9\n'";
    let fixture =
        Fixture::new().set_field("command", json!(["sh", "-c", script])).set_field("args", Value::Null);
    assert_eq!(fixture.spec()["options"]["extraArgs"], json!(["--max-txn-ops=9"]));
}

#[test]
fn each_member_keeps_its_directory_and_its_user() {
    let plain = layout(&Fixture::new());
    assert_eq!(
        [&plain["dataPath"], &plain["runAsUser"], &plain["claimName"]],
        [&json!("db"), &json!(0), &json!("data-db-1")]
    );
    assert_eq!(layout(&Fixture::new().set_field("args", json!(["--data-dir=/data/"])))["dataPath"], "");
    let unnamed =
        Fixture::new().set_field("args", json!(["--name=x"])).set_field("workingDir", "/data".into());
    assert_eq!(layout(&unnamed)["dataPath"], "x.etcd");
    let below = (Fixture::new()
        .append("env", json!({"name": "POD", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})))
    .set_field("volumeMounts", json!([{"name": "data", "mountPath": "/data/db", "subPathExpr": "$(POD)"}]));
    assert_eq!(layout(&below)["dataPath"], "db-1");

    let bitnami = Fixture::new().set_field("image", "docker.io/bitnami/etcd:3.5.21-debian-12-r5".into());
    assert_eq!(
        (&layout(&bitnami)["runAsUser"], &bitnami.spec()["image"]),
        (&json!(1001), &json!("docker.io/bitnami/etcd:3.5.21-debian-12-r5"))
    );
    assert_eq!(
        layout(&bitnami.each_pod(|pod| pod["spec"]["securityContext"] = json!({"runAsUser": 7})))["runAsUser"],
        7
    );
}

#[test]
fn scheduling_carries_over_and_follows_the_name_label() {
    let term = |name| json!({"topologyKey": "zone", "namespaceSelector": {}, "labelSelector": {"matchLabels": {"app.kubernetes.io/name": name}}});
    let affinity =
        |name| json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term(name)]}});
    let fixture =
        Fixture::new().set_field("resources", json!({"limits": {"memory": "1Gi"}})).each_pod(|pod| {
            pod["metadata"]["labels"]["app.kubernetes.io/name"] = "kv".into();
            pod["spec"]["affinity"] = affinity("kv");
            pod["spec"]["tolerations"] =
                json!([{"key": "db"}, {"key": "node.kubernetes.io/not-ready", "tolerationSeconds": 300}]);
        });
    let spec = fixture
        .with(|fixture| fixture.claims[2]["spec"]["resources"]["requests"]["storage"] = "4096Mi".into())
        .spec();
    assert_eq!((&spec["affinity"], &spec["tolerations"]), (&affinity("etcd"), &json!([{"key": "db"}])));
    assert_eq!(
        (&spec["resources"], &spec["storage"]),
        (&json!({"limits": {"memory": "1Gi"}}), &json!({"size": "4096Mi"}))
    );
}

#[test]
fn what_does_not_carry_over_is_named_and_no_secret_is_shown() {
    let fixture = (Fixture::new()
        .flags("--client-crl-file=/crl --enable-v2=true --listen-metrics-urls=http://0.0.0.0:9090"))
    .variable("GOMAXPROCS", "2")
    .mount("Secret", "hidden", &[("hosts", "hush-hush")])
    .append(
        "env",
        json!({"name": "ETCD_CORS", "valueFrom": {"secretKeyRef": {"name": "hidden", "key": "hosts"}}}),
    )
    .each_pod(|pod| {
        push(&mut pod["spec"]["containers"], json!({"name": "exporter"}));
        pod["spec"]["hostAliases"] = json!([{"ip": "10.0.0.1"}]);
    })
    .with(|fixture| fixture.stored[0]["metadata"]["annotations"] = json!({"last-applied": "hush-hush"}))
    .with(|fixture| push(&mut fixture.pods[2]["spec"]["containers"][0]["args"], "--pre-vote".into()));
    let expected = [
        "--client-crl-file",
        "--cors",
        "--enable-v2",
        "--listen-metrics-urls",
        "The container exporter",
        "The variable GOMAXPROCS",
        "hostAliases",
        "The flags and resources of Pod db-2",
    ];
    assert_eq!(dropped(&fixture), expected);
    let everything = json!(fixture.accepted()).to_string();
    assert!(!everything.contains("hush-hush") && !everything.contains("aHVzaC1odXNo"), "{everything}");
}

#[test]
fn authentication_follows_etcds_live_state() {
    let given = (Fixture::new().mount("Secret", "admin", &[("pw", "x"), ("key.pem", "y")]))
        .variable("ETCD_ROOT_PASSWORD_FILE", "/admin/pw")
        .variable("ETCD_AUTH_TOKEN", "jwt,priv-key=/admin/key.pem,sign-method=RS256");
    assert_eq!(given.spec()["auth"], Value::Null, "a password in the Pod does not turn it on");

    let on = given.each_probe(|it| it.has_auth = true);
    let spec = on.spec();
    assert_eq!(
        spec["auth"],
        json!({"enabled": true, "rootCredentialsSecretRef": {"name": "db-adopted-root"}})
    );
    assert_eq!(
        spec["options"]["extraArgs"],
        json!(["--auth-token=jwt,priv-key=/etc/etcd/token/priv-key,sign-method=RS256"])
    );
    assert_eq!(spec["options"]["authTokenSecretRef"]["name"], "db-adopted-token");

    let named = on
        .mount("Secret", "mine", &[("password", "x")])
        .with(|fixture| fixture.options.credentials_secret = Some("mine".into()));
    assert_eq!(named.spec()["auth"]["rootCredentialsSecretRef"]["name"], "mine");
    let of_helm = named.with(|fixture| {
        fixture.stored[1]["metadata"]["annotations"] = json!({"meta.helm.sh/release-name": "old"})
    });
    assert_eq!(
        of_helm.spec()["auth"]["rootCredentialsSecretRef"]["name"],
        "db-adopted-root",
        "it would go with the release"
    );
}

#[test]
fn what_changes_for_new_members_and_for_the_services_is_named() {
    let advertising = |urls: &str| Fixture::new().flags(&format!("--advertise-client-urls={urls}"));
    assert_eq!(dropped(&advertising("http://db-0.hl.ns.svc:2379,http://db:2379,http://db-0:2379")), [""; 0]);
    let fixture = advertising("http://db-0.hl:2379,http://db-0.example.com:2379")
        .set_field("imagePullPolicy", "Never".into())
        .with(|fixture| {
            fixture.set["spec"]["volumeClaimTemplates"] = json!([{
                "metadata": {"name": "data", "labels": {"a": "b"}, "annotations": {"a": "b"}},
                "spec": {"accessModes": ["ReadWriteOncePod"], "selector": {"matchLabels": {"a": "b"}}},
            }]);
            fixture.set["spec"]["template"]["metadata"]["annotations"] =
                json!({"prometheus.io/port": "2379"});
            fixture.services[1]["metadata"]["labels"] = json!({"app": "db-client"});
        });
    let expected = [
        "--advertise-client-urls",
        "imagePullPolicy",
        "The labels of the claim template data",
        "The annotations of the claim template data",
        "The selector of the claim template data",
        "The accessModes of the claim template data",
        "The label app of Service db",
    ];
    assert_eq!(dropped(&fixture), expected);
    assert!(fixture.accepted().notes.iter().any(|note| note.contains("prometheus.io/port")));
}

#[test]
fn no_manifest_is_written_that_lacks_a_size_or_has_too_little_memory() {
    let limited = |memory: &str| Fixture::new().set_field("resources", json!({"limits": {"memory": memory}}));
    limited("63Mi").refused("Unsupported", "under 64Mi");
    limited("64Mi").accepted();
    let sizeless =
        Fixture::new().with(|fixture| fixture.claims.iter_mut().for_each(|claim| claim["spec"] = json!({})));
    assert!(sizeless.plan().refusals.iter().any(|it| it.problem.contains("smaller than 128Mi")));
}
