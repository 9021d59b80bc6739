use super::*;

fn probe(observed: &mut Observed) -> &mut Probe {
    observed.probes.values_mut().next().unwrap().as_mut().unwrap()
}

fn refuses(reason: &str, cases: &[(&str, Change<Fixture>)]) {
    for (words, change) in cases {
        let refusals = Fixture::with(change).plan().refusals;
        let is_reported = refusals.iter().any(|it| {
            it.reason.to_string() == reason && format!("{} {}", it.problem, it.remedy).contains(words)
        });
        assert!(is_reported, "{reason}, {words}: {refusals:#?}");
    }
}

#[test]
fn an_incomplete_or_unhealthy_cluster_is_refused() {
    refuses(
        "Unhealthy",
        &[
            ("Node 1 is down", |fixture| fixture.members[1]["is_alive"] = json!(false)),
            ("decommissioned", |fixture| fixture.members[1]["membership_status"] = json!("draining")),
            ("maintenance disable 1", |fixture| {
                fixture.members[1]["maintenance_status"] = json!({"draining": true})
            }),
            ("leaderless", |fixture| {
                fixture.health = json!({"unhealthy_reasons": ["leaderless_partitions"]})
            }),
            ("Cannot probe rp-1", |fixture| {
                fixture.then = |it| drop(it.probes.insert("rp-1".into(), Err("timed out".into())))
            }),
        ],
    );
    refuses(
        "MembersMismatch",
        &[
            ("the nodes [0,1,7]", |fixture| push(&mut fixture.members, json!({"node_id": 7}))),
            ("another Pod is in other", |fixture| {
                fixture.then = |it| probe(it).cluster_uuid = "other".into()
            }),
            ("advertises 10.0.0.1", |fixture| fixture.members[1]["internal_rpc_address"] = json!("10.0.0.1")),
            ("advertises rp-1", |fixture| {
                fixture.members[1]["internal_rpc_address"] = json!("rp-1.rp.ns.svc.other.")
            }),
        ],
    );
    refuses(
        "MidRollout",
        &[("needs a restart", |fixture| {
            fixture.then = |it| probe(it).config = typed(&json!([{"node_id": 0, "restart": true}]));
        })],
    );
}

#[test]
fn data_that_could_be_lost_is_refused() {
    refuses(
        "NoPersistentVolume",
        &[
            ("datadir-<pod>", |fixture| fixture.set["spec"]["volumeClaimTemplates"] = json!([])),
            ("mounted at", |fixture| {
                fixture.file["redpanda"]["data_directory"] = json!("/var/lib/redpanda/data/inner")
            }),
            ("root of a claim", |fixture| {
                fixture.pod_spec()["containers"][0]["volumeMounts"][2]["subPath"] = json!("inner")
            }),
        ],
    );
    refuses(
        "ClaimsWouldBeDeleted",
        &[
            ("Retain", |fixture| {
                fixture.set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"})
            }),
            ("with the Redpanda rp", |fixture| {
                fixture.then = |it| {
                    let owner = Ref::new("cluster.redpanda.com/v1alpha2", "Redpanda", "rp").as_controller();
                    it.workload.objects.claims[0].metadata.owner_references = Some(vec![owner]);
                };
            }),
        ],
    );
    refuses(
        "PreStopRemovesMember",
        &[("statefulset.podTemplate", |fixture| {
            fixture.pod_spec()["containers"][0]["lifecycle"]["preStop"]["exec"]["command"] =
                json!(["sh", "-c", "rpk decommission"]);
        })],
    );
}

#[test]
fn a_sidecar_that_removes_brokers_or_claims_counts_as_an_operator() {
    for (flag, value) in
        [("--run-decommissioner", "brokerDecommissioner"), ("--run-pvc-unbinder", "pvcUnbinder")]
    {
        let mut fixture =
            Fixture::with(|fixture| fixture.pod_spec()["containers"][1]["args"] = json!([flag]));
        let refusal = fixture.plan().refusals.remove(0);
        assert!(
            refusal.reason.to_string() == "OperatorRunning" && refusal.remedy.contains(value),
            "{refusal:?}"
        );
        fixture.options.skip_controller_check = true;
        fixture.accepted();
    }
}

