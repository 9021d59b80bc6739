//! A certificate chain with its key.

use std::{fmt, sync::Arc, time::Duration};

use k8s_openapi::jiff::Timestamp;
use rustls::pki_types::{PrivateKeyDer, UnixTime, pem::PemObject};
use rustls::sign::CertifiedKey;
use webpki::{EndEntityCert, KeyUsage};

use crate::certificate::{Bundle, Certificate, Usage, encode_pem, tidy_pem};
use crate::{Error, provider::provider};

/// A certificate and its key, as PEM.
#[derive(Clone, PartialEq, Eq)]
pub struct Issued {
    pub certificate: String,
    pub key: String,
}

#[derive(Clone)]
pub struct Identity {
    leaf: Certificate,
    intermediates: Vec<Certificate>,
    key_pem: String,
    pub(crate) key: Arc<CertifiedKey>,
}

impl fmt::Debug for Identity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Identity").field("leaf", &self.leaf.common_name).finish_non_exhaustive()
    }
}

impl PartialEq for Identity {
    /// Each key matches its certificate, so comparing the certificates is enough.
    fn eq(&self, other: &Self) -> bool {
        self.key.cert == other.key.cert
    }
}

impl Identity {
    /// Reads a chain, leaf first, and the leaf's key.
    pub fn parse(chain: &[u8], key: &[u8]) -> Result<Self, Error> {
        let mut chain = Certificate::parse_all(chain)?.into_iter();
        let leaf = chain.next().ok_or(Error::NoCertificate)?;
        let intermediates: Vec<_> = chain.collect();

        let is_encrypted = || key.windows(9).any(|word| word == b"ENCRYPTED");
        let der = PrivateKeyDer::from_pem_slice(&tidy_pem(key))
            .map_err(|_| if is_encrypted() { Error::EncryptedKey } else { Error::NoKey })?;
        let label = match der {
            PrivateKeyDer::Pkcs1(_) => "RSA PRIVATE KEY",
            PrivateKeyDer::Sec1(_) => "EC PRIVATE KEY",
            _ => "PRIVATE KEY",
        };
        let key_pem = encode_pem(label, der.secret_der());
        let signer = provider().key_provider.load_private_key(der).map_err(|_| Error::UnusableKey)?;
        let chain = [&leaf].into_iter().chain(&intermediates).map(|certificate| certificate.der.clone());
        let key = CertifiedKey::new(chain.collect(), signer);
        match key.keys_match() {
            Ok(()) => Ok(Self { leaf, intermediates, key_pem, key: Arc::new(key) }),
            Err(rustls::Error::InconsistentKeys(_)) => Err(Error::KeyMismatch),
            Err(_) => Err(Error::refused(
                "it is not a well-formed X.509 version 3 certificate; `openssl x509 -req` makes one only with `-extfile`",
            )),
        }
    }

    pub fn leaf(&self) -> &Certificate {
        &self.leaf
    }

    /// The leaf, and then whatever was stored after it.
    pub fn chain(&self) -> impl Iterator<Item = &Certificate> {
        [&self.leaf].into_iter().chain(&self.intermediates)
    }

    /// The chain and key as plain PEM, without whatever else their files held.
    pub fn pem(&self) -> Issued {
        Issued { certificate: self.chain().map(Certificate::pem).collect(), key: self.key_pem.clone() }
    }

    /// Checks what a peer that trusts `bundle` would, apart from the name. Returns the CA that signed it.
    pub fn verify<'a>(
        &self,
        bundle: &'a Bundle,
        usage: Usage,
        now: Timestamp,
    ) -> Result<&'a Certificate, Error> {
        let leaf = EndEntityCert::try_from(&self.leaf.der).map_err(Error::refused)?;
        let now = UnixTime::since_unix_epoch(Duration::from_secs(now.as_second().unsigned_abs()));
        let usage = match usage {
            Usage::Server => KeyUsage::server_auth(),
            Usage::Client => KeyUsage::client_auth(),
        };
        let algorithms = provider().signature_verification_algorithms.all;
        let intermediates = self.key.cert.get(1..).unwrap_or_default();

        // A CA that was renewed with the same key may be listed twice. The one that lasts longer counts.
        let mut authorities: Vec<_> = bundle.certificates().iter().collect();
        authorities.sort_by_key(|authority| std::cmp::Reverse(authority.validity.until));
        let mut failure = Error::UnknownIssuer;
        for authority in authorities {
            let Ok(anchor) = webpki::anchor_from_trusted_cert(&authority.der) else { continue };
            match leaf.verify_for_usage(algorithms, &[anchor], intermediates, now, usage, None, None) {
                Ok(_) => return Ok(authority),
                Err(webpki::Error::UnknownIssuer | webpki::Error::InvalidSignatureForPublicKey) => {}
                Err(webpki::Error::UnsupportedSignatureAlgorithmForPublicKeyContext(_)) => {}
                Err(webpki::Error::CaUsedAsEndEntity) => {
                    failure = Error::refused("it is a CA's own certificate; have that CA sign another");
                }
                Err(other) => failure = Error::refused(other),
            }
        }
        Err(failure)
    }
}
