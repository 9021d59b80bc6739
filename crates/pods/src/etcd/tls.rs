//! The certificates and keys in a member's Pod.

use k8s_openapi::api::core::v1::{
    DownwardAPIVolumeFile, DownwardAPIVolumeSource, ObjectFieldSelector, SecretVolumeSource, Volume,
};
use quorate_core::{EtcdMemberSpec, names};

const PEER: &str = "/etc/etcd/peer";
const SERVER: &str = "/etc/etcd/server";
const TRUST: &str = "/etc/etcd/trust";
const CLIENT_CA: &str = "client-ca.crt";
const PEER_CA: &str = "peer-ca.crt";

pub fn args(spec: &EtcdMemberSpec) -> Vec<String> {
    let (tls, mut args) = (&spec.template.tls, peer_args(spec));
    if tls.server_secret.is_some() {
        args.extend([format!("--cert-file={SERVER}/tls.crt"), format!("--key-file={SERVER}/tls.key")]);
    }
    if tls.client_ca.is_some() {
        args.extend([format!("--trusted-ca-file={TRUST}/{CLIENT_CA}"), "--client-cert-auth".into()]);
    }
    let token = spec.template.auth_token(&format!("{}/{}", names::AUTH_TOKEN_DIR, names::TOKEN_KEY));
    args.extend(token.map(|options| format!("--auth-token={options}")));
    args
}

fn peer_args(spec: &EtcdMemberSpec) -> Vec<String> {
    let (template, layout) = (&spec.template, &spec.layout);
    if layout.peer_tls_secret.is_none() {
        return Vec::from_iter((layout.peer_scheme() == "https").then(|| "--peer-auto-tls".into()));
    }
    let ca = match template.tls.peer_ca {
        Some(_) => format!("{TRUST}/{PEER_CA}"),
        None => format!("{PEER}/ca.crt"),
    };
    let mut args = vec![
        format!("--peer-cert-file={PEER}/tls.crt"),
        format!("--peer-key-file={PEER}/tls.key"),
        format!("--peer-trusted-ca-file={ca}"),
        "--peer-client-cert-auth".into(),
    ];
    if layout.peer_service.is_some() {
        // A peer's source address is never its Service's. The check adds nothing under a CA of one cluster.
        let prefix = if template.version.minor < 6 { "experimental-" } else { "" };
        args.push(format!("--{prefix}peer-skip-client-san-verification"));
    } else if template.tls.peer_ca.is_some()
        && !template.args.iter().any(|arg| arg.starts_with("--peer-cert-allowed-"))
    {
        // The CA may sign for other clusters too, but only this one's wildcard covers this name.
        args.push(format!("--peer-cert-allowed-hostname={}", layout.peer_host()));
    }
    args
}

/// Each volume's name and mount path, and the volume if the member has it.
pub fn volumes(spec: &EtcdMemberSpec) -> [(&'static str, &'static str, Option<Volume>); 4] {
    let tls = &spec.template.tls;
    let secret = |name: &Option<String>| {
        let secret_name = Some(name.clone()?);
        let source = SecretVolumeSource { secret_name, default_mode: Some(0o440), ..Default::default() };
        Some(Volume { secret: Some(source), ..Default::default() })
    };
    let file = |(path, annotation): (&str, &str)| {
        let field_path = format!("metadata.annotations['{annotation}']");
        let field_ref = Some(ObjectFieldSelector { field_path, api_version: None });
        DownwardAPIVolumeFile { path: path.into(), field_ref, ..Default::default() }
    };
    let items = Some([(CLIENT_CA, names::CLIENT_CA), (PEER_CA, names::PEER_CA)].map(file).into());
    let downward_api = Some(DownwardAPIVolumeSource { items, default_mode: None });
    let has_cas = tls.client_ca.is_some() || tls.peer_ca.is_some();
    let trust = has_cas.then(|| Volume { downward_api, ..Default::default() });
    let managed_key = tls.token_key.as_ref().map(|_| names::token_secret(&spec.cluster_ref.name));
    [
        ("peer-tls", PEER, secret(&spec.layout.peer_tls_secret)),
        ("server-tls", SERVER, secret(&tls.server_secret)),
        ("trust", TRUST, trust),
        ("token", names::AUTH_TOKEN_DIR, secret(&spec.template.auth_token_secret.clone().or(managed_key))),
    ]
}
