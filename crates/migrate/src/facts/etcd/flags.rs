//! A member's settings, whether they were given as flags, environment variables or a config file.

use std::collections::BTreeMap;

use itertools::Itertools;
use kube::ResourceExt;
use serde_json::Value;

use super::container::EtcdContainer;
use crate::model::etcd::Location;

/// Flags that Quorate sets itself, or has a field for.
const MANAGED: &str = "name data-dir wal-dir config-file initial-cluster initial-cluster-state initial-cluster-token \
    initial-advertise-peer-urls advertise-client-urls listen-client-urls listen-peer-urls listen-metrics-urls \
    cert-file key-file trusted-ca-file client-cert-auth auto-tls peer-cert-file peer-key-file peer-trusted-ca-file \
    peer-client-cert-auth peer-auto-tls auto-compaction-mode auto-compaction-retention quota-backend-bytes \
    snapshot-count logger";
/// Flags that Quorate does not allow, or that name files which its Pods do not have.
const UNSUPPORTED: &str = "force-new-cluster listen-client-http-urls client-cert-file client-key-file \
    peer-client-cert-file peer-client-key-file client-crl-file peer-crl-file peer-skip-client-san-verification \
    enable-v2 enable-v2v3 log-outputs log-output enable-log-rotation log-rotation-config-json";
/// The other flags that a variable or a config file may set. etcd ignores an unknown variable or key,
/// but exits on an unknown flag.
const OTHERS: &str = "auth-token auth-token-ttl backend-batch-interval backend-batch-limit backend-bbolt-freelist-type \
    bcrypt-cost cipher-suites client-cert-allowed-hostname compact-hash-check-enabled compact-hash-check-time \
    compaction-batch-limit compaction-sleep-interval corrupt-check-time cors election-timeout enable-grpc-gateway \
    enable-pprof feature-gates grpc-keepalive-interval grpc-keepalive-min-time grpc-keepalive-timeout \
    heartbeat-interval host-whitelist initial-corrupt-check initial-election-tick-advance enable-lease-checkpoint \
    enable-lease-checkpoint-persist log-format log-level max-concurrent-streams max-learners max-request-bytes \
    max-snapshots max-txn-ops max-wals memory-mlock metrics peer-cert-allowed-cn peer-cert-allowed-hostname pre-vote \
    self-signed-cert-validity snapshot-catchup-entries socket-reuse-address socket-reuse-port strict-reconfig-check \
    tls-max-version tls-min-version unsafe-no-fsync warning-apply-duration warning-unary-request-duration \
    watch-progress-notify-interval bootstrap-defrag-threshold-megabytes";

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|known| known == name.trim_start_matches("experimental-"))
}

pub fn is_managed_flag(name: &str) -> bool {
    lists(MANAGED, name)
}

pub fn is_unsupported_flag(name: &str) -> bool {
    lists(UNSUPPORTED, name) || ["discovery", "proxy", "listen-"].iter().any(|start| name.starts_with(start))
}

fn is_known(name: &str) -> bool {
    is_managed_flag(name) || is_unsupported_flag(name) || lists(OTHERS, name)
}

