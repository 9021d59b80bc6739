use std::fs;

use anyhow::Result;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use quorate_redpanda::{Access, AccessError, Error};
use quorate_tls::{Authority, Issued, Request, Usage, Validity};
use serde_json::json;

use crate::local::{Local, NAME, becomes};

/// A CA's certificate, and a leaf that it signed.
fn certificates(ca_name: &str) -> Result<(String, Issued)> {
    let validity = Validity::starting(Timestamp::now(), SignedDuration::from_hours(1));
    let ca = Authority::generate(ca_name, validity)?;
    let usages = vec![Usage::Server, Usage::Client];
    let request = Request { common_name: "rp".into(), names: vec![NAME.into()], usages, validity };
    let leaf = Authority::load(ca.certificate.as_bytes(), ca.key.as_bytes())?.issue(&request)?;
    Ok((ca.certificate, leaf))
}

fn tls(ca: &str, leaf: Option<&Issued>) -> Result<Access, AccessError> {
    Access::default().with_tls(ca.as_bytes(), leaf.map(|l| (l.certificate.as_bytes(), l.key.as_bytes())))
}

#[tokio::test]
async fn tls_checks_the_authority_the_name_and_if_asked_the_client() -> Result<()> {
    let ((ca, leaf), (other_ca, other_leaf)) = (certificates("ours")?, certificates("theirs")?);
    let mut broker = Local::new(&json!({}));
    for (file, text) in [("ca.crt", &ca), ("tls.crt", &leaf.certificate), ("tls.key", &leaf.key)] {
        fs::write(broker.file(file), text)?;
    }
    broker.config["admin_api_tls"] = json!([{
        "name": "internal", "enabled": true, "cert_file": broker.file("tls.crt"),
        "key_file": broker.file("tls.key"), "truststore_file": broker.file("ca.crt"),
    }]);
    let refuses = async |broker: &Local, name, access, why| {
        let outcome = broker.admin_with(name, &access).is_ready().await;
        assert!(matches!(&outcome, Err(Error::Tls(cause)) if cause.contains(why)), "{outcome:?}");
    };

    broker.start();
    let admin = broker.admin_with(&format!("{NAME}."), &tls(&ca, None)?);
    becomes(true, async || Ok(admin.is_ready().await?)).await?;
    refuses(&broker, "rp-0.rp.other.svc", tls(&ca, None)?, "not valid for name").await;
    refuses(&broker, NAME, tls(&other_ca, None)?, "UnknownIssuer").await;
    refuses(&broker, NAME, Access::default(), "may require TLS").await;

    broker.config["admin_api_tls"][0]["require_client_auth"] = true.into();
    broker.start();
    let admin = broker.admin_with(NAME, &tls(&ca, Some(&leaf))?);
    becomes(true, async || Ok(admin.is_ready().await?)).await?;
    refuses(&broker, NAME, tls(&ca, None)?, "CertificateRequired").await;
    refuses(&broker, NAME, tls(&ca, Some(&other_leaf))?, "UnknownCA").await;

    let mismatched = Issued { key: other_leaf.key, ..leaf };
    assert!(tls(&ca, Some(&mismatched)).unwrap_err().to_string().starts_with("tls.key is not the key"));
    assert!(tls("", None).unwrap_err().to_string().starts_with("ca.crt holds no"));
    Ok(())
}

#[tokio::test]
async fn credentials_decide_what_may_be_read_and_changed() -> Result<()> {
    let mut broker = Local::new(&json!({"superusers": ["admin"]}));
    broker.env = vec![("RP_BOOTSTRAP_USER", "admin:pass word:SCRAM-SHA-256".into())];
    broker.start();
    broker.sees_health().await?;
    let access = |password: &str| Access::default().with_user(b"admin", password.as_bytes()).unwrap();
    let [right, wrong] = ["pass word", "other"].map(|password| broker.admin_with(NAME, &access(password)));
    let anonymous = broker.admin();
    wrong.node_config().await?;

    broker.set(json!({"admin_api_require_auth": true})).await?;
    anonymous.health().await?;
    assert_eq!(anonymous.brokers().await, Err(Error::Unauthorized));
    assert_eq!(anonymous.node_config().await, Err(Error::Forbidden));
    assert_eq!(wrong.health().await, Err(Error::Unauthorized));
    right
        .patch_cluster_config(&serde_json::from_value(json!({"upsert": {}, "remove": ["superusers"]}))?)
        .await?;
    right.brokers().await?;
    assert_eq!(right.node_config().await, Err(Error::Forbidden));

    assert!(!format!("{right:?}").contains("Basic"));
    assert_eq!(Access::default().with_user(b"a:b", b"").unwrap_err(), AccessError::UserName);
    Ok(())
}
