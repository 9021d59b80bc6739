//! Schedules each new etcd Pod, binds its claim, and marks it running and ready.

use std::{collections::HashSet, net::Ipv4Addr};

use anyhow::{Context, Result};
use futures::{StreamExt, future::ready};
use k8s_openapi::{
    api::core::v1::{Node, PersistentVolumeClaim, Pod, Secret},
    jiff::Timestamp,
};
use kube::{
    Api, Client, ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use kube_runtime::{WatchStreamExt, watcher};
use quorate_core::{PodTls, Record, metadata::annotation, names};
use quorate_tls::rustls::ServerConfig;
use serde_json::{Value, json};

use crate::{
    etcd::{Flags, Fleet},
    server,
};

const NODES: u32 = 30;
const AT_ONCE: usize = 8;

fn node(serial: u32) -> String {
    format!("simulated-{}", serial % NODES)
}

pub async fn run(client: Client, network: Ipv4Addr, fleet: &Fleet) -> Result<()> {
    for serial in 0..NODES {
        let labels = json!({"topology.kubernetes.io/zone": format!("zone{}", serial % 3)});
        let object =
            json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": node(serial), "labels": labels}});
        let params = PatchParams::apply("simulator");
        Api::<Node>::all(client.clone()).patch(&node(serial), &params, &Patch::Apply(object)).await?;
    }
    let pods =
        watcher(Api::<Pod>::all(client.clone()), watcher::Config::default().labels(names::ETCD_SELECTOR));
    let mut seen = HashSet::new();
    let new = pods.default_backoff().applied_objects().filter_map(|pod| {
        ready(pod.ok().filter(|pod| seen.insert(pod.uid())).zip(u32::try_from(seen.len()).ok()))
    });
    new.for_each_concurrent(AT_ONCE, async |(pod, serial)| {
        if let Err(error) =
            start(&client, &pod, serial, Ipv4Addr::from(u32::from(network) + serial), fleet).await
        {
            eprintln!("cannot start {}: {error:#}", pod.name_any());
        }
    })
    .await;
    Ok(())
}

async fn start(client: &Client, pod: &Pod, serial: u32, address: Ipv4Addr, fleet: &Fleet) -> Result<()> {
    let (namespace, name) = (&pod.namespace().unwrap_or_default(), &pod.name_any());
    let image =
        pod.spec.as_ref().and_then(|spec| spec.containers.first()?.image.as_deref()).unwrap_or_default();
    let running = pod.status.as_ref().and_then(|status| status.pod_ip.as_ref()?.parse().ok());
    let flags = Flags {
        namespace,
        name,
        initial_cluster: annotation(&pod.metadata, names::INITIAL_CLUSTER).context("it names no cluster")?,
        version: image.rsplit_once(":v").context("its image names no version")?.1,
        tls: tls(client, pod).await?,
    };
    fleet.start(running.unwrap_or(address.into()), flags);
    if running.is_some() {
        return Ok(());
    }

    let (params, claims) =
        (PatchParams::default(), Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace));
    let claim = Record::read(&pod.metadata).context("it has no record")?.layout.claim_name;
    let annotations =
        json!({"pv.kubernetes.io/bind-completed": "yes", "volume.kubernetes.io/selected-node": node(serial)});
    let volume = format!("pvc-{}", pod.uid().unwrap_or_default());
    let bound = json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": volume}});
    let spec = json!(claims.patch(&claim, &params, &Patch::Merge(bound)).await?.spec);
    let status = json!({"phase": "Bound", "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"]});
    claims.patch_status(&claim, &params, &Patch::Merge(json!({"status": status}))).await?;

    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": {"name": name}, "target": {"name": node(serial)}});
    pods.create_subresource::<_, Value>("binding", name, &PostParams::default(), &binding).await?;
    pods.patch_status(name, &params, &Patch::Merge(json!({"status": pod_status(pod, image, address)})))
        .await?;
    Ok(())
}

async fn tls(client: &Client, pod: &Pod) -> Result<ServerConfig> {
    let PodTls { server_secret, client_ca, .. } = PodTls::read(&pod.metadata);
    let secrets = Api::<Secret>::namespaced(client.clone(), &pod.namespace().unwrap_or_default());
    let data = secrets.get(&server_secret.context("only members with TLS are simulated")?).await?.data;
    let field = |key| Some(data.as_ref()?.get(key)?.0.as_slice());
    let (certificate, key) =
        field("tls.crt").zip(field("tls.key")).context("its Secret has no certificate")?;
    server::tls(certificate, key, client_ca.as_deref())
}

/// As much as a kubelet writes, since the controllers cache it.
fn pod_status(pod: &Pod, image: &str, address: Ipv4Addr) -> Value {
    let (now, id) =
        (Timestamp::now().strftime("%FT%TZ").to_string(), pod.uid().unwrap_or_default().replace('-', ""));
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|type_| json!({"type": type_, "status": "True", "lastTransitionTime": now, "observedGeneration": 1}));
    let container = json!(pod.spec)["containers"][0].take();
    json!({
        "phase": "Running",
        "conditions": conditions,
        "startTime": now,
        "hostIP": "192.0.2.1",
        "hostIPs": [{"ip": "192.0.2.1"}],
        "podIP": address,
        "podIPs": [{"ip": address}],
        "containerStatuses": [{
            "name": names::ETCD_CONTAINER,
            "image": image,
            "imageID": format!("sha256:{:064}", 0),
            "containerID": format!("containerd://{id}{}", id.chars().rev().collect::<String>()),
            "ready": true,
            "started": true,
            "restartCount": 0,
            "state": {"running": {"startedAt": now}},
            "resources": container["resources"],
            "volumeMounts": container["volumeMounts"],
        }],
    })
}
