//! What the EtcdCluster is to say of certificates and credentials.

use std::collections::BTreeMap;

use quorate_core::{PodTls, names};
use quorate_tls::Usage;
use serde_json::{Value, json};

use super::{
    credentials::{Held, Port, Reader, refusal},
    files::Place,
    flags::Flags,
    members::{Member, RESTORE},
    observe::Observed,
    services::Services,
    tasks::Copy,
};
use crate::{Options, Refusal, helm};

#[derive(Default)]
pub struct Security {
    /// Fields of the spec.
    pub tls: Value,
    pub auth: Value,
    pub token_secret: Option<String>,
    /// The value of `--auth-token` in Quorate's Pods.
    pub token: Option<String>,
    /// Set if the certificates have only the members' full names.
    pub domain: Option<String>,
    pub has_peer_secret: bool,
    /// The server's CA does not vouch for clients now, and will.
    pub trusts_more_clients: bool,
    pub pod_tls: PodTls,
    pub copies: Vec<Copy>,
}

pub fn plan(
    seen: &Observed,
    members: &[Member],
    services: &Services,
    options: &Options,
) -> Result<Security, Refusal> {
    let Some(Member { inside, flags, layout, answer, .. }) = members.first() else {
        return Ok(Security::default());
    };
    let (reader, mut security) = (Reader { seen, inside, flags }, Security::default());
    for flag in ["cert-file", "peer-cert-file"] {
        let file = |member: &Member| member.flags.get(flag).and_then(|path| member.inside.file(path));
        if members.iter().any(|member| file(member) != reader.file(flag).ok()) {
            let problem = format!("Each member has its own --{flag}, so a new member would have none");
            return Err(refusal(
                problem,
                "Give them all one certificate, with a wildcard for the headless Service",
            ));
        }
    }
    let port = reader.port(options)?;
    let peer = match flags.get("peer-cert-file").filter(|_| layout.peer_url.starts_with("https")) {
        Some(_) if flags.get("peer-trusted-ca-file").is_none() => {
            return Err(refusal(
                "The peers have certificates, and no CA to check each other's by".to_owned(),
                "Set --peer-trusted-ca-file to their CA, from a Secret",
            ));
        }
        Some(_) => {
            let own = (reader.file("peer-cert-file")?, reader.file("peer-key-file")?);
            Some(reader.hold(
                "peer",
                own,
                vec![reader.file("peer-trusted-ca-file")?],
                &[Usage::Server, Usage::Client],
            )?)
        }
        None => None,
    };
    let base = format!("{}.svc", seen.namespace);
    security.domain =
        cover(&base, services, port.as_ref().map(|port| &port.server), peer.as_ref(), layout.peer_host())?;

    security.tls["peer"] = match &peer {
        Some(peer) => json!({"secretRef": {"name": security.secret(&reader, "peer", peer)}}),
        None => json!({"unverified": if layout.peer_url.starts_with("https") { "AutoTLS" } else { "Plain" }}),
    };
    security.has_peer_secret = peer.is_some();
    security.pod_tls.peer_ca = peer.and_then(|peer| reader.bundle(&peer.cas)).map(|bundle| bundle.pem());
    if let Some(Port { mut server, operator }) = port {
        if serves_plaintext(flags) {
            security.tls["client"]["allowPlaintext"] = true.into();
            security.pod_tls.allow_plaintext = true;
        }
        security.pod_tls.server_secret = Some(names::checked_secret(&seen.name, "server"));
        if let Some(mut operator) = operator {
            // Quorate trusts the server's CAs for clients, and the operator's only if those do not vouch for it.
            let own = reader.bundle(&server.cas);
            let all = reader.bundle(&[server.cas.clone(), operator.cas.clone()].concat());
            let clients = reader.bundle(&operator.cas);
            let trusted = clients.as_ref().map(|it| it.certificates().to_vec()).unwrap_or_default();
            security.trusts_more_clients =
                own.iter().flat_map(|own| own.certificates()).any(|ca| !trusted.contains(ca));
            if own.as_ref().is_some_and(|own| operator.identity.verify(own, Usage::Client, seen.now).is_ok())
            {
                let more = std::mem::take(&mut operator.cas);
                server.cas.extend(more.into_iter().filter(|_| own != all));
            }
            security.pod_tls.client_ca = all.map(|bundle| bundle.pem());
            security.tls["client"]["operatorClientSecretRef"]["name"] =
                security.secret(&reader, "operator", &operator).into();
        }
        security.tls["client"]["serverSecretRef"]["name"] =
            security.secret(&reader, "server", &server).into();
    }
    // Root may have a certificate and no password. With `auth` unset, Quorate leaves authentication as it is.
    if let Some(password) = reader.password(options).filter(|_| answer.has_auth) {
        let name = security.refer(
            seen,
            "root",
            password.secret_with("password"),
            [("password", vec![password.clone()])],
        );
        security.auth = json!({"enabled": true, "rootCredentialsSecretRef": {"name": name}});
    }
    security.carry_token(&reader)?;
    Ok(security)
}

