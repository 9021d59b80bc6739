//! Finds the certificates and the password that a cluster uses.

use std::iter::chain;

use quorate_tls::{Bundle, Identity, Usage};

use super::{container::EtcdContainer, flags::Flags, observed::Observed};
use crate::model::etcd::{Access, Location};
use crate::model::{Options, Reason, Refusal};

/// Fields in which the old operators' resources name Secrets. The Pods may not mount these.
const CLIENT_SECRETS: [&str; 2] =
    ["/spec/security/tls/clientSecret", "/spec/tls/client/operatorClientSecretRef/name"];
const CLIENT_ISSUER: &str = "/spec/tls/client/certManager/operatorClientIssuerRef";
const SERVER_CA_SECRET: &str = "/spec/security/tls/serverTrustedCASecret";
const ROOT_SECRET: &str = "/spec/auth/rootCredentialsSecretRef/name";

fn client_secrets(observed: &Observed, options: &Options) -> Vec<String> {
    if let Some(given) = &options.client_secret {
        return vec![given.clone()];
    }
    let issuer = observed.resource.as_ref().and_then(|it| it.pointer(CLIENT_ISSUER));
    let named = CLIENT_SECRETS.iter().filter_map(|pointer| observed.named_secret(pointer)).map(Into::into);
    named.chain(issuer.map(|_| format!("{}-operator-client-tls", observed.name))).collect()
}

pub fn named_secrets(observed: &Observed, options: &Options) -> Vec<String> {
    let others =
        [SERVER_CA_SECRET, ROOT_SECRET].map(|pointer| observed.named_secret(pointer).map(Into::into));
    let others = others.into_iter().flatten().chain(options.credentials_secret.clone());
    others.chain(client_secrets(observed, options)).collect()
}

/// A certificate in use, with its key and the CAs that it verifies against.
#[derive(Clone)]
pub struct KeyPair {
    pub certificate: Location,
    pub key: Location,
    pub identity: Identity,
    pub cas: Vec<Location>,
}

/// The TLS settings of the client port.
pub struct ClientTls {
    pub server: KeyPair,
    /// The client certificate for Quorate, with the CAs that the members trust for clients.
    pub operator: Option<KeyPair>,
}

pub struct CredentialReader<'a> {
    pub observed: &'a Observed,
    pub etcd: &'a EtcdContainer<'a>,
    pub flags: &'a Flags,
}

pub fn certificate_refusal(problem: impl Into<String>, remedy: &str) -> Refusal {
    Refusal::new(Reason::Certificates, problem, remedy)
}

