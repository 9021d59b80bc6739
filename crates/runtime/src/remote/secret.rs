//! What a remote cluster's Secret says. No error quotes the kubeconfig, which holds credentials.

use anyhow::{Context, Result, anyhow, bail, ensure};
use axum::http::Uri;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::api::core::v1::Secret;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig};
use quorate_core::secrets::field;
use secrecy::ExposeSecret;

use crate::{args, kubeconfig::set_proxy};

pub const LABEL: &str = "quorate.io/remote-cluster";
pub const SELECTOR: &str = "quorate.io/remote-cluster,quorate.io/remote-cluster notin (false,False,FALSE)";
pub const KUBECONFIG_KEY: &str = "kubeconfig";
pub const NAMESPACE_KEY: &str = "namespace";
pub const RELEASE_KEY: &str = "release";
pub const POD_NETWORK_KEY: &str = "podNetwork";
pub const DEFAULT_NAMESPACE: &str = "quorate-system";
const DEFAULT_RELEASE: &str = "quorate";

#[derive(Debug)]
pub struct Remote {
    pub config: Config,
    /// The namespace and name of the chart's release in the remote cluster.
    pub namespace: String,
    pub release: String,
    /// Its Pods' addresses can be reached from here.
    pub is_routed: bool,
}

impl Remote {
    pub fn read(secret: &Secret) -> Result<Self> {
        let text = |key| {
            let text = field(secret, key).map(str::from_utf8).transpose();
            let text = text.ok().with_context(|| format!("{key} is not UTF-8 text"))?;
            anyhow::Ok(text.map(|it| it.trim_start_matches('\u{feff}')).filter(|it| !it.trim().is_empty()))
        };
        let name = |key, default| {
            let invalid = |_| anyhow!("{key} must be 1 to 63 lowercase letters, digits and hyphens");
            args::namespace(text(key)?.unwrap_or(default)).map_err(invalid)
        };
        let is_routed = match text(POD_NETWORK_KEY)?.map(str::trim) {
            None | Some("port-forward") => false,
            Some("routed") => true,
            Some(_) => bail!("{POD_NETWORK_KEY} must be port-forward or routed"),
        };
        let kubeconfig =
            text(KUBECONFIG_KEY)?.with_context(|| format!("its key {KUBECONFIG_KEY} is missing or empty"))?;
        Ok(Self {
            config: config(kubeconfig)?,
            namespace: name(NAMESPACE_KEY, DEFAULT_NAMESPACE)?,
            release: name(RELEASE_KEY, DEFAULT_RELEASE)?,
            is_routed,
        })
    }
}

/// Only fields that are known to be safe are copied, so kube never gets to run a command or read a file.
fn config(text: &str) -> Result<Config> {
    let file =
        Kubeconfig::from_yaml(text).ok().context("the kubeconfig is not valid YAML, or not a kubeconfig")?;
    let (cluster, user) = current(&file)?;
    refuse_unsafe(cluster, user)?;
    let server: Option<Uri> = cluster.server.as_ref().and_then(|url| url.trim().parse().ok());
    let server = server.filter(|url| url.scheme_str() == Some("https"));
    let mut config = Config::new(server.context("the kubeconfig's server must be an https URL")?);
    config.root_cert = Some(authorities(cluster)?);
    config.tls_server_name = cluster.tls_server_name.clone().filter(|name| !name.is_empty());
    let proxy = cluster.proxy_url.clone().filter(|url| !url.is_empty());
    set_proxy(&mut config, proxy).ok().context("the proxy's URL is not valid")?;
    // A write that the client repeats by itself could land long after it was decided on.
    config.default_retry = false;

    let token = user.token.as_ref().map(|token| token.expose_secret().trim()).filter(|it| !it.is_empty());
    // kube panics on a token that cannot go in a header.
    let is_printable = token.is_none_or(|token| token.bytes().all(|byte| byte.is_ascii_graphic()));
    ensure!(
        is_printable,
        "the kubeconfig's token has a space, a line break or a character that is not ASCII"
    );
    let has_certificate = user.client_certificate_data.is_some() && user.client_key_data.is_some();
    ensure!(
        token.is_some() || has_certificate,
        "the kubeconfig's user needs a token, or client-certificate-data and client-key-data"
    );
    config.auth_info.token = token.map(Into::into);
    config.auth_info.client_certificate_data.clone_from(&user.client_certificate_data);
    config.auth_info.client_key_data.clone_from(&user.client_key_data);
    Ok(config)
}

fn current(file: &Kubeconfig) -> Result<(&Cluster, &AuthInfo)> {
    let context = match (file.current_context.as_deref().unwrap_or_default(), &file.contexts[..]) {
        ("", [only]) => Some(only),
        (name, all) => all.iter().find(|it| it.name == name),
    };
    let context = context.and_then(|it| it.context.as_ref());
    let context = context.context("the kubeconfig's current-context must name one of its contexts")?;
    let cluster =
        file.clusters.iter().find(|it| it.name == context.cluster).and_then(|it| it.cluster.as_ref());
    let user = file.auth_infos.iter().find(|it| Some(&it.name) == context.user.as_ref());
    let user = user.and_then(|it| it.auth_info.as_ref());
    cluster.zip(user).context("the kubeconfig lacks the cluster or the user that its context names")
}

