//! Clusters with no operator: a hand-written StatefulSet, and a release laid out like Bitnami's chart.

use std::fs;

use anyhow::Result;
use serde_json::{Value, json};
use xtask::lab::BUSYBOX;

use super::Source;

pub(super) fn object(api_version: &str, kind: &str, name: &str, mut fields: Value) -> Value {
    (fields["apiVersion"], fields["kind"], fields["metadata"]["name"]) =
        (api_version.into(), kind.into(), name.into());
    fields
}

pub(super) fn service(name: &str, selector: &Value, is_headless: bool, [client, peer]: [&str; 2]) -> Value {
    let ports = json!([{"name": client, "port": 2379, "targetPort": client}, {"name": peer, "port": 2380, "targetPort": peer}]);
    let mut spec = json!({"selector": selector, "ports": ports});
    if is_headless {
        (spec["clusterIP"], spec["publishNotReadyAddresses"]) = ("None".into(), true.into());
    }
    object("v1", "Service", name, json!({"spec": spec}))
}

pub(super) fn ports([client, peer]: [&str; 2]) -> Value {
    json!([{"name": client, "containerPort": 2379}, {"name": peer, "containerPort": 2380}])
}

pub(super) fn budget(selector: &Value) -> Value {
    object(
        "policy/v1",
        "PodDisruptionBudget",
        "db",
        json!({"spec": {"minAvailable": 1, "selector": {"matchLabels": selector}}}),
    )
}

pub(super) fn claim_spec() -> Value {
    json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}})
}

pub(super) fn stateful_set(
    replicas: usize,
    headless: &str,
    labels: &Value,
    claim: &str,
    pod: Value,
) -> Value {
    let spec = json!({
        "replicas": replicas,
        "serviceName": headless,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": claim}, "spec": claim_spec()}],
    });
    object("apps/v1", "StatefulSet", "db", json!({"spec": spec}))
}

