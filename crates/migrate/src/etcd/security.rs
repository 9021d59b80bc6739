//! Certificates and credentials: how to get in, and what the EtcdCluster is to say of them.

use std::collections::BTreeMap;

use quorate_core::{PodTls, names};
use quorate_tls::{Bundle, Identity, Usage};
use serde_json::{Value, json};

use super::{
    ask::Access,
    files::{Inside, Place},
    flags::Flags,
    members::{Member, RESTORE},
    observe::Observed,
    services::Services,
    tasks::Copy,
};
use crate::{Options, Plan, Refusal, helm};

/// Where the old operators' resources name Secrets that no Pod need mount.
const CLIENT_SECRETS: [&str; 2] =
    ["/spec/security/tls/clientSecret", "/spec/tls/client/operatorClientSecretRef/name"];
const SERVER_CA_SECRET: &str = "/spec/security/tls/serverTrustedCASecret";
const ROOT_SECRET: &str = "/spec/auth/rootCredentialsSecretRef/name";

fn client_secrets(seen: &Observed, options: &Options) -> Vec<String> {
    if let Some(given) = &options.client_secret {
        return vec![given.clone()];
    }
    let issuer = seen
        .resource
        .as_ref()
        .and_then(|it| it.pointer("/spec/tls/client/certManager/operatorClientIssuerRef"));
    let named = CLIENT_SECRETS.iter().filter_map(|pointer| seen.named_secret(pointer)).map(Into::into);
    named.chain(issuer.map(|_| format!("{}-operator-client-tls", seen.name))).collect()
}

pub fn named_secrets(seen: &Observed, options: &Options) -> Vec<String> {
    let others = [SERVER_CA_SECRET, ROOT_SECRET].into_iter().filter_map(|pointer| seen.named_secret(pointer));
    others
        .map(Into::into)
        .chain(options.credentials_secret.clone())
        .chain(client_secrets(seen, options))
        .collect()
}

/// A certificate in use, with its key and the CAs that vouch for it.
#[derive(Clone)]
struct Held {
    certificate: Place,
    key: Place,
    identity: Identity,
    cas: Vec<Place>,
}

/// The client port's TLS.
struct Port {
    server: Held,
    /// The certificate that Quorate is to show, with the CAs that the members trust for clients.
    operator: Option<Held>,
}

struct Reader<'a> {
    seen: &'a Observed,
    inside: &'a Inside<'a>,
    flags: &'a Flags,
}

fn refusal(problem: String, remedy: &str) -> Refusal {
    Refusal::new("Certificates", problem, remedy)
}

