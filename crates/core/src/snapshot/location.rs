use k8s_openapi::api::core::v1::{
    EnvVar, EnvVarSource, LocalObjectReference, PersistentVolumeClaimVolumeSource, SecretKeySelector, Volume,
};
use kube::KubeSchema;
use serde::{Deserialize, Serialize};

/// Where snapshots go, or the very file to restore.
#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[x_kube(validation = Rule::new("has(self.s3) != has(self.pvc)").message("must have exactly one of s3 and pvc"))]
#[non_exhaustive]
pub struct Location {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub s3: Option<S3Location>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pvc: Option<ClaimLocation>,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct S3Location {
    #[schemars(length(max = 512))]
    pub endpoint: String,

    #[schemars(length(min = 1, max = 255))]
    pub bucket: String,

    /// The prefix that snapshots go under, or the object to restore.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,

    #[schemars(length(max = 64))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub region: Option<String>,

    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub force_path_style: Option<bool>,

    /// A Secret with `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`.
    pub credentials_secret_ref: LocalObjectReference,
}

#[derive(KubeSchema, Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct ClaimLocation {
    #[schemars(length(min = 1, max = 253))]
    pub claim_name: String,

    /// The folder that snapshots go in, or the file to restore.
    #[schemars(length(max = 1024))]
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sub_path: Option<String>,
}

impl Location {
    /// Where the agent looks for a location's claim.
    pub const MOUNT: &str = "/claim";
    /// The agent's exit code for a file that is truncated, corrupt or no snapshot at all.
    pub const EXIT_INVALID: i32 = 3;

    pub fn uri(&self) -> String {
        match (&self.s3, &self.pvc) {
            (Some(s3), _) => format!("s3://{}/{}", s3.bucket, s3.key.as_deref().unwrap_or_default()),
            (_, Some(pvc)) => format!("pvc://{}/{}", pvc.claim_name, pvc.sub_path.as_deref().unwrap_or_default()),
            _ => String::new(),
        }
    }

    /// The variables that the agent needs to get there.
    pub fn env(&self) -> Vec<EnvVar> {
        let Some(s3) = &self.s3 else { return Vec::new() };
        let variable = |key: &str| {
            let name = s3.credentials_secret_ref.name.clone();
            let secret_key_ref = Some(SecretKeySelector { name, key: key.into(), optional: None });
            let source = EnvVarSource { secret_key_ref, ..Default::default() };
            EnvVar { name: key.into(), value: None, value_from: Some(source) }
        };
        ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"].map(variable).into()
    }

    /// The volume that the agent needs at [`MOUNT`](Self::MOUNT), if any.
    pub fn volume(&self, read_only: bool) -> Option<Volume> {
        let claim_name = self.pvc.as_ref()?.claim_name.clone();
        let claim = PersistentVolumeClaimVolumeSource { claim_name, read_only: Some(read_only) };
        Some(Volume { name: "snapshots".into(), persistent_volume_claim: Some(claim), ..Default::default() })
    }
}