fn refuse_unsafe(cluster: &Cluster, user: &AuthInfo) -> Result<()> {
    let is_set = |text: &Option<String>| text.as_ref().is_some_and(|text| !text.is_empty());
    let (runs, reads) = ("would run a command", "would read a local file");
    let fields = [
        ("exec", user.exec.is_some(), runs),
        ("auth-provider", user.auth_provider.is_some(), "may run a command or read a local file"),
        ("tokenFile", is_set(&user.token_file), reads),
        ("client-certificate", is_set(&user.client_certificate), reads),
        ("client-key", is_set(&user.client_key), reads),
        ("certificate-authority", is_set(&cluster.certificate_authority), reads),
        (
            "insecure-skip-tls-verify",
            cluster.insecure_skip_tls_verify == Some(true),
            "would send credentials to an unverified server",
        ),
        ("as", is_set(&user.impersonate), "conflicts with each controller's own account"),
    ];
    match fields.into_iter().find(|(_, is_set, _)| *is_set) {
        Some((field, _, why)) => bail!("the kubeconfig is refused, because its `{field}` {why}"),
        None => Ok(()),
    }
}

/// The images have no CAs of their own.
fn authorities(cluster: &Cluster) -> Result<Vec<Vec<u8>>> {
    let encoded = cluster.certificate_authority_data.iter().flat_map(|data| data.split_whitespace());
    let blocks =
        BASE64_STANDARD.decode(encoded.collect::<String>()).ok().and_then(|pem| pem::parse_many(pem).ok());
    let certificates = blocks.into_iter().flatten().filter(|block| block.tag() == "CERTIFICATE");
    let certificates: Vec<_> = certificates.map(pem::Pem::into_contents).collect();
    ensure!(
        !certificates.is_empty(),
        "the kubeconfig needs the API server's CA in certificate-authority-data"
    );
    Ok(certificates)
}

#[cfg(test)]
mod tests {
    use k8s_openapi::ByteString;

    use super::*;

    const TOKEN: &str = "s3cret-t0ken";

    fn kubeconfig(cluster: &str, user: &str) -> String {
        let ca = BASE64_STANDARD.encode("-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n");
        format!(
            "clusters:\n- name: edge\n  cluster:\n    server: https://192.0.2.1:6443\n    \
             certificate-authority-data: {ca}\n    {cluster}\nusers:\n- name: me\n  user:\n    token: {TOKEN}\n    \
             {user}\ncontexts:\n- name: edge\n  context: {{cluster: edge, user: me}}\ncurrent-context: edge\n"
        )
    }

    fn read(keys: &[(&str, &str)]) -> Result<Remote> {
        let data = keys.iter().map(|(key, text)| ((*key).into(), ByteString(text.as_bytes().into())));
        Remote::read(&Secret { data: Some(data.collect()), ..Secret::default() })
    }

    #[track_caller]
    fn assert_refused(keys: &[(&str, &str)], words: &str) {
        let error = format!("{:#}", read(keys).unwrap_err());
        assert!(error.contains(words) && !error.contains(TOKEN), "{error}");
    }

    #[test]
    fn a_kubeconfig_is_enough_however_it_was_saved() {
        let clean = kubeconfig("", "");
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let block = kubeconfig("tls-server-name: ''", "").replace("token: ", "token: |\n      ");
        for text in [&clean, &windows, &block, &clean.replace("current-context: edge", "")] {
            let remote = read(&[("kubeconfig", text)]).unwrap();
            assert_eq!(
                (&*remote.namespace, &*remote.release, remote.is_routed),
                ("quorate-system", "quorate", false)
            );
            assert_eq!(remote.config.root_cert, Some(vec![vec![0; 3]]));
            assert_eq!(remote.config.auth_info.token.unwrap().expose_secret(), TOKEN);
            assert!(remote.config.tls_server_name.is_none() && !remote.config.default_retry);
        }
        let keys = [
            ("kubeconfig", &*clean),
            ("namespace", "data\n"),
            ("release", "db "),
            ("podNetwork", "routed\r\n"),
        ];
        let remote = read(&keys).unwrap();
        assert_eq!((&*remote.namespace, &*remote.release, remote.is_routed), ("data", "db", true));
    }

    #[test]
    fn a_kubeconfig_that_would_run_a_command_or_read_a_file_is_refused() {
        for (cluster, user) in [
            ("", "exec: {command: 'true'}"),
            ("", "auth-provider: {name: gcp, config: {cmd-path: 'true'}}"),
            ("", "tokenFile: token"),
            ("", "client-certificate: tls.crt"),
            ("", "client-key: tls.key"),
            ("", "as: admin"),
            ("certificate-authority: ca.crt", ""),
            ("insecure-skip-tls-verify: true", ""),
        ] {
            let line = [cluster, user].concat();
            let field = format!("its `{}`", line.split(':').next().unwrap());
            assert_refused(&[("kubeconfig", &kubeconfig(cluster, user))], &field);
        }
    }

    #[test]
    fn each_mistake_is_named_without_quoting_the_credentials() {
        let good = &*kubeconfig("", "");
        assert_refused(&[("value", good)], "key kubeconfig is missing");
        assert_refused(&[("kubeconfig", good), ("podNetwork", "true")], "port-forward or routed");
        assert_refused(&[("kubeconfig", good), ("namespace", "a/../b")], "namespace must be");
        for (from, to, words) in [
            ("token: ", "token: [", "not valid YAML"),
            ("token: ", "note: ", "needs a token"),
            (TOKEN, "''", "needs a token"),
            ("token: ", "token: |\n      wrapped\n      ", "a line break"),
            ("https://", "http://", "https URL"),
            ("authority-data: ", "authority-data: x", "needs the API server's CA"),
            ("current-context: edge", "current-context: other", "current-context"),
            ("user: me", "user: you", "lacks the cluster or the user"),
        ] {
            assert_refused(&[("kubeconfig", &good.replace(from, to))], words);
        }
    }
}
