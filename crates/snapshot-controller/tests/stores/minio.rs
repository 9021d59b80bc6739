//! MinIO, with an empty bucket named `backups` that allows Object Lock.

use std::process::Command;

use anyhow::Result;
use base64::{Engine, prelude::BASE64_STANDARD};
use md5::{Digest, Md5};
use serde_json::json;
use xtask::shell::{Run, retry};
use xtask::tools::conda;

use crate::agent::{Agent, Etcd};
use crate::server::{Server, write_certificate};

pub const REGION: &str = "eu-central-2";
pub const KMS_KEY: &str = "backup-key";
const ACCESS_KEY: &str = "quorate-test";
const SECRET_KEY: &str = "not/a+real=secret";

pub struct Minio(pub Server);

impl Minio {
    pub fn start(has_tls: bool) -> Result<Self> {
        let minio = Self(Server::start(|address, dir| {
            if has_tls {
                write_certificate(dir)?;
            }
            let mut minio = Command::new(conda::tool("minio-server", "minio")?);
            minio.args(["server", "--quiet", "--address", &address.to_string(), "--certs-dir"]).arg(dir);
            minio.arg(dir.join("data")).env_clear().env("HOME", dir).env("MINIO_SITE_REGION", REGION);
            minio.env("MINIO_KMS_SECRET_KEY", format!("{KMS_KEY}:{}", BASE64_STANDARD.encode([7; 32])));
            minio.envs([("MINIO_ROOT_USER", ACCESS_KEY), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
            minio.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off"), ("MINIO_CI_CD", "on")]);
            Ok(minio)
        })?);
        let lock = ["--request", "PUT", "--header", "x-amz-bucket-object-lock-enabled: true"];
        retry("MinIO's bucket", 60, || minio.curl("s3", "/backups").args(lock).read())?;
        Ok(minio)
    }

    pub fn curl(&self, service: &str, path: &str) -> Command {
        let mut curl = self.0.curl(path);
        curl.args(["--aws-sigv4", &format!("aws:amz:{REGION}:{service}")]);
        curl.args(["--user", &format!("{ACCESS_KEY}:{SECRET_KEY}")]);
        if service == "s3" {
            curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        }
        curl
    }

    pub fn put(&self, path: &str, body: &str) -> Result<()> {
        let checksum = format!("content-md5: {}", BASE64_STANDARD.encode(Md5::digest(body)));
        self.curl("s3", path)
            .args(["--request", "PUT", "--header", &checksum, "--data", body])
            .read()
            .map(drop)
    }

    /// With no credentials yet.
    pub fn stranger<'a>(&self, etcd: &'a Etcd) -> Result<Agent<'a>> {
        let s3 = json!({"endpoint": self.0.endpoint(), "bucket": "backups", "key": "etcd", "region": REGION});
        let mut agent = Agent::new(etcd, json!({"s3": s3}))?;
        agent.env("QUORATE_S3_CA", self.0.ca().unwrap_or_default());
        Ok(agent)
    }

    pub fn agent<'a>(&self, etcd: &'a Etcd) -> Result<Agent<'a>> {
        let mut agent = self.stranger(etcd)?;
        agent.set("credentialsSecretRef", json!({"name": "s3"}));
        agent.env("AWS_ACCESS_KEY_ID", ACCESS_KEY).env("AWS_SECRET_ACCESS_KEY", SECRET_KEY);
        Ok(agent)
    }
}
