//! A demanding client: a second kube-apiserver, which reads its etcd CA once and is never restarted.

use std::{fs, net::TcpListener, path::Path, time::Duration};

use k8s_openapi::api::core::v1::ConfigMap;
use kube::{Api, Client, Config, api::PostParams};
use quorate_tests::{
    Process,
    tls::{Ca, Files},
};
use tokio::{sync::watch, time::timeout};

use super::{managed, rotate, rotated};
use crate::prelude::*;

const TOKEN: &str = "only-for-this-test";

/// As the kubelet would for a mounted Secret: all at once.
fn mount(dir: &Path, files: &Files) -> Result<()> {
    fs::write(dir.join("next.pem"), format!("{}{}", files.certificate, files.key))?;
    Ok(fs::rename(dir.join("next.pem"), dir.join("client.pem"))?)
}

fn start(db: &Cluster, dir: &Path, files: &Files) -> Result<(Process, Client)> {
    let port = TcpListener::bind("127.0.0.1:0")?.local_addr()?.port();
    let serving = Ca::new("serving")?.issue(&["127.0.0.1".into()])?;
    fs::create_dir(dir)?;
    mount(dir, files)?;
    fs::write(dir.join("etcd-ca.crt"), &files.ca)?;
    fs::write(dir.join("serving.crt"), &serving.certificate)?;
    fs::write(dir.join("serving.key"), &serving.key)?;
    fs::write(dir.join("tokens.csv"), format!("{TOKEN},test,1,system:masters\n"))?;

    // It opens a hundred connections at once, and on two cores would starve the members that it needs.
    let mut command = db.ns.lab.command("nice");
    command.arg(xtask::tools::conda::kubernetes()?.join("bin/kube-apiserver"));
    command.current_dir(dir).args([
        &format!("--etcd-servers=https://db-client.{}.svc:2379", db.ns.name),
        "--etcd-cafile=etcd-ca.crt",
        "--etcd-certfile=client.pem",
        "--etcd-keyfile=client.pem",
        &format!("--secure-port={port}"),
        "--bind-address=127.0.0.1",
        "--advertise-address=192.0.2.1",
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=serving.crt",
        "--tls-private-key-file=serving.key",
        "--token-auth-file=tokens.csv",
        "--service-account-issuer=test",
        "--service-account-key-file=serving.crt",
        "--service-account-signing-key-file=serving.key",
        "--service-cluster-ip-range=192.0.2.0/24",
    ]);
    let process = Process::start(&mut command, &dir.join("log"))?;

    let mut config = Config::new(format!("https://127.0.0.1:{port}").parse()?);
    config.root_cert = Some(serving.bundle()?.certificates().iter().map(|ca| ca.der.to_vec()).collect());
    config.auth_info.token = Some(TOKEN.to_owned().into());
    Ok((process, config.try_into()?))
}

mod full {
    use super::*;

    #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
    #[ignore = "needs the lab"]
    async fn an_api_server_keeps_serving_through_a_scale_up_a_roll_and_a_ca_rotation() -> Result<()> {
        let resources = json!({"requests": {"cpu": "200m"}});
        let db = Cluster::start(
            json!({"replicas": 2, "resources": resources, "tls": managed(json!({"caOverlap": "1h"}))}),
        )
        .await?;
        let (dir, old) = (db.ns.lab.dir().join(&db.ns.name), db.ns.files("db-client-tls").await?);
        let old_peer = db.ns.files("db-peer-tls").await?;
        let (mut server, client) = start(&db, &dir, &old)?;
        let maps = Api::<ConfigMap>::namespaced(client, "default");

        let (acknowledged, written) = watch::channel(Vec::new());
        let load = tokio::spawn({
            let maps = maps.clone();
            async move {
                for serial in 0_u32.. {
                    let map =
                        serde_json::from_value(json!({"metadata": {"name": format!("n{serial}")}})).unwrap();
                    if let Ok(Ok(map)) =
                        timeout(Duration::from_secs(5), maps.create(&PostParams::default(), &map)).await
                    {
                        acknowledged.send_modify(|names| names.push(map.name_any()));
                    }
                    tokio::time::sleep(Duration::from_millis(250)).await;
                }
            }
        });
        let mut serves = async || {
            let before = written.borrow().len();
            eventually("a write", async || {
                assert!(server.is_running(), "the API server has stopped");
                (written.borrow().len() > before).then_some(()).context("none succeeds")
            })
            .await
        };
        serves().await?;
        let timeline = db.timeline().await?;

        db.edit(json!({"replicas": 3})).await?;
        db.ready().await?;
        serves().await?;
        db.edit(json!({"options": {"snapshotCount": 5000}})).await?;
        db.ready().await?;
        serves().await?;
        assert_eq!(timeline.stopped().len(), 3);

        rotate(&db, "1")?;
        db.says("Secured=True/RotatingCA", "The old one is trusted until").await?;
        db.ready().await?;
        let new = eventually("a client certificate of the new CA", async || {
            let new = db.ns.files("db-client-tls").await?;
            (new.certificate != old.certificate).then_some(new).context("it is the old one")
        })
        .await?;
        serves().await?;
        // A client that has reloaded nothing is still served.
        eventually("the old certificate and CA", async || {
            Ok(old.dial(&db.pod("db-0").await?)?.read().await?)
        })
        .await?;
        mount(&dir, &new)?;
        db.edit(json!({"tls": managed(json!({"caOverlap": "0s"}))})).await?;
        rotated(&db, "db-client-tls", &old).await?;
        rotated(&db, "db-peer-tls", &old_peer).await?;
        serves().await?;
        assert!(old.dial(&db.pod("db-0").await?)?.read().await.is_err());

        load.abort();
        let stored =
            eventually("a list", async || Ok(maps.list_metadata(&Default::default()).await?)).await?;
        let stored: Vec<_> = stored.iter().map(ResourceExt::name_any).collect();
        assert!(written.borrow().iter().all(|name| stored.contains(name)));
        assert_eq!(timeline.overlaps(), NONE);
        assert!(!timeline.showed("Available=False") && !timeline.showed("Secured=False"));
        Ok(())
    }
}
