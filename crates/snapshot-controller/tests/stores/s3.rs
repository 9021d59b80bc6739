//! S3, as MinIO serves it.

use anyhow::{Context, Result};
use http::Method;
use quorate_snapshot_controller::agent::Cause;
use serde_json::json;
use xtask::shell::Run;

use crate::agent::{Etcd, fails};
use crate::minio::{KMS_KEY, Minio};
use crate::stub::{Action, Stub, Token, error, header};

/// A time in the past, so that each request needs new credentials.
const EXPIRED: &str = "2020-01-01T00:00:00Z";

#[test]
fn a_locked_bucket_in_another_region_takes_files_that_kms_encrypts() -> Result<()> {
    let (etcd, minio) = (Etcd::start()?, Minio::start(false)?);
    let rule = "<Rule><DefaultRetention><Mode>COMPLIANCE</Mode><Days>1</Days></DefaultRetention></Rule>";
    let lock = format!(
        "<ObjectLockConfiguration><ObjectLockEnabled>Enabled</ObjectLockEnabled>{rule}</ObjectLockConfiguration>"
    );
    minio.put("/backups?object-lock=", &lock)?;
    // MinIO checks a checksum that it gets. AWS also demands one, and some servers refuse the newer kinds.
    let address = minio.0.address;
    let strict = Stub::start(move |head, _| {
        let has_newer = head.headers.keys().any(|name| name.as_str().starts_with("x-amz-checksum"));
        let lacks_md5 = head.method == Method::PUT && !header(head, "authorization").contains("content-md5");
        if has_newer || lacks_md5 { error(400, "InvalidRequest") } else { Action::Forward(address) }
    })?;
    let mut agent = minio.agent(&etcd)?;
    agent.set("endpoint", strict.url()).set("kmsKeyID", KMS_KEY).does_everything()?;
    for name in ["small.db", "large.db"] {
        let head = minio.curl("s3", &format!("/backups/etcd/{name}")).arg("--head").read()?.to_lowercase();
        assert!(head.contains("object-lock-mode: compliance"), "{head}");
        assert!(head.contains("encryption: aws:kms") && head.contains(KMS_KEY), "{head}");
    }

    // This is how AWS's console makes a folder.
    minio.put("/backups/etcd/made/", "")?;
    assert_eq!(agent.list("made"), Ok(Vec::new()));

    fails(agent.set("kmsKeyID", "other").save("a.db"), Cause::Refused, "cannot use the KMS key");
    fails(
        agent.set("kmsKeyID", KMS_KEY).set("bucket", "none").fetch("a.db"),
        Cause::Refused,
        "no such bucket",
    );
    fails(agent.save("a.db"), Cause::Refused, "no such bucket");
    fails(agent.list(""), Cause::Refused, "no such bucket");
    fails(
        agent.set("bucket", "backups").set("region", "us-east-1").save("a.db"),
        Cause::Refused,
        "check the region",
    );
    Ok(())
}

#[test]
fn a_name_that_is_taken_after_the_checks_is_not_overwritten() -> Result<()> {
    let (etcd, minio) = (Etcd::start()?, Minio::start(false)?);
    let address = minio.0.address;
    let late = Stub::start(move |head, _| match head.method {
        Method::HEAD => error(404, ""),
        Method::DELETE if head.headers.contains_key("x-amz-server-side-encryption") => {
            error(400, "InvalidArgument")
        }
        _ => Action::Forward(address),
    })?;
    let mut agent = minio.agent(&etcd)?;
    let first = agent.set("kmsKeyID", KMS_KEY).save("a.db").unwrap();
    fails(agent.set("endpoint", late.url()).save("a.db"), Cause::Exists, "already there");
    etcd.grow()?;
    fails(agent.save("a.db"), Cause::Exists, "already there");
    assert_eq!(agent.fetch("a.db"), Ok(first));
    let uploads = minio.curl("s3", "/backups?prefix=etcd%2Fa.db&uploads=").read()?;
    assert!(uploads.contains("ListMultipartUploadsResult") && !uploads.contains("<Upload>"), "{uploads}");
    Ok(())
}

