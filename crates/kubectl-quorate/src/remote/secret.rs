//! Writes a remote cluster's Secret.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::{api::ObjectMeta, config::Kubeconfig};
use quorate_core::secrets::field;
use quorate_runtime::remote::{KUBECONFIG_KEY, LABEL, NAMESPACE_KEY, POD_NETWORK_KEY, RELEASE_KEY};
use serde_json::json;

/// How the controllers get to a remote cluster.
#[derive(Clone, Debug, Default, PartialEq, clap::Args)]
pub struct Route {
    /// The remote API server's URL, as the management cluster's Pods reach it [default: the context's]
    #[arg(id = "remote_server", long = "remote-server", value_name = "URL")]
    pub server: Option<String>,

    /// A proxy through which they reach it; empty for none [default: as before, or none]
    #[arg(long, value_name = "URL")]
    pub proxy_url: Option<String>,

    /// How the controllers reach the remote cluster's Pods [default: as before, or port-forward]
    #[arg(long, value_parser = ["port-forward", "routed"])]
    pub pod_network: Option<String>,
}

impl Route {
    /// Fills in what no flag gave, from the existing Secret and the context's server.
    pub fn complete(self, existing: Option<&Secret>, context_server: &str) -> Result<Self> {
        let text = |key| str::from_utf8(field(existing?, key)?).ok();
        let kubeconfig = text(KUBECONFIG_KEY).and_then(|text| Kubeconfig::from_yaml(text).ok());
        let cluster = kubeconfig.and_then(|it| it.clusters.into_iter().next()?.cluster).unwrap_or_default();
        let server = match (self.server, cluster.server) {
            (Some(given), _) => given,
            (None, Some(old)) if old.trim_end_matches('/') != context_server => {
                bail!(
                    "the existing Secret has the server {old}, and the context has {context_server}; choose one with --remote-server"
                )
            }
            (None, _) => context_server.into(),
        };
        Ok(Self {
            server: Some(server),
            proxy_url: self.proxy_url.or(cluster.proxy_url),
            pod_network: self.pod_network.or_else(|| Some(text(POD_NETWORK_KEY)?.trim().into())),
        })
    }
}

/// What the Secret holds. It has none of the user's own credentials.
#[derive(Default)]
pub struct Connection {
    pub route: Route,
    pub tls_server_name: Option<String>,
    /// In PEM.
    pub authorities: Vec<u8>,
    pub token: String,
    /// The namespace and name of the chart's release there.
    pub namespace: String,
    pub release: String,
}

impl Connection {
    pub fn secret(&self, namespace: &str, name: &str) -> Result<Secret> {
        let mut cluster = json!({"server": self.route.server, "certificate-authority-data": BASE64_STANDARD.encode(&self.authorities)});
        for (key, text) in [("tls-server-name", &self.tls_server_name), ("proxy-url", &self.route.proxy_url)]
        {
            text.iter().filter(|text| !text.is_empty()).for_each(|text| cluster[key] = json!(text));
        }
        let kubeconfig = serde_saphyr::to_string(&json!({
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": name, "cluster": cluster}],
            "users": [{"name": name, "user": {"token": self.token}}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
            "current-context": name,
        }))?;
        let data = [
            (KUBECONFIG_KEY, &kubeconfig),
            (NAMESPACE_KEY, &self.namespace),
            (RELEASE_KEY, &self.release),
            (POD_NETWORK_KEY, &self.route.pod_network.clone().unwrap_or("port-forward".into())),
        ];
        Ok(Secret {
            metadata: ObjectMeta {
                namespace: Some(namespace.into()),
                name: Some(name.into()),
                labels: Some(BTreeMap::from([(LABEL.into(), "true".into())])),
                ..ObjectMeta::default()
            },
            data: Some(data.map(|(key, text)| (key.into(), ByteString(text.as_bytes().into()))).into()),
            ..Secret::default()
        })
    }
}
