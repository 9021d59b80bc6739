//! Checks etcdctl's arguments and environment.

use std::ffi::{OsStr, OsString};

use anyhow::{Result, ensure};

use crate::members::access::Access;

/// etcdctl's flags that say where to connect, and how. With any of them, root's password could go elsewhere.
const ROUTING: [&str; 8] = [
    "endpoints",
    "discovery-srv",
    "discovery-srv-name",
    "cacert",
    "cert",
    "key",
    "insecure-transport",
    "insecure-skip-tls-verify",
];

/// Whether an inherited variable must be hidden from etcdctl.
pub fn is_overridden(variable: &OsStr) -> bool {
    let Some(name) = variable.to_str().and_then(|it| it.strip_prefix("ETCDCTL_")) else { return false };
    let flag = &*name.to_lowercase().replace('_', "-");
    ROUTING.contains(&flag)
        || ["user", "password", "cluster", "api", "auth-jwt-token", "debug"].contains(&flag)
}

#[derive(Debug, Default, PartialEq)]
pub struct Call {
    pub args: Vec<OsString>,
    pub wants_all: bool,
    /// The user gave etcdctl credentials of their own.
    pub has_credentials: bool,
    pub prints_environment: bool,
}

impl Call {
    pub fn new(given: &[OsString]) -> Result<Self> {
        let (flags, text) = given.split_at(given.iter().position(|it| it == "--").unwrap_or(given.len()));
        let mut call = Self::default();
        let is_on = |value: &str| !["false", "f", "0"].contains(&&*value.to_lowercase());
        for arg in flags {
            let word = arg.to_string_lossy();
            let (flag, value) = word.split_once('=').unwrap_or((&word, "true"));
            let long = flag.strip_prefix("--").unwrap_or_default();
            ensure!(
                !flag.starts_with("-d") && !ROUTING.contains(&long),
                "the plugin makes the connection, so etcdctl cannot be given {flag}; choose members with --member"
            );
            match long {
                // It would dial the members' own names, which do not resolve from here.
                "cluster" => {
                    call.wants_all |= is_on(value);
                    continue;
                }
                "debug" => call.prints_environment = is_on(value),
                "user" | "password" | "auth-jwt-token" => call.has_credentials = true,
                _ => {}
            }
            call.args.push(arg.clone());
        }
        let is_about_endpoints = |pair: &[OsString]| {
            pair[0] == "endpoint" && ["status", "health", "hashkv"].iter().any(|it| pair[1] == *it)
        };
        call.wants_all |= flags.windows(2).any(is_about_endpoints);
        call.args.extend_from_slice(text);
        Ok(call)
    }

    /// Whether etcdctl needs root's password.
    pub fn needs_password(&self, access: &Access) -> Result<bool> {
        let needs = access.signs_in && !self.has_credentials;
        ensure!(
            !(needs && self.prints_environment),
            "--debug would print root's password; to use it, sign in with etcdctl's own --user"
        );
        Ok(needs)
    }

    /// Signing in is slow by design, and counts as dialling, for which etcdctl allows 2 s. A later flag wins.
    pub fn line(&self, signs_in: bool, inherits_timeout: bool) -> Vec<OsString> {
        let timeout = (signs_in && !inherits_timeout).then(|| "--dial-timeout=10s".into());
        timeout.into_iter().chain(self.args.iter().cloned()).collect()
    }
}
