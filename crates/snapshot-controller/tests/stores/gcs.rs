//! Google Cloud Storage. fake-gcs-server takes no uploads through the XML API. So those go to MinIO, whose API that
//! one follows, through a relay with the differences that Google documents.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use anyhow::Result;
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use http::{HeaderValue, Method, request::Parts};
use quorate_snapshot_controller::agent::Cause;
use serde_json::{Value, json};
use tempfile::TempDir;
use xtask::{shell::Run, shell::retry, tools::stores};

use crate::agent::{Agent, Etcd, fails};
use crate::minio::Minio;
use crate::server::Server;
use crate::stub::{Action, Stub, error, header};

const EMAIL: &str = "backup@project.test";

fn open_bucket() -> Result<Minio> {
    let minio = Minio::start(false)?;
    let bucket = ["arn:aws:s3:::backups", "arn:aws:s3:::backups/*"];
    let statement = json!({"Effect": "Allow", "Principal": "*", "Action": "s3:*", "Resource": bucket});
    minio.put("/backups?policy=", &json!({"Version": "2012-10-17", "Statement": [statement]}).to_string())?;
    Ok(minio)
}

fn translate(head: &mut Parts, accepts: impl Fn(&str) -> bool, minio: SocketAddr) -> Action {
    if !header(head, "authorization").strip_prefix("Bearer ").is_some_and(accepts) {
        return error(401, "AuthenticationRequired");
    }
    head.headers.remove("authorization");
    head.headers.remove("if-none-match");
    match head.headers.remove("x-goog-if-generation-match") {
        Some(_) if head.uri.query().is_some() => return error(400, "NotImplemented"),
        Some(generation) if generation == "0" => {
            drop(head.headers.insert("if-none-match", HeaderValue::from_static("*")))
        }
        _ => {}
    }
    Action::Forward(minio)
}

fn is_from_key(token: &str) -> bool {
    let claims = token.split('.').nth(1).and_then(|claims| BASE64_URL_SAFE_NO_PAD.decode(claims).ok());
    claims
        .and_then(|claims| serde_json::from_slice::<Value>(&claims).ok())
        .is_some_and(|it| it["iss"] == EMAIL)
}

fn with_key<'a>(etcd: &'a Etcd, endpoint: &str) -> Result<Agent<'a>> {
    let key = Command::new("openssl").args(["genpkey", "-algorithm", "RSA"]).read()?;
    let gcs_location = json!({"endpoint": endpoint, "bucket": "backups", "key": "etcd", "credentialsSecretRef": {"name": "gcs"}});
    let mut agent = Agent::new(etcd, json!({"gcs": gcs_location}))?;
    let key =
        json!({"type": "service_account", "private_key": key, "private_key_id": "1", "client_email": EMAIL});
    agent.env("GOOGLE_SERVICE_ACCOUNT_KEY", key).env("QUORATE_SECRET_ENDPOINTS", endpoint);
    Ok(agent)
}

