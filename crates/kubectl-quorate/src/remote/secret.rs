//! Writes a remote cluster's Secret.

use std::collections::BTreeMap;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{ByteString, api::core::v1::Secret};
use kube::api::ObjectMeta;
use quorate_runtime::remote::{KUBECONFIG_KEY, LABEL, NAMESPACE_KEY, POD_NETWORK_KEY, RELEASE_KEY};
use serde_json::json;

/// How a management cluster reaches a remote one. It has none of the user's own credentials.
pub struct Connection {
    pub server: String,
    pub tls_server_name: Option<String>,
    /// In PEM.
    pub authorities: Vec<u8>,
    pub token: String,
    /// The namespace and name of the chart's release there.
    pub namespace: String,
    pub release: String,
    pub pod_network: String,
}

impl Connection {
    pub fn secret(&self, namespace: &str, name: &str) -> Result<Secret> {
        let mut cluster = json!({"server": self.server, "certificate-authority-data": BASE64_STANDARD.encode(&self.authorities)});
        if let Some(name) = &self.tls_server_name {
            cluster["tls-server-name"] = json!(name);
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
            (POD_NETWORK_KEY, &self.pod_network),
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
