//! Certificates, and the PEM text that they are read from.

use std::net::IpAddr;

use derive_more::Display;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use pem::{EncodeConfig, LineEnding, Pem};
use rustls::pki_types::{CertificateDer, pem::PemObject};
use sha2::{Digest, Sha256};
use x509_parser::{extensions::GeneralName, prelude::X509Certificate, time::ASN1Time};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Validity {
    pub from: Timestamp,
    pub until: Timestamp,
}

impl Validity {
    /// Lasts for `lifetime` from `now`. It starts earlier, by a tenth of that and at most an hour, so that
    /// a machine whose clock is behind accepts it.
    pub fn starting(now: Timestamp, lifetime: SignedDuration) -> Self {
        let slack = (lifetime / 10).min(SignedDuration::from_hours(1));
        let from = now.checked_sub(slack).unwrap_or(now);
        Self { from, until: now.checked_add(lifetime).unwrap_or(Timestamp::MAX) }
    }

    /// Whether clearly more than `lifetime` is left. The slack is for a clock that is behind the issuer's.
    pub fn outlasts(self, now: Timestamp, lifetime: SignedDuration) -> bool {
        self.until.duration_since(now) > lifetime * 11 / 10
    }

    /// When a third of it is left.
    pub fn renewal(self) -> Timestamp {
        self.until.checked_sub(self.until.duration_since(self.from) / 3).unwrap_or(self.from)
    }
}

#[derive(Clone, Copy, Debug, Display, PartialEq, Eq)]
pub enum Usage {
    #[display("server auth")]
    Server,
    #[display("client auth")]
    Client,
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Certificate {
    pub der: CertificateDer<'static>,
    pub common_name: String,
    pub validity: Validity,
    /// DNS names and addresses.
    pub names: Vec<String>,
    pub usages: Vec<Usage>,
    pub is_ca: bool,
}

impl Certificate {
    /// Every certificate in a PEM file, of which there is at least one. Other blocks and text are skipped.
    pub(crate) fn parse_all(pem: &[u8]) -> Result<Vec<Self>, Error> {
        let all = CertificateDer::pem_slice_iter(&tidy_pem(pem))
            .map(|der| der.ok().and_then(Self::decode).ok_or(Error::MalformedCertificate))
            .collect::<Result<Vec<_>, _>>()?;
        if all.is_empty() { Err(Error::NoCertificate) } else { Ok(all) }
    }

    fn decode(der: CertificateDer<'static>) -> Option<Self> {
        let (_, parsed) = x509_parser::parse_x509_certificate(&der).ok()?;
        // The year 9999, which means "never", is just past what a Timestamp holds.
        let time = |time: ASN1Time| Timestamp::from_second(time.timestamp()).unwrap_or(Timestamp::MAX);
        let (from, until) = (time(parsed.validity().not_before), time(parsed.validity().not_after));
        let common_name = parsed.subject().iter_common_name().next().and_then(|name| name.as_str().ok());
        Some(Self {
            common_name: common_name.unwrap_or_default().into(),
            validity: Validity { from, until },
            names: names(&parsed)?,
            usages: usages(&parsed)?,
            is_ca: parsed.is_ca(),
            der: der.clone(),
        })
    }

    /// Whether a client that dials `name` accepts this. A `name` that starts with `*.` needs that wildcard.
    pub fn covers(&self, name: &str) -> bool {
        let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
        let has = |name: &str| self.names.iter().any(|own| own.eq_ignore_ascii_case(name));
        has(name) || wildcard.is_some_and(|wildcard| has(&wildcard))
    }

    /// Whether `issuer`'s key made the signature, whatever the dates say.
    pub fn is_signed_by(&self, issuer: &Self) -> bool {
        match [self, issuer].map(|certificate| x509_parser::parse_x509_certificate(&certificate.der)) {
            [Ok((_, own)), Ok((_, issuer))] => own.verify_signature(Some(issuer.public_key())).is_ok(),
            _ => false,
        }
    }

    pub fn pem(&self) -> String {
        encode_pem("CERTIFICATE", &self.der)
    }

    /// Sixteen hex digits that tell certificates apart.
    pub fn fingerprint(&self) -> String {
        format!("{:.16x}", Sha256::digest(&self.der))
    }
}

fn names(certificate: &X509Certificate) -> Option<Vec<String>> {
    let Some(extension) = certificate.subject_alternative_name().ok()? else { return Some(Vec::new()) };
    let name = |name: &GeneralName| match *name {
        GeneralName::DNSName(name) => Some(name.to_owned()),
        GeneralName::IPAddress(bytes) => {
            let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
            Some(v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()?.to_string())
        }
        _ => None,
    };
    Some(extension.value.general_names.iter().filter_map(name).collect())
}

/// A certificate that lists no usage has them all.
fn usages(certificate: &X509Certificate) -> Option<Vec<Usage>> {
    let listed = certificate.extended_key_usage().ok()?.map(|extension| extension.value);
    let allowed = [
        (Usage::Server, listed.is_none_or(|listed| listed.server_auth)),
        (Usage::Client, listed.is_none_or(|listed| listed.client_auth)),
    ];
    Some(allowed.into_iter().filter_map(|(usage, is_allowed)| is_allowed.then_some(usage)).collect())
}

/// One or more trusted CAs.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Bundle(Vec<Certificate>);

impl Bundle {
    pub fn parse(pem: &[u8]) -> Result<Self, Error> {
        Self::of(Certificate::parse_all(pem)?).ok_or(Error::NoCertificate)
    }

    /// Sorts them and drops repeats, so that the same CAs always make the same bundle.
    pub fn of(certificates: impl IntoIterator<Item = Certificate>) -> Option<Self> {
        let mut all: Vec<_> = certificates.into_iter().collect();
        all.sort_by(|a, b| (a.validity.from, a.der.as_ref()).cmp(&(b.validity.from, b.der.as_ref())));
        all.dedup();
        (!all.is_empty()).then_some(Self(all))
    }

    pub fn pem(&self) -> String {
        self.0.iter().map(Certificate::pem).collect()
    }

    pub fn certificates(&self) -> &[Certificate] {
        &self.0
    }
}

/// Takes off what editors and YAML leave behind: a byte-order mark, and spaces around lines.
pub(crate) fn tidy_pem(pem: &[u8]) -> Vec<u8> {
    let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(pem);
    pem.split(|byte| matches!(byte, b'\n' | b'\r')).map(<[u8]>::trim_ascii).collect::<Vec<_>>().join(&b'\n')
}

pub(crate) fn encode_pem(label: &str, der: &[u8]) -> String {
    pem::encode_config(&Pem::new(label, der), EncodeConfig::new().set_line_ending(LineEnding::LF))
}
