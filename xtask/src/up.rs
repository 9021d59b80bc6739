//! `cargo xtask up`: from nothing to an etcd cluster that answers.

use std::{fs, os::unix::fs::DirBuilderExt};

use anyhow::{Context, Result, ensure};

use crate::{
    images::{self, Profile},
    lab::{Config, DEFAULT_NAME, Lab},
    shell::{Run, progress, retry},
    workspace,
};

const EXAMPLE: &str = "deploy/examples/etcd.yaml";
const ENDPOINTS: &str = "--endpoints=https://demo-client.default.svc:2379";
/// Where the example's client certificate is put, under the workspace.
const CERTIFICATE: &str = "target/demo";
const BROKERS: &str = "--set=brokerController.enabled=true,brokerClusterController.enabled=true";

pub fn run(config: Config, brokers: bool) -> Result<()> {
    let lab = Lab::start(config)?;
    lab.deploy(&images::build(Profile::Dev)?, brokers.then_some(BROKERS).as_slice())?;

    let name = &lab.config().name;
    let flag = if name == DEFAULT_NAME { String::new() } else { format!(" --lab {name}") };
    let exec = format!("cargo xtask exec{flag} --");

    progress(format_args!("Applying {EXAMPLE}"));
    lab.command("kubectl")
        .args(["wait", "--for=condition=Established", "crd/etcdclusters.quorate.io"])
        .read()?;
    lab.command("kubectl").args(["apply", "--filename"]).arg(workspace::root().join(EXAMPLE)).run()?;
    lab.command("kubectl")
        .args(["wait", "--for=condition=Ready", "etcdcluster/demo", "--timeout=180s"])
        .run()
        .with_context(|| {
            format!("the example is not ready; see `{exec} kubectl describe etcdcluster demo`")
        })?;

    progress("Writing and reading a key");
    let tls = save_certificate(&lab)?;
    let etcdctl = |args: &[&str]| {
        lab.command("etcdctl").current_dir(workspace::root()).arg(ENDPOINTS).args(&tls).args(args).read()
    };
    // kube-proxy learns of the Service's endpoints a moment after the cluster is ready.
    retry("the client Service", 60, || etcdctl(&["put", "greeting", "hello"]))?;
    let value = etcdctl(&["get", "greeting", "--print-value-only"])?;
    ensure!(value == "hello", "wrote \"hello\" but read {value:?}");
    println!("greeting = {value}\n");
    lab.command("kubectl").args(["get", "etcdclusters"]).run()?;

    println!(
        "\nTry next:\n  \
         {exec} kubectl get etcdclusters,etcdmembers,pods\n  \
         {exec} etcdctl {ENDPOINTS} \\\n    {} member list\n  \
         {exec} kubectl delete pod demo-0 demo-1\n  \
         {exec} bash\n  \
         cargo xtask down{flag}",
        tls.join(" ")
    );
    Ok(())
}

/// Saves the client certificate, and returns the etcdctl flags that use it.
fn save_certificate(lab: &Lab) -> Result<Vec<String>> {
    let dir = workspace::root().join(CERTIFICATE);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
    let save = |(flag, file): (&str, &str)| {
        let template = format!(r#"--template={{{{index .data "{file}" | base64decode}}}}"#);
        fs::write(
            dir.join(file),
            lab.command("kubectl").args(["get", "secret/demo-client-tls", &template]).read()?,
        )?;
        Ok(format!("--{flag}={CERTIFICATE}/{file}"))
    };
    [("cacert", "ca.crt"), ("cert", "tls.crt"), ("key", "tls.key")].into_iter().map(save).collect()
}
