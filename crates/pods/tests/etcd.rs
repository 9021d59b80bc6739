//! What users may merge over etcd's Pods, and how those Pods fit their namespace.
#![cfg(test)]

use k8s_openapi::api::core::v1::Pod;
use quorate_core::{EtcdClusterSpec, EtcdMember, EtcdMemberSpec, Fields, Layout, NamespacePolicy, template};
use quorate_pods::etcd::{AgentJob, agent_pod, member_pod, seed_pod};
use quorate_pods::policy::exceeded_quota;
use serde_json::{Value, from_value, json};

fn member(spec: &Value) -> EtcdMember {
    let mut defaults = template::defaults();
    defaults.pod_edition = template::POD_EDITION;
    let mut member = EtcdMemberSpec::default();
    member.layout = Layout::native("ns", "db", "db-0");
    member.template = template::resolve("db", &from_value(spec.clone()).unwrap(), &defaults, None).unwrap();
    EtcdMember::new("db-0", member)
}

fn render(spec: &Value, policy: &NamespacePolicy) -> Result<Pod, String> {
    member_pod(&member(spec), Default::default(), policy)
}

fn with(pod_template: Value) -> Result<Value, String> {
    render(&json!({"podTemplate": pod_template}), &NamespacePolicy::default()).map(|pod| json!(pod))
}

fn etcd(mut fields: Value) -> Value {
    fields["name"] = json!("etcd");
    json!({"spec": {"containers": [fields]}})
}

