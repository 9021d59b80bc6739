//! Finding the certificates and the password that a cluster uses.

use quorate_tls::{Bundle, Identity, Usage};

use super::{
    ask::Access,
    files::{Inside, Place},
    flags::Flags,
    observe::Observed,
};
use crate::{Options, Plan, Refusal};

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
pub struct Held {
    pub certificate: Place,
    pub key: Place,
    pub identity: Identity,
    pub cas: Vec<Place>,
}

/// The client port's TLS.
pub struct Port {
    pub server: Held,
    /// The certificate that Quorate is to show, with the CAs that the members trust for clients.
    pub operator: Option<Held>,
}

pub struct Reader<'a> {
    pub seen: &'a Observed,
    pub inside: &'a Inside<'a>,
    pub flags: &'a Flags,
}

pub fn refusal(problem: String, remedy: &str) -> Refusal {
    Refusal::new("Certificates", problem, remedy)
}

impl Reader<'_> {
    pub fn file(&self, flag: &str) -> Result<Place, Refusal> {
        let place = self.flags.get(flag).and_then(|path| self.inside.file(path));
        place.ok_or_else(|| {
            refusal(
                format!("--{flag} is not a file from a Secret"),
                "Mount the certificates from Secrets first",
            )
        })
    }

    pub fn bundle(&self, places: &[Place]) -> Option<Bundle> {
        let bundles = places.iter().filter_map(|place| Bundle::parse(&self.seen.vault.read(place)?).ok());
        Bundle::of(bundles.flat_map(|bundle| bundle.certificates().to_vec()))
    }

    /// Takes the first of `cas` that vouches for the certificate.
    pub fn hold(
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

    pub fn port(&self, options: &Options) -> Result<Option<Port>, Refusal> {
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

    pub fn password(&self, options: &Options) -> Option<Place> {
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
