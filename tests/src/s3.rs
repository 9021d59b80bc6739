//! A real S3 server, MinIO, that one test has to itself. Pods reach it too.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{lab::Lab, shell::Run, tools::conda};

use crate::{
    Namespace, Process, eventually,
    tls::{Ca, Files},
};

pub const BUCKET: &str = "backups";
/// The Secret that [`S3::location`] names.
pub const SECRET: &str = "s3";
pub const ACCESS_KEY: &str = "quorate-test";
pub const SECRET_KEY: &str = "not/a+real=secret";

/// It is stopped, and its files are removed, when this is dropped.
pub struct S3 {
    lab: Lab,
    address: SocketAddr,
    tls: Option<Files>,
    mebibytes: Option<u32>,
    dir: PathBuf,
    process: Option<Process>,
}

impl S3 {
    /// Starts a server with one empty [`BUCKET`].
    pub async fn start() -> Result<Self> {
        Self::with(None, None).await
    }

    /// As [`start`](Self::start), with https and a certificate from a private CA.
    pub async fn secure() -> Result<Self> {
        Self::with(Some(Ca::new("s3")?.issue(&[Lab::current()?.address().to_string()])?), None).await
    }

    /// As [`start`](Self::start), on a disk of this size, which lasts only until the server stops.
    pub async fn with_small_disk(mebibytes: u32) -> Result<Self> {
        Self::with(None, Some(mebibytes)).await
    }

    async fn with(tls: Option<Files>, mebibytes: Option<u32>) -> Result<Self> {
        let lab = Lab::current()?;
        let address = TcpListener::bind((lab.address(), 0))?.local_addr()?;
        let dir = lab.dir().join(format!("s3-{}-{}", std::process::id(), address.port()));
        fs::create_dir_all(dir.join("data").join(BUCKET))?;
        if let Some(files) = &tls {
            for (name, pem) in
                [("public.crt", &files.certificate), ("private.key", &files.key), ("ca", &files.ca)]
            {
                fs::write(dir.join(name), pem)?;
            }
        }
        let mut s3 = Self { lab, address, tls, mebibytes, dir, process: None };
        s3.resume().await?;
        Ok(s3)
    }

    /// Kills the server.
    pub fn stop(&mut self) {
        self.process = None;
    }

    /// Starts it again, with the same address and files.
    pub async fn resume(&mut self) -> Result<()> {
        let mount = self
            .mebibytes
            .map(|size| format!(r#"mount -t tmpfs -o size={size}m tmpfs "$0" && mkdir "$0/{BUCKET}" && "#));
        let mut minio = self.lab.command("sh");
        minio.args(["-c", &format!(r#"{}exec "$@""#, mount.unwrap_or_default())]).arg(self.dir.join("data"));
        minio.arg(conda::tool("minio-server", "minio")?);
        minio.args(["server", "--quiet", "--address", &self.address.to_string(), "--certs-dir"]);
        minio.arg(&self.dir).arg(self.dir.join("data")).env("HOME", &self.dir);
        minio.envs([("MINIO_ROOT_USER", ACCESS_KEY), ("MINIO_ROOT_PASSWORD", SECRET_KEY)]);
        // The last lets it use the machine's own disk.
        minio.envs([("MINIO_BROWSER", "off"), ("MINIO_UPDATE", "off"), ("MINIO_CI_CD", "on")]);
        self.process = Some(Process::start(&mut minio, &self.dir.join("log"))?);
        eventually("the S3 server", async || self.keys()).await.map(drop)
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn endpoint(&self) -> String {
        format!("{}://{}", if self.tls.is_some() { "https" } else { "http" }, self.address)
    }

    /// A `Location` with this prefix or object.
    pub fn location(&self, key: &str) -> Value {
        json!({"s3": {
            "endpoint": self.endpoint(), "bucket": BUCKET, "key": key, "credentialsSecretRef": {"name": SECRET},
        }})
    }

    /// Puts the [`SECRET`] in a namespace.
    pub fn grant(&self, namespace: &Namespace) -> Result<()> {
        let mut data = json!({"AWS_ACCESS_KEY_ID": ACCESS_KEY, "AWS_SECRET_ACCESS_KEY": SECRET_KEY});
        if let Some(files) = &self.tls {
            data["ca.crt"] = json!(files.ca);
        }
        namespace.put_secret(SECRET, data)
    }

    /// What the agent would get from the [`SECRET`].
    pub fn env(&self) -> Vec<(&str, &str)> {
        let ca = self.tls.as_ref().map(|files| ("QUORATE_S3_CA", &*files.ca));
        [("AWS_ACCESS_KEY_ID", ACCESS_KEY), ("AWS_SECRET_ACCESS_KEY", SECRET_KEY)]
            .into_iter()
            .chain(ca)
            .collect()
    }

    /// The keys in the bucket, in order.
    pub fn keys(&self) -> Result<Vec<String>> {
        self.list("?list-type=2")
    }

    /// One entry for each multipart upload of this key that has begun and not ended.
    pub fn uploads(&self, key: &str) -> Result<Vec<String>> {
        self.list(&format!("?prefix={key}&uploads="))
    }

    /// Here and in [`download`](Self::download), `key` is as it goes in a URL.
    pub fn upload(&self, file: &Path, key: &str) -> Result<()> {
        read(self.curl(&format!("/{key}")).arg("--upload-file").arg(file)).map(drop)
    }

    pub fn download(&self, key: &str, file: &Path) -> Result<()> {
        read(self.curl(&format!("/{key}")).arg("--output").arg(file)).map(drop)
    }

    fn list(&self, query: &str) -> Result<Vec<String>> {
        let xml = read(&mut self.curl(query))?;
        let keys = xml.split("<Key>").skip(1).map(|rest| Some(rest.split_once("</Key>")?.0.into()));
        keys.collect::<Option<_>>().context("the listing is cut short")
    }

    fn curl(&self, rest: &str) -> Command {
        let mut curl = self.lab.command("curl");
        curl.args([
            "--silent",
            "--show-error",
            "--fail",
            "--max-time",
            "60",
            "--aws-sigv4",
            "aws:amz:us-east-1:s3",
        ]);
        curl.args(["--user", &format!("{ACCESS_KEY}:{SECRET_KEY}")]);
        curl.args(["--header", "x-amz-content-sha256: UNSIGNED-PAYLOAD"]);
        if self.tls.is_some() {
            curl.arg("--cacert").arg(self.dir.join("ca"));
        }
        curl.arg("--globoff").arg(format!("{}/{BUCKET}{rest}", self.endpoint()));
        curl
    }
}

fn read(command: &mut Command) -> Result<String> {
    tokio::task::block_in_place(|| command.read())
}

impl Drop for S3 {
    fn drop(&mut self) {
        self.stop();
        _ = fs::remove_dir_all(&self.dir);
    }
}