impl Reader<'_> {
    fn file(&self, flag: &str) -> Result<Place, Refusal> {
        let place = self.flags.get(flag).and_then(|path| self.inside.file(path));
        place.ok_or_else(|| {
            refusal(
                format!("--{flag} is not a file from a Secret"),
                "Mount the certificates from Secrets first",
            )
        })
    }

    fn bundle(&self, places: &[Place]) -> Option<Bundle> {
        let bundles = places.iter().filter_map(|place| Bundle::parse(&self.seen.vault.read(place)?).ok());
        Bundle::of(bundles.flat_map(|bundle| bundle.certificates().to_vec()))
    }

    /// Takes the first of `cas` that vouches for the certificate.
    fn hold(
        &self,
        what: &str,
        (certificate, key): (Place, Place),
        cas: Vec<Place>,
        usages: &[Usage],
    ) -> Result<Held, Refusal> {
        let reissue = "Reissue it from a CA, with that CA's certificate as ca.crt in the same Secret";
        let [chain, secret] =
            [&certificate, &key].map(|place| self.seen.vault.read(place).unwrap_or_default());
        let identity = Identity::parse(&chain, &secret)
            .map_err(|error| refusal(format!("The {what} certificate or its key {error}"), reissue))?;
        let mut why = quorate_tls::Error::UnknownIssuer;
        for ca in cas {
            let Some(bundle) = self.bundle(std::slice::from_ref(&ca)) else { continue };
            match usages
                .iter()
                .try_for_each(|usage| identity.verify(&bundle, *usage, self.seen.now).map(drop))
            {
                Ok(()) => return Ok(Held { certificate, key, identity, cas: vec![ca] }),
                Err(error) if why == quorate_tls::Error::UnknownIssuer => why = error,
                Err(_) => {}
            }
        }
        Err(refusal(format!("The {what} certificate {why}"), reissue))
    }

    fn port(&self, options: &Options) -> Result<Option<Port>, Refusal> {
        let urls = self.flags.get("listen-client-urls").unwrap_or("");
        let is_secure = urls.split(',').any(|url| {
            url.starts_with("https://") && !url.contains("127.0.0.1") && !url.contains("localhost")
        });
        if !is_secure && (self.flags.get("cert-file").is_none() || urls.contains("http://")) {
            return Ok(None);
        }
        if self.flags.get("cert-file").is_none() {
            let problem = "With --auto-tls each member has its own self-signed certificate for clients, which nothing can verify";
            return Err(refusal(problem.into(), "Give the client port a certificate from a CA first"));
        }
        let (own, clients) =
            ((self.file("cert-file")?, self.file("key-file")?), client_secrets(self.seen, options));
        let trusted = self.flags.get("trusted-ca-file").map(|_| self.file("trusted-ca-file")).transpose()?;
        let named =
            self.seen.named_secret(SERVER_CA_SECRET).into_iter().chain(clients.iter().map(String::as_str));
        let cas = own
            .0
            .beside("ca.crt")
            .into_iter()
            .chain(trusted.clone())
            .chain(named.map(|it| Place::secret(it, "ca.crt")));
        let server = self.hold("server", own.clone(), cas.collect(), &[Usage::Server])?;
        // A trusted CA makes etcd demand certificates, with or without --client-cert-auth.
        let Some(trusted) = trusted else { return Ok(Some(Port { server, operator: None })) };
        let given =
            clients.iter().map(|name| (Place::secret(name, "tls.crt"), Place::secret(name, "tls.key")));
        let mut candidates = given.chain(options.client_secret.is_none().then_some(own));
        let operator = candidates
            .find_map(|pair| self.hold("client", pair, vec![trusted.clone()], &[Usage::Client]).ok());
        let operator = operator.ok_or_else(|| {
            let remedy = "Pass --client-secret with the tls.crt and tls.key of a client that they trust";
            Refusal::new(
                "CredentialsNeeded",
                "The members demand a client certificate, and none was found",
                remedy,
            )
        })?;
        Ok(Some(Port { server, operator: Some(operator) }))
    }

    fn password(&self, options: &Options) -> Option<Place> {
        let named = options.credentials_secret.as_deref().or(self.seen.named_secret(ROOT_SECRET));
        if let Some(name) = named {
            return Some(Place::secret(name, "password"));
        }
        let variable = |name: &str| self.inside.variables.get(name).filter(|it| !it.value.is_empty());
        let in_file = || self.inside.file(&variable("ETCD_ROOT_PASSWORD_FILE")?.value);
        variable("ETCD_ROOT_PASSWORD").and_then(|it| it.place.clone()).or_else(in_file)
    }
}

/// `None` if the certificates are not in order.
pub fn access(seen: &Observed, options: &Options) -> Option<Access> {
    let (inside, flags) = &seen.inside(seen.objects().pods.first()?)?;
    let reader = Reader { seen, inside, flags };
    let mut access = Access { password: reader.password(options), ..Access::default() };
    if let Some(Port { server, operator }) = reader.port(options).ok()? {
        let name =
            server.identity.leaf().names.first().map_or("localhost".into(), |name| name.replace('*', "any"));
        access.server = Some((name, server.cas.first()?.clone()));
        access.identity = operator.map(|held| (held.certificate, held.key));
    }
    Some(access)
}

/// Says why [`access`] gave nothing.
pub fn check(seen: &Observed, options: &Options, plan: &mut Plan) {
    if let Some((inside, flags)) = &seen.objects().pods.first().and_then(|pod| seen.inside(pod)) {
        plan.refusals.extend(Reader { seen, inside, flags }.port(options).err());
    }
}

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
        security.pod_tls.server_secret = Some(names::checked_secret(&seen.name, "server"));
        if let Some(mut operator) = operator {
            // Quorate trusts the server's CAs for clients, and the operator's only if those do not vouch for it.
            let own = reader.bundle(&server.cas);
            let all = reader.bundle(&[server.cas.clone(), operator.cas.clone()].concat());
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
