//! TLS, credentials, and a broker that loses its disk.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate_core::broker::names::{CASCADE_FINALIZER, DELETION_POLICY};
use quorate_redpanda::{Access, Error};
use quorate_tests::brokers;
use quorate_tls::{Authority, Request, Usage, Validity};

use super::support::Demo;
use crate::prelude::*;

const PASSWORD: &str = "p@ss $(HOME) \"word\"";

fn secret(ns: &Namespace, name: &str, data: Value) -> Result<()> {
    ns.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data}))
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn a_secured_cluster_admits_only_its_superuser_and_never_silently_starts_empty() -> Result<()> {
        let demo = Demo::new().await?;
        let (ns, named) = (&demo.ns, |name| json!({"name": name}));
        let admin = json!({"secretRef": named("tls"), "clientSecretRef": named("tls")});
        let listener = json!({"secretRef": named("tls"), "requireClientAuth": true});
        let listeners = json!({"admin": admin, "kafka": listener, "rpc": listener});
        demo.apply(json!({"replicas": 1, "tls": listeners, "auth": {"secretRef": named("user")}}))?;
        demo.says("Ready=False/SecretMissing", "tls").await?;

        let validity = Validity::starting(Timestamp::now(), SignedDuration::from_hours(1));
        let ca = Authority::generate("ca", validity)?;
        let (names, usages) = (
            vec![format!("*.demo.{}.svc", ns.name), format!("*.demo.{}.svc.cluster.local", ns.name)],
            vec![Usage::Server, Usage::Client],
        );
        let request = Request { common_name: "demo".into(), names, usages, validity };
        let leaf = Authority::load(ca.certificate.as_bytes(), ca.key.as_bytes())?.issue(&request)?;
        secret(
            ns,
            "tls",
            json!({"ca.crt": ca.certificate, "tls.crt": leaf.certificate, "tls.key": leaf.key}),
        )?;
        secret(ns, "user", json!({"username": "admin", "password": PASSWORD}))?;
        let uuid = demo.ready().await?.cluster_uuid.unwrap();

        let tls = |client| Access::default().with_tls(ca.certificate.as_bytes(), client);
        let mutual = tls(Some((leaf.certificate.as_bytes(), leaf.key.as_bytes())))?;
        let ask = async |access: &Access| anyhow::Ok(ns.admin_with("demo-0", access).await?.brokers().await);
        assert!(matches!(ask(&tls(None)?).await?, Err(Error::Tls(_) | Error::Unreachable(_))));
        assert_eq!(ask(&mutual).await?, Err(Error::Unauthorized));
        assert_eq!(ask(&mutual.clone().with_user(b"admin", PASSWORD.as_bytes())?).await??.len(), 1);
        assert!(
            !ns.kubectl("get brokerclusters,brokers,configmaps,pods,events --output=json")?.contains("p@ss")
        );
        ns.create_topic("demo-0", "orders", 1).await?;
        ns.kubectl("exec demo-0 -- rpk cluster health")?;
        let plain = ns.kubectl(r#"patch brokercluster demo --type=merge --patch={"spec":{"tls":null}}"#);
        assert!(format!("{:#}", plain.unwrap_err()).contains("cannot be turned on or off"));

        // It is no longer its own seed, so it waits to join a cluster instead of forming one.
        ns.wipe_brokers(&["demo-0"]).await?;
        let pod = eventually("the container to run again", async || {
            let pod = ns.api::<Pod>().get("demo-0").await?;
            let container = json!(pod.status)["containerStatuses"][0].clone();
            ensure!(
                container["restartCount"] == 1 && container["state"]["running"].is_object(),
                "{container}"
            );
            Ok(pod)
        })
        .await?;
        demo.stays_alive().await?;
        demo.says("Available=False/QuorumLost", "").await?;
        assert!(matches!(ask(&mutual).await?, Err(Error::Unreachable(_))));

        // It takes a person to make it a seed again.
        demo.annotate("quorate.io/paused", Some("true")).await?;
        demo.says("Progressing=False/Paused", "").await?;
        let own = brokers::Handwritten::new(ns, "demo", 1).host("demo-0");
        ns.kubectl(&format!(
            r#"patch configmap demo-bootstrap --patch={{"data":{{"demo-0.seeds":"{own}:33145"}}}}"#
        ))?;
        ns.lab.kill(&pod)?;
        let status = demo.says("Available=False/ClusterUUIDChanged", &uuid).await?;
        let advice =
            status.conditions.iter().find_map(|it| it.message.split_once("`kubectl ")?.1.split_once('`'));
        ns.kubectl(&advice.unwrap().0.replace('\'', ""))?;
        let accepted = demo.says("Available=True/QuorumHealthy", "").await?.cluster_uuid;
        assert_ne!(accepted.unwrap(), uuid);

        demo.annotate("quorate.io/paused", None).await?;
        demo.annotate(DELETION_POLICY, Some("Cascade")).await?;
        ns.kubectl(r"wait broker/demo-0 --for=jsonpath={.metadata.annotations.quorate\.io/broker-deletion-policy}=Cascade")?;
        ns.kubectl(&format!(
            "wait brokercluster/demo --for=jsonpath={{.metadata.finalizers[0]}}={CASCADE_FINALIZER}"
        ))?;
        ns.kubectl("delete brokercluster demo")?;
        ns.holds::<Claim>(&[]).await
    }
}
