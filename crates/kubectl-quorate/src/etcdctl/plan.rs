//! Whom to ask, with what, and what etcdctl is told.

use std::{
    ffi::{OsStr, OsString},
    net::Ipv4Addr,
};

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use quorate_core::{
    ConditionType, EtcdCluster, MemberReport, PodTls, Record, external, find_condition,
    metadata::{annotation, is_terminating},
    names, pods,
};
use quorate_etcd::Expected;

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

/// Whether an inherited variable is one that the plugin decides.
pub fn is_ours(variable: &OsStr) -> bool {
    let flag = variable
        .to_str()
        .and_then(|it| it.strip_prefix("ETCDCTL_"))
        .map(|it| it.to_lowercase().replace('_', "-"));
    flag.is_some_and(|flag| {
        ROUTING.contains(&&*flag)
            || ["user", "password", "cluster", "api", "auth-jwt-token", "debug"].contains(&&*flag)
    })
}

#[derive(Debug, Default, PartialEq)]
pub struct Call {
    args: Vec<OsString>,
    pub wants_all: bool,
    /// The user signs in as somebody of their own choice.
    has_credentials: bool,
    prints_environment: bool,
}

impl Call {
    pub fn new(given: &[OsString]) -> Result<Self> {
        let (flags, text) = given.split_at(given.iter().position(|it| it == "--").unwrap_or(given.len()));
        let mut call = Self::default();
        let is_on = |value: &str| !["false", "f", "0"].contains(&&*value.to_lowercase());
        for arg in flags {
            let word = arg.to_string_lossy();
            let (flag, value) = word.split_once('=').unwrap_or((&word, "true"));
            match flag.strip_prefix("--").unwrap_or_default() {
                _ if flag.starts_with("-d")
                    || flag.strip_prefix("--").is_some_and(|it| ROUTING.contains(&it)) =>
                {
                    bail!(
                        "the plugin makes the connection, so etcdctl cannot be given {flag}; choose members with --member"
                    )
                }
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

    /// Whether etcdctl is to be given root's password.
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
        let patience = (signs_in && !inherits_timeout).then(|| "--dial-timeout=10s".into());
        patience.into_iter().chain(self.args.iter().cloned()).collect()
    }
}

#[derive(Debug, PartialEq)]
pub enum Route {
    /// Through the API server.
    Pod(String),
    Host(Ipv4Addr),
    /// It is a member, but has no running Pod.
    None,
}

/// What a member's client port speaks. Members differ while a cluster moves to TLS or away from it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    Plain,
    Tls,
    /// A host that may not have been given its certificate yet.
    TlsOrPlain,
}

#[derive(Debug, PartialEq)]
pub struct Target {
    pub member: String,
    pub route: Route,
    /// What its certificate must name.
    pub tls_name: String,
    pub transport: Transport,
    /// It wants a client certificate.
    pub is_mutual: bool,
    /// Who must answer at a host that is spoken to in plain HTTP.
    pub expected: Expected,
}

#[derive(Debug)]
pub struct Access {
    /// The best first.
    pub targets: Vec<Target>,
    pub has_tls: bool,
    pub is_mutual: bool,
    pub signs_in: bool,
}

impl Access {
    /// It goes by Pods, so that it works when the EtcdMembers are gone.
    pub fn new(cluster: &EtcdCluster, pods: &[Pod], wanted: &[String]) -> Result<Self> {
        let (name, status) = (cluster.name_any(), cluster.status.clone().unwrap_or_default());
        let serves = |member: &str| status.members.iter().any(|it| it.name == member && it.serving);
        let running = pods.iter().filter(|pod| {
            let meta = &pod.metadata;
            pods::is_running(pod)
                && !is_terminating(meta)
                && !Record::is_retired(meta)
                && annotation(meta, names::SEED).is_none()
        });
        let of_pod = |pod: &Pod| {
            let Record { member, layout, .. } = Record::read(&pod.metadata)?;
            let tls_name = layout.client_host(&pod.namespace().unwrap_or_default());
            let tls = PodTls::read(&pod.metadata);
            Some(Target {
                member,
                route: Route::Pod(pod.name_any()),
                tls_name,
                transport: if tls.server_secret.is_some() { Transport::Tls } else { Transport::Plain },
                is_mutual: tls.client_ca.is_some(),
                expected: Expected::default(),
            })
        };
        let mut targets: Vec<_> = running.filter_map(of_pod).collect();
        for MemberReport { name: member, id, .. } in &status.members {
            let host = external::address(&name, member).filter(|_| cluster.spec.is_external());
            if targets.iter().all(|it| it.member != *member) {
                let tls_name = host.map(|it| it.to_string()).unwrap_or_default();
                let tls = host.and(cluster.client_tls());
                targets.push(Target {
                    member: member.clone(),
                    route: host.map_or(Route::None, Route::Host),
                    tls_name,
                    transport: match tls {
                        None => Transport::Plain,
                        Some(tls) if tls.allow_plaintext => Transport::TlsOrPlain,
                        Some(_) => Transport::Tls,
                    },
                    is_mutual: tls.is_some_and(|tls| tls.is_mutual()),
                    expected: Expected { cluster: status.cluster_id, members: Vec::from_iter(*id) },
                });
            }
        }
        if let Some(stranger) = wanted.iter().find(|wanted| targets.iter().all(|it| it.member != **wanted)) {
            let members: Vec<_> = targets.iter().map(|it| it.member.as_str()).collect();
            bail!("{stranger} is not a member of {name}, whose members are {}", members.join(", "));
        }
        targets.retain(|it| wanted.is_empty() || wanted.contains(&it.member));
        ensure!(!targets.is_empty(), "no member of {name} is running");
        // Checking a password takes a quorum. Without one, only a certificate gets an answer.
        let is_lost = find_condition(&status.conditions, ConditionType::Available)
            .is_some_and(quorate_core::says_no_quorum);
        targets.sort_by_key(|it| {
            let follows = status.leader.as_ref() != Some(&it.member);
            (it.route == Route::None, is_lost && !it.is_mutual, follows, !serves(&it.member))
        });

        let has_tls = targets.iter().any(|it| it.transport != Transport::Plain);
        let is_mutual = targets.iter().any(|it| it.is_mutual);
        let mut signs_in = status.auth_enabled == Some(true) && !(is_lost && is_mutual);
        // A host that the controller has not just found serving may be another cluster. The relay checks the rest.
        if signs_in && cluster.spec.is_external() && !has_tls {
            signs_in = targets.iter().any(|it| serves(&it.member));
            targets
                .iter_mut()
                .filter(|it| signs_in && !serves(&it.member))
                .for_each(|it| it.route = Route::None);
        }
        Ok(Self { targets, has_tls, is_mutual, signs_in })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixture::{cluster, decode, lost, pod};

    fn call(line: &str) -> Result<Call> {
        Call::new(&line.split(' ').map(OsString::from).collect::<Vec<_>>())
    }

    #[test]
    fn nothing_may_send_roots_password_elsewhere() {
        for line in [
            "get a --endpoints=b:2379",
            "--endpoints b:2379 get a",
            "get a -d example.com",
            "get a -dexample.com",
        ] {
            assert!(call(line).unwrap_err().to_string().contains("cannot be given"), "{line}");
        }
        let ours = ["ETCDCTL_DISCOVERY_SRV", "ETCDCTL_USER", "ETCDCTL_WRITE_OUT", "USER"]
            .map(|it| is_ours(it.as_ref()));
        assert_eq!(ours, [true, true, false, false]);
    }

    #[test]
    fn nothing_may_print_roots_password() {
        let needs = |line, signs_in| {
            let access = Access { targets: Vec::new(), has_tls: false, is_mutual: false, signs_in };
            call(line).unwrap().needs_password(&access).ok()
        };
        assert_eq!(needs("get a --debug", true), None);
        assert_eq!(needs("get a --debug=false", true), Some(true));
        assert_eq!(
            [needs("get a --debug", false), needs("get a --debug --user=app", true)],
            [Some(false); 2]
        );
        assert!(is_ours("ETCDCTL_DEBUG".as_ref()));
    }

    #[test]
    fn only_flags_are_read_and_text_stays_text() {
        let text = call("put -- --endpoints --cluster").unwrap();
        assert_eq!((text.args.len(), text.wants_all), (4, false));
        assert_eq!(
            call("defrag --cluster").unwrap(),
            Call { args: vec!["defrag".into()], wants_all: true, ..Call::default() }
        );
        assert!(
            call("-w table endpoint status").unwrap().wants_all
                && !call("get endpoint --keys-only").unwrap().wants_all
        );
        assert!(call("--user=app:secret get a").unwrap().has_credentials);
    }

    #[test]
    fn signing_in_gets_more_time_unless_the_user_says_how_much() {
        let call = call("get a --dial-timeout=1s").unwrap();
        assert_eq!(call.line(true, false), ["--dial-timeout=10s", "get", "a", "--dial-timeout=1s"]);
        assert_eq!([call.line(true, true), call.line(false, false)], [call.args.as_slice(); 2]);
    }

    #[test]
    fn the_leader_is_asked_first_and_a_member_with_no_pod_last() {
        let pods = ["db-1", "db-2"].map(pod);
        let access = Access::new(&decode(cluster(&[])), &pods, &[]).unwrap();
        let routes: Vec<_> = access.targets.into_iter().map(|it| it.route).collect();
        assert_eq!(routes, [Route::Pod("db-1".into()), Route::Pod("db-2".into()), Route::None]);
        let refusal = Access::new(&decode(cluster(&[])), &pods, &["db-7".into()]).unwrap_err();
        assert!(refusal.to_string().contains("not a member"));
    }

    #[test]
    fn without_a_quorum_the_certificate_stands_in_for_the_password() {
        let mut pods = [pod("db-0")];
        pods[0].annotations_mut().insert(names::CLIENT_CA.into(), "pem".into());
        let signs_in = |mut object: serde_json::Value| {
            object["status"]["authEnabled"] = true.into();
            Access::new(&decode(object), &pods, &[]).unwrap().signs_in
        };
        assert!(signs_in(cluster(&[])));
        for reason in ["QuorumLost", "DiskFull", "OutOfMemory"] {
            assert!(!signs_in(lost(reason, json!({"survivor": {}}))), "{reason}");
        }
    }

    #[test]
    fn each_pod_is_spoken_to_as_it_serves_whatever_the_spec_says() {
        let mut pods = ["db-0", "db-1", "db-2"].map(pod);
        let mut tls = PodTls::default();
        (tls.server_secret, tls.client_ca) = (Some("db-quorate-server".into()), Some("pem".into()));
        tls.write(&mut pods[2].metadata);
        for client in [json!({"allowPlaintext": true}), json!({"plaintext": {}}), json!(null)] {
            let mut object = cluster(&[]);
            object["spec"]["tls"] = json!({"client": client});
            let access = Access::new(&decode(object.clone()), &pods, &[]).unwrap();
            let transports: Vec<_> = access.targets.iter().map(|it| it.transport).collect();
            assert_eq!(transports, [Transport::Plain, Transport::Plain, Transport::Tls]);
            assert!(access.has_tls && access.is_mutual);
            assert!(!Access::new(&decode(object), &pods, &["db-0".into()]).unwrap().has_tls);
        }
    }

    #[test]
    fn hosts_have_the_tls_that_is_in_force() {
        for (client, by_default, transport) in [
            (json!(null), false, Transport::Plain),
            (json!(null), true, Transport::Tls),
            (json!({"plaintext": {}}), true, Transport::Plain),
            (json!({"allowPlaintext": true}), false, Transport::TlsOrPlain),
        ] {
            let mut object = cluster(&[]);
            object["spec"] =
                json!({"externallyManagedMemberAddresses": ["10.0.0.1"], "tls": {"client": client}});
            object["status"]["members"] = json!([{"name": "db-10.0.0.1", "id": "a0", "serving": true}]);
            object["status"]["defaults"] =
                json!({"image": "", "autoCompactionRetention": "", "podEdition": 1, "clientTLS": by_default});
            let access = Access::new(&decode(object), &[], &[]).unwrap();
            let expected = Expected { cluster: "c1".parse().ok(), members: vec!["a0".parse().unwrap()] };
            assert_eq!((access.targets[0].transport, &access.targets[0].expected), (transport, &expected));
            assert_eq!(access.is_mutual, transport != Transport::Plain);
        }
    }

    #[test]
    fn a_host_that_may_be_a_stranger_is_sent_no_password() {
        let mut object = cluster(&[]);
        object["spec"]["externallyManagedMemberAddresses"] = json!(["10.0.0.1", "10.0.0.2"]);
        object["status"]["authEnabled"] = true.into();
        object["status"]["members"] =
            json!([{"name": "db-10.0.0.1"}, {"name": "db-10.0.0.2", "serving": true}]);
        let access = Access::new(&decode(object.clone()), &[], &[]).unwrap();
        let routes: Vec<_> = access.targets.into_iter().map(|it| it.route).collect();
        assert_eq!((routes, access.signs_in), (vec![Route::Host([10, 0, 0, 2].into()), Route::None], true));
        assert!(!Access::new(&decode(object), &[], &["db-10.0.0.1".into()]).unwrap().signs_in);
    }
}
