//! Azure Blob Storage, as Azurite serves it.

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_URL_SAFE_NO_PAD};
use k8s_openapi::jiff::Timestamp;
use quorate_snapshot_controller::agent::Cause;
use ring::hmac;
use serde_json::json;
use xtask::{shell::Run, tools::stores};

use crate::agent::{Agent, Etcd, fails};
use crate::server::{Server, write_certificate};
use crate::stub::{Action, Stub, Token};

const ACCOUNT: &str = "quorate";
const KEY: [u8; 32] = [7; 32];

/// With an empty container named `backups`. It takes bearer tokens only over TLS.
fn azurite() -> Result<Server> {
    let server = Server::start(|address, dir| {
        write_certificate(dir)?;
        let mut azurite = stores::azurite()?;
        azurite.env_clear().env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{}", BASE64_STANDARD.encode(KEY)));
        azurite.args(["--blobHost", &address.ip().to_string(), "--blobPort", &address.port().to_string()]);
        azurite.args([
            "--inMemoryPersistence",
            "--oauth",
            "basic",
            "--cert",
            "public.crt",
            "--key",
            "private.key",
        ]);
        Ok(azurite)
    })?;
    let container = format!("/{ACCOUNT}/backups?restype=container&{}", sas("c"));
    server.curl(&container).args(["--request", "PUT"]).read()?;
    Ok(server)
}

/// An account SAS with these permissions.
fn sas(permissions: &str) -> String {
    let (version, expiry) = ("2019-12-12", "2099-01-01T00:00:00Z");
    let signed = format!("{ACCOUNT}\n{permissions}\nb\nco\n\n{expiry}\n\n\n{version}\n");
    let signature =
        BASE64_STANDARD.encode(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &KEY), signed.as_bytes()));
    let signature = signature.replace('+', "%2B").replace('=', "%3D");
    format!("sv={version}&ss=b&srt=co&sp={permissions}&se={expiry}&sig={signature}")
}

fn agent<'a>(etcd: &'a Etcd, azurite: &Server) -> Result<Agent<'a>> {
    let endpoint = format!("{}/{ACCOUNT}/", azurite.endpoint());
    let azure = json!({"endpoint": endpoint, "account": ACCOUNT, "container": "backups", "key": "etcd"});
    let mut agent = Agent::new(etcd, json!({"azure": azure}))?;
    agent.env("QUORATE_S3_CA", azurite.ca().unwrap());
    Ok(agent)
}

#[test]
fn an_account_key_does_everything() -> Result<()> {
    let (etcd, azurite) = (Etcd::start()?, azurite()?);
    let mut agent = agent(&etcd, &azurite)?;
    agent.set("credentialsSecretRef", json!({"name": "azure"}));
    fails(agent.save("a.db"), Cause::Refused, "has neither AZURE_STORAGE_ACCOUNT_KEY nor");
    agent.env("AZURE_STORAGE_ACCOUNT_KEY", BASE64_STANDARD.encode(KEY) + "\n").does_everything()?;

    agent.set("container", "none");
    fails(agent.fetch("small.db"), Cause::Refused, "azure://none/etcd/small.db: there is no such container");
    fails(agent.save("a.db"), Cause::Refused, "there is no such container");
    fails(agent.list(""), Cause::Refused, "there is no such container");
    agent.set("container", "backups").env("AZURE_STORAGE_ACCOUNT_KEY", BASE64_STANDARD.encode([8; 32]));
    fails(agent.remove("small.db"), Cause::Refused, "the server refuses the credentials");
    fails(agent.env("AZURE_STORAGE_ACCOUNT_KEY", "?").save("a.db"), Cause::Refused, "is not base64");
    Ok(())
}

#[test]
fn a_sas_token_that_cannot_read_does_not_overwrite_and_goes_to_no_stranger() -> Result<()> {
    let (etcd, azurite) = (Etcd::start()?, azurite()?);
    let mut agent = agent(&etcd, &azurite)?;
    agent.set("credentialsSecretRef", json!({"name": "azure"})).env("AZURE_STORAGE_SAS_TOKEN", sas("wc"));
    fails(agent.save("a.db"), Cause::Refused, "could reuse the token");
    assert!(!azurite.log().contains("a.db"));

    let first = agent.env("QUORATE_SECRET_ENDPOINTS", azurite.endpoint()).save("a.db").unwrap();
    fails(agent.save("a.db"), Cause::Exists, "already there");
    etcd.grow()?;
    fails(agent.save("a.db"), Cause::Exists, "already there");
    assert!(!fails(agent.fetch("a.db"), Cause::Refused, "AuthorizationPermissionMismatch").contains("sig="));
    fails(agent.remove("a.db"), Cause::Refused, "AuthorizationPermissionMismatch");

    agent.env("AZURE_STORAGE_SAS_TOKEN", format!("?{}", sas("rd")));
    assert_eq!((agent.fetch("a.db"), agent.remove("a.db")), (Ok(first), Ok(())));
    fails(agent.fetch("a.db"), Cause::Missing, "no such file");
    Ok(())
}

/// Entra ID is a stand-in. Azurite checks its tokens' claims, but not their signature.
#[test]
fn a_workload_identity_renews_its_credentials_with_the_latest_token() -> Result<()> {
    let (etcd, azurite, token) = (Etcd::start()?, azurite()?, Token::new()?);
    let (now, current) = (Timestamp::now().as_second(), token.clone());
    let claims = json!({
        "iss": "https://sts.windows.net/tenant/", "aud": "https://storage.azure.com",
        "iat": now - 60, "nbf": now - 60, "exp": now + 3600,
    });
    let parts = [json!({"alg": "RS256"}), claims, json!("signature")];
    let bearer = parts.map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let entra = Stub::start(move |head, body| {
        let form = String::from_utf8_lossy(body);
        if head.uri == "/tenant/oauth2/v2.0/token"
            && form.contains("client_id=backup&")
            && current.redeem(&form)
        {
            return Action::Answer(200, json!({"access_token": bearer, "expires_in": 0}).to_string());
        }
        Action::Answer(
            400,
            json!({"error_description": format!("AADSTS700213: No match for {form}")}).to_string(),
        )
    })?;
    let mut agent = agent(&etcd, &azurite)?;
    agent.set("serviceAccountName", "backup").env("AZURE_AUTHORITY_HOST", format!("{}/", entra.url()));
    fails(agent.save("a.db"), Cause::Refused, "could reuse the token");
    agent.env("QUORATE_TRUSTED_ENDPOINTS", azurite.endpoint());
    fails(agent.save("a.db"), Cause::Refused, "its ServiceAccount has no Azure identity");

    agent.env("AZURE_CLIENT_ID", "backup").env("AZURE_TENANT_ID", "tenant");
    agent.env("AZURE_FEDERATED_TOKEN_FILE", token.path().display()).save("a.db").unwrap();
    assert!(entra.requests().len() > 1);
    agent.does_everything()?;
    let message = fails(agent.env("AZURE_CLIENT_ID", "other").fetch("a.db"), Cause::Refused, "");
    assert!(message.ends_with("a.db: Entra ID refuses the ServiceAccount (AADSTS700213)"), "{message}");
    Ok(())
}