impl CredentialReader<'_> {
    pub fn file(&self, flag: &str) -> Result<Location, Refusal> {
        let location = self.flags.get(flag).and_then(|path| self.etcd.file(path));
        let remedy = "Mount the certificates from Secrets first";
        location.ok_or_else(|| certificate_refusal(format!("--{flag} is not a file from a Secret"), remedy))
    }

    pub fn bundle(&self, locations: &[Location]) -> Option<Bundle> {
        let parse = |location| Bundle::parse(&self.observed.sources.read(location)?).ok();
        Bundle::of(locations.iter().filter_map(parse).flat_map(|bundle| bundle.certificates().to_vec()))
    }

    /// Loads a certificate and its key, and finds the first of `cas` that it verifies against.
    pub fn key_pair(
        &self,
        what: &str,
        (certificate, key): (Location, Location),
        cas: Vec<Location>,
        usages: &[Usage],
    ) -> Result<KeyPair, Refusal> {
        let reissue = "Reissue it from a CA, with that CA's certificate as ca.crt in the same Secret";
        let [pem, secret] =
            [&certificate, &key].map(|location| self.observed.sources.read(location).unwrap_or_default());
        let unusable =
            |error| certificate_refusal(format!("The {what} certificate or its key {error}"), reissue);
        let identity = Identity::parse(&pem, &secret).map_err(unusable)?;
        let mut why = quorate_tls::Error::UnknownIssuer;
        for ca in cas {
            let Some(bundle) = self.bundle(std::slice::from_ref(&ca)) else { continue };
            let verify = |usage: &Usage| identity.verify(&bundle, *usage, self.observed.now).map(drop);
            match usages.iter().try_for_each(verify) {
                Ok(()) => return Ok(KeyPair { certificate, key, identity, cas: vec![ca] }),
                Err(error) if why == quorate_tls::Error::UnknownIssuer => why = error,
                Err(_) => {}
            }
        }
        Err(certificate_refusal(format!("The {what} certificate {why}"), reissue))
    }

    pub fn client_tls(&self, options: &Options) -> Result<Option<ClientTls>, Refusal> {
        let urls = self.flags.get("listen-client-urls").unwrap_or("");
        let is_secure = urls.split(',').any(|url| {
            url.starts_with("https://") && !url.contains("127.0.0.1") && !url.contains("localhost")
        });
        if !is_secure && (self.flags.get("cert-file").is_none() || urls.contains("http://")) {
            return Ok(None);
        }
        if self.flags.get("cert-file").is_none() {
            let problem =
                "With --auto-tls, each member has a self-signed certificate that clients cannot verify";
            return Err(certificate_refusal(problem, "Give the client port a certificate from a CA first"));
        }
        let own = (self.file("cert-file")?, self.file("key-file")?);
        let clients = client_secrets(self.observed, options);
        let trusted = self.flags.get("trusted-ca-file").map(|_| self.file("trusted-ca-file")).transpose()?;
        let server_ca = self.observed.named_secret(SERVER_CA_SECRET);
        let named =
            chain(server_ca, clients.iter().map(String::as_str)).map(|it| Location::secret(it, "ca.crt"));
        let cas = chain(own.0.with_key("ca.crt"), trusted.clone()).chain(named);
        let server = self.key_pair("server", own.clone(), cas.collect(), &[Usage::Server])?;
        // With a trusted CA, etcd requires client certificates even without --client-cert-auth.
        let Some(trusted) = trusted else { return Ok(Some(ClientTls { server, operator: None })) };
        let given =
            clients.iter().map(|name| (Location::secret(name, "tls.crt"), Location::secret(name, "tls.key")));
        let mut candidates = given.chain(options.client_secret.is_none().then_some(own));
        let operator = candidates
            .find_map(|pair| self.key_pair("client", pair, vec![trusted.clone()], &[Usage::Client]).ok());
        let problem = "The members require a client certificate, and none was found";
        let remedy = "Pass --client-secret with the tls.crt and tls.key of a client that they trust";
        let operator = operator.ok_or_else(|| Refusal::new(Reason::CredentialsNeeded, problem, remedy))?;
        Ok(Some(ClientTls { server, operator: Some(operator) }))
    }

    pub fn password(&self, options: &Options) -> Option<Location> {
        let named = options.credentials_secret.as_deref().or(self.observed.named_secret(ROOT_SECRET));
        if let Some(name) = named {
            return Some(Location::secret(name, "password"));
        }
        let variable = |name: &str| self.etcd.variables.get(name).filter(|it| !it.value.is_empty());
        let in_file = || self.etcd.file(&variable("ETCD_ROOT_PASSWORD_FILE")?.value);
        variable("ETCD_ROOT_PASSWORD").and_then(|it| it.location.clone()).or_else(in_file)
    }
}

/// `None` if the certificates cannot be used. The planner reports why.
pub fn find_access(observed: &Observed, options: &Options) -> Option<Access> {
    let (etcd, flags) = &observed.etcd_container(observed.objects().pods.first()?)?;
    let reader = CredentialReader { observed, etcd, flags };
    let mut access = Access { password: reader.password(options), ..Access::default() };
    if let Some(ClientTls { server, operator }) = reader.client_tls(options).ok()? {
        let name =
            server.identity.leaf().names.first().map_or("localhost".into(), |name| name.replace('*', "any"));
        access.server = Some((name, server.cas.first()?.clone()));
        access.identity = operator.map(|pair| (pair.certificate, pair.key));
    }
    Some(access)
}
