//! The peers' CA and certificate.

use anyhow::Context;
use k8s_openapi::{
    ByteString,
    api::core::v1::Secret,
    apimachinery::pkg::apis::meta::v1::ObjectMeta,
    jiff::{Timestamp, tz::TimeZone},
};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose, date_time_ymd,
};

const YEARS: i32 = 10;

pub fn new_ca(metadata: ObjectMeta, now: Timestamp) -> anyhow::Result<Secret> {
    let mut params = params(&metadata, Vec::new(), now)?;
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let key = KeyPair::generate()?;
    let certificate = params.self_signed(&key)?.pem();
    Ok(secret(metadata, &certificate, &key, &certificate))
}

/// One certificate serves every member. Its wildcard is safe because its CA signs for this cluster alone.
pub fn new_peer_certificate(
    metadata: ObjectMeta,
    cluster: &str,
    ca: &Secret,
    now: Timestamp,
) -> anyhow::Result<Secret> {
    let field = |key: &str| {
        let bytes =
            ca.data.as_ref().and_then(|data| data.get(key)).with_context(|| format!("it has no {key}"))?;
        anyhow::Ok(std::str::from_utf8(&bytes.0)?)
    };
    let issuer = Issuer::from_ca_cert_pem(field("tls.crt")?, KeyPair::from_pem(field("tls.key")?)?)?;
    let namespace = metadata.namespace.as_deref().unwrap_or_default();
    let mut params =
        params(&metadata, vec![format!("*.{namespace}.svc"), format!("*.{cluster}.{namespace}.svc")], now)?;
    params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    Ok(secret(metadata, &params.signed_by(&key, &issuer)?.pem(), &key, field("tls.crt")?))
}

fn params(metadata: &ObjectMeta, names: Vec<String>, now: Timestamp) -> anyhow::Result<CertificateParams> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, metadata.name.clone().unwrap_or_default());
    // From yesterday, for nodes whose clocks are behind.
    let start = now.to_zoned(TimeZone::UTC).date().yesterday()?;
    let (year, month, day) = (start.year().into(), start.month().unsigned_abs(), start.day().unsigned_abs());
    params.not_before = date_time_ymd(year, month, day);
    params.not_after = date_time_ymd(year + YEARS, month, day.min(28));
    Ok(params)
}

fn secret(metadata: ObjectMeta, certificate: &str, key: &KeyPair, ca: &str) -> Secret {
    let data = [("tls.crt", certificate), ("tls.key", &key.serialize_pem()), ("ca.crt", ca)]
        .map(|(name, pem)| (name.to_owned(), ByteString(pem.into())));
    Secret { metadata, type_: Some("kubernetes.io/tls".into()), data: Some(data.into()), ..Secret::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_mounted_secret_holds_the_ca_but_not_its_key() {
        let meta =
            ObjectMeta { name: Some("db".into()), namespace: Some("ns".into()), ..ObjectMeta::default() };
        let after_leap_day = "2028-03-01T00:00:00Z".parse().unwrap();
        let ca = new_ca(meta.clone(), after_leap_day).unwrap();
        let peer = new_peer_certificate(meta.clone(), "db", &ca, after_leap_day).unwrap().data.unwrap();
        let ca = ca.data.unwrap();
        assert_eq!(peer["ca.crt"], ca["tls.crt"]);
        assert!(peer.values().all(|value| *value != ca["tls.key"]));

        let error = new_peer_certificate(meta, "db", &Secret::default(), after_leap_day).unwrap_err();
        assert_eq!(error.to_string(), "it has no tls.crt");
    }
}
