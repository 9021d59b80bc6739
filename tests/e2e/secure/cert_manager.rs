//! cert-manager's own controllers, as the source of every certificate. On this lab the names that it is asked
//! for, and that etcd checks, have another cluster domain.

use quorate_tests::{Process, tls::Ca};

use super::until_shown;
use crate::prelude::*;

mod ipv6 {
    use super::*;

    mod full {
        use super::*;

        #[tokio::test(flavor = "multi_thread", worker_threads = 1)]
        #[ignore = "needs the lab"]
        async fn cert_manager_is_waited_for_and_its_renewals_restart_nothing() -> Result<()> {
            let files = tokio::task::block_in_place(xtask::tools::cert_manager::files)?;
            let ns = Namespace::new().await?;
            tokio::task::block_in_place(|| ns.lab.install(&[]))?;
            let crds = |verb: &str| {
                let mut kubectl = ns.lab.command("kubectl");
                kubectl.args(verb.split(' ')).arg("--filename").arg(files.join("crds"));
                move || tokio::task::block_in_place(|| kubectl.read())
            };
            let (mut uninstall, mut install) = (crds("delete --ignore-not-found"), crds("create"));
            uninstall()?;

            let (db, issuer) = (Cluster::within(ns, "db"), json!({"name": "ca", "kind": "Issuer"}));
            let client =
                json!({"certManager": {"serverIssuerRef": issuer, "operatorClientIssuerRef": issuer}});
            db.apply(
            json!({"replicas": 2, "tls": {"client": client, "peer": {"certManager": {"issuerRef": issuer}}}}),
        )?;
            db.says("Ready=False/CertManagerMissing", "not installed").await?;
            install()?;
            db.says("Ready=False/CertificatePending", "check that it is running").await?;
            assert_eq!(db.ns.names::<Pod>().await?, NONE);

            let ca = Ca::new("shared")?;
            db.ns.put_files("ca", &ca.own())?;
            let spec = json!({"ca": {"secretName": "ca"}});
            let issuer = json!({"apiVersion": "cert-manager.io/v1", "kind": "Issuer", "metadata": {"name": "ca"}, "spec": spec});
            eventually("the kind Issuer", async || db.ns.apply(&issuer)).await?;
            let mut command = db.ns.lab.command(files.join("cert-manager"));
            command.arg(db.ns.lab.kubeconfig("admin")).arg(&db.ns.name);
            let _cert_manager =
                Process::start(&mut command, &db.ns.lab.dir().join(format!("{}.log", db.ns.name)))?;

            db.ready().await?;
            let (processes, pod) = (db.processes().await?, db.pod("db-1").await?);
            ca.issue(&[])?.dial(&pod)?.put(b"a", b"b").await?;
            assert_eq!(db.ns.names::<Service>().await?, ["db", "db-client"]);
            assert!(!json!(pod.spec).to_string().contains("skip-client-san-verification"));

            // The CA may sign for another cluster, even at a peer's own address.
            let dir = db.ns.lab.dir().join(&db.ns.name);
            std::fs::create_dir(&dir)?;
            let here =
                std::net::TcpStream::connect((quorate_tests::address(&pod)?, 2381))?.local_addr()?.ip();
            let members = |name: &str| {
                let names = [format!("*.{name}.{}.svc", db.ns.name), here.to_string()];
                let files = ca.issue(&names)?;
                std::fs::write(
                    dir.join("all.pem"),
                    format!("{}{}{}", files.certificate, files.key, files.ca),
                )?;
                let mut curl = db.ns.lab.command("curl");
                curl.current_dir(&dir).args([
                    "--silent",
                    "--show-error",
                    "--http1.1",
                    "--cacert",
                    "all.pem",
                    "--cert",
                    "all.pem",
                ]);
                curl.arg(format!("https://db-1.db.{}.svc:2380/members", db.ns.name)).read()
            };
            eventually("the peer port", async || members("db")).await?;
            assert!(members("other").is_err());

            for (secret, port) in [("db-server-tls", 2379), ("db-peer-tls", 2380)] {
                let old = db.ns.files(secret).await?;
                db.ns.kubectl(&format!("delete secret {secret}"))?;
                let new = eventually("a renewal", async || db.ns.files(secret).await).await?;
                assert!(new.certificate != old.certificate);
                until_shown(&db, port, &new).await?;
            }
            db.ready().await?;
            assert_eq!(db.processes().await?, processes);
            Ok(())
        }
    }
}