#[test]
fn certificates_and_credentials_must_work_for_the_controllers_and_new_brokers() {
    refuses(
        "CertificateTooNarrow",
        &[
            ("name *.rp.ns.svc,", |fixture| {
                fixture.secrets["rp-default-cert"] =
                    certificate(&["rp-0.rp.ns.svc", "*.rp.ns.svc.corp.example"])
            }),
            ("name *.rp.ns.svc.corp.example", |fixture| {
                fixture.secrets["rp-default-cert"] = certificate(&["*.rp.ns.svc"])
            }),
        ],
    );
    refuses(
        "NoAccess",
        &[
            ("has no ca.crt", |fixture| fixture.secrets["rp-default-cert"]["ca.crt"] = json!("")),
            ("--client-secret", |fixture| {
                fixture.file["redpanda"]["admin_api_tls"][0]["require_client_auth"] = json!(true)
            }),
            ("absent does not exist", |fixture| fixture.options.credentials_secret = Some("absent".into())),
        ],
    );
}

#[test]
fn what_a_broker_cluster_cannot_describe_is_refused() {
    refuses(
        "Unsupported",
        &[
            ("listeners.admin.port", |fixture| fixture.file["redpanda"]["admin"][0]["port"] = json!(1)),
            ("listeners.rpc.port", |fixture| fixture.file["redpanda"]["rpc_server"]["port"] = json!(1)),
            ("named internal", |fixture| fixture.file["redpanda"]["kafka_api"][0]["name"] = json!("inner")),
            ("not YAML", |fixture| fixture.file = json!("text")),
            ("does not run", |fixture| fixture.pod_spec()["containers"][0]["command"] = json!(["sh"])),
            ("headless Service", |fixture| fixture.set["spec"]["serviceName"] = json!("other")),
            ("40 characters", |fixture| fixture.set["metadata"]["name"] = json!("r".repeat(41))),
            ("numbered from 0", |fixture| {
                fixture.then = |it| it.workload.objects.pods[0].metadata.name = Some("rp-2".into())
            }),
            ("nameOverride", |fixture| {
                fixture.set["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/name"] =
                    json!("kafka")
            }),
            ("second claim, cache", |fixture| {
                push(&mut fixture.set["spec"]["volumeClaimTemplates"], json!({"metadata": {"name": "cache"}}))
            }),
            ("pod-index", |fixture| {
                fixture.services[2]["spec"]["selector"]["apps.kubernetes.io/pod-index"] = json!("1")
            }),
            ("label quorate.io/team", |fixture| {
                fixture.set["spec"]["template"]["metadata"]["labels"]["quorate.io/team"] = json!("a")
            }),
            ("truststore_file of the RPC", |fixture| {
                fixture.file["redpanda"]["rpc_server_tls"] =
                    fixture.file["redpanda"]["admin_api_tls"][1].clone();
            }),
        ],
    );
}

#[test]
fn name_conflicts_are_refused_unless_the_release_owns_the_object() {
    refuses(
        "NotInstalled",
        &[("brokerController.enabled", |fixture| fixture.then = |it| it.has_definitions = false)],
    );
    refuses(
        "NameConflict",
        &[("two budgets cannot be evicted", |fixture| fixture.budget["metadata"]["name"] = json!("other"))],
    );
    for (version, kind, name, is_refused) in [
        ("quorate.io/v1alpha1", "BrokerCluster", "rp", true),
        ("quorate.io/v1alpha1", "Broker", "rp-1", true),
        ("v1", "Service", "rp-client", true),
        ("v1", "Secret", "rp-external-cert-quorate", true),
        ("policy/v1", "PodDisruptionBudget", "rp", false),
    ] {
        let observed =
            Observed { existing: vec![Ref::new(version, kind, name)], ..Fixture::new().observed() };
        assert_eq!(
            !migration(&observed, &Options::default()).refusals.is_empty(),
            is_refused,
            "{kind} {name}"
        );
    }
}

#[test]
fn a_literal_password_never_reaches_the_manifest() {
    for (field, item) in [
        ("env", json!({"name": "SASL_PASSWORD", "value": "hush-hush"})),
        ("env", json!({"name": "RPK_PASS", "value": "hush-hush"})),
        ("env", json!({"name": "RP_BOOTSTRAP_USER", "value": "$(USER):hush-hush"})),
        ("args", json!("--password=hush-hush")),
    ] {
        let mut sidecar = json!({"name": "mine", "image": "mine"});
        sidecar[field] = json!([item]);
        let plan = Fixture::with(|fixture| push(&mut fixture.pod_spec()["containers"], sidecar)).plan();
        assert_eq!(
            plan.refusals.iter().map(|it| it.reason.to_string()).collect::<Vec<_>>(),
            ["LiteralPassword"]
        );
        assert!(!json!([json!(plan.manifests), json!(plan.refusals)]).to_string().contains("hush-hush"));
    }
}