#[test]
fn a_service_accounts_key_works_only_at_an_endpoint_that_its_secret_lists() -> Result<()> {
    let (etcd, minio) = (Etcd::start()?, open_bucket()?);
    let address = minio.0.address;
    let gcs = Stub::start(move |head, _| translate(head, is_from_key, address))?;
    let mut agent = with_key(&etcd, &gcs.url())?;
    agent.does_everything()?;
    let uploads: Vec<_> = gcs.requests().into_iter().filter(|head| head.method == Method::PUT).collect();
    assert!(uploads.len() >= 4 && uploads.iter().all(|head| head.headers.contains_key("content-md5")));
    fails(agent.set("bucket", "none").fetch("small.db"), Cause::Refused, "gs://none/etcd/small.db: ");

    fails(agent.set("endpoint", agent.elsewhere.url()).save("a.db"), Cause::Refused, "could reuse the token");
    agent.set("endpoint", gcs.url());
    fails(agent.set("proxy", agent.elsewhere.url()).save("a.db"), Cause::Refused, "could reuse the token");
    agent.set("proxy", ()).env("GOOGLE_SERVICE_ACCOUNT_KEY", r#""a secret""#);
    assert!(
        !fails(agent.save("a.db"), Cause::Refused, "is not a service account's key").contains("a secret")
    );
    fails(agent.env("GOOGLE_SERVICE_ACCOUNT_KEY", "").save("a.db"), Cause::Refused, "has no key.json");
    assert!(agent.elsewhere.requests().is_empty());
    Ok(())
}

#[test]
fn a_name_that_is_taken_during_the_upload_is_not_overwritten() -> Result<()> {
    let (etcd, minio, is_hidden) = (Etcd::start()?, open_bucket()?, Arc::new(AtomicU32::new(1)));
    let (address, hides) = (minio.0.address, is_hidden.clone());
    let gcs = Stub::start(move |head, _| match head.method {
        Method::HEAD if hides.swap(0, SeqCst) == 1 => error(404, ""),
        _ => translate(head, is_from_key, address),
    })?;
    let agent = with_key(&etcd, &gcs.url())?;
    let first = agent.save("a.db").unwrap();
    for _ in ["one part", "several"] {
        is_hidden.store(1, SeqCst);
        fails(agent.save("a.db"), Cause::Exists, "already there");
        etcd.grow()?;
    }
    assert_eq!(agent.fetch("a.db"), Ok(first));
    Ok(())
}

#[test]
fn gkes_metadata_server_is_asked_for_each_new_token_and_never_through_a_proxy() -> Result<()> {
    let (etcd, minio, serial) = (Etcd::start()?, open_bucket()?, Arc::new(AtomicU32::new(0)));
    let (address, latest) = (minio.0.address, serial.clone());
    let is_latest = move |token: &str| token == latest.load(SeqCst).to_string();
    let gcs = Stub::start(move |head, _| translate(head, &is_latest, address))?;
    let metadata = Stub::start(move |_, _| {
        let token = (serial.fetch_add(1, SeqCst) + 1).to_string();
        Action::Answer(200, json!({"access_token": token, "expires_in": 0}).to_string())
    })?;
    let endpoint = format!("http://localhost:{}", gcs.address.port());
    let location =
        json!({"gcs": {"endpoint": endpoint, "bucket": "backups", "serviceAccountName": "backup"}});
    let mut agent = Agent::new(&etcd, location)?;
    agent.env("NO_PROXY", "localhost").env("GCE_METADATA_HOST", metadata.address);

    fails(agent.save("a.db"), Cause::Refused, "QUORATE_TRUSTED_ENDPOINTS");
    assert!(gcs.requests().is_empty());
    agent.env("QUORATE_TRUSTED_ENDPOINTS", endpoint).round_trip("a.db");
    assert!(metadata.requests().len() >= 3 && agent.elsewhere.requests().is_empty());

    agent.env("GCE_METADATA_HOST", agent.elsewhere.address);
    fails(agent.fetch("a.db"), Cause::Refused, "the GKE metadata server refuses the ServiceAccount");
    Ok(())
}

#[test]
fn the_emulators_files_are_listed_fetched_and_removed() -> Result<()> {
    let (etcd, data) = (Etcd::start()?, TempDir::new()?);
    let mut claim = Agent::new(&etcd, json!({"pvc": {"claimName": "seed", "subPath": "backups/etcd"}}))?;
    claim.mount = Some(data.path().into());
    let saved = claim.save("a b/one+.db").unwrap();
    let emulator = Server::start(|address, _| {
        let mut server = Command::new(stores::fake_gcs_server()?);
        server.env_clear().args(["-scheme=http", "-backend=memory", "-data"]).arg(data.path());
        server.args([format!("-host={}", address.ip()), format!("-port={}", address.port())]);
        server.arg(format!("-public-host={address}"));
        Ok(server)
    })?;
    retry("the emulator's files", 60, || emulator.curl("/storage/v1/b/backups").read())?;
    let agent = with_key(&etcd, &emulator.endpoint())?;
    assert_eq!(agent.list("a b"), Ok(vec![format!("one+.db {}", saved.0)]));
    assert_eq!((agent.fetch("a b/one+.db"), agent.remove("a b/one+.db")), (Ok(saved), Ok(())));
    fails(agent.fetch("a b/one+.db"), Cause::Missing, "gs://backups/etcd/a b/one+.db: there is no such file");
    Ok(())
}
