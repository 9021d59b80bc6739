//! A real S3 server, MinIO, that one test has to itself. Pods reach it too.

use std::{
    fs,
    net::{SocketAddr, TcpListener},
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::{Context, Result};
use base64::{Engine, prelude::BASE64_STANDARD, prelude::BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use xtask::{lab::Lab, shell::Run, shell::retry, tools::conda};

use crate::{
    Namespace, Process, eventually,
    tls::{Ca, Files},
};

pub const BUCKET: &str = "backups";
/// The Secret that [`S3::location`] names.
pub const SECRET: &str = "s3";
pub const ACCESS_KEY: &str = "quorate-test";
pub const SECRET_KEY: &str = "not/a+real=secret";
const POLICY: &str = "service-accounts";

/// It is stopped, and its files are removed, when this is dropped.
pub struct S3 {
    lab: Lab,
    address: SocketAddr,
    tls: Option<Files>,
    mebibytes: Option<u32>,
    /// The discovery document of an issuer of tokens.
    issuer: Option<String>,
    dir: PathBuf,
    process: Option<Process>,
}

impl S3 {
    /// Starts a server with one empty [`BUCKET`].
    pub async fn start() -> Result<Self> {
        Self::with(None, None).await
    }

    /// As [`start`](Self::start), at an address that a linked lab's Pods reach too.
    pub async fn for_both_labs() -> Result<Self> {
        let mut s3 = Self::prepare(None, None, xtask::lab::STORE_PORT)?;
        s3.resume().await.map(|()| s3)
    }

    /// As [`start`](Self::start), with https and a certificate from a private CA.
    pub async fn secure() -> Result<Self> {
        Self::with(Some(certificate()?), None).await
    }

    /// As [`start`](Self::start), on a disk of this size, which lasts only until the server stops.
    pub async fn with_small_disk(mebibytes: u32) -> Result<Self> {
        Self::with(None, Some(mebibytes)).await
    }

    /// As [`secure`](Self::secure). It also trusts the tokens of the lab's ServiceAccounts.
    pub async fn for_service_accounts(namespace: &Namespace) -> Result<Self> {
        let mut s3 = Self::prepare(Some(certificate()?), None, 0)?;
        namespace.apply(&json!({
            "apiVersion": "rbac.authorization.k8s.io/v1",
            "kind": "ClusterRoleBinding",
            "metadata": {"name": "anyone-discovers-the-issuer"},
            "roleRef": {"kind": "ClusterRole", "name": "system:service-account-issuer-discovery"},
            "subjects": [{"kind": "Group", "name": "system:unauthenticated"}],
        }))?;
        let config = |field| {
            namespace.kubectl(&format!("config view --flatten -o=jsonpath={{.clusters[0].cluster.{field}}}"))
        };
        let (url, ca) =
            (format!("{}/.well-known/openid-configuration", config("server")?), s3.dir.join("CAs/lab.crt"));
        fs::create_dir(s3.dir.join("CAs"))?;
        fs::write(&ca, BASE64_STANDARD.decode(config("certificate-authority-data")?)?)?;
        // MinIO reads it as it starts.
        eventually("the issuer to be public", async || {
            read(
                s3.lab
                    .command("curl")
                    .args(["--silent", "--show-error", "--fail", "--cacert"])
                    .arg(&ca)
                    .arg(&url),
            )
        })
        .await?;
        s3.issuer = Some(url);
        s3.resume().await.map(|()| s3)
    }

    /// Sets what each ServiceAccount may do in the [`BUCKET`], and returns the role that they must assume.
    pub fn allow(&self, namespace: &Namespace, accounts: &[(&str, &[&str])]) -> Result<String> {
        let bucket = ["", "/*"].map(|objects| format!("arn:aws:s3:::{BUCKET}{objects}"));
        let statement = |(account, actions): &(&str, &[&str])| {
            let subject = json!({"jwt:sub": format!("system:serviceaccount:{}:{account}", namespace.name)});
            json!({"Effect": "Allow", "Action": actions, "Resource": bucket, "Condition": {"StringEquals": subject}})
        };
        let policy =
            json!({"Version": "2012-10-17", "Statement": Value::from_iter(accounts.iter().map(statement))});
        let mut add = self.request(&format!("minio/admin/v3/add-canned-policy?name={POLICY}"));
        add.args(["--request", "PUT", "--data", &policy.to_string()]);
        // MinIO serves the bucket before it has loaded its policies.
        retry("MinIO to take the policy", 60, || read(&mut add))?;
        // MinIO names the role after a hash of the client ID.
        let hex = Command::new("sha1sum").feed(&self.endpoint())?;
        let digest: Result<Vec<_>, _> =
            (0..20).map(|at| u8::from_str_radix(&hex[2 * at..][..2], 16)).collect();
        Ok(format!("arn:minio:iam:::role/{}", BASE64_URL_SAFE_NO_PAD.encode(digest?)))
    }

    /// The private CA of a server with https.
    pub fn ca(&self) -> Option<&str> {
        self.tls.as_ref().map(|files| &*files.ca)
    }

    async fn with(tls: Option<Files>, mebibytes: Option<u32>) -> Result<Self> {
        let mut s3 = Self::prepare(tls, mebibytes, 0)?;
        s3.resume().await.map(|()| s3)
    }

    fn prepare(tls: Option<Files>, mebibytes: Option<u32>, port: u16) -> Result<Self> {
        let lab = Lab::current()?;
        let address = TcpListener::bind((lab.address(), port))?.local_addr()?;
        let dir = lab.dir().join(format!("s3-{}-{}", std::process::id(), address.port()));
        fs::create_dir_all(dir.join("data").join(BUCKET))?;
        if let Some(files) = &tls {
            for (name, pem) in
                [("public.crt", &files.certificate), ("private.key", &files.key), ("ca", &files.ca)]
            {
                fs::write(dir.join(name), pem)?;
            }
        }
        Ok(Self { lab, address, tls, mebibytes, issuer: None, dir, process: None })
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
        if let Some(issuer) = &self.issuer {
            let settings =
                [("CONFIG_URL", &**issuer), ("CLIENT_ID", &self.endpoint()), ("ROLE_POLICY", POLICY)];
            minio.envs(settings.map(|(name, value)| (format!("MINIO_IDENTITY_OPENID_{name}"), value)));
        }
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
        self.request(&format!("{BUCKET}{rest}"))
    }

    fn request(&self, path: &str) -> Command {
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
        curl.arg("--globoff").arg(format!("{}/{path}", self.endpoint()));
        curl
    }
}

fn certificate() -> Result<Files> {
    Ca::new("s3")?.issue(&[Lab::current()?.address().to_string()])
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
