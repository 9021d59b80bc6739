//! The API server alone refuses bad addresses and bad changes.

use kube::api::{ApiResource, DynamicObject, Patch, PatchParams, PostParams};

use crate::prelude::*;

const FIELD: &str = "externallyManagedMemberAddresses";

fn listing(addresses: &[&str]) -> Value {
    json!({"replicas": addresses.len(), FIELD: addresses})
}

fn with(mut spec: Value, key: &str, value: Value) -> Value {
    spec[key] = value;
    spec
}

/// It is refused with this message and no other, or accepted if there is none.
fn expect(what: &Value, answer: kube::Result<DynamicObject>, why: &str) {
    match answer {
        Ok(stored) => {
            assert!(why.is_empty(), "{what} was accepted");
            serde_json::from_value::<EtcdCluster>(json!(stored)).unwrap();
        }
        Err(kube::Error::Api(status)) => {
            let causes = status.details.as_ref().map_or(0, |details| details.causes.len());
            assert!(
                !why.is_empty() && status.message.contains(why) && causes == 1,
                "{what}: {}",
                status.message
            );
        }
        Err(other) => panic!("{other}"),
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
#[ignore = "needs the lab"]
async fn each_rule_refuses_with_its_own_message_and_accepts_the_rest() -> Result<()> {
    let db = Cluster::within(Namespace::new().await?, "db");
    let kind = ApiResource::erase::<EtcdCluster>(&());
    let api = kube::Api::<DynamicObject>::namespaced_with(db.ns.client.clone(), &db.ns.name, &kind);
    let one = || listing(&["10.200.0.201"]);
    let args = |arg: &str| with(one(), "options", json!({"extraArgs": [arg]}));
    let restore = json!({"restore": {"source": {"pvc": {"claimName": "a", "subPath": "b.db"}}}});
    let nine: Vec<_> = (1..=9).map(|last| format!("192.0.2.{last}")).collect();
    let (not_ipv4, not_a_host) = ("must be an IPv4 address", "must not have a loopback");
    for (spec, why) in [
        (one(), ""),
        (json!({"replicas": 9, FIELD: nine}), ""),
        (json!({FIELD: ["10.0.0.1", "172.16.0.10", "192.168.0.255"]}), ""),
        (listing(&["node1"]), not_ipv4),
        (listing(&[""]), not_ipv4),
        (listing(&["10.0.0.256"]), not_ipv4),
        (listing(&["10.0.0.01"]), not_ipv4),
        (listing(&["10.0.0.1:2379"]), not_ipv4),
        (listing(&["10.0.0.0/24"]), not_ipv4),
        (listing(&["fd00::1"]), not_ipv4),
        (listing(&["::ffff:10.0.0.1"]), not_ipv4),
        (listing(&["127.0.0.1"]), not_a_host),
        (listing(&["0.0.0.0"]), not_a_host),
        (listing(&["169.254.0.1"]), not_a_host),
        (listing(&["224.0.0.1"]), not_a_host),
        (listing(&["255.255.255.255"]), not_a_host),
        (listing(&["10.0.0.1", "10.0.0.2", "10.0.0.1"]), "an address twice"),
        (json!({FIELD: ["10.0.0.1"]}), "as many addresses as spec.replicas"),
        (json!({FIELD: []}), "as many addresses as spec.replicas"),
        (json!({"replicas": 1, FIELD: ["10.0.0.1", "10.0.0.2"]}), "as many addresses as spec.replicas"),
        (listing(&[]), "cannot be 0 with externally managed members"),
        (with(one(), "bootstrap", restore.clone()), "whose hosts Quorate cannot write to"),
        (json!({"bootstrap": restore}), ""),
        (args("--peer-cert-allowed-cn=a"), "would ignore them"),
        (args("--client-crl-file=/a"), "would ignore them"),
        (args("--log-level=debug"), ""),
        (json!({"options": {"extraArgs": ["--peer-cert-allowed-cn=a"]}}), ""),
    ] {
        let object = serde_json::from_value(db.manifest(spec.clone()))?;
        expect(&spec, api.create(&PostParams { dry_run: true, ..Default::default() }, &object).await, why);
    }

    // Nothing is at this address, and the cluster with no replicas starts no Pod.
    db.apply(one())?;
    let managed = Cluster::within(db.ns.clone(), "managed");
    managed.apply(json!({"replicas": 0}))?;
    for is_paused in [false, true] {
        managed.pause(is_paused).await?;
        db.pause(is_paused).await?;
        for (name, spec, why) in [
            ("managed", one(), "only when the cluster is created"),
            ("managed", json!({"replicas": 1}), ""),
            ("db", json!({FIELD: null}), "cannot be removed"),
            ("db", json!({"replicas": 0}), "cannot be 0 with externally managed members"),
            ("db", json!({"replicas": 2}), "change both together"),
            ("db", listing(&["10.200.0.202"]), ""),
            ("db", listing(&["10.200.0.201", "10.200.0.202"]), ""),
        ] {
            let patch = Patch::Merge(json!({"spec": spec}));
            expect(&spec, api.patch(name, &PatchParams::default().dry_run(), &patch).await, why);
        }
    }
    let refusal = db.ns.kubectl("scale etcdcluster db --replicas=0").unwrap_err().to_string();
    assert!(refusal.contains("cannot be 0 with externally managed members"), "{refusal}");
    Ok(())
}
