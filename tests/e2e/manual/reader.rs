//! Follows the docs as a reader would, with a namespace with the README's cluster, and a shell in a checkout.

use std::{fs, os::unix::fs::symlink, path::PathBuf, process::Command};

use tokio::task::block_in_place;
use xtask::workspace::{root, target_dir};

use super::block::{Block, Check};
use crate::prelude::*;

pub struct Reader {
    demo: Cluster,
    /// Dry runs go here, so that they are validated as new objects.
    empty: Namespace,
    dir: PathBuf,
    built: PathBuf,
}

impl Reader {
    /// Leaves things as `cargo xtask up` does, except that the cluster has one member.
    pub async fn new() -> Result<Self> {
        let (demo, empty) = (Cluster::within(Namespace::new().await?, "demo"), Namespace::new().await?);
        let dir = demo.ns.lab.dir().join(format!("manual-{}", demo.ns.name));
        let reader = Self { demo, empty, dir, built: target_dir()?.join("debug") };
        let (ns, dir) = (&reader.demo.ns, &reader.dir);
        ns.apply(&merged("deploy/examples/etcd.yaml", "spec: {replicas: 1}")?)?;

        fs::create_dir_all(dir.join("target/demo"))?;
        for folder in ["crates", "deploy", "docs"] {
            symlink(root().join(folder), dir.join(folder))?;
        }
        fs::copy(ns.lab.kubeconfig("admin"), dir.join("kubeconfig"))?;
        reader
            .command("kubectl")
            .args(["config", "set-context", "--current", "--namespace", &ns.name])
            .read()?;

        reader.demo.ready().await?;
        for (file, pem) in ns.secret("demo-client-tls").await? {
            fs::write(dir.join("target/demo").join(file), pem)?;
        }
        let mut put = reader.command("etcdctl");
        put.arg(format!("--endpoints=https://demo-client.{}.svc:2379", ns.name));
        put.args(["--cacert=target/demo/ca.crt", "--cert=target/demo/tls.crt", "--key=target/demo/tls.key"]);
        put.args(["put", "greeting", "hello"]);
        eventually("a write", async || block_in_place(|| put.read())).await?;
        Ok(reader)
    }

    pub async fn settle(&self) -> Result<()> {
        self.demo.ready().await.map(drop)
    }

    pub fn follow(&self, block: &Block) -> Result<()> {
        match block.check()? {
            Check::Validate => self.validate(&block.text),
            Check::File(_) if block.language == "yaml" && block.text.contains("apiVersion:") => {
                self.validate(&block.text)
            }
            Check::Onto(base) => self.validate(&merged(&base, &block.text)?.to_string()),
            Check::Apply => {
                self.demo.ns.kubectl_with("apply --validate=strict --filename=-", &block.text).map(drop)
            }
            Check::Values => {
                let mut helm = self.command("helm");
                helm.args(["template", "--kube-version=1.34.0", "deploy/helm/quorate", "--values=-"]);
                block_in_place(|| helm.feed(&block.text)).map(drop)
            }
            Check::Shell(script) => script.run(|text| {
                let mut bash = self.command("bash");
                bash.env("BUILT", &self.built).env("NAMESPACE", &self.demo.ns.name).args(["-c", text]);
                Ok(block_in_place(|| bash.output())?)
            }),
            Check::File(_) | Check::Skip => Ok(()),
        }
    }

    pub fn validate(&self, objects: &str) -> Result<()> {
        self.empty.kubectl_with("create --dry-run=server --validate=strict --filename=-", objects).map(drop)
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.demo.ns.lab.command(program);
        command.current_dir(&self.dir).env("KUBECONFIG", self.dir.join("kubeconfig"));
        command
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        _ = fs::remove_dir_all(&self.dir);
    }
}

/// The object in a file, with part of one merged onto it.
fn merged(file: &str, fragment: &str) -> Result<Value> {
    let mut object = serde_saphyr::from_str(&fs::read_to_string(root().join(file))?)?;
    json_patch::merge(&mut object, &serde_saphyr::from_str(fragment)?);
    Ok(object)
}
