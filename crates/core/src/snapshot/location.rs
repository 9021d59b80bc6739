use k8s_openapi::api::core::v1::{
    EnvVar, EnvVarSource, LocalObjectReference, PersistentVolumeClaimVolumeSource, SecretKeySelector, Volume,
};
use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;

const STAYS_INSIDE: &str = "!self.matches('(^|/)[.][.](/|$)')";
const MUST_STAY_INSIDE: &str = "must not have .. as one of its parts";
const HAS_ONE_IDENTITY: &str = "has(self.credentialsSecretRef) != has(self.serviceAccountName)";
const MUST_HAVE_ONE_IDENTITY: &str = "must have exactly one of credentialsSecretRef and serviceAccountName";
/// With a scheme, and with no user, password or query.
const URL: &str = "^https?://[^/@?# ]+(/[^@?# ]*)?$";
const BUCKET: &str = "^[A-Za-z0-9][-A-Za-z0-9._]*$";
pub(super) const HAS_NAME: &str = "has(self.name) && self.name.size() > 0";
pub(super) const MUST_HAVE_NAME: &str = "must have a name";

/// Where snapshots are stored, or the file to restore.
#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("[has(self.s3), has(self.gcs), has(self.azure), has(self.pvc)].exists_one(it, it)")
    .message("must have exactly one of s3, gcs, azure and pvc"))]
#[non_exhaustive]
pub struct Location {
    /// A bucket on S3 or an S3-compatible server.
    pub s3: Option<S3Location>,

    /// A bucket on Google Cloud Storage.
    pub gcs: Option<GcsLocation>,

    /// A container on Azure Blob Storage.
    pub azure: Option<AzureLocation>,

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
#[x_kube(validation = Rule::new(HAS_ONE_IDENTITY).message(MUST_HAVE_ONE_IDENTITY))]
#[x_kube(validation = Rule::new("has(self.roleARN) ? has(self.serviceAccountName) : !has(self.stsEndpoint)")
    .message("must have serviceAccountName to use roleARN, and roleARN to use stsEndpoint"))]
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
    pub credentials_secret_ref: Option<LocalObjectReference>,

    /// A ServiceAccount with a workload identity, in place of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,

    /// A role to assume with the ServiceAccount's token. IRSA and EKS Pod Identity do not need it.
    #[serde(rename = "roleARN")]
    #[schemars(length(min = 1, max = 2048))]
    pub role_arn: Option<String>,

    /// Where to assume the role, if not at AWS. This URL is also the token's audience.
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub sts_endpoint: Option<String>,

    /// A KMS key for the server to encrypt new files with (SSE-KMS).
    #[serde(rename = "kmsKeyID")]
    #[schemars(length(min = 1, max = 2048))]
    pub kms_key_id: Option<String>,

    /// An HTTP proxy's URL.
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub proxy: Option<String>,
}

#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new(HAS_ONE_IDENTITY).message(MUST_HAVE_ONE_IDENTITY))]
#[non_exhaustive]
pub struct GcsLocation {
    /// The bucket, which must exist.
    #[schemars(length(max = 222), regex(pattern = BUCKET))]
    pub bucket: String,

    /// The prefix that snapshots go under, or the object to restore.
    #[schemars(length(max = 1024))]
    #[x_kube(validation = Rule::new(STAYS_INSIDE).message(MUST_STAY_INSIDE))]
    pub key: Option<String>,

    /// The service's URL, if it is not `https://storage.googleapis.com`.
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub endpoint: Option<String>,

    /// A Secret with a Google service account's key as `key.json`.
    #[x_kube(validation = Rule::new(HAS_NAME).message(MUST_HAVE_NAME))]
    pub credentials_secret_ref: Option<LocalObjectReference>,

    /// A ServiceAccount with a workload identity, in place of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,

    /// An HTTP proxy's URL.
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub proxy: Option<String>,
}

#[skip_serializing_none]
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[x_kube(validation = Rule::new(HAS_ONE_IDENTITY).message(MUST_HAVE_ONE_IDENTITY))]
#[non_exhaustive]
pub struct AzureLocation {
    /// The storage account.
    #[schemars(regex(pattern = "^[a-z0-9]{3,24}$"))]
    pub account: String,

    /// The container, which must exist.
    #[schemars(length(max = 63), regex(pattern = BUCKET))]
    pub container: String,

    /// The prefix that snapshots go under, or the object to restore.
    #[schemars(length(max = 1024))]
    #[x_kube(validation = Rule::new(STAYS_INSIDE).message(MUST_STAY_INSIDE))]
    pub key: Option<String>,