pub(super) fn pod_name(variable: &str) -> Value {
    json!({"name": variable, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
}

pub(super) fn initial_cluster(replicas: usize, url: impl Fn(&str) -> String) -> String {
    (0..replicas)
        .map(|ordinal| format!("db-{ordinal}"))
        .map(|pod| format!("{pod}={}", url(&pod)))
        .collect::<Vec<_>>()
        .join(",")
}

/// A Pod whose container starts etcd from a script. The official image has no shell, so an init container copies
/// one in.
fn scripted(mut container: Value, script: &str, mut volumes: Vec<Value>) -> Value {
    let tools = json!({"name": "tools", "mountPath": "/tools"});
    container["command"] = json!(["/tools/sh", "-c", script]);
    container["volumeMounts"].as_array_mut().into_iter().for_each(|mounts| mounts.push(tools.clone()));
    volumes.push(json!({"name": "tools", "emptyDir": {}}));
    let init = json!({"name": "shell", "image": BUSYBOX, "command": ["sh", "-c", "cp /bin/busybox /tools/sh && ln -f /tools/sh /tools/rm"], "volumeMounts": [tools]});
    json!({"initContainers": [init], "containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 2})
}

/// Imitates Bitnami's entrypoint with disaster recovery on. It looks for its peers by ordinal, never counts itself,
/// and deletes its data if fewer than half of the initial members answer. The real one then restores an old
/// snapshot; this one starts empty.
fn disaster_recovery_script(replicas: usize, domain: &str) -> String {
    let peers = (0..replicas).map(|ordinal| format!("db-{ordinal}")).collect::<Vec<_>>().join(" ");
    let needed = replicas.div_ceil(2);
    format!(
        r#"if [ -d "$ETCD_DATA_DIR/member" ]; then
  active=0
  for peer in {peers}; do
    [ $peer != "$MY_POD_NAME" ] &&
      etcdctl --user "root:$ETCD_ROOT_PASSWORD" --endpoints $peer.{domain}:2379 endpoint health &&
      active=$((active + 1))
  done
  [ $active -ge {needed} ] || /tools/rm -rf "$ETCD_DATA_DIR"
fi
exec etcd"#
    )
}

impl Source {
    /// A StatefulSet with unusual names throughout, and a flag whose value only the running process shows.
    pub async fn hand_written(replicas: usize) -> Result<Self> {
        let source = Self::new(Some("kv")).await?;
        let (labels, names) =
            (json!({"app.kubernetes.io/name": "kv", "team": "a"}), ["etcd-client", "etcd-server"]);
        let script = format!(
            "exec etcd --name $HOSTNAME --data-dir /mnt/store/member-data --election-timeout $((25 * 100)) \\\n\
             --listen-client-urls http://0.0.0.0:2379 --advertise-client-urls http://$HOSTNAME.peers:2379 \\\n\
             --listen-peer-urls http://0.0.0.0:2380 --initial-advertise-peer-urls http://$HOSTNAME.peers:2380 \\\n\
             --initial-cluster {}",
            initial_cluster(replicas, |pod| format!("http://{pod}.peers:2380"))
        );
        let mounts = json!([{"name": "store", "mountPath": "/mnt/store"}]);
        let container =
            json!({"name": "main", "image": source.image, "ports": ports(names), "volumeMounts": mounts});
        source.create([
            service("peers", &labels, true, names),
            service("kv", &labels, false, names),
            budget(&labels),
            stateful_set(replicas, "peers", &labels, "store", scripted(container, &script, Vec::new())),
        ])?;
        source.start(replicas, None).await
    }

    /// The Helm release `old`: settings in variables, user 1001, root's password in a Secret, and JWT tokens.
    pub async fn bitnami(replicas: usize) -> Result<Self> {
        Self::release(replicas, false).await
    }

    /// The same, with `disasterRecovery.enabled`.
    pub async fn bitnami_with_disaster_recovery(replicas: usize) -> Result<Self> {
        Self::release(replicas, true).await
    }

    async fn release(replicas: usize, has_recovery: bool) -> Result<Self> {
        const PASSWORD: &str = "the-root-password";
        let source = Self::new(Some("db")).await?;
        let labels = json!({"app.kubernetes.io/name": "etcd", "app.kubernetes.io/instance": "old", "app.kubernetes.io/component": "etcd"});
        let domain = format!("db-headless.{}.svc.{}", source.ns.name, source.ns.lab.config().domain);
        let host = |pod: &str| format!("{pod}.{domain}");
        let variables = [
            ("ETCD_NAME", "$(MY_POD_NAME)".into()),
            ("ETCD_ON_K8S", "yes".into()),
            ("ETCD_DISASTER_RECOVERY", if has_recovery { "yes" } else { "no" }.into()),
            ("ETCD_DATA_DIR", "/bitnami/etcd/data".into()),
            ("ETCD_BCRYPT_COST", "4".into()),
            ("ETCD_ELECTION_TIMEOUT", "2500".into()),
            (
                "ETCD_AUTH_TOKEN",
                "jwt,priv-key=/opt/bitnami/etcd/certs/token/jwt-token.pem,sign-method=RS256,ttl=60m".into(),
            ),
            ("ETCD_ADVERTISE_CLIENT_URLS", format!("http://{}:2379", host("$(MY_POD_NAME)"))),
            ("ETCD_LISTEN_CLIENT_URLS", "http://0.0.0.0:2379".into()),
            ("ETCD_INITIAL_ADVERTISE_PEER_URLS", format!("http://{}:2380", host("$(MY_POD_NAME)"))),
            ("ETCD_LISTEN_PEER_URLS", "http://0.0.0.0:2380".into()),
            ("ETCD_INITIAL_CLUSTER_STATE", "new".into()),
            ("ETCD_INITIAL_CLUSTER", initial_cluster(replicas, |pod| format!("http://{}:2380", host(pod)))),
        ];
        let password = json!({"name": "ETCD_ROOT_PASSWORD", "valueFrom": {"secretKeyRef": {"name": "db", "key": "etcd-root-password"}}});
        let env = [pod_name("MY_POD_NAME"), password]
            .into_iter()
            .chain(variables.map(|(name, value)| json!({"name": name, "value": value})));
        let container = json!({
            "name": "etcd",
            "image": source.image,
            "env": env.collect::<Vec<_>>(),
            "ports": ports(["client", "peer"]),
            "securityContext": {"runAsUser": 1001, "runAsGroup": 1001},
            "volumeMounts": [{"name": "data", "mountPath": "/bitnami/etcd"}, {"name": "token", "mountPath": "/opt/bitnami/etcd/certs/token/"}],
        });
        let mut pod = scripted(
            container,
            &if has_recovery { disaster_recovery_script(replicas, &domain) } else { "exec etcd".into() },
            vec![json!({"name": "token", "secret": {"secretName": "db-jwt-token"}})],
        );
        pod["securityContext"] = json!({"fsGroup": 1001});
        let key = include_str!("../../../crates/tls/tests/fixtures/pkcs1.key");
        let objects = [
            object("v1", "Secret", "db", json!({"stringData": {"etcd-root-password": PASSWORD}})),
            object("v1", "Secret", "db-jwt-token", json!({"stringData": {"jwt-token.pem": key}})),
            service("db-headless", &labels, true, ["client", "peer"]),
            service("db", &labels, false, ["client", "peer"]),
            budget(&labels),
            stateful_set(replicas, "db-headless", &labels, "data", pod),
        ];
        let chart = source.ns.lab.dir().join("migrate").join(format!("{}-chart", source.ns.name));
        fs::create_dir_all(chart.join("templates"))?;
        fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: etcd, version: 12.0.0}")?;
        fs::write(
            chart.join("templates/all.yaml"),
            objects.map(|object| format!("{object:#}")).join("\n---\n"),
        )?;
        source.helm(&format!("install old {}", chart.display()))?;
        fs::remove_dir_all(chart)?;
        source.start(replicas, Some(PASSWORD)).await
    }
}