/// The flag that a variable stands for.
pub fn flag_of_variable(variable: &str) -> Option<String> {
    Some(variable.strip_prefix("ETCD_")?.to_lowercase().replace('_', "-")).filter(|name| is_known(name))
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Flags {
    /// By name, without the dashes.
    pub values: BTreeMap<String, String>,
    /// The flags whose values come from a Secret. They must not be written into a manifest.
    pub secret: Vec<String>,
    /// Keys in the config file that are not known flags.
    pub unknown: Vec<String>,
    /// The path of the config file, if the tool cannot read it.
    pub unreadable: Option<String>,
}

impl Flags {
    /// `command_line` is what the running process reported. It takes precedence over the Pod's spec.
    pub fn read(etcd: &EtcdContainer, command_line: Option<&[String]>) -> Self {
        let mut flags = Self::default();
        for (variable, it) in etcd.variables.iter().filter(|(_, it)| !it.value.is_empty()) {
            let Some(name) = flag_of_variable(variable) else { continue };
            flags.secret.extend(matches!(it.location, Some(Location::Secret { .. })).then(|| name.clone()));
            flags.values.insert(name, it.value.clone());
        }
        flags.values.extend(parse(&command_line.map_or_else(|| declared(etcd), Into::into)));
        let Some(path) = flags.get("config-file") else { return flags };
        // With a file, etcd ignores its flags and variables.
        let text = etcd.file(path).and_then(|location| etcd.sources.text(&location));
        match text.and_then(|text| serde_saphyr::from_str(&text).ok()) {
            Some(file) => from_file(&file),
            None => Self { unreadable: Some(path.into()), ..flags },
        }
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.values.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub fn is_on(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| ["true", "t", "1"].contains(&value.to_lowercase().as_str()))
    }
}

/// The container's command and arguments. For a shell script, the words of the line that starts etcd.
fn declared(etcd: &EtcdContainer) -> Vec<String> {
    let container = etcd.container;
    let words = container.command.iter().chain(&container.args).flatten().map(|word| etcd.expand(word));
    let words: Vec<_> = words.collect();
    let is_shell = words.first().is_some_and(|program| program.ends_with("sh"));
    let Some(script) = words.iter().find(|word| is_shell && word.contains(char::is_whitespace)) else {
        return words;
    };
    let known = etcd.variables.iter().map(|(name, it)| (name.as_str(), it.value.clone()));
    let script = script.replace("\\\n", " ");
    let variables: Vec<_> = known.rev().chain([("HOSTNAME", etcd.pod.name_any())]).collect();
    let expand = |word: String| {
        variables.iter().fold(word, |word, (name, value)| {
            word.replace(&format!("${{{name}}}"), value).replace(&format!("${name}"), value)
        })
    };
    let from_etcd = |line: &str| -> Vec<String> {
        // A quoted string may continue on the next line.
        let words = shlex::split(line).unwrap_or_else(|| vec![line.replace(['"', '\''], "")]);
        // Split again after expanding, because a variable or a nested `sh -c` may hold several flags.
        let line = words.into_iter().map(expand).join(" ");
        let words = line.split_whitespace().skip_while(|word| word.rsplit('/').next() != Some("etcd"));
        words.map(Into::into).collect()
    };
    script.lines().map(from_etcd).rfind(|words| !words.is_empty()).unwrap_or_default()
}

/// Parses flags as Go does: one or two dashes, and a value after `=` or as the next word.
fn parse(words: &[String]) -> BTreeMap<String, String> {
    let (mut flags, mut words) = (BTreeMap::new(), words.iter().peekable());
    let is_flag =
        |word: &str| word.starts_with('-') && word.trim_start_matches('-').starts_with(char::is_alphabetic);
    while let Some(word) = words.next() {
        if is_flag(word) {
            let flag = word.trim_start_matches('-');
            let (name, value) = (flag.split_once('=')).unwrap_or_else(|| {
                (flag, words.next_if(|next| !is_flag(next)).map_or("true", String::as_str))
            });
            flags.insert(name.into(), value.into());
        }
    }
    flags
}

fn from_file(file: &BTreeMap<String, Value>) -> Flags {
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let entries = file.iter().flat_map(|(key, value)| {
        let (prefix, group) = match (key.as_str(), value.as_object()) {
            ("client-transport-security", Some(group)) => ("", group),
            ("peer-transport-security", Some(group)) => ("peer-", group),
            _ => return vec![(key.clone(), value)],
        };
        group.iter().map(|(key, it)| (format!("{prefix}{key}"), it)).collect()
    });
    let mut flags = Flags::default();
    for (name, value) in entries.filter(|(_, value)| !value.is_null()) {
        // A file has durations in nanoseconds, which no flag accepts.
        let is_duration =
            ["-interval", "-time", "-duration", "keepalive-timeout"].iter().any(|end| name.ends_with(end));
        let value = match value {
            Value::Array(items) => items.iter().map(text).join(","),
            Value::Number(number) if is_duration && name != "heartbeat-interval" => format!("{number}ns"),
            other => text(other),
        };
        if is_known(&name) { drop(flags.values.insert(name, value)) } else { flags.unknown.push(name) }
    }
    flags
}
