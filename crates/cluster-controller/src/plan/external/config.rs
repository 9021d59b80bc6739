//! A member's etcd configuration file, and the certificates that it names.

use std::net::Ipv4Addr;

use k8s_openapi::jiff::SignedDuration;
use quorate_core::PodTemplate;
use quorate_core::external::{self, HostFile};
use quorate_core::names::{self, CLIENT_PORT, METRICS_PORT};
use serde_json::{Map, Value, json};

use crate::plan::facts::Facts;

/// Settings that are lists in a file, and comma-separated as flags.
const LISTS: [&str; 2] = ["cipher-suites", "log-outputs"];

/// The whole file except how the member joins, because that changes without a restart.
pub struct Config {
    pub settings: Map<String, Value>,
    pub certificates: Vec<HostFile>,
    /// It differs whenever etcd must restart, so a member's command line shows what it runs.
    pub file_name: String,
}

impl Config {
    pub fn new(facts: &Facts, template: &PodTemplate, address: Ipv4Addr) -> Self {
        let (root, hosts) = (external::directory(facts.namespace, facts.name), &facts.security.hosts);
        let mut certificates = Vec::new();
        let mut transport = |side: &str, secret: &str, checks_callers: bool| {
            let [cert, key, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|key| {
                let path = format!("pki-{}/{side}/{key}", hosts.stamp);
                certificates.push(HostFile::new(path.clone(), Some(secret), key));
                format!("{root}/{path}")
            });
            let mut files = json!({"cert-file": cert, "key-file": key});
            if checks_callers {
                (files["trusted-ca-file"], files["client-cert-auth"]) = (ca.into(), true.into());
            }
            files
        };
        let peer = transport("peer", &hosts.peer_secret, true);
        let server = template.tls.server_secret.as_ref();
        let client = server.map(|secret| transport("server", secret, template.tls.client_ca.is_some()));
        let token = template.tls.token_key.as_ref().and_then(|hash| {
            let path = format!("pki-{}/jwt-{hash}.key", hosts.stamp);
            let options = template.auth_token(&format!("{root}/{path}"))?;
            certificates.push(HostFile::new(path, Some(&names::token_secret(facts.name)), names::TOKEN_KEY));
            Some(("auth-token", options.into()))
        });
        let schemes = template.tls.client_schemes();
        let urls: Vec<_> =
            schemes.iter().map(|scheme| format!("{scheme}://{address}:{CLIENT_PORT}")).collect();
        let client_url = urls.join(",");
        let peer_url = external::peer_url(address);

        // Before 3.5 the gateway is on by default with flags, and off with a file.
        let mut settings: Map<_, _> =
            ["--logger=zap", "--enable-grpc-gateway"].into_iter().map(setting).collect();
        settings.extend(template.args.iter().map(|flag| setting(flag)));
        let ours = [
            ("name", external::member(facts.name, address).into()),
            ("data-dir", format!("{root}/{}", external::DATA).into()),
            ("listen-client-urls", client_url.clone().into()),
            ("advertise-client-urls", client_url.into()),
            ("listen-peer-urls", peer_url.clone().into()),
            ("initial-advertise-peer-urls", peer_url.into()),
            ("listen-metrics-urls", format!("http://{address}:{METRICS_PORT}").into()),
            ("initial-cluster-token", facts.identity().cluster_token.into()),
            ("peer-transport-security", peer),
        ];
        let client = client.map(|client| ("client-transport-security", client));
        settings.extend(ours.into_iter().chain(client).chain(token).map(|(key, value)| (key.into(), value)));
        settings.sort_keys();
        let separator = if schemes.len() > 1 { external::WITH_PLAINTEXT } else { "-" };
        let hash = quorate_pki::short_hash(json!(settings).to_string());
        let file_name = format!("etcd-{hash}{separator}{}.yaml", hosts.stamp);
        Self { settings, certificates, file_name }
    }
}

/// With a configuration file etcd ignores every flag, so each becomes a setting of the type that etcd expects.
fn setting(flag: &str) -> (String, Value) {
    let flag = flag.trim_start_matches('-');
    let (name, text) = flag.split_once('=').unwrap_or((flag, "true"));
    let nanoseconds = || i64::try_from(text.parse::<SignedDuration>().ok()?.as_nanos()).ok().map(Value::from);
    let integer = text.parse::<i64>().ok().map(Value::from);
    let float = || serde_json::Number::from_f64(text.parse().ok()?).map(Value::from);
    let value = match name {
        "auto-compaction-retention" | "tls-min-version" | "tls-max-version" => text.into(),
        _ if LISTS.contains(&name) => text.split(',').collect(),
        // Go also takes 1 and 0, which cannot be told from numbers here.
        _ if ["true", "True", "TRUE", "t", "T"].contains(&text) => true.into(),
        _ if ["false", "False", "FALSE", "f", "F"].contains(&text) => false.into(),
        _ => integer.or_else(float).or_else(nanoseconds).unwrap_or(text.into()),
    };
    (name.into(), value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn flags_become_settings_of_the_right_type() {
        for (flag, expected) in [
            ("--pre-vote", json!(true)),
            ("--pre-vote=false", json!(false)),
            ("--enable-pprof=t", json!(true)),
            ("--enable-pprof=True", json!(true)),
            ("--enable-pprof=F", json!(false)),
            ("--enable-pprof=FALSE", json!(false)),
            ("--max-learners=1", json!(1)),
            ("--heartbeat-interval=200", json!(200)),
            ("--watch-progress-notify-interval=1m5s", json!(65_000_000_000_i64)),
            ("--backend-batch-interval=50ms", json!(50_000_000)),
            ("--auto-compaction-retention=1h", json!("1h")),
            ("--auto-compaction-retention=1000", json!("1000")),
            ("--cipher-suites=A,B", json!(["A", "B"])),
            ("--feature-gates=A=true", json!("A=true")),
            ("--log-level=inf", json!("inf")),
            ("--cors=a: b\nname: c", json!("a: b\nname: c")),
        ] {
            assert_eq!(setting(flag).1, expected, "{flag}");
        }
    }
}