/// Whether other Pods can speak plain HTTP to the client port.
fn serves_plaintext(flags: &Flags) -> bool {
    let port = format!(":{}", names::CLIENT_PORT);
    let urls = flags.get("listen-client-urls").unwrap_or("").split(',');
    let mut hosts = urls.filter_map(|url| url.trim().strip_prefix("http://")?.strip_suffix(&port));
    hosts.any(|host| !host.starts_with("127.") && !["localhost", "[::1]"].contains(&host))
}

/// Checks that the certificates cover any member and the client Service. Returns the cluster's domain, if they do so
/// only by their full names.
fn cover(
    base: &str,
    services: &Services,
    server: Option<&Held>,
    peer: Option<&Held>,
    peer_host: &str,
) -> Result<Option<String>, Refusal> {
    let wildcard = format!("*.{}.{base}", services.headless);
    let listed = peer.iter().chain(&server).flat_map(|held| &held.identity.leaf().names);
    let domain = (peer_host.split_once(&format!(".{base}.")).map(|(_, domain)| domain.trim_end_matches('.')))
        .or_else(|| listed.into_iter().find_map(|name| name.strip_prefix(&format!("{wildcard}."))));
    let full = format!(".{}", domain.unwrap_or("cluster.local"));
    let lacking = |end: &str| {
        let needed = [
            ("peer", peer, format!("{wildcard}{end}")),
            // etcd looks up the full name of a peer's source address.
            ("peer", peer, format!("{wildcard}{full}")),
            ("server", server, format!("{wildcard}{end}")),
            ("server", server, format!("{}.{base}{end}", services.client)),
        ];
        needed.into_iter().find(|(_, held, name)| held.is_some_and(|held| !held.identity.leaf().covers(name)))
    };
    match (lacking(""), lacking(&full)) {
        (None, _) => Ok(None),
        (_, None) => Ok(Some(full.trim_start_matches('.').into())),
        (Some((what, _, name)), _) => Err(refusal(
            format!("The {what} certificate lacks the name {name}, so it cannot cover a new member"),
            &format!(
                "Reissue it with {wildcard} and {wildcard}{full}, and the server's with {}.{base} too. etcd reads a \
                 new certificate without a restart",
                services.client
            ),
        )),
    }
}

impl Security {
    /// The Secret for the spec to name: the one in use if it has the right keys, so that renewals go on.
    fn secret(&mut self, reader: &Reader, role: &str, held: &Held) -> String {
        let has_cas = held.cas.is_empty()
            || held.certificate.beside("ca.crt").and_then(|ca| reader.bundle(&[ca]))
                == reader.bundle(&held.cas);
        let name = held
            .certificate
            .secret_with("tls.crt")
            .filter(|name| has_cas && held.key.secret_with("tls.key") == Some(name));
        let keys = [
            ("tls.crt", vec![held.certificate.clone()]),
            ("tls.key", vec![held.key.clone()]),
            ("ca.crt", held.cas.clone()),
        ];
        self.refer(reader.seen, role, name, keys)
    }

    /// One that would go with the old release is copied, as is one of another shape.
    fn refer<'k>(
        &mut self,
        seen: &Observed,
        role: &str,
        fit: Option<&str>,
        keys: impl IntoIterator<Item = (&'k str, Vec<Place>)>,
    ) -> String {
        let lasts = |name: &&str| {
            let secret = seen.vault.secrets.get(*name);
            let user = seen.vault.text(&Place::secret(name, "username"));
            secret.is_some_and(|secret| helm::release(&secret.metadata).is_none())
                && user.is_none_or(|user| user.trim() == "root")
        };
        if let Some(name) = fit.filter(lasts) {
            return name.into();
        }
        let name = format!("{}-adopted-{role}", seen.name);
        let keys: BTreeMap<_, _> = keys
            .into_iter()
            .filter(|(_, places)| !places.is_empty())
            .map(|(key, it)| (key.into(), it))
            .collect();
        self.copies.push(Copy { name: name.clone(), keys });
        name
    }

    /// Members with other signing keys would refuse each other's tokens all through a roll.
    fn carry_token(&mut self, reader: &Reader) -> Result<(), Refusal> {
        let Some(given) = reader.flags.get("auth-token") else { return Ok(()) };
        let (mut parts, mut keys) = (Vec::new(), Vec::new());
        for part in given.split(',') {
            match part.split_once('=') {
                Some((key @ ("priv-key" | "pub-key"), path)) => {
                    let missing = || {
                        Refusal::new(
                            "Unsupported",
                            format!("The {key} of --auth-token is not a file from a Secret"),
                            RESTORE,
                        )
                    };
                    keys.push((key, vec![reader.inside.file(path).ok_or_else(missing)?]));
                    parts.push(format!("{key}={}/{key}", names::AUTH_TOKEN_DIR));
                }
                _ => parts.push(part.into()),
            }
        }
        self.token_secret = (!keys.is_empty()).then(|| self.refer(reader.seen, "token", None, keys));
        self.token = Some(parts.join(","));
        Ok(())
    }
}