    /// The service's URL, if it is not `https://<account>.blob.core.windows.net`.
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub endpoint: Option<String>,

    /// A Secret with `AZURE_STORAGE_ACCOUNT_KEY` or `AZURE_STORAGE_SAS_TOKEN`.
    #[x_kube(validation = Rule::new(HAS_NAME).message(MUST_HAVE_NAME))]
    pub credentials_secret_ref: Option<LocalObjectReference>,

    /// A ServiceAccount with a workload identity, in place of the Secret.
    #[schemars(length(min = 1, max = 253))]
    pub service_account_name: Option<String>,

    /// An HTTP proxy's URL.
    #[schemars(length(max = 512), regex(pattern = URL))]
    pub proxy: Option<String>,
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
    /// Where the agent looks for the token with which it assumes `s3.roleARN`.
    pub const TOKEN_MOUNT: &str = "/web-identity";
    pub const TOKEN_FILE: &str = "token";

    /// The URI's scheme, the bucket or claim, and the path as it was given.
    fn parts(&self) -> Option<(&str, &str, Option<&str>)> {
        match self {
            Self { s3: Some(it), .. } => Some(("s3", &it.bucket, it.key.as_deref())),
            Self { gcs: Some(it), .. } => Some(("gs", &it.bucket, it.key.as_deref())),
            Self { azure: Some(it), .. } => Some(("azure", &it.container, it.key.as_deref())),
            Self { pvc: Some(it), .. } => Some(("pvc", &it.claim_name, it.sub_path.as_deref())),
            _ => None,
        }
    }

    /// The key, or the path in the claim, without empty and `.` segments.
    pub fn path(&self) -> String {
        let path = self.parts().and_then(|(.., path)| path);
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
            gcs: self.gcs.clone().map(|gcs| GcsLocation { key: path.clone(), ..gcs }),
            azure: self.azure.clone().map(|azure| AzureLocation { key: path.clone(), ..azure }),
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
        self.parts()
            .map(|(scheme, store, _)| format!("{scheme}://{store}/{}", self.path()))
            .unwrap_or_default()
    }

    /// The ServiceAccount that the agent must run as, if it has no Secret.
    pub fn service_account(&self) -> Option<&str> {
        match self {
            Self { s3: Some(it), .. } => it.service_account_name.as_deref(),
            Self { gcs: Some(it), .. } => it.service_account_name.as_deref(),
            Self { azure: Some(it), .. } => it.service_account_name.as_deref(),
            _ => None,
        }
    }

    /// The environment variables that the agent gets from the location's Secret.
    pub fn env(&self) -> Vec<EnvVar> {
        // Each is a variable, its key in the Secret, and whether that is optional.
        let same = |name, optional| (name, name, optional);
        let trusted = ("QUORATE_SECRET_ENDPOINTS", "trustedEndpoints", true);
        let (secret, mut variables) = match self {
            Self { s3: Some(it), .. } => (
                &it.credentials_secret_ref,
                vec![
                    same("AWS_ACCESS_KEY_ID", false),
                    same("AWS_SECRET_ACCESS_KEY", false),
                    same("AWS_SESSION_TOKEN", true),
                ],
            ),
            Self { gcs: Some(it), .. } => {
                (&it.credentials_secret_ref, vec![("GOOGLE_SERVICE_ACCOUNT_KEY", "key.json", false), trusted])
            }
            Self { azure: Some(it), .. } => (
                &it.credentials_secret_ref,
                vec![same("AZURE_STORAGE_ACCOUNT_KEY", true), same("AZURE_STORAGE_SAS_TOKEN", true), trusted],
            ),
            _ => return Vec::new(),
        };
        let Some(secret) = secret else { return Vec::new() };
        variables.push(("QUORATE_S3_CA", "ca.crt", true));
        let variable = |(name, key, is_optional): (&str, &str, bool)| {
            let optional = is_optional.then_some(true);
            let secret_key_ref =
                Some(SecretKeySelector { name: secret.name.clone(), key: key.into(), optional });
            let source = EnvVarSource { secret_key_ref, ..Default::default() };
            EnvVar { name: name.into(), value: None, value_from: Some(source) }
        };
        variables.into_iter().map(variable).collect()
    }

    /// The volume that the agent needs at [`MOUNT`](Self::MOUNT), if any.
    pub fn volume(&self, read_only: bool) -> Option<Volume> {
        let claim_name = self.pvc.as_ref()?.claim_name.clone();
        let claim = PersistentVolumeClaimVolumeSource { claim_name, read_only: Some(read_only) };
        Some(Volume { name: "snapshots".into(), persistent_volume_claim: Some(claim), ..Default::default() })
    }
}