/// The stand-ins for AWS's two sources of credentials hand out a real session of MinIO's.
#[test]
fn irsa_and_pod_identity_renew_their_credentials_with_the_latest_token() -> Result<()> {
    let (etcd, minio, token) = (Etcd::start()?, Minio::start(false)?, Token::new()?);
    let session = minio.curl("sts", "/").args(["--data", "Action=AssumeRole&Version=2011-06-15"]).read()?;
    let field = |name: &str| session.split(&format!("<{name}>")).nth(1)?.split('<').next().map(String::from);
    let [id, key, session] = ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(field);
    let ((id, key), session) = id.zip(key).zip(session).context("MinIO gave no session")?;
    let xml = format!(
        "<Response><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>{id}</AccessKeyId>\
         <SecretAccessKey>{key}</SecretAccessKey><SessionToken>{session}</SessionToken>\
         <Expiration>{EXPIRED}</Expiration></Credentials></AssumeRoleWithWebIdentityResult></Response>"
    );
    let json = json!({"AccessKeyId": id, "SecretAccessKey": key, "Token": session, "Expiration": EXPIRED});
    let current = token.clone();
    let aws = Stub::start(move |head, _| match head.uri.query().unwrap_or_default() {
        query if query.contains("RoleArn=backup&") && current.redeem(query) => {
            Action::Answer(200, xml.clone())
        }
        "" if current.redeem(header(head, "authorization")) => Action::Answer(200, json.to_string()),
        query => Action::Answer(403, format!("<Code>AccessDenied</Code><Message>{query}</Message>")),
    })?;

    let mut irsa = minio.stranger(&etcd)?;
    irsa.set("serviceAccountName", "backup").env("AWS_ENDPOINT_URL_STS", aws.url());
    // The location's author must not get a token that is good at AWS.
    let stranger = irsa.elsewhere.url();
    irsa.set("stsEndpoint", &*stranger);
    irsa.env("AWS_ROLE_ARN", "backup").env("AWS_WEB_IDENTITY_TOKEN_FILE", token.path().display());
    irsa.save("irsa.db").unwrap();
    assert!(aws.requests().len() > 1);
    let message = fails(irsa.env("AWS_ROLE_ARN", "other").fetch("irsa.db"), Cause::Refused, "");
    assert!(message.ends_with("irsa.db: STS refuses the ServiceAccount (AccessDenied)"), "{message}");
    fails(irsa.set("proxy", stranger).save("a.db"), Cause::Refused, "could reuse the token");

    // Only the bucket is exempt from the proxy, and the node's agent must be reached without it all the same.
    let (mut pod, before) = (minio.stranger(&etcd)?, aws.requests().len());
    pod.set("serviceAccountName", "backup")
        .set("endpoint", format!("http://localhost:{}", minio.0.address.port()));
    pod.env("NO_PROXY", "localhost")
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/v1/credentials", aws.url()));
    pod.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token.path().display()).round_trip("pod.db");
    assert!(aws.requests().len() > before + 2);
    assert!(irsa.elsewhere.requests().is_empty() && pod.elsewhere.requests().is_empty());

    // A location with a Secret uses no identity, and one with an identity that is missing uses nothing else.
    fails(
        pod.set("serviceAccountName", ()).save("a.db"),
        Cause::Refused,
        "its Secret has no AWS_ACCESS_KEY_ID",
    );
    let mut none = minio.agent(&etcd)?;
    none.set("credentialsSecretRef", ()).set("serviceAccountName", "backup");
    fails(none.save("a.db"), Cause::Refused, "its ServiceAccount has no AWS identity");
    assert!(none.elsewhere.requests().is_empty());
    Ok(())
}
