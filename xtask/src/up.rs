//! `cargo xtask up`: from nothing to an etcd cluster that answers.

use anyhow::{Context, Result, ensure};

use crate::{
    images::Profile,
    lab::{Config, DEFAULT_NAME, EtcdRelease, Lab},
    shell::{Run, progress, retry},
    workspace,
};

const EXAMPLE: &str = "deploy/examples/etcd.yaml";
const ENDPOINTS: &str = "--endpoints=http://demo-client.default.svc:2379";

pub fn run(config: Config) -> Result<()> {
    let lab = Lab::start(config)?;
    lab.load_etcd(EtcdRelease::DEFAULT)?;
    lab.install(Profile::Dev, &[])?;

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
    let etcdctl = |args: &[&str]| lab.command("etcdctl").arg(ENDPOINTS).args(args).read();
    // kube-proxy learns of the Service's endpoints a moment after the cluster is ready.
    retry("the client Service", 60, || etcdctl(&["put", "greeting", "hello"]))?;
    let value = etcdctl(&["get", "greeting", "--print-value-only"])?;
    ensure!(value == "hello", "wrote \"hello\" but read {value:?}");
    println!("greeting = {value}\n");
    lab.command("kubectl").args(["get", "etcdclusters"]).run()?;

    println!(
        "\nTry next:\n  \
         {exec} kubectl get etcdclusters,etcdmembers,pods\n  \
         {exec} etcdctl {ENDPOINTS} member list\n  \
         {exec} kubectl delete pod --selector quorate.io/cluster=demo\n  \
         {exec} bash\n  \
         cargo xtask down{flag}"
    );
    Ok(())
}
