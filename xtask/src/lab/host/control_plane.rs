//! The control plane's daemons.

use std::{fs, process::Command};

use anyhow::{Context, Result};

use super::supervisor::Supervisor;
use crate::{
    lab::{Lab, UNCACHED_PREFIX, config::Host},
    shell::{Run, retry},
};

/// Not etcd's usual port, so that an `etcdctl` given no endpoint cannot reach the cluster's own store.
const STORE: &str = "http://127.0.0.1:12379";
const STORE_PEER: &str = "http://127.0.0.1:12380";
const CACHING_DNS_PORT: u16 = 1053;
/// Parallel tests would be throttled at the default rates.
const CONTROLLER_FLAGS: [&str; 4] =
    ["--kube-api-qps=500", "--kube-api-burst=1000", "--leader-elect=false", "--secure-port=0"];

pub(super) fn run(lab: &Lab) -> Result<()> {
    lab.share_volumes().context("cannot share the volumes")?;
    let mut host = Supervisor::new(lab, Host::CONTROL_PLANE);
    host.start("etcd", store())?;
    host.start("kube-apiserver", api_server(lab)?)?;

    let kubectl = || {
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(lab.kubeconfig("admin")).arg("--cache-dir=/run/kubectl");
        command
    };
    retry("the API server", 180, || kubectl().args(["get", "--raw=/readyz", "--request-timeout=5s"]).read())?;
    kubectl().args(["create", "--validate=false", "--filename=-"]).feed(include_str!("cluster.yaml"))?;

    host.start("kube-controller-manager", controller_manager(lab))?;
    let mut scheduler = Command::new("kube-scheduler");
    scheduler.arg("--kubeconfig").arg(lab.kubeconfig("scheduler")).args(CONTROLLER_FLAGS);
    host.start("kube-scheduler", scheduler)?;
    host.start("coredns", dns(lab)?)?;
    for name in ["provisioner", "network-policy"] {
        let mut daemon = Command::new(lab.xtask());
        daemon.args(["lab-daemon", name]).arg(&lab.dir);
        host.start(name, daemon)?;
    }

    // kube-proxy backs off for ever longer while its Node is missing.
    let mut proxy = Some(lab.kube_proxy(Host::CONTROL_PLANE));
    host.run(|host| match proxy.take_if(|_| lab.booted(Host(1)).exists()) {
        Some(proxy) => host.start("kube-proxy", proxy),
        None => Ok(()),
    })
}

fn store() -> Command {
    let mut command = Command::new("etcd");
    command.args(["--data-dir=store", "--unsafe-no-fsync", "--log-level=warn"]);
    // Creating thousands of clusters writes more than the default between two compactions.
    command.arg("--quota-backend-bytes=8589934592");
    command.args([
        "--listen-client-urls",
        STORE,
        "--advertise-client-urls",
        STORE,
        "--listen-peer-urls",
        STORE_PEER,
    ]);
    command
}

fn api_server(lab: &Lab) -> Result<Command> {
    fs::write(lab.disk(Host::CONTROL_PLANE).join("audit.yaml"), include_str!("audit.yaml"))?;
    let family = lab.config.ip_family;
    let mut command = Command::new("kube-apiserver");
    command.args([
        &format!("--etcd-servers={STORE}"),
        &format!("--advertise-address={}", family.host(Host::CONTROL_PLANE)),
        &format!("--bind-address={}", family.host(Host::CONTROL_PLANE)),
        &format!("--service-cluster-ip-range={}", family.services()),
        &format!("--service-account-issuer=https://kubernetes.default.svc.{}", lab.config.domain),
        "--authorization-mode=Node,RBAC",
        "--enable-admission-plugins=NodeRestriction,OwnerReferencesPermissionEnforcement",
        "--allow-privileged",
        // It adds a cost to every request, and no lab has enough load to need it.
        "--enable-priority-and-fairness=false",
        "--kubelet-preferred-address-types=InternalIP",
        "--audit-policy-file=audit.yaml",
        // Tests remember offsets into the log, so it must not be rotated.
        "--audit-log-maxsize=100000",
    ]);
    command.arg("--audit-log-path").arg(lab.audit_log());
    for (flag, file) in [
        ("--client-ca-file", "ca.crt"),
        ("--tls-cert-file", "apiserver.crt"),
        ("--tls-private-key-file", "apiserver.key"),
        ("--kubelet-certificate-authority", "ca.crt"),
        ("--kubelet-client-certificate", "kubelet-client.crt"),
        ("--kubelet-client-key", "kubelet-client.key"),
        ("--service-account-key-file", "tokens.pub"),
        ("--service-account-signing-key-file", "tokens.key"),
    ] {
        command.arg(flag).arg(lab.pki(file));
    }
    Ok(command)
}

fn controller_manager(lab: &Lab) -> Command {
    let mut command = Command::new("kube-controller-manager");
    command.arg("--kubeconfig").arg(lab.kubeconfig("controller-manager")).args(CONTROLLER_FLAGS);
    command.arg("--root-ca-file").arg(lab.pki("ca.crt"));
    command.arg("--service-account-private-key-file").arg(lab.pki("tokens.key"));
    // kube-proxy and CoreDNS read EndpointSlices, so the older kind would only cost writes.
    command.arg("--controllers=*,-endpoints-controller,-endpointslice-mirroring-controller");
    command.args(["--use-service-account-credentials", "--flex-volume-plugin-dir=/run/flex"]);
    command
}

fn dns(lab: &Lab) -> Result<Command> {
    let (domain, kubeconfig) = (&lab.config.domain, lab.kubeconfig("coredns"));
    let kubeconfig = kubeconfig.display();
    // The second server caches like a kubeadm cluster, including NXDOMAIN answers, and the controllers must cope
    // with that. A cache can exempt only whole zones, so the first answers for the exempt namespaces itself.
    // Names outside the cluster are refused at once.
    let corefile = format!(
        r#"{domain} in-addr.arpa ip6.arpa {{
    errors
    rewrite stop {{
        name regex ^(.*\.{UNCACHED_PREFIX}[^.]*\.svc)\.{domain}\.$ {{1}}.uncached.invalid.
        answer name ^(.*)\.uncached\.invalid\.$ {{1}}.{domain}.
    }}
    kubernetes uncached.invalid {{
        kubeconfig "{kubeconfig}" lab
    }}
    forward . 127.0.0.1:{CACHING_DNS_PORT}
}}
.:{CACHING_DNS_PORT} {{
    bind 127.0.0.1
    errors
    kubernetes {domain} in-addr.arpa ip6.arpa {{
        kubeconfig "{kubeconfig}" lab
        pods insecure
        ttl 30
    }}
    cache 30
}}
"#
    );
    fs::write(lab.disk(Host::CONTROL_PLANE).join("Corefile"), corefile)?;
    Ok(Command::new("coredns"))
}