fn agent(spec: Value, policy: &NamespacePolicy) -> Value {
    let resources = json!({"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "128Mi"}});
    let container = from_value(json!({"image": "agent", "resources": resources})).unwrap();
    let spec: EtcdClusterSpec = from_value(spec).unwrap();
    json!(agent_pod(AgentJob { container, ..AgentJob::default() }, Some(("db", &spec)), policy).unwrap().spec)
}

fn policy(annotations: Value, limits: Value, quota: Value) -> NamespacePolicy {
    NamespacePolicy {
        metadata: from_value(json!({"annotations": annotations})).unwrap(),
        limit_ranges: from_value(json!([{"spec": {"limits": [limits]}}])).unwrap(),
        quotas: from_value(json!([quota])).unwrap(),
    }
}

#[test]
fn what_would_break_a_promise_is_refused_by_name() {
    let mount = |path| etcd(json!({"volumeMounts": [{"name": "other", "mountPath": path}]}));
    for (pod_template, named) in [
        (json!({"metadata": {"labels": {"quorate.io/voter": "true"}}}), "quorate.io/voter"),
        (
            json!({"metadata": {"annotations": {"quorate.io/initial-cluster-state": "new"}}}),
            "initial-cluster-state",
        ),
        (json!({"metadata": {"annotations": null}}), "quorate.io/revision"),
        (json!({"metadata": {"finalizers": ["a"]}}), "metadata.finalizers"),
        (json!({"spec": {"subdomain": "other"}}), "subdomain"),
        (json!({"spec": {"activeDeadlineSeconds": 3600}}), "activeDeadlineSeconds"),
        (json!({"spec": {"restartPolicy": "Never"}}), "restartPolicy"),
        (json!({"spec": {"hostNetwork": true}}), "hostNetwork"),
        (json!({"spec": {"enableServiceLinks": null}}), "enableServiceLinks"),
        (json!({"spec": {"volumes": [{"name": "data", "emptyDir": {}}]}}), "the volume data"),
        (json!({"spec": {"containers": [{"image": "a"}]}}), "each container has a name"),
        (json!({"spec": {"containers": [{"name": "main"}]}}), "the main container is etcd"),
        (json!({"spec": {"serviceAcountName": "a"}}), "unknown field .spec.serviceAcountName"),
        (etcd(json!({"image": "other"})), "spec.image"),
        (etcd(json!({"args": ["--force-new-cluster"]})), "extraArgs"),
        (etcd(json!({"livenessProbe": {"httpGet": {"path": "/health"}}})), "livenessProbe"),
        (etcd(json!({"resources": {"limits": {"memory": "1Gi"}}})), "spec.resources"),
        (
            etcd(json!({"env": [{"name": "ETCD_FORCE_NEW_CLUSTER", "value": "true"}]})),
            "ETCD_FORCE_NEW_CLUSTER",
        ),
        (etcd(json!({"env": [{"name": "QUORATE_NAMESPACE", "value": "other"}]})), "QUORATE_NAMESPACE"),
        (etcd(json!({"envFrom": [{"configMapRef": {"name": "a"}}]})), "envFrom"),
        (mount("/var/lib/etcd"), "the mount /var/lib/etcd "),
        (mount("/var/lib/etcd/"), "the mount /var/lib/etcd/ "),
        (mount("/var/lib/etcd/etcd/member/wal"), "member/wal"),
    ] {
        let refusal = with(pod_template.clone()).map(drop).unwrap_err();
        assert!(
            refusal.starts_with("spec.podTemplate") && refusal.contains(named),
            "{pod_template}: {refusal}"
        );
    }
}

#[test]
fn what_people_copy_from_a_statefulset_is_accepted() {
    let mut pod_template = etcd(json!({
        "env": [{"name": "GOMEMLIMIT", "value": "1GiB"}, {"name": "ETCDCTL_API", "value": "3"}],
        "envFrom": [{"prefix": "APP_", "configMapRef": {"name": "a"}}],
        "volumeMounts": [{"name": "crl", "mountPath": "/var/lib/etcd-crl"}],
        "securityContext": {"seccompProfile": null},
    }));
    pod_template["metadata"] = json!({"creationTimestamp": null});
    (pod_template["spec"]["restartPolicy"], pod_template["spec"]["hostNetwork"]) =
        (json!("Always"), json!(false));
    let sidecar =
        json!({"name": "proxy", "image": "proxy", "resources": {"limits": {"cpu": 1, "memory": "1Gi"}}});
    pod_template["spec"]["containers"].as_array_mut().unwrap().insert(0, sidecar);
    let containers = &with(pod_template).unwrap()["spec"]["containers"];
    assert_eq!([&containers[0]["name"], &containers[1]["name"]], ["etcd", "proxy"]);
}

#[test]
fn the_user_and_the_group_follow_the_namespace_and_then_the_template() {
    let ids = |spec: Value, annotations| {
        let context = &json!(render(&spec, &policy(annotations, json!({}), json!({}))).unwrap().spec)["securityContext"];
        ["runAsUser", "fsGroup"].map(|id| context[id].as_i64().unwrap())
    };
    let ranges = || json!({"openshift.io/sa.scc.uid-range": "5000/100", "openshift.io/sa.scc.supplemental-groups": "7000-7099,9000/5"});
    let chosen = || json!({"podTemplate": {"spec": {"securityContext": {"runAsUser": 5001}}}});
    assert_eq!([ids(json!({}), json!({})), ids(json!({}), ranges())], [[65532, 65532], [5000, 7000]]);
    assert_eq!([ids(chosen(), json!({})), ids(chosen(), ranges())], [[5001, 5001], [5001, 7000]]);
}

#[test]
fn only_the_resources_that_quorate_chose_are_fitted_to_the_namespace() {
    let limits = json!({"min": {"cpu": "100m"}, "default": {"memory": "100Mi"}});
    let small = &policy(json!({}), limits, json!({"spec": {"hard": {"limits.cpu": "4"}}}));
    let resources = |spec: Value| {
        json!(render(&spec, small).unwrap().spec)["containers"][0]["resources"]["requests"].take()
    };
    assert_eq!(resources(json!({})), json!({"cpu": "100m", "memory": "104857600"}));
    assert_eq!(resources(json!({"resources": {"requests": {"memory": "1Gi"}}}))["memory"], "1Gi");
    assert_eq!(
        agent(json!({}), small)["containers"][0]["resources"],
        json!({"requests": {"cpu": "100m", "memory": "64Mi"}, "limits": {"cpu": "500m", "memory": "128Mi"}})
    );
    assert_eq!(
        agent(json!({}), &NamespacePolicy::default())["containers"][0]["resources"]["limits"],
        json!({"memory": "128Mi"})
    );
}

#[test]
fn a_quota_must_have_room_only_for_what_the_new_pod_adds() {
    let hard = json!({"requests.cpu": "1"});
    let quota = json!({"metadata": {"name": "team"}, "spec": {"hard": hard}, "status": {"hard": hard, "used": {"requests.cpu": "900m"}}});
    let policy = &policy(json!({}), json!({}), quota);
    let pod = |cpu| render(&json!({"resources": {"requests": {"cpu": cpu}}}), policy).unwrap();
    assert_eq!(exceeded_quota(policy, &pod("300m"), &pod("400m")), None);
    let refusal = exceeded_quota(policy, &pod("300m"), &pod("401m")).unwrap();
    assert_eq!(refusal, "the ResourceQuota team allows requests.cpu=1, and 1001m would be needed");
}

#[test]
fn the_agent_can_be_placed_elsewhere_and_runs_despite_a_bad_pod_template() {
    let on = |spec| agent(spec, &NamespacePolicy::default())["nodeSelector"].take();
    let pool = json!({"pool": "db"});
    assert_eq!(on(json!({"nodeSelector": pool, "podTemplate": {"spec": {"typo": 1}}})), pool);
    assert_eq!(
        on(json!({"nodeSelector": pool, "agentPodTemplate": {"spec": {"nodeSelector": {}}}})),
        json!({})
    );
}

#[test]
fn a_restore_runs_where_its_member_will_and_with_its_resources() {
    let sidecar = json!({"spec": {"containers": [{"name": "exporter", "image": "exporter"}]}});
    let mut member = member(&json!({"nodeSelector": {"pool": "db"}, "podTemplate": sidecar}));
    let container = json!({"name": "agent", "resources": {"limits": {"memory": "64Mi"}}, "env": [{"name": "A", "value": "b"}]});
    let fields: Fields =
        from_value(json!({"spec": {"nodeSelector": {"pool": "jobs"}, "containers": [container]}})).unwrap();
    let seed = json!({"snapshot": {"pvc": {"claimName": "backups"}}, "agentPodTemplate": fields.to_text()});
    member.spec.seed = from_value(seed).unwrap();
    let own = member_pod(&member, Default::default(), &NamespacePolicy::default()).unwrap();
    let spec = seed_pod(own.clone(), &member, "agent").unwrap().spec.unwrap();
    let (own, [main]) = (own.spec.unwrap(), &spec.containers[..]) else { panic!("{:?}", spec.containers) };
    assert_eq!((&spec.node_selector, &main.resources), (&own.node_selector, &own.containers[0].resources));
    assert!(main.name == "etcd" && main.env.iter().flatten().any(|it| it.name == "A"));
}

#[test]
fn the_agent_leaves_the_members_nodes_only_if_their_anti_affinity_keeps_it_away() {
    let apart =
        json!({"labelSelector": {"matchLabels": {"quorate.io/cluster": "db"}}, "topologyKey": "host"});
    let affinity = json!({"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [apart]}});
    let (spec, policy) =
        (json!({"nodeSelector": {"pool": "db"}, "affinity": affinity}), &NamespacePolicy::default());
    let follows = |member: Pod| {
        let labels = json!({"quorate.io/cluster": "db", "app.kubernetes.io/name": "quorate-snapshot"});
        let job = AgentJob {
            metadata: from_value(json!({"labels": labels})).unwrap(),
            members: &[member],
            ..Default::default()
        };
        let pod = agent_pod(job, Some(("db", &from_value(spec.clone()).unwrap())), policy).unwrap();
        pod.spec.unwrap().node_selector.is_some()
    };
    assert!(follows(render(&spec, policy).unwrap()));
    assert!(!follows(from_value(json!({"spec": {"affinity": affinity}})).unwrap()));
}

#[test]
fn a_member_signs_tokens_and_advertises_its_service_only_if_its_template_says_so() {
    let render = |spec: Value, is_current: bool, layout: fn(&str, &str, &str) -> Layout| {
        let mut member = member(&spec);
        (member.metadata.namespace, member.spec.cluster_ref.name) = (Some("ns".into()), "db".into());
        member.spec.layout = layout("ns", "db", "db-0");
        let tls = &mut member.spec.template.tls;
        (tls.token_key, tls.advertise_service) = (is_current.then(|| "hash".into()), is_current);
        json!(member_pod(&member, Default::default(), &NamespacePolicy::default()).unwrap().spec).to_string()
    };
    let (by_pod, by_service) = ("client-urls=http://db-0.db.ns.svc:", "client-urls=http://db-0.ns.svc:");
    let old = render(json!({}), false, Layout::native);
    assert!(old.contains(by_pod) && !old.contains("-token=jwt") && !old.contains("db-quorate-token"));
    let current = render(json!({}), true, Layout::native);
    let flag = "--auth-token=jwt,priv-key=/etc/etcd/token/jwt.key,sign-method=HS256,ttl=3600s";
    assert!([by_service, flag, "db-quorate-token"].iter().all(|it| current.contains(it)), "{current}");
    let short = render(json!({"options": {"extraArgs": ["--auth-token-ttl=60"]}}), true, Layout::headless);
    assert!(short.contains("ttl=60s") && short.contains(by_pod));
}
