//! Issuing certificates.

use k8s_openapi::jiff::Timestamp;
use rcgen::{CertificateParams, ExtendedKeyUsagePurpose, Issuer, KeyPair, KeyUsagePurpose};
use time::OffsetDateTime;

use crate::{Error, Identity, Issued, Usage, Validity};

/// What a leaf certificate should say.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Request {
    pub common_name: String,
    /// DNS names and addresses.
    pub names: Vec<String>,
    pub usages: Vec<Usage>,
    pub validity: Validity,
}

pub struct Authority(Issuer<'static, KeyPair>);

impl Authority {
    pub fn generate(common_name: &str, validity: Validity) -> Result<Issued, Error> {
        let params = ca_params(common_name, validity)?;
        let key = new_key()?;
        let certificate = params.self_signed(&key).map_err(Error::refused)?;
        Ok(Issued { certificate: certificate.pem(), key: key.serialize_pem() })
    }

    pub fn load(certificate: &[u8], key: &[u8]) -> Result<Self, Error> {
        Self::new(&Identity::parse(certificate, key)?)
    }

    pub fn new(identity: &Identity) -> Result<Self, Error> {
        Issuer::from_ca_cert_der(&identity.leaf().der, key_pair(identity)?).map(Self).map_err(Error::refused)
    }

    /// Signs another CA, so that clients which trust only this CA accept the other's certificates.
    pub fn cross_sign(&self, successor: &Identity, validity: Validity) -> Result<String, Error> {
        let mut params = ca_params(&successor.leaf().common_name, validity)?;
        params.use_authority_key_identifier_extension = true;
        Ok(params.signed_by(&key_pair(successor)?, &self.0).map_err(Error::refused)?.pem())
    }

    pub fn issue(&self, request: &Request) -> Result<Issued, Error> {
        let mut params = params(&request.common_name, request.names.clone(), request.validity)?;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.use_authority_key_identifier_extension = true;
        let purpose = |usage: &Usage| match usage {
            Usage::Server => ExtendedKeyUsagePurpose::ServerAuth,
            Usage::Client => ExtendedKeyUsagePurpose::ClientAuth,
        };
        params.extended_key_usages = request.usages.iter().map(purpose).collect();
        let key = new_key()?;
        let certificate = params.signed_by(&key, &self.0).map_err(Error::refused)?;
        Ok(Issued { certificate: certificate.pem(), key: key.serialize_pem() })
    }
}

/// P-256, because Go takes many times longer over a handshake with rcgen's default, P-384.
fn new_key() -> Result<KeyPair, Error> {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).map_err(Error::refused)
}

fn key_pair(identity: &Identity) -> Result<KeyPair, Error> {
    KeyPair::from_pem(&identity.pem().key).map_err(|_| Error::UnusableKey)
}

fn ca_params(common_name: &str, validity: Validity) -> Result<CertificateParams, Error> {
    let mut params = params(common_name, Vec::new(), validity)?;
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::DigitalSignature];
    Ok(params)
}

fn params(common_name: &str, names: Vec<String>, validity: Validity) -> Result<CertificateParams, Error> {
    let time =
        |time: Timestamp| OffsetDateTime::from_unix_timestamp(time.as_second()).map_err(Error::refused);
    let mut params = CertificateParams::new(names).map_err(Error::refused)?;
    (params.not_before, params.not_after) = (time(validity.from)?, time(validity.until)?);
    params.distinguished_name = rcgen::DistinguishedName::new();
    match common_name {
        // Java refuses a certificate that has neither a subject nor other names.
        "" => params.distinguished_name.push(rcgen::DnType::OrganizationName, "Quorate"),
        name => params.distinguished_name.push(rcgen::DnType::CommonName, name),
    }
    Ok(params)
}
