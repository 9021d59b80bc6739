use k8s_openapi::api::core::v1::{
    EnvVar, EnvVarSource, LocalObjectReference, PersistentVolumeClaimVolumeSource, SecretKeySelector, Volume,
};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

const STAYS_INSIDE: &str = "!self.matches('(^|/)[.][.](/|$)')";
const MUST_STAY_INSIDE: &str = "must not have .. as one of its parts";
pub(super) const HAS_NAME: &str = "has(self.name) && self.name.size() > 0";
pub(super) const MUST_HAVE_NAME: &str = "must have a name";

/// Where snapshots are stored, or the file to restore.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.s3) != has(self.pvc)").message("must have exactly one of s3 and pvc"))]
#[non_exhaustive]
pub struct Location {
    /// A bucket on S3 or an S3-compatible server.
    pub s3: Option<S3Location>,

    /// A PersistentVolumeClaim in the same namespace.
    pub pvc: Option<ClaimLocation>,

    /// How to compress the files that are written here. A restore recognises the format by itself.
    pub compression: Option<Compression>,

    pub encryption: Option<Encryption>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Compression {
    Zstd,
    Gzip,
}

/// Encrypt the files that are written here with age. Only the holder of a private key can read them.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Encryption {
    /// Public keys, as `age-keygen` prints them. The private key of any one can decrypt the files.
    #[schemars(length(min = 1, max = 8), inner(length(max = 2048)))]
    #[x_kube(validation = Rule::new("self.all(key, key.trim().startsWith('age1') && key.size() >= 62)")
        .message("each must be an age public key, which starts with age1"))]
    pub recipients: Vec<String>,
}

#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct S3Location {
    /// The server's URL, such as `https://s3.eu-west-1.amazonaws.com` or `http://minio.storage.svc:9000`. With no
    /// scheme, it is https.
    #[schemars(length(max = 512))]
    #[x_kube(validation = Rule::new("self.matches('^((?i)https?://)?[^/@?# ]*[^/@?# :](/[^@?# ]*)?$')")
        .message("must be an http or https URL with no user, password or query"))]
    pub endpoint: String,

    /// The bucket, which must exist.
    #[schemars(length(min = 1, max = 255))]
    #[x_kube(validation = Rule::new("self.matches('^[A-Za-z0-9][-A-Za-z0-9._]*$')")
        .message("must be the bucket's name alone; a path goes in key"))]
    pub bucket: String,

    /// The prefix that snapshots go under, or the object to restore.
    #[schemars(length(max = 1024))]
    #[x_kube(validation = Rule::new(STAYS_INSIDE).message(MUST_STAY_INSIDE))]
    pub key: Option<String>,

    /// The region. If unset, it is taken from an AWS endpoint's name, and is otherwise `us-east-1`.
    #[schemars(length(max = 64))]
    pub region: Option<String>,

    /// Whether the bucket goes in the URL's path rather than in its host name. If unset, path style is used for a
    /// host with a port, with no dot, or with `.svc`. It is always used for an IP address, and for a bucket with
    /// dots, capitals or underscores.
    pub force_path_style: Option<bool>,

    /// A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`. It may also have `AWS_SESSION_TOKEN`, and
    /// `ca.crt` for an endpoint whose certificate is from a private CA.
    #[x_kube(validation = Rule::new(HAS_NAME).message(MUST_HAVE_NAME))]
    pub credentials_secret_ref: LocalObjectReference,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimLocation {
    /// The claim's name.
    #[schemars(length(min = 1, max = 253))]
    pub claim_name: String,

    /// The folder that snapshots go in, which is created if it is missing, or the file to restore.
    #[schemars(length(max = 1024))]
    #[x_kube(validation = Rule::new(STAYS_INSIDE).message(MUST_STAY_INSIDE))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
}

impl Location {
    /// Where the agent looks for a location's claim.
    pub const MOUNT: &str = "/claim";
    /// The agent's exit code for a file that is truncated, corrupt or no snapshot at all.
    pub const EXIT_INVALID: i32 = 3;

    /// The key, or the path in the claim, without empty and `.` segments.
    pub fn path(&self) -> String {
        let path = match (&self.s3, &self.pvc) {
            (Some(s3), _) => s3.key.as_deref(),
            (_, pvc) => pvc.as_ref().and_then(|pvc| pvc.sub_path.as_deref()),
        };
        let parts = path.unwrap_or_default().split('/').filter(|part| !matches!(*part, "" | "."));
        parts.collect::<Vec<_>>().join("/")
    }

    /// A file under this prefix or folder.
    pub fn join(&self, name: &str) -> Self {
        self.with_path(format!("{}/{name}", self.path()).trim_start_matches('/'))
    }

    /// Another place in the same bucket or claim.
    pub fn with_path(&self, path: &str) -> Self {
        let path = Some(path.to_owned());
        Self {
            s3: self.s3.clone().map(|s3| S3Location { key: path.clone(), ..s3 }),
            pvc: self.pvc.clone().map(|pvc| ClaimLocation { sub_path: path.clone(), ..pvc }),
            ..self.clone()
        }
    }

    /// What follows `.db` in the name of a file that is written here.
    pub fn extension(&self) -> String {
        let compressed = match self.compression {
            Some(Compression::Zstd) => ".zst",
            Some(Compression::Gzip) => ".gz",
            None => "",
        };
        format!("{compressed}{}", if self.encryption.is_some() { ".age" } else { "" })
    }

    pub fn uri(&self) -> String {
        match (&self.s3, &self.pvc) {
            (Some(s3), _) => format!("s3://{}/{}", s3.bucket, self.path()),
            (_, Some(pvc)) => format!("pvc://{}/{}", pvc.claim_name, self.path()),
            _ => String::new(),
        }
    }

    /// The environment variables that the agent needs to reach the location.
    pub fn env(&self) -> Vec<EnvVar> {
        let Some(s3) = &self.s3 else { return Vec::new() };
        let variable = |name: &str, key: &str, optional| {
            let secret = s3.credentials_secret_ref.name.clone();
            let secret_key_ref = Some(SecretKeySelector { name: secret, key: key.into(), optional });
            let source = EnvVarSource { secret_key_ref, ..Default::default() };
            EnvVar { name: name.into(), value: None, value_from: Some(source) }
        };
        vec![
            variable("AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY_ID", None),
            variable("AWS_SECRET_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", None),
            variable("AWS_SESSION_TOKEN", "AWS_SESSION_TOKEN", Some(true)),
            variable("QUORATE_S3_CA", "ca.crt", Some(true)),
        ]
    }

    /// The volume that the agent needs at [`MOUNT`](Self::MOUNT), if any.
    pub fn volume(&self, read_only: bool) -> Option<Volume> {
        let claim_name = self.pvc.as_ref()?.claim_name.clone();
        let claim = PersistentVolumeClaimVolumeSource { claim_name, read_only: Some(read_only) };
        Some(Volume { name: "snapshots".into(), persistent_volume_claim: Some(claim), ..Default::default() })
    }
}
