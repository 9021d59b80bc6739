//! `EtcdUser`, and the tokens that its clients get.

mod access;
mod ownership;
mod revocation;
mod tokens;
mod validation;

use std::sync::Arc;

use quorate_core::user::EtcdUser;
use quorate_etcd::{Client, Password};
use quorate_net::Address;

use crate::prelude::*;

fn locked(replicas: u8) -> Value {
    json!({"replicas": replicas, "auth": {"enabled": true}, "tls": {"client": {"managed": {}}}})
}

fn read_write(prefix: &str) -> Value {
    json!({"permissions": [{"prefix": prefix, "access": "ReadWrite"}]})
}

struct User {
    db: Cluster,
    ns: Arc<Namespace>,
    name: &'static str,
}

impl User {
    fn create(db: &Cluster, name: &'static str, spec: Value) -> Result<Self> {
        Self::create_in(&db.ns, db, name, spec)
    }

    fn create_in(ns: &Arc<Namespace>, db: &Cluster, name: &'static str, spec: Value) -> Result<Self> {
        let user = Self { db: db.clone(), ns: ns.clone(), name };
        user.apply(spec).map(|()| user)
    }

    fn apply(&self, mut spec: Value) -> Result<()> {
        let namespace = Some(&self.db.ns.name).filter(|it| **it != self.ns.name);
        spec["clusterRef"] = json!({"name": self.db.name, "namespace": namespace});
        self.ns.apply(&json!({"apiVersion": "quorate.io/v1alpha1", "kind": "EtcdUser", "metadata": {"name": self.name}, "spec": spec}))
    }

    /// Waits for a `Ready` such as `True/AccessGranted`, and returns its message.
    async fn shows(&self, wanted: &str) -> Result<String> {
        eventually(&format!("{} to be {wanted}", self.name), async || {
            let user = self.ns.api::<EtcdUser>().get(self.name).await?;
            let ready = user.status.and_then(|mut it| it.conditions.pop()).context("it has no status")?;
            let is_current = ready.observed_generation == user.metadata.generation;
            ensure!(is_current && format!("{}/{}", ready.status, ready.reason) == wanted, "{ready:?}");
            Ok(ready.message)
        })
        .await
    }

    async fn ready(&self) -> Result<Credentials> {
        self.shows("True/AccessGranted").await?;
        self.credentials().await
    }

    async fn credentials(&self) -> Result<Credentials> {
        Ok(Credentials { db: self.db.clone(), data: self.ns.secret(&format!("{}-etcd", self.name)).await? })
    }

    fn delete(&self) -> Result<()> {
        self.ns.kubectl(&format!("delete etcduser {} --timeout=180s", self.name)).map(drop)
    }
}

/// A copy of a published Secret.
struct Credentials {
    db: Cluster,
    data: std::collections::BTreeMap<String, String>,
}

impl Credentials {
    /// A client of one member, with the certificate and no token.
    async fn dial(&self, member: &str) -> Result<Client> {
        let pod = self.db.pod(member).await?;
        let [Some(ca), Some(certificate), Some(key)] =
            ["ca.crt", "tls.crt", "tls.key"].map(|it| self.data.get(it).cloned())
        else {
            return Ok(Client::new(
                Address::direct((quorate_tests::address(&pod)?, 2379)),
                std::time::Duration::from_secs(5),
            )?);
        };
        quorate_tests::tls::Files { ca, certificate, key }.dial(&pod)
    }

    async fn token(&self, member: &str) -> Result<quorate_etcd::Token> {
        Ok(self
            .dial(member)
            .await?
            .sign_in_as(&self.data["username"], &Password::new(&self.data["password"]))
            .await?)
    }

    async fn sign_in(&self, member: &str) -> Result<Client> {
        Ok(self.dial(member).await?.with(Some(self.token(member).await?)))
    }

    /// Writes each key of the Secret to a file, as the kubelet would, and returns a command that runs among them.
    fn command(&self, program: &str) -> Result<(tempfile::TempDir, std::process::Command)> {
        let dir = tempfile::tempdir_in(self.db.ns.lab.dir())?;
        self.data.iter().try_for_each(|(key, text)| std::fs::write(dir.path().join(key), text))?;
        let mut command = self.db.ns.lab.command(program);
        command.current_dir(dir.path());
        Ok((dir, command))
    }

    /// Runs etcdctl with nothing but the Secret. Arguments are split at spaces.
    fn etcdctl(&self, args: &str) -> Result<String> {
        let (_files, mut etcdctl) = self.command("etcdctl")?;
        etcdctl.arg(format!("--endpoints={}", self.data["endpoints"]));
        if self.data.contains_key("tls.crt") {
            etcdctl.args(["--cacert=ca.crt", "--cert=tls.crt", "--key=tls.key"]);
        }
        etcdctl.args([
            format!("--user={}", self.data["username"]),
            format!("--password={}", self.data["password"]),
        ]);
        tokio::task::block_in_place(|| etcdctl.args(args.split(' ')).read())
    }
}

/// Root's credentials, in the form of a user's.
async fn root(db: &Cluster) -> Result<Credentials> {
    let mut data = db.ns.secret("db-client-tls").await.unwrap_or_default();
    data.extend(db.ns.secret("db-root").await?);
    data.insert("endpoints".into(), db.ns.api::<EtcdCluster>().get("db").await?.client_urls().join(","));
    Ok(Credentials { db: db.clone(), data })
}

/// Waits until etcd has exactly these users, and these roles, each list separated by spaces.
async fn has_accounts(db: &Cluster, users: &str, roles: &str) -> Result<()> {
    eventually("the users and roles", async || {
        let root = root(db).await?;
        let found =
            [root.etcdctl("user list")?, root.etcdctl("role list")?].map(|list| list.replace('\n', " "));
        ensure!(found == [users, roles], "they are {found:?}");
        Ok(())
    })
    .await
}

/// Requires that etcd answered with a refusal, and did not merely fail to answer.
fn is_refused<T: std::fmt::Debug>(outcome: Result<T, impl std::fmt::Debug>, why: &str) -> Result<()> {
    let text = format!("{outcome:?}");
    ensure!(outcome.is_err() && text.contains(why), "{text}");
    Ok(())
}
